"""The fit of a curve that needs the least widening of the errors' limits."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InconsistentDataError
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.measurement import Measurement
from tightfit.reporting import digits
from tightfit.solvers.minimax import local_minimax

#: The minimax fit starts from so many of the best least-squares modes.
MOST_STARTS = 4
#: A row whose error has no width counts as one with this share of the usual width.
LEAST_WIDTH = 1e-8


@dataclass(frozen=True)
class ClosestFit:
    """A point, the factor on the errors' limits that it needs, and the rows that decide that.

    The factor is infinite if some errors have no limits to widen.
    """

    point: Floats
    factor: float
    rows: Ints


def minimax_point(
    solution: LeastSquaresSolution, rows: Ints, middle: Floats, half_width: Floats
) -> tuple[Floats, Floats]:
    """The point with the least largest |standardised residual − middle| / half_width in some rows, and those ratios."""
    measurement = solution.fits.measurement
    parameters = measurement.parameters

    def ratios(point: Floats) -> Floats:
        return (measurement.residuals(parameters.filled(point[None]))[0, rows] - middle) / half_width

    def jacobian(point: Floats) -> Floats:
        return measurement.linearised(point)[0][rows] / half_width[:, None]

    prior = parameters.limits, parameters.constraints_on_points
    fits = [local_minimax(ratios, jacobian, start, *prior) for start in solution.modes.points[:MOST_STARTS]]
    best = min(fits, key=lambda fit: fit.largest)
    return best.point, np.abs(best.residuals)


def closest_fit(solution: LeastSquaresSolution) -> ClosestFit:
    """The point that needs the least widening of the errors' limits, as far as a local search can tell."""
    measurement = solution.fits.measurement
    likelihood = measurement.likelihood
    rows = solution.kept
    deciding = solution.fits.size + 1
    if likelihood.radius is not None:
        residuals = measurement.linearised(solution.point)[1]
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


def conflict(measurement: Measurement, closest: ClosestFit) -> InconsistentDataError:
    """The error for a set that is proved empty."""
    enough = ""
    if np.isfinite(closest.factor):
        enough = f" Error limits {digits.at_least(closest.factor)} times as wide would do."
    return InconsistentDataError(
        f"No parameters fit the readings within their error limits and the bounds: that is proved.{enough} The closest "
        f"fit found is worst in {phrase(measurement.labels, closest.rows)}. Check those, the bounds and the model.",
        labelled(measurement.labels, closest.rows),
        closest.factor,
    )
