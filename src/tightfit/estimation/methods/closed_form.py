"""The route for elliptical distributions, whose own centre is the best one by symmetry (Anderson, 1955)."""

from dataclasses import dataclass

from tightfit._utils.arrays import Floats, safe_lengths
from tightfit.estimation.certify import spherical
from tightfit.estimation.finish import finished
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import Method, SolvedJob
from tightfit.estimation.outer_balls import MOST_SIGNS
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Scaling, rounding_of
from tightfit.sampling.spherical import Elliptical
from tightfit.solvers.frames import triangle_of


@dataclass(frozen=True)
class ClosedForm(Method):
    """Only the radius is sought, at any risk."""

    name = "closed form"

    def reaches(self, job: Job) -> bool:
        return job.posterior.density.elliptical is not None and takes(job.question)

    def solve(self, job: Job) -> SolvedJob:
        elliptical = job.posterior.density.elliptical
        assert elliptical is not None
        scaling, matrix = framed(elliptical, job.question)
        ball = spherical.ball(elliptical.spherical, matrix, job.question.norm, job.risk, job.confidence, job.rng)
        estimate = finished(job, scaling, ball, scaling.anchor, self.name)
        return SolvedJob(estimate, job.posterior.within_set(elliptical.center))


def takes(question: Question) -> bool:
    """Whether the centre is free, and a ball of the 1-norm has few enough faces to list."""
    return question.subspace is None and (question.norm > 1 or len(question.target) <= MOST_SIGNS)


def framed(elliptical: Elliptical, question: Question) -> tuple[Scaling, Floats]:
    """A scaling, and the matrix with z = matrix @ w, for a spherical w of no more coordinates than z."""
    target = question.target
    matrix = target @ elliptical.root
    spread = safe_lengths(matrix) * elliptical.spherical.variance**0.5
    scaling = Scaling(question, target @ elliptical.center, spread, rounding_of(target, elliptical.center))
    return scaling, triangle_of(matrix.T / scaling.step).T
