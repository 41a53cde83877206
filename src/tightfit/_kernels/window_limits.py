"""Proved limits from a window in which up to some number of the doubtful rows may be wrong.

A limit rests only on the rows that have multipliers. Either none of those is wrong, and it holds, or one is. So they
are dealt into groups, and the programme is solved again without each group, with one wrong row fewer to allow for.
The largest of the limits holds in every case. Groups of one row give the exact limit (Matoušek, "On geometric
optimization with few violated constraints", 1995); larger groups give a wider one from fewer programmes. With no
wrong rows to allow for, there is one programme.
"""

import numpy as np

from tightfit._kernels.boxed import boxed_simplex
from tightfit._kernels.jit import exact, exact_helper
from tightfit._kernels.window import Lifted, Stages, proved
from tightfit._utils.arrays import TINY, Floats, Ints

#: What a programme takes a row to be.
TRUSTED, DOUBTFUL, DROPPED = range(3)
#: Rows that only touch are widened by this share of their reach, so that rounding cannot hide where they meet.
_WIDENING = 1e-9


@exact_helper
def _one_limit(
    stages: Stages,
    sizes: Floats,
    programme: Lifted,
    status: Ints,
    stage: int,
    goal: Floats,
    lifted_goal: Floats,
    budget: float,
    duals: Floats,
    z: Floats,
) -> tuple[float, float, float]:
    """A limit from the rows that are not dropped, its reliance on the first box, and the work.

    The limit is −inf if those rows are proved to conflict. Either way, `duals` are left as the proof.
    """
    rows = programme.rows
    m, d = rows.shape
    low = np.empty(m)
    high = np.empty(m)
    scaled = np.empty(d)
    for i in range(m):
        low[i] = -np.inf if status[i] == DROPPED else programme.low[i]
        high[i] = np.inf if status[i] == DROPPED else programme.high[i]
    unit = TINY
    for j in range(d):
        unit = max(unit, abs(lifted_goal[j]))
    for j in range(d):
        scaled[j] = lifted_goal[j] / unit
    feasible, work = boxed_simplex(rows, low, high, scaled, duals, z, budget)
    if not feasible:
        if proved(stages, sizes, programme, duals, stage, np.zeros(len(goal)))[0] < 0:
            return -np.inf, 0.0, work
        for i in range(m):
            reach = 1.0
            for j in range(d):
                reach += abs(rows[i, j])
            low[i] -= _WIDENING * reach
            high[i] += _WIDENING * reach
        feasible, _ = boxed_simplex(rows, low, high, scaled, duals, z, budget)
    for i in range(m):
        duals[i] = duals[i] * unit if feasible else 0.0
    for j in range(d):
        z[j] = min(max(z[j], -1.0), 1.0)
    limit, reliance = proved(stages, sizes, programme, duals, stage, goal)
    return limit, reliance, work


@exact_helper
def _branch(status: Ints, duals: Floats, wrong: int, programmes: int, stack: Ints, top: int) -> int:
    """Push the cases in which a row with a multiplier is wrong. Returns the new height of the stack.

    An entry is the status of each row, then how many more may be wrong, and how many programmes it may use.
    """
    m = len(duals)
    active = 0
    for i in range(m):
        active += status[i] == DOUBTFUL and duals[i] != 0
    groups = min(active, max(1, int(max(programmes - 1, 1) ** (1 / wrong))))
    for group in range(groups):
        entry = stack[top + group]
        dealt = 0
        for i in range(m):
            entry[i] = status[i]
            if status[i] == DOUBTFUL and duals[i] != 0:
                # In this case the earlier groups are right, or the case would be one of theirs.
                if dealt % groups <= group:
                    entry[i] = DROPPED if dealt % groups == group else TRUSTED
                dealt += 1
        entry[m] = wrong - 1
        entry[m + 1] = (programmes - 1) // groups
    return top + groups


@exact
def upper_limits(
    stages: Stages,
    sizes: Floats,
    programme: Lifted,
    status: Ints,
    stage: int,
    goals: Floats,
    lifted_goals: Floats,
    wrong: int,
    programmes: int,
    budget: float,
    duals: Floats,
) -> Floats:
    """For each goal: a limit on goal @ x[stage], its reliance on the first box, and the most work of any programme.

    Up to `wrong` doubtful rows may be wrong. A goal gets about `programmes` programmes, each with `budget`. A limit
    of −inf proves that the window is empty, and ends the search. `duals` are left as those of the last programme.
    """
    m, d = programme.rows.shape
    found = np.zeros((3, len(goals)))
    stack = np.empty((programmes + wrong + 1, m + 2), np.int64)
    case = np.empty(m + 2, np.int64)
    z = np.zeros(d)
    for which in range(len(goals)):
        found[0, which] = -np.inf
        for i in range(m):
            stack[0, i] = status[i]
        stack[0, m] = wrong
        stack[0, m + 1] = programmes
        top = 1
        while top:
            top -= 1
            for i in range(m + 2):
                case[i] = stack[top, i]
            limit, reliance, work = _one_limit(
                stages, sizes, programme, case, stage, goals[which], lifted_goals[which], budget, duals, z
            )
            if limit > found[0, which]:
                found[0, which] = limit
                found[1, which] = reliance
            found[2, which] = max(found[2, which], work)
            if case[m]:
                top = _branch(case, duals, int(case[m]), int(case[m + 1]), stack, top)
        if found[0, which] == -np.inf:
            break
    return found
