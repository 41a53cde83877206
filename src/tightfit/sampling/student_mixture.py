"""A mixture of Student distributions, and fitting one to points.

It is the posterior under the default noise, and the proposal of both importance sampling and Markov chains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import SMALLEST_SCALE, Floats, Ints
from tightfit.sampling.whitening import squared_lengths

#: The widest components, up to this weight in all, count in the typical spread as if they were no wider than the next.
#: They have no say in limits at the usual risks, but may have any share of the variance.
WINSORISED_WEIGHT = 0.025

#: Each bisection halves the range of a scale's logarithm.
_BISECTIONS = 40

#: The steps of the EM algorithm. A proposal need not be fitted closely.
EM_STEPS = 6
#: A component's scale matrix is drawn towards a small share of the whole cloud's, as by so many points a dimension.
PRIOR_POINTS = 0.5
PRIOR_SHARE = 0.02
#: Keeps a component that has lost all its points from having a logarithm of 0.
LEAST_MASS = 1e-12
#: This share of its trace is added to a matrix's diagonal, so that rounding cannot make it indefinite.
RIDGE = 1e-12


@dataclass(frozen=True)
class StudentMixture:
    """With probability weights[k], x = centers[k] + roots[k] @ w, for a Student vector w with this `freedom`."""

    weights: Floats
    centers: Floats
    roots: Floats
    freedom: float

    @classmethod
    def single(cls, center: Floats, root: Floats, freedom: float) -> Self:
        """One Student distribution."""
        return cls(np.ones(1), center[None], root[None], freedom)

    @classmethod
    def joined(cls, parts: Sequence["StudentMixture"]) -> Self:
        """All the components of the parts, with the weights that they have, and the heaviest of their tails."""
        return cls(
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.centers for part in parts]),
            np.concatenate([part.roots for part in parts]),
            min(part.freedom for part in parts),
        )

    @property
    def size(self) -> int:
        """The number of dimensions."""
        return self.centers.shape[1]

    def with_total(self, total: float) -> Self:
        """With weights that add up to this, to be a part of a larger mixture."""
        return replace(self, weights=self.weights * (total / self.weights.sum()))

    def beside(self, other: "StudentMixture", share: float) -> Self:
        """This, and with a share of the weight, another."""
        return self.joined([self.with_total(1 - share), other.with_total(share)])

    def mapped(self, shift: Floats, matrix: Floats) -> Self:
        """The distribution of shift + matrix @ x."""
        return replace(self, centers=shift + self.centers @ matrix.T, roots=matrix @ self.roots)

    @cached_property
    def typical(self) -> tuple[Floats, Floats]:
        """The centre, and a triangular root of the scale matrix, without the sway of rare and very wide components."""
        matrices = self.roots @ np.swapaxes(self.roots, 1, 2)
        sizes = relative_sizes(self.weights, matrices)
        widest_first = np.argsort(-sizes)
        cap = sizes[widest_first][np.searchsorted(np.cumsum(self.weights[widest_first]), WINSORISED_WEIGHT)]
        weights = self.weights * np.minimum(cap / sizes, 1.0)

        center = weights @ self.centers / weights.sum()
        deviations = self.centers - center
        matrix = np.einsum("k,kij->ij", weights, matrices) + (deviations.T * weights) @ deviations
        return center, np.linalg.cholesky(matrix)

    @cached_property
    def standard(self) -> "StudentMixture":
        """The same in coordinates where the typical centre is 0 and the typical spread 1."""
        center, root = self.typical
        inverse = np.linalg.inv(root)
        return self.mapped(-inverse @ center, inverse)

    @cached_property
    def _inverses(self) -> Floats:
        """Of the roots. Their rows are scaled alike first, so that the coordinates' units do not choose the pivots."""
        units = np.abs(self.roots).max(axis=2, keepdims=True)
        return np.linalg.inv(self.roots / units) / np.swapaxes(units, 1, 2)

    @cached_property
    def _log_heights(self) -> Floats:
        return np.log(self.weights) - np.linalg.slogdet(self.roots)[1]

    def whitened(self, points: Floats) -> Floats:
        """The w of points in rows, by component, coordinate and point."""
        return self._inverses @ (np.ascontiguousarray(points.T) - self.centers[:, :, None])

    def placed(self, component: int, w: Floats) -> Floats:
        """The point of one component for each row of w, in the same precision."""
        return w @ self.roots[component].T.astype(w.dtype) + self.centers[component].astype(w.dtype)

    def squares(self, points: Floats) -> Floats:
        """The squared length of w, for each component (down) at each point (across)."""
        return squares_of(self.whitened(points))

    def log_terms(self, squares: Floats, freedom: float | None = None) -> Floats:
        """The weighted log density of each component at such `squares`, as it is or with another `freedom`.

        It lacks a constant that depends only on the freedom and the size.
        """
        freedom = freedom or self.freedom
        # This is the inner loop of importance sampling, so it works in place, and log is quicker than log1p.
        terms = squares * (1 / freedom)
        terms += 1
        np.log(terms, out=terms)
        terms *= -(freedom + self.size) / 2
        terms += self._log_heights[:, None]
        return terms

    def log_density(self, points: Floats) -> Floats:
        """At points in rows, up to that constant."""
        return log_sum(self.log_terms(self.squares(points)))

    def likeliest(self, points: Floats) -> Ints:
        """The component that each point most probably came from."""
        return self.log_terms(self.squares(points)).argmax(axis=0)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws in rows, in single precision."""
        points, _ = self.draws_by_component(count, rng, np.float32)
        return points.take(rng.permutation(count), axis=0)

    def draws_by_component(self, count: int, rng: np.random.Generator, precision: type) -> tuple[Floats, Ints]:
        """Draws in rows, with those of each component together, and how many each made."""
        points: Floats = rng.standard_normal((count, self.size), precision)
        half = self.freedom / 2
        points *= np.sqrt(half / rng.standard_gamma(half, (count, 1))).astype(precision)
        # NumPy refuses a weight that rounding has taken past 1.
        counts = rng.multinomial(count, self.weights / self.weights.sum())
        stops = np.cumsum(counts)
        for component in np.flatnonzero(counts).tolist():
            own = slice(stops[component] - counts[component], stops[component])
            points[own] = self.placed(component, points[own])
        return points, counts

    def envelope(self, risk: float) -> tuple[Floats, Floats]:
        """The centre and root of one Student distribution whose limits at this risk hold the mixture's.

        Each component is widened to a ball, in the typical coordinates. The envelope then has as much mass as those
        balls beyond its limit for the length of w, and beyond its limit for each face of a box.
        """
        standard = self.standard
        radii = np.linalg.norm(standard.roots, 2, axis=(1, 2))
        distances = np.linalg.norm(standard.centers, axis=1)

        def scale(dimension: int, tail: float) -> float:
            limit = np.sqrt(self.freedom * (1 / special.betaincinv(self.freedom / 2, dimension / 2, tail) - 1))
            least = radii.min()
            most = (radii + distances / limit).max()
            for _ in range(_BISECTIONS):
                middle = np.sqrt(least * most)
                lengths = (middle * limit - distances).clip(0) / radii
                if self.weights @ special.fdtrc(dimension, self.freedom, lengths**2 / dimension) > tail:
                    least = middle
                else:
                    most = middle
            return float(most)

        center, root = self.typical
        return center, root * max(scale(self.size, risk), scale(1, risk / self.size))


def relative_sizes(weights: Floats, matrices: Floats) -> Floats:
    """The variance of each component, in the coordinate where it most exceeds that of the narrowest ones."""
    variances = np.einsum("kii->ki", matrices)
    return (variances * (weights @ (1 / variances))).max(axis=1)


def squares_of(whitened: Floats) -> Floats:
    """The squared lengths of `StudentMixture.whitened`, by component and point."""
    return np.einsum("kij,kij->kj", whitened, whitened)


def log_sum(logs: Floats) -> Floats:
    """The log of the sum of the exponentials, down each column. SciPy's takes longer to set up than this to run."""
    if len(logs) == 1:
        return logs[0]
    highest = logs.max(axis=0)
    below = logs - highest
    return highest + np.log(np.exp(below, out=below).sum(axis=0))


def fitted_mixture(
    w: Floats, shares: Floats, groups: Ints, freedom: float, *, classify: bool = False
) -> StudentMixture:
    """A mixture for weighted points, by the EM algorithm of Peel and McLachlan (2000).

    Args:
        w: the points in rows, in coordinates where the whole cloud is round, so that a very thin one loses no digits.
        shares: their weights, which add up to 1.
        groups: the component that each point starts in.
        freedom: of the components.
        classify: whether each point counts for its likeliest component alone (Celeux and Govaert, 1992). That parts
            clusters in fewer steps, but fits components that overlap less well.
    """
    size = w.shape[1]
    identity = np.eye(size)
    prior_mass = PRIOR_POINTS * size * float(shares @ shares)
    columns = np.ascontiguousarray(w.T)

    def maximised(memberships: Floats, squares: Floats) -> StudentMixture:
        masses = memberships @ shares + LEAST_MASS
        weights = memberships * (shares * (freedom + size)) / (freedom + squares)
        centers = weights @ w / (weights.sum(axis=1, keepdims=True) + SMALLEST_SCALE)
        deviations = columns - centers[:, :, None]
        matrices = (deviations * weights[:, None]) @ np.swapaxes(deviations, 1, 2)
        # A component that rests on few points is kept broad, or it would shrink onto them.
        prior = prior_mass * np.maximum(PRIOR_SHARE, prior_mass / (masses + prior_mass))
        matrices += (prior + RIDGE * np.einsum("kii->k", matrices))[:, None, None] * identity
        roots = np.linalg.cholesky(matrices / (masses + prior_mass)[:, None, None])
        return StudentMixture(masses / masses.sum(), centers, roots, freedom)

    components = np.arange(groups.max() + 1)[:, None]
    mixture = maximised(components == groups, squared_lengths(w))
    for _ in range(EM_STEPS - 1):
        squares = mixture.squares(w)
        terms = mixture.log_terms(squares)
        memberships = components == terms.argmax(axis=0) if classify else special.softmax(terms, axis=0)
        mixture = maximised(memberships, squares)
    return mixture
