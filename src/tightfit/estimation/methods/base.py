"""What a method is: frozen settings that propose a centre, and say which questions they can take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tightfit.errors import InputError
from tightfit.estimation.center import best_center, first_count
from tightfit.estimation.certify import holdout
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.methods import splitting
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball
from tightfit.posteriors.base import Posterior


class Method(ABC):
    """The radius is certified on fresh draws whatever the centre, so a poor centre costs only size."""

    name: ClassVar[str]
    #: Whether the answer is the same for every `rng`.
    deterministic: ClassVar[bool] = False

    def unmet(self, posterior: Posterior, question: Question, risk: float) -> str:
        """What the method needs and this question lacks, if anything. Quick to find."""
        return ""

    def require(self, posterior: Posterior, question: Question, risk: float) -> None:
        """Refuse a question that the method cannot take."""
        if need := self.unmet(posterior, question, risk):
            raise InputError(f'The method "{self.name}" needs {need}. Use method="auto", which takes any question.')

    def first_draws(self, risk: float) -> int:
        """The size of the batch that `propose` is given."""
        return first_count(max(risk, 0.01) if risk < splitting.BELOW else risk)

    @abstractmethod
    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        """A centre."""

    def ball(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Ball:
        """The certified ball about the proposed centre."""
        center = self.propose(cloud, risk, confidence, rng)
        if not needs_splitting(cloud, risk):
            return holdout.certify(cloud, center, risk, confidence)
        start = center.at(cloud.radius(center, 0.01))
        return splitting.certify(cloud, start, risk, confidence, movable=isinstance(self, Sampling))


def unmet_polytope(posterior: Posterior, question: Question, most: int) -> str:
    """`Method.unmet` for a method that cuts a polytope of up to `most` parameters with a cube."""
    if not posterior.flat_sided or question.norm < np.inf:
        return "the ∞-norm, and Uniform or Rounded errors with no outliers"
    return f"at most {most} parameters" if question.target.shape[1] > most else ""


def needs_splitting(cloud: Cloud, risk: float) -> bool:
    """Whether the risk is small and splitting can reach it."""
    return risk < splitting.BELOW and cloud.norm == np.inf and cloud.sampler.confinable


@dataclass(frozen=True)
class Sampling(Method):
    """The centre that needs the smallest radius on a first batch of draws. It takes any question."""

    name = "sampling"

    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        if needs_splitting(cloud, risk) and cloud.question.subspace is None:
            return Center(cloud.mean)
        if risk < splitting.BELOW and not needs_splitting(cloud, risk):
            cloud.enlarge(first_count(risk))
        return best_center(cloud, risk)
