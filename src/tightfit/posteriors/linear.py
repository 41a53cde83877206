"""The densities of a linear model whose errors are stated, or are normal: closed forms, a walk, or Markov chains."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.base import ALL_ROWS, Linearisation, Rows
from tightfit.likelihoods.goodness import require_prior_fit
from tightfit.posteriors.annealing import annealed, around_bulk, around_least_squares, generous
from tightfit.posteriors.best_fit import linearisation_of
from tightfit.posteriors.density import FittedDensity, nothing_to_draw
from tightfit.posteriors.feasible.ball import BallSet
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.chains import HARD_EDGE_SLOPE
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, EllipticalDraws, InBall, Normal, Student
from tightfit.sampling.walk import Walk, uniform_on
from tightfit.solvers.squares import Squares

#: A residual says something of the distribution only if the error is this many times the data's own rounding.
RESOLVED_ERROR = 20
#: Under heavy tails, chains start around a fit that may leave out one row in so many.
WILD_ROW_IN = 5


class LinearDensity(FittedDensity):
    """For any likelihood, by importance sampling or chains. Each subclass is a quicker route for some likelihoods."""

    def __init__(self, measurement: Measurement, region: ParameterSet) -> None:
        super().__init__(measurement)
        self.readings = measurement.readings
        self.set = region

    @property
    def squares(self) -> Squares:
        """Least squares on the standardised rows."""
        return self.measurement.squares

    @property
    def is_log_concave(self) -> bool:
        return self.learned.is_log_concave

    def sampler(self, rng: np.random.Generator) -> Sampler:
        X, y = self.readings.standardised(self.likelihood)
        prior = self.readings.prior
        start = self.set.as_polytope
        confined = start is not None
        if start is None:
            self.set.require_not_empty()
            if self.is_log_concave and (quick := around_least_squares(X, y, self.learned.log_density, prior, rng)):
                return self.tested(quick, rng)
            start = around_bulk(X, y, 0 if self.is_log_concave else len(y) // WILD_ROW_IN, prior)
        likelihood = self.learned
        sampler = annealed(
            X, y, likelihood.log_density, prior, start, rng, confined=confined, multimodal=likelihood.is_multimodal
        )
        return self.tested(sampler, rng)

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.likelihood.standardise(self.readings.y[rows] - params @ self.readings.X[rows].T, rows)

    def linearisation(self) -> Linearisation:
        return linearisation_of(self.readings, self.squares)

    def chi_square(self, params: Floats) -> tuple[float, int]:
        squares = self.squares
        return float(squares.residuals @ squares.residuals), self.readings.count - squares.rank

    def require_fit(self, params: Floats, rng: np.random.Generator) -> None:
        if self._is_strained():
            # The noise model is judged first, and without the prior limits, so that neither is blamed for the other.
            squares = self.squares
            free = squares.center + rng.standard_normal((len(params), squares.rank)) @ squares.root.T
            super().require_fit(free, rng)
            sums = ((squares.y - params @ squares.X.T) ** 2).sum(axis=1)
            require_prior_fit(float(np.median(sums)), self.readings.count)
        else:
            super().require_fit(params, rng)

    def _is_strained(self) -> bool:
        """Whether the errors are normal and stated, and the prior limits exclude the least-squares fit."""
        prior = self.readings.prior
        if not (len(prior) and self.likelihood.is_normal and self.likelihood.is_stated) or self.measurement.outliers:
            return False
        return self.squares.rounding < 1 / RESOLVED_ERROR and not prior.hold(self.squares.center[None])[0]

    def rows_to_test(self, params: Floats, rng: np.random.Generator) -> Ints:
        readings = self.readings
        rows = super().rows_to_test(params, rng) if readings.dropped is None else readings.dropped.witnesses
        resolved = self.likelihood.size[rows] > RESOLVED_ERROR * readings.residual_rounding(params, rows)
        if self.likelihood.couples_rows and not resolved.all():
            return rows[:0]
        return rows[resolved]

    def classical(self) -> tuple[Floats, Floats, int]:
        return self.squares.classical(self.readings.count)


class UniformDensity(LinearDensity):
    """For a likelihood that is flat within its limits. The set is then a polytope."""

    is_uniform = True

    def sampler(self, rng: np.random.Generator) -> Sampler:
        polytope = self.set.as_polytope
        if polytope is None or polytope.region is None:
            raise nothing_to_draw()
        return self.tested(uniform_on(polytope.body, rng), rng, thinned=True)

    def exact_points(self, sampler: Sampler, points: Floats) -> Floats:
        return points[sampler.well_inside(points)] if isinstance(sampler, Walk) else points


class _EllipticalDensity(LinearDensity):
    """The density depends on x through ‖u‖ alone, in the frame of `squares`."""

    @property
    def is_log_concave(self) -> bool:
        return True

    @abstractmethod
    def _unconstrained(self) -> tuple[Elliptical, float]:
        """The distribution that there would be without prior limits, and the size of u."""

    @abstractmethod
    def _log_density(self, squared_lengths: Floats) -> Floats:
        """At these values of ‖u‖²."""

    @cached_property
    def elliptical(self) -> Elliptical | None:  # type: ignore[override]
        if len(self.readings.prior):
            return None
        distribution, _ = self._unconstrained()
        rng = np.random.default_rng(0)
        if self.squares.rank:
            self.tested(EllipticalDraws(distribution, rng), rng)
        else:
            self.require_fit(distribution.center[None], rng)
        return distribution

    def sampler(self, rng: np.random.Generator) -> Sampler:
        if self.elliptical is not None:
            return EllipticalDraws(self.elliptical, rng)
        rows, y = self.squares.compressed
        prior = self.readings.prior
        start = generous(rows, y, self._unconstrained()[1], prior)
        sampler = annealed(rows, y, lambda u: self._log_density(np.einsum("ij,ij->i", u, u)), prior, start, rng)
        self.require_fit(sampler.parameters(sampler.draw(1).points), rng)
        return sampler


class NormalDensity(_EllipticalDensity):
    """For a likelihood whose standardised errors are normal. If their size is unknown, this is Student's t."""

    def _unconstrained(self) -> tuple[Elliptical, float]:
        squares = self.squares
        if self.learned.is_stated:
            return Elliptical(squares.center, squares.root, Normal()), 1.0
        freedom = self.readings.count - squares.rank
        sd = squares.length / freedom**0.5
        return Elliptical(squares.center, squares.root * sd, Student(freedom)), sd

    def _log_density(self, squared_lengths: Floats) -> Floats:
        if self.likelihood.is_stated:
            return -squared_lengths / 2
        return -self.readings.count / 2 * np.log1p(squared_lengths / self.squares.length**2)

    def over_draws(self, params: Floats, function: Callable[[Floats], Floats]) -> Floats:
        # These few numbers have the norm of all the residuals, which is all that matters, however long the record.
        squares = self.squares
        u = (params - squares.center) @ squares.compressed[0].T
        return function(np.column_stack([np.full(len(u), squares.length), u]))


class BallDensity(_EllipticalDensity):
    """For a likelihood that is flat within a radius."""

    is_uniform = True
    set: BallSet

    @cached_property
    def _room(self) -> float:
        """The largest ‖u‖ in the set."""
        return float(np.abs(self.set.ellipsoid.root).max() / np.abs(self.squares.root).max())

    def _unconstrained(self) -> tuple[Elliptical, float]:
        return Elliptical(self.squares.center, self.set.ellipsoid.root, InBall(self.squares.rank)), self._room / 4

    def _log_density(self, squared_lengths: Floats) -> Floats:
        return -HARD_EDGE_SLOPE * np.maximum(squared_lengths / self._room**2 - 1, 0)
