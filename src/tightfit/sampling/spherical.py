"""Distributions that look the same in every direction, and their images under a linear map."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.sampling.chi_squares import chi_squares_tail
from tightfit.sampling.draws import Draws, Sampler, independent_draws

_LEAST_TAIL = 1e-300  # a tail of zero would put a draw at infinity


class Spherical(ABC):
    """The distribution of a vector w, whose first k coordinates are distributed as any k orthonormal ones.

    >>> from tightfit.sampling.spherical import Normal, Student
    >>> round(float(Normal().level(0.025)), 2), round(float(Student(5).level(0.025)), 2)
    (1.96, 2.57)
    """

    #: The variance that is quoted for one coordinate.
    variance = 1.0
    #: Whether several symmetric strips together hold at least the product of their masses (Šidák, 1967).
    sidak = True

    @abstractmethod
    def tail(self, level: Floats) -> Floats:
        """The mass beyond a level of one coordinate."""

    @abstractmethod
    def level(self, tail: Floats | float) -> Floats:
        """The inverse of `tail`."""

    @abstractmethod
    def stretch(self, first: Floats, squares: Floats, size: int, rng: np.random.Generator) -> Floats:
        """The factor that turns size − 1 standard normals into the other coordinates of each draw.

        Args:
            first: the first coordinate of each draw.
            squares: the sum of squares of each draw's standard normals.
            size: the number of coordinates.
            rng: the source of randomness.
        """

    @abstractmethod
    def outside(self, axes: Floats, radius: float) -> float:
        """The mass where ‖axes * w‖ > radius."""

    def given(self, first: Floats, normals: Floats, rng: np.random.Generator) -> Floats:
        """Draw each w on the condition that its component along a row of `normals`, of unit length, is `first`."""
        rest = rng.standard_normal(normals.shape)
        rest -= normals * np.einsum("ij,ij->i", rest, normals)[:, None]
        squares = np.einsum("ij,ij->i", rest, rest)
        rest *= self.stretch(first, squares, normals.shape[1], rng)[:, None]
        return rest + normals * first[:, None]


class Normal(Spherical):
    """Independent standard normals."""

    def tail(self, level: Floats) -> Floats:
        return special.ndtr(-level)

    def level(self, tail: Floats | float) -> Floats:
        return -special.ndtri(tail)

    def stretch(self, first: Floats, squares: Floats, size: int, rng: np.random.Generator) -> Floats:
        return np.ones(len(first))

    def outside(self, axes: Floats, radius: float) -> float:
        return chi_squares_tail(axes**2, np.ones(len(axes)), radius**2)


@dataclass(frozen=True)
class Student(Spherical):
    """Normals over one estimate of their standard deviation. The variance quoted is that estimate's square."""

    freedom: float

    def tail(self, level: Floats) -> Floats:
        return special.stdtr(self.freedom, -level)

    def level(self, tail: Floats | float) -> Floats:
        return -special.stdtrit(self.freedom, tail)

    def stretch(self, first: Floats, squares: Floats, size: int, rng: np.random.Generator) -> Floats:
        return np.sqrt((self.freedom + first**2) / rng.chisquare(self.freedom + 1, len(first)))

    def outside(self, axes: Floats, radius: float) -> float:
        weights = np.append(axes**2, -(radius**2) / self.freedom)
        counts = np.append(np.ones(len(axes)), self.freedom)
        return chi_squares_tail(weights, counts, 0.0)


@dataclass(frozen=True)
class InBall(Spherical):
    """Uniform in the unit ball, which is the projection of a sphere in two more dimensions."""

    dimension: int
    sidak = False

    @property
    def variance(self) -> float:  # type: ignore[override]
        return 1 / (self.dimension + 2)

    def tail(self, level: Floats) -> Floats:
        shape = (self.dimension + 1) / 2
        return special.betainc(shape, shape, np.clip((1 - level) / 2, 0, 1))

    def level(self, tail: Floats | float) -> Floats:
        shape = (self.dimension + 1) / 2
        return 1 - 2 * special.betaincinv(shape, shape, tail)

    def stretch(self, first: Floats, squares: Floats, size: int, rng: np.random.Generator) -> Floats:
        return np.sqrt((1 - first**2) / (squares + rng.chisquare(self.dimension + 2 - size, len(first))))

    def outside(self, axes: Floats, radius: float) -> float:
        weights = np.append(axes**2, 0.0) - radius**2
        counts = np.append(np.ones(len(axes)), self.dimension + 2 - len(axes))
        return chi_squares_tail(weights, counts, 0.0)


@dataclass(frozen=True)
class Elliptical:
    """The distribution of x = center + root @ w, for a spherical w."""

    center: Floats
    root: Floats
    spherical: Spherical


class EllipticalDraws(Sampler):
    """Independent draws from an elliptical distribution.

    >>> import numpy as np
    >>> from tightfit.sampling.spherical import Elliptical, EllipticalDraws, InBall
    >>> sampler = EllipticalDraws(Elliptical(np.zeros(2), np.eye(2), InBall(2)), np.random.default_rng(0))
    >>> bool(np.hypot(*sampler.parameters(sampler.draw(100).points).T).max() < 1)
    True
    """

    independent = True

    def __init__(self, elliptical: Elliptical, rng: np.random.Generator) -> None:
        self._spherical = elliptical.spherical
        self._rng = rng
        self._spread = self._spherical.variance**0.5
        self.origin = elliptical.center
        self.basis = elliptical.root * self._spread

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        size = self.basis.shape[1]
        first = self._spherical.level(self._rng.uniform(_LEAST_TAIL, 1, count))
        first_axis = np.broadcast_to(np.eye(1, size), (count, size))
        points = self._spherical.given(first, first_axis, self._rng)
        return independent_draws(points / self._spread)
