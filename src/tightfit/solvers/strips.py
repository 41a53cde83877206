"""A set as its rows state it: low <= y − rows @ x <= high."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.residuals import residuals
from tightfit._utils.arrays import EPS, TINY, Bools, Floats, Ints
from tightfit._utils.threads import slices

#: How far each number may be, relatively, from the decimal or the power that it stands for.
DATA_ROUNDING = 2 * EPS

# Points are tested in blocks that stay in the processor's cache.
_ROWS_IN_BLOCK = 4096
_NUMBERS_IN_BLOCK = 2**18


def accurate_residuals(rows: Floats, y: Floats, x: Floats) -> tuple[Floats, Floats]:
    """y − rows @ x to nearly the last bit, and |y| + |rows| @ |x|, the size of its terms.

    >>> import numpy as np
    >>> from tightfit.solvers.strips import accurate_residuals
    >>> accurate_residuals(np.array([[1e16, 1.0, -1e16]]), np.zeros(1), np.ones(3))[0].tolist()
    [-1.0]
    """
    return residuals(_plain(rows), _plain(y), _plain(x))


def _plain(array: Floats) -> Floats:
    """Contiguous, writable doubles. Any other layout would compile the kernel afresh."""
    array = np.ascontiguousarray(array, float)
    return array if array.flags.writeable else array.copy()


@dataclass(frozen=True)
class Offsets:
    """Limits low <= rows @ (x − origin) <= high, each moved outward by at least `rounding`."""

    origin: Floats
    low: Floats
    high: Floats
    rounding: Floats

    def __add__(self, other: "Offsets") -> "Offsets":
        """The rows of both, which share their origin."""
        return Offsets(
            self.origin,
            np.concatenate([self.low, other.low]),
            np.concatenate([self.high, other.high]),
            np.concatenate([self.rounding, other.rounding]),
        )

    @property
    def slack(self) -> Floats:
        """How far the origin is inside each row."""
        return np.minimum(self.high, -self.low)


@dataclass(frozen=True)
class Strips:
    """One strip a row: low <= y − rows @ x <= high. A limit may be infinite, which leaves a half-space.

    Indexing chooses rows, and `+` joins the rows of two sets.

    >>> import numpy as np
    >>> from tightfit.solvers.strips import Strips
    >>> square = Strips.between(np.eye(2), np.zeros(2), np.ones(2))
    >>> square.hold(np.array([[0.5, 1.0], [0.5, 1.1]])).tolist()
    [True, False]
    """

    rows: Floats
    y: Floats
    low: Floats
    high: Floats

    @classmethod
    def between(cls, rows: Floats, lower: Floats, upper: Floats) -> Self:
        """The strips lower <= rows @ x <= upper."""
        return cls(rows, np.zeros(len(rows)), -upper, -lower)

    @classmethod
    def none(cls, size: int) -> Self:
        """No limits on `size` parameters."""
        return cls.between(np.empty((0, size)), np.empty(0), np.empty(0))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Ints | Bools | slice) -> "Strips":
        return Strips(self.rows[index], self.y[index], self.low[index], self.high[index])

    def __add__(self, other: "Strips") -> "Strips":
        if not len(other):
            return self
        return Strips(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.y, other.y]),
            np.concatenate([self.low, other.low]),
            np.concatenate([self.high, other.high]),
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.rows.shape[1]

    @property
    def two_sided(self) -> Bools:
        """The rows with both limits."""
        return np.isfinite(self.low) & np.isfinite(self.high)

    @property
    def limited(self) -> Bools:
        """The rows with at least one limit."""
        return np.isfinite(self.low) | np.isfinite(self.high)

    def with_rows(self, rows: Floats) -> "Strips":
        """The same limits, in other coordinates."""
        return Strips(np.ascontiguousarray(rows), self.y, self.low, self.high)

    def around(self, origin: Floats) -> Offsets:
        """The strips as seen from `origin`, widened for the rounding of the data and of this step."""
        residual, size = accurate_residuals(self.rows, self.y, origin)
        rounding = DATA_ROUNDING * (size + np.abs(residual)) + TINY
        low = residual - self.high - (rounding + 2 * DATA_ROUNDING * np.abs(self.high))
        high = residual - self.low + (rounding + 2 * DATA_ROUNDING * np.abs(self.low))
        nearer_limit = np.where(high < -low, self.low, self.high)
        return Offsets(origin, low, high, rounding + 2 * DATA_ROUNDING * np.abs(nearer_limit))

    def hold(self, points: Floats) -> Bools:
        """Whether each point is in every strip, to within the rounding of the test."""
        return self.broken(points) == 0

    def broken(self, points: Floats) -> Ints:
        """How many strips each point is outside."""
        counts = np.zeros(len(points), int)
        for rows in slices(len(self), _ROWS_IN_BLOCK):
            block = self[rows]
            for batch in slices(len(points), _NUMBERS_IN_BLOCK // len(block)):
                counts[batch] += _count_broken(block, points[batch])
        return counts


def _count_broken(strips: Strips, points: Floats) -> Ints:
    """`Strips.broken` for one block. The comparisons are negated so that NaN counts as outside."""
    residual = strips.y - points @ strips.rows.T
    excess = np.maximum(strips.low - residual, residual - strips.high)
    suspect = np.flatnonzero(~(excess.max(axis=1) <= 0))
    size = np.abs(strips.y) + np.abs(points[suspect]) @ np.abs(strips.rows).T
    relative_error = DATA_ROUNDING + EPS * strips.size / 2
    counts = np.zeros(len(points), int)
    counts[suspect] = (~(excess[suspect] <= 2 * relative_error * size)).sum(axis=1)
    return counts
