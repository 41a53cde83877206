"""Gaussian errors, and errors uniform in a ball: closed forms, or with prior limits, chains."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import EPS, Floats
from tightfit.errors import InconsistentDataError, InputError
from tightfit.likelihoods.goodness import FALSE_ALARMS, chance_of, mismatch, require_law
from tightfit.noise import Gaussian, UniformBall
from tightfit.observations.readings import Readings, rows_to_test
from tightfit.posteriors.annealing import annealed, generous
from tightfit.posteriors.feasible.ball import BallSet
from tightfit.posteriors.linear import LinearPosterior
from tightfit.reporting import digits
from tightfit.sampling.chains import HARD_EDGE_SLOPE
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, EllipticalDraws, InBall, Normal, Student
from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.squares import require_spare_rows
from tightfit.solvers.strips import Strips


class _EllipticalPosterior(LinearPosterior):
    """The density depends on x through ‖u‖ alone, in the frame of `squares`."""

    convex = True

    def __init__(self, readings: Readings, noise: Gaussian | UniformBall) -> None:
        super().__init__(readings, noise)
        noise.middle_and_size(len(readings.y))  # refuses sizes of the wrong length

    @abstractmethod
    def _free(self) -> tuple[Elliptical, float]:
        """The law that there would be without prior limits, and the size of u."""

    @abstractmethod
    def _log_density(self, squares: Floats) -> Floats:
        """At these values of ‖u‖²."""

    def _check(self, params: Floats, rng: np.random.Generator) -> None:
        """Test the law at one posterior draw."""

    @cached_property
    def elliptical(self) -> Elliptical | None:  # type: ignore[override]
        if len(self.readings.prior):
            return None
        law, rng = self._free()[0], np.random.default_rng(0)
        draws = EllipticalDraws(law, rng)
        self._check(draws.parameters(draws.draw(1).points[0]) if self.squares.rank else law.center, rng)
        return law

    def sampler(self, rng: np.random.Generator) -> Sampler:
        if self.elliptical is not None:
            return EllipticalDraws(self.elliptical, rng)
        (rows, y), prior = self.squares.compressed, self.readings.prior
        start = generous(rows, y, self._free()[1], prior)
        sampler = annealed(rows, y, lambda u: self._log_density(np.einsum("ij,ij->i", u, u)), prior, start, rng)
        self._check(sampler.parameters(sampler.draw(1).points[0]), rng)
        return sampler


class GaussianPosterior(_EllipticalPosterior):
    """For `Gaussian`."""

    noise: Gaussian

    @property
    def freedom(self) -> int:
        """The readings that are left over to show the size of the errors."""
        return self.readings.count - self.squares.rank

    def _free(self) -> tuple[Elliptical, float]:
        squares = self.squares
        if self.noise.known:
            return Elliptical(squares.center, squares.root, Normal()), 1.0
        require_spare_rows(self.readings.count, squares.rank)
        sd = squares.length / self.freedom**0.5
        return Elliptical(squares.center, squares.root * sd, Student(self.freedom)), sd

    def _log_density(self, squares: Floats) -> Floats:
        if self.noise.known:
            return -squares / 2
        return -self.readings.count / 2 * np.log1p(squares / self.squares.length**2)

    def _shape(self, params: Floats, sd: float, rng: np.random.Generator) -> float:
        X, y = self.noise.standardised(self.readings.X, self.readings.y)
        rows = rows_to_test(self.readings, rng)
        return mismatch(special.ndtr((y[rows] - X[rows] @ params) / sd))

    def _check(self, params: Floats, rng: np.random.Generator) -> None:
        if self.noise.known and self.squares.rounding < 0.1:
            length = float(np.linalg.norm(self.squares.y - self.squares.X @ params))
            require_law(
                2 * min(chance_of(length, self.readings.count), self._shape(params, 1.0, rng)),
                f"{self.noise}",
                f"They are {length / self.readings.count**0.5:.3g} times the stated size. "
                "Learned() takes size and shape from the data; Gaussian() takes the size.",
            )

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        sd: Floats = np.ones(1)
        if not self.noise.known:
            u = (params - self.squares.center) @ self.squares.compressed[0].T
            sd = np.sqrt((self.squares.length**2 + (u**2).sum(axis=1)) / rng.chisquare(self.readings.count, len(u)))
        return sd * rng.standard_normal(len(params))

    def notes(self) -> list[str]:
        if self.noise.known:
            return ["The errors are taken to be Gaussian, of the stated size; the residuals do not refute that."]
        sd = self._free()[1]
        notes = [f"The errors are taken to be Gaussian, with a standard deviation of about {sd:.4g}, from the data."]
        if self._shape(self.squares.center, sd, np.random.default_rng(0)) < FALSE_ALARMS:
            notes.append("They do not look Gaussian. Least squares allows for that, but Learned() may do better.")
        return notes


class BallPosterior(_EllipticalPosterior):
    """For `UniformBall`."""

    noise: UniformBall
    uniform = True

    def __init__(self, readings: Readings, noise: UniformBall) -> None:
        super().__init__(readings, noise)
        self.set = BallSet(self)

    @cached_property
    def ellipsoid(self) -> Ellipsoid:  # type: ignore[override]
        squares, prior, radius = self.squares, self.readings.prior, self.noise.radius
        if squares.rank < len(self.reduction.columns) or not squares.rank:
            raise InputError("With UniformBall, prior limits cannot stand in for readings. Drop the dependent terms.")
        doubt = 4 * EPS * self.noise.conditioning
        try:
            found = Ellipsoid.around(squares.X, squares.y, radius, squares.center, squares.root, doubt)
        except UnboundedSet as endless:
            raise self.readings.undetermined(endless.directions) from None
        except EmptySet:
            found = None
        if found is None or (len(prior) and found.nearest(prior) > 1):
            away = Ellipsoid(squares.center, squares.root).nearest(prior) if len(prior) else 0.0
            needed = float(np.hypot(squares.length, away)) * (1 + 1e-6)
            rows = np.sort(np.argsort(-np.abs(squares.residuals))[:5])
            raise InconsistentDataError(
                f"No parameters keep the errors within the ball: the smallest radius that fits is "
                f"{digits.at_least(needed)}. The largest residuals are in {self.readings.phrase(rows)}.",
                self.readings.labelled(rows),
                needed / radius,
            )
        return found

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self.require_determined(target)
        limits = self.ellipsoid.support(np.concatenate([target, -target]), self._walls)
        least, most = super().limits(target)
        return np.maximum(-limits[len(target) :], least), np.minimum(limits[: len(target)], most)

    @cached_property
    def _walls(self) -> Strips:
        prior = self.readings.prior
        return prior[np.flatnonzero(~self.reduction.moves(prior.rows).any(axis=1))]

    def _support_within(self, goals: Floats, cut: Strips) -> Floats:
        return self.ellipsoid.support(goals, self._walls + cut)

    @cached_property
    def _room(self) -> float:
        return float(np.abs(self.ellipsoid.root).max() / np.abs(self.squares.root).max())

    def _free(self) -> tuple[Elliptical, float]:
        return Elliptical(self.squares.center, self.ellipsoid.root, InBall(self.squares.rank)), self._room / 4

    def _log_density(self, squares: Floats) -> Floats:
        return -HARD_EDGE_SLOPE * np.maximum(squares / self._room**2 - 1, 0)

    def notes(self) -> list[str]:
        return ["The errors, taken together, are taken to be uniform in a ball."]
