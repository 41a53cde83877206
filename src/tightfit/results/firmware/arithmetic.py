"""An expression as C statements in one precision, and a bound on how far their result is from its exact value."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats, down, up
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Schedule, Step, apply, named
from tightfit.expressions.operations import OPERATIONS, SPELLINGS
from tightfit.expressions.program import Program

#: The functions of math.h are taken to be right to so many units in the last place. IEEE 754 has the rest to a half.
LIBRARY_ULPS = 4

#: The operations that give an exact result, and those that round once. `{f}` is the suffix of math.h's functions.
_EXACT = {
    "negative": "-{0}",
    "abs": "fabs{f}({0})",
    "min": "fmin{f}({0}, {1})",
    "max": "fmax{f}({0}, {1})",
    "floor": "floor{f}({0})",
    "round": "rint{f}({0})",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : 0",
    "less": "{0} < {1} ? 1 : 0",
    "less_equal": "{0} <= {1} ? 1 : 0",
    "equal": "{0} == {1} ? 1 : 0",
}
_ROUNDED_ONCE = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "gate": "{0} == 0 || {1} == 0 ? 0 : {0} * {1}",
    "sqrt": "sqrt{f}({0})",
}
_LIBRARY = (
    {name: name + "{f}({0})" for name in ("exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfc")}
    | {name: name + "{f}({0})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
    | {ours: theirs + "{f}({0})" for theirs, ours in SPELLINGS.items() if ours.startswith("arc")}
    | {"power": "pow{f}({0}, {1})", "hypot": "hypot{f}({0}, {1})", "arctan2": "atan2{f}({0} + 0, {1})"}
)
_IN_C = _EXACT | _ROUNDED_ONCE | _LIBRARY


@dataclass(frozen=True)
class Precision:
    """One of C's floating types: its name, the suffix of its numbers and functions, and NumPy's same type."""

    name: str
    suffix: str
    dtype: type[np.floating]

    @property
    def roundoff(self) -> float:
        """The largest relative error of one rounding."""
        return float(np.finfo(self.dtype).eps) / 2

    def rounding(self, size: Floats) -> Floats:
        """The largest error of one rounding of numbers up to this size, even where the smallest are flushed to 0."""
        return self.roundoff * size + float(np.finfo(self.dtype).smallest_normal)

    def nearest(self, value: Floats | float) -> Floats:
        """The nearest numbers of this type, as doubles."""
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(value, float).astype(self.dtype).astype(float)

    def outward(self, value: Floats | float, way: float) -> Floats:
        """The nearest ones that are no greater (`way` −1), or no less (1)."""
        nearest = self.nearest(value)
        with np.errstate(over="ignore", under="ignore"):
            further = np.nextafter(nearest.astype(self.dtype), self.dtype(way * np.inf))
        return np.where(way * nearest >= way * value, nearest, further)

    def literal(self, value: Floats | float) -> str:
        """The nearest number in C."""
        nearest = self.dtype(self.nearest(value))
        return str(nearest) + self.suffix if np.isfinite(nearest) else "-INFINITY" if nearest < 0 else "INFINITY"


PRECISIONS = {"double": Precision("double", "", np.float64), "single": Precision("float", "f", np.float32)}


def statements(schedule: Schedule, arguments: Mapping[str, str], precision: Precision) -> list[str]:
    """The body of a function that returns the schedule's one output. `arguments` has the C name of each input."""
    lines: list[str] = []

    def leaf(step: Step) -> str:
        if step.operation == "name":
            return arguments[str(step.leaf)]
        literal = precision.literal(_value(step))
        return f"({literal})" if literal.startswith("-") else literal

    def operate(operation: str, *operands: str) -> str:
        if operation not in _IN_C:
            raise InputError(f"The model uses {operation}, which cannot be written in C.")
        name = f"t{len(lines)}"
        lines.append(f"const {precision.name} {name} = {_IN_C[operation].format(*operands, f=precision.suffix)};")
        return name

    [result] = schedule.run(leaf, operate)
    used = {step.leaf for step in schedule.steps if step.operation == "name"}
    unused = [f"(void){argument};" for name, argument in arguments.items() if name not in used]
    return [*unused, *lines, f"return {result};"]


def exact_values(schedule: Schedule, inputs: Mapping[str, Floats]) -> Floats:
    """The output in doubles, which `rounding_bound` also covers."""

    def leaf(step: Step) -> Floats:
        return inputs[str(step.leaf)] if step.operation == "name" else np.array(_value(step))

    with np.errstate(all="ignore"):
        [values] = schedule.run(leaf, lambda operation, *operands: OPERATIONS[operation].values(*operands))
    return np.broadcast_arrays(values, *inputs.values())[0]


class RoundedRange(NamedTuple):
    """On each of some boxes: limits on both the exact and the computed value, and on the distance between them."""

    lower: Floats
    upper: Floats
    error: Floats

    @property
    def size(self) -> Floats:
        """The largest magnitude."""
        return np.maximum(-self.lower, self.upper)


def rounding_bound(schedule: Schedule, inputs: Mapping[str, RoundedRange], precision: Precision) -> RoundedRange:
    """That of the output, on boxes of the inputs.

    Each operation passes on its operands' errors times its largest slopes, by the mean value theorem. Where it may jump
    or is infinitely steep, the error is still no more than its whole range on the box.
    """

    def leaf(step: Step) -> RoundedRange:
        if step.operation == "name":
            return inputs[str(step.leaf)]
        value = np.array(_value(step))
        is_exact = float(precision.nearest(value)) == step.leaf
        error = np.array(0.0) if is_exact else precision.rounding(np.abs(value))
        return _within_type(value, value, error, precision)

    def operate(operation: str, *operands: RoundedRange) -> RoundedRange:
        sides = np.broadcast_arrays(*(side for operand in operands for side in operand))
        lower, upper, errors = (np.stack(sides[k::3], axis=-1) for k in range(3))
        ranges = _program(operation, len(operands)).enclose(lower, upper)
        low, high = ranges.lower[..., 0], ranges.upper[..., 0]
        steepest = np.maximum(-ranges.slope_lower, ranges.slope_upper)[..., 0, :]
        with np.errstate(invalid="ignore"):
            passed_on = np.where(errors > 0, steepest * errors, 0.0).sum(axis=-1)
            passed_on = np.fmin(np.where(ranges.continuous[..., 0], passed_on, np.inf), high - low)
        passed_on = np.where(errors.any(axis=-1), passed_on, 0.0)
        if operation in _EXACT:
            return RoundedRange(low, high, passed_on)
        roundings = 1 if operation in _ROUNDED_ONCE else 2 * LIBRARY_ULPS
        own = roundings * precision.rounding(np.maximum(-low, high))
        rounded = _within_type(low, high, own, precision)
        return rounded._replace(error=up(passed_on + own))

    return schedule.run(leaf, operate)[0]


def _within_type(lower: Floats, upper: Floats, error: Floats, precision: Precision) -> RoundedRange:
    """A range, widened by the error of its rounding. That does not take a result across zero."""
    size = np.maximum(-lower, upper)
    if (np.isfinite(size) & ~np.isfinite(precision.nearest(size))).any():
        raise InputError(f"The model's numbers are too large for C's {precision.name}. Use double, or other units.")
    with np.errstate(invalid="ignore"):
        low = np.where(error > 0, down(lower - error), lower)
        high = np.where(error > 0, up(upper + error), upper)
    return RoundedRange(np.where(lower >= 0, low.clip(0), low), np.where(upper <= 0, high.clip(None, 0), high), error)


@cache
def _program(operation: str, count: int) -> Program:
    names = ["x", "y"][:count]
    return Program([Expression(operation, apply(operation, *map(named, names)))], names)


def _value(step: Step) -> float:
    assert isinstance(step.leaf, Fraction | float)
    return float(step.leaf)
