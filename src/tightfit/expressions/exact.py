"""Integers, times and written decimals, on which sums, differences and comparisons lose nothing."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools
from tightfit.expressions.approximate import HALF_ULP, Approximate

#: Counts below this are int64. Larger ones are Python's integers, which are slow and never overflow.
INT64_LIMIT = 2**63
#: Leaves room for sums of several 64-bit columns. An operation that could pass it is done on doubles.
EXACT_LIMIT = 2**68
#: A double holds every whole number up to this.
DOUBLE_LIMIT = 2**53
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Time: TypeAlias = pd.Timestamp | pd.Timedelta


@dataclass(frozen=True)
class Exact:
    """The rational numbers counts / denominator. A constant is an array of one.

    Attributes:
        blank: where a number is missing, if anywhere.
        origin: for times, the one that counts as 0 seconds: a timestamp, or for durations, a duration of 0.
    """

    counts: np.ndarray
    denominator: int = 1
    blank: Bools | None = None
    origin: Time | None = None

    @classmethod
    def constant(cls, value: Fraction) -> Self:
        """One number for every row."""
        return cls(np.array([value.numerator], object), value.denominator)

    @classmethod
    def seconds(cls, times: pd.Series, origin: Time) -> "Exact":
        """A column of timestamps or durations as seconds from `origin`. A timestamp with no zone counts as UTC."""
        if isinstance(times.dtype, pd.ArrowDtype):
            times = pd.Series(times.array.__arrow_array__().to_pandas(date_as_object=False))
        blank = times.isna().to_numpy()
        ticks = cls(np.where(blank, 0, times.array.asi8), _TICKS_A_SECOND[times.dt.unit])
        offset = cls.constant(Fraction(int(origin.asm8.view("i8")), _TICKS_A_SECOND[origin.unit]))
        denominator = math.lcm(ticks.denominator, offset.denominator)
        counts, start = _over(denominator, ticks, offset)
        return cls(counts - start, denominator, blank if blank.any() else None, origin)

    @cached_property
    def size(self) -> int:
        """The largest magnitude of a count."""
        return max(int(self.counts.max(initial=0)), -int(self.counts.min(initial=0)))

    @property
    def is_instant(self) -> bool:
        """Whether these are timestamps, and not durations or plain numbers."""
        return isinstance(self.origin, pd.Timestamp)

    def as_constant(self) -> Fraction | None:
        """The number, if there is just one."""
        if len(self.counts) != 1 or self.blank is not None:
            return None
        return Fraction(int(self.counts[0]), self.denominator)

    def held(self, size: int) -> np.ndarray:
        """The counts, in a type that holds results up to this size."""
        return self.counts.astype(np.int64 if max(size, self.size) < INT64_LIMIT else object, copy=False)

    def approximate(self) -> Approximate:
        """The nearest doubles."""
        constant = self.as_constant()
        if constant is not None:
            return Approximate(np.array([float(constant)]), 0.0 if float(constant) == constant else HALF_ULP)
        values = self.counts.astype(float)
        roundings = int(self.size > DOUBLE_LIMIT)
        if self.denominator > 1:
            values /= float(self.denominator)
            roundings += 1 + int(self.denominator > DOUBLE_LIMIT)
        if self.blank is not None:
            values = np.where(self.blank, np.nan, values)
        return Approximate(values, roundings * HALF_ULP)


def _total_size(denominator: int, *numbers: Exact) -> int:
    """A limit on the counts of their sum, over a common denominator."""
    return sum(max(number.size, 1) * (denominator // number.denominator) for number in numbers)


def _over(denominator: int, *numbers: Exact) -> list[np.ndarray]:
    """Their counts over a common denominator, in a type that holds their sum."""
    size = _total_size(denominator, *numbers)
    return [number.held(size) * (denominator // number.denominator) for number in numbers]


def _either_blank(first: Exact, second: Exact) -> Bools | None:
    """Where a result of the two is missing."""
    if first.blank is None or second.blank is None:
        return second.blank if first.blank is None else first.blank
    return first.blank | second.blank


def operate(operation: str, *operands: Exact) -> Exact | None:
    """The result of an elementary operation, or None if it must be found on doubles."""
    first, last = operands[0], operands[-1]
    if operation in ("add", "subtract", "min", "max"):
        return _combined(operation, first, last)
    if operation == "multiply" or (operation == "gate" and _either_blank(first, last) is None):
        return _product(first, last)
    if operation == "divide" and (divisor := last.as_constant()):
        return _product(first, Exact.constant(1 / divisor))
    if operation == "power":
        return _power(first, last.as_constant())
    if operation in ("negative", "abs"):
        origin = None if first.is_instant else first.origin
        return Exact(getattr(np, operation)(first.held(0)), first.denominator, first.blank, origin)
    if operation == "floor":
        return Exact(first.held(first.denominator) // first.denominator, 1, first.blank)
    return None


def _combined(operation: str, first: Exact, second: Exact) -> Exact | None:
    denominator = math.lcm(first.denominator, second.denominator)
    if max(_total_size(denominator, first, second), denominator) > EXACT_LIMIT:
        return None
    counts = _over(denominator, first, second)
    combine: Any = {"add": np.add, "subtract": np.subtract, "min": np.minimum, "max": np.maximum}[operation]
    if operation == "subtract" and second.is_instant:
        origin = pd.Timedelta(0) if first.is_instant else None
    else:
        origin = second.origin if second.is_instant or first.origin is None else first.origin
    return Exact(combine(*counts), denominator, _either_blank(first, second), origin)


def _product(first: Exact, second: Exact) -> Exact | None:
    size = max(first.size, 1) * max(second.size, 1)
    denominator = first.denominator * second.denominator
    if max(size, denominator) > EXACT_LIMIT:
        return None
    return Exact(first.held(size) * second.held(size), denominator, _either_blank(first, second))


def _power(base: Exact, exponent: Fraction | None) -> Exact | None:
    """Exact only within 64 bits. Beyond those, doubles lose just a last place, and are far quicker."""
    if exponent is None or exponent.denominator != 1 or exponent < 1:
        return None
    if max(base.size, base.denominator).bit_length() * exponent >= INT64_LIMIT.bit_length():
        return None
    return Exact(base.held(0) ** int(exponent), base.denominator ** int(exponent), base.blank)
