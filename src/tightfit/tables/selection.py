"""Choosing rows by a condition such as "t <= 760 and unit == 'A'"."""

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools
from tightfit.errors import InputError
from tightfit.expressions.comparisons import Value, compared
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Exact, Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.reader import Reader, is_condition
from tightfit.expressions.syntax import parsed, shortened

#: The name that stands for a row's label, which in a file is the number of its line.
ROW_LABEL = "line"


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

    def chosen(self, frame: pd.DataFrame) -> Bools:
        """Which rows meet the condition."""
        if ROW_LABEL in self._expression.names:
            frame = frame.assign(**{ROW_LABEL: frame.index.to_flat_index()})
        try:
            return np.asarray(_ConditionScope(frame, {}).doubles(self._expression).values == 1)
        except InputError as error:
            raise InputError(f"The condition {self._expression} cannot be applied. {error}") from None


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
