"""The plants that a fit stands for, with the dynamics that its model lacks. Every response is asked of these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.estimation.bands.limits import Bands
from tightfit.identification.model import SystemModel
from tightfit.identification.model_error.learning import OutputResiduals, WeightPosterior
from tightfit.identification.model_error.system import ModelError
from tightfit.posteriors.derived import DerivedDensity
from tightfit.posteriors.posterior import Posterior, given
from tightfit.results.solution import Solution
from tightfit.sampling.draws import Draws, Sampler

#: The spread of the weights, which only scales a sampler's points, is judged on so many draws.
SCALING_DRAWS = 100


@dataclass(frozen=True)
class _Weights:
    """The distribution of all Δ's weights.

    Attributes:
        outputs: the posterior of each output's `size` weights; None where the orders are taken to be right.
        share: that of the draws which have any Δ.
    """

    outputs: Sequence[WeightPosterior | None]
    size: int
    share: float

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        rows = [own.draw(count, rng) if own else np.zeros((count, self.size)) for own in self.outputs]
        return np.hstack([np.empty((count, 0)), *rows]) * (rng.random((count, 1)) < self.share)


class _PlantDraws(Sampler):
    """The points of the parameters' own sampler, each with weights that are independent of it."""

    is_standardised = True
    #: Where the record says little, a mixture over sizes has heavy tails. They must not widen a band everywhere else.
    shaping_tail = 0.005

    def __init__(self, inner: Sampler, weights: _Weights, rng: np.random.Generator) -> None:
        self.inner = inner
        self._weights = weights
        self._rng = rng
        self._last: tuple[Floats, Floats] | None = None
        self._scales = np.abs(weights.draw(SCALING_DRAWS, rng)).max(axis=0)
        self._scales[self._scales == 0] = 1.0
        self.origin = np.r_[inner.origin, np.zeros(len(self._scales))]
        self.basis = scipy.linalg.block_diag(inner.basis, np.diag(self._scales))
        self.chains = inner.chains
        self.independent = inner.independent
        self.effort = inner.effort
        self.affordable = inner.affordable

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self.inner.draw(count, thinned=thinned)
        weights = self._weights.draw(len(drawn.points), self._rng) / self._scales
        return Draws(np.hstack([drawn.points, weights.astype(drawn.points.dtype)]), drawn.chain)

    def parameters(self, points: Floats) -> Floats:
        """A band asks for those of the same points again and again, so the last are kept."""
        last = self._last
        if last is None or last[0] is not points:
            own, weights = np.split(points, [self.inner.basis.shape[1]], axis=-1)
            last = self._last = points, np.concatenate([self.inner.parameters(own), weights * self._scales], axis=-1)
        return last[1]


@dataclass(frozen=True)
class _PlantDensity(DerivedDensity):
    """That of the parameters and the weights.

    Δ is the plant less the fitted model, so the noise counts in both. In return the parameters keep all that their own
    posterior knows of shared errors, errors in the inputs and prior limits.
    """

    weights: _Weights

    def inner_draws(self, sampler: Sampler, points: Floats) -> tuple[Sampler, Floats]:
        assert isinstance(sampler, _PlantDraws)
        return sampler.inner, points[:, : sampler.inner.basis.shape[1]]

    def placed(self, params: Floats) -> Floats:
        return np.concatenate(
            [params, np.zeros((*params.shape[:-1], len(self.weights.outputs) * self.weights.size))], -1
        )

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return _PlantDraws(self.inner.sampler(rng), self.weights, rng)

    @property
    def elliptical(self) -> None:
        return None


@dataclass(frozen=True)
class Plants:
    """A fit with its model error.

    Attributes:
        error: what the plants are made of.
        solution: the fit's own, but its `params` and the draws of its `bands` are plants.
        weights: their distribution, if Δ was learned.
    """

    model: SystemModel
    error: ModelError
    solution: Solution
    weights: _Weights | None = None

    @classmethod
    @one_blas_thread
    def of(cls, model: SystemModel, solution: Solution) -> Self:
        """Δ is learned for each output whose noise has no stated size, unless a `model_error` was stated."""
        options = model.statement.options
        if not model.learns_model_error:
            return cls(model, ModelError.within(model.structure, options.model_error or 0.0), solution)
        error = ModelError.beside(model.structure, model.record, solution.params)
        residuals = OutputResiduals(error, model.record, options, solution.params)
        outputs = [
            residuals.weight_posterior(output) if is_learned else None
            for output, is_learned in enumerate(options.learns_size)
        ]
        # Errors in an input look like missing dynamics, and the residuals cannot tell which they are.
        weights = _Weights(outputs, int(np.prod(error.shape[1:])), 0.5 if options.input_noise else 1.0)
        own = solution.bands
        posterior = Posterior(own.posterior.set, given(_PlantDensity(own.posterior.density, weights)))
        bands = Bands(posterior, own.risk, own.confidence, own.seed)
        return cls(model, error, replace(solution, params=error.plant(solution.params), bands=bands), weights)

    @property
    def nominal(self) -> Floats:
        """The fitted parameters."""
        return self.error.params(self.solution.params)

    def sample(self, count: int, rng: Seed) -> Floats:
        """Probable plants, one a row."""
        if self.weights is None:
            return self.model.problem.sample(count, rng=rng)
        generator = checks.generator(rng)
        params = self.model.problem.sample(count, rng=generator)
        return np.c_[params, self.weights.draw(len(params), generator)]
