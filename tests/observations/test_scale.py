"""Long records: streams, mapped arrays, files, Dask and many units all give the answer of one array in memory."""

import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from references.sampling import covers, simulated
from scipy import stats

import tightfit as tf
from tightfit._utils import processes
from tightfit.observations import gathering
from tightfit.regression import streaming
from tightfit.tables import parquet, text

NOISE = tf.Uniform(bound=0.5)
X, Y, TRUTH = simulated(3, 150_000, 0)
FRAME, FORMULA = pd.DataFrame(X, columns=list("abc")).assign(y=Y), "y ~ a + b + c - 1"


def assert_same(found, noise=NOISE):
    expected = tf.estimate(X, Y, noise=noise, scale=found.scale)
    width = expected.upper - expected.lower
    assert np.abs((found.upper - expected.upper) / width).max() < 0.05
    assert found.worst_case.upper == pytest.approx(expected.worst_case.upper, abs=1e-8 * width.min(), rel=0)
    assert found.worst_case.lower == pytest.approx(expected.worst_case.lower, abs=1e-8 * width.min(), rel=0)


@pytest.mark.parametrize("noise", [NOISE, tf.Gaussian()], ids=repr)
def test_a_stream_in_constant_memory(noise):
    problem, sizes = tf.Problem(X[:2], Y[:2], noise=noise).extended(X[2], Y[2]), []
    for start in range(3, len(Y), 1000):
        problem = problem.extended(X[start : start + 1000], Y[start : start + 1000])
        sizes.append(len(pickle.dumps(problem)))
    assert max(sizes[75:]) < 1.1 * max(sizes[:30]) < X.nbytes / 3
    assert_same(problem.estimate(), noise)
    assert problem.least_squares().params == pytest.approx(np.linalg.lstsq(X, Y)[0], rel=1e-11)


def test_a_stream_still_tests_its_law_and_names_its_rows():
    problem = tf.Problem(X[:10], Y[:10], noise=NOISE)
    with pytest.raises(tf.NoiseModelError):
        problem.extended(X[10:], (Y + X @ TRUTH)[10:] / 2).estimate()
    with pytest.raises(tf.InconsistentDataError) as caught:
        problem.extended(X[10:], Y[10:] + 3 * (np.arange(10, len(Y)) == 99_999)).worst_case()
    assert 99_999 in caught.value.rows
    assert covers(problem.extended(X[10:20], Y[10:20] + 0.4, noise=tf.Uniform(bound=1)).worst_case(), TRUTH)
    assert "20 readings" in repr(tf.Problem(X[:10], Y[:10]).extended(X[10:20], Y[10:20]))


def test_mapped_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "BLOCK", 2**17)
    np.save(tmp_path / "X.npy", X)
    problem = tf.Problem(np.load(tmp_path / "X.npy", mmap_mode="r"), Y, noise=NOISE)
    assert len(pickle.dumps(problem)) < X.nbytes / 3
    assert_same(problem.estimate())


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_long_files(kind, tmp_path, monkeypatch):
    for module, name, value in ((streaming, "WHOLE", 20_000), (parquet, "BLOCK_ROWS", 30_000), (text, "BLOCK", 2**21)):
        monkeypatch.setattr(module, name, value)
    getattr(FRAME.assign(u=0.5), f"to_{kind}")(tmp_path / "long", index=False)
    fit = tf.fit(FORMULA, tmp_path / "long", noise=tf.Uniform(bound="u"))
    assert_same(fit.estimate)
    assert len(fit.residuals) < 20_000
    assert "150000 readings" in fit.summary()
    assert len(tf.fit("y ~ center(a) + b + c", tmp_path / "long", noise=NOISE).residuals) == len(Y)


def test_dask_on_a_cluster_that_loses_a_worker(tmp_path):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    middle, marker = X[75_000].copy(), tmp_path / "died"

    def fragile(block):
        import os

        if (block[0] == middle).all() and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    with LocalCluster(**options, local_directory=tmp_path, silence_logs=50) as cluster, Client(cluster):
        rows = da.from_array(X, chunks=(15_000, 2)).rechunk({1: -1}).map_blocks(fragile, meta=X[:0])
        assert_same(tf.estimate(rows, da.from_array(Y, chunks=40_000), noise=NOISE))
        assert marker.exists()
        assert_same(tf.fit(FORMULA, dd.from_pandas(FRAME, npartitions=5), noise=NOISE).estimate)
        units = FRAME[:300].assign(unit=np.arange(300) % 6)
        spread, local = (tf.fit(FORMULA, d, noise=NOISE, by="unit").table() for d in (dd.from_pandas(units, 3), units))
        assert np.allclose(spread["worst_upper"], local["worst_upper"], rtol=1e-12)


def test_a_model_that_needs_every_row_says_so_before_any_is_computed():
    def fail(block):
        raise AssertionError

    with pytest.raises(tf.InputError, match="needs every row"):
        tf.Problem(da.from_array(X).map_blocks(fail, meta=X[:0]), Y, noise=tf.Density(stats.laplace()))
    with pytest.raises(tf.InputError, match="needs every row"):
        tf.fit(FORMULA, dd.from_pandas(FRAME).map_partitions(fail, meta=FRAME[:0]), noise=NOISE, outliers=1)


def test_units_in_parallel_lose_nothing_to_a_failing_one(run, monkeypatch):
    monkeypatch.setattr(processes, "_START_SECONDS", 0.01)
    monkeypatch.setenv("TIGHTFIT_THREADS", "2")
    table = FRAME[:2000].assign(serial=[f"{k // 50:03}" for k in range(2000)]).astype({"a": object})
    table.loc[60, "y"] += 9
    table.loc[110, "a"] = "OVER"
    table.to_csv("units.csv", index=False)
    code, out, _ = run(
        "fit", "units.csv", FORMULA, "--noise", "uniform:0.5", "--by", "serial", "--json", "--output", "o.csv"
    )
    found = pd.DataFrame(json.loads(out)["parameters"]).set_index("serial")
    assert (code, len(found)) == (1, 38 * 3 + 2)
    assert "Without line 62" in found.loc["001", "error"]
    assert "line 112" in found.loc["002", "error"]
    for serial in ("000", "039"):
        alone = tf.fit(FORMULA, "units.csv", noise=NOISE, where=f"serial == '{serial}'").table()
        assert found.loc[serial, "upper"].tolist() == alone["upper"].tolist()
    assert (
        "38 of 40 units"
        in tf.fit("y ~ center(a) + b + c", "units.csv", noise=tf.Bounded(bound=0.5), by="serial").summary()
    )
