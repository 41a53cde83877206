"""The fit of a nonlinear model whose largest residual is the smallest, by successive linear programmes.

Each step is the minimax fit of the linearised model within a trust region (Madsen, 1975).
"""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InconsistentDataError
from tightfit.posteriors.curves.solution import Solution
from tightfit.posteriors.measurement import Measurement
from tightfit.reporting import digits
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import Strips

MOST_STEPS = 60
#: The search ends when the linearised model promises to gain less than this share of the largest residual.
TOLERANCE = 1e-10
#: The trust region shrinks by this factor after a step that does not help.
SHRINKING = 4.0
#: The minimax fit starts from so many of the best least-squares modes.
MOST_STARTS = 4
#: A row whose error has no width counts as one with this share of the usual width.
LEAST_WIDTH = 1e-8
#: A parameter whose slope is under this share of the largest does not move.
LEAST_SLOPE_SHARE = 1e-100
#: A side of the box of steps that lies this far away counts as open.
NO_LIMIT = 1e100


@dataclass(frozen=True)
class ClosestFit:
    """A point, the factor on the errors' limits that it needs, and the rows that decide that.

    The factor is infinite if some errors have no limits to widen.
    """

    point: Floats
    factor: float
    rows: Ints


def minimax_point(solution: Solution, rows: Ints, middle: Floats, half_width: Floats) -> tuple[Floats, Floats]:
    """The point with the least largest |standardised residual − middle| / half_width in some rows, and those ratios."""
    setup = solution.fits.setup
    fits = [_descended(setup, start, rows, middle, half_width) for start in solution.modes.points[:MOST_STARTS]]
    return min(fits, key=lambda fit: fit[1].max())


def _descended(
    setup: Measurement, point: Floats, rows: Ints, middle: Floats, half_width: Floats
) -> tuple[Floats, Floats]:
    def linearised(at: Floats) -> tuple[Floats, Floats]:
        jacobian, residuals = setup.linearised(at)
        return jacobian[rows] / half_width[:, None], (residuals[rows] - middle) / half_width

    lower, upper = setup.parameters.limits
    jacobian, ratios = linearised(point)
    reach = np.inf
    for _ in range(MOST_STEPS):
        # A step of 1 in these units moves the model by up to the present largest residual.
        largest = np.abs(ratios).max()
        slopes = np.abs(jacobian).max(axis=0)
        moving = np.flatnonzero(slopes > LEAST_SLOPE_SHARE * largest)
        if not largest or not len(moving):
            break
        units = largest / slopes[moving]
        with np.errstate(over="ignore"):
            room = (np.array([lower, upper]) - point)[:, moving] / units
        farthest = min(reach, NO_LIMIT)
        box = room.clip(-farthest, farthest)
        box[np.abs(box) == NO_LIMIT] *= np.inf
        exact = np.zeros(len(rows))
        strips = Strips(jacobian[:, moving] / slopes[moving], ratios / largest, exact, exact)
        constraints = setup.parameters.constraints
        on_steps = constraints.rows[:, setup.parameters.free[moving]] * units
        kept = replace(constraints, rows=on_steps, y=-constraints.rows @ setup.parameters.filled(point))
        allowed = Strips.between(np.eye(len(moving)), *box) + kept
        step = minimax_fit(strips + allowed, np.concatenate([np.ones(len(rows)), np.zeros(len(allowed))]))
        if step is None or step.growth > 1 - TOLERANCE:
            break
        trial = point.copy()
        trial[moving] += step.point * units
        trial = trial.clip(lower, upper)
        trial_jacobian, trial_ratios = linearised(trial)
        if np.abs(trial_ratios).max() < largest:
            point, jacobian, ratios = trial, trial_jacobian, trial_ratios
            reach *= 2
        else:
            reach = np.abs(step.point).max() / SHRINKING
    return point, np.abs(ratios)


def closest_fit(solution: Solution) -> ClosestFit:
    """The point that needs the least widening of the errors' limits, as far as a local search can tell."""
    setup = solution.fits.setup
    likelihood = setup.likelihood
    rows = solution.kept
    deciding = solution.fits.size + 1
    if likelihood.radius is not None:
        residuals = setup.linearised(solution.point)[1]
        factor = float(np.linalg.norm(residuals)) / likelihood.radius
        return ClosestFit(solution.point, factor, np.sort(np.argsort(-np.abs(residuals))[:deciding]))
    if likelihood.is_bounded:
        low = likelihood.standardise(likelihood.low)[rows]
        high = likelihood.standardise(likelihood.high)[rows]
        point, ratios = minimax_point(solution, rows, (low + high) / 2, np.maximum((high - low) / 2, LEAST_WIDTH))
    else:
        point, ratios = minimax_point(solution, rows, np.zeros(len(rows)), np.ones(len(rows)))
    factor = float(ratios.max()) if likelihood.is_bounded else np.inf
    return ClosestFit(point, factor, np.sort(rows[np.argsort(-ratios)[:deciding]]))


def conflict(setup: Measurement, closest: ClosestFit) -> InconsistentDataError:
    """The error for a set that is proved empty."""
    enough = ""
    if np.isfinite(closest.factor):
        enough = f" Error limits {digits.at_least(closest.factor)} times as wide would do."
    return InconsistentDataError(
        f"No parameters fit the readings within their error limits and the bounds: that is proved.{enough} The closest "
        f"fit found is worst in {phrase(setup.labels, closest.rows)}. Check those, the bounds and the model.",
        labelled(setup.labels, closest.rows),
        closest.factor,
    )
