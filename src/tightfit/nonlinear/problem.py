"""The questions of `Problem`, for a nonlinear model."""

from dataclasses import replace
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question
from tightfit.posteriors.curves.posterior import CurveDensity, NoPointFound
from tightfit.problem import Problem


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
            estimate, params = super().solve(question, risk, confidence, rng, method)
        except NoPointFound:
            if self.set.why_no_guarantee:
                raise
            worst = self.worst_case(target=question.target, norm=question.norm, scale=question.scale)
            return worst, self.set.inner_point()
        if np.array_equal(question.target, np.eye(len(self.names))):
            estimate = self._widened(estimate, params)
        return estimate, params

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
