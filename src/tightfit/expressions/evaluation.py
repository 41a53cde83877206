"""Expressions on the columns of a table, each in its own type.

Integers and times stay exact through sums and differences. Everything else becomes doubles, with a bound on the error
that their storage and the arithmetic may have brought.
"""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import pandas as pd

from tightfit.errors import InputError
from tightfit.expressions import approximate, exact
from tightfit.expressions.approximate import HALF_ULP, Approximate
from tightfit.expressions.comparisons import Labels, Value, as_doubles, compared
from tightfit.expressions.exact import Exact, Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Step
from tightfit.expressions.operations import COMPARISONS


class Scope:
    """What the names in an expression stand for.

    Args:
        frame: the columns.
        origins: for each column of timestamps, the one that counts as 0 seconds.
        constants: further names, each for one exact number.

    >>> import pandas as pd
    >>> from tightfit.expressions.evaluation import Scope
    >>> from tightfit.expressions.expression import Expression
    >>> frame = pd.DataFrame({"ref": [1_800_000_000_000_000_000], "dut": [1_800_000_000_000_000_037]})
    >>> Scope(frame, {}).doubles(Expression.parse("dut - ref")).values
    array([37.])
    """

    def __init__(
        self, frame: pd.DataFrame, origins: Mapping[str, Time], constants: Mapping[str, float] | None = None
    ) -> None:
        self.frame = frame
        self.origins = origins
        self.constants = {} if constants is None else constants
        self._columns: dict[str, Value] = {}

    def value(self, expression: Expression) -> Value:
        """An expression in the type that keeps most of it. It has one number only if it uses no column."""
        with np.errstate(all="ignore"):
            return expression.schedule.run(self._leaf, self._operate)[0]

    def doubles(self, expression: Expression) -> Approximate:
        """An expression as a double for each row. It is NaN where the expression is undefined."""
        result = as_doubles(_numeric(self.value(expression)))
        if len(result.values) == len(self.frame):
            return result
        return result.indexed(np.zeros(len(self.frame), int))

    def origin(self, name: str, column: pd.Series) -> Time:
        """The time that counts as 0 seconds in a column of times."""
        origin = self.origins.get(name)
        if origin is None or isinstance(origin, pd.Timestamp) != (column.dtype.kind == "M"):
            raise InputError(f"{name!r} holds {column.dtype} here, which is not what it held in the fitted data.")
        return origin

    def comparison(self, operation: str, first: Value, second: Value) -> Exact:
        """1 where it holds, 0 where it does not, and blank where a side is."""
        holds, blank = compared(operation, first, second)
        return Exact(holds.astype(np.int64), blank=blank)

    def _leaf(self, step: Step) -> Value:
        if isinstance(step.leaf, Fraction):
            return Exact.constant(step.leaf)
        if isinstance(step.leaf, float):
            return Approximate(np.array([step.leaf]), HALF_ULP)
        name = str(step.leaf)
        if step.operation == "text":
            return name
        if name in self.constants:
            return Exact.constant(Fraction(self.constants[name]))
        if name not in self._columns:
            self._columns[name] = self._column(name, self.frame[name])
        return self._columns[name]

    def _column(self, name: str, column: pd.Series) -> Value:
        kind = column.dtype.kind
        if kind in "mM":
            return Exact.seconds(column, self.origin(name, column))
        if kind not in "biuf":
            return Labels(name, column)
        if not isinstance(column.dtype, np.dtype):  # pandas' own types, which may have blanks
            dtype = column.dtype.numpy_dtype if kind == "f" or not column.hasnans else float
            column = column.astype(dtype)
        values = column.to_numpy()
        return Approximate.stored(values) if values.dtype.kind == "f" else Exact(values)

    def _operate(self, operation: str, *operands: Value) -> Value:
        if operation in COMPARISONS:
            return self.comparison(operation, *operands)
        numbers = [_numeric(operand) for operand in operands]
        whole = [number for number in numbers if isinstance(number, Exact)]
        result = exact.operate(operation, *whole) if len(whole) == len(numbers) else None
        return result or approximate.operate(operation, *map(as_doubles, numbers))


def _numeric(value: Value) -> Exact | Approximate:
    assert not isinstance(value, str), "the reader allows text only in comparisons"
    return value.numbers() if isinstance(value, Labels) else value
