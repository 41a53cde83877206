"""Covariance that is added for what none of the hypotheses describes."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.components import positive_part
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.shapes import ShapeGain

#: A row's residual hides 1 − leverage of its error's variance. No less than this is taken to show.
_LEAST_SHOWN = 0.05

#: Up to this many times the mean leverage, a row is an ordinary one.
_USUAL_LEVERAGE = 2

#: The variance is raised by this many times skewness² / rows, to make up for the coverage that skew costs.
_VARIANCE_FOR_SKEW = 3

#: Along a growth of skewed errors, a fit is moved this share of the way to least squares. The same share of its
#: variance, and of the squared distance, is added. `benchmarks.studies.learned` shows the coverage that results.
GROWTH_SHARE = 0.6


def uneven_sizes(fit: LocalFit, errors: Floats) -> Floats:
    """How far the sandwich covariance (White, 1980) exceeds the usual one, for sizes that vary in any way.

    The excess is noisy, so it is shrunk by the part that chance explains (James and Stein, 1961).
    """
    squares = errors**2 / np.maximum(1 - fit.leverages, _LEAST_SHOWN)
    surplus = squares - squares.mean()
    excess = (fit.basis.T * surplus) @ fit.basis
    by_chance = np.mean(surplus**2) * max(fit.leverages @ fit.leverages - fit.size / fit.rows, 0.0)
    seen = float((excess**2).sum())
    if seen <= by_chance:
        return np.zeros_like(excess)
    return positive_part(excess) * (1 - by_chance / seen)


def skew(fit: LocalFit) -> Floats:
    """With skewed errors, a t-interval misses more often by about skewness² / rows (Hall, 1992)."""
    return np.eye(fit.size) * fit.variance * _VARIANCE_FOR_SKEW * fit.skewness**2 / fit.rows


def lopsidedness(fit: LocalFit) -> float:
    """From 0 for symmetric errors to 1 for those with a skewness of 1 or more."""
    return min(fit.skewness**2, 1.0)


def lone_rows(fit: LocalFit, gain: ShapeGain) -> Floats:
    """A row that sets some parameter almost alone gains nothing from the shape."""
    unusual = (fit.leverages - _USUAL_LEVERAGE * fit.size / fit.rows).clip(0)
    alone = np.minimum(gain.shape.sharpness * unusual, 1.0) ** 2
    return (fit.basis.T * alone) @ fit.basis * max(fit.variance - gain.variance, 0.0)


def unseen_growth(fit: LocalFit, gain: ShapeGain, magnitudes: Floats) -> tuple[Floats, Floats]:
    """A shift and a covariance for skewed errors that may grow with the magnitudes, too slightly to show.

    The fit of a skewed shape follows its sharp edge, and if the errors grow, the edge parts from their mean.
    """
    trend = magnitudes - magnitudes.mean()
    direction = trend @ fit.basis / np.linalg.norm(trend)
    share = GROWTH_SHARE * lopsidedness(fit)
    distance = float(gain.readings.values @ fit.basis @ direction)
    return -share * distance * direction, share * (fit.variance + distance**2) * np.outer(direction, direction)
