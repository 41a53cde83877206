"""Systems whose inputs have errors, and the budgets and comparisons of any system."""

import json

import numpy as np
import pandas as pd
import pytest
from references.coverage import covers_sequentially
from scipy.signal import lfilter

import tightfit as tf

A, B = [1, -1.5, 0.7], [0, 1, 0.5]
PLANT = [-1.5, 0.7, 1, 0.5]
STATES = np.array([[0.8, 0.3, 1.0], [-0.2, 0.6, 0.4]])


def holds(fit, truth, kind=""):
    table = fit.table()
    return bool((table[f"{kind}lower"] <= truth).all() and (table[f"{kind}upper"] >= truth).all())


def states_of(u, disturbance):
    x = np.zeros((len(u), 2))
    for k in range(len(u) - 1):
        x[k + 1] = STATES @ [*x[k], u[k]] + disturbance[k]
    return x


def fitted(kind, u, read, errors, **options):
    """A fit to the plant's response to u, of which `read` was recorded; and the truth. `errors` has two columns."""
    e = errors[:, 0]
    if kind == "fir":
        return tf.fir(u=read, y=lfilter([1, 0.5, -0.4], 1, u) + e, taps=3, **options), [1, 0.5, -0.4]
    if kind == "state_space":
        return tf.state_space(u=read, states=states_of(u, errors), **options), STATES.ravel()
    if kind == "two outputs":
        y = np.c_[lfilter([0, 1], [1, -0.5], u), lfilter([0, 2], [1, 0.3], u)] + errors
        return tf.oe(u=read, y=y, na=1, nb=1, **options), [-0.5, 0, 1, 0, 0.3, 2]
    y = lfilter(B, A, u) + (e if kind == "oe" else lfilter([1], A, e))
    return getattr(tf, kind)(u=read, y=y, na=2, nb=2, **options), PLANT


KINDS = ["fir", "arx", "oe", "state_space", "two outputs"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pattern", ["random", "with the input", "against the input", "constant"])
def test_no_plant_escapes_when_every_error_is_at_its_bound(kind, pattern):
    rng = np.random.default_rng(len(kind + pattern))
    u = rng.uniform(-1, 1, 120)
    signs = {"random": rng.choice([-1, 1], 120), "with the input": np.sign(u), "against the input": -np.sign(u)}
    read = u + 0.01 + 0.02 * signs.get(pattern, 1)
    errors = rng.choice([-0.01, 0.01], (120, 2))
    stated = {"noise": tf.Bounded(bound=0.01), "input_noise": tf.Bounded(low=-0.01, high=0.03)}
    fit, truth = fitted(kind, u, read, errors, **stated)
    assert holds(fit, truth, "worst_")
    assert fit.table().eval("worst_upper - worst_lower").max() < 0.4
    with pytest.raises(tf.InconsistentDataError):
        fitted(kind, u, read, errors, **stated | {"input_noise": tf.Bounded(bound=1e-4)})


def test_the_guarantee_holds_with_a_sensor_bound_outliers_and_a_second_exact_input():
    rng = np.random.default_rng(0)
    u = pd.DataFrame(rng.uniform(-1, 1, (300, 2)), columns=["flow", "heat"])
    y = lfilter([1], [1, -0.6], np.r_[0, (u @ [1, -2])[:-1]] + rng.choice([-0.01, 0.01], 300))
    y += rng.choice([-0.005, 0.005], 300) + 5 * (np.arange(300) == 40)
    u["heat"] += rng.choice([-0.01, 0.01], 300)
    stated = {"noise": tf.Bounded(bound=0.01), "sensor_bound": 0.005, "input_noise": {"heat": tf.Bounded(bound=0.01)}}
    fit = tf.arx(u=u, y=y, na=1, nb=1, outliers=1, **stated)
    assert holds(fit, [-0.6, 1, -2], "worst_")
    assert fit.table().eval("worst_upper - worst_lower").max() < 0.2


@pytest.mark.parametrize(
    ("kind", "noise"),
    [("fir", tf.Learned()), ("arx", tf.Gaussian(sd=0.2)), ("oe", tf.Gaussian()), ("state_space", tf.Learned())],
)
def test_probable_limits_cover_and_those_that_ignore_the_inputs_noise_do_not(kind, noise):
    def misses(seed, **options):
        rng = np.random.default_rng(seed)
        u = lfilter([0.8], [1, -0.6], rng.normal(size=500))
        fit, truth = fitted(kind, u, u + rng.normal(0, 0.3, 500), rng.normal(0, 0.2, (500, 2)), risk=0.2, **options)
        return not holds(fit, truth)

    assert covers_sequentially(lambda seed: misses(seed, noise=noise, input_noise=tf.Gaussian(sd=0.3)), 0.2)
    assert not covers_sequentially(lambda seed: misses(seed, noise=tf.Gaussian()), 0.2)


def test_limits_cover_a_gain_and_an_offset_of_the_inputs_sensor():
    own = tf.Gaussian(sd=0.01)
    shared = tf.Shared(tf.Uniform(bound=0.02), times="u") + tf.Shared(tf.Gaussian(sd=0.02))

    def misses(seed, input_noise):
        rng = np.random.default_rng(seed)
        u = rng.normal(1, 1, 200)
        read = u * (1 + rng.uniform(-0.02, 0.02)) + rng.normal(0, 0.02) + rng.normal(0, 0.01, 200)
        stated = {"noise": tf.Gaussian(), "input_noise": input_noise, "risk": 0.2, "offset": False}
        return not holds(*fitted("arx", u, read, rng.normal(0, 0.01, (200, 2)), **stated))

    assert covers_sequentially(lambda seed: misses(seed, own + shared), 0.2)
    assert not covers_sequentially(lambda seed: misses(seed, own), 0.2)


def test_the_spread_follows_one_error_into_every_equation():
    """A slow input sees the sum of the taps times each error, which is twice the variance of separate errors."""
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], 100), 10)
    y = lfilter([1, 1], 1, u)
    fit = tf.fir(
        u=u + rng.normal(0, 0.02, 1000), y=y, taps=2, noise=tf.Gaussian(sd=1e-4), input_noise=tf.Gaussian(sd=0.02)
    )
    combined = fit.budget([1, 1]).loc["combined", "standard_uncertainty"]
    assert combined == pytest.approx(2 * 0.02 / 1000**0.5, rel=0.06)


@pytest.fixture(scope="module")
def record():
    rng = np.random.default_rng(1)
    u = rng.uniform(-1, 1, 300)
    return u, u + rng.uniform(-0.02, 0.02, 300), rng.uniform(-0.05, 0.05, (300, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_a_gain_stays_whole_in_the_budget_and_through_a_saved_file(kind, record, tmp_path):
    sensor = tf.Uniform(bound=0.02) + tf.Shared(tf.Uniform(bound=0.01), times="u", name="gain")
    fit, _ = fitted(kind, *record, noise=tf.Uniform(bound=0.05), input_noise=sensor)
    budget = fit.budget("dc_gain[0,0]")
    gain = fit.dc_gain().iloc[0]
    assert budget.loc["input u: gain", "standard_uncertainty"] == pytest.approx(0.01 / 3**0.5 * gain["value"], rel=1e-3)
    assert 1.6 < budget.loc["combined", "coverage_factor"] < 2.1
    fit.save(tmp_path / "plant.json")
    loaded = tf.load(tmp_path / "plant.json")
    assert loaded.budget("dc_gain[0,0]").equals(budget)
    assert json.loads((tmp_path / "plant.json").read_text())["version"] == 2


def test_a_second_record_passes_its_check_although_its_input_is_noisy():
    rng = np.random.default_rng(2)
    u = rng.normal(size=800)
    y = lfilter(B, A, u) + rng.normal(0, 0.01, 800)
    read = u + rng.normal(0, 0.1, 800)
    fit = tf.oe(u=read[:400], y=y[:400], na=2, nb=2, noise=tf.Gaussian(sd=0.01), input_noise=tf.Gaussian(sd=0.1))
    assert fit.check({"u": read[400:], "y": y[400:]}).passed
    assert not fit.check({"u": read[400:] + rng.normal(0, 0.2, 400), "y": y[400:]}).passed


def test_outliers_gaps_and_prior_limits_go_with_noisy_inputs(record):
    u, read, errors = record
    y = lfilter(B, A, u) + errors[:, 0] + 4 * (np.arange(300) == 100)
    y[200] = np.nan
    sensor = tf.Gaussian(sd=0.012) + tf.Shared(tf.Gaussian(sd=0.01), times="u")
    limits = {"a2": (0.7, 0.7), "b1": (0.995, 2)}
    fit = tf.oe(u=read, y=y, na=2, nb=2, noise=tf.Gaussian(), input_noise=sensor, outliers=1, bounds=limits)
    assert holds(fit, PLANT)
    assert fit.table().eval("upper - lower").max() < 0.08
    assert fit.table().loc["b1", "lower"] >= 0.995


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"input_noise": {"v": tf.Gaussian(sd=1)}}, tf.InputError, "names 'v'"),
        ({"input_noise": tf.Gaussian()}, tf.InputError, "need a stated size"),
        ({"input_noise": tf.Bounded(bound=0.02)}, tf.InputError, "needs both limits of every error"),
        ({"input_noise": tf.Gaussian(sd=0.5)}, tf.InputError, "too large beside their spread"),
        ({"na": 3, "nb": 3}, tf.InputError, "pole nearly cancels a zero"),
        ({"noise": tf.Gaussian(sd=0.003)}, tf.NoiseModelError, "The residuals refute"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_its_cause(changes, error, words, record):
    u, read, errors = record
    stated = {"na": 2, "nb": 2, "noise": tf.Gaussian(), "input_noise": tf.Gaussian(sd=0.012)}
    with pytest.raises(error, match=words):
        tf.oe(u=read, y=lfilter(B, A, u) + errors[:, 0], **stated | changes)


@pytest.mark.parametrize("seed", range(3))
def test_slow_poles_are_not_taken_for_needless_ones(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.choice([-1.0, 1.0], 50), 20)
    y = lfilter([0, 0.0005, 0.0005], np.poly([0.98, 0.95]), u) + rng.normal(0, 0.02, 1000)
    read = u + rng.normal(0, 0.05, 1000)
    fit = tf.oe(u=read, y=y, na=2, nb=2, noise=tf.Gaussian(), input_noise=tf.Gaussian(sd=0.05), risk=0.01)
    assert fit.dc_gain().eval("0.9 < lower < 1 < upper < 1.1").all()


def test_a_shared_error_stays_when_the_default_noise_is_found_at_the_sensor(record):
    u, _, errors = record
    noise = tf.Learned() + tf.Shared(tf.Gaussian(sd=0.5), name="zero")
    fit = tf.arx(u=u, y=lfilter(B, A, u) + errors[:, 0], na=2, nb=2, offset=True, noise=noise)
    assert "at the sensor" in fit.notes()[0]
    assert fit.covariance().loc["offset", "offset"] >= 0.5**2
    assert fit.budget("offset").loc["zero in the equation", "standard_uncertainty"] == pytest.approx(0.5)


def test_the_budget_and_comparison_of_an_arx_are_those_of_its_regression(record):
    u, _, errors = record
    y = lfilter(B, A, u + 1) + lfilter([1], A, errors[:, 0])
    noise = tf.Gaussian(sd=0.03) + tf.Shared(tf.Gaussian(sd=0.01), name="load")
    lags = {f"{name}{lag}": signal[3 - lag : -lag] for name, signal in (("a", -y), ("b", u + 1)) for lag in (1, 2, 3)}
    formulas = ["y ~ 0 + a1 + a2 + b1 + b2", "y ~ 0 + a1 + a2 + a3 + b1 + b2 + b3"]
    tables = [tf.fit(formula, lags | {"y": y[3:]}, noise=noise) for formula in formulas]
    systems = [tf.arx(u=u + 1, y=y, na=order, nb=order, noise=noise) for order in (2, 3)]
    budgets = [fits[1].budget("b1").drop(columns="distribution") for fits in (systems, tables)]
    assert np.allclose(*budgets, equal_nan=True)
    columns = ["parameters", "residual_sd", "chi_square", "p_value", "smallest_bound", "preferred"]
    pd.testing.assert_frame_equal(tf.compare(systems)[columns], tf.compare(tables)[columns])


@pytest.mark.parametrize("kind", ["arx", "oe", "state_space", "two outputs"])
def test_a_shared_error_of_the_outputs_has_the_effect_of_shifting_them(kind, record):
    u = record[0]
    errors = np.random.default_rng(0).normal(0, 0.03, (300, 2))
    own = tf.Gaussian(sd=0.03)
    shifted = (fitted(kind, u + 1, u + 1, errors + np.array([shift, 0]), noise=own)[0] for shift in (-0.001, 0.001))
    effect = np.ptp([fit.dc_gain()["value"].iloc[0] for fit in shifted]) / 0.002
    fit, _ = fitted(kind, u + 1, u + 1, errors, noise=own + tf.Shared(tf.Gaussian(sd=0.005), name="zero"))
    budget = fit.budget("dc_gain[0,0]")
    assert budget["standard_uncertainty"].filter(like="zero").iloc[0] == pytest.approx(0.005 * effect, rel=0.05)
    assert budget.loc["combined", "coverage_factor"] == pytest.approx(1.96, abs=0.1)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (tf.oe, {"noise": tf.Gaussian()}),
        (tf.arx, {}),
        (tf.oe, {"noise": tf.Gaussian(), "input_noise": tf.Gaussian(sd=0.2)}),
        (tf.arx, {"input_noise": tf.Gaussian(sd=0.2)}),
    ],
)
def test_compare_prefers_the_true_orders(function, options):
    rng = np.random.default_rng(3)
    u = lfilter([0.8], [1, -0.6], rng.normal(size=1000))
    y = lfilter(B, A, u) + rng.normal(0, 0.2, 1000)
    read = u + rng.normal(0, 0.2, 1000) * ("input_noise" in options)
    fits = [function(u=read, y=y, na=na, nb=nb, **options) for na, nb in ((1, 2), (2, 2), (2, 4))]
    assert tf.compare(fits)["preferred"].tolist() == [False, True, False]
    with pytest.raises(tf.InputError, match="not fitted to the same readings"):
        tf.compare([fits[1], function(u=read[1:], y=y[1:], na=2, nb=2, **options)])
