"""A model of one column as a curve, so that many rows can take their limits from a grid."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit.estimation.bands.curves import FittedCurve, OnCurve
from tightfit.estimation.bands.quantities import Quantities
from tightfit.expressions.curve import Curve
from tightfit.posteriors.posterior import Posterior
from tightfit.tables.times import is_time, seconds_since

#: A Python function acts on each row by itself if the order and the company of the rows change it by less than this.
POINTWISE_TOLERANCE = 1e-12


class TableCurve(FittedCurve):
    """The curve of a table's model. Times count as seconds from their origin.

    Args:
        posterior, params, expression: as for `FittedCurve`.
        axis: the fitted values of the input.
        origin: the time that counts as 0, if the input holds times.
        at, defined: the model's own methods.
    """

    def __init__(
        self,
        posterior: Posterior,
        params: Floats,
        expression: Curve | None,
        axis: pd.Series,
        origin: pd.Timestamp | pd.Timedelta | None,
        at: Callable[[pd.DataFrame, Floats], Quantities],
        defined: Callable[[pd.DataFrame, Floats], Bools],
    ) -> None:
        self.name = axis.name
        self.origin = origin
        self._at = at
        self._defined = defined
        super().__init__(posterior, params, self.numbers(axis), expression)

    def numbers(self, column: pd.Series) -> Floats:
        """A column of the input, as doubles."""
        if is_time(column):
            return seconds_since(column, self.origin)
        return column.to_numpy(float)

    def at(self, inputs: Floats) -> Quantities:
        return self._at(self._frame(inputs), self.params)

    def defined(self, inputs: Floats) -> Bools:
        defined = np.abs(inputs) <= checks.MAX_MAGNITUDE
        if defined.any():
            defined[defined] = self._defined(self._frame(inputs[defined]), self.params)
        return defined

    def _frame(self, inputs: Floats) -> pd.DataFrame:
        return pd.DataFrame({self.name: inputs}, copy=False)

    @cached_property
    def acts_row_by_row(self) -> bool:
        """Whether a row's value depends on its own input alone. A Python function may integrate along its rows."""
        inputs = self.frame_inputs
        whole = self.at(inputs)
        values = whole.at(self.params)
        tolerance = POINTWISE_TOLERANCE * np.abs(values).max()
        try:
            return bool(np.abs(self.at(inputs[::-2]).at(self.params) - values[::-2]).max() <= tolerance)
        except Exception:  # whatever a function that needs rising inputs raises
            return False

    def points(self, frame: pd.DataFrame, quantities: Quantities, inputs: Floats | None = None) -> Quantities:
        """The model's quantities at the rows of a frame, as points of this curve if a grid can serve them.

        `inputs` are the frame's, if they are at hand as doubles.
        """
        if quantities.target is None and self.expression is None and not self.acts_row_by_row:
            return quantities
        keys = inputs
        if inputs is None or keys is None:
            column = frame[self.name]
            keys = column.array.asi8 if is_time(column) else column.to_numpy()
            inputs = self.numbers(column)
        return OnCurve(self, quantities, inputs, keys, lambda rows: self._at(frame.iloc[rows], self.params))
