"""Patterns in residuals which show that the errors are not independent and alike."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.serial import correlation_score, normal_scores

#: A standard normal score that chance exceeds about once in 2,000, on either side.
_STRIKING = 3.5


def uneven(residuals: Floats, leverages: Floats, fitted: Floats, Q: Floats) -> bool:
    """Whether the size of the residuals follows the fitted value, the leverage, the order or some regressor."""
    some = slice(None, None, max(1, len(residuals) // 50_000))
    sizes = normal_scores(np.abs(residuals[some]) / np.sqrt(np.maximum(1 - leverages[some], 1e-9)))
    trends = (fitted[some], np.abs(fitted[some]), leverages[some], np.arange(len(sizes)) * 1.0)
    if any(
        abs(correlation_score(sizes, trend)) > _STRIKING
        for trend in trends
        if np.ptp(trend) > 1e-9 * np.abs(trend).max()
    ):
        return True
    explained = ((sizes @ Q[some]) ** 2).sum() * len(Q) / len(sizes) / (sizes.var() + 1e-300)
    return bool(special.chdtrc(Q.shape[1], explained) < 2e-4)


def tied(residuals: Floats) -> bool:
    """Whether the residuals take so few values that they have no density to learn."""
    return 2 * len(np.unique(np.round(residuals[:20_000] / np.abs(residuals).max(), 9))) <= min(len(residuals), 20_000)
