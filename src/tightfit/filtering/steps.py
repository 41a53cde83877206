"""The two halves of a step, a move and a reading. Each can act on particles, and can state itself as linear limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Bools, Floats
from tightfit._utils.checks import MAX_MAGNITUDE
from tightfit.filtering.angles import nearest_turn, possible_turns
from tightfit.filtering.maps import OUTWARD, Map, half_widths, magnitudes, middle, overlap
from tightfit.filtering.noises import StepNoise

#: A sum here has at most 30 states, 30 disturbances and a few more terms, each of which rounds by half of EPS.
SUM_ROUNDING = 64 * EPS
#: A remainder below this share of a state's width is not worth a variable of its own.
NEGLIGIBLE_REMAINDER = 1e-9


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
        children += self.G.dot(self.noise.draws(parents.shape[1], rng))
        return children

    def predicted(self, box: Floats, columns: int) -> Prediction:
        """The move from any state in a box. G has `columns` columns, of which those past the noise's are remainders."""
        affine = self.function.linearised(box)
        n, g = self.G.shape
        G = np.zeros((n, columns))
        drift = np.zeros(n)
        slack = affine.slack
        if self.noise is not None:
            G[:, :g] = self.G * self.noise.half
            drift = self.G @ self.noise.middle
            slack = slack + (g + 4) * EPS * (np.abs(self.G) @ magnitudes(self.noise.limits))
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
class Reading:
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

    def without(self, sensors: Bools) -> "Reading":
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
