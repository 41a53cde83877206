"""The default noise on a record that is reduced as it is read."""

import numpy as np
import pandas as pd
import pytest
from references.coverage import poorly_covered
from references.sampling import covers

import tightfit as tf
from benchmarks.studies.learned import Case, by_set_point, cycled, drift, gaussian, ramp, scattered
from tightfit.observations import gathering
from tightfit.regression import streaming
from tightfit.tables import text

ROWS = 30_000
WAVE = np.c_[np.ones(ROWS), np.sin(np.arange(ROWS) / 8)]
CASES = {
    "white": Case("", scattered(ROWS, 3), gaussian),
    "drift": Case("", ramp(ROWS, 2), lambda rng, m: gaussian(rng, m) + 0.3 * drift(rng, m, 0.998)),
    "correlated at the input's frequency": Case("", WAVE, lambda rng, m: drift(rng, m, 0.9)),
    "set-points": Case("", cycled(30, 1000), lambda rng, m: gaussian(rng, m) + by_set_point(rng, 30, 1000)),
    "sizes": Case("", scattered(ROWS, 2), lambda rng, m: gaussian(rng, m) * scattered(ROWS, 2)[:, 1] ** 2),
    "grid": Case("", cycled(5, 6000), lambda rng, m: 0.1 * gaussian(rng, m), step=1.0),
}


@pytest.fixture
def streamed(tmp_path, monkeypatch):
    """The problem for arrays that are mapped from a file, and read in three blocks."""
    monkeypatch.setattr(gathering, "BLOCK", 25_000)

    def problem(X, y, **options):
        np.save(tmp_path / "X.npy", X)
        found = tf.Problem(np.load(tmp_path / "X.npy", mmap_mode="r"), y, **options)
        assert len(found.readings.y) < ROWS
        return found

    return problem


def test_coverage(streamed):
    def misses(name, seed):
        y, truth = CASES[name].record(seed)
        return not covers(streamed(CASES[name].X, y).estimate(0.2, scale="auto"), truth)

    assert poorly_covered(misses, CASES, 0.2, 0.5) == []


@pytest.mark.parametrize("name", ["white", "drift", "set-points", "correlated at the input's frequency"])
def test_the_limits_are_near_those_from_every_row(name, streamed):
    case = CASES[name]
    ours, whole = streamed(case.X, case.record(0)[0]).estimate(scale="auto"), case.box(0)
    assert ours.upper - ours.lower == pytest.approx(whole.upper - whole.lower, rel=0.25)


def test_a_bound_keeps_its_guarantee(streamed):
    X, y = ramp(ROWS, 2), np.random.default_rng(0).uniform(-1, 1, ROWS)
    ours = streamed(X, y, noise=tf.Learned(bound=1.01)).worst_case()
    assert ours.upper == pytest.approx(tf.Problem(X, y, noise=tf.Bounded(bound=1.01)).worst_case().upper)


def test_files_dask_and_saving(tmp_path, monkeypatch):
    from dask import dataframe

    case = CASES["drift"]
    y, truth = case.record(0)
    frame = pd.DataFrame({"x": case.X[:, 1], "y": y})
    frame.to_csv(tmp_path / "long.csv", index=False)
    monkeypatch.setattr(streaming, "WHOLE", 1)
    monkeypatch.setattr(text, "BLOCK", 2**18)
    for data in (tmp_path / "long.csv", dataframe.from_pandas(frame, npartitions=4)):
        fit = tf.fit("y ~ x", data)
        assert covers(fit.estimate, truth)
        assert "too long to keep" in " ".join(fit.summary().split())
        assert "drift" in fit.summary()
    fit.save(tmp_path / "long.json")
    pd.testing.assert_frame_equal(tf.load(tmp_path / "long.json").new_reading(frame[:2]), fit.new_reading(frame[:2]))
