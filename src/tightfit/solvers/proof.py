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
from tightfit.solvers.optima import multiplier_matrix
from tightfit.solvers.strips import DATA_ROUNDING, Offsets, accurate_residuals

_SPARE_ROUNDINGS = 6  # for the second-order terms, and for the few operations that apply the bound
_INFLATION = 1.01  # of a trial extent, so that its image can fall strictly inside it (Rump's ε-inflation)
_MOST_INFLATIONS = 60


def sum_error(terms: int) -> float:
    """A bound on the relative rounding error of a sum of products, in any order (Higham, 2002, section 3.1)."""
    return (terms + _SPARE_ROUNDINGS) * EPS / 2


def _largest_terms(weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """The largest of weight · value for each value between its limits. A weight of zero ignores an infinite limit."""
    sides = np.where(weights > 0, upper, lower)
    return weights * np.where(weights == 0, 0.0, sides)


def box_support(goals: Floats, lower: Floats, upper: Floats) -> Floats:
    """An upper limit on each goal @ x over a box, whose sides may be infinite.

    >>> import numpy as np
    >>> from tightfit.solvers.proof import box_support
    >>> box_support(np.array([[1.0, -1.0]]), np.zeros(2), np.array([2.0, np.inf])).round(9).tolist()
    [2.0]
    """
    terms = _largest_terms(goals, lower, upper)
    relative_error = sum_error(len(lower)) + DATA_ROUNDING
    return terms.sum(axis=1) + relative_error * np.abs(terms).sum(axis=1) + TINY


@dataclass(frozen=True)
class Proof:
    """goals[k] @ d <= bound[k] + leak[k] @ |d| on the whole set, where d = x − origin.

    `leak` bounds the part of the goal that the multipliers leave unexplained: the dual residual.
    """

    goals: Floats
    origin: Floats
    bound: Floats
    leak: Floats

    @classmethod
    def of(cls, rows: Floats, offsets: Offsets, goals: Floats, bases: Ints, duals: Floats) -> Self:
        """Weigh rows[bases[k]], whose limits are in `offsets`, by duals[k] for each goal."""
        error = sum_error(bases.shape[1])  # the other terms of each sum are zeros, which add no error
        used, weights = multiplier_matrix(bases, duals)
        terms = _largest_terms(weights, offsets.low[used], offsets.high[used])
        bound = terms.sum(axis=1) + error * np.abs(terms).sum(axis=1) + TINY
        rows = rows[used]
        unexplained = np.abs(goals - weights @ rows)
        sizes = np.abs(weights) @ np.abs(rows) + np.abs(goals)
        leak = unexplained * (1 + error) + (error + DATA_ROUNDING) * sizes
        return cls(goals, offsets.origin, bound, leak)

    def extent(self) -> Floats | None:
        """A bound on each |d|, from the proof of a box's goals. None if the leak is too large to give one.

        The inequalities say |d| <= bound + leak @ |d|. A positive vector that this map shrinks proves
        that the set is bounded, and bounds it.
        """
        size = len(self.origin)
        bound = np.maximum(np.maximum(self.bound[:size], self.bound[size:]), TINY)
        leak = np.maximum(self.leak[:size], self.leak[size:])
        extent = bound * _INFLATION
        with np.errstate(all="ignore"):
            for _ in range(_MOST_INFLATIONS):
                image = (bound + leak @ extent) * (1 + sum_error(size)) + TINY
                if (image < extent).all():
                    return image if np.isfinite(extent).all() else None
                extent = image * _INFLATION
        return None

    def upper(self, extent: Floats) -> Floats:
        """An upper limit on each goal @ x, given |d| <= extent."""
        minus_level, term_sizes = accurate_residuals(self.goals, np.zeros(len(self.goals)), self.origin)
        allowance = (self.leak @ extent + DATA_ROUNDING * term_sizes) * (1 + sum_error(len(self.origin)))
        allowance += EPS * np.abs(minus_level)
        return up(up(self.bound + (allowance + TINY)) - minus_level)
