"""Values, derivatives and intervals of several expressions at once, on doubles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tightfit._kernels import interval_rules, intervals
from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Schedule, Step
from tightfit.expressions.operations import OPERATIONS


@dataclass(frozen=True)
class ProvedRanges:
    """What is proved of each expression on each box. The leading axes are those of the boxes, then the expression.

    Attributes:
        lower, upper: limits on its values, wherever it is defined.
        slope_lower, slope_upper: limits on its derivatives, wherever they exist, with a last axis for `by`.
        continuous: it is defined and has no jump on the whole box, so the mean value theorem holds with those
            slopes. Kinks, as in abs and max, do no harm.
        undefined: it is defined nowhere on the box. Its limits are then infinite.
    """

    lower: Floats
    upper: Floats
    slope_lower: Floats
    slope_upper: Floats
    continuous: Bools
    undefined: Bools


@dataclass(frozen=True)
class Code:
    """A schedule as the kernels read it. The `constants` are intervals, and come after any columns of data."""

    rows: Ints
    outputs: Ints
    constants: Floats

    @classmethod
    def of(cls, schedule: Schedule, parameters: Sequence[str], columns: Sequence[str] = ()) -> "Code":
        """Each name in the schedule is among the parameters or the columns."""
        rows = []
        constants: list[tuple[float, float]] = []
        for operation, operands, leaf in schedule.steps:
            if operands:
                rows.append((interval_rules.OPERATIONS.index(operation), operands[0], operands[-1]))
            elif isinstance(leaf, Fraction | float):
                rows.append((interval_rules.COLUMN, len(columns) + len(constants), 0))
                constants.append(_enclosed(leaf))
            elif leaf in parameters:
                rows.append((interval_rules.PARAMETER, parameters.index(leaf), 0))
            else:
                rows.append((interval_rules.COLUMN, columns.index(leaf), 0))
        return cls(
            np.array(rows, np.int64).reshape(-1, 3),
            np.array(schedule.outputs, np.int64),
            np.reshape(constants, (-1, 2)),
        )

    def ranges(self, boxes: Floats) -> Floats:
        """The lower end, the upper end and the state of each output on each box, for code without columns."""
        ranges = np.empty((len(boxes), len(self.outputs), 3))
        intervals.enclose(self.rows, self.outputs, self.constants, boxes, ranges)
        return ranges


def _enclosed(value: Fraction | float) -> tuple[float, float]:
    nearest = float(value)
    if isinstance(value, Fraction) and nearest == value:
        return nearest, nearest
    return math.nextafter(nearest, -math.inf), math.nextafter(nearest, math.inf)


def evaluated(schedule: Schedule, given: Mapping[str, ArrayLike]) -> list[Floats]:
    """The outputs of a schedule, from a number or an array for each name."""

    def leaf(step: Step) -> Floats:
        return np.asarray(given[str(step.leaf)] if step.operation == "name" else step.leaf, float)

    with np.errstate(all="ignore"):
        return schedule.run(leaf, lambda operation, *operands: OPERATIONS[operation].values(*operands))


class Program:
    """Expressions as functions of named arguments.

    Args:
        expressions: one for each output.
        names: the arguments, in order. They must include every name that the expressions use.
        by: the names to take derivatives by; all of them by default.

    >>> from tightfit.expressions.expression import Expression
    >>> from tightfit.expressions.program import Program
    >>> program = Program([Expression.parse("a * t**2"), Expression.parse("max(a, t)")], ["a", "t"], by=["a"])
    >>> program.values([2.0, [1.0, 3.0]]).tolist()
    [[2.0, 2.0], [18.0, 3.0]]
    >>> program.jacobian([2.0, 3.0]).tolist()
    [[9.0], [0.0]]
    >>> program.enclose([1.0, 2.0], [2.0, 3.0]).upper.round(9).tolist()
    [18.0, 3.0]
    """

    def __init__(
        self, expressions: Sequence[Expression], names: Sequence[str], by: Sequence[str] | None = None
    ) -> None:
        self.expressions = tuple(expressions)
        self.names = tuple(names)
        self.by = self.names if by is None else tuple(by)
        for expression in expressions:
            unknown = [name for name in expression.names if name not in self.names]
            if unknown:
                raise InputError(f"{expression} uses {checks.listed(unknown)}; the names are {checks.listed(names)}.")
            if expression.has_text:
                raise InputError(f"{expression} has quoted text, where only numbers can be used.")

    @cached_property
    def value_schedule(self) -> Schedule:
        """The steps for the values alone."""
        return Schedule([expression.root for expression in self.expressions])

    @cached_property
    def slope_schedule(self) -> Schedule:
        """The steps for the values, and then for the derivatives of one expression after another."""
        roots = [expression.root for expression in self.expressions]
        return Schedule(roots + [slope for root in roots for slope in gradient(root, self.by)])

    @cached_property
    def code(self) -> Code:
        """`slope_schedule` for the kernels, with every name as a parameter."""
        return Code.of(self.slope_schedule, self.names)

    def run(self, schedule: Schedule, arguments: Sequence[ArrayLike] | Floats) -> list[Floats]:
        """The outputs of either schedule. Each has only the axes that it depends on, and may be an argument itself."""
        return evaluated(schedule, dict(zip(self.names, arguments, strict=True)))

    def values(self, arguments: Sequence[ArrayLike] | Floats) -> Floats:
        """The values, along a last axis. They are NaN where an expression is undefined.

        Args:
            arguments: a number or an array for each name. They broadcast against each other.
        """
        return _stacked(self.run(self.value_schedule, arguments), arguments)

    def jacobian(self, arguments: Sequence[ArrayLike] | Floats) -> Floats:
        """The derivatives at such arguments. The last two axes are the expression and the name in `by`."""
        count = len(self.expressions)
        slopes = _stacked(self.run(self.slope_schedule, arguments)[count:], arguments)
        return slopes.reshape(*slopes.shape[:-1], count, len(self.by))

    def enclose(self, lower: ArrayLike, upper: ArrayLike) -> ProvedRanges:
        """Guaranteed limits on the values and the derivatives over boxes.

        Args:
            lower, upper: the corners of one box or of many. Their last axis has an entry for each name.
        """
        boxes = np.stack([lower, upper], axis=-2, dtype=float)
        leading = boxes.shape[:-2]
        boxes = boxes.reshape(math.prod(leading), 2, len(self.names))
        ranges = self.code.ranges(boxes)

        count = len(self.expressions)
        values = ranges[:, :count].reshape(*leading, count, 3)
        slopes = ranges[:, count:].reshape(*leading, count, len(self.by), 3)
        return ProvedRanges(
            lower=values[..., intervals.LOW],
            upper=values[..., intervals.HIGH],
            slope_lower=slopes[..., intervals.LOW],
            slope_upper=slopes[..., intervals.HIGH],
            continuous=values[..., intervals.STATE] == interval_rules.CONTINUOUS,
            undefined=values[..., intervals.STATE] == interval_rules.UNDEFINED,
        )


def _stacked(outputs: list[Floats], arguments: Sequence[ArrayLike] | Floats) -> Floats:
    """The outputs along a last axis. Each stays contiguous, which makes it quick to fill and to read."""
    stacked = np.empty((len(outputs), *np.broadcast_shapes(*map(np.shape, arguments))))
    for k, output in enumerate(outputs):
        stacked[k] = output
    return np.moveaxis(stacked, 0, -1)
