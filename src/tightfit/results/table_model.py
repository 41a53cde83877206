"""A model of the columns of a table. With one input it is a curve, which can be traced."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Quantities
from tightfit.noise import Datasheet, Noise
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.tables.source import Table
from tightfit.tables.times import is_time

#: A band that holds at this many evenly spaced inputs holds, to the width of a drawn line, along the whole curve.
TRACE_POINTS = 400
#: A double holds every whole number up to this.
LARGEST_EXACT_INTEGER = 2**53


def evenly_spaced(column: pd.Series, count: int) -> pd.DataFrame:
    """A frame of one column, with `count` values from the least of `column` to its greatest."""
    if not is_time(column):
        column = column.astype(float)
    least = column.min()
    span = column.max() - least
    return pd.DataFrame({column.name: least + span * np.linspace(0, 1, count)})


def _can_share_a_column(asked: pd.Series, axis: pd.Series) -> bool:
    """Whether inputs keep their values when they are put beside a trace of the axis."""
    if is_time(axis):
        return asked.dtype.kind == axis.dtype.kind
    if asked.dtype.kind in "iu":
        return bool(asked.between(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER).all())
    return asked.dtype.kind == "f"


class TableModel(Model):
    """The base of the models of `fit` and `curve_fit`, which set these attributes beside those of `Model`.

    Attributes:
        inputs: the columns that the model reads.
        data: the rows that were fitted.
        y: their readings.
        stated: the noise as the user stated it.
    """

    noise: Noise
    inputs: tuple[str, ...]
    data: Table
    y: Floats
    stated: Noise

    @abstractmethod
    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        """The model at the rows of a frame. Raises InputError where it is undefined at `params`."""

    @abstractmethod
    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        """The inputs in new data, with any columns that the noise names."""

    @abstractmethod
    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        """The same, with the readings and with numbers for the sizes of their noise."""

    @property
    def stated_noise(self) -> Noise:
        return self.stated

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        if new is None:
            frame = self.data.frame
            return Points(self.at(frame, params), frame.index, self.noise, self.y, frame)
        stated = self.further_noise() if errors else None
        if readings:
            table, y, noise = self.read_with_readings(new, stated)
            return Points(self.at(table.frame, params), table.frame.index, noise, y, table.frame)
        frame = self.read_inputs(new, stated).frame
        quantities = self.at(frame, params)
        noise = self.noise_at(quantities.at(params), frame, quantities) if errors else None
        return Points(quantities, frame.index, noise, None, frame)

    def further_noise(self) -> Noise:
        """The noise of readings that were not fitted."""
        if self.stated.by_row:
            raise InputError("The errors' sizes were given row by row, so those of further readings need noise=.")
        return self.stated if self.noise.by_row else self.noise

    def noise_at(self, values: Floats, frame: pd.DataFrame | None, quantities: Quantities | None = None) -> Noise:
        """That noise, for readings of about these values. Their last digit is taken to be the data's coarsest.

        With `quantities`, a datasheet's limit is that of the largest reading that they could give.
        """
        noise = self.further_noise()
        steps = None
        if self.data.steps:
            coarsest = max(column.max() for column in self.data.steps.values())
            steps = np.full(len(values), coarsest)
        sheet = getattr(noise, "bound", None)
        if quantities is not None and isinstance(sheet, Datasheet):
            largest_value = np.abs(quantities.guaranteed()).max(axis=0)
            values = sheet.largest_reading(largest_value, steps)
        return noise.resolved(values, frame, steps)

    def notes(self, params: Floats) -> list[str]:
        return [*self.data.notes, *super().notes(params)]

    def axis(self) -> pd.Series | None:
        if len(self.inputs) != 1:
            return None
        column = self.data.frame[self.inputs[0]]
        continuous = column.dtype.kind in "iuf" or is_time(column)
        return column if continuous and column.min() < column.max() else None

    def along_curve(self, points: Points, params: Floats) -> Quantities:
        axis = self.axis()
        if axis is None or points.frame is None:
            return points.quantities
        asked = points.frame[axis.name]
        if not _can_share_a_column(asked, axis):
            return points.quantities
        if asked.dtype.kind == "M":
            # Timestamps with a zone and without one cannot share a column. One without counts as UTC.
            asked = pd.to_datetime(asked, utc=True)
            axis = pd.to_datetime(axis, utc=True)
        trace = evenly_spaced(pd.concat([axis, asked]), TRACE_POINTS)
        try:
            return self.at(pd.concat([asked.to_frame(), trace]), params)
        except InputError:  # the model is not defined between the rows
            return points.quantities
