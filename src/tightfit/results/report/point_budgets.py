"""The uncertainty of the error of indication at each calibration point, by the GUM's law of propagation.

As ILAC P14 asks, it has the device's own resolution and repeatability. They are those of one reading, and no mean
reduces them. Hysteresis and reproducibility are ranges, which count as rectangular distributions of that width.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats, Ints
from tightfit.noise.source import Source
from tightfit.results.budget.lines import NORMAL, RECTANGULAR, REPEATABILITY, RESOLUTION, line_of
from tightfit.results.budget.table import Budget, Contribution, effective_degrees
from tightfit.results.report.indications import Indications, column_of
from tightfit.results.solution import Solution, limits_table
from tightfit.results.table_model import TableModel

HYSTERESIS = "hysteresis"
REPRODUCIBILITY = "reproducibility"
#: A point whose scatter is above that of the others at this level of the F test has only its own degrees of freedom.
NOISIER_POINT = 0.01
#: No instrument shows more decimals than this. Readings that need more were computed, and have no resolution.
MOST_DECIMALS = 9
#: A number is on a grid if it misses it by no more than this many units of its last binary place.
GRID_SLACK = 4


class PointBudgets:
    """The budgets of all the calibration points.

    Args:
        model, solution, indications: the fit, and what its columns mean.
        point: the number of each row's calibration point.
        labels: a number for each row's "direction", and for its "series", if those are known.

    Attributes:
        ranges: the hysteresis and the reproducibility, by point. They are NaN where the rows cannot show them.
        step: the resolution that the readings show, if none was stated; otherwise 0.
        has_systematic_error: whether any error that the rows share was stated.
        offsets: the part of each row's error that was stated to be a bias of the measurement.
    """

    def __init__(
        self, model: TableModel, solution: Solution, indications: Indications, point: Ints, labels: Mapping[str, Ints]
    ) -> None:
        self._model = model
        self._indications = indications
        self._risk = solution.risk
        self._point = point
        linearised = model.linearised(solution)[0]
        self._spare_rows = linearised.spare_rows
        self._sources = [source for source in linearised.sources if not _is_observed(source, labels)]
        self.has_systematic_error = any(source.shared and source.is_stated for source in self._sources)
        self.offsets = indications.by_response * sum(source.likelihood.center for source in linearised.sources)

        cells = pd.DataFrame({"point": point, **labels, "deviation": _deviations(model, solution.params, labels)})
        self.ranges = _ranges(cells)
        self._scatter = _scatter(cells, self._spare_rows, _shown_step(pd.Series(model.y), point))
        is_stated = any(source.error.has_rounding and not self._is_of_reference(source) for source in self._sources)
        self.step = 0.0 if is_stated else _shown_step(column_of(model, indications.reading), point)

    def of(self, number: int, quantity: str, scale: float = 1.0) -> Budget:
        """The budget of one point, under this name. `scale` turns the measurand's unit into the one that is shown."""
        rows = np.flatnonzero(self._point == number)
        lines = [replace(line, sensitivity=scale * line.sensitivity) for line in self._lines(number, rows)]
        degrees = max(np.floor(effective_degrees(lines) + 1e-6), 1)
        half = special.stdtrit(degrees, 1 - self._risk / 2) * math.hypot(*(line.uncertainty for line in lines))
        value = np.array([scale * (self._indications.errors - self.offsets)[rows].mean()])
        limits = limits_table(value, (value - half, value + half), (value - np.inf, value + np.inf), None).iloc[0]
        return Budget.of(quantity, self._indications.measurand, lines, limits, self._risk, outside=False)

    def _lines(self, number: int, rows: Ints) -> list[Contribution]:
        by_response = float(np.abs(self._indications.by_response[rows]).max())
        lines = [self._line(source, rows) for source in self._sources if not _is_scatter(source)]
        if self.step:
            by_reading = float(np.abs(self._indications.by_reading[rows]).max())
            lines.append(_rectangular(RESOLUTION, self.step, by_reading))

        # The readings show the same scatter that was stated for them, so only the larger of the two counts.
        sd, degrees = self._scatter.loc[number]
        observed = [Contribution(REPEATABILITY, NORMAL, sd, by_response, degrees)] if degrees else []
        stated = [self._line(source, rows) for source in self._sources if _is_scatter(source) and source.is_stated]
        lines += max(observed, stated, key=lambda scatter: math.hypot(*(line.uncertainty for line in scatter)))

        widths = self.ranges.loc[number].dropna()
        return lines + [_rectangular(name, width, by_response) for name, width in widths.items()]

    def _line(self, source: Source, rows: Ints) -> Contribution:
        indications = self._indications
        sizes: Floats = source.sd * indications.by_response
        if indications.is_one_quantity and source.input in (indications.reference, indications.reading):
            sizes = replace(source, slopes=None).sd  # it enters the difference as it is, and not along the curve
        # A datasheet's gain and offset have a line each here, so each goes by its own name.
        own_name = source.name.replace(source.noise.budget_name, source.noise.source_name)
        line = line_of(replace(source, name=own_name), float(np.abs(sizes[rows]).max()), self._spare_rows, rows)
        if not self._is_of_reference(source) or _is_scatter(source):
            return line
        name = line.name.removeprefix(f"input {source.input}: ")
        return replace(line, name=name if source.shared else f"reference: {name}")

    def _is_of_reference(self, source: Source) -> bool:
        return (source.input or self._model.response) == self._indications.reference


def _rectangular(name: str, width: float, sensitivity: float) -> Contribution:
    return Contribution(name, RECTANGULAR, width / math.sqrt(SQUARED_WIDTH_OVER_VARIANCE), sensitivity)


def _is_scatter(source: Source) -> bool:
    return source.input is None and source.shared is None and not source.error.has_rounding


def _is_observed(source: Source, labels: Mapping[str, Ints]) -> bool:
    """Whether it is the fit's estimate of what the hysteresis or the reproducibility shows at each point."""
    if source.is_stated or source.shared is None:
        return False
    groups = pd.factorize(source.shared.groups)[0]
    return any(np.array_equal(groups, numbers) for numbers in labels.values())


def _deviations(model: TableModel, params: Floats, labels: Mapping[str, Ints]) -> Floats:
    """Each reading less one curve for all directions and series, which takes out only the reference's wandering."""
    frame = model.data.frame[list(model.inputs)]
    alike = {name: frame[name].iloc[np.zeros(len(frame), int)].array for name in labelling_inputs(model, labels)}
    return model.y - model.at(frame.assign(**alike), params).at(params)


def labelling_inputs(model: TableModel, labels: Mapping[str, Ints]) -> list[str]:
    """The inputs that are the direction or the series."""
    numbered = {name: pd.factorize(model.data.frame[name])[0] for name in model.inputs}
    return [name for name, own in numbered.items() if any(np.array_equal(own, given) for given in labels.values())]


def _ranges(cells: pd.DataFrame) -> pd.DataFrame:
    """By point: how far apart the directions' means lie, and in one direction, those of the series."""

    def spread(within: list[str], across: str) -> pd.Series:
        means = cells.groupby([*within, across])["deviation"].mean().groupby(within)
        return (means.max() - means.min()).where(means.size() > 1).groupby("point").max()

    ranges = pd.DataFrame(index=np.unique(cells["point"]))
    if "direction" in cells:
        ranges[HYSTERESIS] = spread(["point"], "direction")
    if "series" in cells:
        ranges[REPRODUCIBILITY] = spread(["point", "direction"] if "direction" in cells else ["point"], "series")
    return ranges


def _scatter(cells: pd.DataFrame, spare_rows: int, step: float) -> pd.DataFrame:
    """By point: the standard deviation of one reading, and its degrees of freedom.

    It is pooled over the points, and taken from the most alike rows that have repeats. With no repeats at all it is
    the scatter about the curve. A point that scatters more keeps its own. Repeats that all agree show only that
    their scatter is below the rounding to their `step`.
    """
    points = np.unique(cells["point"])
    keys = [name for name in ("point", "direction", "series") if name in cells]
    for alike in (keys, [name for name in keys if name != "series"]):
        groups = cells.groupby(alike)["deviation"]
        squares = ((cells["deviation"] - groups.transform("mean")) ** 2).groupby(cells["point"]).sum()
        degrees = (groups.size() - 1).groupby("point").sum()
        if degrees.sum():
            pooled = squares.sum() / degrees.sum()
            own = (squares / degrees).fillna(0.0)
            other_degrees = degrees.sum() - degrees
            others = np.maximum((squares.sum() - squares) / other_degrees, step**2 / SQUARED_WIDTH_OVER_VARIANCE)
            is_noisier = special.fdtrc(degrees, other_degrees, own / others) < NOISIER_POINT
            columns = {"sd": np.sqrt(np.maximum(own, pooled)), "degrees": degrees.where(is_noisier, degrees.sum())}
            return pd.DataFrame(columns, points)
    sd = math.sqrt((cells["deviation"] ** 2).sum() / max(spare_rows, 1))
    return pd.DataFrame({"sd": sd, "degrees": max(spare_rows, 0)}, points)


def _shown_step(column: pd.Series, point: Ints) -> float:
    """The step that the readings are all multiples of, or 0 if there is none."""
    readings = column.to_numpy()
    slack = GRID_SLACK * np.spacing(np.abs(readings)).astype(float)
    for decimals in range(MOST_DECIMALS + 1):
        digit = 10.0**-decimals
        counts = np.round(readings.astype(float) / digit)
        if (np.abs(counts * digit - readings) <= slack).all():
            if slack.max() > digit:  # every number of this size is on that grid
                break
            common = int(np.gcd.reduce(counts.astype(np.int64)))
            # Readings of exactly 10, 20 and 30 may owe their common factor to the set-points alone.
            is_shown = 0 < common < 10 or column.groupby(point).nunique().max() > 1
            return digit * common if is_shown else digit
    return 0.0
