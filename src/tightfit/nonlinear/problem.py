"""The questions of `Problem`, for a nonlinear model."""

from dataclasses import replace
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question
from tightfit.posteriors.curves.posterior import CurveDensity, NoPointFound
from tightfit.problem import Problem

#: The share of the risk that is spent on limits which end short of 0, and the most draws that this may take.
SIGN_SHARE = 0.05
MOST_SIGN_DRAWS = 50_000
#: So few draws show for most parameters that they have both signs.
GLANCED_DRAWS = 256


def _sides_of_zero(job: Job, estimate: Estimate) -> Floats:
    """For each parameter whose limits cross 0 although its draws do not, the draw nearest to 0. Others have no limits.

    A box is symmetric about its centre, which suits no factor that ranges over decades, as a does in a * exp(b * year).
    The draws are as many as a tolerance limit needs (Wilks, 1941).
    """
    sides = np.outer([-1, 1], np.full(len(estimate.lower), np.inf))
    crosses = (estimate.lower < 0) & (estimate.upper > 0) & (job.posterior.density.elliptical is None)
    needed = np.ceil(crosses.sum() * np.log(len(crosses) / (1 - job.confidence)) / (SIGN_SHARE * job.risk))
    if not crosses.any() or needed > MOST_SIGN_DRAWS:
        return sides
    for count in (GLANCED_DRAWS, int(needed)):
        draws = job.sampler.parameters(job.sampler.draw(count, thinned=count > GLANCED_DRAWS).points)
        least, greatest = draws.min(axis=0), draws.max(axis=0)
        crosses &= (least > 0) | (greatest < 0)
        if not crosses.any():
            return sides
    return np.where(crosses & [least > 0, greatest < 0], [least, greatest], sides)


class CurveProblem(Problem):
    """A curve fit's `problem`.

    >>> import tightfit as tf
    >>> fit = tf.curve_fit("a**t", {"t": [1, 2, 3]}, [2.0, 4.1, 7.9], bounds={"a": (1, 3)}, noise=tf.Bounded(bound=0.2))
    >>> fit.problem.set.contains([2.0])
    True
    """

    @property
    def fitted(self) -> CurveDensity:
        """The density that has the modes, before any errors of the inputs or shared ones move it."""
        return cast(CurveDensity, self.posterior.density.unlinearised)

    @one_blas_thread
    def solve(
        self, question: Question, risk: float, confidence: float, rng: Seed, method: str | Method = "auto"
    ) -> tuple[Estimate, Floats]:
        try:
            return super().solve(question, risk, confidence, rng, method)
        except NoPointFound:
            if self.set.why_no_guarantee:
                raise
            worst = self.worst_case(target=question.target, norm=question.norm, scale=question.scale)
            return worst, self.set.inner_point()

    def _probable(self, job: Job, method: str | Method) -> tuple[Estimate, Floats]:
        estimate, params = super()._probable(job, method)
        if not np.array_equal(job.question.target, np.eye(len(self.names))):
            return estimate, params
        lower, upper = _sides_of_zero(job, estimate)
        if np.isfinite([lower, upper]).any():
            estimate, _ = super()._probable(replace(job, risk=(1 - SIGN_SHARE) * job.risk), method)
            spent = replace(estimate.certificate, risk_bound=estimate.certificate.risk_bound + SIGN_SHARE * job.risk)
            lower, upper = np.maximum(lower, estimate.lower), np.minimum(upper, estimate.upper)
            estimate = replace(estimate, lower=lower, upper=upper, risk=job.risk, certificate=spent)
        return self._widened(estimate, params), params

    def _widened(self, estimate: Estimate, params: Floats) -> Estimate:
        """The estimate, widened to where the readings allow parameters that the draws do not show."""
        box = np.array([estimate.lower, estimate.upper])
        reached = self.posterior.for_risk(estimate.risk).density.widened(box, params, estimate.risk)
        lower, upper = reached.clip(estimate.worst_case.lower, estimate.worst_case.upper)
        if np.array_equal([lower, upper], box):
            return estimate
        farthest = np.maximum(upper - estimate.center, estimate.center - lower) / estimate.scale
        radius = max(estimate.radius, float(np.linalg.norm(farthest, estimate.norm)))
        return replace(estimate, lower=lower, upper=upper, radius=radius)
