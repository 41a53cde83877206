"""A model of the columns of a table. With one input it is a curve, which can be traced."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import LARGEST_EXACT_INTEGER, Bools, Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.curves import FEW_ROWS, MANY_ROWS
from tightfit.estimation.bands.quantities import Quantities
from tightfit.expressions.curve import Curve
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, number, renamed
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Noise
from tightfit.noise.further import Further, NewReadings
from tightfit.results.input_noise import InputNoise
from tightfit.results.linearised import LinearisedFit, jacobian, sized
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.solution import Solution
from tightfit.results.stated_sizes import require_sizes_in
from tightfit.results.status import Status, statuses
from tightfit.results.table_curve import TableCurve
from tightfit.tables.censoring import CENSORED, sides_in
from tightfit.tables.source import Request, Table
from tightfit.tables.times import is_time, seconds_since

#: A band that holds at this many evenly spaced inputs holds, to the width of a drawn line, along the whole curve.
TRACE_POINTS = 400


def evenly_spaced(column: pd.Series, count: int) -> pd.DataFrame:
    """A frame of one column, with `count` values from the least of `column` to its greatest."""
    if not is_time(column):
        column = column.astype(float)
    least = column.min()
    span = column.max() - least
    return pd.DataFrame({column.name: least + span * np.linspace(0, 1, count)})


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" or is_time(column)


def _can_share_a_column(asked: pd.Series, axis: pd.Series) -> bool:
    """Whether inputs keep their values when they are put beside a trace of the axis."""
    if is_time(axis):
        return asked.dtype.kind == axis.dtype.kind
    if asked.dtype.kind in "iu":
        return bool(asked.between(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER).all())
    return asked.dtype.kind == "f"


def _largest_readings(
    noise: Further, values: Floats, frame: pd.DataFrame | None, steps: Floats | None, quantities: Quantities
) -> Floats:
    """The largest size that a reading of each quantity can have; where there is no limit, that of its value."""
    largest = np.abs(quantities.guaranteed()).max(axis=0)
    largest = np.where(np.isfinite(largest), largest, np.abs(values))
    if len(noise.parts) > 1:
        errors = np.abs(noise.resolved(largest, frame, steps).limits(len(values))).max(axis=0)
        largest = largest + np.where(np.isfinite(errors), 2 * errors, 0.0)
    for sheet in noise.datasheets:
        largest = sheet.largest_reading(largest, steps)
    return largest


class TableModel(Model):
    """The base of the models of `fit` and `curve_fit`, which set these attributes beside those of `Model`.

    Attributes:
        inputs: the columns that the model reads.
        origins: for each of those that holds times, the time that counts as 0 seconds.
        data: the rows that were fitted.
        y: their readings.
        stated: the noise as the user stated it.
        input_noise: that of the inputs, if they have any.
    """

    noise: Noise
    inputs: tuple[str, ...]
    origins: dict[str, Any]
    data: Table
    y: Floats
    stated: Noise
    input_noise: InputNoise | None = None
    _curve: TableCurve | None = None

    @abstractmethod
    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        """The model at the rows of a frame. Raises InputError where it is undefined at `params`."""

    @abstractmethod
    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        """The inputs in new data, with any columns that the noise names."""

    @abstractmethod
    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        """The same, with the readings and with numbers for the sizes of their noise."""

    @abstractmethod
    def defined(self, frame: pd.DataFrame, params: Floats) -> Bools:
        """The rows that `at` would not refuse, in a frame that has no blanks."""

    @property
    def groups(self) -> Collection[str]:
        """The inputs that name groups, even if their labels are numbers."""
        return ()

    @property
    def difference(self) -> tuple[str, str] | None:
        """The two columns, if the response is the first less the second."""
        return None

    @property
    def left_side(self) -> Expression | None:
        """What gives the response from a table's columns, if the model states that."""
        return None

    def scope(self, frame: pd.DataFrame) -> Scope:
        """What the names in the model's expressions stand for, at the rows of a frame."""
        return Scope(frame, self.origins)

    @property
    def units(self) -> dict[str, str]:
        return self.data.units

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys([self.response, *self.data.frame.columns]))

    @property
    def reading_unit(self) -> str | None:
        """The unit of the response, if it came as a quantity."""
        if self.difference is not None:
            return self.data.units.get(self.difference[0])
        return None if self.response in self.inputs else self.data.units.get(self.response)

    @property
    def is_censored(self) -> bool:
        """Whether some fitted readings are known on one side only. Those have no residual."""
        return sides_in(self.data.frame) is not None

    @property
    def is_pointwise(self) -> bool:
        """Whether each row's value depends on that row alone. A Python function may integrate along its rows."""
        return True

    @property
    def expression(self) -> Curve | None:
        """The model, if it is nonlinear and was given as an expression."""
        return None

    def fitted_expression(self, params: Floats) -> Node:
        """The model at these parameters, as one expression of its inputs."""
        root = self.graph([number(Fraction(value)) for value in params])
        if root is None:
            raise InputError('Only a formula or an expression, such as "a * exp(-b * x)", can be written in C.')
        return root

    def graph(self, parameters: Sequence[Node]) -> Node | None:
        """The model as one expression of its inputs and of these nodes, if it can be written so."""
        if self.expression is None:
            return None
        return renamed(self.expression.expression.root, dict(zip(self.expression.parameters, parameters, strict=True)))

    def curve(self, params: Floats) -> TableCurve | None:
        """The fitted curve, if the model has one input. It is kept, and with it the grids of its limits."""
        if self._curve is None or self._curve.params is not params:
            axis = self.axis()
            if axis is None:
                return None
            origin = self.origins.get(self.inputs[0])
            self._curve = TableCurve(
                self.problem.posterior, params, self.expression, axis, origin, self.at, self.defined
            )
        return self._curve

    def quantities(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        """As `at`. More than a few points of a curve take their limits from its grids."""
        quantities = self.at(frame, params)
        fewest = FEW_ROWS if self.is_pointwise else MANY_ROWS
        if len(frame) < fewest or len(self.inputs) != 1 or not _is_continuous(frame[self.inputs[0]]):
            return quantities
        curve = self.curve(params)
        return quantities if curve is None else curve.points(frame, quantities)

    @cached_property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """The least and the greatest fitted value of each input that holds numbers or times."""
        columns = [self.data.frame[name] for name in self.inputs if name not in self.groups]
        return {
            str(column.name): tuple(column.agg(["min", "max"]).tolist()) for column in columns if _is_continuous(column)
        }

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """If the inputs have errors, the Jacobian is that at the adjusted ones."""
        posterior = self.problem.posterior
        fitted = self.at(self.data.frame, solution.params)
        sources = [sized(source, fitted, solution) for source in posterior.sources]
        rows = jacobian(fitted, solution) if self.input_noise is None else posterior.best_fit.jacobian
        residuals = self.y - sum(source.likelihood.center for source in sources) - fitted.at(solution.params)
        inputs = {name: self.data.frame[name].to_numpy() for name in self.ranges}
        curve = None if posterior.stated.readings.is_linear else posterior.stated
        wild = np.union1d(posterior.suspects(), posterior.censored_rows)
        return [LinearisedFit(np.arange(len(rows)), rows, self.y, residuals, sources, wild, "", inputs, curve)]

    def numeric_range(self, name: str) -> tuple[float, float]:
        """The range of one input as the model sees it, which for times is in seconds from their origin."""
        ends = self.ranges[name]
        least, greatest = seconds_since(pd.Series(ends), self.origins[name]) if name in self.origins else ends
        return float(least), float(greatest)

    def outside(self, frame: pd.DataFrame) -> Bools:
        """The rows in which one of the frame's inputs lies beyond its range."""
        outside = np.zeros(len(frame), bool)
        for name, (least, greatest) in self.ranges.items():
            if name not in frame:
                continue
            column = frame[name]
            if is_time(column):
                column = seconds_since(column, least)
                least, greatest = seconds_since(pd.Series([least, greatest]), least)
            elif isinstance(least, pd.Timestamp | pd.Timedelta):  # plain numbers count seconds from the origin
                origin = self.origins[name]
                least, greatest = seconds_since(pd.Series([least, greatest]), origin)
            values = np.asarray(column)
            outside |= (values < least) | (values > greatest)
        return outside

    def flagged(self, table: pd.DataFrame, points: Points) -> pd.DataFrame:
        assert points.frame is not None
        outside = self.outside(points.frame)
        if not outside.any():  # a table of numbers alone allows arithmetic on the whole of it
            return table
        return table.assign(status=statuses(len(table), (Status.OUTSIDE_RANGE, outside)))

    def input_request(self, without: str | None = None) -> Request:
        """How to read the inputs in new data, or all but one, with NaN where a cell is blank or unreadable."""
        inputs = [name for name in self.inputs if name != without]
        numbers = [name for name in inputs if name in self.ranges and not is_time(self.data.frame[name])]
        labels = [name for name in inputs if name not in self.ranges]
        return Request(inputs, numbers, labels, blank_rows="gap", every_row=True, units=self.data.units)

    @property
    def stated_noise(self) -> Noise:
        return self.stated

    def residual_limits(self, noise: Noise, count: int) -> tuple[Floats, Floats]:
        if self.input_noise is None:
            return super().residual_limits(noise, count)
        return summed_limits([source.likelihood.reach() for source in self.problem.posterior.sources])

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        if new is None:
            frame = self.data.frame
            read = np.where(frame[CENSORED] == 0, self.y, np.nan) if self.is_censored else self.y
            return Points(self.quantities(frame, params), frame.index, self.noise, read, frame)
        return self._new_points(new, params, self.further_noise(NewReadings()) if errors else None, readings)

    def _new_points(self, new: Any, params: Floats, further: Further | None, readings: bool) -> Points:
        if readings:
            table, y, noise = self.read_with_readings(new, further)
            require_sizes_in(self.reading_unit, further, table.units)
            quantities = self.quantities(table.frame, params)
            if noise is not None and noise.grows_with(self.response):
                noise = noise.at_true_values(self.response, quantities.at(params), table.frame)
            return Points(quantities, table.frame.index, noise, y, table.frame)
        table = self.read_inputs(new, further)
        require_sizes_in(self.reading_unit, further, table.units)
        frame = table.frame
        quantities = self.quantities(frame, params)
        noise = None if further is None else self.noise_at(further, quantities.at(params), frame, quantities)
        return Points(quantities, frame.index, noise, None, frame)

    def further_limits(
        self, solution: Solution, new: Any, asked: NewReadings, *, readings: bool = False
    ) -> tuple[Points, pd.DataFrame]:
        self._require_known_errors(asked, inputs_were_read=readings)
        if new is None:
            points = self.points(None, solution.params)
            further = Further.of(asked, self.noise, self.noise, self.response)
            points = replace(points, noise=self.noise_at(further, self.y, self.data.frame))
        else:
            points = self._new_points(new, solution.params, self.further_noise(asked), readings)
        return points, solution.each(points.quantities, points.index, points.noise)

    def points_in_use(self, new: Any, params: Floats, noise: Noise | None) -> Points:
        """Further readings at these true inputs."""
        asked = NewReadings(noise)
        if new is not None:
            return self._new_points(new, params, self.further_noise(asked).in_use(asked), readings=False)
        self._require_known_errors(asked, inputs_were_read=False)
        further = Further.of(asked, self.noise, self.noise, self.response).in_use(asked)
        return replace(self.points(None, params), noise=self.noise_at(further, self.y, self.data.frame))

    def _require_known_errors(self, asked: NewReadings, *, inputs_were_read: bool) -> None:
        """Refuse to leave out of a new reading's limits an error that `input_noise` gave it."""
        if self.input_noise is None or asked.noise is not None:
            return
        names = [name for name in self.input_noise.stated if inputs_were_read or name not in self.inputs]
        if names:
            raise InputError(
                f"The errors in {checks.listed(names)} are not carried over to new rows. Give noise=, with the whole "
                f"error of {self.response} there: that of the reading, and that of each input times the curve's slope."
            )

    def further_noise(self, asked: NewReadings, sought: str | None = None) -> Further:
        """The noise of readings that were not fitted. The input of an inverse reading is `sought`."""
        self._require_known_errors(asked, inputs_were_read=False)
        looked_up = self.noise.by_row or (self.stated.needs_digits and bool(self.data.steps))
        own = self.stated if looked_up else self.noise
        if asked.noise is None and Further.of(asked, self.stated, self.noise, self.response).by_row:
            raise InputError("The errors' sizes were given row by row, so those of further readings need noise=.")
        return Further.of(asked, own, self.noise, self.response, sought)

    def noise_at(
        self, noise: Further, values: Floats, frame: pd.DataFrame | None, quantities: Quantities | None = None
    ) -> Further:
        """That noise, where the response has about these values.

        With `quantities`, a limit that grows with the reading is that of the largest reading that they could give.
        """
        return self.noise_of_readings(noise, values, frame, quantities)

    def noise_of_readings(
        self, noise: Further, values: Floats, frame: pd.DataFrame | None, quantities: Quantities | None = None
    ) -> Further:
        """The same from what the instrument shows. The last digit of that is taken to be the data's coarsest."""
        steps = None
        if self.data.steps:
            coarsest = max(column.max() for column in self.data.steps.values())
            steps = np.full(len(values), coarsest)
        if quantities is not None:
            noise = noise.at_true_values(self.response, values, frame)
        if quantities is not None and noise.depends_on_reading:
            values = np.copysign(_largest_readings(noise, values, frame, steps, quantities), values)
        return noise.resolved(values, frame, steps)

    def notes(self, params: Floats) -> list[str]:
        # The residuals are then not those of the readings' noise, so they are not flagged.
        if self.input_noise is not None or self.is_censored:
            return [*self.data.notes, *self.problem.posterior.notes()]
        return [*self.data.notes, *super().notes(params)]

    def axis(self) -> pd.Series | None:
        if len(self.inputs) != 1 or not self.ranges:
            return None
        least, greatest = self.ranges[self.inputs[0]]
        column = self.data.frame[self.inputs[0]]
        return column if least < greatest else None

    def along_curve(self, points: Points, params: Floats) -> Quantities:
        axis = self.axis()
        if axis is None or points.frame is None or not self.is_pointwise:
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
