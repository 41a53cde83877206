"""Errors with a density of any shape, drawn from by Markov chains."""

from functools import cached_property

import numpy as np

from tightfit.posteriors.annealing import annealed, around_bulk
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler

#: Under heavy tails, chains start around a fit that may leave out one row in so many.
WILD_ROW_IN = 5


class DensityPosterior(LinearPosterior):
    """For any likelihood at all. The others are quicker for those that they suit."""

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        return self.learned.is_log_concave

    def sampler(self, rng: np.random.Generator) -> Sampler:
        X, y = self.readings.standardised(self.likelihood)
        prior = self.readings.prior
        start = self.polytope
        confined = start is not None
        if start is None:
            self.consistent.open_limits(np.eye(1, self.readings.size))  # finds a conflict with one-sided limits
            start = around_bulk(X, y, 0 if self.convex else len(y) // WILD_ROW_IN, prior)
        likelihood = self.learned
        sampler = annealed(
            X, y, likelihood.log_density, prior, start, rng, confined=confined, multimodal=likelihood.is_multimodal
        )
        return self.tested(sampler, rng)
