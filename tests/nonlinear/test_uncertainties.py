"""A curve's standard uncertainties, draws and probabilities agree with the GUM, and with its own limits."""

import numpy as np
import pytest
from scipy import optimize, stats

import tightfit as tf
from tightfit.observations.forward import Forward

X = np.arange(7.0)
ERRORS = np.random.default_rng(0).normal(0, 1, 7)
STUDENT = stats.t.ppf(0.975, 5)


def combined(fit, quantity):
    return fit.budget(quantity).loc["combined", ["standard_uncertainty", "coverage_factor"]].tolist()


def is_linearised(fit):
    return fit.problem.posterior.density.fitted.measurement.readings.is_linear


@pytest.mark.parametrize("bounds", [None, {"a": (-9, 9), "b": (0, 9)}])
def test_a_line_has_the_gums_uncertainty_whether_or_not_it_is_written_as_a_curve(bounds):
    data = {"x": X, "y": 1 + 2 * X + 0.02 * ERRORS}
    covariance = np.polyfit(X, data["y"], 1, cov=True)[1][::-1, ::-1]
    at_five = np.sqrt([1, 5] @ covariance @ [1, 5])
    line = tf.fit("y ~ x", data, noise=tf.Gaussian())
    curve = tf.curve_fit("a + b * x", data, "y", start={"a": 0, "b": 1}, bounds=bounds, noise=tf.Gaussian())
    for fit, slope in ((line, "x"), (curve, "b")):
        assert fit.covariance().to_numpy() == pytest.approx(covariance)
        assert combined(fit, slope) == pytest.approx([covariance[1, 1] ** 0.5, STUDENT])
        assert combined(fit, {"x": 5}) == pytest.approx([at_five, STUDENT])
        row = fit.predict({"x": [5]}).iloc[0]
        assert row["upper"] - row["lower"] == pytest.approx(2 * STUDENT * at_five)


@pytest.mark.parametrize(("sd", "linearised"), [(1e-4, True), (0.008, True), (0.02, False), (0.04, False)])
def test_a_mildly_nonlinear_curve_stays_close_to_that(sd, linearised):
    y = 2 * np.exp(-0.2 * X) + sd * ERRORS
    covariance = optimize.curve_fit(lambda x, a, b: a * np.exp(-b * x), X, y, [2, 0.2])[1]
    fit = tf.curve_fit("a * exp(-b * x)", {"x": X}, y, start={"a": 1, "b": 1}, noise=tf.Gaussian())
    assert is_linearised(fit) == linearised
    assert np.sqrt(np.diag(fit.covariance())) == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)
    assert combined(fit, "b") == pytest.approx([covariance[1, 1] ** 0.5, STUDENT], rel=0.07)


@pytest.mark.parametrize("noise", [tf.Gaussian(sd=0.002), tf.Uniform(bound=0.002), tf.Learned()], ids=repr)
def test_the_linearisation_is_no_tighter_than_the_curve_itself(noise, monkeypatch):
    x = np.linspace(0, 4, 40)
    y = 2 * np.exp(-0.7 * x) + np.random.default_rng(1).uniform(-0.002, 0.002, 40)

    def limits(linearised):
        fit = tf.curve_fit("a * exp(-b * x)", {"x": x}, y, start={"a": 1, "b": 1}, noise=noise)
        assert is_linearised(fit) == linearised
        return np.quantile(fit.problem.sample(20_000), [0.025, 0.975], axis=0)

    straight = limits(True)
    monkeypatch.setattr(Forward, "tolerated_curvature", 0.0)
    curved = limits(False)
    assert (np.abs(straight - curved) < 0.025 * np.ptp(curved, axis=0)).all()


def test_a_small_risk_reaches_to_where_the_curve_bends():
    y = 2 * np.exp(-0.2 * X) + 0.003 * ERRORS
    fit = tf.curve_fit("a * exp(-b * x)", {"x": X}, y, start={"a": 1, "b": 1}, noise=tf.Gaussian())
    posterior = fit.problem.posterior
    assert posterior.density.elliptical is not None
    assert posterior.for_risk(1e-5).density.elliptical is None


def decay(rate):
    """At a rate of 3 it is all but over by the second reading, so that any faster one fits too."""
    y = 2 * np.exp(-rate * X) + 0.05 * ERRORS
    return tf.curve_fit("a * exp(-b * x)", {"x": X}, y, start={"a": 1, "b": 1}, noise=tf.Gaussian(sd=0.05))


def test_where_limits_are_widened_the_draws_do_not_answer_alone(tmp_path):
    fit = decay(3)
    fit.save(tmp_path / "decay.json")
    for one in (fit, tf.load(tmp_path / "decay.json")):
        assert one.table().loc["b", "upper"] == np.inf
        for question in (one.mean, one.covariance, one.to_uncertainties):
            with pytest.raises(tf.InputError, match="values of b far beyond"):
                question()
    for question, argument in ((fit.problem.sample, 10), (fit.budget, "b"), (fit.budget, {"x": 0.3})):
        with pytest.raises(tf.InputError, match="values of b far beyond"):
            question(argument)
    fit.report(tmp_path / "decay.html")
    assert "values of b far beyond" in (tmp_path / "decay.html").read_text(encoding="utf-8")

    closed = decay(0.5)
    assert closed.mean()["b"] == pytest.approx(closed.problem.sample(2000)[:, 1].mean(), abs=0.005)
    assert closed.conformity("b", upper=30).decision == "pass"


def test_the_probability_of_conforming_allows_for_fits_beyond_the_draws():
    fit = decay(3)
    for quantity, tolerance in (("b", {"upper": 30}), ("b", {"upper": 1e9}), ({"x": [0.1]}, {"lower": 0.1})):
        found = fit.conformity(quantity, **tolerance)
        assert (found.decision, found.probability) == ("inconclusive", 0)
    assert fit.conformity("b", lower=30).decision == "inconclusive"
    assert fit.conformity("b", lower=1).decision == "pass"
    assert fit.conformity("a", lower=1.5, upper=2.5).decision == "pass"
