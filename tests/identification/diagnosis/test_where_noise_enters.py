"""The default `arx` and `state_space`, wherever the noise enters."""

from itertools import product

import numpy as np
import pytest
from references.coverage import covers_sequentially, poorly_covered
from references.plants import PLANTS
from scipy import linalg, signal, stats

import tightfit as tf
from tightfit.identification.diagnosis.colour import TwoSources
from tightfit.identification.diagnosis.prediction_error import Candidate, DifferenceEquations
from tightfit.identification.records import Record
from tightfit.identification.structure import Structure

SLOW = PLANTS["second, slow"]
NOISES = {
    "equation": {"equation": 0.2},
    "sensor": {"sensor": 0.2},
    "both": {"equation": 0.2, "sensor": 0.2},
    "closed loop": {"equation": 0.2, "sensor": 0.2, "closed_loop": True},
}


def misses(fit, truth):
    return not ((fit.estimate.lower <= truth) & (truth <= fit.estimate.upper)).all()


def test_coverage_and_that_of_least_squares():
    cases = list(product(["second, slow", "third, slow"], NOISES))

    def fit_misses(case, seed, **options):
        plant, noises = PLANTS[case[0]], NOISES[case[1]]
        record = plant.record(200, np.random.default_rng([seed, cases.index(case)]), **noises)
        return misses(tf.arx(**record, **plant.orders, risk=0.2, **options), plant.params)

    assert poorly_covered(fit_misses, cases, 0.2, 0.6) == []
    assert not covers_sequentially(lambda seed: [fit_misses(case, seed, noise=tf.Gaussian()) for case in cases], 0.2)


def test_a_quantised_plant():
    missed = 0
    for seed in range(20):
        u = np.random.default_rng(seed).choice([-1.0, 1.0], 2000)
        fit = tf.arx(u=u, y=np.round(SLOW.response(u) * 2) / 2, na=2, nb=2)
        missed += misses(fit, SLOW.params)
    assert missed <= 3
    assert "found to enter at the sensor (standard deviation about 0.14" in " ".join(fit.notes())


def test_a_resonance_that_is_read_with_eight_bits():
    u, x = PLANTS["second, fast"].run(4000, np.random.default_rng(0))
    step = np.ptp(x) / 256
    fit = tf.arx(u=u, y=np.round(x / step) * step, na=2, nb=2, dt=1 / 500)
    peak = fit.bode([2 * np.pi * 5]).magnitude.table.iloc[0]
    assert 27.8 < peak["lower"] < 27.9574 < peak["upper"] < 28.1


@pytest.mark.parametrize("uniform", [False, True])
def test_true_equation_errors_cost_little_width(uniform):
    record = SLOW.record(500, np.random.default_rng(1), equation=0.3, uniform=uniform)
    u, y = record["u"], record["y"]
    plain = tf.Problem(np.c_[-y[1:-1], -y[:-2], u[1:-1], u[:-2]], y[2:]).estimate(scale="auto")
    fit = tf.arx(**record, na=2, nb=2)
    assert ((fit.estimate.upper - fit.estimate.lower) < 1.1 * (plain.upper - plain.lower)).all()
    assert "found to enter in the equation" in fit.summary()


def test_the_limits_widen_where_a_sensors_error_could_hide():
    """With no input, a little sensor error looks much like a smaller pole."""
    y = signal.lfilter([1], [1, -0.5], np.random.default_rng(2).normal(size=300))
    found, stated = (tf.arx(y=y, na=1, noise=noise).estimate for noise in (tf.Learned(), tf.Gaussian()))
    assert found.upper - found.lower > 1.03 * (stated.upper - stated.lower)


def test_both_kinds_are_sized_and_another_colour_is_named():
    rng = np.random.default_rng(3)
    u, x = SLOW.run(2000, rng)
    w, e = rng.normal(size=(2, 2000))
    y = x + signal.lfilter([0.1], np.r_[1, SLOW.a], w) + 0.3 * e
    y[rng.integers(2000, size=30)] = np.nan
    fit = tf.arx(u=u, y=y, na=2, nb=2, bounds={"a2": (0.7, 0.7)}, risk=0.01)
    words = " ".join(fit.notes())
    sensor, equation = (float(part.split(")")[0]) for part in words.split("about ")[1:3])
    assert (sensor, equation) == pytest.approx((0.3, 0.1), rel=0.15)
    assert not misses(fit, SLOW.params)
    fit = tf.arx(u=u, y=x + signal.lfilter([0.3, 0.24], np.r_[1, SLOW.a], w), na=2, nb=2, risk=0.01)
    assert "ARMAX" in fit.summary()
    assert not misses(fit, SLOW.params)


def test_states_that_are_measured_with_errors_in_any_units():
    A = np.array([[0.8, 0.2], [-0.3, 0.6]])
    B = np.array([[1.0], [0.5]])
    rng = np.random.default_rng(4)
    pushes = rng.normal(size=(600, 2))
    x = signal.dlsim((A, np.c_[B, [0.2, -0.1]], np.eye(2), np.zeros((2, 2)), 1), pushes)[1]
    units = np.array([1, 1e4])
    data = {"states": (x + 0.4 * rng.normal(size=x.shape)) * units, "u": pushes[:, 0]}
    truth = (units[:, None] * np.c_[A / units, B]).ravel()
    assert not misses(tf.state_space(**data, risk=0.01), truth)
    assert misses(tf.state_space(**data, noise=tf.Gaussian(), risk=0.01), truth)


def test_the_likelihood_and_its_derivatives_are_those_of_the_dense_covariance():
    record = Record.checked(*SLOW.record(40, np.random.default_rng(5), sensor=0.2).values())
    structure = Structure.polynomial(record, 2, [2], [1])
    equations = DifferenceEquations.of(structure, record, record.ages >= 2, np.ones(4, bool))

    def dense_cost(values):
        A = linalg.toeplitz(np.r_[values[1], np.zeros(37)], np.r_[values[1], values[0], 1, np.zeros(37)])
        shape = np.eye(38) + np.exp(2 * values[4]) * A @ A.T
        errors = equations.y[:, 0] - equations.X @ values[:4]
        variance = errors @ np.linalg.solve(shape, errors) / 38
        return -stats.multivariate_normal(cov=variance * shape).logpdf(errors) - 19 * np.log(2 * np.pi * np.e)

    values = np.array([-1.4, 0.65, 1.1, 0.4, 0.7])
    candidate = Candidate(equations, TwoSources(1), values[:4], values[4:], np.ones(1))
    assert candidate.cost == pytest.approx(dense_cost(values), rel=1e-9)
    slopes = [(dense_cost(values + step) - dense_cost(values - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    assert -candidate.innovations[:, 0] @ candidate.jacobian(np.ones(1, bool)) == pytest.approx(slopes, rel=1e-5)
