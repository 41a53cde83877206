"""Correlation between neighbouring residuals."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import SMALLEST_SCALE, Floats

#: A standard normal score that chance exceeds about once in 1,000, on one side.
STRIKING_SCORE = 3.1
#: The most residuals that are looked at, which bounds the time.
MAX_ROWS = 200_000


def correlation_score(first: Floats, second: Floats) -> float:
    """The correlation of two series, in standard errors."""
    first = first - first.mean()
    second = second - second.mean()
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + SMALLEST_SCALE)) * len(first) ** 0.5


def normal_scores(values: Floats) -> Floats:
    """The normal quantile of each value's rank. Equal values share one."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(counts) - counts / 2) / len(values))[which]


def serial_correlation(residuals: Floats) -> float:
    """The correlation of neighbouring residuals if it is positive beyond chance, and otherwise 0."""
    scores = normal_scores(residuals[:MAX_ROWS])
    if len(scores) <= 3:
        return 0.0
    score = correlation_score(scores[1:], scores[:-1])
    return score / (len(scores) - 1) ** 0.5 if score > STRIKING_SCORE else 0.0
