"""The distribution of Σ weight · z over independent standardised errors z, tabulated by discrete convolution.

Each part is cut into cells of equal width, whose masses come from its distribution function, so that a density may
be infinite at its ends. The masses are convolved directly and not by FFT, which keeps the tails accurate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._kernels.convolutions import tabulated_logs
from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.chains import HARD_EDGE_SLOPE

#: A table has this many cells across the narrowest part's size. Cutting adds 1/12 of a cell squared to a variance.
CELLS_PER_SIZE = 24
FEWEST_CELLS = 256
MOST_CELLS = 8192
#: A tail is tabulated until this mass is left, but for no more than this many sizes of the whole sum.
TAIL_MASS = 1e-9
TAIL_REACH = 16.0
#: The distances at which the end of a tail is looked for, 9 % apart.
DISTANCES = np.geomspace(0.5, 1e7, 200)
#: A part with no limit is taken to be at least this many cells wide. A table can then follow its tail.
LEAST_CELLS = 1.5
#: Past a table the density falls at least as fast as Cauchy's, and its power is measured over this many cells.
LEAST_POWER = 2.0
SLOPE_CELLS = 2
#: Rows whose weights agree within this share use one table. It doubles until there are few enough tables.
WEIGHT_TOLERANCE = 0.02
MOST_TABLES = 200
#: A smaller weight than this is under the width of any cell.
LEAST_WEIGHT = 1e-6
#: A cell's mass counts as at least this, so that its log is finite.
LEAST_MASS = 1e-30


@dataclass(frozen=True)
class Summand:
    """A standardised error: its distribution function, and its limits, which may be infinite."""

    cdf: Callable[[Floats], Floats]
    low: float
    high: float

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The limits, or where there is none, about where `TAIL_MASS` is left."""
        return (
            self.low if self.low > -np.inf else -_first_beyond(self.cdf(-DISTANCES)),
            self.high if self.high < np.inf else _first_beyond(1 - self.cdf(DISTANCES)),
        )

    @property
    def is_bounded(self) -> bool:
        """Whether it has both limits."""
        return bool(np.isfinite([self.low, self.high]).all())


def _first_beyond(tails: Floats) -> float:
    """The first of `DISTANCES` whose tail is under `TAIL_MASS`, or else the last."""
    return float(DISTANCES[min(int((tails > TAIL_MASS).sum()), len(DISTANCES) - 1)])


class Convolution:
    """Tables for `weights`, which have a row for each reading, a column for each summand, and add up to 1 across."""

    def __init__(self, summands: Sequence[Summand], weights: Floats, is_log_concave: bool) -> None:
        self._summands = summands
        shapes, self._which = _distinct(weights)
        spans = np.array([np.ptp(self._ends(shape)) for shape in shapes])
        narrowest = np.where(shapes > LEAST_WEIGHT, shapes, 1.0).min(axis=1)
        self._cells = int(np.clip(CELLS_PER_SIZE * (spans / narrowest).max(), FEWEST_CELLS, MOST_CELLS))
        self._open = np.array([any(np.isinf(getattr(part, side)) for part in summands) for side in ("low", "high")])

        tables = [self._tabulated(shape) for shape in shapes]
        self._table_ends = np.array([ends for ends, _, _ in tables])
        logs = np.log(np.maximum([masses for _, masses, _ in tables], LEAST_MASS))
        self._logs = logs - logs.max(axis=1, keepdims=True)
        self._ranks = np.array([ranks for _, _, ranks in tables])
        self._tails = self._continued(is_log_concave)

    def _ends(self, shape: Floats) -> Floats:
        """Where the table for these weights begins and ends."""
        ends = shape[:, None] * np.array([part.bulk for part in self._summands])
        limited = np.isfinite([(part.low, part.high) for part in self._summands])
        return np.where(limited, ends, ends.clip(-TAIL_REACH, TAIL_REACH)).sum(axis=0)

    def _tabulated(self, shape: Floats) -> tuple[Floats, Floats, Floats]:
        """The ends of a table, and at each of its points the mass of a cell and the distribution function."""
        least = LEAST_CELLS * np.ptp(self._ends(shape)) / self._cells
        shape = np.where([part.is_bounded for part in self._summands], shape, np.maximum(shape, least))
        ends = self._ends(shape)
        cell = (ends[1] - ends[0]) / self._cells

        # Each part lies on multiples of the cell, as far out as it could still bring the sum back into the table.
        edges = cell * (np.arange(-self._cells - 1, self._cells + 1) + 0.5)
        masses = np.ones(1)
        first = 0
        far_below = 0.0
        for part, weight in zip(self._summands, np.maximum(shape, LEAST_WEIGHT), strict=True):
            ranks = part.cdf(edges / weight)
            own = np.diff(ranks).clip(0)
            present = np.flatnonzero(own > LEAST_MASS)
            masses = np.convolve(masses, own[present[0] : present[-1] + 1])
            first += present[0] - self._cells
            far_below += ranks[0]

        lattice = cell * (first + np.arange(-1, len(masses) + 1))
        masses = np.pad(masses, 1)
        points = np.linspace(ends[0], ends[1], self._cells + 1)
        ranks = far_below + np.interp(points, lattice + cell / 2, np.cumsum(masses))
        logs = np.interp(points, lattice[1:-1], np.log(np.maximum(masses[1:-1], LEAST_MASS)))
        return ends, np.exp(logs), ranks.clip(0, 1)

    def _continued(self, is_log_concave: bool) -> Floats:
        """For each end of each table, the power and the slope that continue it. Only one of them is not 0."""
        drops = self._logs[:, [SLOPE_CELLS, -1 - SLOPE_CELLS]] - self._logs[:, [0, -1]]
        distance = SLOPE_CELLS * np.diff(self._table_ends) / self._cells
        reach = np.abs(self._table_ends)
        slopes = np.maximum(drops / distance, LEAST_POWER / reach)
        as_power = self._open & (not is_log_concave)
        slopes = np.where(self._open, slopes, HARD_EDGE_SLOPE)
        return np.stack([np.where(as_power, slopes * reach, 0.0), np.where(as_power, 0.0, slopes)], axis=2)

    def log_pdf(self, values: Floats) -> Floats:
        """The log density, less that at the peak, of values with a column for each reading."""
        rows = np.ascontiguousarray(values, float).reshape(-1, len(self._which))
        logs = tabulated_logs(rows, self._which, self._table_ends, self._tails, self._logs)
        return logs.reshape(values.shape)

    def cdf(self, values: Floats, rows: Ints | slice) -> Floats:
        """The distribution function of values with a column for each of these readings."""
        which = self._which[rows]
        start, stop = self._table_ends[which].T
        place = ((values - start) / (stop - start) * self._cells).clip(0, self._cells)
        cell = np.minimum(place.astype(int), self._cells - 1)
        level = self._ranks[which, cell]
        ranks = level + (place - cell) * (self._ranks[which, cell + 1] - level)

        def beyond(end: Floats, side: int) -> Floats:
            """The share of the mass past an end that also lies past each value."""
            power, slope = self._tails[which, side].T
            ratios = np.maximum(values / end, 1.0)
            return ratios ** np.minimum(1 - power, 0) * np.exp(-slope * np.abs(end) * (ratios - 1))

        ranks = np.where(values < start, ranks * beyond(start, 0), ranks)
        return np.where(values > stop, 1 - (1 - ranks) * beyond(stop, 1), ranks)


def _distinct(weights: Floats) -> tuple[Floats, Ints]:
    """A few rows of weights that stand for all, and which one stands for each."""
    if (weights == weights[0]).all():
        return weights[:1], np.zeros(len(weights), np.int64)
    logs = np.log(np.maximum(weights, LEAST_WEIGHT))
    tolerance = WEIGHT_TOLERANCE
    while True:
        which = np.zeros(len(weights), np.int64)
        for column in np.round((logs - logs.min(axis=0)) / tolerance).astype(np.int64).T:
            which = np.unique(which * (column.max() + 1) + column, return_inverse=True)[1]
        if which.max() < MOST_TABLES:
            totals = np.column_stack([np.bincount(which, column) for column in weights.T])
            return totals / totals.sum(axis=1, keepdims=True), which
        tolerance *= 2
