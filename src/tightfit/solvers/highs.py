"""HiGHS, for the programmes that the dense simplex cannot settle.

It drops small entries and applies absolute tolerances, so it is only given rows of unit length and
limits scaled to about one.
"""

import numpy as np

from tightfit._utils.arrays import Floats


def maximise_with_highs(rows: Floats, low: Floats, high: Floats, goal: Floats) -> tuple[Floats, Floats] | None:
    """The best vertex of low <= rows @ x <= high and a multiplier for each row, or None if there is none."""
    import highspy

    m, n = rows.shape
    solver = highspy.Highs()
    options = {
        "output_flag": False,
        "presolve": "off",  # it may call an unbounded problem infeasible
        "solver": "simplex",
        "small_matrix_value": 1e-12,
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-10,
        "simplex_iteration_limit": 100 * (m + n),
    }
    for name, value in options.items():
        solver.setOptionValue(name, value)
    solver.addVars(n, np.full(n, -np.inf), np.full(n, np.inf))
    solver.changeColsCost(n, np.arange(n, dtype=np.int32), -goal)
    starts, columns = np.arange(0, m * n, n, dtype=np.int32), np.tile(np.arange(n, dtype=np.int32), m)
    solver.addRows(m, low, high, m * n, starts, columns, rows.ravel())
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = solver.getSolution()
    return np.array(solution.col_value), -np.array(solution.row_dual)
