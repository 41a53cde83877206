"""What residuals teach about the shape of their errors, and how far that may be trusted.

The exponential-power family is averaged over, with the size integrated out. The true law is seldom in
it, so each member's likelihood is flattened until its spread covers the actual error of its fit. Where
the family cannot be right, least squares takes over.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels.likelihoods import POWERS, power_mixture
from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned import patterns
from tightfit.likelihoods.learned.powers import PowerFit, power_fit, survey
from tightfit.likelihoods.serial import serial_correlation

#: Past these, in rows or in entries of X, the posterior is taken in its normal limit.
_MOST_ROWS, _MOST_ENTRIES = 4000, 40_000
_SURVEYED = 20_000
#: The reasons for least squares that each bring an allowance of their own.
_CORRELATED, _UNEVEN, _SKEWED = "correlated", "larger in some rows than in others", "not clearly symmetric"
_WORDS = {1.25: "heavy-tailed", 1.7: "heavier-tailed than Gaussian", 2.6: "close to Gaussian"}
_WORDS |= {9.0: "lighter-tailed than Gaussian", math.inf: "close to uniform"}


@dataclass(frozen=True)
class Shape:
    """A posterior for u, where the residuals are r − Q @ u and Q has orthonormal columns.

    Attributes:
        residuals: those of least squares.
        mean, covariance: of u, roughly; exactly, as a Student law of `freedom`, if the shape is `elliptical`.
        fits, widenings: the members of the average, and the factor on the variance of each.
        unit: what residuals are divided by, to keep their powers in range.
        words: what was learned.
    """

    residuals: Floats
    leverages: Floats
    mean: Floats
    covariance: Floats
    freedom: float
    elliptical: bool
    fits: list[PowerFit]
    widenings: Floats
    unit: float
    words: str

    @classmethod
    def learned(cls, Q: Floats, r: Floats, fitted: Floats, rounding: float) -> Self:
        """From the residuals `r` of least squares. `rounding` is the norm that rounding alone would give them."""
        m, n = Q.shape
        leverages, unit = np.einsum("ij,ij->i", Q, Q), float(np.abs(r).max())
        large = m > _MOST_ROWS or m * n > _MOST_ENTRIES
        correlation = serial_correlation(r)
        if np.linalg.norm(r) < 30 * rounding:
            reason = "as small as the computer's own rounding"
        elif correlation:
            reason = _CORRELATED
        elif m < max(20, (20 if large else 6) * n):
            reason = "too few to show their shape"
        elif patterns.uneven(r, leverages, fitted, Q):
            reason = _UNEVEN
        elif patterns.tied(r):
            reason = "confined to a few values"
        else:
            fits, weights = _surveyed(Q, r / unit, m / n / (10 if large else 2))
            if not _skewed(fits, weights, m):
                ample = m >= max(1000, 40 * n * fits[weights.argmax()].power)
                return cls._averaged(Q, r, leverages, fits, weights, large or ample)
            reason = _SKEWED
        return cls._squares(Q, r, leverages, max(float(np.linalg.norm(r)), rounding), correlation, reason)

    @classmethod
    def _averaged(
        cls, Q: Floats, r: Floats, leverages: Floats, fits: list[PowerFit], weights: Floats, large: bool
    ) -> Self:
        (m, n), unit = Q.shape, float(np.abs(r).max())
        # The farther a power is from 2, the fewer rows its fit rests on. The sizes here were set by simulation.
        caution = np.array([1 + (max(fit.power / 2, 2 / fit.power) * n + 3) / m for fit in fits])
        if not large:  # a likelihood with corners has a ragged width, and misses when that happens to be small
            caution = np.maximum(caution, [1 + 0.12 * (2 - fit.power) for fit in fits])
        believed, actual = (np.array([getattr(fit, name) for fit in fits]) for name in ("believed", "actual"))
        variances = np.maximum(believed, actual) * caution * unit**2
        means, power = unit * np.array([fit.u for fit in fits]), math.exp(weights @ np.log([f.power for f in fits]))
        mean, variance, sd = weights @ means, float(weights @ variances), float(np.linalg.norm(r)) / (m - n) ** 0.5
        # A row that sets some parameter almost alone gains nothing from the shape.
        own = variance + max(sd**2 - variance, 0.0) * np.minimum(max(power, 2) * leverages, 1.0) ** 2
        covariance = (Q.T * own) @ Q + ((means - mean).T * weights) @ (means - mean)
        looks = next(words for limit, words in _WORDS.items() if power < limit)
        words = (
            f"Learned from the data: the errors are {looks} (exponent about {power:.3g}), "
            f"with a standard deviation of about {sd:.4g}. They are taken to be symmetric about zero."
        )
        widenings = variances / believed / unit**2
        return cls(r, leverages, mean, covariance, (m - n) / max(power / 2, 1), large, fits, widenings, unit, words)

    @classmethod
    def _squares(cls, Q: Floats, r: Floats, leverages: Floats, length: float, correlation: float, reason: str) -> Self:
        """Least squares, widened for skew, and where they show, for uneven or correlated errors."""
        (m, n), unit = Q.shape, length
        variance, freedom, ratios = length**2 / (m - n), float(m - n), np.eye(n)
        if reason in (_UNEVEN, _CORRELATED):
            spreads = Q * (np.abs(r) / variance**0.5 / np.maximum(1 - leverages, 1e-3))[:, None]
            ratios = spreads.T @ spreads
            shares = np.einsum("ij,ij->i", spreads, spreads)
            freedom = min(freedom, max(2 * shares.sum() ** 2 / (shares @ shares + 1e-300), 3.0))
        if correlation:
            from scipy.signal import lfilter

            rho = min(correlation + (2 + n) * (1 + correlation) / m, 1 - 1 / m)  # fitting hides some of it
            carried = Q.T @ lfilter([0, rho], [1, -rho], Q, axis=0)
            ratios = ratios + carried + carried.T
            freedom = max(freedom * (1 - rho**2) / (1 + rho**2), 3.0)
        values, axes = np.linalg.eigh(ratios)
        skewness = float(((r / variance**0.5) ** 3).mean())
        values = np.maximum(values, 1.0) * (1 + (6 * (reason == _SKEWED) + min(skewness**2, 16.0)) / m)
        fit = PowerFit(2.0, np.zeros(n), 1.0, 0.0, 1.0, 1.0, 0.0)
        words = (
            f"Learned from the data: the errors are {reason}, so the limits are those of least squares, with "
            f"allowance for that. The errors are taken to have zero mean; their standard deviation is about "
            f"{variance**0.5:.4g}."
        )
        covariance = (axes * values) @ axes.T * variance
        return cls(r, leverages, np.zeros(n), covariance, freedom, True, [fit], values[-1:], unit, words)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, Floats]:
        m, n = len(self.residuals), len(self.mean)
        seen = min(float(self.residuals @ self.residuals) / self.unit**2, 1.0)  # under 1 only if the fit is exact
        terms = [
            (1 - seen / wider, 1 / wider / fit.total, fit.profile - n / 2 * math.log(wider), m / fit.power)
            for fit, wider in zip(self.fits, self.widenings, strict=True)
        ]
        return np.array([POWERS.index(fit.power) for fit in self.fits]), np.array(terms)

    def likelihood(self, residuals: Floats) -> Floats:
        """The log likelihood of each row of residuals, which come divided by `unit`."""
        return power_mixture(np.ascontiguousarray(residuals), *self._terms)

    def new_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """Errors like those seen. As often as a new one would be the most extreme so far, it lies beyond them."""
        seen = (self.residuals / np.sqrt(np.maximum(1 - self.leverages, 1e-9)))[self.leverages < 0.99]
        seen = np.sort(seen)
        ranks = rng.uniform(-1, len(seen), count)
        beyond = np.where(ranks < 0, -1.0, 1.0 * (ranks > len(seen) - 1))
        reach = max(float(np.sqrt((seen**2).mean())), float(np.diff(seen[[0, min(2, len(seen) - 1)]])[0]))
        reach = max(reach, float(seen[-1] - seen[max(len(seen) - 3, 0)]))
        tail = (rng.random(count) ** (-1 / self.freedom) - 1) * self.freedom
        return np.interp(ranks, np.arange(len(seen)), seen) + beyond * reach * tail


def _surveyed(Q: Floats, r: Floats, highest: float) -> tuple[list[PowerFit], Floats]:
    """The shapes that have a chance, and their weights. A long record's shape is chosen on a part of it."""
    m, n = Q.shape
    stride = m // max(_SURVEYED, 200 * n)
    if stride > 1:
        some = np.sort(np.random.default_rng(0).choice(m, m // stride, replace=False))
        best = max(survey(Q[some] * stride**0.5, r[some], highest / stride), key=lambda fit: fit.evidence)
        return [power_fit(Q, r, best.power, np.zeros(n))], np.ones(1)
    fits = survey(Q, r, highest)
    weights = np.array([fit.evidence for fit in fits])
    weights = np.exp(weights - weights.max())
    kept = weights > 1e-3
    return [fit for fit, keep in zip(fits, kept, strict=True) if keep], weights[kept] / weights[kept].sum()


def _skewed(fits: list[PowerFit], weights: Floats, count: int) -> bool:
    """Whether the likely shapes disagree with least squares on the level. With few rows little is lost by saying so."""
    scores = np.array([abs(fit.skew) for fit in fits if fit.power != 2])
    shares = np.array([weight for fit, weight in zip(fits, weights, strict=True) if fit.power != 2])
    return bool(len(scores)) and float(scores @ shares / shares.sum()) > min(2.6, 0.14 * count**0.5)
