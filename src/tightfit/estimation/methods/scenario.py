"""Sample and discard: the smallest cube around all but k draws (Campi and Garatti, 2011)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats
from tightfit.estimation.center import center_of_box
from tightfit.estimation.certify import holdout, tails
from tightfit.estimation.cloud import MAX_KEPT_NUMBERS, Center, Cloud
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import DrawingMethod, require_count
from tightfit.estimation.scaling import Ball
from tightfit.reporting import digits

FEWEST_SCENARIOS = 100
#: Draws are discarded in batches that are small enough for each coordinate to get about this many turns.
TURNS = 6


@dataclass(frozen=True, kw_only=True)
class Scenario(DrawingMethod):
    """As many draws are discarded as the scenario bound allows. In the ∞-norm, for any noise with a distribution.

    The certificate's note gives the radius that the scenario bound alone would give.

    Args:
        draws: how many scenarios. Times the number of parameters or quantities, it may be at most 2²⁵.

    >>> import tightfit as tf
    >>> method = tf.Scenario(draws=2000)
    >>> tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), method=method).method
    'scenario'
    """

    draws: int = 20_000
    name = "scenario"

    def __post_init__(self) -> None:
        require_count(self.draws, "draws", FEWEST_SCENARIOS, MAX_KEPT_NUMBERS)

    def unmet(self, job: Job) -> str:
        if job.question.norm < np.inf:
            return "the ∞-norm"
        if job.risk < tails.BELOW or self.draws * max(job.question.target.shape) > MAX_KEPT_NUMBERS:
            return f"a risk of at least {tails.BELOW:g}, and at most 2²⁵ numbers in its draws"
        return ""

    def propose(self, cloud: Cloud, job: Job) -> Center:
        return self._center_and_note(cloud, job)[0]

    def ball(self, cloud: Cloud, job: Job) -> Ball:
        center, note = self._center_and_note(cloud, job)
        ball = holdout.certify(cloud, center, job.risk, job.confidence)
        return replace(ball, certificate=replace(ball.certificate, note=note))

    def _center_and_note(self, cloud: Cloud, job: Job) -> tuple[Center, str]:
        z = cloud.project(cloud.sampler.draw(self.draws, thinned=True).points)
        size, count = z.shape
        allowed = discardable(count, size, job.risk, job.confidence)
        lower, upper = _box_after_discarding(z, max(allowed, 0))
        radius = float((upper - lower).max()) / 2
        center = cloud.mean.clip(*np.sort([upper - radius, lower + radius], axis=0))
        if job.question.subspace is not None:
            center = center_of_box(lower, upper, cloud.centers(center))
        if allowed < 0:
            return Center(center), f"{count:,} scenarios are too few for the scenario bound at this risk."
        own = digits.at_least(float(np.maximum(upper - center, center - lower).max()) * cloud.unit)
        return Center(center), f"The scenario bound alone, with {allowed:,} of {count:,} draws discarded, gives {own}."


def discardable(draws: int, outputs: int, risk: float, confidence: float) -> int:
    """The most draws that may be discarded by any rule; −1 if there are too few.

    With k discarded, the risk is exceeded with a chance of at most C(k + outputs, k) · BinomCDF(k + outputs).
    """
    k = np.arange(min(int(risk * draws) + 1, draws - outputs))
    log_ways = special.gammaln(k + outputs + 1) - special.gammaln(k + 1) - special.gammaln(outputs + 1)
    chance = np.maximum(special.bdtr(k + outputs, draws, risk), TINY)
    return int(k[log_ways + np.log(chance) <= np.log1p(-confidence)].max(initial=-1))


def _box_after_discarding(z: Floats, count: int) -> tuple[Floats, Floats]:
    """The limits of what is left. Each batch goes from the widest coordinate, at the end where that gains most."""
    while count:
        batch = max(1, count // (TURNS * (len(z) + 1)))
        values = z[np.ptp(z, axis=1).argmax()]
        order = np.argpartition(values, [batch, -1 - batch])
        gain_below = values[order[batch]] - values.min()
        gain_above = values.max() - values[order[-1 - batch]]
        z = z[:, order[batch:] if gain_below > gain_above else order[:-batch]]
        count -= batch
    return z.min(axis=1), z.max(axis=1)
