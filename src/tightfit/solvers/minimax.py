"""The point at which the largest of some nonlinear residuals is the smallest, by successive linear programmes.

Each step is the minimax fit of the linearised model within a trust region (Madsen, 1975).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import Strips

MOST_STEPS = 60
#: The search ends when the linearised model promises to gain less than this share of the largest residual.
TOLERANCE = 1e-9
#: The trust region shrinks by this factor after a step that does not help.
SHRINKING = 4.0
#: A parameter whose slope is under this share of the largest residual does not move.
LEAST_SLOPE_SHARE = 1e-100
#: A side of the box of steps that lies this far away counts as open.
NO_LIMIT = 1e100


@dataclass(frozen=True)
class LocalMinimax:
    """A point, its residuals, and the rows that kept the last linear programme from doing better."""

    point: Floats
    residuals: Floats
    support: Ints

    @property
    def largest(self) -> float:
        """The largest modulus of a residual. It is infinite where the model is undefined."""
        largest = float(np.abs(self.residuals).max())
        return largest if np.isfinite(largest) else np.inf


@np.errstate(all="ignore")
def local_minimax(
    residuals: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    start: Floats,
    bounds: Floats,
    constraints: Strips,
) -> LocalMinimax:
    """The nearest minimum within the prior limits. `jacobian` gives the fall of the residuals with each coordinate."""
    best = LocalMinimax(start, residuals(start), np.empty(0, int))
    # A start that breaks the constraints must be left, however well it fits.
    is_allowed = bool(constraints.hold(start[None])[0])
    rows = None
    reach = np.inf
    for _ in range(MOST_STEPS):
        largest = best.largest
        rows = jacobian(best.point) if rows is None else rows
        slopes = np.abs(rows).max(axis=0)
        moving = np.flatnonzero((slopes > LEAST_SLOPE_SHARE * largest) & (bounds[0] < bounds[1]))
        if not 0 < largest < np.inf or not len(moving) or not np.isfinite(slopes).all():
            break

        # A step of 1 in these units moves the model by up to the present largest residual.
        units = largest / slopes[moving]
        farthest = min(reach, NO_LIMIT)
        box = ((bounds - best.point)[:, moving] / units).clip(-farthest, farthest)
        box[np.abs(box) == NO_LIMIT] *= np.inf
        room = constraints.y - constraints.rows @ best.point
        allowed = Strips.between(np.eye(len(moving)), *box)
        allowed += replace(constraints, rows=constraints.rows[:, moving] * units, y=room)
        exact = np.zeros(len(rows))
        linear = Strips(rows[:, moving] / slopes[moving], best.residuals / largest, exact, exact)
        step = minimax_fit(linear + allowed[allowed.limited], np.r_[exact + 1, np.zeros(allowed.limited.sum())])
        if step is None:
            break
        best = replace(best, support=step.support[step.support < len(rows)])
        if is_allowed and step.growth > 1 - TOLERANCE:
            break

        point = best.point.copy()
        point[moving] += step.point * units
        point = point.clip(*bounds)
        trial = replace(best, point=point, residuals=residuals(point))
        if trial.largest >= (largest if is_allowed else np.inf):
            reach = np.abs(step.point).max() / SHRINKING
            continue
        best = trial
        if reach == np.inf and abs(trial.largest / largest - step.growth) < TOLERANCE * step.growth:
            break  # the linearised model was right, so the next one would promise nothing
        is_allowed = True
        rows = None
        reach *= 2
    return best
