"""Normal errors, and errors uniform in a ball: closed forms, or with prior limits, chains."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.noise import Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.annealing import annealed, generous
from tightfit.posteriors.feasible.ball import BallSet
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.chains import HARD_EDGE_SLOPE
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, EllipticalDraws, InBall, Normal, Student
from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.solvers.strips import Strips


class _EllipticalPosterior(LinearPosterior):
    """The density depends on x through ‖u‖ alone, in the frame of `squares`."""

    convex = True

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


class NormalPosterior(_EllipticalPosterior):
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

    def learned_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        # These few numbers have the norm of all the residuals, which is all that matters, however long the record.
        squares = self.squares
        u = (params - squares.center) @ squares.compressed[0].T
        residuals = np.column_stack([np.full(len(u), squares.length), u])
        return self.learned.new_errors(len(params), rng, lambda function: function(residuals))


class BallPosterior(_EllipticalPosterior):
    """For a likelihood that is flat within a radius."""

    uniform = True
    set: BallSet

    def __init__(self, readings: Readings, noise: Noise) -> None:
        super().__init__(readings, noise)
        likelihood = self.likelihood
        assert likelihood.radius is not None
        radius = likelihood.radius
        if readings.X_rounding is not None or readings.y_rounding is not None:
            radius += likelihood.largest_norm(readings.rounding_allowance(likelihood))
        self.set = BallSet(readings, self.squares, self.reduction, radius, likelihood.weighting_error)

    @property
    def ellipsoid(self) -> Ellipsoid:
        return self.set.ellipsoid

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self.require_determined(target)
        upper, negated = np.split(self.ellipsoid.support(np.concatenate([target, -target]), self.set.cuts), 2)
        least, most = super().limits(target)
        return np.maximum(-negated, least), np.minimum(upper, most)

    def _support_within(self, goals: Floats, cut: Strips) -> Floats:
        return self.ellipsoid.support(goals, self.set.cuts + cut)

    @cached_property
    def _room(self) -> float:
        """The largest ‖u‖ in the set."""
        return float(np.abs(self.ellipsoid.root).max() / np.abs(self.squares.root).max())

    def _unconstrained(self) -> tuple[Elliptical, float]:
        return Elliptical(self.squares.center, self.ellipsoid.root, InBall(self.squares.rank)), self._room / 4

    def _log_density(self, squared_lengths: Floats) -> Floats:
        return -HARD_EDGE_SLOPE * np.maximum(squared_lengths / self._room**2 - 1, 0)
