"""Testing the stated distributions while the filter runs.

If they are right, each reading's rank among those that the particles predict is uniform and independent of the past
(Rosenblatt, 1952), so its normal score is standard normal. For each sensor, cumulative sums (Page, 1954) weigh that
against a bias, a correlation and too wide a spread. A further sum weighs the particles against ones that lie farther
out, which shows sooner than any score that a slow state is less certain than they say. Each sum is a log likelihood
ratio, so under the stated distributions it is above h for at most exp(−h) of the time.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tightfit._kernels.scores import FINDINGS, MEMORIES, add_scores
from tightfit._utils.arrays import Floats
from tightfit.filtering.particles import Generation
from tightfit.filtering.sensors import Sensors

#: All the sums together pass the threshold for at most this share of the time.
_FALSE_ALARMS = 0.02
#: The box reaches the guaranteed one when a sum is this far past the threshold. A sum goes no farther than the cap,
#: so that it falls back soon after the cause has gone, but not while a slowly varying load passes through zero.
_RAMP = 2.0
_CAP = 8.0
#: The particles that a rank is taken among, and the most extreme rank that so few can tell.
_RANKED = 800
_EXTREME = 1 / (2 * _RANKED)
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
            trends=np.zeros((len(MEMORIES), sensors)),
            variances=np.ones(sensors),
            misfits=np.zeros((2, sensors)),
        )

    @property
    def _threshold(self) -> float:
        return math.log(self.sums.size / _FALSE_ALARMS)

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
        scores = special.ndtri(ranks.clip(_EXTREME, 1 - _EXTREME))
        scores[~tested] = np.nan
        weights = np.ascontiguousarray(generation.weights[::stride])
        state = self.sums.copy(), self.trends.copy(), self.variances.copy(), self.misfits.copy()
        add_scores(*state, scores, errors, weights, self._threshold + _CAP)
        return Monitor(*state)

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
