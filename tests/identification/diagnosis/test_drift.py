"""A load that drifts, in open and closed loop."""

import numpy as np
import pytest
from references.coverage import covers_sequentially
from references.plants import IN_CLASS, holds
from scipy import signal

import tightfit as tf

A = np.array([1, -1.5, 0.7])
B = np.array([0, 1, 0.5])
TRUTH = np.r_[A[1:], B[1:]]


def record(seed, *, gain=0.2, pole=0.9, size=1.5, steps=1000):
    """A proportional controller, with a load at the output."""
    rng = np.random.default_rng(seed)
    reference = np.repeat(rng.choice([-1.0, 1.0], steps // 5), 5)
    load = signal.lfilter([1], [1, -pole], rng.normal(0, size, steps))
    y = signal.lfilter(B, A + gain * B, reference) + signal.lfilter(A, A + gain * B, load)
    return {"u": reference - gain * y, "y": y}


def misses(fit, truth=TRUTH):
    return not ((fit.estimate.lower <= truth) & (truth <= fit.estimate.upper)).all()


def test_coverage_in_a_closed_loop():
    def fitted(seed, **options):
        return tf.arx(**record(seed, steps=500), na=2, nb=2, risk=0.2, **options)

    assert covers_sequentially(lambda seed: misses(fitted(seed)), 0.2)
    assert not covers_sequentially(lambda seed: misses(fitted(seed, noise=tf.Gaussian())), 0.2)


def test_oe_hands_a_disturbed_loop_to_arx_and_saves_that_fit(tmp_path):
    fit = tf.oe(**record(0, steps=300), na=2, nb=2)
    assert "fitted as by arx" in str(fit)
    assert fit.table().equals(tf.arx(**record(0, steps=300), na=2, nb=2).table())
    fit.save(tmp_path / "plant.json")
    assert str(tf.load(tmp_path / "plant.json")) == str(fit)


@pytest.mark.parametrize("case", [{"gain": 0, "size": 0.05}, {"pole": 0, "size": 0.3}])
def test_oe_keeps_its_model_in_an_open_loop_or_with_white_errors(case):
    assert "The noise is the sensor's" in str(tf.oe(**record(1, **case), na=2, nb=2))


def test_a_missing_offset_leaves_the_dynamics_right_and_is_named():
    plain = record(2, gain=0, pole=0, size=0.1)
    fit = tf.arx(u=plain["u"], y=plain["y"] + 21, na=2, nb=2, offset=False)
    assert not misses(fit)
    assert "missing offset" in " ".join(fit.notes())


def test_two_outputs_in_different_units():
    first = record(3, gain=0, size=0.1, steps=500)
    load = signal.lfilter([1], [1, -0.9], np.random.default_rng(4).normal(0, 0.3, 500))
    y = np.c_[signal.lfilter([0, 1], [1, 0.5], first["u"]) + load, 1e3 * signal.lfilter([0, 2], [1, -0.6], first["u"])]
    y[:, 1] += np.random.default_rng(5).normal(0, 50, 500)
    fit = tf.arx(u=first["u"], y=y, na=1, nb=1)
    assert "ARARMAX" in str(fit)
    assert not misses(fit, np.array([0.5, 0, 1, 0, -0.6, 2e3]))
    assert fit.check({"u": first["u"], "y": y}).passed


@pytest.mark.parametrize(("seed", "closed_loop"), [([1, 77, 6], False), ([1, 77, 14], False), ([1, 78, 7], True)])
def test_a_moving_average_with_a_root_at_one_does_not_pin_the_gain(seed, closed_loop):
    """In these records the likeliest noise has no power at low frequencies, and misses the gain by 3 to 5 errors."""
    case = IN_CLASS["two lags"]
    given = case.record(np.random.default_rng(seed), pole=0.8, closed_loop=closed_loop)
    fit = tf.arx(**given, **case.orders, model_error=0, risk=0.01)
    assert "ARMAX" in str(fit)
    assert holds(fit.dc_gain(), 1.0)
    assert fit.dc_gain().eval("upper - lower").item() < 0.05


def coloured_ridge():
    """A pole nearly cancels a zero, so the output-error model is far from linear; and its errors are not white."""
    return IN_CLASS["one lag"].record(np.random.default_rng(0), 200, pole=0.8) | {"na": 2, "nb": 2}


def test_oe_hands_coloured_errors_on_a_ridge_to_arx():
    fit = tf.oe(**coloured_ridge())
    assert "fitted as by arx, since the errors are not white" in str(fit)
    assert fit.table().equals(tf.arx(**coloured_ridge()).table())


def test_a_shared_datasheet_keeps_its_gain_error_beside_coloured_errors():
    sheet = tf.Shared(tf.Uniform(bound=tf.Datasheet("30 % of reading + 0.01")))
    fit, alone = (tf.oe(**coloured_ridge(), noise=noise) for noise in (tf.Learned() + sheet, tf.Learned()))
    assert "fitted as by arx" in str(fit)
    shared, own = (one.problem.sample(4000)[:, 2].std() for one in (fit, alone))
    assert shared == pytest.approx(np.hypot(own, fit.params["b1"] * 0.3 / 3**0.5), 0.1)
