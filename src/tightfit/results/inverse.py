"""Inverting a curve and its bands. The limits of a reading are the ends of the inputs whose band holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Limits

#: A band at some inputs, for the readings at the given positions.
Band = Callable[[Floats, Ints], Limits]
#: The curve is looked at in this many places, to find its turns and to bracket each reading.
GRID_POINTS = 1025
#: A reading at an end of the range has limits beyond it, so the search goes this share of the range further.
MARGIN = 0.1
MARGIN_POINTS = 64


@dataclass(frozen=True)
class Stretch:
    """A part of a curve that only rises or only falls.

    Attributes:
        curve: its value at any inputs.
        grid, values: rising inputs along it, and its values there.
        sign: 1 if it rises, and −1 if it falls.
    """

    curve: Callable[[Floats], Floats]
    grid: Floats
    values: Floats
    sign: float

    @classmethod
    def of(cls, curve: Callable[[Floats], Floats], ends: Floats, name: str) -> Self:
        """Between two ends, and a margin beyond each as far as the curve allows. `name` is that of the input."""
        grid = np.linspace(min(ends), max(ends), GRID_POINTS)
        values = curve(grid)
        sign = np.sign(values[-1] - values[0])
        turns = np.flatnonzero(~(sign * np.diff(values) > 0))
        if len(turns):
            turn = grid[turns[0] or turns[-1]]
            raise InputError(f"The curve turns or is flat near {name} = {turn:.6g}. Choose a stretch with within=.")
        return cls(curve, grid, values, sign)._extended(0)._extended(-1)

    def _extended(self, end: int) -> Self:
        """With a margin beyond the first (0) or the last (−1) point."""
        outward = self.grid[end] - self.grid[-1 - end]
        beyond = self.grid[end] + outward * np.linspace(0, MARGIN, MARGIN_POINTS + 1)[1:]
        try:
            further = self.curve(beyond)
        except InputError:  # the model is not defined there
            return self
        steps = np.diff(further, prepend=self.values[end])
        steady = np.logical_and.accumulate(self.sign * np.sign(outward) * steps > 0)
        grid = np.concatenate([self.grid, beyond[steady]])
        values = np.concatenate([self.values, further[steady]])
        order = np.argsort(grid)
        return replace(self, grid=grid[order], values=values[order])

    def reaches(self, readings: Floats) -> Bools:
        """Which readings are values of this stretch. NaN is none."""
        return (self.values.min() <= readings) & (readings <= self.values.max())


def inverse(y: Floats, stretch: Stretch, bands: Sequence[Band]) -> tuple[Floats, list[Limits]]:
    """The input for each reading that the stretch reaches, and its limits from each band.

    A limit that is not found on the stretch is infinite.
    """
    grid = stretch.grid
    values = stretch.values
    sign = stretch.sign
    cell = np.searchsorted(sign * values, sign * y).clip(1, len(grid) - 1)
    value = _root(lambda x, rows: sign * (stretch.curve(x) - y[rows]), grid[cell - 1], grid[cell], 1e-15)[0]
    slope = sign * (values[cell] - values[cell - 1]) / (grid[cell] - grid[cell - 1])
    limits = [
        (_end(band, y, value, slope, sign, grid[0], -1.0), _end(band, y, value, slope, sign, grid[-1], 1.0))
        for band in bands
    ]
    return value, limits


def _root(function: Callable[[Floats, Ints], Floats], inner: Floats, outer: Floats, share: float) -> Limits:
    """Brackets of `share` of the first ones' length, with the end on the side of `outer` last."""
    from scipy.optimize.elementwise import find_root

    def scaled(t: Floats, rows: Floats) -> Floats:
        at = rows.astype(int).ravel()
        return function(inner[at] + t.ravel() * (outer - inner)[at], at).reshape(t.shape)

    count, tolerances = len(inner), {"xatol": share, "xrtol": 0.0, "fatol": 0.0}
    found = find_root(scaled, (np.zeros(count), np.ones(count)), args=(np.arange(count) * 1.0,), tolerances=tolerances)
    near, far = (np.where(found.f_x == 0, found.x, end) for end in found.bracket)
    return inner + near * (outer - inner), inner + np.where(found.success, far, 1.0) * (outer - inner)


def _end(band: Band, y: Floats, value: Floats, slope: Floats, sign: float, stop: float, way: float) -> Floats:
    """Going from `value` towards `stop`, up (`way` 1) or down (−1), where the band leaves each reading behind."""

    def gap(x: Floats, rows: Ints) -> Floats:
        lower, upper = band(x, rows)
        return lower - y[rows] if way * sign > 0 else y[rows] - upper

    rows, ends = np.arange(len(y)), np.full(len(y), way * np.inf)
    lower, upper = band(value, rows)
    step = np.maximum(upper - lower, 4 * np.spacing(np.abs(y))) / slope
    rows = rows[np.isfinite(step)]
    while len(rows):
        outer = value[rows] + way * np.minimum(step[rows], np.abs(stop - value[rows]))
        left = gap(outer, rows) > 0
        ends[rows[left]], step = outer[left], 4 * step + 4 * np.spacing(np.abs(value))
        rows = rows[~left & (step[rows] < 4 * np.abs(stop - value[rows]))]
    rows = np.flatnonzero(np.isfinite(ends))
    if len(rows):
        ends[rows] = _root(lambda x, some: gap(x, rows[some]), value[rows], ends[rows], 1e-4)[1]
    return np.nextafter(ends, way * np.inf)
