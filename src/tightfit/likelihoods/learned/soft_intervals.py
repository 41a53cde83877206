"""The likelihood of rounded readings. It is an interval for the true value, whose edges noise has made soft.

A reading y on a grid of step s, with Gaussian noise σ before the rounding, has the likelihood
Φ((y + s/2 − f) / σ) − Φ((y − s/2 − f) / σ) for the true value f. As σ falls to 0 it becomes the interval itself.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats, Ints

#: A set-point's likelihood is integrated on this many points, over a window that is narrowed this many times.
_POINTS = 96
_NARROWINGS = 3

#: The window leaves out where the log likelihood is this far under its peak.
_LOG_DROP = 14.0

#: An interval keeps at least this share of its variance in its width, so that the two Φ do not cancel.
_LEAST_WIDTH = 1e-3
#: Two tails that rounding has made equal are taken to differ by this much, so that the mass between has a logarithm.
_LEAST_LOG_RATIO = 1e-15
#: The excess kurtosis of a uniform distribution.
_UNIFORM_KURTOSIS = -1.2


def log_mass(lower: Floats, upper: Floats) -> Floats:
    """The log of Φ(upper) − Φ(lower), accurate in both tails."""
    near = np.minimum(upper, -lower)
    far = np.minimum(lower, -upper)
    log_near = special.log_ndtr(near)
    return log_near + np.log1p(-np.exp(np.minimum(special.log_ndtr(far) - log_near, -_LEAST_LOG_RATIO)))


@dataclass(frozen=True)
class SoftIntervals:
    """Likelihoods exp(log_height) · P(|centre + noise − f| < half_width), for Gaussian noise of this `variance`."""

    centre: Floats
    half_width: Floats
    variance: Floats
    log_height: Floats

    def __getitem__(self, chosen: object) -> "SoftIntervals":
        return SoftIntervals(*(part[chosen] for part in vars(self).values()))

    def _edges(self, values: Floats, sd: Floats) -> tuple[Floats, Floats]:
        offsets = self.centre - values
        return (offsets - self.half_width) / sd, (offsets + self.half_width) / sd

    def log_likelihood(self, values: Floats) -> Floats:
        """At these true values."""
        return self.log_height + log_mass(*self._edges(values, np.sqrt(self.variance)))

    def smoothed(self, means: Floats, variances: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The log of the likelihood's mean for Gaussian true values, with its slope and minus its curvature."""
        sd = np.sqrt(self.variance + variances)
        lower, upper = self._edges(means, sd)
        logs = log_mass(lower, upper)
        at_lower = np.exp(-lower * lower / 2 - logs) / np.sqrt(2 * np.pi)
        at_upper = np.exp(-upper * upper / 2 - logs) / np.sqrt(2 * np.pi)
        slopes = at_lower - at_upper
        curvatures = (slopes * slopes - lower * at_lower + upper * at_upper).clip(0, 1)
        return self.log_height + logs, slopes / sd, curvatures / sd**2

    @classmethod
    def of_readings(cls, readings: Floats, steps: Floats, noises: Floats) -> Self:
        """One for each noise (down) and each reading (across)."""
        return cls(*np.broadcast_arrays(readings, steps / 2, noises[:, None] ** 2, 0.0))

    @classmethod
    def of_set_points(cls, readings: Floats, steps: Floats, repeats: Ints, groups: Ints, noises: Floats) -> Self:
        """One for each noise (down) and each set-point (across), for distinct readings in the order of their groups.

        The product of a set-point's likelihoods is given the soft interval with its area, mean, variance and kurtosis.
        """
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        each = cls.of_readings(readings, steps, noises)[:, :, None]
        reach = np.sqrt(2 * _LOG_DROP) * noises[:, None]
        first = np.minimum.reduceat(readings - steps / 2, starts) - reach
        last = np.maximum.reduceat(readings + steps / 2, starts) + reach

        for _ in range(_NARROWINGS):
            spacing = (last - first) / (_POINTS - 1)
            values = first[..., None] + spacing[..., None] * np.arange(_POINTS)
            logs = np.add.reduceat(each.log_likelihood(values[:, groups]) * repeats[:, None], starts, axis=1)
            peak = logs.max(axis=2)
            bulk = logs > peak[..., None] - _LOG_DROP
            first = np.where(bulk, values, np.inf).min(axis=2) - spacing
            last = np.where(bulk, values, -np.inf).max(axis=2) + spacing

        weights = np.exp(logs - peak[..., None])
        total = weights.sum(axis=2)
        centre = (weights * values).sum(axis=2) / total
        squares = (values - centre[..., None]) ** 2
        variance = (weights * squares).sum(axis=2) / total + spacing**2 / SQUARED_WIDTH_OVER_VARIANCE
        kurtosis = (weights * squares * squares).sum(axis=2) / total / variance**2 - 3

        # A uniform part with the share w of the variance gives an excess kurtosis of −1.2 w².
        least_noise = np.minimum(noises[:, None] ** 2 / np.add.reduceat(repeats, starts) / variance, 0.5)
        uniform_share = np.sqrt((kurtosis / _UNIFORM_KURTOSIS).clip(0)).clip(_LEAST_WIDTH, 1 - least_noise)
        half_width = np.sqrt(3 * uniform_share * variance)
        log_height = peak + np.log(total * spacing / (2 * half_width))
        return cls(centre, half_width, (1 - uniform_share) * variance, log_height)
