"""`tf.curve_fit` against rejection sampling, the linear fit and SciPy."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from references.sampling import covers, holds, optimal_radius, rejection
from scipy import optimize, stats

import tightfit as tf

T = np.linspace(0, 4, 20)
ERRORS = np.random.default_rng(0).uniform(-0.1, 0.1, 20)
Y, NOISE, BOUNDS = 2 * np.exp(-0.7 * T) + ERRORS, tf.Uniform(bound=0.1), {"a": (0, 5), "b": (0, 3)}


def decay(t, a, b):
    return a * np.exp(-b * t)


def draws_of(model, t, y, bound, lower, upper, count=40_000):
    return rejection(lambda p: (np.abs(y - model(t, *p.T[:, :, None])) <= bound).all(axis=1), lower, upper, count)


def assert_close_outside(worst, draws, share=0.02):
    assert (worst.lower <= draws.min(axis=0)).all()
    assert (worst.upper >= draws.max(axis=0)).all()
    assert (worst.upper - worst.lower <= (1 + share) * np.ptp(draws, axis=0)).all()


@pytest.mark.parametrize("written", [True, False])
def test_two_exponentials(written):
    t = np.array([0.75, 1.5, 2.25, 3, 6, 9, 13, 17, 21, 25])
    low = np.array([2.7, 1.04, -0.13, -0.95, -4.85, -5.06, -4.1, -3.16, -2.5, -2])
    high = np.array([12.1, 7.14, 3.61, 1.15, -0.29, -0.36, -0.04, 0.3, 0.51, 0.67])

    def model(t, p, q):
        return 20 * np.exp(-p * t) - 8 * np.exp(-q * t)

    y, half, bounds = (low + high) / 2, (high - low) / 2, {"p": (0, 1.2), "q": (0, 0.5)}
    given = "20 * exp(-p * t) - 8 * exp(-q * t)" if written else model
    fit = tf.curve_fit(given, {"t": t}, y, noise=tf.Uniform(bound=half), bounds=bounds, prior="uniform", scale=None)
    draws, found = draws_of(model, t, y, half, [0, 0], [1.2, 0.5]), fit.estimate
    assert holds(found, draws)
    assert found.radius < 1.025 * optimal_radius(draws, 0.05, found.center)
    assert fit.problem.set.contains(fit.params)
    values, band = model(np.array([1.0, 30]), *draws.T[:, :, None]), fit.predict({"t": [1, 30]})
    assert ((values < band["lower"].to_numpy()) | (values > band["upper"].to_numpy())).mean(axis=0).max() < 0.053
    if written:
        assert_close_outside(found.worst_case, draws)
        assert (band["worst_lower"] <= values.min(axis=0)).all()
        assert (band["worst_upper"] - band["worst_lower"] < 1.05 * np.ptp(values, axis=0)).all()
        assert 0 <= fit.problem.set.support([1, -1]) - (draws @ [1, -1]).max() < 0.01
    else:
        assert found.worst_case.upper.tolist() == [1.2, 0.5]


@pytest.mark.parametrize("written", [True, False])
def test_mirror_images_of_unequal_weight(written):
    def model(t, a, b):
        return np.abs(a) * (2 + np.sign(a)) * t + b

    y = 1.5 * T + ERRORS
    given = "(2 * abs(a) + a) * t + b" if written else model
    fit = tf.curve_fit(given, {"t": T}, y, noise=NOISE, bounds={"a": (-3, 3), "b": (-1, 1)}, prior="uniform")
    assert fit.pieces()["weight"].tolist() == pytest.approx([0.75, 0.75, 0.25, 0.25], abs=0.03)
    assert holds(fit.estimate, draws_of(model, T, y, 0.1, [-1.6, -0.1], [0.6, 0.1], 5000))
    assert "2 separate pieces" in fit.summary()
    assert fit.problem.set.contains(fit.params)


def test_three_parameters():
    def model(t, a, b, c):
        return a * np.exp(-b * t) + c

    worst = tf.curve_fit(
        "a * exp(-b * t) + c", {"t": T}, Y, noise=tf.Bounded(bound=0.1), bounds=BOUNDS | {"c": (-1, 1)}
    ).estimate
    limits = optimize.NonlinearConstraint(lambda p: Y - model(T, *p), -0.1, 0.1)
    ends = [
        optimize.minimize(lambda p, g=g: g @ p, [2, 0.7, 0], constraints=limits, method="SLSQP", tol=1e-12).x
        for g in np.r_[np.eye(3), -np.eye(3)]
    ]
    assert_close_outside(worst, np.array(ends), 0.01)


def test_a_thin_curved_set_of_six_parameters():
    truth, x = np.array([0.0951, 1, 0.8607, 3, 1.5576, 5]), np.arange(24) * 0.05
    y, bounds = (np.exp(-x[:, None] * truth[1::2]) @ truth[::2]).round(4), (truth / 2, 1.5 * truth)
    model = "a*exp(-b*x) + c*exp(-d*x) + f*exp(-g*x)"
    fit = tf.curve_fit(model, {"x": x}, y, noise=tf.Rounded(step=1e-4), bounds=bounds)
    assert covers(fit.estimate, truth)
    assert fit.estimate.worst_case.radius < 1.01 * fit.estimate.worst_case.certificate.radius_floor
    hurried = tf.curve_fit(model, {"x": x}, y, noise=tf.Bounded(bound=5e-5), bounds=bounds, budget=0.02)
    assert (hurried.estimate.upper >= fit.estimate.worst_case.upper - 0.01 * truth).all()
    assert "wider than need be" in hurried.summary()


@pytest.mark.parametrize(
    ("noise", "outliers"),
    [
        (NOISE, 0),
        (NOISE, 2),
        (tf.Bounded(bound=0.1), 2),
        (tf.Gaussian(), 0),
        (tf.Gaussian(), 2),
        (tf.Gaussian(sd=0.06), 2),
        (tf.Gaussian(cov=0.003 * np.eye(20) + 0.001, mean=0.01), 0),
        (tf.UniformBall(radius=0.35), 0),
        (tf.Density(stats.t(5, scale=0.06)), 0),
        (tf.Learned(), 0),
        (tf.Learned(bound=0.1), 2),
    ],
    ids=repr,
)
def test_a_linear_model_matches_fit(noise, outliers):
    data, options = (
        {"t": T, "y": 1 + T + ERRORS + 5 * (T == 4) * bool(outliers)},
        {"noise": noise, "outliers": outliers},
    )
    line, curve = tf.fit("y ~ t", data, **options), tf.curve_fit("a + b * t", data, "y", bounds=(-5, 5), **options)
    first, second = line.table().to_numpy(), curve.table().to_numpy()
    columns = [1, 2, 3, 4] if hasattr(noise, "low") else [1, 2]
    assert np.abs((first - second)[:, columns] / (first[:, 2] - first[:, 1])[:, None]).max() < 0.06
    assert curve.problem.suspects == line.problem.suspects == [19] * bool(outliers)


def test_least_squares_agrees_with_scipy():
    params, covariance = optimize.curve_fit(decay, T, Y)
    fit = tf.curve_fit(decay, T, Y, noise=tf.Gaussian(), bounds=([0, 0], [5, 3]))
    assert fit.params.to_numpy() == pytest.approx(params, rel=1e-6)
    assert fit.problem.least_squares().standard_errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)


def test_a_function_of_plain_numbers_and_a_narrow_basin():
    fit = tf.curve_fit(lambda t, b: [2 * math.exp(-b * one) for one in t], T, Y, noise=NOISE, bounds={"b": (0, 3)})
    assert holds(fit.estimate, draws_of(lambda t, b: decay(t, 2, b), T, Y, 0.1, [0.6], [0.8]))
    t = np.random.default_rng(1).uniform(0, 50, 60)
    fit = tf.curve_fit(
        "a * sin(w * t)", {"t": t}, np.sin(7.3 * t) + np.resize(ERRORS, 60), bounds={"a": (0, 3), "w": (0, 20)}
    )
    assert covers(fit.estimate, [1, 7.3])
    assert np.ptp([fit.estimate.lower[1], fit.estimate.upper[1]]) < 0.01


def test_no_fit_is_claimed_only_when_proved():
    with pytest.raises(tf.InconsistentDataError, match="proved") as caught:
        tf.curve_fit("a * exp(-b * t)", {"t": T}, Y, noise=tf.Uniform(bound=0.05), bounds=BOUNDS)
    assert 1.5 < caught.value.factor < 2
    with pytest.raises(tf.ConvergenceError, match="may exist"):
        tf.curve_fit(decay, T, Y, noise=tf.Uniform(bound=0.05), bounds=BOUNDS)


@pytest.mark.parametrize(
    ("model", "bounds", "words"),
    [
        ("a * exp(-b * t) + c", BOUNDS, "no column 'c'.*limits in bounds"),
        ("a * exp(-b * t)", None, "limits for a and b"),
        ("a * t", BOUNDS, "does not use"),
        ("a * log(-1 - b * t)", BOUNDS, "undefined"),
        (decay, {"a": (0, 5)}, "limits for b"),
    ],
)
def test_refusals(model, bounds, words):
    with pytest.raises(tf.InputError, match=words):
        tf.curve_fit(model, {"t": T}, Y, noise=NOISE, bounds=bounds)


def test_questions_and_the_command(run):
    fit = pickle.loads(pickle.dumps(tf.curve_fit("a * exp(-b * t)", {"t": T}, Y, noise=NOISE, bounds=BOUNDS)))
    assert fit.check({"t": T, "y": Y}).passed
    assert fit.conformity("b", lower=0.5).verdict == "conforms"
    Path("d.csv").write_text("t,v\n" + "".join(f"{t},{y}\n" for t, y in zip(T, Y, strict=True)))
    arguments = [
        "--bounds",
        "a=0,5",
        "--bounds",
        "b=0,3",
        "--noise",
        "uniform:0.1",
        "--inverse",
        1,
        "--report",
        "r.html",
    ]
    found = json.loads(run("curve", "d.csv", "v ~ a * exp(-b * t)", *arguments, "--json")[1])
    assert found["parameters"] == fit.to_dict()["parameters"]
    assert 0.7 < found["inverse"][0]["worst_lower"] < math.log(2) / 0.7 < found["inverse"][0]["worst_upper"] < 1.3


def test_readings_with_no_error_and_values_of_any_size():
    found = tf.curve_fit("a * exp(-b * t)", {"t": T}, decay(T, 2, 0.7), bounds=BOUNDS).estimate
    assert covers(found, [2, 0.7])
    assert (found.upper - found.lower).max() < 1e-8
    large = tf.curve_fit("1e40 * a * exp(-b * t)", {"t": T}, 1e40 * Y, noise=tf.Uniform(bound=1e39), bounds=BOUNDS)
    assert 1.8e40 < large.predict({"t": [0]})["lower"][0] < 2.1e40
