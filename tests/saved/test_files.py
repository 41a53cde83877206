"""The file itself: what it keeps, what it refuses, and what becomes of damage."""

import datetime
import json
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved.kinds import AT, COLUMNS, KINDS, LINE, X, write_with_checksum

import tightfit as tf
from tightfit._utils.fields import Since
from tightfit.regression import formula, streaming
from tightfit.results.storage import file as storage
from tightfit.results.storage.file import read_saved, write_saved
from tightfit.results.storage.values import decoded, encoded

UNIFORM = tf.Uniform(bound=0.1)


@pytest.fixture(scope="module")
def fit():
    return tf.fit("y ~ x", LINE, noise=UNIFORM)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


def reloaded(result, folder):
    result.save(folder / "again.json")
    return tf.load(folder / "again.json")


@pytest.mark.parametrize("count", [3, 1500])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int64", "uint64", "bool", "M8[ns]", "m8[s]"])
def test_arrays_keep_their_type_and_every_bit(dtype, count):
    values = np.random.default_rng(0).integers(0, 2**62, (count, 2))
    if np.dtype(dtype).kind == "f":
        values = np.r_[[[np.inf, -np.inf], [np.nan, -0.0]], values / 2**55]
    array = values.astype(dtype)
    again = json.loads(json.dumps(encoded(array), allow_nan=False), object_hook=decoded)
    assert (again.dtype, again.shape, again.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"Ü{k}" for k in range(21)], name="tag"),
        pd.date_range("2026-01-01 00:00:00.000000001", periods=21, freq="h", tz="Asia/Tokyo"),
        pd.MultiIndex.from_product([["a", "b", "c"], range(7)], names=["run", "step"]),
        pd.Index([datetime.date(2026, 1, k + 1) for k in range(21)]),
        pd.Index([7] * 21),
    ],
    ids=["text", "times", "levels", "dates", "repeated"],
)
def test_rows_keep_their_labels(index, tmp_path):
    fit = tf.fit("y ~ x", pd.DataFrame(LINE, index), noise=UNIFORM)
    assert reloaded(fit, tmp_path).residuals.to_dict() == fit.residuals.to_dict()


def test_a_label_of_a_foreign_type_becomes_its_text(tmp_path):
    fit = tf.fit("y ~ x", pd.DataFrame(LINE, [Decimal(k) for k in range(21)]), noise=UNIFORM)
    assert reloaded(fit, tmp_path).residuals.index[1] == "1"


@pytest.mark.parametrize(
    "options",
    [
        {"noise": tf.Gaussian(cov=0.003 * np.eye(21) + 0.001)},
        {"noise": tf.UniformBall(radius=0.4)},
        {"noise": tf.Bounded(low=-0.2 + 0 * X, high=np.where(X > 8, np.inf, 0.2))},
        {"noise": tf.Bounded(bound=tf.Datasheet("1 % of reading + 10 counts", step=0.01))},
        {"noise": tf.Rounded(step=0.01) + tf.Gaussian(sd=0.06)},
        {"noise": UNIFORM, "outliers": 1},
        {"noise": UNIFORM, "bounds": ([0, 2], None), "constraints": ([1, 1], [2.55]), "scale": [1, 0.1]},
        {"noise": UNIFORM, "risk": 0.2, "method": tf.Volume(), "rng": np.random.default_rng(4), "where": "x > 1"},
    ],
    ids=lambda options: " ".join(map(str, [type(options["noise"]).__name__, *list(options)[1:]])),
)
def test_every_option_is_kept(options, tmp_path):
    fit = tf.fit("y ~ x", LINE, **options)
    loaded = reloaded(fit, tmp_path)
    assert loaded.to_dict() == fit.to_dict()
    assert loaded.predict(AT).equals(fit.predict(AT))
    assert loaded.covariance().equals(fit.covariance()) if fit.estimate.risk else loaded.band().equals(fit.band())


def test_short_types_and_printed_digits_are_kept(tmp_path):
    exact = 300 + 0.0137 * X
    rows = [f"{x},{y:.{2 + (x > 5)}f}" for x, y in zip(X, exact, strict=True)]
    (tmp_path / "rows.csv").write_text("\n".join(["x,y", *rows]))
    short = {"x": X.astype(np.float32), "y": exact.round(3).astype(np.float32)}
    fits = [
        tf.fit("y ~ x", tmp_path / "rows.csv", noise=tf.Rounded()),
        tf.fit("y ~ x", short, noise=tf.Rounded(step=1e-3)),
    ]
    (tmp_path / "rows.csv").unlink()
    for fit in fits:
        loaded = reloaded(fit, tmp_path)
        assert loaded.new_reading(AT).equals(fit.new_reading(AT))
        assert loaded.residuals.equals(fit.residuals)


@pytest.mark.parametrize("source", ["frame", "file"])
@pytest.mark.parametrize("noise", [tf.Rounded(step=0.001), tf.Gaussian()], ids=repr)
def test_a_long_record_saves_small(source, noise, tmp_path, monkeypatch):
    monkeypatch.setattr(formula, "WHOLE", 20_000)
    monkeypatch.setattr(streaming, "WHOLE", 20_000)
    x = np.random.default_rng(0).uniform(0, 10, 600_000 if source == "file" else 60_000)
    data = frame = pd.DataFrame({"x": x, "y": (0.31234 + 1.00237 * x).round(3)})
    if source == "file":
        data = tmp_path / "long.parquet"
        frame.to_parquet(data)
    fit = tf.fit("y ~ x", data, noise=noise)
    loaded = reloaded(fit, tmp_path)
    assert (tmp_path / "again.json").stat().st_size < 250_000
    assert loaded.summary() == fit.summary()
    assert loaded.calibrated_range == {"x": (x.min(), x.max())}
    before = fit.predict(AT)[COLUMNS].to_numpy()
    after = loaded.predict(AT)[COLUMNS].to_numpy()
    width = before[:, 2:3] - before[:, 1:2]
    assert np.isclose(after, before, rtol=0, atol=width * [0, 0.03, 0.03, 1e-4, 1e-4]).all()


def test_a_python_function_is_refused_and_the_old_file_stays(path):
    before = path.read_bytes()
    fit = tf.curve_fit(lambda x, a: a * x, X, 2 * X + 0.01 * np.sin(9 * X), noise=tf.Gaussian(), bounds={"a": (0, 5)})
    with pytest.raises(tf.InputError, match=r"function cannot be saved.*never runs code"):
        fit.save(path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file_whole(fit, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tf.InputError, match="No space left"):
        fit.save(path)
    assert [file.read_text("utf-8") for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("method", ["save", "report"])
def test_a_path_that_cannot_be_written(fit, path, method):
    for bad in (path / "under a file", path.parent, path.parent / "no" / "folder", None, 3, "a\0b", "x" * 5000):
        with pytest.raises(tf.InputError, match=r"Cannot write|not the name of a file"):
            getattr(fit, method)(bad)


def test_the_limit_on_size_holds_both_ways(fit, path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 1000)
    with pytest.raises(tf.InputError, match="limit of 1,000"):
        fit.save(path)
    with pytest.raises(tf.InputError, match="limit of 1,000"):
        tf.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: '{"risk": 0.05}', "no saved result"),
        (lambda text: "[]", "no saved result"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3, which is newer"),
        (lambda text: text.replace('"version": 1', '"version": "1"'), "version must be"),
        (lambda text: text.replace('"kind": "formula"', '"kind": "spline"'), "kind 'spline'"),
        (lambda text: text.replace('{"bound":0.1}', '{"bound":0.2}'), "checksum"),
        (lambda text: text.replace('{"bound":0.1}', '{"bound":NaN}'), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(path, change, message):
    path.write_text(change(path.read_text("utf-8")), "utf-8")
    with pytest.raises(tf.InputError, match=message):
        tf.load(path)


def test_what_is_no_file_cannot_be_loaded(path):
    for bad in (path.parent, path.parent / "missing.json", path / "under", None, 0, "a\0b"):
        with pytest.raises(tf.InputError):
            tf.load(bad)


def test_other_line_ends_and_spacing_do_no_harm(fit, path):
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")), indent=8), "utf-8-sig", newline="\r\n")
    assert tf.load(path).table().equals(fit.table())


def test_a_formula_in_a_file_is_never_run(path):
    document = json.loads(path.read_text("utf-8"))
    mark = path.with_name("ran")
    document["content"]["model"]["design"]["formula"] = f"y ~ I(x + len([open({str(mark)!r}, 'w')]))"
    write_with_checksum(document, path)
    with pytest.raises(tf.InputError, match="damaged"):
        tf.load(path)
    assert not mark.exists()


def places(value):
    """Every container in a document, with each of its keys. Of a list, only the first entry."""
    keys = list(value) if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", KINDS)
def test_any_wrong_field_gives_a_result_or_our_own_error(name, tmp_path):
    kept = sorted(Path(__file__).parent.glob(f"format-*/{name}.json"))[-1]
    document = json.loads(kept.read_bytes())
    wrong = [None, -1, 10**30, 0.5, "", "x", [], [[]], [1, 2], {}, True, {"$number": "nan"}]
    rng = np.random.default_rng(0)
    everywhere = list(places(document["content"]))
    refused = 0
    for k in rng.choice(len(everywhere), 40):
        container, key = everywhere[k]
        right = container[key]
        container[key] = wrong[rng.integers(len(wrong))]
        write_with_checksum(document, tmp_path / "wrong.json")
        container[key] = right
        try:
            repr(tf.load(tmp_path / "wrong.json"))
        except tf.TightfitError:
            refused += 1
    assert refused >= 10


@pytest.mark.parametrize(
    ("value", "version"),
    [([1, {"a": 2}], 1), ([1, {"a": Since(2, 2)}], 2), (Since(1, (1, Since(2, {"a": 2}))), 2)],
)
def test_a_file_has_the_lowest_version_that_holds_its_content(value, version, tmp_path):
    write_saved(tmp_path / "any.json", "any", {"field": value})
    assert json.loads((tmp_path / "any.json").read_bytes())["version"] == version
    with read_saved(tmp_path / "any.json") as (_, content):
        assert content["field"] == [1, {"a": 2}]


def test_a_file_must_hold_what_is_expected(path):
    assert tf.load(path, tf.TableFit).table().equals(tf.load(path).table())
    with pytest.raises(tf.InputError, match="which is not a Filter"):
        tf.load(path, tf.Filter)
    with pytest.raises(tf.InputError, match="expected must be a class"):
        tf.load(path, "Filter")
