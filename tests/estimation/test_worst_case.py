"""Guaranteed limits against exact rational programmes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import rational
from references.sampling import covers, simulated
from scipy.optimize import linprog

import tightfit as tf


def worst(X, y, bound=1.0, target=None, **priors):
    return tf.Problem(X, y, noise=tf.Bounded(bound=bound), **priors).worst_case(target=target)


CASES = {
    "identity": (np.eye(2), [-5, 0], 1),
    "huge entry": ([[1e15]], [1], 0.1),
    "tiny entries": ([[1e-9], [2e-9]], [1, 2], 0.1),
    "far point": ([[3, 1], [1, 3], [1, 1], [1, -1]], [4e9 + 0.5, 4e9 + 0.5, 2e9 - 0.5, 0], 0.5),
    "far slab": ([[1, 0], [1, 0], [0, 1]], [1e6, 1e6 + 1, 0], 1),
    "interval": ([[1], [1], [1]], [0, 0.5, 1], 1),
    "triangle": ([[1, 0], [0, 1], [1, 1]], [1, 1, 0], 1),
    "simplex": ([*np.eye(6), np.ones(6)], [1] * 6 + [0], 1),
    "hexagon": ([[1, 0], [0, 1], [1, 1]], [0, 0, 0], 1),
    "tiny hexagon": ([[1, 0], [0, 1], [1, 1]], [0, 0, 0], 1e-12),
    "scaled hexagon": ([[1e-6, 0], [0, 1e6], [1e-6, 1e6]], [0, 0, 0], 1),
    "segment": ([[1, 1], [1, 1], [1, -1]], [-1, 1, 0], 1),
    "sliver": ([[1, 1], [1e6, -1e6]], [0, 0], 1),
    "octahedron": ([[1, 1, 1], [1, 1, -1], [1, -1, 1], [1, -1, -1]] * 3, [0] * 12, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_limits_enclose_the_exact_ones_closely(name):
    assert rational.looseness(worst(*CASES[name]), rational.box(*CASES[name])) < 1e-6


def awkward(kind, rng, m=40):
    """X, the true parameters, the bound, and how loose the data's own rounding lets the limits be."""
    t, plain = np.sort(rng.uniform(0, 1, m)), rng.standard_normal((m, 3))
    return {
        "seconds": (np.c_[np.ones(m), 1.7e9 + 86400 * t], [-17000, 1e-5], 0.1, 1e-6),
        "nanoseconds": (np.c_[np.ones(m), 1.7e18 + 86400e9 * t], [-17000, 1e-14], 0.1, 1e-6),
        "offset": (np.c_[np.ones(m), t], [1e9, 1], 0.1, 1e-2),
        "tiny bound": (plain, [1, 2, 3], 1e-9, 1e-3),
        "close columns": (np.c_[t, t + 1e-10 * plain[:, 0]], [1, 2], 0.1, 1e-3),
        "repeated": (np.tile(plain[:8], (5, 1)), [1, 2, 3], 0.1, 1e-6),
        "sorted powers": (np.vander(100 * t, 6), [1e-9, 0, 1e-4, 0, 1, 2], 0.01, 1e-6),
        "integers": (rng.integers(-3, 4, (m, 4)), [1, 2, 3, 4], 0.5, 1e-6),
        "signs": (rng.choice([-1, 1], (m, 5)), [1, 2, 3, 4, 5], 0.5, 1e-6),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "seconds",
        "nanoseconds",
        "offset",
        "tiny bound",
        "close columns",
        "repeated",
        "sorted powers",
        "integers",
        "signs",
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_awkward_regressors(kind, seed):
    rng = np.random.default_rng(seed)
    X, truth, bound, allowed = awkward(kind, rng)
    y = X @ np.array(truth, float) + rng.uniform(-bound, bound, len(X))
    assert rational.looseness(worst(X, y, bound), rational.box(X.tolist(), y, bound)) < allowed


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(0, 25), st.integers(0, 9), st.integers(0, 6))
def test_badly_scaled_data(seed, n, extra, columns, rows):
    rng = np.random.default_rng(seed)
    X, y, _ = simulated(n, n + extra, seed)
    weights = 10.0 ** rng.uniform(-rows, rows, len(y))
    X, y, bound = X * 10.0 ** rng.uniform(-columns, columns, n) * weights[:, None], y * weights, weights / 2
    target = np.vstack([np.eye(n), X[0] + X[-1]])
    assert rational.looseness(worst(X, y, bound, target), rational.box(X, y, bound, target)) < 1e-6


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 12))
def test_degenerate_whole_numbers_may_be_empty_flat_or_unbounded(seed, n, m):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (m, n))
    y = X @ rng.integers(-2, 3, n) + rng.choice([-1, 0, 1, 2], m, p=[0.35, 0.25, 0.35, 0.05])
    limits = rational.box(X.tolist(), y.tolist(), 1)
    if limits is None or np.inf in limits[1]:
        with pytest.raises(tf.InconsistentDataError if limits is None else tf.UnboundedError):
            worst(X, y)
    else:
        assert rational.looseness(worst(X, y), limits) < 1e-9


def test_the_comparison_sees_one_bit():
    exact = rational.box(*CASES["triangle"])
    tight = type("Limits", (), {"lower": [0, 0], "upper": [1, np.nextafter(1, 0)]})
    with pytest.raises(AssertionError):
        rational.looseness(tight, exact)


def test_decimals_that_touch_in_one_point():
    found = worst([1, 1], [1700000000.1, 1700000000.3], 0.1)
    assert rational.looseness(found, rational.box([[1], [1]], ["1700000000.1", "1700000000.3"], "0.1")) < 1e-14


@pytest.mark.parametrize(("n", "m"), [(12, 400), (30, 900), (3, 200_000)])
def test_larger_problems_agree_with_highs(n, m):
    X, y, truth = simulated(n, m, 5)
    found = worst(X, y, 0.5)
    near = np.argsort(-np.abs(y - X @ truth))[:2000]
    G, h = np.vstack([X[near], -X[near]]), np.r_[y[near] + 0.5, 0.5 - y[near]] - np.r_[X[near], -X[near]] @ truth
    for j in (0, n - 1):
        best = truth[j] - linprog(-np.eye(n)[j], G, h * m, bounds=(None, None)).fun / m
        assert found.upper[j] - best == pytest.approx(0, abs=1e-6 * (found.upper - found.lower)[j])


def test_asymmetric_one_sided_and_prior_limits():
    noise = tf.Bounded(low=[0, -np.inf, -1], high=[2, 1, np.inf])
    found = tf.Problem([[1, 0], [0, 1], [0, 1]], [5, 0, 3], noise=noise).worst_case()
    assert np.r_[found.lower, found.upper] == pytest.approx([3, -1, 5, 4])
    found = worst(np.eye(2), [0, 0], bounds=([0, -np.inf], 0.75), constraints=([1, -1], [0.25]))
    assert np.r_[found.lower, found.upper] == pytest.approx([0, -0.25, 0.75, 0.75])
    assert found.lower[0] == 0


def test_the_ball_is_the_smallest_around_the_set():
    found = worst(*CASES["triangle"])
    assert found.center == pytest.approx([0.5, 0.5])
    assert found.radius == pytest.approx(0.5)
    assert found.risk == 0
    assert found.worst_case is found
    assert covers(found, [0, 1])
