"""Comparing columns of any type with each other, with numbers and with quoted text."""

import operator
import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools
from tightfit.errors import InputError
from tightfit.expressions import exact
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.exact import Exact
from tightfit.expressions.syntax import shortened

_OPERATORS = {"less": operator.lt, "less_equal": operator.le, "equal": operator.eq}
#: Other forms leave open which is the day, or mean the present moment.
_ISO_DATE = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True)
class Labels:
    """A column of words or categories."""

    name: str
    cells: pd.Series

    def numbers(self) -> Exact | Approximate:
        """The labels as numbers, if they all are."""
        numbers = pd.to_numeric(self.cells.astype(object), errors="coerce")
        words = self.cells[numbers.isna() & self.cells.notna()]
        if len(words) or numbers.dtype.kind not in "biuf":
            example = shortened(str((words if len(words) else self.cells).iloc[0]))
            raise InputError(
                f"{self.name!r} is used as a number, but holds {example}. Take any unit out of its cells, or if they "
                "are labels, compare them with text in quotes."
            )
        if isinstance(self.cells.dtype, pd.CategoricalDtype) and self.cells.dtype.categories.dtype.kind == "f":
            return Approximate.stored(np.asarray(self.cells))  # as objects they would pass for doubles
        if numbers.dtype.kind == "f":
            return Approximate.stored(self.cells.astype(object).where(numbers.notna()).to_numpy(float))
        return Exact(numbers.to_numpy())


Value = Exact | Approximate | Labels | str


def as_doubles(value: Exact | Approximate) -> Approximate:
    """Numbers as doubles, with their rounding error."""
    return value.approximate() if isinstance(value, Exact) else value


def compared(operation: str, first: Value, second: Value) -> tuple[Bools, Bools | None]:
    """Where a comparison holds, and where a side is blank or undefined, if anywhere. It does not hold there."""
    compare = _OPERATORS[operation]
    if isinstance(first, Labels | str) and isinstance(second, Labels | str):
        return _compared_words(compare, first, second)
    left = _number(first, second)
    right = _number(second, first)
    difference = None
    if isinstance(left, Exact) and isinstance(right, Exact):
        difference = exact.operate("subtract", left, right)
    if difference is not None:
        holds = compare(difference.counts, 0).astype(bool)
        return holds if difference.blank is None else holds & ~difference.blank, difference.blank
    return _compared_doubles(compare, as_doubles(left), as_doubles(right))


def _compared_doubles(compare: Any, left: Approximate, right: Approximate) -> tuple[Bools, Bools | None]:
    values = left.values
    if left.is_narrow or right.is_narrow:
        # A float32 0.2 is 0.2, although as a double it is larger.
        is_same = np.abs(left.values - right.values) < left.error + right.error
        values = np.where(is_same, right.values, values)
    blank = np.isnan(left.values) | np.isnan(right.values)
    return compare(values, right.values), blank if blank.any() else None


def _compared_words(compare: Any, first: Labels | str, second: Labels | str) -> tuple[Bools, Bools | None]:
    sides = [_words(first, second), _words(second, first)]
    holds = pd.Series(compare(*sides)).fillna(False).to_numpy(bool)
    blank = np.atleast_1d(np.asarray(pd.isna(sides[0])) | np.asarray(pd.isna(sides[1])))
    return holds & ~blank, blank if blank.any() else None


def _words(side: Labels | str, other: Labels | str) -> Any:
    """Text in its composed form, as tables give it. Ordered categories keep their own order."""
    if isinstance(side, str):
        return unicodedata.normalize("NFC", side)
    cells = side.cells
    is_ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered
    if is_ordered and isinstance(other, str) and other in cells.dtype.categories:
        return cells.array
    return cells.astype("string").array


def _number(side: Value, other: Value) -> Exact | Approximate:
    """One side of a comparison of numbers or of times."""
    if isinstance(side, Labels):
        return side.numbers()
    if not isinstance(side, str):
        return side
    origin = other.origin if isinstance(other, Exact) else None
    if origin is not None:
        return Exact.seconds(pd.Series([_time(side, origin)]), origin)
    if re.fullmatch(r"[-+]?[0-9]{1,40}(\.[0-9]{0,40})?", side):
        return Exact.constant(Fraction(side))
    raise InputError(f"Numbers cannot be compared with the text {shortened(side)}.")


def _time(text: str, origin: exact.Time) -> exact.Time:
    """A time like the origin. A timestamp with no zone is in the column's."""
    is_instant = isinstance(origin, pd.Timestamp)
    try:
        if is_instant and _ISO_DATE.match(text):
            time = pd.Timestamp(text)
            return time if time.tz else time.tz_localize(origin.tz)
        if not is_instant and not text.isdigit() and pd.notna(duration := pd.Timedelta(text)):
            return duration
    except Exception:  # pandas and its time zone libraries have many kinds of error
        pass
    example = "'2026-03-01 12:00'" if is_instant else "'00:05:00', or a number of seconds"
    raise InputError(f"{shortened(text)} is not a time such as {example}.")
