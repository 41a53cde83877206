"""Choosing rows by a condition such as "t <= 760 and unit == 'A'"."""

import unicodedata
from collections.abc import Hashable
from fractions import Fraction

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools
from tightfit._utils.checks import listed
from tightfit._utils.labels import folded
from tightfit.errors import InputError
from tightfit.expressions.comparisons import Value, compared
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Exact, Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.reader import Reader, is_condition
from tightfit.expressions.syntax import parsed, shortened
from tightfit.tables.cells import ROW_LABEL


class Selection:
    """A condition that has been read. A comparison with a blank cell fails, so `x == x` passes over the blanks of x.

    Attributes:
        text: as the user wrote it.
        columns: the names that it uses.
        worded: those that must be read as text, so that '007' stays apart from '7'.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f'where must be a condition such as "t <= 760", not {type(text).__name__}.')
        tree = parsed(text, "The condition")
        self._expression = Expression(text, Reader("The condition").read(tree))
        if not is_condition(tree) or not self._expression.names:
            raise InputError(
                f'{shortened(text)} is not true or false for each row. Write a condition such as "t <= 760".'
            )
        self.text = text
        self.columns = [name for name in self._expression.names if name != ROW_LABEL]
        self.worded = self._expression.worded
        self._unmet = _sought(self._expression)
        self._other_spellings: dict[tuple[str, Hashable], str] = {}

    def chosen(self, frame: pd.DataFrame) -> Bools:
        """Which rows meet the condition."""
        if ROW_LABEL in self._expression.names:
            frame = frame.assign(**{ROW_LABEL: frame.index.to_flat_index()})
        self._look_for_values(frame)
        try:
            return np.asarray(_ConditionScope(frame, {}).doubles(self._expression).values == 1)
        except InputError as error:
            raise InputError(f"The condition {self._expression} cannot be applied. {error}") from None

    def _look_for_values(self, frame: pd.DataFrame) -> None:
        """Strike off the labels and lines that these rows have, and remember labels that are nearly the same."""
        for name, unmet in self._unmet.items():
            if not unmet:
                continue
            column = frame[name]
            if name == ROW_LABEL:
                unmet -= set(column[column.isin(unmet)])
            elif column.dtype.kind not in "OU":  # the text stands for a number or a time
                unmet.clear()
            else:
                labels = [str(label) for label in column.dropna().unique()]
                unmet -= set(labels)
                self._remember_spellings(name, labels)

    def _remember_spellings(self, name: str, labels: list[str]) -> None:
        sought = {folded(str(value)): value for value in self._unmet[name]}
        for label in labels:
            if folded(label) in sought:
                self._other_spellings[name, sought[folded(label)]] = label

    def unmet_notes(self) -> list[str]:
        """Once every row has been seen, the labels and lines that none has. A misspelt label is an error."""
        for (name, value), label in self._other_spellings.items():
            if value in self._unmet[name]:
                raise InputError(
                    f"The condition has {shortened(str(value))}, but {name!r} spells it {shortened(label)}. "
                    "Write it as the data do."
                )
        return [
            f"The condition compares {name} with {listed([repr(value) for value in sorted(unmet, key=str)])}, "
            "which no row has."
            for name, unmet in self._unmet.items()
            if unmet
        ]


def _sought(expression: Expression) -> dict[str, set[Hashable]]:
    """By column, the labels that a condition asks for or excludes, and likewise the lines."""
    sought: dict[str, set[Hashable]] = {}
    for name, value in expression.compared_values(["equal"]):
        if isinstance(value, str) and name != ROW_LABEL:
            sought.setdefault(name, set()).add(unicodedata.normalize("NFC", value))
        elif isinstance(value, Fraction) and name == ROW_LABEL and value.denominator == 1:
            sought.setdefault(name, set()).add(int(value))
    return sought


class _ConditionScope(Scope):
    """Rows are chosen before any is the first, so timestamps have no origin that a number could count from."""

    def origin(self, name: str, column: pd.Series) -> Time:
        if column.dtype.kind == "m":
            return pd.Timedelta(0)
        return pd.Timestamp(0, unit="s", tz=getattr(column.dtype, "tz", None))

    def comparison(self, operation: str, first: Value, second: Value) -> Exact:
        sides = [side for side in (first, second) if not isinstance(side, str)]
        if len({isinstance(side, Exact) and side.is_instant for side in sides}) > 1:
            raise InputError("Compare a timestamp with another, or with a date in quotes such as '2026-03-01 12:00'.")
        return Exact(compared(operation, first, second)[0].astype(np.int64))
