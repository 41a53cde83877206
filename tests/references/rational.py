"""Linear programmes in exact rational arithmetic."""

from fractions import Fraction
from math import lcm

import numpy as np

FAR = Fraction(10) ** 80


def exact(values):
    """An array of fractions that equal the given floats, decimal strings or fractions."""
    return np.frompyfunc(Fraction, 1, 1)(np.array(values, dtype=object))


def _whole(row):
    scale = lcm(*(value.denominator for value in row))
    return np.array([int(value * scale) for value in row], dtype=object)


def maximum(G, h, goal):
    """The largest goal @ x with G @ x <= h: infinite if there is none, and None if the set is empty.

    A dual simplex from a corner of a huge cube, with Bland's rule once it has had time to cycle.
    """
    n = len(goal)
    rows = np.array([_whole([*row, -limit]) for row, limit in zip(G, h, strict=True)])
    signs = exact([1 if value >= 0 else -1 for value in goal])
    inverse, dual, x = np.diag(signs), signs * goal, signs * FAR
    basis = list(range(-n, 0))
    for step in range(100_000):
        point = _whole([*x, Fraction(1)])
        excess = rows @ point
        broken = np.flatnonzero(excess > 0)
        if not len(broken):
            return np.inf if any(row < 0 and weight > 0 for row, weight in zip(basis, dual, strict=True)) else goal @ x
        enter = broken[0] if step > 50 * n else max(broken, key=lambda i: excess[i] // sum(abs(rows[i])))
        rates = G[enter] @ inverse
        candidates = [j for j in range(n) if rates[j] > 0]
        if not candidates:
            return None
        leave = min(candidates, key=lambda j: (dual[j] / rates[j], basis[j]))
        column, step_size = inverse[:, leave] / rates[leave], dual[leave] / rates[leave]
        x = x - column * (G[enter] @ x - h[enter])
        inverse, dual = inverse - np.outer(column, rates), dual - step_size * rates
        inverse[:, leave], dual[leave], basis[leave] = column, step_size, enter
    raise AssertionError("the reference did not finish")


def box(X, y, bound, target=None):
    """Exact lower and upper limits of target @ x over |y − X x| <= bound, or None if nothing fits."""
    X, y, bound = exact(X), exact(y), exact(np.broadcast_to(np.array(bound, dtype=object), len(y)))
    G, h = np.vstack([X, -X]), np.concatenate([bound + y, bound - y])
    goals = exact(np.eye(X.shape[1]) if target is None else target)
    upper = [maximum(G, h, goal) for goal in goals]
    return None if upper[0] is None else ([-maximum(G, h, -goal) for goal in goals], upper)


def looseness(estimate, limits):
    """Assert that no limit is inside the exact one. Return the largest excess, as a share of the width."""
    worst = 0.0
    for ours_low, ours_high, low, high in zip(estimate.lower, estimate.upper, *limits, strict=True):
        assert Fraction(ours_low) <= low
        assert Fraction(ours_high) >= high
        excess = max(low - Fraction(ours_low), Fraction(ours_high) - high)
        worst = max(worst, float(excess / (high - low or max(abs(high), 1))))
    return worst
