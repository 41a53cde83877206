"""Limits that hold in exact arithmetic, from approximate multipliers (after Neumaier and Shcherbina, 2004).

For d = x − origin and any multipliers λ,

    goal @ d = λ @ (rows @ d) + (goal − λ @ rows) @ d <= bound + leak @ |d|.

Only the caller's own rows enter here. Frames, screening and solvers choose λ: a poor choice gives a
loose limit, and never a wrong one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, Ints, up
from tightfit._utils.threads import slices
from tightfit.solvers.strips import DATA_ROUNDING, Offsets, accurate_residuals


def sum_error(terms: int) -> float:
    """A bound on the relative rounding error of a sum of products, in any order, with room to spare."""
    return (terms + 6) * EPS / 2


def box_support(goals: Floats, lower: Floats, upper: Floats) -> Floats:
    """An upper limit on each goal @ x over a box, whose sides may be infinite."""
    terms = goals * np.where(goals == 0, 0.0, np.where(goals > 0, upper, lower))
    return terms.sum(axis=1) + (sum_error(len(lower)) + DATA_ROUNDING) * np.abs(terms).sum(axis=1) + TINY


@dataclass(frozen=True)
class Proof:
    """goals[k] @ d <= bound[k] + leak[k] @ |d| on the whole set."""

    goals: Floats
    origin: Floats
    bound: Floats
    leak: Floats

    @classmethod
    def of(cls, rows: Floats, offsets: Offsets, goals: Floats, bases: Ints, duals: Floats) -> Self:
        """Weigh rows[bases[k]] by duals[k] for each goal."""
        error = sum_error(bases.shape[1])
        terms = duals * np.where(duals == 0, 0.0, np.where(duals > 0, offsets.high[bases], offsets.low[bases]))
        bound = terms.sum(axis=1) + error * np.abs(terms).sum(axis=1) + TINY
        leak = np.empty(goals.shape)
        for part in slices(len(goals), max(1, 2**18 // goals.shape[1] ** 2)):
            used, weights = rows[bases[part]], duals[part, None, :]
            rest = np.abs(goals[part] - (weights @ used)[:, 0])
            sizes = (np.abs(weights) @ np.abs(used))[:, 0] + np.abs(goals[part])
            leak[part] = rest * (1 + error) + (error + DATA_ROUNDING) * sizes
        return cls(goals, offsets.origin, bound, leak)

    def extent(self) -> Floats | None:
        """A bound on each |d|, from goals that are the identity and then its negative.

        The inequalities say |d| <= bound + leak @ |d|. A positive vector that this map shrinks proves
        that the set is bounded, and bounds it. None if rounding leaks too much for that.
        """
        n = len(self.origin)
        bound = np.maximum(np.maximum(self.bound[:n], self.bound[n:]), TINY)
        leak = np.maximum(self.leak[:n], self.leak[n:])
        extent = bound * 1.01
        with np.errstate(all="ignore"):
            for _ in range(60):
                image = (bound + leak @ extent) * (1 + sum_error(n)) + TINY
                if (image < extent).all():
                    return image if np.isfinite(extent).all() else None
                extent = image * 1.01
        return None

    def upper(self, extent: Floats) -> Floats:
        """An upper limit on each goal @ x, given |d| <= extent."""
        n = len(self.origin)
        minus_level, size = accurate_residuals(self.goals, np.zeros(len(self.goals)), self.origin)
        doubt = (self.leak @ extent + DATA_ROUNDING * size) * (1 + sum_error(n)) + EPS * np.abs(minus_level)
        return up(up(self.bound + (doubt + TINY)) - minus_level)
