"""The consistency set of a curve with a parameter for each group."""

from functools import cached_property
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.observations.forward import CurveAtRows, Forward
from tightfit.observations.grouped import GroupCell, GroupedCurve
from tightfit.posteriors.curves.minimax import conflict
from tightfit.posteriors.feasible.curve import CurveSet, enclosed
from tightfit.sets.cell_paving import CellLimits, CellPaving
from tightfit.sets.polytope import coordinates
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import box_support

#: The share of the budget for paving the cells again, when the model is to be bounded in them.
RANGES_SHARE = 0.2


class GroupedSet(CurveSet):
    """It is paved cell by cell. Each cell may have all the outliers, and each row the sum of all its limits."""

    #: There is no one paving of all the parameters.
    paving = None
    _boxes = None

    @cached_property
    def _cells(self) -> dict[bytes, CellLimits]:
        """By the positions of their parameters."""
        model = cast(GroupedCurve, self.measurement.model)
        return {cell.positions.tobytes(): self._limits_of(model, cell) for cell in model.cells}

    def _limits_of(self, model: GroupedCurve, cell: GroupCell) -> CellLimits:
        outliers = min(self.measurement.outliers, len(cell.rows))
        constraints = cell.parameters(self.measurement.parameters).constraints
        tape, limits = enclosed(model.curve.of_rows(cell.rows), self.value_limits[:, cell.rows], constraints, outliers)
        return CellLimits(tape, limits, outliers, cell.positions)

    @cached_property
    def _cover(self) -> CellPaving:
        if self.why_no_guarantee:
            return CellPaving(self._bounds[None])
        common = cast(GroupedCurve, self.measurement.model).common
        try:
            return CellPaving.searched(list(self._cells.values()), common, self._bounds, self.measurement.budget)
        except EmptySet:
            raise conflict(self.measurement, self.closest) from None

    def require_not_empty(self) -> None:
        _ = self._cover

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        axis, is_plain = coordinates(target)
        limits = self._cover.hull[:, axis]
        others = target[~is_plain]
        if len(others):
            limits[0, ~is_plain] = -np.max([box_support(-others, *box) for box in self._cover.boxes], axis=0)
            limits[1, ~is_plain] = np.max([box_support(others, *box) for box in self._cover.boxes], axis=0)
        return limits[0], limits[1]

    def ranges(self, model: Forward) -> Floats:
        if self.why_no_guarantee:
            return super().ranges(model)
        if not isinstance(model, GroupedCurve):
            model = GroupedCurve.of_few(cast(CurveAtRows, model))
        budget = RANGES_SHARE * self.measurement.budget / len(self._cells)
        ranges = np.empty((2, len(model.inputs)))
        for cell in model.cells:
            tape = model.curve.of_rows(cell.rows).enclosure()
            # Groups of two columns may meet here that met in no fitted row.
            unread = CellLimits(tape, np.outer([-1, 1], np.full(len(cell.rows), np.inf)), 0, cell.positions)
            try:
                paving = self._cells.get(cell.positions.tobytes(), unread).paving(self._cover.hull, budget)
            except EmptySet:
                raise conflict(self.measurement, self.closest) from None
            ranges[:, cell.rows] = paving.ranges(tape)
        return ranges

    def notes(self) -> list[str]:
        if self.why_no_guarantee:
            return super().notes()
        return [
            *self._unfitted_notes(),
            "The guaranteed limits were found group by group, and may be wider than need be.",
        ]
