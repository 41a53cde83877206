"""Inverting a curve and its bands. The limits of a reading are the ends of the inputs whose band holds it.

Each limit is an input at which the band was worked out and found to have left the reading behind. The true curve only
rises or only falls, so the true input is not beyond it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Limits
from tightfit.estimation.roots import SecantSearch

#: A band at some inputs, less the readings at the given positions.
Band = Callable[[Floats, Ints], Limits]
#: The curve is looked at in this many places, to find its turns and to bracket each reading.
GRID_POINTS = 1025
#: A reading at an end of the range has limits beyond it, so the search goes this share of the range further.
MARGIN = 0.1
MARGIN_POINTS = 64
#: Where the model ends within the margin, that many points close in on its end so many times: to 2⁻⁶⁰ of the margin.
EDGE_ROUNDS = 10
#: The search for a value stops at a step of this share of a cell. The error after it is about the square of that.
LAST_STEP = 1e-6
#: A value near zero is found to that share of its own size, down to this share of a cell.
SMALLEST_VALUE = 1e-9
#: The search for a limit goes at most this many times as far in one step.
GROWTH = 4
MOST_STEPS = 200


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
    def of(cls, curve: Callable[[Floats], Floats], defined: Callable[[Floats], Bools], ends: Floats, name: str) -> Self:
        """Between two ends, and a margin beyond each as far as the curve is `defined`. `name` is that of the input."""
        grid = np.linspace(min(ends), max(ends), GRID_POINTS)
        if grid[0] < grid[-1] and not (np.diff(grid) > 0).all():
            raise InputError(
                f"{name} is too far from zero for its range, so doubles cannot hold an inverse reading. "
                "Subtract an origin from that column, and fit again."
            )
        values = curve(grid)
        sign = np.sign(values[-1] - values[0])
        turns = np.flatnonzero(~(sign * np.diff(values) > 0))
        if len(turns):
            turn = grid[turns[0] or turns[-1]]
            raise InputError(f"The curve turns or is flat near {name} = {turn:.6g}. Choose a stretch with within=.")
        stretch = cls(curve, grid, values, sign)
        margin = MARGIN * (grid[-1] - grid[0])
        stretch = stretch.extended(0, _defined_towards(defined, grid[0], grid[0] - margin))
        return stretch.extended(-1, _defined_towards(defined, grid[-1], grid[-1] + margin))

    def extended(self, end: int, beyond: Floats) -> Self:
        """With inputs that lead away from the first (0) or the last (−1) point, as far as the curve keeps its way."""
        if not len(beyond):
            return self
        further = self.curve(beyond)
        steps = np.diff(further, prepend=self.values[end])
        steady = np.logical_and.accumulate(self.sign * np.sign(beyond - self.grid[end]) * steps > 0)
        grid = np.concatenate([self.grid, beyond[steady]])
        values = np.concatenate([self.values, further[steady]])
        order = np.argsort(grid)
        return replace(self, grid=grid[order], values=values[order])

    def reaches(self, readings: Floats) -> Bools:
        """Which readings are values of this stretch. NaN is none."""
        return (self.values.min() <= readings) & (readings <= self.values.max())

    def inputs_for(self, y: Floats) -> tuple[Floats, Floats]:
        """The input for each reading that the stretch reaches, and about how steep the curve is there."""
        rising = self.sign * self.values
        goal = self.sign * y
        cell = (np.searchsorted(rising, goal) - 1).clip(0, len(rising) - 2)
        left = self.grid[cell]
        length = np.diff(self.grid)[cell]
        slope = np.diff(rising)[cell] / length

        inputs = np.empty(len(y))
        slopes = np.empty(len(y))
        rows = np.arange(len(y))
        search = _from_zero(rising[cell] - goal, slope, far=length)
        trial = (-search.gap / slope).clip(0, length)
        for step in range(MOST_STEPS):
            x = np.minimum(left[rows] + trial, self.grid[-1])
            search = search.after(trial, self.sign * self.curve(x) - goal[rows])
            following = np.where(search.gap == 0, trial, search.next_trial(search.root, search.far, step))
            size = np.abs(x).clip(SMALLEST_VALUE * length[rows], length[rows])
            inputs[rows] = x + (following - trial)
            slopes[rows] = search.slope
            going = np.abs(following - trial) > LAST_STEP * size
            if not going.any():
                break
            rows = rows[going]
            search = search.only(going)
            trial = following[going]
        return inputs, np.where(slopes > 0, slopes, slope)

    def limits(self, inputs: Floats, slopes: Floats, band: Band, tolerance: float) -> Limits:
        """The inputs on either side at which a band leaves each reading behind; infinite if not on this stretch.

        Args:
            inputs, slopes: as `inputs_for` gives them.
            band: the band, less the readings.
            tolerance: a limit may be farther out than need be by this share of its distance from the input.
        """
        lower, upper = band(inputs, np.arange(len(inputs)))

        def above(x: Floats, rows: Ints) -> Floats:
            return band(x, rows)[0]

        def below(x: Floats, rows: Ints) -> Floats:
            return -band(x, rows)[1]

        # Going up a rising curve, the band ends up above the reading.
        first, last = (below, -upper), (above, lower)
        if self.sign < 0:
            first, last = last, first
        return (
            _limit(*first, inputs, slopes, self.grid[0], -1.0, tolerance),
            _limit(*last, inputs, slopes, self.grid[-1], 1.0, tolerance),
        )


def _defined_towards(defined: Callable[[Floats], Bools], start: float, stop: float) -> Floats:
    """Evenly spaced inputs after `start`, up to `stop` or else up to the last at which the model is defined."""
    inputs = np.linspace(start, stop, MARGIN_POINTS + 1)
    count = np.logical_and.accumulate(defined(inputs[1:])).sum()
    if count == MARGIN_POINTS:
        return inputs[1:]
    inside, outside = inputs[count : count + 2]
    for _ in range(EDGE_ROUNDS):
        closer = np.linspace(inside, outside, MARGIN_POINTS + 1)
        passed = np.logical_and.accumulate(defined(closer[1:-1])).sum()
        inside, outside = closer[passed : passed + 2]
    return np.append(inputs[1 : count + 1], inside)


def _from_zero(gap: Floats, slope: Floats, far: Floats) -> SecantSearch:
    """Searches for a distance, from the gap and its slope at a distance of zero."""
    zeros = np.zeros(len(gap))
    return SecantSearch(zeros, gap, slope, zeros, far)


def _limit(
    gap_at: Callable[[Floats, Ints], Floats],
    gap: Floats,
    inputs: Floats,
    slopes: Floats,
    stop: float,
    way: float,
    tolerance: float,
) -> Floats:
    """Going from each input towards `stop`, up (`way` 1) or down (−1), a place where the gap has become positive."""
    limits = np.where(gap > 0, inputs, way * np.inf)
    room = np.abs(stop - inputs)
    resolution = 2 * np.spacing(np.abs(inputs))
    rows = np.flatnonzero((gap <= 0) & np.isfinite(gap))
    search = _from_zero(gap[rows], slopes[rows], far=np.full(len(rows), np.inf))
    trial = np.maximum(-search.gap / search.slope * (1 + tolerance / 2), resolution[rows])
    for step in range(MOST_STEPS):
        if not len(rows):
            break
        at_stop = trial >= room[rows]
        trial = np.minimum(trial, room[rows])
        x = np.where(at_stop, stop, inputs[rows] + way * trial)
        search = search.after(trial, gap_at(x, rows))
        passed = search.gap > 0
        limits[rows[passed]] = x[passed]

        allowed = np.maximum(tolerance * trial, resolution[rows])
        going = ~(search.has_just_passed(allowed) | (search.far - search.near <= allowed) | (at_stop & ~passed))
        rows = rows[going]
        search = search.only(going)
        trial = search.next_trial(search.root * (1 + tolerance / 2), GROWTH * search.near, step)
    return np.nextafter(limits, way * np.inf)
