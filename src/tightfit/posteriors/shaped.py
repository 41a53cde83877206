"""Errors with a stated density of any shape, or with one that is learned."""

from functools import cached_property

import numpy as np

from tightfit.arrays import Floats
from tightfit.geometry.chains import Chains, walker_count
from tightfit.geometry.draws import Sampler
from tightfit.geometry.polytope import Polytope
from tightfit.geometry.spherical import Elliptical, EllipticalDraws, Student
from tightfit.noise import Noise
from tightfit.posteriors.annealing import annealed, generous, in_frame
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.laws import rows_to_test
from tightfit.posteriors.linear import LinearPosterior
from tightfit.posteriors.readings import Readings
from tightfit.posteriors.shape import Shape
from tightfit.posteriors.squares import require_spare_rows
from tightfit.posteriors.stated import StatedLaw
from tightfit.posteriors.trimming import standing_out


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


class LearnedPosterior(LinearPosterior):
    """For `Learned`.

    A bound does not enter the density: the learned shape already rests on the extreme residuals, and
    counting them twice would make the limits too tight. It only cuts the result down to the set.
    """

    @cached_property
    def shape(self) -> Shape:
        """What the residuals teach."""
        squares = self.squares
        require_spare_rows(self.readings.count, squares.rank)
        if not squares.rank:
            raise nothing_to_draw()
        fitted = self.readings.X @ squares.center
        return Shape.learned(squares.X @ squares.root, squares.residuals, fitted, squares.rounding)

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

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        return self.shape.new_errors(len(params), rng)

    def notes(self) -> list[str]:
        if not self.closed:
            return [self.shape.words]
        return [
            f"{self.shape.words} That size is in units of the bound.",
            "The guaranteed limits rest on the stated bound alone.",
        ]
