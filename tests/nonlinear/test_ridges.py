"""Curves whose limits span decades, that have mirror images, or whose model is costly or names its own reading."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import tightfit as tf
from tightfit.posteriors.curves import density
from tightfit.reporting import digits

NORMAL = np.random.default_rng(3).standard_normal(40)


def printed(fit, name):
    return [
        float(cell) for line in fit.summary().splitlines() if line.startswith(f"{name} ") for cell in line.split()[1:]
    ]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_factor_over_decades_keeps_its_digits_and_its_sign(sign):
    data = {"year": np.arange(2011, 2016), "y": sign * np.array([80, 109, 136, 171, 200])}
    fit = tf.curve_fit("a*exp(b*year)", data, "y", start={"a": 1, "b": 0.1})
    value, lower, upper = printed(fit, "a")
    assert value == pytest.approx(fit.params["a"], rel=1e-6, abs=0)
    assert lower < value < upper
    assert np.sign([lower, upper]).tolist() == [sign, sign]
    assert fit.estimate.risk == 0.05 >= fit.estimate.certificate.risk_bound - 1e-12
    # The limits of a hold every fit that those of b allow.
    for b in fit.table().loc["b", ["lower", "upper"]]:
        assert lower <= data["y"][2] * np.exp(-b * 2013) <= upper


def test_a_factor_that_may_have_either_sign_keeps_both():
    t = np.linspace(0, 4, 12)
    fit = tf.curve_fit("a*exp(-b*t) + c", {"t": t}, np.exp(-t) + 0.1 * NORMAL[:12], start=[1, 1, 0])
    assert fit.table().loc["c", "lower"] < 0 < fit.table().loc["c", "upper"]


def test_printed_numbers_survive_a_limit_that_is_far_away():
    assert digits.beside(0.040903, 0.0387, 7.6e21) == "0.040903"
    assert digits.beside(0.040903, -1.0, 1.0) == "0.041"
    assert digits.outward(1.23456e-9, 500.0) == ("1.234e-9", "500.0")
    assert digits.outward(-500.0, -1.23456e-9) == ("-500.0", "-1.234e-9")


def test_limits_do_not_run_to_where_a_model_only_hands_its_reading_back():
    """With d = −e and both huge, the right side is J itself, whatever was read."""

    def diode(v, j, a=0.035, b=2e-8, c=0.04, d=1.5, e=400):
        return a - b * np.expm1((v + j * d) / c) - (v + j * d) / e

    v = np.linspace(0, 0.7, 30)
    j = np.array([optimize.brentq(lambda j, v=volts: diode(v, j) - j, -0.2, 0.1) for volts in v]) + 1e-4 * NORMAL[:30]
    start = {"a": 0.03, "b": 1e-8, "c": 0.04, "d": 2, "e": 500}
    fit = tf.curve_fit("a-b*(exp((V+J*d)/c)-1)-(V+J*d)/e", {"V": v, "J": j}, "J", start=start)
    assert 0.03 < fit.table().loc["c", "lower"] < 0.04 < fit.table().loc["c", "upper"] < 0.05
    allows = fit.problem.posterior.stated.parameters.allows
    assert allows(np.array([fit.params, [0, 0, 1e20, -1e13, 1e13]])).tolist() == [True, False]


def test_the_value_is_the_mirror_image_by_the_start_even_where_the_draws_visit_both():
    data = {"x": [0, 0.4, 1, 1.6, 3], "y": [0.95, 1.03, 2.2, 2.76, 2.83]}
    fit = tf.curve_fit("d+(a-d)/(1+(x/c)**b)", data, "y", start={"a": 1, "b": 4, "c": 1, "d": 3})
    expected = optimize.curve_fit(lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b), *data.values(), [1, 4, 1, 3])
    assert fit.params[list("abcd")].to_numpy() == pytest.approx(expected[0], rel=0.02)


def test_a_decay_on_a_line_that_rounding_hides_is_refused_by_name():
    t = np.linspace(0, 10, 20)
    with pytest.raises(tf.UnboundedError, match="do not determine"):
        tf.curve_fit("c + a*exp(-t/b)", {"t": t}, 1 + t / 2 + 1e-9 * NORMAL[:20], start={"a": -1, "b": 5, "c": 1})


def test_a_bent_ridge_is_straightened_and_keeps_its_posterior(monkeypatch):
    """Jeffreys' posterior of a line is normal, however its two coefficients are written."""
    x = np.linspace(-1, 1, 20)
    y = 0.5 + x + 0.03 * NORMAL[:20]
    line = np.polyfit(x, y, 1)
    errors = 0.03 / np.array([np.linalg.norm(x), len(x) ** 0.5])

    def fitted():
        model = "sinh(a / 30) * x + sinh(b / 900 + (a - 26)**2 / 9)"
        return tf.curve_fit(model, {"x": x}, y, start=[26, 400], noise=tf.Gaussian(sd=0.03))

    fit = fitted()
    a, b = fit.problem.sample(4000).T
    scores = (np.sinh([a / 30, b / 900 + (a - 26) ** 2 / 9]).T - line) / errors
    assert all(stats.kstest(column, "norm").statistic < 0.035 for column in scores.T)
    assert len(fit.problem.fitted.proposal.proposal.weights) == 1  # the first proposal needed no adapting
    monkeypatch.setattr(density, "_ridge_shear", lambda solution: None)
    assert len(fitted().problem.fitted.proposal.proposal.weights) > 1


def test_a_costly_function_is_called_little_and_gives_the_limits_of_its_expression():
    calls = []

    def decay(t, k, first):
        calls.append(float(k))
        return first * np.exp(-k * t)

    t = np.array([0.5, 1, 2, 3, 4])
    y = 2 * np.exp(-0.7 * t) + np.array([0.01, -0.02, 0.015, 0, -0.01])
    found = tf.curve_fit(decay, t, y, start=[1, 1])
    expected = tf.curve_fit("first * exp(-k * t)", {"t": t}, y, start={"k": 1, "first": 1})
    assert len(calls) < 6000

    def limits(fit):
        """One seed's are off by over 1 % of the width."""
        boxes = [fit.estimate, *(fit.problem.estimate(scale="auto", rng=seed) for seed in (1, 2, 3))]
        return np.mean([[box.lower, box.upper] for box in boxes], axis=0)

    lower, upper = limits(expected)
    assert (np.abs(limits(found) - [lower, upper]) < 0.03 * (upper - lower)).all()


def test_a_solver_that_fails_far_from_the_fit_rules_those_parameters_out():
    def growth(t, rate):
        return integrate.solve_ivp(lambda _, y: rate * y**2, (0, 2), [1.0], t_eval=t, rtol=1e-5).y[0]

    t = np.linspace(0.4, 2, 5)
    assert len(growth(t, 0.6)) < 5
    fit = tf.curve_fit(growth, t, 1 / (1 - 0.3 * t) + 1e-3 * NORMAL[:5], start=[0.35], noise=tf.Gaussian(sd=2e-3))
    assert fit.params.item() == pytest.approx(0.3, abs=1e-3)
