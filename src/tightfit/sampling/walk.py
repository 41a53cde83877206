"""Uniform draws from a polytope, by the billiard walk (Gryazina and Polyak, 2014) in a frame where it is round."""

from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels import randomness
from tightfit._kernels.lanes import WIDTH
from tightfit._utils.arrays import TINY, Bools, Floats, Ints, column_means, safe_lengths
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.sampling.billiard_table import BilliardTable, Flights, rounded_up
from tightfit.sampling.draws import CHAINS, Draws, Sampler, independent_draws
from tightfit.sampling.proposals import HalfSpaces
from tightfit.sampling.rounding import RoundedBody
from tightfit.sets.region import Body

_DRAWS_PER_FLIGHT = 16  # spreads the cost of a new direction

# About 4 (n + 2) half-spaces are facets. The first pilot bounces on twice that many, or four times if they tie.
_FACETS_PER_DIMENSION = 4
_TOUCHING = 1e-6  # the share of its offset within which a vertex lies on a half-space
_INWARD = 1e-4  # single precision may have left a start outside by a far smaller share than this

# A pilot makes about 20 draws for each dimension, which gives its variances to within a factor of 1.5.
_MOST_PILOTS = 60
_FEWEST_PILOT_FLIGHTS = 7
_FLIGHTS_WORTH_SCOUTING = 36  # from 90 dimensions on, the scouts save more than they cost
_DIMENSIONS_PER_PILOT_FLIGHT = 3
_PILOT_DRAWS_PER_FLIGHT = 2
_DRAWS_TO_ROUND = 4  # for each of n + 5, without which a covariance means nothing
_LEAST_VARIANCE = 1e-6  # of the largest, which single precision can still tell from zero
_SHRINKAGE = 0.5  # times the dimensions over the examples, which is the squared error of their variances
_TRIAL_DRAWS = 4

# An axis that k parameters share is shortened by this power of k. On sorted polynomials of 20 terms that saves a
# quarter of the time for an effective draw, and on uncorrelated parameters it changes nothing.
_HURRY = 0.35
_MOST_LOAD = 20

# The pilots end once one has explored the body, and this share of the draws is inside.
_MOST_ANISOTROPY = 20  # the largest principal variance over the smallest
_FEWEST_CROSSINGS = 3.5  # of the body along its longest axis, by each chain; a flight crosses a round one once
_ENOUGH_INSIDE = 0.9
_NEARLY_ALL_INSIDE = 0.97
_STRAYS_BY_CHANCE = 8  # further draws that a small batch may lose, before a gap is suspected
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

    def settle(self) -> Self:
        """Make the body round, and find the half-spaces that matter, by pilot runs that leave the chains warm."""
        size = self._points.shape[1]
        flights = _FEWEST_PILOT_FLIGHTS + size // _DIMENSIONS_PER_PILOT_FLIGHT
        steps = flights * _PILOT_DRAWS_PER_FLIGHT
        if flights > _FLIGHTS_WORTH_SCOUTING:
            self._scout()
        for _ in range(_MOST_PILOTS):
            table = BilliardTable(self._body, self._near)
            pilot = table.fly(self._points, self._states, steps, _PILOT_DRAWS_PER_FLIGHT)
            self._go_on_from(pilot)
            if len(pilot.draws.chain) < _DRAWS_TO_ROUND * (size + 5):
                self._near = np.union1d(self._near, pilot.broken)
                continue

            variances = self._make_round(pilot.draws.points.astype(float))
            crossings = flights / variances.max() ** 0.5
            mixed = crossings > _FEWEST_CROSSINGS and variances.max() < _MOST_ANISOTROPY * variances.min()
            if not (mixed and pilot.share_inside > _ENOUGH_INSIDE):
                self._near = np.union1d(self._near, pilot.broken)
                continue

            self._hurry_along_shared_axes()
            if pilot.share_inside > _NEARLY_ALL_INSIDE:
                self._forget_rare_facets(pilot.hits, CHAINS * flights / variances.mean() ** 0.5)
            else:
                self._near = np.union1d(self._near, pilot.broken)
            self._table = BilliardTable(self._body, self._near)
            return self
        raise ConvergenceError("The set is too thin to sample. The guaranteed limits are still available.")

    def settle_by(self, examples: Floats) -> Self:
        """Settle with the help of draws that are known already. If they are enough, one short flight checks that."""
        count, size = examples.shape
        self._make_round(examples, shrinkage=_SHRINKAGE * (size - 1) / (count + size))
        self._points *= 1 - _INWARD
        facets = _FACETS_PER_DIMENSION * (size + 2)
        if count < facets:
            self._near = np.union1d(self._near, self._body.nearest(facets))
            return self.settle()

        self._near = self._body.nearest(rounded_up(facets, WIDTH))
        self._table = BilliardTable(self._body, self._near)
        trial = self._table.fly(self._points, self._states, _TRIAL_DRAWS, _PILOT_DRAWS_PER_FLIGHT)
        if trial.share_inside > _NEARLY_ALL_INSIDE:
            self._points = trial.ends
            return self
        self._near = np.union1d(self._near, trial.broken)
        return self.settle()

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        per_flight = 1 if thinned else _DRAWS_PER_FLIGHT
        steps = rounded_up(count, CHAINS * per_flight) // CHAINS
        parts = []
        for period in slices(steps, self._table.most_steps(per_flight)):
            parts.append(self._fly(period.stop - period.start, per_flight))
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
        return Walk(np.zeros(size), np.eye(size), body, near, points, self._rng).settle_by(starts)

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

    def _scout(self) -> None:
        """Before a long pilot, let a few flights show which of the near sides it need not bounce on."""
        steps = _FEWEST_PILOT_FLIGHTS * _PILOT_DRAWS_PER_FLIGHT
        scouts = BilliardTable(self._body, self._near).fly(self._points, self._states, steps, _PILOT_DRAWS_PER_FLIGHT)
        self._go_on_from(scouts)
        self._near = np.union1d(self._near[scouts.hits > 0], scouts.broken)

    def _fly(self, steps: int, per_flight: int) -> Draws:
        """Draws by the settled table. If the chains get out through a gap that the pilots missed, it is closed."""
        while True:
            flights = self._table.fly(self._points, self._states, steps, per_flight)
            if flights.share_inside > _ENOUGH_INSIDE - _STRAYS_BY_CHANCE / (CHAINS * steps):
                self._points = flights.ends
                return flights.draws
            self._go_on_from(flights)
            self._near = np.union1d(self._near, flights.broken)
            self._table = BilliardTable(self._body, self._near)

    def _go_on_from(self, flights: Flights) -> None:
        """Take up where the chains stopped. One that is outside the polytope moves to a draw, or to the origin."""
        self._points = flights.ends
        if len(flights.broken):
            normals, offsets = self._body.halfspaces(np.unique(flights.broken))
            strayed = (flights.ends @ normals.T > offsets).any(axis=1)
            draws = flights.draws.points
            self._points[strayed] = draws[self._rng.integers(len(draws), size=strayed.sum())] if len(draws) else 0.0

    def _make_round(self, points: Floats, shrinkage: float = 0.0) -> Floats:
        """Change to coordinates in which these points are isotropic. Returns their principal variances before.

        Few points exaggerate the differences between variances, so those can be shrunk towards their mean.
        """
        mean = column_means(points)
        deviations = points - mean
        variances, axes = np.linalg.eigh(deviations.T @ deviations / len(points))
        variances += shrinkage * (variances.mean() - variances)
        variances = np.maximum(variances, _LEAST_VARIANCE * variances.max())
        self._restate(mean, axes, np.sqrt(variances))
        return variances

    def _hurry_along_shared_axes(self) -> None:
        """Shorten the principal axes of the parameters' correlation, so that the chains cross them sooner.

        When parameters are correlated, as a polynomial's are, a few axes decide whether a draw is outside a box.
        """
        unit_rows = self.basis / (safe_lengths(self.basis)[:, None] + TINY)
        loads, axes = np.linalg.eigh(unit_rows.T @ unit_rows)
        self._restate(np.zeros(len(loads)), axes, loads.clip(1, _MOST_LOAD) ** _HURRY)

    def _restate(self, mean: Floats, axes: Floats, spreads: Floats) -> None:
        """Change to coordinates about `mean`, whose units along the orthonormal `axes` (columns) are `spreads`."""
        root = (axes * spreads) @ axes.T
        self.origin = self.origin + self.basis @ mean
        self.basis = self.basis @ root
        self._body = self._body.restated(mean, root)
        self._points = ((self._points - mean) @ axes / spreads) @ axes.T

    def _forget_rare_facets(self, hits: Ints, flights: float) -> None:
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
