"""The margins of given plants under one controller.

All four are read from the sensitivity S = 1 / (1 + L), which is smooth even where the loop gain L has a pole. L is
real where S is, and |L| = 1 where Re S = 1/2. With several outputs, the loop is broken at one sensor at a time, which
gives a diagonal entry of S.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.identification.loops import polynomials
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.plants import PlantBatch
from tightfit.identification.loops.polynomials import Complexes, norms, solved, times, values

NAMES = ("sensitivity_peak", "gain_margin", "phase_margin", "delay_margin")
#: Those of an unstable loop.
UNSTABLE = (np.inf, 0.0, 0.0, 0.0)

#: The share by which the characteristic polynomial may change within a cell of the grid.
CELL_CHANGE = 0.2
#: S is real at 0 and at π, so the grid stops just short of both, where the sign of Im S still shows a crossing.
ENDS = (1e-9, np.pi - 1e-6)
#: A gain margin beyond this comes from the rounding of S = 0 or S = 1, and is infinite.
LARGEST_GAIN_MARGIN = 1e9
#: So many plants share a grid.
PLANTS_AT_ONCE = 500
#: A peak or a crossing is located exactly if, on the grid, it is within this factor of the one that decides.
NEAR_PEAK = 1.03
NEAR_CROSSING = 1.5
#: Each of these steps gains a factor of 4 on a peak's height, and of 10 or more on a crossing's place.
PEAK_STEPS = 9
CROSSING_STEPS = 6


@np.errstate(divide="ignore", invalid="ignore")
def gain_margin(S: Floats) -> Floats:
    """The factor by which the gain must rise or fall to put L at −1, where S has this real value."""
    factor = np.where(S > 1, S / (S - 1), np.where(S < 0, (S - 1) / S, np.inf))
    return np.asarray(factor)


def critical_lag(height: Floats) -> Floats:
    """The phase lag, from 0 to 2π, that puts L at −1 where S = 1/2 + j height."""
    return 2 * np.arctan2(1, 2 * height)


def phase_margin(height: Floats) -> Floats:
    """The smaller of that lag and the lead that would do the same, in degrees."""
    return np.degrees(critical_lag(np.abs(height)))


class Crossover(NamedTuple):
    """A line in the plane of S: the points `origin` + t `direction`."""

    origin: float
    direction: complex

    def coordinates(self, S: Complexes) -> Complexes:
        """The real part is t, and the imaginary part is the distance from the line."""
        return (S - self.origin) * np.conj(self.direction)


PHASE_CROSSOVER = Crossover(0.0, 1)
GAIN_CROSSOVER = Crossover(0.5, 1j)


def loop_angles(P: Floats) -> Floats:
    """A grid that resolves the loop with this characteristic polynomial."""
    return polynomials.resolving(P, polynomials.even_angles(P), CELL_CHANGE)


def margins_of(plants: PlantBatch, controller: Controller) -> Floats:
    """A row for each plant, in the order of NAMES. The delay margin is in steps."""
    found = np.tile(UNSTABLE, (len(plants), 1))
    start = ClosedLoops(plants[:1], controller).resolved(CELL_CHANGE)[0]
    for part in slices(len(plants), PLANTS_AT_ONCE):
        angles, determinants = ClosedLoops(plants[part], controller).resolved(CELL_CHANGE, start)
        is_stable = polynomials.are_stable(determinants)
        if is_stable.any():
            found[part][is_stable] = ClosedLoops(plants[part][is_stable], controller).margins(angles)
    return found


@dataclass(frozen=True)
class ClosedLoops:
    """P = A D + B N and S = D P⁻¹ A, for several plants."""

    plants: PlantBatch
    controller: Controller

    def resolved(self, change: float, start: Floats | None = None) -> tuple[Floats, Complexes]:
        """A grid that resolves every loop, and det P on it."""
        if start is None:
            start = np.union1d(self.plants.angles, polynomials.even_angles(self.controller.D)).clip(*ENDS)
        return polynomials.refined(lambda at: self._characteristic(*self.plants.on_grid(at), at), start, change)

    def on_grid(self, angles: Floats) -> Complexes:
        """S by plant and angle."""
        return self._sensitivity(*self.plants.on_grid(angles), angles)

    def in_turn(self, angles: Floats) -> Complexes:
        """S of each plant at an angle of its own."""
        return self._sensitivity(*self.plants.in_turn(angles), angles)

    def _characteristic(self, A: Complexes, B: Complexes, angles: Floats) -> Complexes:
        return times(A, values(self.controller.D, angles)) + times(B, values(self.controller.N, angles))

    def _sensitivity(self, A: Complexes, B: Complexes, angles: Floats) -> Complexes:
        return times(values(self.controller.D, angles), solved(self._characteristic(A, B, angles), A))

    def margins(self, angles: Floats) -> Floats:
        """As `margins_of`, from a grid that resolves every loop. All must be stable."""
        S = self.on_grid(angles)
        diagonal = S.diagonal(0, 2, 3)
        gain = self._least(diagonal, angles, PHASE_CROSSOVER, lambda real, _: gain_margin(real))
        gain = np.minimum(gain, gain_margin(diagonal[:, [0, -1]].real).min(axis=(1, 2)))
        gain[gain > LARGEST_GAIN_MARGIN] = np.inf
        phase = self._least(diagonal, angles, GAIN_CROSSOVER, lambda height, _: phase_margin(height))
        delay = self._least(diagonal, angles, GAIN_CROSSOVER, lambda height, angle: critical_lag(height) / angle)
        delay[(diagonal[:, -1].real <= GAIN_CROSSOVER.origin).any(axis=1)] = 0.0  # |L| never falls under 1
        return np.column_stack([self._peak(norms(S), angles), gain, phase, delay])

    def _peak(self, sizes: Floats, angles: Floats) -> Floats:
        """The largest size of S, by climbing from each high summit of the grid."""
        peaks = sizes.max(axis=1)
        beside = np.pad(sizes, ((0, 0), (1, 1)))
        is_summit = (sizes > beside[:, :-2]) & (sizes >= beside[:, 2:]) & (sizes * NEAR_PEAK >= peaks[:, None])
        plants, nodes = np.nonzero(is_summit)
        widths = np.pad(np.diff(angles), 1)
        step = np.maximum(widths[nodes], widths[nodes + 1])
        place = angles[nodes]
        height = sizes[plants, nodes]
        at = ClosedLoops(self.plants[plants], self.controller).in_turn
        for _ in range(PEAK_STEPS):
            step = step / 2
            for trial in (place - step, place + step):
                found = norms(at(trial))
                place = np.where(found > height, trial, place)
                height = np.maximum(found, height)
        np.maximum.at(peaks, plants, height)
        return peaks

    def _least(
        self, diagonal: Complexes, angles: Floats, line: Crossover, margin: Callable[[Floats, Floats], Floats]
    ) -> Floats:
        """For each plant, the least `margin` of the place on the line and the angle, wherever S crosses it."""
        points = line.coordinates(diagonal)
        plants, cells, loops = np.nonzero(np.diff(points.imag > 0, axis=1))
        ends = np.array([points[plants, cells, loops], points[plants, cells + 1, loops]])
        brackets = np.array([angles[cells], angles[cells + 1]])

        def least_by_plant(plants: Ints, found: Floats) -> Floats:
            least = np.full(len(diagonal), np.inf)
            np.minimum.at(least, plants, found)
            return least

        rough = margin(_interpolated(ends, ends).real, _interpolated(brackets, ends))
        is_near = rough <= NEAR_CROSSING * least_by_plant(plants, rough)[plants]
        plants, loops, ends, brackets = plants[is_near], loops[is_near], ends[:, is_near], brackets[:, is_near]
        if not len(plants):
            return np.full(len(diagonal), np.inf)
        each = np.arange(len(plants))
        at = ClosedLoops(self.plants[plants], self.controller).in_turn
        for _ in range(CROSSING_STEPS):  # the rule of false position
            angle = _interpolated(brackets, ends)
            point = line.coordinates(at(angle)[each, loops, loops])
            side = ((point.imag > 0) != (ends[0].imag > 0)).astype(int)
            ends[side, each] = point
            brackets[side, each] = angle
        return least_by_plant(plants, margin(_interpolated(ends, ends).real, _interpolated(brackets, ends)))


def _interpolated(pairs: np.ndarray, ends: Complexes) -> np.ndarray:
    """Between each pair, where the chord between the `ends` meets the real axis."""
    return pairs[0] + (pairs[1] - pairs[0]) * (ends[0].imag / (ends[0].imag - ends[1].imag))
