"""A fit to the columns of a table. With one input it is a curve, which can be traced and inverted."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import with_errors
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.estimation.inference import Inference
from tightfit.noise import Datasheet, Noise
from tightfit.results.fit import Fit
from tightfit.results.inverse import inverse
from tightfit.results.points import Points, limits_table
from tightfit.results.settings import Settings
from tightfit.tables.source import Table
from tightfit.tables.times import is_time


class TableFit(Fit):
    """What `fit` and `curve_fit` return."""

    #: The columns that the model reads.
    _inputs: tuple[str, ...]

    def __init__(
        self, problem: Inference, model: str, settings: Settings, table: Table, y: Floats, stated: Noise
    ) -> None:
        self._data, self._y, self._stated = table, y, stated
        super().__init__(problem, model, settings)

    @abstractmethod
    def _model_at(self, frame: pd.DataFrame) -> Quantities:
        """The model at the rows of a frame."""

    @abstractmethod
    def _read(self, new: Any, noise: Noise | None, readings: bool) -> tuple[Table, Floats | None, Noise | None]:
        """New data with the columns that the noise names; and if readings are wanted, those and their noise."""

    def _points(self, new: Any, *, errors: bool = False, readings: bool = False) -> Points:
        if new is None:
            frame = self._data.frame
            return Points(self._model_at(frame), frame.index, self.problem.noise, self._y, frame)
        table, y, noise = self._read(new, self._further() if errors else None, readings)
        model = self._model_at(table.frame)
        if errors and noise is None:
            noise = self._noise_at(model.at(self._params), table.frame, model)
        return Points(model, table.frame.index, noise, y, table.frame)

    def _further(self) -> Noise:
        """The noise of readings that were not fitted."""
        if self._stated.by_row:
            raise InputError("The errors' sizes were given row by row, so those of further readings need noise=.")
        return self._stated if self.problem.noise.by_row else self.problem.noise

    def _noise_at(self, values: Floats, frame: Any, model: Quantities | None = None) -> Noise:
        """That noise, for readings of about these values. Their last digit is taken to be the data's coarsest."""
        noise, steps = self._further(), max((steps.max() for steps in self._data.steps.values()), default=None)
        steps = None if steps is None else np.full(len(values), steps)
        if model is not None and isinstance(sheet := getattr(noise, "bound", None), Datasheet):
            values = sheet.largest_reading(np.abs(model.guaranteed()).max(axis=0), steps)
        return noise.resolved(values, frame, steps)

    def _axis(self) -> pd.Series | None:
        column = self._data.frame[self._inputs[0]] if len(self._inputs) == 1 else None
        curved = column is not None and (column.dtype.kind == "f" or is_time(column)) and column.min() < column.max()
        return column if curved else None

    def _trace(self, count: int, *others: pd.Series) -> pd.DataFrame:
        """Evenly spaced values of the one input, across the data and any others."""
        column = pd.concat([self._axis(), *others])
        ends = column.min(), column.max()
        return pd.DataFrame({self._inputs[0]: ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, count)})

    def _along_curve(self, points: Points) -> Quantities:
        axis = self._axis()
        if axis is None or points.frame[axis.name].dtype.kind != axis.dtype.kind:
            return points.model
        own = points.frame[[axis.name]]
        try:
            return self._model_at(pd.concat([own, self._trace(400, own[axis.name])]))
        except InputError:  # the model is not defined between the rows
            return points.model

    @one_blas_thread
    def inverse(
        self, readings: Any, *, exact: bool = False, within: Any = None, noise: Noise | None = None
    ) -> pd.DataFrame:
        """The input that gives each reading, with limits. The model must be a curve that only rises or only falls.

        Args:
            readings: values of the response, each with an error like those of the data.
            exact: they have no error, and only the curve is uncertain.
            within: `(lower, upper)`, the stretch of the input to look in; that of the data by default.
            noise: as for `new_reading`.
        """
        axis = self._axis()
        if axis is None or is_time(axis):
            raise InputError("An inverse reading needs a model of one numeric input.")
        y = checks.vector(np.atleast_1d(checks.numeric(readings, "readings")), "readings", np.size(readings), "reading")
        ends = checks.vector((axis.min(), axis.max()) if within is None else within, "within", 2, "end")
        if not exact and noise is None and self._further().columns:
            raise InputError("The errors' sizes came from a column, so those of these readings need noise=.")
        errors = None if exact else self._of_own_kind(noise) or self._noise_at(y, None)

        def model(x: Floats) -> Quantities:
            return self._model_at(pd.DataFrame({axis.name: x}))

        def guaranteed(x: Floats, rows: Any) -> Limits:
            limits = model(x).guaranteed()
            return limits if errors is None else with_errors(limits, errors.of_rows(rows, len(y)))

        def probable(x: Floats, rows: Any) -> Limits:
            return self._bands.each(model(x), errors and errors.of_rows(rows, len(y)))

        bands = [probable if self._estimate.risk else guaranteed, guaranteed]
        value, (likely, sure) = inverse(y, ends, str(axis.name), lambda x: model(x).at(self._params), bands)
        limits = np.maximum(likely[0], sure[0]), np.minimum(likely[1], sure[1])
        return limits_table(value, limits, sure, pd.Index(y, name=self._response))

    def _notes(self) -> list[str]:
        return [*self._data.notes, *super()._notes()]
