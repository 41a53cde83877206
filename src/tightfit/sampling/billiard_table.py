"""A polytope laid out for the billiard kernel, and the flights of the chains on it.

The chains bounce only on the near half-spaces. Their draws are uniform on that larger body, so those that break no
far half-space are uniform on the polytope.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tightfit._kernels.billiard import FACET_BLOCK, TOGETHER, Table, balls_for, billiard
from tightfit._kernels.lanes import WIDTH
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import in_parallel, slices

f32 = np.float32

# Times, in which a chain moves one standard deviation along each axis.
_SHORTEST_FLIGHT = 5.0  # crosses the body, after which a chain has nearly forgotten its start
_SPACING = 1.25  # between draws that need not be independent

_FARTHEST = 1e30  # an offset that single precision holds
_ROUNDING = 1e-6  # of a draw's height, in single precision
_NUMBERS_IN_BLOCK = 2**17  # which stay in the processor's cache
_FEWEST_FACETS_IN_BLOCK = 32
_POINTS_IN_BLOCK = 1024

# The measured cost of a unit of time is this much for each pair of a dimension and a facet, with these overheads.
_SECONDS_PER_PAIR = 5e-11
_DIMENSION_OVERHEAD = 8
_FACET_OVERHEAD = 64
_SECONDS_IN_CALL = 0.1  # that the kernel may keep Ctrl-C waiting
_SECONDS_FOR_TWO_JOBS = 1e-3
_SECONDS_FOR_MANY_JOBS = 2e-2


def rounded_up(count: int, block: int) -> int:
    """The least multiple of `block` that is at least `count`."""
    return -(-count // block) * block


@dataclass(frozen=True)
class Flights:
    """What the chains met.

    Attributes:
        draws: by chain, step and coordinate. The coordinates are padded with zeros.
        inside: by chain and step, whether the draw is in the polytope.
        broken: the far half-spaces that some draw broke.
        hits: the bounces on each near half-space, padded with zeros.
        ends: where each chain stopped.
    """

    draws: Floats
    inside: Bools
    broken: Ints
    hits: Ints
    ends: Floats


class BilliardTable:
    """The half-spaces normals @ u <= offsets, with unit normals, of which the chains bounce on the `near` ones."""

    def __init__(self, normals: Floats, offsets: Floats, near: Bools) -> None:
        count = int(near.sum())
        self._size = size = normals.shape[1]
        self._width = rounded_up(size, WIDTH)
        padded_normals = np.zeros((rounded_up(count, FACET_BLOCK), self._width), f32)
        padded_normals[:count, :size] = normals[near]
        padded_offsets = np.ones(len(padded_normals), f32)
        padded_offsets[:count] = np.minimum(offsets[near], _FARTHEST)
        columns = np.ascontiguousarray(padded_normals[:, :size].T)
        self._near = Table(padded_normals, columns, padded_normals @ padded_normals.T, padded_offsets)

        far = np.flatnonzero(~near)
        self._far = far[np.argsort(offsets[far], kind="stable")]
        self._far_offsets = offsets[self._far]
        self._far_normals = np.zeros((len(far), self._width), f32)
        self._far_normals[:, :size] = normals[self._far]

    def well_inside(self, points: Floats) -> Bools:
        """Which draws are farther from the near half-spaces than single precision could have moved them."""
        offsets = self._near.offsets * f32(1 - _ROUNDING)
        blocks = slices(len(points), _POINTS_IN_BLOCK)
        return np.concatenate([(points[block] @ self._near.columns < offsets).all(axis=1) for block in blocks])

    def fly(self, starts: Floats, states: Ints, steps: int, per_flight: int) -> Flights:
        """Run a chain from each start.

        Args:
            starts: one point for each chain.
            states: each chain's random state, which is advanced.
            steps: the draws that each chain makes.
            per_flight: how many of them it makes before it takes a new direction.
        """
        chains = len(starts)
        points = np.zeros((chains, self._width), f32)
        points[:, : self._size] = starts
        duration = max(_SHORTEST_FLIGHT, _SPACING * per_flight)
        pairs = (self._size + _DIMENSION_OVERHEAD) * (len(self._near.offsets) + _FACET_OVERHEAD)
        seconds_per_flight = pairs * _SECONDS_PER_PAIR * duration
        seconds = seconds_per_flight * chains * steps / per_flight
        flights_in_call = max(1, int(_SECONDS_IN_CALL / (seconds_per_flight * TOGETHER)))
        groups = slices(chains, _chains_in_job(chains, seconds))

        draws = []
        inside = []
        outcomes = []
        for period in slices(steps, per_flight * flights_in_call):
            draws.append(np.empty((chains, period.stop - period.start, self._width), f32))
            inside.append(np.empty(draws[-1].shape[:2], bool))
            job = partial(self._fly_group, points, states, duration, per_flight, draws[-1], inside[-1])
            outcomes += in_parallel(job, groups, seconds=seconds)
        broken, hits = zip(*outcomes, strict=True)
        ends = points[:, : self._size].astype(float)
        return Flights(_in_sequence(draws), _in_sequence(inside), np.concatenate(broken), np.sum(hits, axis=0), ends)

    def _fly_group(
        self, points: Floats, states: Ints, duration: float, per_flight: int, draws: Floats, inside: Bools, group: slice
    ) -> tuple[Ints, Ints]:
        """Fill `draws` and `inside` for some chains. Returns the far half-spaces broken, and the hits."""
        hits = np.zeros(len(self._near.offsets), np.int64)
        billiard(
            self._near, points[group], states[group], duration, per_flight, draws[group], hits, balls_for(self._near)
        )
        valid, broken = self._check(draws[group].reshape(-1, self._width))
        inside[group] = valid.reshape(-1, draws.shape[1])
        return broken, hits

    def _check(self, points: Floats) -> tuple[Bools, Ints]:
        """Which padded points break no far half-space, and the half-spaces that some point breaks."""
        inside = np.ones(len(points), bool)
        broken = [self._far[:0]]
        lengths = np.sqrt(np.square(points) @ np.ones(self._width, f32))
        # A half-space can be broken only by a point that is farther out than it is.
        within_reach = int(np.searchsorted(self._far_offsets, lengths.max()))
        start = 0
        while start < within_reach:
            chosen = np.flatnonzero(lengths > self._far_offsets[start])
            stop = min(within_reach, start + max(_FEWEST_FACETS_IN_BLOCK, _NUMBERS_IN_BLOCK // len(chosen)))
            heights = self._far_normals[start:stop] @ points.take(chosen, axis=0).T
            beyond = heights > self._far_offsets[start:stop, None].astype(f32)
            if beyond.any():
                inside[chosen[beyond.any(axis=0)]] = False
                broken.append(self._far[start:stop][beyond.any(axis=1)])
            start = stop
        return inside, np.concatenate(broken)


def _chains_in_job(chains: int, seconds: float) -> int:
    """Short work stays in one piece, since each piece costs a few calls from Python."""
    if seconds < _SECONDS_FOR_TWO_JOBS:
        return chains
    return chains // 2 if seconds < _SECONDS_FOR_MANY_JOBS else TOGETHER


def _in_sequence(periods: list[np.ndarray]) -> np.ndarray:
    """Join arrays by step, without a copy if there is only one."""
    return periods[0] if len(periods) == 1 else np.concatenate(periods, axis=1)
