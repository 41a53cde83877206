"""A warning when the residuals of a fit show that the model misses something."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.grid import grid_matters, grid_steps
from tightfit.likelihoods.serial import MAX_ROWS, serial_correlation
from tightfit.noise import Noise

#: A curve may pass this at a wild input. Such residuals cannot be squared, and show no pattern.
_LARGEST_VALUE = 1e150


def residual_flags(readings: Floats, fitted: Floats, noise: Noise) -> list[str]:
    """A warning if the residuals are correlated, in the order of the rows or along the fit."""
    likelihood = noise.likelihood(len(readings))
    if likelihood.has_rounding or likelihood.couples_rows:  # these are correlated by nature
        return []
    if not (np.abs(fitted) < _LARGEST_VALUE).all():
        return []
    if likelihood.learns_shape and _are_rounding_errors(readings, readings - fitted):
        return []
    size = np.where(likelihood.size > 0, likelihood.size, np.inf)
    residuals = (readings - fitted - likelihood.center) / size
    orders = {"from one row to the next": residuals}
    if np.ptp(fitted) > 0 and len(fitted) <= MAX_ROWS:
        orders["along the fitted curve"] = residuals[np.argsort(fitted, kind="stable")]
    for words, ordered in orders.items():
        if correlation := serial_correlation(ordered):
            found = f"The residuals are correlated {words} ({correlation:.2f})"
            if likelihood.learns_shape or not likelihood.has_distribution:
                return [f"{found}. Check whether the model misses something, such as a term."]
            return [
                f"{found}: the model misses something, such as a term or a drift, "
                "and the probable limits may be too tight."
            ]
    return []


def _are_rounding_errors(readings: Floats, residuals: Floats) -> bool:
    steps = grid_steps(readings, residuals)
    return steps is not None and grid_matters(residuals, steps, len(residuals))
