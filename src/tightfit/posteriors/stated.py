"""Errors with a stated density of any shape."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.stated import StatedLaw
from tightfit.noise import Noise
from tightfit.observations.readings import Readings, rows_to_test
from tightfit.posteriors.annealing import annealed, generous
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sets.polytope import Polytope
from tightfit.solvers.trimming import standing_out


class StatedPosterior(LinearPosterior):
    """For `Density`."""

    def __init__(self, readings: Readings, noise: Noise) -> None:
        super().__init__(readings, noise)
        self.law = StatedLaw(noise, len(readings.y))

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        return not self.law.outliers and self.law.standard.concave

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """X and y, whose residuals are the law's standard variable."""
        return self.readings.X / self.law.scale[:, None], self.law.standardised(self.readings.y)

    def _start(self) -> tuple[Polytope, bool]:
        """A polytope that holds the bulk of the posterior, and whether it holds all."""
        if self.polytope is not None:
            return self.polytope, True
        self.set._open_limits(np.eye(1, self.readings.size))  # finds a conflict with a one-sided law
        return self._bulk(0 if self.convex else len(self.record) // 5), False

    def _bulk(self, wild: int) -> Polytope:
        """Around the fit to all but the wildest rows."""
        X, y = self.readings.standardised(self.noise)
        kept = np.delete(np.arange(len(y)), standing_out(X, y, wild))
        return generous(X[kept], y[kept], 1.0, self.readings.prior)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        (X, y), (start, confined), law = self._rows, self._start(), self.law
        sampler = annealed(X, y, law.likelihood, self.readings.prior, start, rng, confined=confined, pieces=law.pieces)
        return self._tested(sampler, rng)

    def _tested(self, sampler: Sampler, rng: np.random.Generator) -> Sampler:
        """The sampler, unless the residuals at one of its draws refute the law."""
        (X, y), rows = self._rows, rows_to_test(self.readings, rng)
        self.law.test(y[rows] - X[rows] @ sampler.parameters(sampler.draw(1).points[0]))
        return sampler

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        return self.law.standard.draw(len(params), rng)

    def notes(self) -> list[str]:
        return [self.law.note()]
