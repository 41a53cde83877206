"""`tightfit evaluate`, and the standard uncertainties of `apply`."""

import json

import numpy as np
import pandas as pd
import pytest

import tightfit as tf
from tightfit.cli import main

EQUATION = ["evaluate", "rate = (hot - cold) / flow", "--from", "cold=probe.json:mV=5"]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return stop.value.code


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = np.linspace(0, 100, 6)
    noise = tf.Gaussian(sd=0.01) + tf.Shared(tf.Gaussian(sd=0.05), name="reference")
    made = tf.fit("mV ~ t", {"t": t, "mV": 1 + 0.4 * t + 0.01 * np.cos(t)}, noise=noise)
    made.save("probe.json")
    (tmp_path / "log.csv").write_text("U,q\n21,2\n,2\nOVLD,2\n999,2\n21,0\n42,2\n21,2\n")
    return made


def expected(fit):
    return (fit.quantity(inverse=21) - fit.quantity(inverse=5)) / tf.Quantity(2, noise=tf.Uniform(bound=0.001))


def test_one_evaluation_is_saved_and_used_again(fit, capsys):
    inputs = ["--from", "hot=probe.json:mV=21", "--input", "flow=2:uniform:0.001"]
    assert run(*EQUATION, *inputs, "--json", "--save", "rate.json") == 0
    budget = json.loads(capsys.readouterr().out)["budget"]
    assert budget["standard_uncertainty"] == pytest.approx(expected(fit).standard_uncertainty, rel=1e-3)
    assert run("evaluate", "a - b", "--from", "a=rate.json", "--from", "b=rate.json", "--json") == 0
    assert json.loads(capsys.readouterr().out)["budget"]["standard_uncertainty"] == 0


def test_every_row_of_a_log_gets_an_answer_or_a_status(fit):
    inputs = ["--from", "hot=probe.json:mV=U", "--input", "flow=q:uniform:0.001"]
    assert run(*EQUATION, *inputs, "--log", "log.csv", "--output", "out.csv") == 0
    table = pd.read_csv("out.csv")
    assert table["status"].tolist() == [
        "ok",
        "blank",
        "unreadable",
        "off the curve",
        "undefined",
        "outside range",
        "ok",
    ]
    assert table["standard_uncertainty"][6] == pytest.approx(expected(fit).standard_uncertainty, rel=1e-3)
    assert table["upper"][0] == pytest.approx(expected(fit).table()["upper"].item(), abs=1e-3)


@pytest.mark.parametrize("inputs", [[], ["--input", "hot=U", "--input", "flow=1"], ["--input", "hot"]])
def test_missing_inputs_are_refused(fit, inputs):
    assert run(*EQUATION, *inputs) == 2


def test_apply_adds_standard_uncertainties(fit):
    assert run("apply", "probe.json", "log.csv", "--inverse", "U", "--uncertainty", "--output", "out.csv") == 0
    sizes = pd.read_csv("out.csv")["standard_uncertainty"]
    assert sizes[0] == pytest.approx(fit.budget(inverse=21).loc["combined", "contribution"], rel=1e-6)
    assert sizes.isna().tolist() == [False, True, True, True, False, False, False]
    forward = fit.apply({"t": [None, 30]}, uncertainty=True)["standard_uncertainty"]
    assert forward[1] == pytest.approx(fit.budget({"t": 30}).loc["combined", "contribution"])
    run_data = {"unit": ["A"] * 3, "x": [0, 1, 2], "y": [0, 1, 2]}
    fits = tf.fit("y ~ x", run_data, by="unit", noise=tf.Gaussian(sd=0.3))
    assert fits.apply({"unit": ["A"], "x": [1]}, uncertainty=True)["standard_uncertainty"][0] == pytest.approx(
        0.3 / 3**0.5
    )


def test_a_row_whose_divisor_may_be_zero_is_undefined(tmp_path):
    log, output = tmp_path / "log.csv", tmp_path / "out.csv"
    log.write_text("f\n0.05\n1\n0\n-1\n")
    assert run("evaluate", "1 / f", "--input", "f=f:uniform:0.1", "--log", str(log), "--output", str(output)) == 0
    table = pd.read_csv(output)
    assert table["status"].tolist() == ["undefined", "ok", "undefined", "ok"]
    assert table["value"].dropna().tolist() == [1, -1]
