"""Linear programmes over rows of unit length. Each answer is checked by its dual, and HiGHS redoes the failures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints, row_lengths
from tightfit.solvers.optima import Optima, multiplier_matrix
from tightfit.solvers.working_set import WorkingSet

# An answer passes if its dual agrees to these relative errors, which are far above rounding in a round frame.
_GOAL_TOLERANCE = 1e-11
_GAP_TOLERANCE = 1e-9
_NEGLIGIBLE_DUAL = 1e-12

_HIGHS_OPTIONS = {
    "output_flag": False,
    "presolve": "off",  # it may call an unbounded problem infeasible
    "solver": "simplex",  # the proof needs a basis
    "small_matrix_value": 1e-12,  # the least that HiGHS accepts
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-10,
}
_HIGHS_ITERATIONS_PER_ROW = 100  # far more than a solution takes, so that cycling ends


@dataclass(frozen=True)
class Slabs:
    """low <= rows @ u <= high, with rows of unit length. `lengths` are what they were divided by.

    Indexing chooses rows, and `+` joins the rows of two sets.

    >>> import numpy as np
    >>> from tightfit.solvers.programmes import Slabs
    >>> square = Slabs.of(np.eye(2), -np.ones(2), np.ones(2))
    >>> square.maximise(np.array([[1.0, -2.0]])).vertices.tolist()
    [[1.0, -1.0]]
    """

    rows: Floats
    low: Floats
    high: Floats
    lengths: Floats

    @classmethod
    def of(cls, rows: Floats, low: Floats, high: Floats) -> Self:
        """Normalise the rows of low <= rows @ u <= high."""
        lengths = row_lengths(rows)
        lengths[lengths == 0] = 1.0
        with np.errstate(over="ignore"):
            return cls(np.ascontiguousarray(rows / lengths[:, None]), low / lengths, high / lengths, lengths)

    @classmethod
    def below(cls, normals: Floats, offsets: Floats) -> Self:
        """The half-spaces normals @ u <= offsets, whose normals have unit length already."""
        count = len(offsets)
        return cls(normals, np.full(count, -np.inf), offsets, np.ones(count))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Ints | Bools) -> "Slabs":
        return Slabs(self.rows[index], self.low[index], self.high[index], self.lengths[index])

    def __add__(self, other: "Slabs") -> "Slabs":
        return Slabs(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.low, other.low]),
            np.concatenate([self.high, other.high]),
            np.concatenate([self.lengths, other.lengths]),
        )

    def halfspaces(self) -> tuple[Floats, Floats, Ints]:
        """The finite sides as normals @ u <= offsets, and the row that each came from."""
        return finite_sides(self.rows, self.low, self.high)

    def maximise(self, goals: Floats, likely: Ints | None = None) -> Optima:
        """Maximise goal @ u for each goal.

        Args:
            goals: one a row.
            likely: the rows that probably decide. The default is those nearest to the origin.

        Returns:
            The optima. Their multipliers are for the rows as they were before they were normalised.
        """
        sizes = row_lengths(goals)
        goals = goals / np.where(sizes > 0, sizes, 1.0)[:, None]
        working_set = WorkingSet(self.rows, self.low, self.high, likely, len(goals))
        found = working_set.maximise(goals)
        found.solved[~self._agree(goals, found)] = False
        for index in np.flatnonzero(~found.solved):
            self._redo(goals[index], working_set.reach, found, int(index))

        usable = np.isfinite(self._sides(found)) & np.isfinite(found.duals)
        duals = np.where(usable, found.duals, 0.0) * sizes[:, None] / self.lengths[found.bases]
        return Optima(found.vertices, found.bases, duals, found.solved)

    def _sides(self, found: Optima) -> Floats:
        """The limit that each multiplier presses on."""
        return np.where(found.duals > 0, self.high[found.bases], self.low[found.bases])

    def _agree(self, goals: Floats, found: Optima) -> Bools:
        """Whether the multipliers give the goal, and bound it by the value at the vertex."""
        duals = found.duals
        with np.errstate(all="ignore"):
            used, weights = multiplier_matrix(found.bases, duals)
            unexplained = goals - weights @ self.rows[used]
            terms = np.where(np.abs(duals) > _NEGLIGIBLE_DUAL, duals * self._sides(found), 0.0)
            gap = terms.sum(axis=1) - np.einsum("ij,ij->i", goals, found.vertices)
            weight = 1 + np.abs(duals).sum(axis=1)
            gives_goal = row_lengths(unexplained) <= _GOAL_TOLERANCE * weight
            return gives_goal & (np.abs(gap) <= _GAP_TOLERANCE * weight * row_lengths(found.vertices))

    def _redo(self, goal: Floats, reach: float, found: Optima, index: int) -> None:
        """Put the answer of HiGHS in one row of `found`, if it has one. Its multipliers are refined on their rows."""
        answer = maximise_with_highs(self.rows, self.low / reach, self.high / reach, goal)
        if answer is None:
            return
        vertex, duals = answer
        basis = np.argsort(-np.abs(duals))[: len(goal)]
        used = basis[duals[basis] != 0]
        found.solved[index] = True
        found.vertices[index] = vertex * reach
        found.bases[index, : len(basis)] = basis
        found.duals[index] = 0.0
        found.duals[index, : len(used)] = np.linalg.lstsq(self.rows[used].T, goal, rcond=None)[0]


def finite_sides(rows: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Ints]:
    """low <= rows @ u <= high as normals @ u <= offsets, upper sides first, and the row that each came from."""
    upper = np.flatnonzero(high < np.inf)
    lower = np.flatnonzero(low > -np.inf)
    normals = np.concatenate([rows[upper], -rows[lower]])
    offsets = np.concatenate([high[upper], -low[lower]])
    return normals, offsets, np.concatenate([upper, lower])


def maximise_with_highs(rows: Floats, low: Floats, high: Floats, goal: Floats) -> tuple[Floats, Floats] | None:
    """The best vertex of low <= rows @ x <= high and a multiplier for each row, or None if there is none.

    HiGHS (Huangfu and Hall, 2018) takes the programmes that the dense simplex cannot settle. It drops small entries and
    applies absolute tolerances, so it is only given rows of unit length and limits scaled to about one.
    """
    import highspy

    count, size = rows.shape
    solver = highspy.Highs()
    for name, value in _HIGHS_OPTIONS.items():
        solver.setOptionValue(name, value)
    solver.setOptionValue("simplex_iteration_limit", _HIGHS_ITERATIONS_PER_ROW * (count + size))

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
