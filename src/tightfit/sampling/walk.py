"""Uniform draws from a polytope, by the billiard walk (Gryazina and Polyak, 2014) in a frame where it is round."""

from typing import Self

import numpy as np

from tightfit._kernels import randomness
from tightfit._kernels.billiard import FACET_BLOCK
from tightfit._utils.arrays import Bools, Floats, Ints, row_lengths
from tightfit.errors import ConvergenceError
from tightfit.sampling.billiard_table import BilliardTable, Flights, rounded_up
from tightfit.sampling.draws import CHAINS, Draws, Sampler, independent_draws
from tightfit.sets.region import Body

_DRAWS_PER_FLIGHT = 8  # spreads the cost of a new direction

# About 4 (n + 2) half-spaces are facets. The first pilot bounces on twice that many, or four times if they tie.
_FACETS_PER_DIMENSION = 4
_TOUCHING = 1e-6  # the share of its offset within which a vertex lies on a half-space
_INWARD = 1e-4  # single precision may have left a start outside by a far smaller share than this

# A pilot makes about 20 draws for each dimension, which gives its variances to within a factor of 1.5.
_MOST_PILOTS = 60
_FEWEST_PILOT_FLIGHTS = 5
_DIMENSIONS_PER_PILOT_FLIGHT = 3
_PILOT_DRAWS_PER_FLIGHT = 2
_DRAWS_TO_ROUND = 4  # for each of n + 5, without which a covariance means nothing
_LEAST_VARIANCE = 1e-6  # of the largest, which single precision can still tell from zero

# The pilots end once the body is this round, and this share of the draws is inside.
_ROUND_VARIANCES = (0.2, 4.0)
_ENOUGH_INSIDE = 0.9
_NEARLY_ALL_INSIDE = 0.97
_RARE_HITS_PER_FLIGHT = 0.1  # of all the half-spaces that are left to the check


class Walk(Sampler):
    """Chains that are uniform on normals @ u <= offsets, for x = origin + basis @ u. Start them with `on`.

    Args:
        origin: the parameters at u = 0.
        basis: their change along each coordinate of u, as columns.
        normals: of unit length.
        offsets: of the half-spaces.
        near: those to bounce on at first.
        points: a start for each chain.
        rng: the source of randomness.
    """

    confinable = True

    def __init__(
        self,
        origin: Floats,
        basis: Floats,
        normals: Floats,
        offsets: Floats,
        near: Bools,
        points: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.origin = origin
        self.basis = basis
        self.normals = normals
        self.offsets = offsets
        self._near = near
        self._points = points
        self._rng = rng
        self._states = randomness.seeds(rng, CHAINS)

    @classmethod
    def on(cls, body: Body, rng: np.random.Generator) -> Self:
        """Chains on a body, rounded and past their burn-in."""
        normals, offsets, source = body.slabs.halfspaces()
        size = normals.shape[1]
        likely = 2 * _FACETS_PER_DIMENSION * (size + 2)
        ranks = np.argsort(np.argsort(offsets))
        near = (offsets <= np.sort(offsets)[:likely][-1]) & (ranks < 2 * likely)

        # The sides that the box rests on close the body.
        deciding = np.flatnonzero(np.isin(source, body.deciding))
        reach = (normals[deciding] @ body.corners.T).max(axis=1, initial=-np.inf)
        near[deciding[reach > offsets[deciding] * (1 - _TOUCHING)]] = True
        return cls(body.origin, body.basis, normals, offsets, near, np.zeros((CHAINS, size)), rng).settle()

    def settle(self, examples: Floats | None = None) -> Self:
        """Make the body round, and find the half-spaces that matter, by pilot runs that leave the chains warm.

        Args:
            examples: draws that are already known, to round the body by first.
        """
        size = self.normals.shape[1]
        if examples is not None:
            self._make_round(examples)
            self._points *= 1 - _INWARD
            self._near[np.argsort(self.offsets)[: _FACETS_PER_DIMENSION * (size + 2)]] = True

        flights = 1 + _FEWEST_PILOT_FLIGHTS + size // _DIMENSIONS_PER_PILOT_FLIGHT  # the first one is burn-in
        for attempt in range(_MOST_PILOTS):
            table = BilliardTable(self.normals, self.offsets, self._near)
            pilot = table.fly(self._points, self._states, flights * _PILOT_DRAWS_PER_FLIGHT, _PILOT_DRAWS_PER_FLIGHT)
            was_round = self._learn_from(pilot)
            share_inside = pilot.inside.mean()
            if attempt and was_round and share_inside > _ENOUGH_INSIDE:
                if share_inside > _NEARLY_ALL_INSIDE:
                    self._near[pilot.broken] = False
                    self._forget_rare_facets(pilot.hits, CHAINS * flights)
                self._table = BilliardTable(self.normals, self.offsets, self._near)
                return self
        raise ConvergenceError("The set is too thin to sample. The guaranteed limits are still available.")

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        per_flight = 1 if thinned else _DRAWS_PER_FLIGHT
        steps = rounded_up(count, CHAINS * per_flight) // CHAINS
        flights = self._table.fly(self._points, self._states, steps, per_flight)
        self._points = flights.ends
        points = flights.draws.reshape(CHAINS * steps, -1)
        chain = np.repeat(np.arange(CHAINS), flights.inside.sum(axis=1))
        if len(chain) < len(points):
            points = points.compress(flights.inside.ravel(), axis=0)
        return Draws(points[:, : self.normals.shape[1]], chain)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Walk":
        size = len(normal)
        length = np.linalg.norm(normal)
        normals = np.vstack([self.normals, -normal / length])
        offsets = np.append(self.offsets, -level / length)
        starts = starts.astype(float)
        points = starts[self._rng.choice(len(starts), CHAINS, replace=False)]
        part = Walk(np.zeros(size), np.eye(size), normals, offsets, np.append(self._near, True), points, self._rng)
        return part.settle(starts)

    def near_facets(self) -> tuple[Floats, Floats]:
        """The normals and the offsets of the half-spaces that nearly make up the set."""
        return self.normals[self._near], self.offsets[self._near]

    def well_inside(self, points: Floats) -> Bools:
        """Which draws are farther from the near facets than single precision could have moved them."""
        return self._table.well_inside(points)

    def _learn_from(self, pilot: Flights) -> bool:
        """Take in the half-spaces that a pilot broke, and the shape of its draws. Says whether that was round."""
        size = self.normals.shape[1]
        self._near[pilot.broken] = True
        warm = slice(_PILOT_DRAWS_PER_FLIGHT, None)
        kept = pilot.draws[:, warm, :size][pilot.inside[:, warm]].astype(float)
        if len(kept) < _DRAWS_TO_ROUND * (size + 5):
            self._points = np.zeros_like(self._points)
            return False

        self._points = pilot.ends
        strayed = ~pilot.inside[:, -1]
        self._points[strayed] = kept[self._rng.integers(len(kept), size=strayed.sum())]
        variances = self._make_round(kept)
        least, most = _ROUND_VARIANCES
        return bool(least < variances.min() and variances.max() < most)

    def _make_round(self, points: Floats) -> Floats:
        """Change to coordinates in which these points are isotropic. Returns their principal variances before."""
        mean = points.mean(axis=0)
        variances, axes = np.linalg.eigh((points - mean).T @ (points - mean) / len(points))
        variances = np.maximum(variances, _LEAST_VARIANCE * variances.max())
        root = (axes * np.sqrt(variances)) @ axes.T

        self.origin = self.origin + self.basis @ mean
        self.basis = self.basis @ root
        normals = self.normals @ root
        lengths = row_lengths(normals)
        self.offsets = (self.offsets - self.normals @ mean) / lengths
        self.normals = normals / lengths[:, None]
        self._points = np.linalg.solve(root, (self._points - mean).T).T
        return variances

    def _forget_rare_facets(self, hits: Ints, flights: int) -> None:
        """Leave to the check those half-spaces that are hit so rarely that few draws will break them."""
        near = np.flatnonzero(self._near)
        rarest_first = np.lexsort((-self.offsets[near], hits[: len(near)]))
        rare = int((np.cumsum(hits[rarest_first]) <= _RARE_HITS_PER_FLIGHT * flights).sum())
        kept = rounded_up(len(near) - rare, FACET_BLOCK)  # the rest of a block costs nothing
        self._near[near[rarest_first[: max(0, len(near) - kept)]]] = False


class Point(Sampler):
    """The draws of a set that is a single point."""

    independent = True

    def __init__(self, origin: Floats) -> None:
        self.origin = origin
        self.basis = np.zeros((len(origin), 0))

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        return independent_draws(np.zeros((count, 0), np.float32))


def uniform_on(body: Body, rng: np.random.Generator) -> Sampler:
    """A sampler that is uniform on a body, which may be a single point.

    >>> import numpy as np
    >>> from tightfit.sampling.walk import uniform_on
    >>> from tightfit.sets.polytope import Polytope
    >>> from tightfit.solvers.strips import Strips
    >>> square = Polytope(Strips.between(np.eye(2), np.zeros(2), np.ones(2)))
    >>> sampler = uniform_on(square.body, np.random.default_rng(0))
    >>> sampler.parameters(sampler.draw(10_000).points).mean(axis=0).round(1).tolist()
    [0.5, 0.5]
    """
    return Walk.on(body, rng) if body.basis.size else Point(body.origin)
