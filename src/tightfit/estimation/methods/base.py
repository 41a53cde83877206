"""What a method is: frozen settings that say which jobs they can do, and do them."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.center import first_count
from tightfit.estimation.certify import holdout, tails
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.finish import finished
from tightfit.estimation.job import Job
from tightfit.estimation.scaling import Ball

#: Plain draws stop here. A certificate for this risk takes some tens of millions of them.
SMALLEST_PLAIN_RISK = 1e-5
#: Where the tails are to be followed, the first batch is only as large as this risk needs.
BULK_RISK = 0.01
#: A set that is one point has no mass outside any ball, so it is certified at no smaller risk than this.
POINT_RISK = 0.05


class SolvedJob(NamedTuple):
    """An estimate, and parameters that agree with every reading."""

    estimate: Estimate
    params: Floats


class Method(ABC):
    """One route from a job to an estimate."""

    #: What `Estimate.method` shows.
    name: ClassVar[str]

    def unmet(self, job: Job) -> str:
        """What the method needs and this job lacks, if a user who names the method must be told. Quick to find."""
        return ""

    def require(self, job: Job) -> None:
        """Refuse a job that the method cannot take."""
        if need := self.unmet(job):
            raise InputError(f'The method "{self.name}" needs {need}. Use method="auto", which takes any question.')

    @abstractmethod
    def reaches(self, job: Job) -> bool:
        """Whether the method can do this job. If not, the next route is tried."""

    @abstractmethod
    def solve(self, job: Job) -> SolvedJob:
        """Do the job."""


class DrawingMethod(Method):
    """A method that proposes a centre from a first batch of draws.

    The radius is then certified on fresh draws, so a poor centre costs size and never coverage.
    """

    @abstractmethod
    def propose(self, cloud: Cloud, job: Job) -> Center:
        """A centre, in the cloud's coordinates."""

    def reaches(self, job: Job) -> bool:
        """Whether plain draws reach the risk, or the tails can be followed."""
        return job.risk >= SMALLEST_PLAIN_RISK or follows_tails(job) or not job.sampler.basis.size

    def first_draws(self, risk: float) -> int:
        """The size of the batch that `propose` is given."""
        return first_count(BULK_RISK if risk < tails.BELOW else risk)

    def solve(self, job: Job) -> SolvedJob:
        """Draw a first batch, find a ball, and make an estimate of it."""
        cloud = job.cloud(self.first_draws(job.risk))
        params = job.posterior.representative(cloud.sampler, cloud.points)
        ball = self.ball(cloud, job if cloud.matrix.size else replace(job, risk=max(job.risk, POINT_RISK)))
        return SolvedJob(finished(job, cloud, ball, cloud.outward(cloud.mean), self.name), params)

    def ball(self, cloud: Cloud, job: Job) -> Ball:
        """The certified ball about the proposed centre."""
        center = self.propose(cloud, job)
        if not follows_tails(job):
            return holdout.certify(cloud, center, job.risk, job.confidence)
        point = center.at(cloud.radius(center, BULK_RISK))
        return tails.Tails(cloud, job.risk, point).certified(lambda radius: point, job.confidence)


def follows_tails(job: Job) -> bool:
    """Whether the risk is small, and splitting can reach it."""
    return job.risk < tails.BELOW and tails.can_follow(job.sampler, job.question)


def unmet_polytope(job: Job, most: int) -> str:
    """`Method.unmet` for a method that cuts a polytope of up to `most` parameters with a cube."""
    is_flat_sided = job.posterior.density.is_uniform and job.posterior.set.as_polytope is not None
    if not is_flat_sided or job.question.norm < np.inf:
        return "the ∞-norm, and Uniform or Rounded errors with no outliers"
    if job.question.target.shape[1] > most:
        return f"at most {most} parameters"
    return ""


def require_count(value: int, name: str, least: int, most: int) -> None:
    """Refuse a method's setting that is not a whole number within its limits."""
    if checks.whole(value, name, least) > most:
        raise InputError(f"{name} is {value:,}, past the limit of {most:,}.")
