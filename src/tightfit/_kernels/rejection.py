"""Rejecting the draws that break a half-space which the billiard walk does not bounce on.

The half-spaces come nearest first. One can be broken only by a point that is farther out than it is, so each
block of `WIDTH` of them is tested on fewer points than the last.

The inner product is written in `lanes`. As plain loops the kernel took 6 times as long at 6 to 50 dimensions (AVX-512).
"""

import math

import numpy as np

from tightfit._kernels.jit import in_place, in_place_helper
from tightfit._kernels.lanes import WIDTH, larger, largest, load, multiply_add, spread
from tightfit._utils.arrays import Bools, Floats, Ints

#: Points that are tested together, so that they stay in the processor's cache.
TILE = 256
#: Points that share each load of the normals. Their sums take twelve of the sixteen registers of AVX2.
GROUP = 6

_REJECTED = -1.0  # takes the place of a point's length


@in_place_helper
def _group_breaks(columns: Floats, offsets: Floats, block: int, points: Floats, group: Ints) -> bool:
    """Whether any of a group of points breaks any half-space of a block."""
    size = points.shape[1]
    a, b, c = points[group[0]], points[group[1]], points[group[2]]
    d, e, f = points[group[3]], points[group[4]], points[group[5]]
    at_a = at_b = at_c = at_d = at_e = at_f = multiply_add(spread(-1.0), load(offsets, block * WIDTH), spread(0.0))
    for j in range(size):
        column = load(columns, (block * size + j) * WIDTH)
        at_a = multiply_add(column, spread(a[j]), at_a)
        at_b = multiply_add(column, spread(b[j]), at_b)
        at_c = multiply_add(column, spread(c[j]), at_c)
        at_d = multiply_add(column, spread(d[j]), at_d)
        at_e = multiply_add(column, spread(e[j]), at_e)
        at_f = multiply_add(column, spread(f[j]), at_f)
    return largest(larger(larger(larger(at_a, at_b), larger(at_c, at_d)), larger(at_e, at_f))) > 0


@in_place_helper
def _point_breaks(columns: Floats, offsets: Floats, block: int, point: Floats, broken: Bools) -> bool:
    """Whether one point breaks a half-space of a block. Those that it does are marked in `broken`."""
    breaks = False
    for lane in range(WIDTH):
        height = np.float32(0)
        for j in range(len(point)):
            height += columns[block, j, lane] * point[j]
        if height > offsets[block * WIDTH + lane]:
            broken[block * WIDTH + lane] = True
            breaks = True
    return breaks


@in_place_helper
def _test_tile(columns: Floats, offsets: Floats, tile: Floats, lengths: Floats, listed: Ints, broken: Bools) -> None:
    """Mark the lengths of the points that break some half-space."""
    count = len(tile)
    for point in range(count):
        listed[point] = point
    for block in range(len(columns)):
        far_enough = 0
        for place in range(count):
            listed[far_enough] = listed[place]
            far_enough += lengths[listed[place]] > offsets[block * WIDTH]
        count = far_enough
        if not count:
            break
        for place in range(count, count + GROUP):
            listed[place] = listed[0]
        for first in range(0, count, GROUP):
            if _group_breaks(columns, offsets, block, tile, listed[first:]):
                for place in range(first, first + GROUP):
                    if _point_breaks(columns, offsets, block, tile[listed[place]], broken):
                        lengths[listed[place]] = _REJECTED


@in_place
def keep_inside(
    columns: Floats, offsets: Floats, draws: Floats, counts: Ints, broken: Bools, lengths: Floats, listed: Ints
) -> float:
    """Move the draws that are within normals @ x <= offsets to the front, in their order.

    Args:
        columns: the normals, of unit length, by block, coordinate and place in the block.
        offsets: in rising order.
        draws: of all the chains, one chain after another.
        counts: how many draws each chain has, before and after.
        broken: marks the half-spaces that some draw breaks.
        lengths: room for a tile.
        listed: room for a tile and a group.

    Returns:
        The length of the longest draw.
    """
    size = draws.shape[1]
    longest = 0.0
    kept = 0
    start = 0
    for chain in range(len(counts)):
        stop = start + counts[chain]
        for first in range(start, stop, TILE):
            tile = draws[first : min(first + TILE, stop)]
            for point in range(len(tile)):
                square = np.float32(0)
                for j in range(size):
                    square += tile[point, j] * tile[point, j]
                lengths[point] = math.sqrt(square)
                longest = max(longest, lengths[point])
            _test_tile(columns, offsets, tile, lengths, listed, broken)
            for point in range(len(tile)):
                if lengths[point] == _REJECTED:
                    counts[chain] -= 1
                    continue
                for j in range(size):
                    draws[kept, j] = tile[point, j]
                kept += 1
        start = stop
    return longest
