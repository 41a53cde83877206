"""The tail of a weighted sum of chi-squares, which is the mass outside an ellipsoid."""

import numpy as np
import scipy
from scipy import special

from tightfit._utils.arrays import Floats

# With a largest weight of one, the moment generating function exists between 0 and ½.
_NEAR_ZERO = 1e-300
_NEAR_POLE = 0.5 - 1e-15
_SADDLE_TOLERANCE = 1e-6  # any point near the saddle serves
_MOST_ITERATIONS = 2000  # enough to bisect the whole range of exponents

# The trapezoid rule in the logarithm of the distance along the ray. It covers 11 decades on each side of the peak.
_LOG_REACH = 26
_LOG_STEP = 0.04
_TILT = 0.4  # to the right, where exp(−s · level) decays and does not just oscillate


def chi_squares_tail(weights: Floats, counts: Floats, level: float) -> float:
    """The chance that a weighted sum of independent chi-squares exceeds a level, to about nine digits.

    The moment generating function is inverted along a ray from its saddle point, where nothing cancels
    however small the chance is (Rice, 1980).

    Args:
        weights: of each chi-square, of either sign.
        counts: their degrees of freedom.
        level: not negative.

    >>> import numpy as np
    >>> from tightfit.sampling.chi_squares import chi_squares_tail
    >>> round(chi_squares_tail(np.ones(1), np.array([2.0]), 2.0), 6)  # exp(−1)
    0.367879
    """
    largest = weights.max()
    if largest <= 0:
        return 0.0
    weights = weights / largest
    level = level / largest

    def log_slope(s: float) -> float:
        return float((counts * weights / (1 - 2 * s * weights)).sum() - level - 1 / s)

    if log_slope(_NEAR_POLE) <= 0:
        return 0.0
    saddle = scipy.optimize.brentq(
        log_slope, _NEAR_ZERO, _NEAR_POLE, xtol=_NEAR_ZERO, rtol=_SADDLE_TOLERANCE, maxiter=_MOST_ITERATIONS
    )
    curvature = float((2 * counts * (weights / (1 - 2 * saddle * weights)) ** 2).sum() + saddle**-2)
    distances = curvature**-0.5 * np.exp(np.arange(-_LOG_REACH, _LOG_REACH, _LOG_STEP))
    ray = distances * (1j + (_TILT if level else 0.0))
    s = saddle + ray
    exponent = -0.5 * special.log1p(-2 * np.outer(s, weights)) @ counts - s * level
    integral = float((np.exp(exponent) * ray / s).imag.sum()) * _LOG_STEP
    return min(1.0, integral / np.pi)
