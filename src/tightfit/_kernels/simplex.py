"""A dense dual simplex for low <= rows @ x <= high. It proposes; its callers check.

Any n independent rows are a dual-feasible basis, each taken on the side that its multiplier's sign
asks for, so there is no first phase. A side that is missing or far away stands at an artificial
distance, which grows until it no longer matters.
"""

import math

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats, Ints

SOLVED, FAILED = 0, 1
FEASIBLE = 1e-11  # a row may be broken by this much of the vertex's length
_PIVOT = 1e-10
_ZERO = 1e-14  # of a multiplier, for a goal of length one


@helper
def _combine(matrix: Floats, weights: Floats, out: Floats) -> None:
    """out = weights @ matrix."""
    count, size = len(weights), len(out)
    for i in range(size):
        out[i] = 0.0
    for j in range(0, count - 3, 4):
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        p, q, r, s = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        for i in range(size):
            out[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for j in range(count - count % 4, count):
        a, p = weights[j], matrix[j]
        for i in range(size):
            out[i] += a * p[i]


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _exchange(inverse: Floats, rates: Floats, leave: int) -> None:
    """Update the basis's inverse for a row that enters at `leave`; rates = row @ inverse."""
    scale = 1 / rates[leave]
    for i in range(len(rates)):
        line = inverse[i]
        factor = line[leave] * scale
        for j in range(len(rates)):
            line[j] -= factor * rates[j]
        line[leave] = factor


@fast
def _invert(rows: Floats, basis: Ints, inverse: Floats, rates: Floats) -> None:
    """Invert the basis from scratch, reordering it. A coordinate row replaces any dependent one."""
    n = len(basis)
    wanted = basis.copy()
    for j in range(n):
        for i in range(n):
            inverse[j, i] = 1.0 if i == j else 0.0
        basis[j] = -1
    for row in wanted:
        if row < n:
            basis[row] = row
    for row in wanted:
        if row >= n:
            _combine(inverse, rows[row], rates)
            leave, size = -1, 1e-14
            for j in range(n):
                if basis[j] < 0 and abs(rates[j]) > size:
                    leave, size = j, abs(rates[j])
            if leave >= 0:
                _exchange(inverse, rates, leave)
                basis[leave] = row
    for j in range(n):
        if basis[j] < 0:
            basis[j] = j


@helper
def _refine(
    rows: Floats,
    basis: Ints,
    inverse: Floats,
    goal: Floats,
    level: Floats,
    x: Floats,
    dual: Floats,
    work: Floats,
) -> None:
    """One step of iterative refinement of the vertex and of the multipliers."""
    n = len(basis)
    first, second = work[0], work[1]
    for j in range(n):
        first[j] = level[j] - _dot(rows[basis[j]], x)
    for i in range(n):
        x[i] += _dot(inverse[i], first)
    for i in range(n):
        first[i] = goal[i]
    for j in range(n):
        row, weight = rows[basis[j]], dual[j]
        for i in range(n):
            first[i] -= weight * row[i]
    _combine(inverse, first, second)
    for j in range(n):
        dual[j] += second[j]


@helper
def _leaving(rates: Floats, dual: Floats, side: Floats, sign: float) -> int:
    """Harris's ratio test: of the multipliers that reach zero about first, the one with the largest pivot."""
    step = np.inf
    for j in range(len(rates)):
        rate = sign * side[j] * rates[j]
        step = min(step, (max(side[j] * dual[j], 0.0) + _ZERO) / rate if rate > _PIVOT else np.inf)
    leave, size = -1, _PIVOT
    for j in range(len(rates)):
        rate = sign * side[j] * rates[j]
        if rate > size and side[j] * dual[j] <= step * rate:
            leave, size = j, rate
    return leave


@fast
def climb(
    rows: Floats,
    columns: Floats,
    low: Floats,
    high: Floats,
    goal: Floats,
    reach: float,
    basis: Ints,
    inverse: Floats,
    x: Floats,
    dual: Floats,
) -> int:
    """Maximise goal @ x from `basis` and its `inverse`, leaving the vertex in x and the multipliers in dual.

    Rows and goal have unit length, and `columns` is rows.T. The first n rows are the identity, with
    infinite limits if the problem has none. `reach` is about the distance of the farthest vertex.
    """
    m, n = rows.shape
    work, value = np.empty((5, n)), np.empty(m)
    rates, side, level = work[2], work[3], work[4]
    _combine(inverse, goal, dual)
    for j in range(n):
        upper = dual[j] > 0 if abs(dual[j]) > _ZERO else high[basis[j]] < -low[basis[j]]
        side[j] = 1.0 if upper else -1.0
    shortlist, listed, bar = np.empty(m + 1, np.int64), 0, 0.0
    farthest, stale, polished = reach * 1e40, True, False
    for _ in range(200 + 60 * n):
        if stale:
            for j in range(n):
                below, above = low[basis[j]], high[basis[j]]
                level[j] = min(above, max(below, 0.0) + reach) if side[j] > 0 else max(below, min(above, 0.0) - reach)
            for i in range(n):
                x[i] = _dot(inverse[i], level)
            stale = False
        # The rows that the last full pass found badly broken are tried first, for as long as one still is.
        enter, least = -1, FEASIBLE * math.sqrt(_dot(x, x))
        worst = max(bar, least)
        for i in shortlist[:listed]:
            value[i] = _dot(rows[i], x)
            excess = max(value[i] - high[i], low[i] - value[i])
            if excess > worst:
                enter, worst = i, excess
        if enter < 0:
            _combine(columns, x, value)
            worst, listed = least, 0
            for i in range(m):
                excess = max(value[i] - high[i], low[i] - value[i])
                if excess > worst:
                    enter, worst = i, excess
            bar = 0.75 * worst
            for i in range(m if enter >= 0 and n >= 24 else 0):
                shortlist[listed] = i
                listed += max(value[i] - high[i], low[i] - value[i]) > 0.3 * worst
        leave, sign = -1, 1.0
        if enter >= 0:
            sign = 1.0 if value[enter] > high[enter] else -1.0
            _combine(inverse, rows[enter], rates)
            leave = _leaving(rates, dual, side, sign)
        if leave >= 0:
            step = max(side[leave] * dual[leave], 0.0) / abs(rates[leave]) * sign
            _exchange(inverse, rates, leave)
            for j in range(n):
                dual[j] -= step * rates[j]
                x[j] -= sign * worst * inverse[j, leave]
            dual[leave], side[leave], basis[leave] = step, sign, enter
            level[leave] = high[enter] if sign > 0 else low[enter]
            polished = False
        elif not polished:
            for _ in range(2):
                _refine(rows, basis, inverse, goal, level, x, dual, work)
            polished = True
        else:
            for j in range(n):
                artificial = level[j] != (high[basis[j]] if side[j] > 0 else low[basis[j]])
                stale |= artificial and (enter >= 0 or abs(dual[j]) > 100 * _ZERO)
            if not stale or reach > farthest:
                return SOLVED if enter < 0 and not stale else FAILED
            reach *= 30
            polished = False
    return FAILED


@fast
def maximise_each(
    rows: Floats,
    columns: Floats,
    low: Floats,
    high: Floats,
    goals: Floats,
    reach: float,
    bases: Ints,
    vertices: Floats,
    duals: Floats,
    status: Ints,
) -> None:
    """`climb` for each goal, from its row of `bases`.

    Where that row starts with -1, the start is the last goal's basis if the two goals are alike, and
    otherwise the coordinate rows.
    """
    n = rows.shape[1]
    inverse, rates = np.empty((n, n)), np.empty(n)
    for k in range(len(goals)):
        basis = bases[k]
        warm = basis[0] < 0 and k > 0 and status[k - 1] == SOLVED and _dot(goals[k], goals[k - 1]) > 0.5
        if basis[0] < 0:
            for j in range(n):
                basis[j] = bases[k - 1, j] if warm else j
        if not warm:
            _invert(rows, basis, inverse, rates)
        status[k] = climb(rows, columns, low, high, goals[k], reach, basis, inverse, vertices[k], duals[k])
