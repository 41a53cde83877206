"""Timestamps in nanoseconds, which no double holds, are used exactly or refused."""

import numpy as np
import pandas as pd
import pytest

import tightfit as tf

ORIGIN = 1_800_000_000_000_000_000
ELAPSED = 37 * np.arange(20)
Y = 2 * np.exp(-ELAPSED / 500) + np.random.default_rng(0).normal(0, 1e-3, 20)
OPTIONS = {"bounds": {"a": (1, 3), "tau": (100, 1000)}, "noise": tf.Gaussian()}


def decay(t, a, tau):
    return a * np.exp(-(t - ORIGIN) / tau)


@pytest.fixture(scope="module")
def fit():
    return tf.curve_fit(f"a * exp(-(t - {ORIGIN}) / tau)", {"t": ORIGIN + ELAPSED}, Y, **OPTIONS)


def test_an_expression_subtracts_exactly(fit):
    plain = tf.curve_fit("a * exp(-t / tau)", {"t": ELAPSED}, Y, **OPTIONS)
    pd.testing.assert_frame_equal(fit.table(), plain.table())
    with pytest.raises(tf.InputError, match="too far from zero"):
        fit.inverse([1.0])


@pytest.mark.parametrize("model", [decay, f"a * exp({ORIGIN} / tau - t / tau)"])
def test_inputs_that_would_lose_digits_are_refused(model):
    with pytest.raises(tf.InputError, match="'t' has integers too long"):
        tf.curve_fit(model, {"t": ORIGIN + ELAPSED}, Y, **OPTIONS)


def test_a_long_record_may_be_rounded():
    def slow(t, a, tau):
        return decay(t, a, tau * (10**9 + 1))

    found = tf.curve_fit(slow, {"t": ORIGIN + ELAPSED * (10**9 + 1)}, Y, **OPTIONS)
    assert found.table().loc["tau", "value"] == pytest.approx(500, abs=2)


def test_readings_that_would_lose_digits_are_refused():
    data = {"k": ELAPSED, "dut": ORIGIN + ELAPSED}
    with pytest.raises(tf.InputError, match="dut has integers too long"):
        tf.curve_fit(f"{ORIGIN} + a * k", data, "dut", bounds={"a": (0, 2)})


def test_a_bad_row_costs_the_others_no_digits(fit, tmp_path):
    t = ORIGIN + 100
    log = tmp_path / "log.csv"
    log.write_text(f"n,t\n1,{t}\n2,\n3,OVLD\n")
    expected = fit.predict({"t": [t]})["value"].item()
    for new in (log, {"t": [t, None]}, pd.DataFrame({"t": pd.array([t, None], "Int64")})):
        found = fit.apply(new)
        assert found["value"].iloc[0] == expected
        assert found["status"].tolist()[:2] == ["ok", "blank"]


def test_a_formula_keeps_them_too_in_both_directions():
    data = {"t": ORIGIN + ELAPSED, "y": 2.0 * ELAPSED}
    line = tf.fit(f"y ~ I(t - {ORIGIN})", data, noise=tf.Bounded(bound=0.1))
    found = line.apply({"t": [None, *(ORIGIN + k for k in range(1200))]})
    assert found["value"].to_numpy()[1:] == pytest.approx(2 * np.arange(1200), abs=0.01)
    clock = tf.fit("t ~ y", {"t": ORIGIN + 10**12 * ELAPSED, "y": ELAPSED}, noise=tf.Bounded(bound=1e6))
    assert clock.apply({"t": [ORIGIN + 10**14 + 1, None]}, inverse="t")["status"].tolist() == ["ok", "blank"]
