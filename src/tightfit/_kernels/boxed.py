"""A dual simplex for many variables in ±1 and few rows that bind. It proposes multipliers, and its callers prove.

A row joins the tableau only when it is the most violated one, and each pivot flips every bound that it passes (the
bound-flipping ratio test: Maros, "A generalized dual phase-2 simplex algorithm", 2003). For a filter's window that
takes a few short pivots, where the dense simplex takes a long one for every variable. The multipliers give a valid
limit after every pivot, so the search can stop whenever its budget is spent.

Variable j < d is z[j], and variable d + i is the value of row i. Each line of the tableau gives one basic variable
in terms of the d nonbasic ones.
"""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Bools, Floats, Ints

#: A violation, or a variable's reach, below this share of the terms beside it is rounding error.
_NEGLIGIBLE = 1e-13
#: Added to every cost, so that among variables that the goal ignores the strongest is taken first.
_TIE_BREAK = 1e-18
#: A pivot that lowers the limit by less than this, for a goal of size 1, is degenerate.
_LEAST_GAIN = 1e-11
#: After so many degenerate pivots in a row the limit has stopped improving.
_MOST_DEGENERATE = 30
#: Pivots allowed for each row, and lines of the tableau for each variable. Ordinary programmes need under a quarter.
_ALLOWANCE = 12
_LEAST_ALLOWANCE = 50
#: The ratio test is not vectorised, so each of its variables costs about as much as this many multiplications.
_RATIO_TEST_COST = 16


@helper
def _worst_basic(
    tableau: Floats, count: int, basic: Ints, values: Floats, ends: Floats, z: Floats
) -> tuple[int, float]:
    """The line whose basic variable is farthest outside its limits, or −1, and by how much (negative if below).

    Far is measured beside the length of the line, as in steepest-edge pricing. Also writes the basic entries of z.
    """
    worst = -1
    excess = 0.0
    steepest = 0.0
    for line in range(count):
        length = 1.0
        value = 0.0
        size = 0.0
        for j in range(len(values)):
            value += tableau[line, j] * values[j]
            size += abs(tableau[line, j] * values[j])
            length += tableau[line, j] ** 2
        variable = basic[line]
        if variable < len(z):
            z[variable] = value
        beyond = value - min(max(value, ends[0, variable]), ends[1, variable])
        if abs(beyond) > _NEGLIGIBLE * size and beyond**2 >= steepest * length:
            steepest = beyond**2 / length
            worst = line
            excess = beyond
    return worst, excess


@helper
def _worst_row(rows: Floats, low: Floats, high: Floats, joined: Bools, z: Floats) -> tuple[int, float]:
    """The row outside the tableau that z violates most, or −1, and by how much (negative if below)."""
    worst = -1
    excess = 0.0
    for i in range(len(rows)):
        if joined[i]:
            continue
        value = 0.0
        for j in range(len(z)):
            value += rows[i, j] * z[j]
        beyond = value - min(max(value, low[i]), high[i])
        if abs(beyond) > abs(excess):
            worst = i
            excess = beyond
    return worst, excess


@helper
def _join(tableau: Floats, count: int, row: Floats, basic: Ints, nonbasic: Ints) -> None:
    """Write a row, in terms of the nonbasic variables, as the next line of the tableau."""
    d = len(row)
    for j in range(d):
        tableau[count, j] = row[nonbasic[j]] if nonbasic[j] < d else 0.0
    for line in range(count):
        if basic[line] < d and row[basic[line]] != 0:
            weight = row[basic[line]]
            for j in range(d):
                tableau[count, j] += weight * tableau[line, j]


@helper
def _sift_down(ratios: Floats, places: Ints, count: int, parent: int) -> None:
    """Restore a binary heap with the least ratio on top."""
    ratio = ratios[parent]
    place = places[parent]
    child = 2 * parent + 1
    while child < count:
        if child + 1 < count and ratios[child + 1] < ratios[child]:
            child += 1
        if ratios[child] >= ratio:
            break
        ratios[parent] = ratios[child]
        places[parent] = places[child]
        parent = child
        child = 2 * parent + 1
    ratios[parent] = ratio
    places[parent] = place


@helper
def _entering(
    line: Floats,
    excess: float,
    cost: Floats,
    nonbasic: Ints,
    values: Floats,
    ends: Floats,
    ratios: Floats,
    places: Ints,
) -> tuple[int, float]:
    """Move the cheapest variables to their other ends until the excess is gone.

    Returns the one that is needed only in part, or −1 if all are not enough, and how far the limit falls.
    """
    count = 0
    for j in range(len(line)):
        end = ends[0 if line[j] * excess > 0 else 1, nonbasic[j]]
        if abs(line[j] * (end - values[j])) > _NEGLIGIBLE * abs(excess):
            ratios[count] = (abs(cost[j]) + _TIE_BREAK) / abs(line[j])
            places[count] = j
            count += 1
    for parent in range(count // 2 - 1, -1, -1):
        _sift_down(ratios, places, count, parent)
    left = abs(excess)
    gain = 0.0
    while count:
        j = places[0]
        end = ends[0 if line[j] * excess > 0 else 1, nonbasic[j]]
        gain = max(gain, abs(cost[j] / line[j]) * left)
        left -= abs(line[j] * (end - values[j]))
        if left <= 0:
            return j, gain
        values[j] = end
        count -= 1
        ratios[0] = ratios[count]
        places[0] = places[count]
        _sift_down(ratios, places, count, 0)
    return -1, gain


@helper
def _pivot(tableau: Floats, count: int, cost: Floats, leaving: int, entering: int) -> None:
    """Exchange the basic variable of one line for a nonbasic one."""
    line = tableau[leaving]
    pivot = 1 / line[entering]
    for j in range(len(line)):
        line[j] *= -pivot
    line[entering] = pivot
    for k in range(count + 1):
        other = tableau[k] if k < count else cost
        weight = other[entering]
        if k != leaving and weight != 0:
            other[entering] = 0.0
            for j in range(len(line)):
                other[j] += weight * line[j]


@fast
def boxed_simplex(
    rows: Floats, low: Floats, high: Floats, goal: Floats, duals: Floats, z: Floats, budget: float
) -> tuple[bool, float]:
    """Find z in ±1, and the multipliers `duals`, that maximise goal @ z subject to low <= rows @ z <= high.

    The variables that the goal ignores start from their values in `z`. The search stops once its work, counted in
    multiplications, passes `budget`. Returns False if the multipliers suggest that there is no such z, and the work.
    """
    m, d = rows.shape
    tableau = np.empty((min(m, _LEAST_ALLOWANCE + _ALLOWANCE * d), d))
    basic = np.empty(m, np.int64)
    joined = np.zeros(m, np.bool_)
    ends = np.empty((2, d + m))
    nonbasic = np.empty(d, np.int64)
    values = np.empty(d)
    cost = np.empty(d)
    ratios = np.empty(d)
    places = np.empty(d, np.int64)
    for j in range(d):
        nonbasic[j] = j
        cost[j] = goal[j]
        values[j] = np.sign(goal[j]) if goal[j] else z[j]
        ends[0, j] = -1.0
        ends[1, j] = 1.0
    for i in range(m):
        ends[0, d + i] = low[i]
        ends[1, d + i] = high[i]
        duals[i] = 0.0

    # Typed, so that the helpers are not compiled a second time for the literal 0.
    count: int = np.int64(0)  # type: ignore[assignment]
    degenerate = 0
    work = 0.0
    for _ in range(_LEAST_ALLOWANCE + _ALLOWANCE * m):
        if degenerate > _MOST_DEGENERATE or work > budget:
            break
        work += d * (m + count + _RATIO_TEST_COST)
        for j in range(d):
            if nonbasic[j] < d:
                z[nonbasic[j]] = values[j]
        leaving, excess = _worst_basic(tableau, count, basic, values, ends, z)
        row, row_excess = _worst_row(rows, low, high, joined, z)
        if abs(row_excess) > abs(excess) and count < len(tableau):
            excess = row_excess
            _join(tableau, count, rows[row], basic, nonbasic)
            joined[row] = True
            basic[count] = d + row
            leaving = count
            count += 1
        if leaving < 0:
            break
        entering, gain = _entering(tableau[leaving], excess, cost, nonbasic, values, ends, ratios, places)
        if entering < 0:
            # The line itself shows that its variable cannot be brought within its limits (Farkas's lemma).
            for j in range(d):
                if nonbasic[j] >= d:
                    duals[nonbasic[j] - d] = -np.sign(excess) * tableau[leaving, j]
            if basic[leaving] >= d:
                duals[basic[leaving] - d] = np.sign(excess)
            return False, work
        degenerate = 0 if gain > _LEAST_GAIN else degenerate + 1
        _pivot(tableau, count, cost, leaving, entering)
        values[entering] = ends[1 if excess > 0 else 0, basic[leaving]]
        basic[leaving], nonbasic[entering] = nonbasic[entering], basic[leaving]
    for j in range(d):
        if nonbasic[j] >= d:
            duals[nonbasic[j] - d] = cost[j]
    return True, work


@fast
def boxed_multipliers(rows: Floats, low: Floats, high: Floats, goal: Floats, duals: Floats, z: Floats) -> bool:
    """`boxed_simplex` from a cold start and with no budget."""
    for j in range(len(z)):
        z[j] = -1.0
    return boxed_simplex(rows, low, high, goal, duals, z, np.inf)[0]
