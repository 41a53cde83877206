"""The two halves of a step, a move and a reading. Each can act on particles, and can state itself as linear limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Bools, Floats
from tightfit._utils.checks import MAX_MAGNITUDE
from tightfit.filtering.angles import nearest_turn, possible_turns
from tightfit.filtering.maps import OUTWARD, CurvedMap, Map, half_widths, hull, magnitudes, middle, overlap
from tightfit.filtering.noises import StepNoise
from tightfit.solvers.outcomes import EmptySet

#: A sum here has at most 30 states, 30 disturbances and a few more terms, each of which rounds by half of EPS.
SUM_ROUNDING = 64 * EPS
#: A remainder below this share of a state's width is not worth a variable of its own.
NEGLIGIBLE_REMAINDER = 1e-9
#: The cells of one round. Enclosing them takes about as long as the rest of a step.
_CELLS = 256
#: A further round is worth its work if the last one took this share off some side.
_WORTHWHILE = 0.1


class GuaranteeLost(Exception):
    """The limits on the state are no longer finite."""


@dataclass(frozen=True)
class Prediction:
    """A move from a box, as x⁺ = A x + offset + G w ± slack for some |w| <= 1.

    Attributes:
        linear_box: a box that holds x⁺, from that equation alone.
        box: the same, cut by whatever else is known.
    """

    A: Floats
    G: Floats
    offset: Floats
    slack: Floats
    linear_box: Floats
    box: Floats


@dataclass(frozen=True)
class Move:
    """x⁺ = function(x) + G w, for disturbances w from `noise`. Without noise, the state only stays where it is.

    Attributes:
        variation: how much more each state can move if w varies within the step.
    """

    function: Map
    G: Floats
    noise: StepNoise | None
    variation: Floats | None = None

    def children(self, parents: Floats, rng: np.random.Generator) -> Floats:
        """A draw of the next state for each parent (across)."""
        if self.noise is None:
            return parents
        children = self.function.values(parents)
        draws = self.noise.draws(parents.shape[1], rng)
        children += self.G * draws if len(draws) == 1 else self.G @ draws  # BLAS is slow over a single term
        return children

    def predicted(self, box: Floats, columns: int) -> Prediction:
        """The move from any state in a box. G has `columns` columns, of which those past the noise's are remainders."""
        affine = self.function.linearised(box)
        pushed = self.G[: box.shape[1]]  # without the shared errors that the window does not hold
        n, g = pushed.shape
        G = np.zeros((n, columns))
        drift = np.zeros(n)
        slack = affine.slack
        if self.noise is not None:
            G[:, :g] = pushed * self.noise.half
            drift = pushed @ self.noise.middle
            slack = slack + (g + 4) * EPS * (np.abs(pushed) @ magnitudes(self.noise.limits))
        pushes = np.abs(G).sum(axis=1)
        if self.variation is not None:
            pushes += self.variation
        remainder = 0.0 if affine.remainder is None else affine.remainder

        gains = np.abs(affine.matrix)
        offset = affine.offset + drift
        half = gains @ half_widths(box) + pushes + remainder
        rounding = SUM_ROUNDING * (gains @ magnitudes(box) + np.abs(offset) + half) + TINY
        if not half.max() < MAX_MAGNITUDE:
            raise GuaranteeLost
        linear_box = affine.matrix @ middle(box) + offset + OUTWARD * (half + slack + rounding)

        if columns > g:
            spread = remainder + (np.zeros(n) if self.variation is None else self.variation)
            negligible = spread <= NEGLIGIBLE_REMAINDER * half
            _add_remainders(G, np.where(negligible, 0.0, spread))
            slack = slack + rounding + np.where(negligible, spread, 0.0)
        cut = linear_box
        if affine.values is not None:
            cut = overlap(linear_box, affine.values + drift + OUTWARD * (pushes + slack + rounding))
        return Prediction(affine.matrix, G, offset, slack, linear_box, cut)


def _add_remainders(G: Floats, remainders: Floats) -> None:
    """Fill the last columns of G with one for each state. A disturbance of only that state joins it."""
    alone = np.count_nonzero(G, axis=0) == 1
    merged = remainders + np.abs(G) @ alone
    G[:, alone] = 0.0
    G[:, -len(G) :] = np.diag(merged)


@dataclass(frozen=True)
class SensorReading:
    """y = function(x) + v, for errors v from `noise`. NaN in y is a missing reading.

    Attributes:
        periods: a full turn for each sensor that reads an angle, and 0 for the others; None if none does.
    """

    function: Map
    y: Floats
    noise: StepNoise
    periods: Floats | None = None

    @cached_property
    def present(self) -> Bools:
        """Which sensors gave a reading."""
        return ~np.isnan(self.y)

    @cached_property
    def allowed(self) -> Floats:
        """Lower and upper limits on the function's values."""
        errors = self.noise.limits[::-1]
        rounding = 4 * EPS * (np.abs(self.y) + np.abs(errors)) + TINY
        return np.where(self.present, self.y - errors + OUTWARD * rounding, OUTWARD * np.inf)

    def without(self, sensors: Bools) -> "SensorReading":
        """The same, with these sensors missing."""
        return replace(self, y=np.where(sensors, np.nan, self.y))

    def residuals(self, points: Floats) -> Floats:
        """The error that each sensor (down) would have made, were the state each point (across)."""
        residuals = self.y[:, None] - self.function.values(points)
        if self.periods is not None:
            for sensor in np.flatnonzero(self.periods):
                residuals[sensor] = nearest_turn(residuals[sensor], 0.0, self.periods[sensor])
        return residuals

    def strips(self, box: Floats) -> tuple[Floats, Floats, float]:
        """Rows, and limits on rows @ x for the states in a box.

        The last result is the largest remainder, as a share of its sensor's own half-width.
        """
        affine = self.function.linearised(box)
        allowed = self.allowed
        margin = affine.slack
        curvature = 0.0
        if affine.remainder is not None:
            margin = margin + affine.remainder
            shares = affine.remainder[self.present & self.noise.bounded]
            with np.errstate(over="ignore"):
                curvature = (shares / (self.noise.half[self.present & self.noise.bounded] + TINY)).max(initial=0.0)
        if self.periods is not None and affine.values is not None:
            allowed = np.array(possible_turns(allowed, affine.values[0], affine.values[1], self.periods))
        if margin.any():
            allowed = allowed - affine.offset + OUTWARD * (margin + 2 * EPS * (np.abs(allowed) + margin))
        return affine.matrix, allowed, curvature


def contracted(box: Floats, reading: SensorReading, wrong: int, rounds: int) -> Floats:
    """A box that holds every state of `box` that agrees with all but `wrong` of the sensors.

    This is set inversion (Jaulin and Walter, 1993) with a fixed number of cells, for a box that is too wide for the
    measurement to be nearly linear on it. Raises EmptySet if there is no such state.
    """
    function = cast(CurvedMap, reading.function)
    for _ in range(rounds):
        cells = _grid(box, function.sensitivities(box)[reading.present].sum(axis=0))
        kept = cells[misses(reading, cells).sum(axis=1) <= wrong]
        if not len(kept):
            raise EmptySet
        narrowed = hull(kept)
        is_shrinking = (half_widths(narrowed) < (1 - _WORTHWHILE) * half_widths(box)).any()
        box = narrowed
        if not is_shrinking:
            break
    return box


def misses(reading: SensorReading, boxes: Floats) -> Bools:
    """For each of many boxes (down), the sensors (across) whose readings no state in it can give."""
    lower, upper = cast(CurvedMap, reading.function).ranges(boxes)
    low, high = reading.allowed
    if reading.periods is not None:
        low, high = possible_turns(reading.allowed, lower, upper, reading.periods)
    return ((lower > high) | (upper < low) | (lower > upper)) & reading.present


def _grid(box: Floats, sensitivities: Floats) -> Floats:
    """Cells that cover a box. The sides that matter more to the sensors are cut into more parts."""
    parts = np.ones(len(sensitivities), int)
    while True:
        side = int((sensitivities / parts).argmax())
        if not sensitivities[side] or parts.prod() // parts[side] * (parts[side] + 1) > _CELLS:
            break
        parts[side] += max(1, parts[side] // 4)
    cells = np.repeat(box[None], parts.prod(), axis=0)
    cut = np.flatnonzero(parts > 1).tolist()
    for side, positions in zip(cut, np.indices(parts[cut].tolist()).reshape(len(cut), len(cells)), strict=True):
        edges = np.linspace(box[0, side], box[1, side], parts[side] + 1)
        cells[:, 0, side] = edges[positions]
        cells[:, 1, side] = edges[positions + 1]
    return cells
