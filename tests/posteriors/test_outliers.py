"""Limits that survive wrong rows, against subset enumeration and the mixture's own formula."""

from contextlib import suppress
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.sampling import covers, holds, simulated

import tightfit as tf
from tightfit.sets import dropping

HALF = tf.Bounded(bound=0.5)


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(1, 2), st.sampled_from([0.0, 0.6, 1.5, 50]))
def test_the_box_equals_subset_enumeration(seed, n, k, shift):
    X, y, _ = simulated(n, 9, seed)
    y[:k] += shift
    boxes = []
    for kept in map(list, combinations(range(9), 9 - k)):
        with suppress(tf.InconsistentDataError):
            boxes.append(tf.Problem(X[kept], y[kept], noise=HALF).worst_case())
    found = tf.Problem(X, y, noise=HALF, outliers=k).worst_case()
    assert found.lower == pytest.approx(np.min([box.lower for box in boxes], axis=0), rel=1e-9)
    assert found.upper == pytest.approx(np.max([box.upper for box in boxes], axis=0), rel=1e-9)


@pytest.mark.parametrize("rows", [[40, 150, 222], [0, 1, 2], [0, 298, 299]])
@pytest.mark.parametrize("errors", [[9, -20, 1e6], [0.501, 0.52, 0.55]])
def test_three_outliers_in_three_hundred(rows, errors):
    X, truth = np.vander(np.linspace(-1, 1, 300), 3), np.array([1.0, 2, 3])
    for seed in range(4):
        q = np.random.default_rng(seed).uniform(-0.5, 0.5, 300)
        q[rows] = errors
        problem = tf.Problem(X, X @ truth + q, noise=tf.Uniform(bound=0.5), outliers=3)
        assert covers(problem.worst_case(), truth)
        assert problem.set.contains(truth)
    assert problem.estimate().radius <= problem.worst_case().radius < 0.25
    assert errors[0] < 1 or problem.suspects == rows


@pytest.mark.parametrize("y", [[0.1, -0.3, 0.4, 0.2, -0.1, 0.0], [0, 0.1, 0.2, 3, 3.3], [0, 0.3, -0.2, 0.1, 0.25, 7]])
def test_the_probabilistic_box_under_the_mixture(y):
    k, rng = (3 if 3 in y else 2), np.random.default_rng(0)
    x = rng.uniform(-1, 4, 2_000_000)
    broken = (np.abs(x[:, None] - y) > 0.5).sum(axis=1)
    weights = np.array([sum(comb(len(y) - v, j - v) for j in range(v, k + 1)) for v in range(len(y) + 1)])[broken]
    found = tf.estimate(np.ones(len(y)), y, noise=tf.Rounded(step=1), outliers=k)
    assert holds(found, x[rng.random(len(x)) < weights / weights.max(), None])
    assert np.average(np.abs(x - found.center) > found.radius, weights=weights) > 0.03


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Learned(bound=0.5), tf.Gaussian(), tf.Gaussian(sd=0.29)], ids=repr)
def test_other_laws_name_the_suspects(noise):
    X, y, truth = simulated(2, 80, 6)
    y[[7, 8]] += 30
    problem = tf.Problem(X, y, noise=noise, outliers=3, labels=[f"r{k}" for k in range(80)])
    found = problem.estimate()
    assert problem.suspects == ["r7", "r8"]
    assert covers(found, truth)
    assert found.radius < 0.12


def test_an_empty_set_suggests_the_fewest_rows():
    X, y, _ = simulated(3, 100, 7)
    y[[3, 60]] += 4
    with pytest.raises(tf.InconsistentDataError, match="Without rows 3 and 60 the rest agree: outliers=2"):
        tf.Problem(X, y, noise=HALF).worst_case()
    with pytest.raises(tf.InconsistentDataError, match="outliers=1 is too few"):
        tf.Problem(X, y, noise=HALF, outliers=1).worst_case()


def test_past_the_budget_the_box_is_an_outer_one(monkeypatch):
    X, y, _ = simulated(4, 200, 8)
    exact = tf.Problem(X, y, noise=HALF, outliers=4).worst_case()
    monkeypatch.setattr(dropping.Dropping.__init__, "__defaults__", (0.03,))
    outer = tf.Problem(X, y, noise=HALF, outliers=4).worst_case()
    assert (outer.lower <= exact.lower).all()
    assert outer.certificate.radius_floor < exact.radius < outer.radius
    with pytest.raises(tf.ConvergenceError, match="budget"):
        tf.Problem(X, y, noise=HALF, outliers=100).worst_case()


def test_refusals():
    with pytest.raises(tf.InputError, match="fewer rows than parameters"):
        tf.Problem(np.eye(2), [0, 0], noise=HALF, outliers=1)
    with pytest.raises(tf.UnboundedError):
        tf.Problem([[1, 0], [1, 0], [1, 0], [0, 1]], np.zeros(4), noise=HALF, outliers=1).worst_case()
