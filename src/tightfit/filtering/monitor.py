"""Testing the stated distributions while the filter runs.

If they are right, each reading's rank among those that the particles predict is uniform and independent of the past
(Rosenblatt, 1952), so its normal score is standard normal. For each sensor, cumulative sums (Page, 1954) weigh that
against a bias, a correlation and too wide a spread. A further sum weighs the particles against ones that lie farther
out, which shows sooner than any score that a slow state is less certain than they say. Each sum is a log likelihood
ratio, so under the stated distributions it is above h for at most exp(−h) of the time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats
from tightfit.filtering.sensors import Sensors
from tightfit.filtering.weighing import Generation

#: The biases that are looked for, in standard deviations of a score.
_BIASES = np.array([-1.0, -0.35, 0.35, 1.0])[:, None]
#: Past scores are averaged with these weights on the old mean, and a score is set against these multiples of that.
_MEMORIES = np.array([0.5, 0.9, 0.97])[:, None]
_CORRELATIONS = np.array([0.35, 0.25, 0.15])[:, None]
#: Errors that are very correlated are followed by the filter, which makes the scores small. So one more sum bets only
#: on their signs, at their recent size: on this multiple of the shortest average, and at no less than this variance.
_SIGN_CORRELATION = 0.45
_LEAST_VARIANCE = 0.05
#: The variances of the scores that are looked for.
_VARIANCES = np.array([1.5, 2.5])[:, None]
#: The particles that lie farther out are the predicted ones, weighted by 1 − this + this × (standard distance)².
_TILT = 0.6
#: What each sum finds the readings to be, beside their predictions.
FINDINGS = ("too low",) * 2 + ("too high",) * 2 + ("correlated",) * 4 + ("too scattered",) * 3
#: All the sums together pass the threshold for at most this share of the time.
_FALSE_ALARMS = 0.02
#: The box reaches the guaranteed one when a sum is this far past the threshold. A sum goes no farther than the cap,
#: so that it falls back soon after the cause has gone, but not while a slowly varying load passes through zero.
_RAMP = 2.0
_CAP = 8.0
#: The particles that a rank is taken among, and the most extreme rank and standard distance that so few can tell.
_RANKED = 800
_EXTREME = 1 / (2 * _RANKED)
_FARTHEST = 3.0
#: The sizes of the scores and of the misfit are averaged over about 20 steps.
_RECENT = 0.05
#: Correlated errors mislead a filter and yet leave little misfit. This stretch covers a correlation of 0.9.
_LEAST_STRETCH = 2.5


@dataclass(frozen=True)
class Monitor:
    """The state of the tests, with a column for each sensor.

    Attributes:
        sums: a row for each of `FINDINGS`.
        trends: moving averages of the scores, scaled to a variance of 1.
        variances: a moving average of their squares.
        misfits: moving averages of the error of the prediction, in the particles' spreads, and of its square, in units
            of its variance.
    """

    sums: Floats
    trends: Floats
    variances: Floats
    misfits: Floats

    @classmethod
    def fresh(cls, sensors: int) -> Self:
        """Before any reading."""
        return cls(
            sums=np.zeros((len(FINDINGS), sensors)),
            trends=np.zeros((len(_MEMORIES), sensors)),
            variances=np.ones(sensors),
            misfits=np.zeros((2, sensors)),
        )

    @property
    def _threshold(self) -> float:
        return np.log(self.sums.size / _FALSE_ALARMS)

    def after(self, sensors: Sensors, generation: Generation, rng: np.random.Generator) -> "Monitor":
        """With one more reading, and the children that were weighed by it."""
        if not sensors.parts:
            return self
        stride = max(1, len(generation.weights) // _RANKED)
        errors = np.ascontiguousarray(generation.errors[:, ::stride])
        ranks = _ranks(sensors, errors, rng)
        tested = ~np.isnan(ranks)
        if sensors.floor:  # a reading that no particle explains is an outlier, which the model allows
            tested &= np.minimum(ranks, 1 - ranks) > _EXTREME
        with np.errstate(all="ignore"):
            scores = special.ndtri(ranks.clip(_EXTREME, 1 - _EXTREME))
            mean, variance, distances = _moments(errors, generation.weights[::stride])
            log_ratios = self._log_ratios(scores, distances)
            misfits = np.array([mean / np.sqrt(variance), mean**2 / (variance + 1)]) - self.misfits
        return Monitor(
            np.where(tested, (self.sums + log_ratios).clip(0, self._threshold + _CAP), self.sums),
            np.where(tested, _MEMORIES * self.trends + np.sqrt(1 - _MEMORIES**2) * scores, self.trends),
            np.where(tested, self.variances + _RECENT * (scores**2 - self.variances), self.variances),
            np.where(tested & np.isfinite(misfits), self.misfits + _RECENT * misfits, self.misfits),
        )

    def _log_ratios(self, scores: Floats, distances: Floats) -> Floats:
        """What a reading adds to each sum. Under the stated distributions, the exponential of each has a mean of 1."""
        expected = np.concatenate([_BIASES.repeat(len(scores), axis=1), _CORRELATIONS * self.trends])
        of_means = expected * (scores - expected / 2)
        bet = _SIGN_CORRELATION * self.trends[:1] / np.maximum(self.variances, _LEAST_VARIANCE)
        of_signs = np.log1p(np.tanh(bet * scores))
        of_spreads = (scores**2 * (1 - 1 / _VARIANCES) - np.log(_VARIANCES)) / 2
        of_particles = np.log1p(_TILT * (distances - 1))
        return np.concatenate([of_means, of_signs, of_spreads, of_particles[None]])

    @cached_property
    def evidence(self) -> float:
        """How far the largest sum is past the threshold."""
        return float(self.sums.max() - self._threshold)

    @property
    def alarm(self) -> float:
        """From 0, while the readings agree with the distributions, to 1 once they clearly refute them."""
        return min(max(self.evidence / _RAMP, 0.0), 1.0)

    @property
    def finding(self) -> tuple[int, str]:
        """The sensor with the strongest evidence, and what its readings are, beside their predictions."""
        test, sensor = np.unravel_index(self.sums.argmax(), self.sums.shape)
        return int(sensor), FINDINGS[test]

    @property
    def stretch(self) -> float:
        """How many times wider a probable box must be to allow for the recent misfit, if there is no guarantee."""
        bias, square = np.abs(self.misfits).max(axis=1)
        return max(float(max(square, 1.0) ** 0.5 + bias), _LEAST_STRETCH)


def _ranks(sensors: Sensors, errors: Floats, rng: np.random.Generator) -> Floats:
    """The chance, by the particles, of a lower reading than each sensor's. NaN if it has no reading or no noise."""
    ranks = np.full(len(errors), np.nan)
    for likelihood, rows in sensors.parts:
        below, above = likelihood.rank_limits(errors[rows].T)
        found = below.sum(axis=0)
        if likelihood.has_rounding:  # the readings are whole steps, so the rank within a step is drawn
            found += rng.random(len(rows)) * (above.sum(axis=0) - found)
        ranks[rows] = np.where(sensors.present[rows] & (likelihood.size > 0), found / len(below), np.nan)
    return ranks


def _moments(errors: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each sensor's predicted mean and variance, and its mean square standard distance once the weights are applied."""
    mean = errors.sum(axis=1) / len(weights)
    squares = (errors - mean[:, None]) ** 2
    variance = squares.sum(axis=1) / len(weights)
    total = weights.sum()
    if total:
        return mean, variance, np.where(variance > TINY, squares @ weights / (total * variance), 1.0)
    # None is left. That says nothing where the sensors are only far more precise than the prediction.
    return mean, variance, np.clip(mean**2 / (variance + 1), 1.0, _FARTHEST**2)
