"""A mixture of Student distributions, and independent draws from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.sampling.chains import Chains, walker_count
from tightfit.sampling.draws import CHAINS, Draws, Sampler, independent_draws
from tightfit.sampling.proposals import HalfSpaces

#: The widest components, up to this weight in all, count in the typical spread as if they were no wider than the next.
#: They have no say in limits at the usual risks, but may have any share of the variance.
WINSORISED_WEIGHT = 0.025

#: Each bisection halves the range of a scale's logarithm.
_BISECTIONS = 40

#: Draws are made in batches of at most this many numbers.
_BATCH_NUMBERS = 2**22


@dataclass(frozen=True)
class StudentMixture:
    """With probability weights[k], x = centers[k] + roots[k] @ w, for a Student vector w with this `freedom`."""

    weights: Floats
    centers: Floats
    roots: Floats
    freedom: float

    def mapped(self, shift: Floats, matrix: Floats) -> "StudentMixture":
        """The distribution of shift + matrix @ x."""
        return StudentMixture(self.weights, shift + self.centers @ matrix.T, matrix @ self.roots, self.freedom)

    @cached_property
    def typical(self) -> tuple[Floats, Floats]:
        """The centre, and a triangular root of the scale matrix, without the sway of rare and very wide components."""
        matrices = self.roots @ np.swapaxes(self.roots, 1, 2)
        variances = np.einsum("kii->ki", matrices)
        sizes = (variances * (self.weights @ (1 / variances))).max(axis=1)
        widest_first = np.argsort(-sizes)
        cap = sizes[widest_first][np.searchsorted(np.cumsum(self.weights[widest_first]), WINSORISED_WEIGHT)]
        weights = self.weights * np.minimum(cap / sizes, 1.0)

        center = weights @ self.centers / weights.sum()
        deviations = self.centers - center
        matrix = np.tensordot(weights, matrices, axes=1) + (deviations.T * weights) @ deviations
        return center, np.linalg.cholesky(matrix)

    @cached_property
    def standard(self) -> "StudentMixture":
        """The same in coordinates where the typical centre is 0 and the typical spread 1."""
        center, root = self.typical
        inverse = np.linalg.inv(root)
        return self.mapped(-inverse @ center, inverse)

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats, Floats]:
        """What turns x into every component's w at once, and the log of each component's height."""
        inverses = np.linalg.inv(self.roots)
        offsets = (inverses @ self.centers[:, :, None]).ravel()
        log_heights = np.log(self.weights) - np.linalg.slogdet(self.roots)[1]
        return inverses.reshape(len(offsets), -1), offsets, log_heights

    def log_density(self, points: Floats) -> Floats:
        """At points in rows, up to a constant."""
        count, size = self.centers.shape
        matrix, offsets, log_heights = self._whitening
        whitened = (matrix @ points.T - offsets[:, None]).reshape(count, size, -1)
        squares = np.einsum("kij,kij->kj", whitened, whitened)
        logs = log_heights[:, None] - (self.freedom + size) / 2 * np.log1p(squares / self.freedom)
        highest = logs.max(axis=0)
        return highest + np.log(np.exp(logs - highest).sum(axis=0))

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws in rows, in single precision."""
        points = rng.standard_normal((count, self.centers.shape[1]), np.float32)
        half = self.freedom / 2
        points *= np.sqrt(half / rng.standard_gamma(half, (count, 1))).astype(np.float32)
        counts = rng.multinomial(count, self.weights)
        stops = np.cumsum(counts)
        for center, root, start, stop in zip(self.centers, self.roots, stops - counts, stops, strict=True):
            points[start:stop] = points[start:stop] @ root.T.astype(np.float32) + center.astype(np.float32)
        return points.take(rng.permutation(count), axis=0)

    def envelope(self, risk: float) -> tuple[Floats, Floats]:
        """The centre and root of one Student distribution whose limits at this risk hold the mixture's.

        Each component is widened to a ball, in the typical coordinates. The envelope then has as much mass as those
        balls beyond its limit for the length of w, and beyond its limit for each face of a box.
        """
        standard = self.standard
        size = self.centers.shape[1]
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
        return center, root * max(scale(size, risk), scale(1, risk / size))


class MixtureDraws(Sampler):
    """Independent draws of origin + basis @ u, for u from a `standard` mixture, by rejection within some `facets`.

    `share` is about the share of the mixture that lies within them.
    """

    independent = True
    confinable = True

    def __init__(
        self,
        standard: StudentMixture,
        frame: tuple[Floats, Floats],
        rng: np.random.Generator,
        facets: HalfSpaces | None = None,
        share: float = 1.0,
    ) -> None:
        self.origin, self.basis = frame
        self.is_standardised = facets is None or bool(share > 1 - 4 * WINSORISED_WEIGHT and (facets[1] > 0).all())
        self._mixture = standard
        self._rng = rng
        self._facets = facets
        self._share = share

    @property
    def unconfined(self) -> StudentMixture | None:
        """The distribution of the points, unless facets cut it."""
        return self._mixture if self._facets is None else None

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        count = max(count, CHAINS)
        if self._facets is None:
            return independent_draws(self._mixture.draws(count, self._rng))
        parts = []
        missing = count
        while missing > 0:
            tries = min(int(missing / self._share) + CHAINS, _BATCH_NUMBERS // self.basis.shape[1])
            points = self._mixture.draws(tries, self._rng)
            parts.append(points[within(self._facets, points)][:missing])
            missing -= len(parts[-1])
        return independent_draws(np.concatenate(parts))

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        size = len(normal)
        normals, offsets = self._facets or (np.empty((0, size)), np.empty(0))
        facets = np.vstack([normals, -normal]), np.append(offsets, -level)
        points = starts[self._rng.permutation(walker_count(size)) % len(starts)].astype(float)
        return Chains(np.zeros(size), np.eye(size), self._mixture.log_density, facets, points, self._rng).settle()


def within(facets: HalfSpaces, points: Floats) -> np.ndarray:
    """Which points, in rows, lie in all the half-spaces."""
    normals, offsets = facets
    return np.asarray((normals @ points.T <= offsets[:, None]).all(axis=0))
