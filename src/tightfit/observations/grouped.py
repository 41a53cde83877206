"""A model in which some parameters have a value for each group of rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.expressions.curve import Curve
from tightfit.expressions.derivatives import depending_on, gradient
from tightfit.observations.forward import BLOCK_NUMBERS, CurveAtRows, Forward
from tightfit.observations.parameters import Parameters

#: A block has the numbers of at most so many ordinary ones, since every parameter's derivative may be held for all.
MOST_BLOCKS_JOINED = 8


@dataclass(frozen=True)
class GroupCell:
    """The `rows` that use the same parameters, and the `positions` of those, in the expression's order."""

    rows: Ints
    positions: Ints

    def parameters(self, whole: Parameters) -> Parameters:
        """What is known of its parameters. A constraint that has any others is left out."""
        positions = self.positions
        constraints = whole.constraints[
            np.flatnonzero(~np.delete(whole.constraints.rows, positions, axis=1).any(axis=1))
        ]
        names = tuple(whole.names[j] for j in positions)
        own = Parameters.within(
            names, whole.bounds[:, positions], constraints.with_rows(constraints.rows[:, positions])
        )
        return replace(own, start=whole.start[positions])


class GroupedCurve(Forward):
    """In row i, parameter j of the `curve` is the one at positions[i, j] of all the parameters.

    It is enclosed a cell at a time, through the `curve`. `is_grouped` marks the parameters of that which have groups.
    """

    def __init__(self, curve: Forward, positions: Ints, is_grouped: Bools) -> None:
        self.curve = curve
        self.positions = positions
        self.is_grouped = is_grouped
        self.inputs = np.hstack([curve.inputs, positions[:, is_grouped]])
        self.slope_error = curve.slope_error
        self.why_undefined = curve.why_undefined

    @property
    def why_not_enclosed(self) -> str:
        return self.curve.why_not_enclosed

    @classmethod
    def of_few(cls, model: CurveAtRows) -> "GroupedCurve":
        """An expression in all the parameters, as one cell that has only those which it uses."""
        curve = model.curve
        used = [j for j, name in enumerate(curve.parameters) if name in curve.expression.names]
        own = CurveAtRows(Curve(curve.expression, [curve.parameters[j] for j in used]), model.terms)
        return cls(own, np.tile(used, (len(model.inputs), 1)), np.zeros(len(used), bool))

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        needed = tuple(sorted({self._roles[position] for position in by if position in self._roles}))
        values, *slopes = self._slopes_by_role(params, needed)
        slope_by_role = dict(zip(needed, slopes, strict=True))
        found = [values]
        for position in by:
            role = self._roles.get(position, 0)
            found.append(np.where(self.positions[:, role] == position, slope_by_role.get(role, 0.0), 0.0))
        return found

    def _slopes_by_role(self, params: Floats, roles: tuple[int, ...]) -> list[Floats]:
        """The values, and the derivatives by some of the curve's parameters. An expression does all cells at once."""
        if isinstance(self.curve, CurveAtRows):
            arguments = [
                params.take(column if is_grouped else column[:1], axis=1)
                for column, is_grouped in zip(self.positions.T, self.is_grouped, strict=True)
            ]
            return self.curve.curve.slopes_by_row(arguments, self.curve.inputs, roles)
        found: list[Floats] = [np.empty((len(params), len(self.inputs))) for _ in range(1 + len(roles))]
        for cell, curve in zip(self.cells, self._curves_of_cells, strict=True):
            for whole, part in zip(found, curve.slopes(params[:, cell.positions], roles), strict=True):
                whole[:, cell.rows] = part
        return found

    @cached_property
    def _curves_of_cells(self) -> list[Forward]:
        return [self.curve.of_rows(cell.rows) for cell in self.cells]

    def blocks(self, count: int) -> list[slice]:
        """Where each cell takes calls of its own, a block has enough choices to be worth them."""
        if isinstance(self.curve, CurveAtRows) or not self.cells:
            return super().blocks(count)
        numbers = BLOCK_NUMBERS * min(len(self.cells), MOST_BLOCKS_JOINED)
        return slices(count, max(1, numbers // len(self.inputs))) or [slice(0)]

    @cached_property
    def _roles(self) -> dict[int, int]:
        """For each parameter that these rows use, the one of the curve that it stands for."""
        return {position: role for role, column in enumerate(self.positions.T) for position in set(column.tolist())}

    def of_rows(self, rows: Ints | slice) -> "GroupedCurve":
        return GroupedCurve(self.curve.of_rows(rows), self.positions[rows], self.is_grouped)

    @cached_property
    def cell_of_row(self) -> Ints:  # type: ignore[override]
        return np.unique(self.positions, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def cells(self) -> list[GroupCell]:
        """Largest first."""
        members = [np.flatnonzero(self.cell_of_row == cell) for cell in range(self.cell_of_row.max(initial=-1) + 1)]
        return [GroupCell(rows, self.positions[rows[0]]) for rows in sorted(members, key=len, reverse=True)]

    @cached_property
    def common(self) -> Ints:
        """The parameters that more than one cell uses."""
        return np.flatnonzero(np.bincount(np.concatenate([cell.positions for cell in self.cells])) > 1)

    @cached_property
    def is_linear_in_groups(self) -> bool:
        """Whether it is known to be linear in the parameters that have groups, for any values of the others."""
        if not isinstance(self.curve, CurveAtRows):
            return False
        curve = self.curve.curve
        names = [name for name, is_grouped in zip(curve.parameters, self.is_grouped, strict=True) if is_grouped]
        return not any(depending_on(slope, names) for slope in gradient(curve.expression.root, names))

    @property
    def tolerated_curvature(self) -> float:  # type: ignore[override]
        """Curvature is judged over all the rows, in which that of a single cell would be diluted."""
        return Forward.tolerated_curvature / (1.0 if self.is_linear_in_groups else len(self.cells) ** 0.5)
