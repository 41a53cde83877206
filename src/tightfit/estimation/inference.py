"""The questions that can be put to any posterior."""

from functools import partial
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation import pipeline
from tightfit.estimation.cloud import agreed_draws
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.question import Question
from tightfit.estimation.tradeoff import Tradeoff
from tightfit.posteriors.base import Posterior


class Inference:
    """The questions that any posterior can answer. `Problem` is the one for a linear model.

    These options mean the same wherever they appear:

    - `target`: a matrix S, to ask about S @ x instead of x. A vector is one row.
    - `norm`: the shape of the ball; `inf` is a cube.
    - `scale`: what each coordinate is divided by before the norm is taken. None is 1, and "auto" is each
      coordinate's own spread, which makes the answer independent of units.
    - `subspace`: `(origin, M)`, to confine the centre to origin + M @ t.
    - `method`: "auto", "sampling", "volume", "spsa", "ellipsoid" or "scenario", or settings such as `SPSA(steps=900)`.
    - `confidence`: the chance that random draws do not understate the risk.
    - `rng`: a seed or a NumPy Generator. The same seed gives the same answer on any number of threads.
    """

    def __init__(self, posterior: Posterior, names: tuple[str, ...]) -> None:
        self.posterior, self._names = posterior, names

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self._names

    @property
    def set(self) -> Any:
        """The parameters that agree with every reading: `contains`, `support` and `halfspaces`."""
        return self.posterior.set

    @one_blas_thread
    def worst_case(
        self, *, target: Any = None, norm: float = np.inf, scale: Any = None, subspace: Any = None
    ) -> Estimate:
        """The smallest ball that is guaranteed to hold the target, and guaranteed limits on each coordinate."""
        return pipeline.guaranteed(self.posterior, Question.checked(self.names, target, norm, scale, subspace))

    @one_blas_thread
    def estimate(
        self,
        risk: float = 0.05,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        subspace: Any = None,
        method: Any = "auto",
        confidence: float = 0.99,
        rng: Seed = 0,
    ) -> Estimate:
        """The smallest ball that holds the target with probability 1 − risk."""
        question = Question.checked(self.names, target, norm, scale, subspace)
        return self.solve(question, risk, confidence, rng, method)[0]

    @one_blas_thread
    def solve(
        self, question: Question, risk: float, confidence: float, rng: Seed, method: Any = "auto"
    ) -> tuple[Estimate, Floats]:
        """The estimate for a checked question, and parameters that agree with every reading."""
        risk, confidence = checks.probability(risk, "risk"), checks.probability(confidence, "confidence")
        return pipeline.probable(
            self.posterior, question, risk, confidence, checks.generator(rng), pipeline.checked_method(method)
        )

    def tradeoff(
        self,
        risks: Any = None,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        subspace: Any = None,
        method: Any = "auto",
        confidence: float = 0.99,
        rng: Seed = 0,
    ) -> Tradeoff:
        """The smallest radius against the risk. `risks` are those to plot: by default from 0.99 to 0.001."""
        question, seed = Question.checked(self.names, target, norm, scale, subspace), checks.seed(rng)
        first = self._point(question, method, confidence, seed, 0.05)
        solve = partial(self._point, question.scaled(first.scale), method, confidence, seed)
        return Tradeoff(solve, first.worst_case, self.posterior.convex, risks)

    def _point(self, question: Question, method: Any, confidence: float, seed: int, risk: float) -> Estimate:
        return self.solve(question, risk, confidence, seed, method)[0]

    @one_blas_thread
    def risk_of(
        self,
        center: Any,
        radius: float,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        rng: Seed = 0,
    ) -> float:
        """The probability that the target lies outside a given ball: an estimate, and not an upper limit.

        To check an `Estimate`, pass its `scale`.
        """
        question = Question.checked(self.names, target, norm, scale)
        center = checks.vector(center, "center", len(question.target), "coordinate")
        radius = float(checks.vector(radius, "radius", 1, "ball", allow_infinite=True)[0])
        if radius < 0:
            raise InputError(f"radius must be at least 0, not {radius:g}.")
        return pipeline.mass_outside(self.posterior, question, center, radius, checks.generator(rng))

    @one_blas_thread
    def sample(self, count: int, *, rng: Seed = 0) -> Floats:
        """`count` draws of the parameters given the readings, one a row. They are close to independent."""
        count, generator = checks.whole(count, "count"), checks.generator(rng)
        if count * len(self.names) > checks.MAX_NUMBERS:
            raise InputError(f"{count:,} draws are past the limit of {checks.MAX_NUMBERS:,} numbers. Draw in batches.")
        pipeline.require_distribution(self.posterior)
        self.posterior.require_determined(np.eye(len(self.names)))
        sampler = self.posterior.sampler(generator)
        agreed_draws(sampler, 2000)
        draws = np.empty((0, len(self.names)))
        while len(draws) < count:
            points = sampler.draw(int(1.04 * (count - len(draws))) + 32, thinned=True).points
            draws = np.concatenate([draws, self.posterior.exact_draws(sampler, generator.permutation(points))])
        return draws[:count]
