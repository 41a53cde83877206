"""Rough optima of many large programmes at once, from which the simplex needs only a few pivots.

With n unknowns the simplex takes several times n pivots, each limited by memory. The alternating direction method
of multipliers (Boyd, Parikh, Chu, Peleato and Eckstein, 2011) does the same work for all goals together in two
single-precision matrix products a step, and finds all but about 1 % of each basis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import TINY, Floats, Ints, row_lengths
from tightfit.solvers.frames import Frame

f32 = np.float32

# These gave the least total time on random problems of 50 to 500 unknowns. They cannot change an answer.
_STEP_LENGTH = 1.3  # for each row of a basis, in units of the near rows' distance
_RELAXATION = 1.8
_FEWEST_STEPS = 15
_STEPS_PER_UNKNOWN = 0.45

_FARTHEST = 1e6  # keeps the weights clear of the slow, subnormal numbers
_LEAST_CONDITIONING = 1e-6


@dataclass(frozen=True)
class RoughSolver:
    """Approximate maxima over low <= orthonormal @ v <= high, for u = unit · frame.vectors(v)."""

    frame: Frame
    unit: float
    orthonormal: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats, low: Floats, high: Floats, unit: float) -> Self | None:
        """For low <= rows @ u <= high, with rows of unit length of which the near ones are `unit` from the origin.

        Returns:
            None if the rows do not surround the origin well enough for single precision.
        """
        distances = np.minimum(high, -low) / unit
        if len(rows) < rows.shape[1] or distances.min() < -1:
            return None
        # Far rows weigh less, so that those which never bind do not hold the steps back.
        weights = 1 / (1 + distances.clip(0, _FARTHEST))
        weighted = rows * weights[:, None]
        frame = Frame.whitening(weighted)
        if not frame.conditioning > _LEAST_CONDITIONING:
            return None
        with np.errstate(over="ignore"):
            low, high = (np.array([low, high]) / unit * weights).astype(f32)
        return cls(frame, unit, frame.rows(weighted).astype(f32), low, high)

    def maximise(self, goals: Floats) -> tuple[Floats, Ints]:
        """For each goal, a point near its optimum and the rows that probably meet there, likeliest first."""
        size = goals.shape[1]
        pushes = self.frame.rows(goals)
        pushes = (pushes / (row_lengths(pushes)[:, None] + TINY) * _STEP_LENGTH * size**0.5).astype(f32)

        # The state is each row's value plus its scaled multiplier. Clipping it to the limits separates the two.
        state = np.zeros((len(goals), len(self.low)), f32)
        values = np.empty_like(state)
        work = np.empty_like(state)
        for _ in range(_FEWEST_STEPS + int(_STEPS_PER_UNKNOWN * size)):
            np.minimum(np.maximum(state, self.low, out=values), self.high, out=values)
            np.subtract(values, state, out=work)
            work += values
            points = work @ self.orthonormal + pushes
            np.matmul(points, self.orthonormal.T, out=work)
            work -= values
            work *= _RELAXATION
            state += work

        pressure = np.maximum(state - self.high, self.low - state)
        bases = np.argsort(-pressure, axis=1)[:, :size]
        return self.unit * self.frame.vectors(points.T.astype(float)).T, bases
