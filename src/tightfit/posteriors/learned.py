"""Errors whose distribution is learned from the data."""

from functools import cached_property
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.likelihood import ShapeLikelihood
from tightfit.likelihoods.learned.shape import Shape
from tightfit.posteriors.annealing import annealed, generous, in_frame
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.chains import Chains, walker_count
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, EllipticalDraws, Student


class LearnedPosterior(LinearPosterior):
    """For a likelihood that learns its shape.

    A bound does not enter the density: the learned shape already rests on the extreme residuals, and
    counting them twice would make the limits too tight. It only cuts the result down to the set.
    """

    @cached_property
    def shape(self) -> Shape:
        """What the residuals teach."""
        if not self.squares.rank:
            raise nothing_to_draw()
        return cast(ShapeLikelihood, self.learned).shape

    @cached_property
    def _approximation(self) -> tuple[Elliptical, Floats]:
        """The Student law with the posterior's mean and spread, and the rows that take x to its spherical variable."""
        shape, squares = self.shape, self.squares
        root = np.linalg.cholesky(shape.covariance)
        law = Elliptical(squares.center + squares.root @ shape.mean, squares.root @ root, Student(shape.freedom))
        return law, np.linalg.solve(root, squares.compressed[0])

    @property
    def elliptical(self) -> Elliptical | None:
        return self._approximation[0] if self.shape.elliptical and not len(self.readings.prior) else None

    def sampler(self, rng: np.random.Generator) -> Sampler:
        (law, rows), shape, prior = self._approximation, self.shape, self.readings.prior
        if self.elliptical is not None:
            return EllipticalDraws(law, rng)
        X, y, likelihood = self.squares.X / shape.unit, self.squares.y / shape.unit, shape.likelihood
        if not len(prior):
            points = rng.standard_normal((walker_count(len(rows)), len(rows)))
            density = in_frame(X, y, law.center, law.root, likelihood)
            return Chains(law.center, law.root, density, None, points, rng).settle()
        if shape.elliptical:
            X, y, power = rows, rows @ law.center, (shape.freedom + len(rows)) / 2

            def likelihood(residuals: Floats) -> Floats:
                return -power * np.log1p(np.einsum("ij,ij->i", residuals, residuals) / shape.freedom)

        return annealed(X, y, likelihood, prior, generous(rows, rows @ law.center, 1.0, prior), rng)

    def within_set(self, params: Floats) -> Floats:
        return params if self.polytope is None else self.polytope.retracted(params)
