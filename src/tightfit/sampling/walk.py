"""Uniform draws from a polytope, by the billiard walk (Gryazina and Polyak, 2014) in a frame where it is round."""

from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels import randomness
from tightfit._kernels.lanes import WIDTH
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.sampling.billiard_table import BilliardTable, Flights, rounded_up
from tightfit.sampling.draws import CHAINS, Draws, Sampler, independent_draws
from tightfit.sampling.proposals import HalfSpaces
from tightfit.sampling.rounding import RoundedBody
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
    """Chains that are uniform on a polytope, for x = origin + basis @ u. Start them with `on`.

    Args:
        origin: the parameters at u = 0.
        basis: their change along each coordinate of u, as columns.
        body: the polytope, on u.
        near: its sides to bounce on at first.
        points: a start for each chain.
        rng: the source of randomness.
    """

    confinable = True

    def __init__(
        self, origin: Floats, basis: Floats, body: RoundedBody, near: Ints, points: Floats, rng: np.random.Generator
    ) -> None:
        self.origin = origin
        self.basis = basis
        self._body = body
        self._near = near
        self._points = points
        self._rng = rng
        self._states = randomness.seeds(rng, CHAINS)

    @classmethod
    def on(cls, body: Body, rng: np.random.Generator) -> Self:
        """Chains on a body, rounded and past their burn-in."""
        size = body.basis.shape[1]
        rounded = RoundedBody(body.slabs, np.zeros(size), np.eye(size))
        likely = 2 * _FACETS_PER_DIMENSION * (size + 2)
        nearest = rounded.nearest(2 * likely)
        distances = rounded.distances[nearest]
        nearest = nearest[distances <= distances[:likely][-1]]

        # The sides that the box rests on close the body.
        deciding = np.concatenate([2 * body.deciding, 2 * body.deciding + 1])
        normals, offsets = rounded.halfspaces(deciding)
        touched = (normals @ body.corners.T).max(axis=1, initial=-np.inf) > offsets * (1 - _TOUCHING)
        near = np.union1d(nearest, deciding[touched])
        return cls(body.origin, body.basis, rounded, near, np.zeros((CHAINS, size)), rng).settle()

    def settle(self, examples: Floats | None = None) -> Self:
        """Make the body round, and find the half-spaces that matter, by pilot runs that leave the chains warm.

        Args:
            examples: draws that are already known, to round the body by first.
        """
        size = self._points.shape[1]
        if examples is not None:
            self._make_round(examples)
            self._points *= 1 - _INWARD
            self._near = np.union1d(self._near, self._body.nearest(_FACETS_PER_DIMENSION * (size + 2)))

        flights = _FEWEST_PILOT_FLIGHTS + size // _DIMENSIONS_PER_PILOT_FLIGHT
        steps = flights * _PILOT_DRAWS_PER_FLIGHT
        for attempt in range(_MOST_PILOTS):
            table = BilliardTable(self._body, self._near)
            pilot = table.fly(self._points, self._states, steps, _PILOT_DRAWS_PER_FLIGHT)
            share_inside = len(pilot.draws.chain) / (CHAINS * steps)
            was_round = self._learn_shape(pilot)
            settled = attempt > 0 and was_round and share_inside > _ENOUGH_INSIDE
            if settled and share_inside > _NEARLY_ALL_INSIDE:
                self._forget_rare_facets(pilot.hits, CHAINS * flights)
            else:
                self._near = np.union1d(self._near, pilot.broken)
            if settled:
                self._table = BilliardTable(self._body, self._near)
                return self
        raise ConvergenceError("The set is too thin to sample. The guaranteed limits are still available.")

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        per_flight = 1 if thinned else _DRAWS_PER_FLIGHT
        steps = rounded_up(count, CHAINS * per_flight) // CHAINS
        parts = []
        for period in slices(steps, self._table.most_steps(per_flight)):
            flights = self._table.fly(self._points, self._states, period.stop - period.start, per_flight)
            self._points = flights.ends
            parts.append(flights.draws)
        if len(parts) == 1:
            return parts[0]
        chain = np.concatenate([part.chain for part in parts])
        order = np.argsort(chain, kind="stable")
        return Draws(np.concatenate([part.points for part in parts])[order], chain[order])

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Walk":
        size = len(normal)
        body = self._body.cut(normal, level)
        near = np.append(self._near, 2 * len(body.slabs) - 1)
        starts = starts.astype(float)
        points = starts[self._rng.choice(len(starts), CHAINS, replace=False)]
        return Walk(np.zeros(size), np.eye(size), body, near, points, self._rng).settle(starts)

    @cached_property
    def _halfspaces(self) -> HalfSpaces:
        return self._body.halfspaces(self._body.sides)

    @property
    def normals(self) -> Floats:
        """The polytope is normals @ u <= offsets, with normals of unit length."""
        return self._halfspaces[0]

    @property
    def offsets(self) -> Floats:
        """See `normals`."""
        return self._halfspaces[1]

    def near_facets(self) -> HalfSpaces:
        """The normals and the offsets of the half-spaces that nearly make up the set."""
        return self._body.halfspaces(self._near)

    def well_inside(self, points: Floats) -> Bools:
        """Which draws are farther from the near facets than single precision could have moved them."""
        return self._table.well_inside(points)

    def _learn_shape(self, pilot: Flights) -> bool:
        """Round the body by a pilot's draws, and go on from them. Says whether they were round already."""
        draws = pilot.draws.points.astype(float)
        if len(draws) < _DRAWS_TO_ROUND * (draws.shape[1] + 5):
            self._points = np.zeros_like(self._points)
            return False

        self._points = pilot.ends
        if len(pilot.broken):
            normals, offsets = self._body.halfspaces(np.unique(pilot.broken))
            strayed = (pilot.ends @ normals.T > offsets).any(axis=1)
            self._points[strayed] = draws[self._rng.integers(len(draws), size=strayed.sum())]
        variances = self._make_round(draws)
        least, most = _ROUND_VARIANCES
        return bool(least < variances.min() and variances.max() < most)

    def _make_round(self, points: Floats) -> Floats:
        """Change to coordinates in which these points are isotropic. Returns their principal variances before."""
        mean = points.mean(axis=0)
        deviations = points - mean
        variances, axes = np.linalg.eigh(deviations.T @ deviations / len(points))
        variances = np.maximum(variances, _LEAST_VARIANCE * variances.max())
        spreads = np.sqrt(variances)
        root = (axes * spreads) @ axes.T

        self.origin = self.origin + self.basis @ mean
        self.basis = self.basis @ root
        self._body = self._body.restated(mean, root)
        self._points = ((self._points - mean) @ axes / spreads) @ axes.T
        return variances

    def _forget_rare_facets(self, hits: Ints, flights: int) -> None:
        """Leave to the check those half-spaces that are hit so rarely that few draws will break them."""
        rarest_first = np.lexsort((-self._body.distances[self._near], hits))
        rare = int((np.cumsum(hits[rarest_first]) <= _RARE_HITS_PER_FLIGHT * flights).sum())
        kept = rounded_up(max(len(hits) - rare, 1), WIDTH)  # the rest of a vector costs nothing
        self._near = np.sort(self._near[rarest_first[-kept:]])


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
