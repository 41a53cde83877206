"""Laws that look the same in every direction, and their images under a linear map."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from tightfit._utils.arrays import Floats
from tightfit.sampling.draws import Draws, Sampler


class Spherical(ABC):
    """The law of a vector w. Its first k coordinates have the same law as any k orthonormal ones."""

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
        """What turns size − 1 standard normals, with these sums of squares, into the coordinates after `first`."""

    @abstractmethod
    def outside(self, axes: Floats, radius: float) -> float:
        """The mass where ‖axes * w‖ > radius."""

    def given(self, first: Floats, normals: Floats, rng: np.random.Generator) -> Floats:
        """Draws whose first coordinate is `first`, with `normals` as the direction of each one's own first axis."""
        rest = rng.standard_normal(normals.shape)
        rest -= normals * np.einsum("ij,ij->i", rest, normals)[:, None]
        rest *= self.stretch(first, np.einsum("ij,ij->i", rest, rest), normals.shape[1], rng)[:, None]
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
        return chi_squares_tail(weights, np.append(np.ones(len(axes)), self.freedom), 0.0)


@dataclass(frozen=True)
class InBall(Spherical):
    """Uniform in the unit ball, which is the shadow of a sphere of two more dimensions."""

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
        counts = np.append(np.ones(len(axes)), self.dimension + 2 - len(axes))
        return chi_squares_tail(np.append(axes**2, 0.0) - radius**2, counts, 0.0)


def chi_squares_tail(weights: Floats, counts: Floats, level: float) -> float:
    """The chance that a weighted sum of independent chi-squares exceeds `level` >= 0, to about nine digits.

    The moment generating function is inverted along a ray from its saddle point, where nothing cancels
    however small the chance is. Equal steps in the logarithm of the distance converge geometrically.
    """
    if weights.max() <= 0:
        return 0.0
    weights, level = weights / weights.max(), level / weights.max()

    def slope(s: float) -> float:
        return float((counts * weights / (1 - 2 * s * weights)).sum() - level - 1 / s)

    if slope(0.5 - 1e-15) <= 0:
        return 0.0
    saddle = optimize.brentq(slope, 1e-300, 0.5 - 1e-15, xtol=1e-300, rtol=1e-6, maxiter=2000)
    width = float((2 * counts * (weights / (1 - 2 * saddle * weights)) ** 2).sum() + saddle**-2) ** -0.5
    step = 0.04
    ray = width * np.exp(np.arange(-26, 26, step)) * (1j + (0.4 if level else 0.0))
    s = saddle + ray
    exponent = -0.5 * special.log1p(-2 * np.outer(s, weights)) @ counts - s * level
    return min(1.0, float((np.exp(exponent) * ray / s).imag.sum()) * step / np.pi)


@dataclass(frozen=True)
class Elliptical:
    """x = center + root @ w."""

    center: Floats
    root: Floats
    law: Spherical


class EllipticalDraws(Sampler):
    """Independent draws of an elliptical law."""

    independent = True

    def __init__(self, elliptical: Elliptical, rng: np.random.Generator) -> None:
        self._law, self._rng, self._spread = elliptical.law, rng, elliptical.law.variance**0.5
        self.origin, self.basis = elliptical.center, elliptical.root * self._spread

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        first = self._law.level(self._rng.uniform(1e-300, 1, count))
        points = self._law.given(
            first, np.broadcast_to(np.eye(1, self.basis.shape[1]), (count, self.basis.shape[1])), self._rng
        )
        return Draws(points / self._spread, np.arange(count) * self.chains // count)
