"""Bands, new readings, the inverse, conformity and moments, against independent draws and classical formulas."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.polynomial.polynomial import polyval
from references.sampling import at_most, polytope_draws
from references.tables import thermocouple
from scipy import stats

import tightfit as tf

T = np.linspace(-1, 1, 25)
DATA = {"t": T, "y": 1 + 3 * T + 0.5 * T**2 + np.random.default_rng(5).uniform(-0.5, 0.5, 25)}
FORMULA, GRID = "y ~ t + I(t**2)", np.linspace(-1, 1, 41)


@pytest.fixture(scope="module")
def fit():
    return tf.fit(FORMULA, DATA, noise=tf.Uniform(bound=0.5))


@pytest.fixture(scope="module")
def draws():
    return polytope_draws(np.vander(T, 3, True), DATA["y"], 0.5, 100_000)


def outside(values, table, kind=""):
    return (values < table[f"{kind}lower"].to_numpy()) | (values > table[f"{kind}upper"].to_numpy())


def test_pointwise_whole_curve_and_new_reading(fit, draws):
    values = draws @ np.vander(GRID, 3, True).T
    readings = values + np.random.default_rng(6).uniform(-0.5, 0.5, values.shape)
    each, band, new = (ask({"t": GRID}) for ask in (fit.predict, fit.band, fit.new_reading))
    for rate in (
        *outside(values, each).mean(axis=0),
        outside(values, band).any(axis=1).mean(),
        *outside(readings, new).mean(axis=0),
    ):
        assert 0.035 < rate < 0.0525
    assert outside(values, each).any(axis=1).mean() > 0.1
    assert not outside(values, each, "worst_").any()
    assert not outside(readings, new, "worst_").any()


def test_least_squares_gives_the_classical_answers():
    fit, X = tf.fit(FORMULA, DATA, noise=tf.Gaussian()), np.vander(T, 3, True)
    variance = np.linalg.lstsq(X, DATA["y"])[1][0] / 22
    covariance = variance * np.linalg.inv(X.T @ X)
    assert fit.covariance().to_numpy() == pytest.approx(covariance)
    new, half = fit.new_reading({"t": [0]}).iloc[0], stats.t(22).ppf(0.975) * (variance + covariance[0, 0]) ** 0.5
    assert half < (new["upper"] - new["lower"]) / 2 < 1.05 * half
    chance = stats.t(22, fit.params["t"], covariance[1, 1] ** 0.5).cdf(3)
    assert fit.conformity("t", upper=3).probability == pytest.approx(chance)


def test_moments_and_uncertainties(fit, draws):
    assert np.abs((fit.mean() - draws.mean(axis=0)) / draws.std(axis=0)).max() < 0.04
    assert fit.covariance().to_numpy() == pytest.approx(np.cov(draws.T), abs=0.05 * draws.var(axis=0).max())
    total = sum(fit.to_uncertainties().values())
    assert total.std_dev == pytest.approx(draws.sum(axis=1).std(), rel=0.03)


def test_conformity(fit, draws):
    assert fit.conformity("t", lower=2, upper=4).verdict == "conforms"
    assert fit.conformity({"t": [0, 1]}, upper=[5, 3]).verdict == "fails"
    found = fit.conformity([0, 1, 1], upper=np.quantile(draws[:, 1] + draws[:, 2], 0.8))
    assert found.verdict == "undecided"
    assert 0.78 < found.probability < 0.803
    assert 0.797 < found.probability_at_most < 0.82
    with pytest.raises(tf.InputError, match="tolerance"):
        fit.conformity("t")


def test_type_j_band_and_inverse_hold_the_true_function():
    table, formula, truth = thermocouple("J")
    fit, t = tf.fit(formula, table, noise=tf.Rounded(step=0.001)), np.linspace(-210, 760, 1500)
    band = fit.band({"t": t})
    assert not outside(polyval(t, truth), band, "worst_").any()
    assert (band["worst_upper"] - band["worst_lower"]).max() < 0.0002
    t = np.r_[-210, 760, np.random.default_rng(7).uniform(-210, 760, 300)]
    found, exact = fit.inverse(polyval(t, truth).round(3)), fit.inverse(polyval(t, truth), exact=True)
    assert not outside(t, found, "worst_").any()
    assert not outside(t, exact, "worst_").any()
    assert at_most(outside(t, found).sum(), len(t), 0.05)
    assert (found["worst_upper"] - found["worst_lower"]).median() < 0.02


def test_inverse_of_a_falling_or_turning_curve():
    fit = tf.fit(FORMULA, {"t": T, "y": (T**2).round(2)}, noise=tf.Rounded(step=0.01))
    with pytest.raises(tf.InputError, match="turns"):
        fit.inverse(0.25)
    found = fit.inverse(0.25, within=(-1, -0.1)).iloc[0]
    assert -0.51 < found["worst_lower"] < -0.505 < -0.495 < found["worst_upper"] < -0.49
    assert fit.inverse(9, within=(0.1, 1))["status"].item() == "off the curve"


def test_a_check_on_new_readings_can_fail(fit):
    rng = np.random.default_rng(8)
    t = rng.uniform(-1, 1, 200)
    y = 1 + 3 * t + 0.5 * t**2 + rng.uniform(-0.5, 0.5, 200)
    assert fit.check({"t": t, "y": y}).passed
    y[17] += 2
    assert fit.check({"t": t, "y": y}).impossible == [17]
    assert not fit.check({"t": t, "y": y + 0.3}).passed


def test_new_readings_take_their_own_sizes():
    fit = tf.fit(FORMULA, DATA | {"u": 0.5 + (T > 0)}, noise=tf.Bounded(bound="u"))
    new = {"t": [0, 0], "u": [1, 3]}
    assert (fit.new_reading(new) - fit.predict(new))["worst_upper"].tolist() == pytest.approx([1, 3])


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Bounded(bound=0.5), tf.Uniform(bound=0.5)], ids=repr)
def test_pictures_draw_on_the_given_axes(noise):
    data = DATA | {"when": pd.Timestamp("2026-01-01") + pd.to_timedelta(T + 1, "h"), "z": T**2}
    for formula in ("y ~ t + z", "y ~ poly(when, 2, raw=True)"):
        fit = tf.fit(formula, data, noise=noise)
        for kind in ("fit", "deviation", "residuals", "set"):
            ax = pyplot.subplots()[1]
            assert fit.plot(kind, ax=ax) is ax
            assert ax.get_legend_handles_labels()[1]
            ax.figure.canvas.draw()
            pyplot.close()
    assert "<table>" in fit._repr_html_()


@pytest.mark.parametrize(("sd", "advice"), [(100, "stated size and its unit"), (3, "its unit"), (0.2, "missing term")])
def test_the_advice_on_a_refuted_size_depends_on_its_direction(sd, advice):
    data = {"y": np.random.default_rng(0).normal(size=100)}
    with pytest.raises(tf.NoiseModelError, match=advice):
        tf.fit("y ~ 1", data, noise=tf.Gaussian(sd=sd))
