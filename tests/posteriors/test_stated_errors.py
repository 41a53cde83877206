"""An error whose size was stated stays whole, whatever the residuals seem to say of it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references.coverage import covers_at_rate
from scipy import stats

import tightfit as tf

OWN = [tf.Gaussian(sd=1e-3), tf.Gaussian(), tf.Learned(), tf.Uniform(bound=1.8e-3)]
T = np.linspace(0, 200, 21)
U = np.where(T <= 100, 0.01, 0.02)
SCATTER = np.random.default_rng(0).permutation(np.linspace(-1.7e-3, 1.7e-3, len(T)))
REFERENCE = tf.Shared(tf.Gaussian(sd=1), times="u", name="reference")


def propagated(design, at, sizes, groups=None):
    """The GUM's law of propagation through least squares, for one draw in each group."""
    weights = at @ np.linalg.pinv(design)
    return np.linalg.norm(np.bincount(np.zeros(len(sizes), int) if groups is None else groups, weights * sizes))


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), own=st.sampled_from(OWN), degree=st.integers(0, 2), groups=st.integers(1, 3))
def test_a_shared_part_is_never_under_the_propagated_one(seed, own, degree, groups):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1e-3, 0.1]) * rng.uniform(rng.choice([-1, 0.5]), 1, len(T))
    group = np.arange(len(T)) % groups
    data = {"t": T, "u": sizes, "g": group, "y": SCATTER + sizes * rng.uniform(-1, 1, groups)[group]}
    terms = " + ".join(["1", "t", "I(t**2)"][: degree + 1])
    fit = tf.fit(f"y ~ {terms}", data, noise=own + tf.Shared(tf.Gaussian(sd=1), by="g", times="u", name="reference"))
    at = rng.uniform(0, 200) ** np.arange(degree + 1)
    least = propagated(T[:, None] ** np.arange(degree + 1), at, sizes, group)
    budget = fit.budget(at)
    assert budget.loc["reference", "standard_uncertainty"] >= least * (1 - 1e-6)
    assert budget.loc["combined", "expanded_uncertainty"] >= 1.93 * least


@pytest.mark.parametrize("own", OWN, ids=repr)
@pytest.mark.parametrize("curve", [False, True])
def test_a_reference_with_two_ranges_keeps_its_uncertainty(own, curve):
    data = {"t": T, "u": U, "y": T + 0.7 * U + SCATTER}
    if curve:
        fit = tf.curve_fit("a + exp(b) * t", data, "y", start={"a": 0, "b": 0}, noise=own + REFERENCE)
    else:
        fit = tf.fit("y ~ t", data, noise=own + REFERENCE)
    whole = propagated(np.c_[np.ones(len(T)), T], np.array([1, 200]), U)
    budget = fit.budget({"t": 200})
    assert budget.loc["reference", "standard_uncertainty"] == pytest.approx(whole, rel=1e-3)
    assert 1.93 * whole < budget.loc["combined", "expanded_uncertainty"] < 2.3 * whole


def test_it_covers_when_the_error_does_not_have_the_stated_shape_and_trusting_the_shape_does_not():
    rng = np.random.default_rng(1)
    missed = {"whole": [], "trusted": []}
    for _ in range(80):
        error = rng.normal() * np.interp(T, [0, 200], [0.008, 0.02])
        data = {"t": T, "u": U, "y": T + error + rng.normal(0, 1e-3, len(T))}
        trusted = tf.Gaussian(cov=1e-6 * np.eye(len(T)) + np.outer(U, U))
        for name, noise in (("whole", OWN[0] + REFERENCE), ("trusted", trusted)):
            row = tf.fit("y ~ t", data, noise=noise, risk=0.2).predict({"t": [200]}).iloc[0]
            missed[name].append(not row["lower"] <= 200 <= row["upper"])
    assert covers_at_rate(missed["whole"], 0.2)
    assert not covers_at_rate(missed["trusted"], 0.2)


VOLTS = np.linspace(-10, 10, 41)
SHEET = tf.Datasheet("0.05 % of reading + 2 counts", step=1e-4)


def test_a_datasheet_on_a_sweep_through_zero_is_a_gain_and_an_offset():
    rng = np.random.default_rng(2)
    noise = tf.Gaussian() + tf.Shared(tf.Uniform(bound=SHEET), name="meter")
    missed = []
    for _ in range(80):
        shown = VOLTS * (1 + rng.uniform(-5e-4, 5e-4)) + rng.uniform(-2e-4, 2e-4) + rng.normal(0, 1e-5, len(VOLTS))
        fit = tf.fit("shown ~ v", {"v": VOLTS, "shown": shown}, noise=noise, risk=0.2)
        row = fit.predict({"v": [8]}).iloc[0]
        missed.append(not row["lower"] <= 8 <= row["upper"])
    assert covers_at_rate(missed, 0.2)
    assert fit.budget({"v": 8}).loc["meter", "standard_uncertainty"] == pytest.approx(0.004 / 3**0.5, rel=0.01)
    assert fit.budget({"v": 8}, shared=True).loc["meter", "standard_uncertainty"] < 1e-5
    later = fit.budget({"v": 8}, new_reading=True).loc["new reading: meter", "standard_uncertainty"]
    assert later == pytest.approx(0.0042 / 3**0.5, rel=0.01)


@pytest.mark.parametrize("shape", [np.sign(VOLTS), np.ones(41), np.sin(VOLTS), (-1.0) ** np.arange(41)])
def test_a_datasheet_guarantees_each_row_whatever_the_shape(shape):
    shown = VOLTS + 0.999 * shape * SHEET.bound(VOLTS)
    data = {"v": VOLTS, "shown": shown}
    shared = tf.fit("shown ~ v", data, noise=tf.Bounded(bound=0) + tf.Shared(tf.Bounded(bound=SHEET)))
    assert shared.problem.set.contains([0, 1])
    each_row = tf.fit("shown ~ v", data, noise=tf.Bounded(bound=SHEET))
    np.testing.assert_allclose(shared.table().iloc[:, 3:], each_row.table().iloc[:, 3:], atol=1e-9)


@pytest.mark.parametrize(("lower", "upper"), [(0, 9), (0.02, 0.0201)], ids=["by rejection", "by chains"])
def test_prior_limits_cut_the_moved_parameters(lower, upper):
    noise = tf.Gaussian(sd=1e-3) + tf.Shared(tf.Gaussian(sd=0.05))
    draws = tf.Problem(np.ones(len(T)), SCATTER, noise=noise, bounds=(lower, upper)).sample(4000)[:, 0]
    exact = stats.truncnorm(lower / 0.05, upper / 0.05, scale=0.05)
    assert stats.kstest(draws, exact.cdf).statistic < 0.04


def test_a_gain_keeps_a_curve_on_its_thin_ridge():
    year = np.arange(2001, 2013)
    y = 50 * np.exp(0.2 * (year - 2001)) + 1000 * SCATTER[:12]
    options = {"start": [1, 0.01], "noise": tf.Gaussian() + tf.Shared(tf.Gaussian(sd=0.05), times="y")}
    row = tf.curve_fit("a * exp(b * year)", {"year": year, "y": y}, "y", **options).predict({"year": [2008]}).iloc[0]
    assert (row["upper"] - row["lower"]) / row["value"] == pytest.approx(2 * 1.96 * 0.05, rel=0.06)


X = np.linspace(0, 10, 100)
JITTER = np.random.default_rng(3).uniform(-1, 1, (2, 100))


def test_a_learned_error_within_a_bound_leaves_room_for_those_of_the_input():
    data = {"x": X + 0.02 * JITTER[0], "y": 2 * X + 0.1 * JITTER[1]}
    row = tf.fit("y ~ x", data, noise=tf.Learned(bound=0.1), input_noise={"x": tf.Uniform(bound=0.02)}).table().loc["x"]
    assert row["worst_lower"] <= row["lower"] < 2 < row["upper"] <= row["worst_upper"]


@pytest.mark.parametrize("make", [lambda unit: tf.Uniform(bound=0.1 * unit), lambda unit: tf.Gaussian()])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e-80), (1e100, 1e100), (1e-100, 1e-100), (1e-60, 1e60)])
def test_units_do_not_matter_to_errors_in_the_inputs(make, x_unit, y_unit):
    def slope(x_unit, y_unit):
        data = {"x": (X + 0.2 * JITTER[0]) * x_unit, "y": (2 * X + 0.1 * JITTER[1]) * y_unit}
        fit = tf.fit("y ~ x", data, noise=make(y_unit), input_noise={"x": tf.Uniform(bound=0.2 * x_unit)})
        return fit.table().loc["x"].to_numpy() * x_unit / y_unit

    np.testing.assert_allclose(slope(x_unit, y_unit), slope(1, 1), atol=3e-4)


def test_an_ellipse_whose_only_errors_are_those_of_its_points():
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    errors = np.random.default_rng(4).normal(0, 0.05, (2, 30))
    data = {"x": 1 + 5 * np.cos(angles) + errors[0], "y": 2 + 2 * np.sin(angles) + errors[1]}
    table = tf.curve_fit(
        "((x - x0) / a)**2 + ((y - y0) / b)**2 - 1",
        data,
        0,
        start={"x0": 0.5, "y0": 1.5, "a": 4, "b": 3},
        noise=tf.Uniform(bound=0),
        input_noise={"x": tf.Gaussian(sd=0.05), "y": tf.Gaussian(sd=0.05)},
    ).table()
    truth = [1, 2, 5, 2]
    assert ((table["lower"] < truth) & (table["upper"] > truth)).all()
    assert (table["upper"] - table["lower"]).max() < 0.12


@pytest.mark.parametrize(
    "options",
    [
        {"noise": tf.Gaussian(sd=0.05) + tf.Shared(tf.Gaussian(sd=0.5), by="day")},
        {"noise": tf.Gaussian(sd=0.04), "input_noise": {"x": tf.Gaussian(sd=0.015)}},
    ],
    ids=["days", "inputs"],
)
def test_an_outlier_that_only_the_stated_size_shows_is_left_out(options):
    x = np.arange(8.0)
    errors = 0.05 * np.array([0.9, -1.1, 0.8, -0.7, 1.2, -0.9, 1.0, -0.8])
    data = {"x": x, "day": x // 4, "y": 1 + 2 * x + errors}
    assert not tf.fit("y ~ x", data, outliers=1, **options).problem.suspects
    data["y"][2] += 0.35
    assert tf.fit("y ~ x", data, outliers=1, **options).problem.suspects == [2]


SWEEP = np.linspace(-10, 10, 41)
SMALL = np.random.default_rng(0).uniform(-0.002, 0.002, 41)
METER = tf.Datasheet("0.2 % of reading + 0.01")


def sweep_fit(y, curve, **options):
    data = {"x": SWEEP, "u": 0.01 + 0.002 * np.abs(SWEEP), "y": y + SMALL}
    if curve:
        return tf.curve_fit("a + b * x", data, "y", bounds={"a": (0, 3), "b": (1, 3)}, **options)
    return tf.fit("y ~ x", data, **options)


@pytest.mark.parametrize("curve", [False, True])
def test_a_shared_bound_by_row_guarantees_any_shape_within_it(curve):
    noise = tf.Uniform(bound=0.002) + tf.Shared(tf.Uniform(bound="u"))
    table = sweep_fit(1 + 2.002 * SWEEP, curve, noise=noise).table()
    assert (table["worst_lower"] < [1, 2]).all()
    assert (table["worst_upper"] > [1, 2]).all()


@pytest.mark.parametrize("curve", [False, True])
def test_readings_within_a_datasheet_that_no_gain_and_offset_give_have_only_a_guarantee(curve):
    true = 1 + 2 * SWEEP
    own = tf.Uniform(bound=0.002)
    y = true + 0.6 * METER.bound(true)
    with pytest.raises(tf.NoiseModelError, match="keep their limits"):
        sweep_fit(y, curve, noise=own + tf.Shared(tf.Uniform(bound=METER)))
    table = sweep_fit(y, curve, noise=own + tf.Shared(tf.Bounded(bound=METER))).table()
    assert (table["worst_lower"] < [1, 2]).all()
    assert (table["worst_upper"] > [1, 2]).all()
    with pytest.raises(tf.InconsistentDataError):
        sweep_fit(true + (SWEEP == 0), curve, noise=own + tf.Shared(tf.Uniform(bound=METER)))


def test_a_shared_datasheet_at_an_input_stays_whole():
    options = {"noise": tf.Gaussian(), "input_noise": {"x": tf.Shared(tf.Uniform(bound=METER))}}
    slope = sweep_fit(1 + 2 * SWEEP, False, **options).budget("x")["standard_uncertainty"].iloc[-1]
    assert slope == pytest.approx(2 * 0.002 / 3**0.5, rel=0.05)
