"""Patterns in residuals which show that the errors are not independent and alike."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.noise import Noise, Rounded

#: A standard normal score that chance exceeds about once in 2,000, on either side.
_STRIKING = 3.5


def _score(a: Floats, b: Floats) -> float:
    """Their correlation, in standard errors."""
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-300)) * len(a) ** 0.5


def _ranked(values: Floats) -> Floats:
    """Normal scores. Equal values share one."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(counts) - counts / 2) / len(values))[which]


def serial(residuals: Floats) -> float:
    """The correlation of neighbouring residuals if it is positive beyond chance, and otherwise 0."""
    scores = _ranked(residuals[:200_000])
    score = _score(scores[1:], scores[:-1]) if len(scores) > 3 else 0.0
    return score / (len(scores) - 1) ** 0.5 if score > _STRIKING - 0.4 else 0.0


def uneven(residuals: Floats, leverages: Floats, fitted: Floats, Q: Floats) -> bool:
    """Whether the size of the residuals follows the fitted value, the leverage, the order or some regressor."""
    some = slice(None, None, max(1, len(residuals) // 50_000))
    sizes = _ranked(np.abs(residuals[some]) / np.sqrt(np.maximum(1 - leverages[some], 1e-9)))
    trends = (fitted[some], np.abs(fitted[some]), leverages[some], np.arange(len(sizes)) * 1.0)
    if any(abs(_score(sizes, trend)) > _STRIKING for trend in trends if np.ptp(trend) > 1e-9 * np.abs(trend).max()):
        return True
    explained = ((sizes @ Q[some]) ** 2).sum() * len(Q) / len(sizes) / (sizes.var() + 1e-300)
    return bool(special.chdtrc(Q.shape[1], explained) < 2e-4)


def tied(residuals: Floats) -> bool:
    """Whether the residuals take so few values that they have no density to learn."""
    return 2 * len(np.unique(np.round(residuals[:20_000] / np.abs(residuals).max(), 9))) <= min(len(residuals), 20_000)


def residual_flags(readings: Floats, fitted: Floats, noise: Noise) -> list[str]:
    """A warning if the residuals are correlated, in the order of the rows or along the fit."""
    if isinstance(noise, Rounded) or getattr(noise, "cov", None) is not None:  # these are correlated by nature
        return []
    middle, size = noise.middle_and_size(len(readings))
    residuals = (readings - fitted - middle) / np.where(size > 0, size, np.inf)
    orders = {"from one row to the next": residuals}
    if np.ptp(fitted) > 0 and len(fitted) <= 200_000:
        orders["along the fitted curve"] = residuals[np.argsort(fitted, kind="stable")]
    for words, ordered in orders.items():
        if correlation := serial(ordered):
            return [
                f"The residuals are correlated {words} ({correlation:.2f}): the model misses something, "
                "such as a term or a drift, and the probable limits may be too tight."
            ]
    return []
