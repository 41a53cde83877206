"""A set as its rows state it: low <= y − rows @ x <= high."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.residuals import residuals
from tightfit._utils.arrays import EPS, TINY, Bools, Floats, Ints
from tightfit._utils.threads import slices

#: How far each number may be from the decimal, or the power, that it stands for.
DATA_ROUNDING = 2 * EPS


def accurate_residuals(rows: Floats, y: Floats, x: Floats) -> tuple[Floats, Floats]:
    """y − rows @ x to nearly the last bit, and the size of its terms."""
    plain = [np.require(array, float, ["C", "W"]) for array in (rows, y, x)]
    return residuals(*plain)


@dataclass(frozen=True)
class Offsets:
    """Limits low <= rows @ (x − origin) <= high, each moved outward by at least `rounding`."""

    origin: Floats
    low: Floats
    high: Floats
    rounding: Floats

    @property
    def slack(self) -> Floats:
        """How far the origin is inside each row."""
        return np.minimum(self.high, -self.low)


@dataclass(frozen=True)
class Strips:
    """One strip a row. A limit may be infinite, which leaves a half-space."""

    rows: Floats
    y: Floats
    low: Floats
    high: Floats

    @classmethod
    def between(cls, rows: Floats, lower: Floats, upper: Floats) -> Self:
        """lower <= rows @ x <= upper."""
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
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Strips(*(np.concatenate(pair) for pair in parts))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.rows.shape[1]

    @property
    def two_sided(self) -> Bools:
        """The rows with both limits."""
        return np.isfinite(self.low) & np.isfinite(self.high)

    def with_rows(self, rows: Floats) -> "Strips":
        """The same limits, in other coordinates."""
        return Strips(np.ascontiguousarray(rows), self.y, self.low, self.high)

    def around(self, origin: Floats) -> Offsets:
        """The strips as seen from `origin`, widened for the rounding of the data and of this step."""
        residual, size = accurate_residuals(self.rows, self.y, origin)
        rounding = DATA_ROUNDING * (size + np.abs(residual)) + TINY
        low = residual - self.high - (rounding + 2 * DATA_ROUNDING * np.abs(self.high))
        high = residual - self.low + (rounding + 2 * DATA_ROUNDING * np.abs(self.low))
        nearer = np.where(high < -low, self.low, self.high)
        return Offsets(origin, low, high, rounding + 2 * DATA_ROUNDING * np.abs(nearer))

    def hold(self, points: Floats) -> Bools:
        """Whether each point is in every strip, to within the rounding of the test."""
        return self.broken(points) == 0

    def broken(self, points: Floats) -> Ints:
        """How many strips each point is outside."""
        counts = np.zeros(len(points), int)
        allowance = DATA_ROUNDING + EPS * self.size / 2
        for some in slices(len(self), 4096):
            part = self[some]
            for batch in slices(len(points), 2**18 // len(part)):
                residual = part.y - points[batch] @ part.rows.T
                excess = np.maximum(part.low - residual, residual - part.high)
                doubtful = batch.start + np.flatnonzero(~(excess.max(axis=1) <= 0))
                size = np.abs(part.y) + np.abs(points[doubtful]) @ np.abs(part.rows).T
                counts[doubtful] += (~(excess[doubtful - batch.start] <= 2 * allowance * size)).sum(axis=1)
        return counts
