"""A fit solved for one of its inputs: the curves along that input, and the bands that later readings have on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints, down, up
from tightfit._utils.quantities import magnitudes, unitless
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.estimation.bands.curves import FEW_ROWS, OnCurve
from tightfit.estimation.bands.limits import with_errors
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.noise.further import Further
from tightfit.reporting.columns import COLUMNS
from tightfit.results.deviation import Deviation
from tightfit.results.inverse import NEAR_MARGIN, Chart, Inverted, Stretches, with_margins
from tightfit.results.solution import Solution
from tightfit.results.status import Status, statuses
from tightfit.results.table_model import TableModel
from tightfit.tables.source import Request, read
from tightfit.tables.times import is_time, seconds_since

#: A curve is looked at in this many places of the range, to find its turns and to bracket each reading. Where each
#: reading has a curve of its own, fewer must do.
GRID_POINTS = 1025
POINTS_OF_OWN_CURVE = 257
#: Standard additions and drift ask about inputs up to a few times the calibrated range beyond it.
FAR_MARGIN = 3.0
#: Readings are inverted in blocks that stay in the processor's cache; and in these, if each has its own curve.
BLOCK = 2**13
BLOCK_OF_OWN_CURVES = 2**9
#: A limit may be farther out than its band demands by this share of its distance from the value. That of a probable
#: one is far below the scatter of the draws.
GUARANTEED_TOLERANCE = 5e-5
PROBABLE_TOLERANCE = 5e-4
#: The first question charts the bands at so many inputs, across the range and this share of it beyond each end. That
#: also lays their grids, so that later questions find them ready.
CHART_POINTS = 8193
CHART_MARGIN = 0.02
#: Whether the errors of readings change along the curve is judged at one in so many points of its grid.
PROBE_STEP = 16
#: Times are given in whole microseconds, and up to so many seconds from 1970 or from zero: what pandas can hold.
MICROSECONDS = 10**6
MOST_SECONDS = 9e9

_TABLE_COLUMNS = pd.Index([*COLUMNS, "status"])


class InverseReadings(NamedTuple):
    """Readings to invert, none of which is NaN.

    Attributes:
        y, rounding: their values, and how far each may be from what was read.
        errors: their noise, with numbers for its sizes; None if they are exact.
        given: the further inputs of each, if the model has any.
    """

    y: Floats
    rounding: Floats
    errors: Further | None
    given: pd.DataFrame | None

    def of_rows(self, rows: Ints | slice) -> "InverseReadings":
        """Some of them."""
        errors = self.errors
        if errors is not None and errors.by_row:
            errors = errors.of_rows(rows, len(self.y))
        return InverseReadings(
            self.y[rows], self.rounding[rows], errors, None if self.given is None else self.given.iloc[rows]
        )


@dataclass(frozen=True)
class SteadyErrors:
    """Errors that are the same for every reading on a curve, so that what they give can be kept.

    Attributes:
        low, high: their limits.
        probable: gives the probable limits of readings at any points of the curve; None if there are none.
        chart: the bands that they give.
    """

    low: float
    high: float
    probable: Callable[[Quantities], Limits] | None
    chart: Chart | None = None

    def guaranteed(self, points: Quantities) -> Limits:
        """The guaranteed limits of readings at some points of the curve."""
        lower, upper = _guaranteed(points)
        return down(lower + self.low), up(upper + self.high)

    @property
    def bands(self) -> "list[ReadingBand]":
        """Those that have limits, the guaranteed one first."""
        bands = []
        if self.low > -np.inf or self.high < np.inf:
            bands.append(ReadingBand(lambda points, x, rows: self.guaranteed(points), is_guaranteed=True))
        if (probable := self.probable) is not None:
            bands.append(ReadingBand(lambda points, x, rows: probable(points), is_guaranteed=False))
        return bands


class ReadingBand(NamedTuple):
    """One kind of limits on readings. `at` takes the model at some inputs, those inputs, and the rows."""

    at: Callable[[Quantities, Floats, Any], Limits]
    is_guaranteed: bool

    @property
    def tolerance(self) -> float:
        """That of the search for its limits."""
        return GUARANTEED_TOLERANCE if self.is_guaranteed else PROBABLE_TOLERANCE


def _guaranteed(points: Quantities) -> Limits:
    """A search asks again and again, so it takes even a few limits from the grid."""
    return (points.from_grid[0], points.from_grid[1]) if isinstance(points, OnCurve) else points.guaranteed()


def _five_columns(found: Floats, bands: list[ReadingBand]) -> Floats:
    """From rows of the values and of each band's two limits. The probable limits are cut to the guaranteed ones."""
    sure = found[1:3] if bands[0].is_guaranteed else np.full((2, found.shape[1]), [[-np.inf], [np.inf]])
    return np.array([found[0], np.maximum(found[-2], sure[0]), np.minimum(found[-1], sure[1]), *sure])


def sought_input(model: TableModel, solve_for: str | None, given: Collection[str] = ()) -> str:
    """The input to find. Unless it is named, it is the only one that holds numbers or times and is not given."""
    names = list(model.ranges)
    if not names:
        raise InputError("An inverse reading needs a model with a numeric input.")
    if solve_for is None:
        free = [name for name in names if name not in given]
        if len(names) == 1:
            return names[0]
        if len(free) != 1:
            raise InputError(f"Say with solve_for= (--solve-for) which input to find: {checks.listed(names)}.")
        return free[0]
    if solve_for not in names:
        raise InputError(f"solve_for must be one of the numeric inputs, {checks.listed(names)}, not {solve_for!r}.")
    if solve_for in given:
        raise InputError(f"{solve_for!r} is to be solved for, so it cannot be given too.")
    return solve_for


class Inversion:
    """A fit, solved for the input `name` between two ends; by default, about its calibrated range.

    Attributes:
        others: the model's further inputs.
        deviation: how the response gives a reading, if the left side has the input too.
        calibrated, ends: the input's range and the one to look in, in seconds for times.
    """

    def __init__(self, model: TableModel, solution: Solution, name: str, within: Any = None) -> None:
        self.model = model
        self.solution = solution
        self.name = name
        self.others = [other for other in model.inputs if other != name]
        left = model.left_side
        self.deviation = Deviation.of(left, model.inputs) if left is not None and name in left.names else None
        self.holds_times = is_time(model.data.frame[name])
        self.calibrated = model.numeric_range(name)
        self.ends = self.calibrated if within is None else self._checked_ends(within)
        self._columns = pd.Index([name])
        self._margin = FAR_MARGIN if within is None else NEAR_MARGIN
        self._curve = None if self.others else model.curve(solution.params)
        self._steady: tuple[Further | None, SteadyErrors | None] | None = None
        if not self.ends[0] < self.ends[1]:
            raise InputError(f"An inverse reading needs a range of {name} to look in. Give it with within=.")
        if not (np.diff(np.linspace(*self.ends, GRID_POINTS)) > 0).all():
            raise InputError(
                f"{name} is too far from zero for its range, so doubles cannot hold an inverse reading. "
                "Subtract an origin from that column, and fit again."
            )

    def _checked_ends(self, within: Any) -> tuple[float, float]:
        unit = self.model.data.units.get(self.name)
        within = magnitudes(within, "within", unit) if unit else unitless(within, "within")
        if self.holds_times and np.shape(within) == (2,):
            column = read({self.name: list(within)}, Request([self.name])).frame[self.name]
            within = seconds_since(column, self.model.origins[self.name]) if is_time(column) else column
        least, greatest = sorted(checks.vector(within, "within", 2, "end"))
        return least, greatest

    @property
    def reading(self) -> str:
        """The name of what is read."""
        return self.model.response if self.deviation is None else self.deviation.reading

    def frame(self, x: Floats, given: pd.DataFrame | None, rows: Ints | None = None) -> pd.DataFrame:
        """The model's inputs: these values of the sought one, and the others from some rows of `given`."""
        if given is None:  # this takes a tenth of the time
            return pd.DataFrame(x[:, None], columns=self._columns, copy=False)
        return pd.DataFrame({self.name: x} | {name: given[name].array[rows] for name in self.others}, copy=False)

    def shown(self, frame: pd.DataFrame) -> Floats:
        """What an exact instrument would read at some inputs. It is NaN where the model is undefined."""
        params = self.solution.params
        try:
            values = self.model.at(frame, params).at(params)
        except InputError:
            values = np.full(len(frame), np.nan)
            defined = self.model.defined(frame, params)
            if defined.any():
                values[defined] = self.model.at(frame[defined], params).at(params)
        return values if self.deviation is None else self.deviation.values(values, self.model.scope(frame))

    def _along(self, given: pd.DataFrame | None, x: Floats, lines: Ints) -> Floats:
        return self.shown(self.frame(x, given, lines))

    def _is_defined(self, x: Floats) -> Bools:
        """Where the model has a value, at the further inputs of the first fitted row."""
        frame = self.frame(x, self.model.data.frame, np.zeros(len(x), int))
        return self.model.defined(frame, self.solution.params)

    @cached_property
    def _grid(self) -> Floats:
        inside = np.linspace(*self.ends, POINTS_OF_OWN_CURVE if self.others else GRID_POINTS)
        return with_margins(inside, self._margin, self._is_defined)

    def _stretches(self, given: pd.DataFrame | None) -> Stretches:
        return Stretches.of(partial(self._along, given), 1 if given is None else len(given), self._grid, self.ends)

    @cached_property
    def _only_stretch(self) -> Stretches:
        return self._stretches(None)

    def answers(self, readings: InverseReadings) -> tuple[Floats, list[tuple[Status, Bools]]]:
        """The five usual columns in rows, and the reasons why some readings are not "ok"."""
        count = len(readings.y)
        columns = np.full((len(COLUMNS), count), np.nan)
        turns = np.full(count, np.nan)
        reached = np.ones(count, bool)
        if not self.others and not np.isnan(self._only_stretch.turns[0]):
            self._refuse_turn()
        steady = self._steady_errors(readings.errors) if count else None
        left = np.arange(count)
        if steady is not None and steady.chart is not None:
            bands = steady.bands
            for part in slices(count, BLOCK):
                at = partial(self._curve_and_bands, bands)
                tolerances = [band.tolerance for band in bands]
                found, good = steady.chart.tried(readings.y[part], readings.rounding[part], at, tolerances)
                columns[:, part] = np.where(good, _five_columns(found, bands), np.nan)
            left = np.flatnonzero(np.isnan(columns[0]))
        for part in slices(len(left), BLOCK_OF_OWN_CURVES if self.others else BLOCK):
            rows = left[part]
            columns[:, rows], reached[rows], turns[rows] = self._searched(readings.of_rows(rows), steady)
        undefined = ~np.isnan(turns)
        if count and undefined.all():
            self._refuse_turn()
        outside = ~reached | (columns[0] < self.calibrated[0]) | (columns[0] > self.calibrated[1])
        if readings.given is not None:
            outside |= self.model.outside(readings.given[self.others])
        off = np.isnan(columns[0])
        return columns, [(Status.UNDEFINED, undefined), (Status.OFF_THE_CURVE, off), (Status.OUTSIDE_RANGE, outside)]

    def _refuse_turn(self) -> None:
        """If the curve turns also at further inputs that were fitted, the fault is not that of some readings."""
        stretch = self._stretches(self.model.data.frame.iloc[:1]) if self.others else self._only_stretch
        if not np.isnan(stretch.turns[0]):
            place = self.as_input(stretch.turns[:1], np.rint)[0]
            raise InputError(
                f"The curve turns, is flat or is undefined near {self.name} = "
                f"{place if self.holds_times else format(place, '.6g')}. Choose a stretch with within=."
            )

    def _searched(self, readings: InverseReadings, steady: SteadyErrors | None) -> tuple[Floats, Bools, Floats]:
        """The five columns, which readings are values of their curves, and where those turn."""
        count = len(readings.y)
        stretches = self._stretches(readings.given) if self.others else self._only_stretch
        lines = np.arange(count) if self.others else np.zeros(count, int)
        columns = np.full((len(COLUMNS), count), np.nan)
        reached = np.zeros(count, bool)
        rows = np.flatnonzero(np.isnan(stretches.turns[lines]) & np.isfinite(readings.y))
        if len(rows):
            readings = readings.of_rows(rows)
            found = stretches.inverted(readings.y, lines[rows])
            bands = self._own_bands(readings) if steady is None else steady.bands
            columns[:, rows] = self._with_limits(stretches, found, readings, bands)
            reached[rows] = found.reached
        return columns, reached, stretches.turns[lines]

    def _own_bands(self, readings: InverseReadings) -> list[ReadingBand]:
        """For readings that each have their own errors, or their own curve."""
        count = len(readings.y)

        def errors_at(points: Quantities, x: Floats, rows: Ints) -> Further | None:
            if (errors := readings.errors) is None:
                return None
            values = points.at(self.solution.params) if errors.grows_with(self.model.response) else None
            return errors.of_rows(rows, count).at_inputs(x, readings.y[rows], values)

        def guaranteed(points: Quantities, x: Floats, rows: Ints) -> Limits:
            errors = errors_at(points, x, rows)
            return _guaranteed(points) if errors is None else with_errors(_guaranteed(points), errors)

        def probable(points: Quantities, x: Floats, rows: Ints) -> Limits:
            if isinstance(points, OnCurve) and count < FEW_ROWS:  # their grids would serve no other readings
                points = points.points
            return self.solution.bands.each(points, errors_at(points, x, rows))

        bands = [ReadingBand(guaranteed, is_guaranteed=True), ReadingBand(probable, is_guaranteed=False)]
        return bands if self.solution.risk else bands[:1]

    def _with_limits(
        self, stretches: Stretches, found: Inverted, readings: InverseReadings, bands: list[ReadingBand]
    ) -> Floats:
        """The five columns. They are NaN for a reading that is beyond the curve's end by more than its error."""

        def gaps(band: ReadingBand, x: Floats, rows: Ints) -> Limits:
            _, [(lower, upper)] = self._curve_and_bands([band], x, readings.given, rows)
            y, rounding = readings.y[rows], readings.rounding[rows]
            return lower - rounding - y, upper + rounding - y

        answered = found.reached.copy()
        rows = [found.inputs]
        for band in bands:
            below, above = gaps(band, found.inputs, np.arange(len(answered)))
            holds = found.reached | ((below <= 0) & (above >= 0))
            at_values = np.where(holds, below, np.nan), np.where(holds, above, np.nan)  # NaN leaves a side open
            limits = stretches.limits(found, partial(gaps, band), at_values, band.tolerance)
            answered |= np.isfinite(limits).any(axis=0)
            rows += limits
        return np.where(answered, _five_columns(np.array(rows), bands), np.nan)

    def _curve_and_bands(
        self, bands: list[ReadingBand], x: Floats, given: pd.DataFrame | None = None, rows: Ints | None = None
    ) -> tuple[Floats, list[Limits]]:
        """What an exact instrument would read at some inputs, and the limits of the readings at `rows` there."""
        frame = self.frame(x, given, rows)
        points = self._points(frame, x)
        values = points.at(self.solution.params)
        limits = [band.at(points, x, rows) for band in bands]
        if self.deviation is None:
            return values, limits
        scope = self.model.scope(frame)
        return self.deviation.values(values, scope), [self.deviation.limits(each, scope) for each in limits]

    def _points(self, frame: pd.DataFrame, x: Floats) -> Quantities:
        quantities = self.model.at(frame, self.solution.params)
        return quantities if self._curve is None else self._curve.points(frame, quantities, x)

    def _steady_errors(self, errors: Further | None) -> SteadyErrors | None:
        """What is kept of errors that are the same all along the one curve. Those of the last question are ready."""
        kept = self._steady
        if kept is not None and kept[0] is errors:
            return kept[1]
        if self._curve is None or (errors is not None and (errors.by_row or errors.varies)):
            return None
        stretch = self._only_stretch
        x = stretch.grid[stretch.first[0] : stretch.last[0] + 1 : PROBE_STEP]
        probable = None
        if self.solution.risk:
            probable = self.solution.bands.each_alike(self._points(self.frame(x, None), x), errors)
        steady = None
        low, high = np.zeros((2, 1)) if errors is None else errors.limits(1)
        if probable is not None or (not self.solution.risk and np.isfinite([low, high]).any()):
            steady = SteadyErrors(low[0], high[0], probable)
            steady = replace(steady, chart=self._chart(steady))
        self._steady = errors, steady
        return steady

    def _chart(self, steady: SteadyErrors) -> Chart | None:
        """None unless the bands come from grids, since so many exact limits would take long."""
        stretch = self._only_stretch
        margin = CHART_MARGIN * stretch.span
        least = max(self.ends[0] - margin, stretch.grid[stretch.first[0]])
        greatest = min(self.ends[1] + margin, stretch.grid[stretch.last[0]])
        x = np.linspace(least, greatest, CHART_POINTS)[1:-1]  # at its very end a curve may be too steep for a grid
        points = self._points(self.frame(x[:1], None), x[:1])
        bands = steady.bands
        if not isinstance(points, OnCurve) or (bands[0].is_guaranteed and points.curve.guaranteed_grid is None):
            return None
        return Chart.of(x, *self._curve_and_bands(bands, x))

    def as_input(self, x: Floats, rounded: Callable[[Floats], Floats]) -> Any:
        """Values in the input's own type. A time is `rounded` to a microsecond, and is NaT if it is not finite."""
        if not self.holds_times:
            return x
        origin = self.model.origins[self.name]
        seconds = np.where(np.abs(x + origin.value / 1e9) < MOST_SECONDS, x, np.nan)
        return (origin + pd.to_timedelta(rounded(seconds * MICROSECONDS), unit="us")).array

    def table(
        self, readings: InverseReadings, asked: Bools, reasons: list[tuple[Status, Bools]], index: pd.Index
    ) -> pd.DataFrame:
        """The five columns and `status`. The readings are those of the rows `asked`; the others have `reasons`."""
        values = np.full((len(COLUMNS), len(asked)), np.nan)
        values[:, asked], own_reasons = self.answers(readings)
        for status, applies in own_reasons:
            among_all = asked.copy()
            among_all[asked] = applies
            reasons = [*reasons, (status, among_all)]
        outward = (np.rint, np.floor, np.ceil, np.floor, np.ceil)
        columns = [*map(self.as_input, values, outward), statuses(len(asked), *reasons)]
        table = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
        table.columns = _TABLE_COLUMNS.view()  # making an index of text would take a tenth of a millisecond
        return table
