"""What goes into a header: a fit's curve as arithmetic, and a table of distances that hold its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.expressions.graph import Node, Schedule, number, rebuilt
from tightfit.expressions.polynomials import recentred
from tightfit.reporting.columns import COLUMNS
from tightfit.results.firmware import cells
from tightfit.results.firmware.arithmetic import Precision, exact_values, rounding_bound
from tightfit.results.firmware.cells import Axis, LabelAxis, NumberAxis
from tightfit.results.inversion import Inversion
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel
from tightfit.tables.times import is_time, seconds_since

#: Gives the five usual columns for readings, their rounding, and their further inputs.
Invert = Callable[[Floats, Floats, pd.DataFrame], pd.DataFrame]

#: The way that each of the four limits lies from the value.
WAYS = np.array([-1.0, 1.0, -1.0, 1.0])
#: A fit's limits at one input differ with the rows that are asked beside it, by less than this share of their width.
SCATTER = 0.01
#: A term that is not zero only in a narrow place has a fitted row there. Up to so many of those are sampled too.
MOST_FITTED_SAMPLES = 2000
#: The arithmetic must give the model's values to this share of their size.
AGREEMENT = 1e-6
#: A bisection takes this many steps more than the precision has bits, for values that are small beside the range.
SPARE_HALVINGS = 8


@dataclass(frozen=True)
class Export:
    """A curve and its limits, in one precision.

    Attributes:
        axes: the inputs. For an inverse, the first is the one that is found.
        curve: the steps that give the response, or for an inverse, the reading.
        distances: for each cell, the four limits less the value.
        slack: for an inverse, how far beyond the computed curve's end a reading may be and still be of that end.
    """

    precision: Precision
    axes: list[Axis]
    curve: Schedule
    distances: Floats
    slack: float | None = None

    @classmethod
    def forward(cls, model: TableModel, solution: Solution, precision: Precision) -> Self:
        """The model's value, with the limits of `predict`."""
        axes = _axes(model, {}, precision)
        curve = _schedule(model.fitted_expression(solution.params), model, axes)
        computed = rounding_bound(curve, cells.every_box(axes, precision), precision)
        samples = _Samples.of(model, axes)
        table = solution.each(model.quantities(samples.frame, solution.params), None)
        values = samples.values(curve, table["value"].to_numpy())
        # The values here may be off by as much as those in C, and the sum with a distance is rounded too.
        rounding = 2 * computed.error + precision.rounding(computed.size)
        return cls(precision, axes, curve, samples.distances(table, values, rounding, precision))

    @classmethod
    def inverse(cls, inversion: Inversion, invert: Invert, precision: Precision) -> Self:
        """The input behind a reading, with the limits of `inverse`."""
        model = inversion.model
        axes = _axes(model, {inversion.name: inversion.ends}, precision)
        root = model.fitted_expression(inversion.solution.params)
        if (deviation := inversion.deviation) is not None:
            root = deviation.scale.root * root + deviation.shift.root
        curve = _schedule(root, model, axes)
        computed = rounding_bound(curve, cells.every_box(axes, precision), precision)
        samples = _Samples.of(model, axes)
        readings = samples.values(curve, inversion.shown(samples.frame))

        # The bisection finds the input of a reading that is off by the curve's rounding, and by its own when stored.
        errors = 2 * computed.error + precision.rounding(computed.size)
        errors = np.broadcast_to(errors, [axis.cells for axis in axes]).copy()
        if not np.isfinite(errors).all():
            raise InputError("The model is too steep somewhere for its rounding to be limited. Narrow it with within=.")
        slack = float(errors[[0, -1]].max())
        errors[[0, -1]] += slack
        table = invert(readings, samples.of_cells(errors), samples.frame)
        if table["value"].isna().any():
            raise InputError(f"The curve turns along {inversion.name} at some other inputs. Narrow it with within=.")
        sizes = cells.every_box(axes, precision)[inversion.name].size
        last_step = (inversion.ends[1] - inversion.ends[0]) * 2.0 ** -halvings(precision)
        rounding = 4 * precision.rounding(sizes) + last_step
        distances = samples.distances(table, samples.codes[inversion.name], rounding, precision)
        return cls(precision, axes, curve, distances, slack)


def halvings(precision: Precision) -> int:
    """The steps of the bisection that inverts a curve."""
    return np.finfo(precision.dtype).nmant + SPARE_HALVINGS


@dataclass(frozen=True)
class _Samples:
    """Every combination of the axes' samples, and then fitted rows: as numbers for C, and as a frame for the model."""

    axes: list[Axis]
    codes: dict[str, Floats]
    frame: pd.DataFrame

    @classmethod
    def of(cls, model: TableModel, axes: list[Axis]) -> Self:
        fitted = model.data.frame[list(model.inputs)].drop_duplicates()
        fitted = fitted.iloc[:: 1 + len(fitted) // MOST_FITTED_SAMPLES]
        own = {axis.name: _codes(model, axis, fitted[axis.name]) for axis in axes}
        inside = np.ones(len(fitted), bool)
        for axis in axes:
            inside &= (axis.samples.min() <= own[axis.name]) & (own[axis.name] <= axis.samples.max())
        codes = {name: np.append(grid, own[name][inside]) for name, grid in cells.every_sample(axes).items()}
        return cls(axes, codes, pd.DataFrame({axis.name: axis.column(codes[axis.name]) for axis in axes}))

    @property
    def _shape(self) -> list[int]:
        return [len(axis.samples) for axis in self.axes]

    @property
    def _fitted_cells(self) -> tuple[np.ndarray, ...]:
        return tuple(axis.cell_of(self.codes[axis.name][np.prod(self._shape) :]) for axis in self.axes)

    def values(self, curve: Schedule, expected: Floats) -> Floats:
        """The curve at the samples, once it is seen to be the model."""
        values = exact_values(curve, self.codes)
        if not (np.abs(values - expected) <= AGREEMENT * np.abs(expected).max()).all():
            raise InputError(
                "The model cannot be written in C over its whole range. It is undefined somewhere, or has a spline "
                "that jumps or repeats, or a comparison with a date."
            )
        return values

    def of_cells(self, values: Floats) -> Floats:
        """For each sample, the largest value of a cell that it is in."""
        return np.append(cells.largest_at_samples(self.axes, values), values[self._fitted_cells])

    def distances(self, table: pd.DataFrame, values: Floats, rounding: Floats, precision: Precision) -> Floats:
        """For each cell, how far each limit in the table may be from the value, which has this error in C."""
        beyond = WAYS * (table[list(COLUMNS[1:])].to_numpy(float) - values[:, None])
        widths = np.where(np.isfinite(beyond), np.abs(beyond), 0.0).reshape(-1, 2, 2).sum(axis=2)
        beyond += SCATTER * widths.repeat(2, axis=1)
        count = np.prod(self._shape)
        largest = cells.largest_in_cells(self.axes, beyond[:count].reshape(*self._shape, -1)).copy()
        np.maximum.at(largest, self._fitted_cells, beyond[count:])
        largest += rounding[..., None]
        return WAYS * precision.outward(largest + 2 * precision.rounding(np.abs(largest)), 1)


def _axes(model: TableModel, first: dict[str, tuple[float, float]], precision: Precision) -> list[Axis]:
    if not model.inputs:
        raise InputError("A header needs a model with an input. The value of this one is its parameter.")
    ranges = {name: model.numeric_range(name) for name in model.ranges} | first
    count = cells.cells_of_each(len(ranges))
    return [
        NumberAxis.of(name, ranges[name], count, precision)
        if name in ranges
        else LabelAxis.of(name, model.data.frame[name], precision)
        for name in dict.fromkeys([*first, *model.inputs])
    ]


def _codes(model: TableModel, axis: Axis, column: pd.Series) -> Floats:
    if isinstance(axis, LabelAxis):
        return axis.samples[pd.Index(axis.labels).get_indexer(column)]
    return seconds_since(column, model.origins[axis.name]) if is_time(column) else column.to_numpy(float)


def _schedule(root: Node, model: TableModel, axes: list[Axis]) -> Schedule:
    """The steps for a graph, with numbers for what the model learned and for labels."""
    constants = model.scope(model.data.frame).constants
    labelled = {axis.name: axis for axis in axes if isinstance(axis, LabelAxis)}

    def in_numbers(node: Node) -> Node:
        if node.operation == "name" and node.leaf in constants:
            return number(Fraction(constants[str(node.leaf)]))
        texts = [operand for operand in node.operands if operand.operation == "text"]
        if not texts:
            return node
        axis = next(
            (labelled[str(one.leaf)] for one in node.operands if one not in texts and one.leaf in labelled), None
        )
        if axis is None or node.operation != "equal":
            raise InputError("In C, quoted text can only be tested for being the label in a column.")
        codes = axis.samples[[str(label) == texts[0].leaf for label in axis.labels]]
        if not len(codes):
            return number(0)
        return Node("equal", tuple(number(Fraction(codes[0])) if one in texts else one for one in node.operands))

    ranges = {axis.name: (axis.least, axis.greatest) for axis in axes if isinstance(axis, NumberAxis)}
    return Schedule([recentred(rebuilt(root, in_numbers), ranges)])
