"""Doubles with a bound on their rounding error, which each operation carries forward.

This is running error analysis; see Higham, Accuracy and Stability of Numerical Algorithms (2002), section 3.3.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._kernels import interval_rules, intervals
from tightfit._utils.arrays import EPS, Floats, down, storage_error, up
from tightfit.expressions.operations import OPERATIONS

#: The relative error of rounding to the nearest double.
HALF_ULP = EPS / 2
#: Covers the products of errors, and the rounding of the bounds themselves.
SAFETY = 1 + 2.0**-20
#: A relative error is multiplied by the exponent. Up to this one, the terms of higher order are within `SAFETY`.
MAX_PLAIN_EXPONENT = 1000


@dataclass(frozen=True)
class Approximate:
    """Numbers that are within relative · |values| + absolute of those that they stand for.

    Attributes:
        relative: one bound for all of them, which costs nothing to carry through products.
        absolute: a bound for each, if there is more than that.
        is_narrow: they come from a type with fewer digits than a double.
    """

    values: Floats
    relative: float = 0.0
    absolute: Floats | None = None
    is_narrow: bool = False

    @classmethod
    def stored(cls, values: Floats) -> Self:
        """Floats of any type, each within half its last place of the number that was meant."""
        if values.dtype.itemsize < np.dtype(float).itemsize:
            return cls(values.astype(float), absolute=storage_error(values), is_narrow=True)
        return cls(values.astype(float, copy=False), HALF_ULP)

    @property
    def error(self) -> Floats:
        """The whole bound for each number."""
        error = self.relative * np.abs(self.values) if self.relative else np.zeros(self.values.shape)
        return error if self.absolute is None else error + self.absolute

    def interval(self) -> tuple[Floats, Floats]:
        """Lower and upper limits on the numbers that were meant."""
        error = self.error
        lower = np.where(error > 0, down(self.values - error), self.values)
        upper = np.where(error > 0, up(self.values + error), self.values)
        return lower, upper

    def error_beyond(self, allowed: float) -> Floats | None:
        """The bound for each number, or None if all are within a share `allowed` of their size."""
        if self.absolute is None and self.relative <= allowed:
            return None
        error = self.error
        return None if (error <= allowed * np.abs(self.values)).all() else error

    def indexed(self, index: Any) -> Self:
        """The same for values[index]."""
        absolute = None if self.absolute is None else np.broadcast_to(self.absolute, self.values.shape)[index]
        return replace(self, values=self.values[index], absolute=absolute)


def operate(operation: str, *operands: Approximate) -> Approximate:
    """The result of an elementary operation, other than a comparison."""
    first = operands[0]
    last = operands[-1]
    is_narrow = first.is_narrow or last.is_narrow
    if operation in ("sign", "floor", "round"):
        return Approximate(OPERATIONS[operation].values(_snapped(first)))

    values = OPERATIONS[operation].values(*[operand.values for operand in operands])
    if operation in ("negative", "abs"):
        return replace(first, values=values)
    if operation in ("add", "subtract"):
        return Approximate(values, HALF_ULP, SAFETY * (first.error + last.error), is_narrow)
    if first.absolute is None and last.absolute is None:
        relative = _relative_error(operation, first, last)
        if relative is not None:
            return Approximate(values, SAFETY * relative)
    if operation == "multiply":
        error = first.error * (np.abs(last.values) + last.error) + np.abs(first.values) * last.error
        return Approximate(values, HALF_ULP, SAFETY * error, is_narrow)
    if operation == "power":
        last = _as_exponent(last, first)
    return Approximate(values, absolute=_interval_error(operation, values, first, last), is_narrow=is_narrow)


def _snapped(number: Approximate) -> Floats:
    """The argument of a function that jumps. A float32 0.7, times 10, is 7 and not just under it."""
    if not number.is_narrow:
        return number.values
    whole = np.rint(number.values)
    return np.where(np.abs(number.values - whole) < number.error, whole, number.values)


def _relative_error(operation: str, first: Approximate, last: Approximate) -> float | None:
    """Of the operations that lose no digits, on operands whose errors are relative."""
    if operation in ("multiply", "divide", "gate"):
        return first.relative + last.relative + HALF_ULP
    if operation in ("min", "max"):
        return max(first.relative, last.relative)
    if operation == "sqrt":
        return first.relative / 2 + HALF_ULP
    if operation == "power" and last.values.size == 1 and not last.relative:
        exponent = abs(last.values.item())
        own = HALF_ULP if exponent == 2 else EPS  # a square is one product, and pow is right to one last place
        return exponent * first.relative + own if exponent <= MAX_PLAIN_EXPONENT else None
    return None


def _as_exponent(exponent: Approximate, base: Approximate) -> Approximate:
    """A negative number has only whole powers, so a whole exponent of one is exact."""
    is_exact = (base.values < 0) & (exponent.values == np.rint(exponent.values))
    return Approximate(exponent.values, absolute=np.where(is_exact, 0.0, exponent.error))


def _interval_error(operation: str, values: Floats, first: Approximate, last: Approximate) -> Floats:
    """How far the operation's range on the operands' intervals reaches from its values."""
    boxes = np.empty((len(values), 2, 2))
    boxes[:, 0, 0], boxes[:, 1, 0] = first.interval()
    boxes[:, 0, 1], boxes[:, 1, 1] = boxes[:, :, 0].T if last is first else last.interval()
    leaves = [(interval_rules.PARAMETER, 0, 0), (interval_rules.PARAMETER, 1, 0)]
    code = np.array([*leaves, (interval_rules.OPERATIONS.index(operation), 0, 1)], np.int64)
    ranges = np.empty((len(values), 1, 3))
    intervals.enclose(code, np.array([2], np.int64), np.empty((0, 2)), boxes, ranges)
    return SAFETY * np.maximum(ranges[:, 0, intervals.HIGH] - values, values - ranges[:, 0, intervals.LOW])
