"""Very many points of a curve take their limits from a grid. Those must hold, also between the nodes, and be tight."""

import pickle

import numpy as np
import pandas as pd
import pytest
from references import rational
from references.sampling import at_most, polytope_draws, rejection
from scipy import optimize, stats

import tightfit as tf
from tightfit.estimation.bands.curves import MANY_ROWS
from tightfit.estimation.bands.drawn import MonteCarloLimits
from tightfit.estimation.bands.quantities import Linear

BOUND = 0.02
T = np.linspace(0, 4, 41)
ERRORS = np.random.default_rng(0).uniform(-BOUND, BOUND, len(T))
UNIFORM = tf.Uniform(bound=BOUND)
#: Each formula with its own terms. The spike is far narrower than any cell that the other terms need.
TERMS = {
    "t": lambda t: [t**0, t],
    "0 + t + I(t**2)": lambda t: [t, t**2],
    "t + abs(t - 1.33)": lambda t: [t**0, t, abs(t - 1.33)],
    "t + I(1.0 * (t > 2.7))": lambda t: [t**0, t, t > 2.7],
    "t + I(1.0 * (abs(t - 1.1) < 1e-4))": lambda t: [t**0, t, abs(t - 1.1) < 1e-4],
    "sqrt(t) + sin(9 * t)": lambda t: [t**0, np.sqrt(t), np.sin(9 * t)],
}
AWKWARD = [0, 1e-9, 1.1, 1.10009, 1.1002, 1.33, 2, 2.7, np.nextafter(2.7, 3), 4, 4.3, 50, 1e6]


def inputs(count=3000):
    return np.concatenate([AWKWARD, np.random.default_rng(1).uniform(0, 4, count - len(AWKWARD))])


def rows(terms, t):
    return np.column_stack(TERMS[terms](t)).astype(float)


def fitted(terms, noise=UNIFORM, **options):
    y = rows(terms, T).sum(axis=1) + ERRORS
    return tf.fit(f"y ~ {terms}", {"t": T, "y": y}, noise=noise, **options), y


def alone(fit, t, noise=None):
    """The limits of each row worked out by itself, with no grid."""
    return fit.solution.each(fit.model.at(pd.DataFrame({"t": t}), fit.solution.params), None, noise)


def excess(ours, exact, kind=""):
    """How far each of our limits lies outside the exact one, as a share of the width."""
    lower, upper = (exact[kind + side].to_numpy() for side in ("lower", "upper"))
    outside = [lower - ours[kind + "lower"].to_numpy(), ours[kind + "upper"].to_numpy() - upper]
    return np.array(outside) / (upper - lower + 1e-11)


@pytest.mark.parametrize("terms", TERMS)
def test_guaranteed_limits_hold_the_exact_ones_and_are_tight(terms):
    fit, y = fitted(terms, tf.Bounded(bound=BOUND))
    t = inputs()
    ours = fit.predict({"t": t})
    lower, upper = np.array(rational.box(rows(terms, T), y, BOUND, rows(terms, t[:25])), float)
    outside = excess(ours[:25], pd.DataFrame({"lower": lower, "upper": upper}))
    assert outside.min() >= 0
    assert outside.max() < 0.005

    lower, upper = fit.problem.set.limits(rows(terms, t))
    outside = excess(ours, pd.DataFrame({"lower": lower, "upper": upper}))
    assert outside.min() > -1e-9
    assert 1e-6 < outside.max() < 0.005


def test_inputs_in_single_precision_keep_their_allowance():
    fit = tf.fit("y ~ t", {"t": 300 + T, "y": T + ERRORS / 100}, noise=tf.Bounded(bound=BOUND / 100))
    t = np.float32(300 + inputs())
    assert excess(fit.predict({"t": t})[:200], alone(fit, t[:200])).min() > -1e-6


def test_an_ill_conditioned_polynomial_needs_few_programmes(monkeypatch):
    t = np.arange(-270, 1.0)
    fit = tf.fit("y ~ poly(t, 12, raw=True)", {"t": t, "y": np.exp(t / 200).round(3)}, noise=tf.Bounded(bound=5e-4))
    asked = np.random.default_rng(0).uniform(-270, 0, 50_000)
    exact = alone(fit, asked[:300])
    solved = []
    guaranteed = Linear.guaranteed
    monkeypatch.setattr(Linear, "guaranteed", lambda self: solved.append(len(self.target)) or guaranteed(self))
    outside = excess(fit.predict({"t": asked})[:300], exact)
    assert -1e-5 < outside.min() <= outside.max() < 0.005
    assert sum(solved) < 3000

    solved.clear()
    fit.predict({"t": asked[::-2]})
    assert sum(solved) < 10


@pytest.mark.parametrize("terms", ["t", "t + I(1.0 * (abs(t - 1.1) < 1e-4))"])
def test_probable_limits_hold_their_share_of_exact_draws(terms):
    fit, y = fitted(terms)
    t = inputs()
    values = polytope_draws(rows(terms, T), y, BOUND, 40_000) @ rows(terms, t[:40]).T
    sizes = BOUND * np.random.default_rng(2).choice([0, 0.01, 0.13, 1, 7.7], len(t))
    errors = sizes[:40] * np.random.default_rng(3).uniform(-1, 1, values.shape)
    tables = fit.predict({"t": t}), fit.new_reading({"t": t}, noise=tf.Uniform(bound=sizes))
    for table, truths in zip(tables, (values, values + errors), strict=True):
        misses = ((truths < table["lower"][:40].to_numpy()) | (truths > table["upper"][:40].to_numpy())).sum(axis=0)
        assert at_most(misses.max(), len(truths), 0.05)
        assert misses.min() > 0.03 * len(truths)


def test_new_gaussian_readings_of_any_size_match_the_formula():
    fit, _ = fitted("t", tf.Gaussian(sd=BOUND / 3**0.5))
    t = inputs()
    sd = BOUND * 10 ** np.random.default_rng(2).uniform(-2, 1, len(t))
    table = fit.new_reading({"t": t}, noise=tf.Gaussian(sd=sd))
    X, new = rows("t", T), rows("t", t)
    spread = np.sqrt(sd**2 + BOUND**2 / 3 * np.einsum("ij,ji->i", new, np.linalg.solve(X.T @ X, new.T)))
    mass = stats.norm(table["value"], spread).cdf([table["lower"], table["upper"]])
    assert 0.95 <= np.diff(mass, axis=0).min() <= np.diff(mass, axis=0).max() < 0.962


def test_no_number_of_rows_needs_more_limits_worked_out_than_the_grid_has(monkeypatch):
    fit = fitted("0 + t + I(t**2)")[0]
    fit.inverse(5.0)
    t = np.random.default_rng(0).uniform(0, 4, 900)
    readings = fit.predict({"t": t})["value"].to_numpy()
    drawn, evaluated = [], []
    each, at = MonteCarloLimits.each, type(fit.model).at
    monkeypatch.setattr(MonteCarloLimits, "each", lambda *given: drawn.append(len(given[1].level)) or each(*given))
    for count in (10, 100, 900):
        fit.predict({"t": t[:count]})
        fit.inverse(readings[:count])
    assert sum(drawn) < 50  # of 2,020 rows

    monkeypatch.setattr(type(fit.model), "at", lambda *given: evaluated.append(given[1]) or at(*given))
    for reading in readings[:20]:
        fit.inverse(reading)
    assert len(evaluated) < 40  # one evaluation of the model serves nearly every reading


def test_a_row_gets_the_same_answer_in_any_company_and_after_any_question():
    t = inputs(4 * MANY_ROWS)
    fit = fitted("t + abs(t - 1.33)")[0]
    whole = fit.new_reading({"t": t})
    other = fitted("t + abs(t - 1.33)")[0]
    other.new_reading({"t": np.linspace(-3, 9, 5000)})
    for asked in (other, pickle.loads(pickle.dumps(fit))):
        part = asked.new_reading({"t": t[:MANY_ROWS]})
        assert np.abs([excess(part, whole[:MANY_ROWS], kind) for kind in ("", "worst_")]).max() < 1e-5
    exact = alone(fit, t[:200], UNIFORM)
    assert np.abs([excess(whole[:200], exact, kind) for kind in ("", "worst_")]).max() < 0.006


CURVES = {
    "a * exp(-b * t)": (lambda t, a, b: a * np.exp(-b * t), (3, 0.7)),
    "0.1 * t + a * max(t - b, 0)": (lambda t, a, b: 0.1 * t + a * np.maximum(t - b, 0), (2, 1.53)),
    "a * t**b + (t > 1.53)": (lambda t, a, b: a * t**b + (t > 1.53), (2, 1.2)),
}


@pytest.mark.parametrize("model", CURVES)
def test_a_nonlinear_curve_also_with_a_kink_or_a_jump(model):
    function, truth = CURVES[model]
    y = function(T, *truth) + ERRORS
    limits = {"a": (1, 4), "b": (0.1, 2.5)}
    fit = tf.curve_fit(model, {"t": T, "y": y}, "y", noise=tf.Bounded(bound=BOUND), bounds=limits)
    t = np.concatenate([np.linspace(1.45, 1.65, 100), inputs(1500)[len(AWKWARD) :]])
    ours = fit.predict({"t": t})

    def agrees(points):
        return (np.abs(function(T, *points.T[:, :, None]) - y) <= BOUND).all(axis=1)

    draws = rejection(agrees, fit.estimate.lower, fit.estimate.upper, 3000)
    values = function(t, *draws.T[:, :, None])
    assert (ours["worst_lower"] <= values.min(axis=0)).all()
    assert (ours["worst_upper"] >= values.max(axis=0)).all()
    assert excess(ours[:200], alone(fit, t[:200])).max() < 0.01


def test_a_python_function_gets_a_grid_only_if_it_acts_row_by_row():
    def decay(t, a, b):
        return a * np.exp(-b * t)

    def summed(t, a, b):
        return a + b * np.cumsum(t)

    options = {"noise": tf.Gaussian(), "bounds": {"a": (0, 9), "b": (0, 3)}}
    fit = tf.curve_fit(decay, {"t": T, "y": decay(T, 3, 0.7) + ERRORS}, "y", **options)
    t = np.random.default_rng(0).uniform(0, 4, 6000)
    assert np.abs(excess(fit.predict({"t": t})[:50], fit.predict({"t": t[:50]}))).max() < 0.007
    record = {"t": T, "y": summed(T, 3, 0.7) + ERRORS}
    fit = tf.curve_fit(summed, record, "y", **options)  # this has a closed form, which keeps no draws
    assert fit.predict({"t": t})["value"].to_numpy() == pytest.approx(summed(t, *fit.params))
    fit = tf.curve_fit(summed, record, "y", **options | {"noise": UNIFORM})
    with pytest.raises(tf.InputError, match="5,000 rows"):
        fit.predict({"t": t})


def test_times_and_whole_numbers_as_the_input():
    start = pd.Timestamp("2031-03-01", tz="UTC")
    for column in (lambda t: start + pd.to_timedelta(t, unit="h"), lambda t: (1000 * t).astype(int)):
        fit = tf.fit("y ~ t + I(t**2)", {"t": column(T), "y": T + ERRORS}, noise=UNIFORM)
        asked = column(inputs()[len(AWKWARD) :])
        ours, exact = fit.predict({"t": asked})[:100], alone(fit, asked[:100])
        assert excess(ours, exact, "worst_").min() > -1e-6
        assert 0 < excess(ours, exact).max() < 0.007


@pytest.mark.parametrize("count", [12, 3000])
@pytest.mark.parametrize("sign", [1, -1])
def test_inverse_readings_against_the_exact_band(count, sign):
    terms = "t + abs(t - 1.33)"
    y = sign * (rows(terms, T) @ [1, 2, 1] + ERRORS)
    fit = tf.fit(f"y ~ {terms}", {"t": T, "y": y}, noise=UNIFORM)
    t = np.random.default_rng(4).uniform(0, 4, count)
    bounds = BOUND * np.random.default_rng(5).uniform(0.1, 2, count)
    readings = fit.predict({"t": t})["value"].to_numpy()
    ours = fit.inverse(readings, noise=tf.Uniform(bound=bounds))
    assert ours["value"].to_numpy() == pytest.approx(t, abs=1e-11)

    def gap(x, way, k):
        return (
            fit.problem.set.support(way * sign * rows(terms, np.array([x]))[0]) + bounds[k] - way * sign * readings[k]
        )

    ends = [[optimize.brentq(gap, -1, 5, (way, k), xtol=1e-12) for k in range(12)] for way in (1, -1)]
    outside = excess(ours.iloc[:12], pd.DataFrame({"worst_lower": ends[0], "worst_upper": ends[1]}), "worst_")
    assert 0 <= outside.min() <= outside.max() < 1e-4
    covered = (ours["upper"] - ours["lower"]) / (ours["worst_upper"] - ours["worst_lower"])
    assert 0.5 < covered.min() <= covered.max() < 1


@pytest.mark.parametrize("last", [1, 0.96])
def test_a_reading_at_the_end_of_the_curves_domain(last):
    t = np.linspace(0, last, len(T))
    fit = tf.fit("y ~ sqrt(1 - t) - 1", {"t": t, "y": 2 * np.sqrt(1 - t) + ERRORS}, noise=UNIFORM)
    row = fit.inverse(0.0).iloc[0]
    assert 0.999 < row["worst_lower"] <= row["lower"] < row["value"] == 1 <= row["upper"] <= row["worst_upper"]
    assert fit.inverse([]).shape == (0, 6)


def test_an_inverse_reading_at_a_jump():
    fit = fitted("t + I(1.0 * (t > 2.7))")[0]
    row = fit.inverse(4.2).iloc[0]
    assert row["worst_lower"] <= 2.7 <= row["worst_upper"] < row["worst_lower"] + 1e-4
