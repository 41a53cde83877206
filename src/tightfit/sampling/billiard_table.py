"""A polytope laid out for the billiard kernel, and the flights of the chains on it.

The chains bounce only on the near half-spaces. Their draws are uniform on that larger body, so those that break no
far half-space are uniform on the polytope.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tightfit._kernels import rejection
from tightfit._kernels.billiard import TOGETHER, BilliardArrays, balls_for, billiard
from tightfit._kernels.lanes import WIDTH, aligned, aligned_zeros
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import in_parallel, slices
from tightfit.sampling.draws import Draws
from tightfit.sampling.rounding import RoundedBody

f32 = np.float32

# Times, in which a chain moves one standard deviation along each axis.
_SHORTEST_FLIGHT = 5.0  # crosses the body, after which a chain has nearly forgotten its start
_SPACING = 1.25  # between draws that need not be independent

_FARTHEST = 1e30  # an offset that single precision holds
_ROUNDING = 1e-6  # of a draw's height, in single precision
_POINTS_IN_BLOCK = 1024

# At first this many sides are laid out for each of n + 2. More follow when a draw goes far enough to break them.
_FIRST_SIDES_PER_DIMENSION = 20
_SIDES_GROWTH = 3

# The measured cost of a unit of time is this much for each pair of a dimension and a facet, with these overheads.
_SECONDS_PER_PAIR = 3e-11
_DIMENSION_OVERHEAD = 8
_FACET_OVERHEAD = 64
_SECONDS_IN_CALL = 0.2  # that the kernel may keep Ctrl-C waiting
_SECONDS_FOR_TWO_JOBS = 1e-3
_SECONDS_FOR_MANY_JOBS = 1e-2


def rounded_up(count: int, block: int) -> int:
    """The least multiple of `block` that is at least `count`."""
    return -(-count // block) * block


@dataclass(frozen=True)
class Flights:
    """What the chains met.

    Attributes:
        draws: those that are in the polytope.
        share_inside: their share of all that were made.
        broken: the far sides that some draw broke.
        hits: the bounces on each near side.
        ends: where each chain stopped, which may be outside the polytope.
    """

    draws: Draws
    share_inside: float
    broken: Ints
    hits: Ints
    ends: Floats


class _FarSides:
    """The nearest `count` sides of a body, less the `near` ones. A point within `horizon` can break no other."""

    def __init__(self, body: RoundedBody, near: Ints, count: int) -> None:
        self.count = count
        sides = body.nearest(count)
        self.horizon = body.distances[sides[-1]] if len(sides) == count else np.inf
        is_far = np.ones(len(body.distances), bool)
        is_far[near] = False
        self._sides = sides[is_far[sides]]
        size = len(body.shift)
        normals, self._offsets = _padded(body, self._sides, size)
        self._columns = aligned(normals.reshape(-1, WIDTH, size).transpose(0, 2, 1))

    def keep_inside(self, draws: Floats, counts: Ints) -> tuple[Ints, float]:
        """As the kernel of that name. Returns the sides that were broken, and the length of the longest draw."""
        broken = np.zeros(len(self._offsets), bool)
        room = (np.empty(rejection.TILE, f32), np.empty(rejection.TILE + rejection.GROUP, np.int64))
        longest = rejection.keep_inside(self._columns, self._offsets, draws, counts, broken, *room)
        return self._sides[broken[: len(self._sides)]], longest


class BilliardTable:
    """A body, and the `near` sides of it that the chains bounce on."""

    def __init__(self, body: RoundedBody, near: Ints) -> None:
        self._body = body
        self._near = near
        self._size = size = len(body.shift)
        normals, offsets = _padded(body, near, rounded_up(size, WIDTH))
        columns = aligned(normals[:, :size].T)
        self._table = BilliardArrays(normals, columns, aligned(columns.T @ columns), offsets)
        self._far = _FarSides(body, near, _FIRST_SIDES_PER_DIMENSION * (size + 2))

    def well_inside(self, points: Floats) -> Bools:
        """Which draws are farther from the near sides than single precision could have moved them."""
        offsets = self._table.offsets * f32(1 - _ROUNDING)
        blocks = slices(len(points), _POINTS_IN_BLOCK)
        return np.concatenate([(points[block] @ self._table.columns < offsets).all(axis=1) for block in blocks])

    def fly(self, starts: Floats, states: Ints, steps: int, per_flight: int) -> Flights:
        """Run a chain from each start.

        Args:
            starts: one point for each chain.
            states: each chain's random state, which is advanced.
            steps: the draws that each chain makes.
            per_flight: how many of them it makes before it takes a new direction.
        """
        chains = len(starts)
        points = np.zeros((chains, self._table.normals.shape[1]), f32)
        points[:, : self._size] = starts
        draws = np.empty((chains, steps, self._size), f32)
        counts = np.full(chains, steps)

        seconds = self._seconds_per_flight(per_flight) * chains * steps / per_flight
        groups = slices(chains, _chains_in_job(chains, seconds))
        job = partial(self._fly_group, points, states, per_flight, draws, counts)
        hits, broken, longest = zip(*in_parallel(job, groups, seconds=seconds), strict=True)
        kept = _closed_up(draws, counts, groups)

        while max(longest) > self._far.horizon:
            self._far = _FarSides(self._body, self._near, _SIDES_GROWTH * self._far.count)
            broken += (self._far.keep_inside(kept, counts)[0],)
            kept = kept[: counts.sum()]

        found = Draws(kept, np.repeat(np.arange(chains), counts))
        ends = points[:, : self._size].astype(float)
        share_inside = len(kept) / (chains * steps)
        return Flights(found, share_inside, np.concatenate(broken), np.sum(hits, axis=0)[: len(self._near)], ends)

    def most_steps(self, per_flight: int) -> int:
        """The steps that one call of `fly` should keep to, so that it can be interrupted."""
        return per_flight * max(1, int(_SECONDS_IN_CALL / (TOGETHER * self._seconds_per_flight(per_flight))))

    def _seconds_per_flight(self, per_flight: int) -> float:
        pairs = (self._size + _DIMENSION_OVERHEAD) * (len(self._near) + _FACET_OVERHEAD)
        return pairs * _SECONDS_PER_PAIR * _duration(per_flight)

    def _fly_group(
        self, points: Floats, states: Ints, per_flight: int, draws: Floats, counts: Ints, group: slice
    ) -> tuple[Ints, Ints, float]:
        """Fly some chains. Returns the hits, the far sides that were broken, and the length of the longest draw."""
        table = self._table
        hits = np.zeros(len(table.offsets), np.int64)
        duration = _duration(per_flight)
        # A slow ball's draws would be nearly the same. But short flights need the scatter of the speeds: with one or
        # two dimensions, a set length would leave each end in step with its start.
        is_paced = duration > _SHORTEST_FLIGHT
        balls = balls_for(table)
        billiard(table, points[group], states[group], duration, per_flight, is_paced, draws[group], hits, balls)
        return hits, *self._far.keep_inside(draws[group].reshape(-1, self._size), counts[group])


def _padded(body: RoundedBody, sides: Ints, width: int) -> tuple[Floats, Floats]:
    """Normals and offsets in single precision, filled up to whole vectors with sides that nothing reaches."""
    normals, offsets = body.halfspaces(sides)
    count, size = normals.shape
    padded_normals = aligned_zeros(rounded_up(count, WIDTH), width)
    padded_normals[:count, :size] = normals
    padded_offsets = np.full(len(padded_normals), _FARTHEST, f32)
    padded_offsets[:count] = np.minimum(offsets, _FARTHEST)
    return padded_normals, padded_offsets


def _duration(per_flight: int) -> float:
    return max(_SHORTEST_FLIGHT, _SPACING * per_flight)


def _chains_in_job(chains: int, seconds: float) -> int:
    """Short work stays in one piece, since each piece costs a few calls from Python."""
    if seconds < _SECONDS_FOR_TWO_JOBS:
        return chains
    return chains // 2 if seconds < _SECONDS_FOR_MANY_JOBS else TOGETHER


def _closed_up(draws: Floats, counts: Ints, groups: list[slice]) -> Floats:
    """The kept draws, one a row. Each group's stand at the front of its part, and are moved together in place."""
    _, steps, size = draws.shape
    numbers = draws.reshape(-1)
    end = 0
    for group in groups:
        start = group.start * steps * size
        length = counts[group].sum() * size
        if end < start:
            numbers[end : end + length] = numbers[start : start + length]
        end += length
    return numbers[:end].reshape(-1, size)
