"""Inverting a curve and its bands. The limits of a reading are the ends of the inputs whose band holds it."""

from collections.abc import Callable, Sequence

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Limits

#: A band at some inputs, for the readings at the given positions.
Band = Callable[[Floats, Ints], Limits]


def inverse(
    y: Floats, ends: Floats, name: str, curve: Callable[[Floats], Floats], bands: Sequence[Band]
) -> tuple[Floats, list[Limits]]:
    """The input for each reading, and its limits from each band.

    A reading at an end of the range has limits beyond it, so the search goes a tenth of the range further
    where the curve allows. A limit that it does not find is infinite.
    """
    grid = np.linspace(min(ends), max(ends), 1025)
    values = curve(grid)
    sign = np.sign(values[-1] - values[0])
    turns = np.flatnonzero(~(sign * np.diff(values) > 0))
    if len(turns):
        turn = grid[turns[0] or turns[-1]]
        raise InputError(f"The curve turns or is flat near {name} = {turn:.6g}. Choose a stretch with within=.")
    for side in (0, -1):
        beyond = grid[side] + (grid[side] - grid[-1 - side]) * np.linspace(0, 0.1, 65)[1:]
        try:
            further = curve(beyond)
        except InputError:
            continue
        steady = np.cumprod(sign * (-1 if side == 0 else 1) * np.diff(np.r_[values[side], further]) > 0).astype(bool)
        order = np.argsort(joined := np.r_[grid, beyond[steady]])
        grid, values = joined[order], np.r_[values, further[steady]][order]
    far = np.flatnonzero((y < values.min()) | (y > values.max()))
    if len(far):
        reach = np.sort(curve(np.asarray(ends)))
        raise InputError(f"The reading {y[far[0]]:g} is off the curve, which runs from {reach[0]:g} to {reach[1]:g}.")
    cell = np.searchsorted(sign * values, sign * y).clip(1, len(grid) - 1)
    value = _root(lambda x, rows: sign * (curve(x) - y[rows]), grid[cell - 1], grid[cell], 1e-15)[0]
    slope = sign * (values[cell] - values[cell - 1]) / (grid[cell] - grid[cell - 1])
    return value, [
        (_end(band, y, value, slope, sign, grid[0]), _end(band, y, value, slope, sign, grid[-1])) for band in bands
    ]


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


def _end(band: Band, y: Floats, value: Floats, slope: Floats, sign: float, stop: float) -> Floats:
    """Going from `value` towards `stop`, where the band leaves each reading behind."""
    way = 1.0 if stop > value.mean() else -1.0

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
