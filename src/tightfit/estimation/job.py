"""One estimate that is to be made, with the work that every method would otherwise repeat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.cloud import Cloud
from tightfit.estimation.question import Question
from tightfit.posteriors.base import Posterior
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
        return self.posterior.limits(self.question.target)

    @cached_property
    def sampler(self) -> Sampler:
        """The job's one source of draws."""
        return self.posterior.sampler(self.rng)

    def cloud(self, count: int) -> Cloud:
        """A first batch of about `count` draws."""
        return Cloud(self.posterior, self.question, self.limits, self.sampler, count)


def require_distribution(posterior: Posterior) -> None:
    """Refuse to state a probability about errors that have no distribution."""
    if not posterior.has_distribution:
        raise InputError(
            "Bounded errors have no distribution, so there is no probability. Use worst_case(), or Uniform."
        )
