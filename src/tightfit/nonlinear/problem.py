"""The questions of `Problem`, for a nonlinear model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed, safe_lengths
from tightfit._utils.labels import labelled
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation import sweep
from tightfit.estimation.estimate import Estimate, PointFit
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question
from tightfit.noise import Noise
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.curves import profiles
from tightfit.posteriors.curves.minimax import minimax_point
from tightfit.posteriors.curves.posterior import CurvePosterior, NoPointFound
from tightfit.problem import Inference


class CurveProblem(Inference):
    """A curve fit's `problem`.

    >>> import tightfit as tf
    >>> fit = tf.curve_fit("a**t", {"t": [1, 2, 3]}, [2.0, 4.1, 7.9], bounds={"a": (1, 3)}, noise=tf.Bounded(bound=0.2))
    >>> fit.problem.set.contains([2.0])
    True
    """

    posterior: CurvePosterior

    def __init__(self, setup: Setup) -> None:
        super().__init__(CurvePosterior(setup), setup.parameters.names)
        self.setup = setup

    @property
    def noise(self) -> Noise:
        """The noise model."""
        return self.posterior.noise

    @property
    def ordinary(self) -> CurvePosterior:
        """The posterior that has the modes and the draws. With errors in the inputs, it is at the adjusted ones."""
        return self.posterior

    @property
    def suspects(self) -> list[Hashable]:
        """The labels of the rows that are probably outliers."""
        return labelled(self.setup.labels, self.posterior.suspects())

    @one_blas_thread
    def solve(
        self, question: Question, risk: float, confidence: float, rng: Seed, method: str | Method = "auto"
    ) -> tuple[Estimate, Floats]:
        try:
            estimate, params = super().solve(question, risk, confidence, rng, method)
        except NoPointFound:
            if self.posterior.set.paving is None:
                raise
            worst = self.worst_case(target=question.target, norm=question.norm, scale=question.scale)
            return worst, self.posterior.inner_point()
        is_of_parameters = np.array_equal(question.target, np.eye(len(self.names)))
        if is_of_parameters and not self.setup.parameters.is_uniform:
            estimate = self._widened(estimate, params)
        return estimate, params

    def _widened(self, estimate: Estimate, params: Floats) -> Estimate:
        """The estimate, widened to where the readings allow parameters that the draws do not show."""
        free = self.setup.parameters.free
        box = np.array([estimate.lower, estimate.upper])
        reached = box.copy()
        reached[:, free] = profiles.reach(self.ordinary.solution, box[:, free], estimate.risk)
        missed = self.ordinary.unseen(params, estimate.risk)
        reached[:, free] = profiles.holding(reached[:, free], missed)
        lower, upper = reached.clip(estimate.worst_case.lower, estimate.worst_case.upper)
        if np.array_equal([lower, upper], box):
            return estimate
        farthest = np.maximum(upper - estimate.center, estimate.center - lower) / estimate.scale
        radius = max(estimate.radius, float(np.linalg.norm(farthest, estimate.norm)))
        return replace(estimate, lower=lower, upper=upper, radius=radius)

    @one_blas_thread
    def least_squares(self) -> PointFit:
        """The best fit within the bounds, with each error centred and weighted by its size.

        Returns:
            A `PointFit`, with the standard errors of its linearisation.

        >>> import tightfit as tf
        >>> fit = tf.curve_fit("a**t", {"t": [1, 2, 3]}, [2.0, 4.1, 7.9], start={"a": 1}, noise=tf.Gaussian())
        >>> fit.problem.least_squares().params.round(1)
        array([2.])
        """
        solution = self.posterior.solution
        params = self.setup.parameters.filled(solution.point)
        errors = np.full(len(params), np.inf)
        if solution.fits.count > solution.fits.size:
            errors = safe_lengths(self.posterior.classical()[1])
        return PointFit(params, self.setup.y - self.setup.model.values(params), errors)

    @one_blas_thread
    def minimax(self) -> PointFit:
        """The parameters, within the bounds, whose largest residual is the smallest that a search can find.

        Each error is centred and weighted by its size.

        Returns:
            A `PointFit`.

        >>> import tightfit as tf
        >>> points = {"x": [1.1, 0, -1.1, 0, 0.6], "y": [0, 0.9, 0, -0.9, 0.8]}
        >>> circle = tf.curve_fit("hypot(x - a, y - b) - r", points, 0, start={"a": 0, "b": 0, "r": 1})
        >>> float(abs(circle.problem.minimax().residuals).max().round(6))
        0.1
        """
        setup = self.setup
        count = len(setup.y)
        point, _ = minimax_point(self.posterior.solution, np.arange(count), np.zeros(count), np.ones(count))
        params = setup.parameters.filled(point)
        return PointFit(params, setup.y - setup.model.values(params))

    @one_blas_thread
    def sweep_bound(self, bounds: Any = None, *, target: Any = None) -> sweep.BoundSweep:
        """The guaranteed limits for each of several bounds on the errors. They need finite bounds on the parameters.

        Args:
            bounds: those to try; by default from the smallest that fits up to three times it.
            target: as for `estimate`.

        Returns:
            A `BoundSweep`.

        >>> import tightfit as tf
        >>> fit = tf.curve_fit("a * t", {"t": [1, 1, 1]}, [0.2, 0.8, 0.4], bounds={"a": (0, 1)}, noise=tf.Gaussian())
        >>> round(fit.problem.sweep_bound([0.5]).smallest, 6)
        0.3
        """
        question = Question.checked(self.names, target, np.inf, None)
        setup = self.setup

        def posterior_with(noise: Noise) -> CurvePosterior:
            posterior = CurvePosterior(replace(setup, noise=noise, budget=setup.budget / len(sweep.USUAL_MULTIPLES)))
            if reason := posterior.set.why_no_guarantee:
                raise InputError(
                    f"There are no guaranteed limits to sweep: {reason}. The residuals of minimax() show the smallest "
                    "bound that fits."
                )
            return posterior

        return sweep.swept(posterior_with, self.minimax(), setup.likelihood, question, bounds)

    def __repr__(self) -> str:
        readings = checks.counted(len(self.setup.y), "reading")
        parameters = checks.counted(len(self.names), "parameter")
        return f"Problem({readings}, {parameters}, {self.noise})"
