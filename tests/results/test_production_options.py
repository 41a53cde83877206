"""`by` works with every other option, in `fit` and `curve_fit`, and each unit gets the answer that it would alone."""

import json
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import tightfit as tf
from tightfit._utils import processes

COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]
RNG = np.random.default_rng(5)
#: The rows of the two units alternate.
RUN = pd.DataFrame({"unit": ["A", "B"] * 12, "x": np.repeat(np.linspace(0.5, 3, 12), 2), "day": np.arange(24) // 8})
RUN["y"] = np.resize([2, 2.5], 24) * RUN["x"] + RNG.uniform(-0.04, 0.04, 24)
RUN["u"] = np.resize([0.05, 0.08], 24)
BOUNDS = {"a": (0, 5), "b": (0.5, 2)}
UNIFORM = tf.Uniform(bound="u")
AT = {"x": [1.0, 2.2]}


def power(x, a, b):
    return a * x**b


def formula(data, **options):
    return tf.fit("y ~ x", data, **options)


def curve(data, **options):
    return tf.curve_fit("a * x**b", data, "y", **{"start": {"a": 2, "b": 1}} | options)


def options_for(rows):
    """By name, the options for some of the rows."""
    sizes = RUN["u"].to_numpy()[rows]
    return {
        "default": {},
        "input_noise": {"noise": tf.Gaussian(sd="u"), "input_noise": {"x": tf.Gaussian(sd=0.01)}},
        "arrays": {"noise": tf.Gaussian(sd=sizes), "input_noise": {"x": tf.Gaussian(sd=sizes / 9)}, "where": "x > 0.6"},
        "shared": {"noise": tf.Gaussian(sd=0.03) + tf.Shared(tf.Gaussian(sd=0.02), by="day")},
        "outliers": {"noise": tf.Gaussian(sd=0.03), "outliers": 1, "input_noise": {"x": tf.Gaussian(sd=0.01)}},
        "constraints": {"noise": UNIFORM, "constraints": ([[1, 1]], [3.505]), "bounds": ([-1, 0.5], [5, 5])},
    }


@pytest.mark.parametrize("name", options_for(RUN.index))
@pytest.mark.parametrize("front_end", [formula, curve])
def test_a_unit_gets_its_own_answer_before_and_after_saving(front_end, name, tmp_path):
    options = options_for(RUN.index)[name]
    fits = front_end(RUN, by="unit", **options)
    fits.save(tmp_path / "run.json")
    rows = RUN.index[1::2]
    alone = front_end(RUN.loc[rows], **options_for(rows)[name])
    for run in (fits, tf.load(tmp_path / "run.json")):
        assert list(run) == ["A", "B"]
        assert type(run["B"]) is type(alone)
        assert run.table().loc["B", COLUMNS].equals(alone.table())
    assert run["B"].predict(AT).equals(alone.predict(AT))
    is_new = front_end is curve or "input_noise" in options
    assert json.loads((tmp_path / "run.json").read_bytes())["version"] == (2 if is_new else 1)


def test_curves_answer_every_question_of_a_run(tmp_path):
    broken = pd.DataFrame({"unit": ["blank"] * 3 + ["wrong"] * 3, "x": [1, 2, 3] * 2, "y": [2, None, 6, 2, 0, 6]})
    fit = partial(curve, bounds=BOUNDS, noise=tf.Bounded(bound=0.05))
    fits = fit(pd.concat([RUN, broken], ignore_index=True), by="unit")
    alone = fit(RUN[1::2])
    assert list(fits.errors) == ["blank", "wrong"]
    assert fits.risk == 0
    assert fits.predict(AT).loc["B"].equals(alone.predict(AT))
    found = fits.apply({"unit": ["B", "wrong"], "y": [5.0, 5.0]}, inverse="y")
    assert found["status"].tolist() == ["ok", "no fit"]
    assert found["worst_upper"][0] == alone.inverse([5.0])["worst_upper"].item()
    decisions = fits.conformity("a", upper=2.2)
    assert decisions["decision"].tolist() == ["pass", "fail", "inconclusive", "inconclusive"]
    assert "2 of 4 units were fitted" in fits.summary()
    assert fits.to_dict()["model"] == "a * x**b"
    fits.report(tmp_path / "run.html", conformity=decisions)
    body, details = (tmp_path / "run.html").read_text("utf-8").split("Technical details")
    assert "One fit for each unit" in body
    assert "a * x**b" in details


def test_a_function_and_readings_beside_the_table(tmp_path):
    fit = partial(tf.curve_fit, power, start=[2, 1], noise=tf.Gaussian(sd=0.03))
    x, y, units = (RUN[name].to_numpy() for name in ("x", "y", "unit"))
    short = y.astype(np.float32)
    short[0] = np.nan
    alone = fit(x[1::2], short[1::2])
    for fits in (fit(x, short, by=units), fit(RUN[["unit", "x"]], short, by="unit")):
        assert "blank" in fits.errors["A"]
        assert fits["B"].table().equals(alone.table())
        assert fits.predict([1.5]).loc["B"].equals(alone.predict([1.5]))
    with pytest.raises(tf.InputError, match="cannot be saved"):
        fits.save(tmp_path / "run.json")
    with pytest.raises(tf.InputError, match="y has shape"):
        fit(x, y[1:], by=units)

    tf.curve_fit("a**2", {}, y, start={"a": 1}, noise=tf.Gaussian(), by=units).save(tmp_path / "run.json")
    assert tf.load(tmp_path / "run.json")["B"].params["a"] ** 2 == pytest.approx(y[1::2].mean(), rel=0.02)


def test_a_job_that_cannot_be_sent_to_a_worker_is_done_here(monkeypatch):
    monkeypatch.setenv("TIGHTFIT_THREADS", "2")
    lock = threading.Lock()

    def job(number):
        time.sleep(0.01)  # so that the worker's thread takes some of the batches
        with lock:
            return 2 * number

    assert processes.in_processes(job, range(20), "Doubling", seconds=10) == list(range(0, 40, 2))


@pytest.mark.parametrize("front_end", [formula, curve])
def test_on_dask_a_unit_keeps_its_answer_and_the_order_of_its_rows(front_end):
    import dask.dataframe as dd

    options = options_for(RUN.index)["input_noise"] | {"where": "x > 0.6"}
    lazy = front_end(dd.from_pandas(RUN, npartitions=8), by="unit", **options)
    assert lazy.table().equals(front_end(RUN, by="unit", **options).table())
    assert lazy["B"].residuals.index.tolist() == list(range(3, 24, 2))


def test_readings_beside_a_dask_frame():
    import dask.dataframe as dd

    lazy = dd.from_pandas(RUN, npartitions=3)
    fit = partial(tf.curve_fit, power, start=[2, 1], noise=tf.Gaussian(sd=0.03), by="unit")
    assert fit(lazy[["unit", "x"]], lazy["y"]).table().equals(fit(RUN[["unit", "x", "y"]], "y").table())
    with pytest.raises(tf.InputError, match="a Dask Series or one number"):
        fit(lazy[["unit", "x"]], RUN["y"].to_numpy())


def test_each_unit_is_judged_by_its_own_printed_digits(tmp_path):
    """The finer digits of another unit must not make this one's rounding seem smaller."""
    fine = [f"A,{20 + error:.4f}" for error in RNG.normal(0, 0.01, 8)]
    (tmp_path / "run.csv").write_text("\n".join(["unit,y", *fine, *["B,20.10"] * 7, "B,20.11"]))
    fits = tf.fit("y ~ 1", tmp_path / "run.csv", by="unit")
    fits.save(tmp_path / "run.json")
    alone = tf.fit("y ~ 1", tmp_path / "run.csv", where="unit == 'B'")
    assert fits["B"].table().equals(alone.table())
    assert tf.load(tmp_path / "run.json")["B"].new_reading().equals(alone.new_reading())


def test_curves_by_unit_at_the_command_line(run):
    RUN.to_csv("run.csv", index=False)
    options = "--by unit --start a=2 --start b=1 --noise gaussian:u --input-noise x=gaussian:0.01 --save run.json"
    code, output, _ = run("curve", "run.csv", "y ~ a * x**b", *options.split(), "--tolerance", "a=,2.2")
    assert (code, "1 pass, 1 fail" in output) == (3, True)
    assert run("apply", "run.json", "run.csv", "--output", "out.csv")[0] == 0
    answers = pd.read_csv("out.csv")
    assert answers["value"].to_numpy() == pytest.approx(answers["y"], abs=0.06)
    assert run("curve", "run.csv", "y ~ a * x**b", *options.split(), "--inverse", "3")[0] == 2
