"""A dual simplex for many variables in ±1 and few rows that bind. It proposes; its callers prove.

Rows join the tableau only when they are broken, and a step flips every bound that it passes. For a filter's
window that takes a few short pivots, where the dense simplex takes a long one for every variable.
"""

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._utils.arrays import Floats


@fast
def boxed_multipliers(rows: Floats, low: Floats, high: Floats, goal: Floats, duals: Floats, z: Floats) -> bool:
    """Find z and the multipliers that maximise goal @ z in low <= rows @ z <= high.

    If the result is False, the multipliers suggest that there is no such z.
    """
    m, d = rows.shape
    tableau, cost = np.empty((min(m, 50 + 12 * d), d)), np.empty(d)
    # Variable j < d is z[j], and d + i is the value of row i. `free` are basic, and `held` are at a limit.
    free, held, joined = np.empty(m, np.int64), np.empty(d, np.int64), np.zeros(m, np.bool_)
    least, most, at = np.empty(d + m), np.empty(d + m), np.empty(d)
    ratios, places, count = np.empty(d), np.empty(d, np.int64), 0
    for j in range(d):
        cost[j], held[j], least[j], most[j], at[j] = goal[j], j, -1.0, 1.0, 1.0 if goal[j] > 0 else -1.0
    for i in range(m):
        least[d + i], most[d + i], duals[i] = low[i], high[i], 0.0
    idle = 0
    for _ in range(50 + 12 * m):
        if idle > 30 or count == min(
            m + 1, 50 + 12 * d
        ):  # the limit has stopped improving, and any multipliers give a valid one
            break
        leave, excess, sign = -1, 0.0, 0.0
        for j in range(d):
            if held[j] < d:
                z[held[j]] = at[j]
        for r in range(count):
            value = size = 0.0
            for j in range(d):
                value += tableau[r, j] * at[j]
                size += abs(tableau[r, j] * at[j])
            if free[r] < d:
                z[free[r]] = value
            beyond = max(value - most[free[r]], least[free[r]] - value)
            if beyond > excess and beyond > 1e-13 * size:
                leave, excess, sign = r, beyond, 1.0 if value > most[free[r]] else -1.0
        if leave < 0:
            for i in range(m):
                value = 0.0
                for j in range(0 if joined[i] else d):
                    value += rows[i, j] * z[j]
                beyond = max(value - high[i], low[i] - value)
                if beyond > excess and not joined[i]:
                    leave, excess, sign = i, beyond, 1.0 if value > high[i] else -1.0
            if leave < 0:
                break
            for j in range(d):
                tableau[count, j] = rows[leave, held[j]] if held[j] < d else 0.0
            for r in range(count):
                weight = rows[leave, free[r]] if free[r] < d else 0.0
                for j in range(d if weight else 0):
                    tableau[count, j] += weight * tableau[r, j]
            joined[leave], free[count], leave, count = True, d + leave, count, count + 1
        line, candidates, enter, idle = tableau[leave], 0, -1, idle + 1
        for j in range(d):
            rate = sign * line[j] * (1.0 if at[j] == most[held[j]] else -1.0)
            if rate > 0 and rate * (most[held[j]] - least[held[j]]) > 1e-13 * excess:
                # Of equal ratios, as where the goal has stopped caring, the strongest goes first.
                ratios[candidates], places[candidates] = (abs(cost[j]) + 1e-18) / rate, j
                candidates += 1
        while candidates and enter < 0:
            best = 0
            for k in range(1, candidates):
                best = k if ratios[k] < ratios[best] else best
            j, candidates = places[best], candidates - 1
            ratios[best], places[best] = ratios[candidates], places[candidates]
            idle = 0 if abs(cost[j] / line[j]) * excess > 1e-11 else idle
            excess -= abs(line[j]) * (most[held[j]] - least[held[j]])
            if excess > 0:
                at[j] = least[held[j]] if at[j] == most[held[j]] else most[held[j]]
            else:
                enter = j
        if enter < 0:
            for j in range(d):
                if held[j] >= d:
                    duals[held[j] - d] = -sign * line[j]
            if free[leave] >= d:
                duals[free[leave] - d] = sign
            return False
        pivot = 1 / line[enter]
        for j in range(d):
            line[j] *= -pivot
        line[enter] = pivot
        for r in range(count + 1):
            other = tableau[r] if r < count else cost
            if r != leave and other[enter]:
                weight, other[enter] = other[enter], 0.0
                for j in range(d):
                    other[j] += weight * line[j]
        at[enter] = most[free[leave]] if sign > 0 else least[free[leave]]
        free[leave], held[enter] = held[enter], free[leave]
    for j in range(d):
        if held[j] >= d:
            duals[held[j] - d] = cost[j]
    return True
