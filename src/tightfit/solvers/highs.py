"""HiGHS (Huangfu and Hall, 2018), for the programmes that the dense simplex cannot settle.

It drops small entries and applies absolute tolerances, so it is only given rows of unit length and
limits scaled to about one.
"""

import numpy as np

from tightfit._utils.arrays import Floats

_OPTIONS = {
    "output_flag": False,
    "presolve": "off",  # it may call an unbounded problem infeasible
    "solver": "simplex",  # the proof needs a basis
    "small_matrix_value": 1e-12,  # the least that HiGHS accepts
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-10,
}
_ITERATIONS_PER_ROW = 100  # far more than a solution takes, so that cycling ends


def maximise_with_highs(rows: Floats, low: Floats, high: Floats, goal: Floats) -> tuple[Floats, Floats] | None:
    """The best vertex of low <= rows @ x <= high and a multiplier for each row, or None if there is none."""
    import highspy

    count, size = rows.shape
    solver = highspy.Highs()
    for name, value in _OPTIONS.items():
        solver.setOptionValue(name, value)
    solver.setOptionValue("simplex_iteration_limit", _ITERATIONS_PER_ROW * (count + size))

    columns = np.arange(size, dtype=np.int32)
    row_starts = np.arange(0, rows.size, size, dtype=np.int32)
    solver.addVars(size, np.full(size, -np.inf), np.full(size, np.inf))
    solver.changeColsCost(size, columns, -goal)
    solver.addRows(count, low, high, rows.size, row_starts, np.tile(columns, count), rows.ravel())
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = solver.getSolution()
    return np.array(solution.col_value), -np.array(solution.row_dual)
