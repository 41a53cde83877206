"""One choice of the parameters of a linear model, with no limits: least squares, and the minimax fit."""

import numpy as np

from tightfit._utils.arrays import safe_lengths
from tightfit.errors import InputError
from tightfit.estimation.estimate import PointFit
from tightfit.noise import Noise
from tightfit.observations.readings import Readings
from tightfit.solvers import fits
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.strips import Strips, accurate_residuals

#: If rows with no error conflict, they get this share of the largest error's size: enough to give way, and no more.
EXACT_ROW_SHARE = 1e-6


def least_squares(readings: Readings, noise: Noise) -> PointFit:
    """Weighted least squares, with standard errors for which the residuals give the size of the errors."""
    try:
        X, y = readings.standardised(noise.likelihood(len(readings.y)))
        params, frame = fits.least_squares(X, y)
    except UnboundedSet as unbounded:
        raise readings.undetermined(unbounded.directions) from None
    freedom = readings.count - readings.size
    sd = np.linalg.norm(accurate_residuals(X, y, params)[0]) / freedom**0.5 if freedom else np.inf
    standard_errors = sd * safe_lengths(frame.vectors(np.eye(readings.size)))
    return PointFit(params, accurate_residuals(readings.X, readings.y, params)[0], standard_errors)


def minimax(readings: Readings, noise: Noise) -> PointFit:
    """The parameters, within the prior limits, whose largest weighted residual is the smallest."""
    if readings.dropped is not None:
        raise InputError("This needs every row, and this long record has been reduced to the rows that cut the set.")
    likelihood = noise.likelihood(len(readings.y))
    middle = likelihood.center
    size = likelihood.size
    strips = Strips(readings.X, readings.y, middle, middle) + readings.prior
    readings.parameters.require_possible()
    try:
        fits.require_independent(strips.rows)
    except UnboundedSet as unbounded:
        raise readings.undetermined(unbounded.directions) from None

    loosened = size + (size.max() or 1.0) * EXACT_ROW_SHARE
    prior_margins = np.zeros(len(readings.prior))
    for margins in (size, loosened):
        found = fits.minimax_fit(strips, np.concatenate([margins, prior_margins]))
        if found is not None:
            params = found.point.clip(*readings.parameters.bounds)
            return PointFit(params, accurate_residuals(readings.X, readings.y, params)[0])
    raise InputError("The prior limits leave too little room for a minimax fit. Loosen them.")
