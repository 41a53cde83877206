"""One estimate that is to be made, with the work that every method would otherwise repeat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.estimation.cloud import Cloud
from tightfit.estimation.question import Question
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Sampler


@dataclass(frozen=True)
class Job:
    """A question to a posterior, at a risk.

    Attributes:
        confidence: the chance that random draws do not understate the risk.
        rng: the source of all the job's random numbers.
    """

    posterior: Posterior
    question: Question
    risk: float
    confidence: float
    rng: np.random.Generator

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The guaranteed limits of the target. Raises if the set is empty, or does not determine the target."""
        return self.posterior.set.limits(self.question.target)

    @cached_property
    def sampler(self) -> Sampler:
        """The job's one source of draws."""
        return self.posterior.density.sampler(self.rng)

    def cloud(self, count: int) -> Cloud:
        """A first batch of about `count` draws."""
        return Cloud(self.posterior, self.question, self.limits, self.sampler, count)
