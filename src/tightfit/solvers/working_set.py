"""Constraint generation: the simplex runs on a few rows, and a row joins them when some vertex breaks it."""

import numpy as np

from tightfit._kernels.simplex import FEASIBLE
from tightfit._utils.arrays import Bools, Floats, Ints, row_lengths
from tightfit._utils.threads import slices
from tightfit.solvers.optima import Optima
from tightfit.solvers.simplex_runs import MANY_UNKNOWNS, REACH, SimplexRuns

# About four rows for each parameter are facets, so the work starts from a few more than that.
_FIRST_ROWS_PER_PARAMETER = 6
_JOINING_ROWS_PER_PARAMETER = 4
_SPARE_ROWS = 16
_ROWS_NOT_WORTH_SIFTING = 64
_OPERATIONS_NOT_WORTH_SIFTING = 200_000  # which take the kernel about as long as one round of sifting takes Python
_FIRST_ROWS_OF_MANY = 8  # with many unknowns, a row that joins later costs more than a few spare ones

# Rows are tested against the vertices in blocks that stay in the processor's cache.
_NUMBERS_IN_BLOCK = 2**16
_FEWEST_ROWS_IN_BLOCK = 64


class WorkingSet:
    """The rows of low <= rows @ u <= high that the simplex sees. The rows have unit length.

    Args:
        rows: all the rows.
        low: their lower limits.
        high: their upper limits.
        likely: the rows to start from. The default is those nearest to the origin.
        goal_count: how many programmes there will be.

    Attributes:
        reach: a guess at the distance of the farthest vertex.
    """

    def __init__(self, rows: Floats, low: Floats, high: Floats, likely: Ints | None, goal_count: int) -> None:
        self._rows = rows
        self._low = low
        self._high = high
        self._distances = np.minimum(high, -low)  # negative if the origin breaks the row
        self._members = self._first_members(likely, goal_count)
        nearest = np.sort(np.abs(self._distances[self._members]))[: 2 * rows.shape[1]]
        self._unit = float(nearest[nearest < np.inf].max(initial=0.0)) or 1.0
        self.reach = REACH * self._unit

    def _first_members(self, likely: Ints | None, goal_count: int) -> Ints:
        count, size = self._rows.shape
        per_parameter = _FIRST_ROWS_PER_PARAMETER if size < MANY_UNKNOWNS else _FIRST_ROWS_OF_MANY
        operations = goal_count * size * self._rows.size
        if count <= per_parameter * size + _ROWS_NOT_WORTH_SIFTING or operations < _OPERATIONS_NOT_WORTH_SIFTING:
            return np.arange(count)
        if likely is not None:
            return likely
        wanted = per_parameter * size + _SPARE_ROWS
        return np.sort(np.argpartition(self._distances, wanted)[:wanted])

    def maximise(self, goals: Floats) -> Optima:
        """The simplex's answers, not yet checked, for goals of unit length."""
        count, size = goals.shape
        found = Optima(np.zeros(goals.shape), np.full(goals.shape, -1), np.zeros(goals.shape), np.zeros(count, bool))
        unsettled = np.arange(count)
        self._runs(goals, found).begin()
        while len(self._members) < len(self._rows):
            unsettled = unsettled[self._admit_broken_rows(found.vertices[unsettled])]
            if not len(unsettled):
                break
            self._runs(goals, found).resume(unsettled)

        real = found.bases >= size  # the kernel's first rows are the coordinates, which have no limits
        bases = self._members[np.where(real, found.bases - size, 0)]
        return Optima(found.vertices, bases, np.where(real, found.duals, 0.0), found.solved)

    def _runs(self, goals: Floats, found: Optima) -> SimplexRuns:
        members = self._members
        return SimplexRuns(self._rows[members], self._low[members], self._high[members], self._unit, goals, found)

    def _admit_broken_rows(self, vertices: Floats) -> Bools:
        """Add the rows that the vertices break most, and say which vertices break any."""
        vertices = np.where(np.isfinite(vertices), vertices, 0.0)
        lengths = row_lengths(vertices)
        within_reach = self._distances < lengths.max()
        within_reach[self._members] = False
        candidates = np.flatnonzero(within_reach)

        worst = np.empty(len(candidates))
        breaking = np.zeros(len(vertices), bool)
        for part in slices(len(candidates), max(_FEWEST_ROWS_IN_BLOCK, _NUMBERS_IN_BLOCK // len(vertices))):
            index = candidates[part]
            values = vertices @ self._rows[index].T
            excess = np.maximum(values - self._high[index], self._low[index] - values)
            excess -= FEASIBLE * lengths[:, None]
            worst[part] = excess.max(axis=0)
            breaking |= excess.max(axis=1) > 0

        self._admit(candidates[worst > 0], worst[worst > 0])
        return breaking

    def _admit(self, broken: Ints, excess: Floats) -> None:
        """Add broken rows. If there are many, take those that cut off the largest share of the way to a vertex."""
        most = max(_JOINING_ROWS_PER_PARAMETER * self._rows.shape[1] + _SPARE_ROWS, len(self._members) // 2)
        if len(broken) > most:
            share = excess / (excess + np.maximum(self._distances[broken], 0.0))
            broken = broken[np.lexsort((-excess, -share))[:most]]
        self._members = np.concatenate([self._members, broken])
