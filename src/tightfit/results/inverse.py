"""Inverting curves and their bands. The limits of a reading are the ends of the inputs whose band holds it.

Each limit is an input at which the band was worked out and found to have left the reading behind. The true curve only
rises or only falls, so the true input is not beyond it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.estimation.bands.quantities import Limits
from tightfit.estimation.roots import SecantSearch

#: The values at some inputs, each on the curve of the given number. They are NaN where it is undefined.
Curves = Callable[[Floats, Ints], Floats]
#: A band at some inputs, less the readings at the given positions.
Band = Callable[[Floats, Ints], Limits]

#: The share of the range by which the margins are first stepped through evenly, and which a first step may take.
NEAR_MARGIN = 0.1
#: Each part of a margin has one point for so many of the range.
POINTS_PER_MARGIN_POINT = 16
#: Where the model ends within a margin, so many points close in on its end so many times: to 2⁻⁶⁰ of a step.
EDGE_POINTS = 64
EDGE_ROUNDS = 10
#: The search for a value stops at a step of this share of a cell. The error after it is about the square of that.
LAST_STEP = 1e-6
#: A value near zero is found to that share of its own size, down to this share of a cell.
SMALLEST_VALUE = 1e-9
#: A value from a chart needs one Newton step, if that is under this share of a cell: the slope there is known to the
#: square of that share.
CHART_STEP = 1e-4
#: The search for a limit goes at most this many times as far in one step.
GROWTH = 4
MOST_STEPS = 200


class Inverted(NamedTuple):
    """Where some readings meet their curves.

    Attributes:
        inputs: the input that gives each, or else the end of the stretch that comes nearest to it.
        slopes: about how steep the curve is there.
        lines: the number of each one's curve.
        reached: which are values of their stretch.
    """

    inputs: Floats
    slopes: Floats
    lines: Ints
    reached: Bools


@dataclass(frozen=True)
class Stretches:
    """For each of some curves, the part about a range that only rises or only falls.

    Attributes:
        curves: their values at any inputs.
        grid: rising inputs across the range and its margins.
        span: the length of the range.
        signs: 1 for a curve that rises, and −1 for one that falls.
        rising: for each curve, its values on the grid times its sign.
        first, last: the places in the grid at which each stretch ends.
        turns: an input in the range near which each curve turns or is undefined; NaN if there is none.
    """

    curves: Curves
    grid: Floats
    span: float
    signs: Floats
    rising: Floats
    first: Ints
    last: Ints
    turns: Floats

    @classmethod
    def of(cls, curves: Curves, count: int, grid: Floats, ends: tuple[float, float]) -> Self:
        """Those of `count` curves, about the range between two points of a grid."""
        start, stop = np.searchsorted(grid, ends)

        values = curves(np.tile(grid, count), np.arange(count).repeat(len(grid))).reshape(count, -1)
        signs = np.sign(values[:, stop] - values[:, start])
        rising = signs[:, None] * values
        steps = np.diff(rising)
        first = start - np.logical_and.accumulate(steps[:, :start][:, ::-1] > 0, axis=1).sum(axis=1)
        last = stop + np.logical_and.accumulate(steps[:, stop:] > 0, axis=1).sum(axis=1)

        # A curve may lie level for a while, as at a blank, but not all the way.
        steady = (steps[:, start:stop] >= 0) & (signs[:, None] != 0)
        change = np.where(steady.any(axis=1), (steady != steady[:, :1]).argmax(axis=1), (stop - start + 1) // 2)
        turns = np.where(steady.all(axis=1), np.nan, grid[start + change])
        return cls(curves, grid, ends[1] - ends[0], signs, rising, first, last, turns)

    def inverted(self, y: Floats, lines: Ints) -> Inverted:
        """For finite readings, each on the curve that `lines` gives, which must not turn."""
        signs = self.signs[lines]
        asked = signs * y
        goal = np.minimum(
            np.maximum(asked, self.rising[lines, self.first[lines]]), self.rising[lines, self.last[lines]]
        )
        cell = self._cells(goal, lines)
        left = self.grid[cell]
        right = self.grid[cell + 1]
        length = right - left
        gap = self.rising[lines, cell] - goal
        slope = (self.rising[lines, cell + 1] - self.rising[lines, cell]) / length

        inputs = np.where(gap == 0, left, right)
        slopes = slope.copy()
        rows = np.flatnonzero((gap < 0) & (goal == asked))
        search = _from_zero(gap[rows], slope[rows], far=length[rows])
        trial = -search.gap / search.slope
        for step in range(MOST_STEPS):
            if not len(rows):
                break
            x = np.minimum(left[rows] + trial, right[rows])
            search = search.after(trial, signs[rows] * self.curves(x, lines[rows]) - goal[rows])
            following = np.where(search.gap == 0, trial, search.next_trial(search.root, search.far, step))
            size = np.minimum(np.maximum(np.abs(x), SMALLEST_VALUE * length[rows]), length[rows])
            inputs[rows] = np.minimum(x + (following - trial), right[rows])
            slopes[rows] = search.slope
            going = np.abs(following - trial) > LAST_STEP * size
            rows = rows[going]
            search = search.only(going)
            trial = following[going]
        return Inverted(inputs, np.where(slopes > 0, slopes, slope), lines, goal == asked)

    def _cells(self, goal: Floats, lines: Ints) -> Ints:
        """For each rising value, the cell of its stretch that first gets there."""
        if len(self.rising) == 1:
            first, last = self.first[0], self.last[0]
            return first + np.searchsorted(self.rising[0, first + 1 : last], goal)
        low, high = self.first[lines], self.last[lines]
        for _ in range(len(self.grid).bit_length()):
            middle = (low + high) // 2
            is_short = (self.rising[lines, middle] < goal) | (middle == low)
            low = np.where(is_short, middle, low)
            high = np.where(is_short, high, middle)
        return low

    def limits(self, found: Inverted, band: Band, at_values: Limits, tolerance: float) -> Limits:
        """The inputs on either side at which a band leaves each reading behind; infinite if not on its stretch.

        Args:
            found: the readings' inputs.
            band: the band, less the readings.
            at_values: the same at those inputs.
            tolerance: a limit may be farther out than need be by this share of its distance from the input.
        """
        # Both sides are searched at once. The first half of each array goes down, and the second half goes up.
        count = len(found.inputs)
        reading = _twice(np.arange(count))
        way = np.repeat([-1.0, 1.0], count)
        starts = _twice(found.inputs)
        stops = self.grid[np.concatenate([self.first[found.lines], self.last[found.lines]])]
        # Going up a rising curve, the band ends up above the reading.
        ends_above = way * _twice(self.signs[found.lines]) > 0
        gap = np.where(ends_above, _twice(at_values[0]), -_twice(at_values[1]))

        limits = np.where(gap > 0, starts, way * np.inf)
        room = np.abs(stops - starts)
        resolution = 2 * np.spacing(np.abs(starts))
        rows = np.flatnonzero((gap <= 0) & np.isfinite(gap))
        search = _from_zero(gap[rows], _twice(found.slopes)[rows], far=np.full(len(rows), np.inf))
        aim = np.fmin(search.root * (1 + tolerance / 2), NEAR_MARGIN * self.span)
        trial = np.maximum(aim, resolution[rows])
        for step in range(MOST_STEPS):
            if not len(rows):
                break
            at_stop = trial >= room[rows]
            trial = np.minimum(trial, room[rows])
            x = np.where(at_stop, stops[rows], starts[rows] + way[rows] * trial)
            lower, upper = band(x, reading[rows])
            search = search.after(trial, np.where(ends_above[rows], lower, -upper))
            passed = search.gap > 0
            limits[rows[passed]] = x[passed]

            allowed = np.maximum(tolerance * trial, resolution[rows])
            going = ~(search.has_just_passed(allowed) | (search.far - search.near <= allowed) | (at_stop & ~passed))
            if not going.any():
                break
            rows = rows[going]
            search = search.only(going)
            trial = search.next_trial(search.root * (1 + tolerance / 2), GROWTH * search.near, step)
        limits = np.nextafter(limits, way * np.inf)
        return limits[:count], limits[count:]


def with_margins(inside: Floats, margin: float, defined: Callable[[Floats], Bools]) -> Floats:
    """A grid for `Stretches`.

    Args:
        inside: rising inputs across the range.
        margin: a stretch goes up to so many times the range further, as long as its curve keeps its way.
        defined: the inputs at which a typical curve has a value.
    """
    span = inside[-1] - inside[0]
    points = len(inside) // POINTS_PER_MARGIN_POINT
    shares = np.union1d(np.linspace(0, NEAR_MARGIN, points + 1), np.geomspace(NEAR_MARGIN, margin, points + 1))
    before = _while_defined(defined, inside[0] - span * shares)
    after = _while_defined(defined, inside[-1] + span * shares)
    return np.unique(np.concatenate([before, inside, after]))


def _twice(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, values])


def _while_defined(defined: Callable[[Floats], Bools], inputs: Floats) -> Floats:
    """Inputs that lead away from the first, up to the last number at which the model is defined."""
    count = np.logical_and.accumulate(defined(inputs[1:])).sum()
    if count == len(inputs) - 1:
        return inputs
    inside, outside = inputs[count : count + 2]
    for _ in range(EDGE_ROUNDS):
        closer = np.linspace(inside, outside, EDGE_POINTS + 1)
        passed = np.logical_and.accumulate(defined(closer[1:-1])).sum()
        inside, outside = closer[passed : passed + 2]
    return np.append(inputs[: count + 1], inside)


def _from_zero(gap: Floats, slope: Floats, far: Floats) -> SecantSearch:
    """Searches for a distance, from the gap and its slope at a distance of zero."""
    zeros = np.zeros(len(gap))
    return SecantSearch(zeros, gap, slope, zeros, far)


@dataclass(frozen=True)
class Chart:
    """One curve and its bands at many inputs, to read off good guesses. It proves nothing, so each guess is tried.

    Attributes:
        inputs: rising inputs.
        sign: 1 if the curve rises, and −1 if it falls.
        rising: times that sign, the curve, and then for each band the sides that give a lower and an upper limit.
        slopes: those of the first row, at the inputs.
    """

    inputs: Floats
    sign: float
    rising: Floats
    slopes: Floats

    @classmethod
    def of(cls, inputs: Floats, values: Floats, bands: list[Limits]) -> Self | None:
        """None unless all are finite, and the curve is nowhere level."""
        sign = np.sign(values[-1] - values[0])
        rising = sign * np.array([values, *(side for band in bands for side in (band[::-1] if sign > 0 else band))])
        if not (np.isfinite(rising).all() and (np.diff(inputs) > 0).all() and (np.diff(rising[0]) > 0).all()):
            return None
        return cls(inputs, sign, np.maximum.accumulate(rising, axis=1), np.gradient(rising[0], inputs, edge_order=2))

    def tried(
        self, y: Floats, rounding: Floats, at: Callable[[Floats], tuple[Floats, list[Limits]]], tolerances: list[float]
    ) -> tuple[Floats, Bools]:
        """The input of each reading and its limits from each band, in rows; and the readings for which all are good.

        Args:
            y, rounding: the readings, and how far each may be from what was read.
            at: gives the curve and its bands at any inputs.
            tolerances: one for each band, as for `Stretches.limits`.
        """
        goal = self.sign * y
        ways = np.array([0.0, *[-1.0, 1.0] * len(tolerances)])[:, None]
        goals = goal + ways * rounding
        x = np.array([np.interp(aim, side, self.inputs) for aim, side in zip(goals, self.rising, strict=True)])
        allowed = np.repeat([0.0, *tolerances], 2)[1:, None] * np.abs(x - x[0])
        x = np.minimum(np.maximum(x + ways * allowed / 2, self.inputs[0]), self.inputs[-1])
        values, bands = at(x.ravel())

        sides = [values, *(side for band in bands for side in (band[::-1] if self.sign > 0 else band))]
        found = np.array([side.reshape(x.shape)[k] for k, side in enumerate(sides)])
        beyond = (self.sign * found - goals) / np.interp(x[0], self.inputs, self.slopes)
        passed = ways[1:] * beyond[1:]
        good = ((passed > 0) & (passed <= allowed[1:])).all(axis=0)
        good &= np.abs(beyond[0]) <= CHART_STEP * np.minimum(np.abs(x[0]), self.inputs[1] - self.inputs[0])
        x[0] -= beyond[0]
        x[1:] = np.nextafter(x[1:], ways[1:] * np.inf)
        return x, good
