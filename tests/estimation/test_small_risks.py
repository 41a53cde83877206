"""Risks that plain sampling cannot reach."""

import numpy as np
import pytest
from references.shapes import SHAPES, simplex
from scipy import stats

import tightfit as tf

ONE = tf.Rounded(step=2)


@pytest.mark.parametrize(("n", "risk"), [(5, 1e-4), (5, 1e-6), (5, 1e-12), (10, 1e-6), (10, 1e-9), (20, 1e-9)])
def test_simplices(n, risk):
    shape = simplex(n)
    found, best = tf.estimate(shape.X, shape.y, noise=ONE, risk=risk), shape.radius(risk)
    assert found.method == "splitting"
    assert shape.risk(found) <= risk
    assert found.certificate.radius_floor <= best <= found.radius <= 1.02 * best


def test_caps_that_overlap_count_once():
    shape = simplex(12)
    found = tf.estimate(shape.X, shape.y, noise=ONE, risk=1e-6, target=np.tile(np.eye(12)[0], (6, 1)))
    assert found.upper - found.lower == pytest.approx(1 - 1e-6 ** (1 / 12), rel=0.02)
    assert (1 - found.upper[0]) ** 12 <= 1e-6


def test_a_gaussian_tail_behind_a_prior_limit():
    found = tf.estimate(np.eye(2), [0, 0], noise=tf.Gaussian(sd=1), bounds=([0, -np.inf], np.inf), risk=1e-8)
    risk = 2 * stats.norm.sf(found.upper[0]) + stats.norm.sf(found.upper[1]) + stats.norm.cdf(found.lower[1])
    assert found.lower[0] == 0
    assert 3e-9 < risk <= 1e-8


def test_the_risk_of_a_far_cube_and_the_curve():
    shape = simplex(6)
    problem = tf.Problem(shape.X, shape.y, noise=ONE)
    assert problem.risk_of(np.full(6, 0.48), 0.48) == pytest.approx(6 * 0.04**6, rel=0.25)
    assert shape.radius(2e-7) <= problem.tradeoff().radius_at(2e-7) <= 1.02 * shape.radius(2e-7)


def test_a_confined_centre_and_a_named_method():
    shape = simplex(6)
    problem = tf.Problem(shape.X, shape.y, noise=ONE)
    found = problem.estimate(1e-6, subspace=(0, np.ones(6)))
    assert shape.risk(found) <= 1e-6
    assert found.radius <= 1.03 * shape.radius(1e-6)
    assert shape.risk(problem.estimate(1e-6, method="ellipsoid")) <= 1e-6


def test_another_norm_falls_back_and_says_so():
    shape = SHAPES["hexagon"]
    found = tf.estimate(shape.X, shape.y, noise=ONE, risk=1e-9, norm=2)
    assert found.radius == pytest.approx(2**0.5, rel=1e-4)
    assert "larger than need be" in found.certificate.note


def test_a_point_at_a_small_risk():
    assert tf.estimate([1, 1], [-1, 1], noise=tf.Uniform(bound=1), risk=1e-9).radius < 1e-12
