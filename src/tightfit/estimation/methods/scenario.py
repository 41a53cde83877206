"""Sample and discard: the smallest cube around all but k draws."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.estimation.certify import holdout
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball
from tightfit.posteriors.base import Posterior
from tightfit.reporting import digits
from tightfit.solvers.enclosing import center_of_supports


def discardable(draws: int, outputs: int, risk: float, confidence: float) -> int:
    """The most draws that may be discarded by any rule (Campi and Garatti, 2011); −1 if there are too few."""
    k = np.arange(min(int(risk * draws) + 1, draws - outputs))
    ways = special.gammaln(k + outputs + 1) - special.gammaln(k + 1) - special.gammaln(outputs + 1)
    chance = np.maximum(special.bdtr(k + outputs, draws, risk), 1e-300)
    return int(k[ways + np.log(chance) <= np.log1p(-confidence)].max(initial=-1))


def _discarded(z: Floats, count: int) -> tuple[Floats, Floats]:
    """The limits of what is left. Each batch goes from the widest coordinate, at the end where that gains most."""
    while True:
        lower, upper = z.min(axis=1), z.max(axis=1)
        if not count:
            return lower, upper
        batch, values = max(1, count // (6 * len(z) + 6)), z[(upper - lower).argmax()]
        order = np.argpartition(values, [batch, -1 - batch])
        low_end = values[order[batch]] - values.min() > values.max() - values[order[-1 - batch]]
        z, count = z[:, order[batch:] if low_end else order[:-batch]], count - batch


@dataclass(frozen=True, kw_only=True)
class Scenario(Method):
    """As many draws are discarded as the scenario bound allows. In the ∞-norm, for any noise with a law.

    Attributes:
        draws: how many scenarios.
    """

    draws: int = 20_000
    name = "scenario"

    def __post_init__(self) -> None:
        checks.whole(self.draws, "draws", 100)

    def unmet(self, posterior: Posterior, question: Question, risk: float) -> str:
        if question.norm < np.inf:
            return "the ∞-norm"
        if risk < 2e-4 or self.draws * len(question.target) > 2**25:
            return "a risk of at least 0.0002, and at most 2²⁵ numbers in its draws"
        return ""

    def _scenarios(self, cloud: Cloud, risk: float, confidence: float) -> tuple[Center, str]:
        z = cloud.project(cloud.sampler.draw(self.draws, thinned=True).points)
        size, count = z.shape
        allowed = discardable(count, size, risk, confidence)
        lower, upper = _discarded(z, max(allowed, 0))
        radius = float((upper - lower).max()) / 2
        center = cloud.mean.clip(*np.sort([upper - radius, lower + radius], axis=0))
        if cloud.question.subspace is not None:
            center = center_of_supports(np.r_[np.eye(size), -np.eye(size)], np.r_[upper, -lower], cloud.centers(center))
        if allowed < 0:
            return Center(center), f"{count:,} scenarios are too few for the scenario bound at this risk."
        own = digits.at_least(float(np.maximum(upper - center, center - lower).max()) * cloud.unit)
        return Center(center), f"The scenario bound alone, with {allowed:,} of {count:,} draws discarded, gives {own}."

    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        return self._scenarios(cloud, risk, confidence)[0]

    def ball(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Ball:
        center, note = self._scenarios(cloud, risk, confidence)
        found = holdout.certify(cloud, center, risk, confidence)
        return replace(found, certificate=replace(found.certificate, note=note))
