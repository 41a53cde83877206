"""Dropping the rows of a long record that cannot matter. About 4n are walls, however many there are."""

import numpy as np

from tightfit._kernels.screening import rows_that_cut
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import in_parallel, slices
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.strips import Strips

_BLOCK = 256  # rows that are read together
_GROWTH = 12  # each stage reads this many times the rows of the last
_FAR = 1e300

Enclosure = tuple[Floats, Floats, Floats]


def enclosure(strips: Strips) -> Enclosure:
    """A box and a parallelotope around the set, with room for rounding. Raises EmptySet if it is empty."""
    n = strips.size
    middles, half_widths = np.zeros((2, n)), np.full(n, _FAR)
    axes: Floats = np.empty((0, n))
    try:
        polytope = Polytope(strips)
        known = polytope.determines(np.eye(n))
        lower, upper = polytope.limits(np.eye(n)[known])
    except UnboundedSet:
        return middles, half_widths, axes
    middles[0, known], half_widths[known] = (lower + upper) / 2, 0.51 * (upper - lower)
    if polytope.region is not None and polytope.bounded:
        middles[1], axes = polytope.region.parallelotope()
    return middles, half_widths, np.ascontiguousarray(axes)


def cutting(strips: Strips, around: Enclosure) -> Ints:
    """The rows that may cut what lies within an enclosure."""
    limits = [side[:1] if side.strides == (0,) else side for side in (strips.low, strips.high)]
    arrays = [np.ascontiguousarray(array, float).view() for array in (strips.rows, strips.y, *limits)]
    for array in arrays:
        array.flags.writeable = False  # one compiled kernel then serves read-only input too
    return rows_that_cut(arrays[0], arrays[1], arrays[2], arrays[3], *around)


def screened(record: Strips, others: Strips) -> Ints:
    """The rows of `record` that may be walls of record + others, found in one pass.

    Records are often sorted, so each stage reads blocks from all over. Dropping a row can only enlarge
    a set, so no guarantee rests on this step. Raises EmptySet if it finds a conflict on the way.
    """
    m, n = record.rows.shape
    seed = max(2000, 60 * n * n)
    if m < 4 * seed:
        return np.arange(m)
    kept = np.unique((np.arange(seed) * (np.sqrt(5) - 1) / 2 % 1 * m).astype(int))
    period = max(_BLOCK * _GROWTH**2, m // 64)
    done, share = 0, seed / m
    while done < period:
        share *= _GROWTH
        until = period if share > 0.4 else max(done + _BLOCK, int(share * period))
        around = enclosure(record[kept] + others)
        parts = [
            slice(start + done + piece.start, start + done + piece.stop)
            for start in range(0, m, period)
            for piece in slices(max(0, min(until, m - start) - done), 2**20 // n)
        ]

        def scan(part: slice, around: Enclosure = around) -> Ints:
            return part.start + cutting(record[part], around)

        found = in_parallel(scan, parts, seconds=m * n * 1e-9 * (until - done) / period)
        kept, done = np.unique(np.concatenate([kept[cutting(record[kept], around)], *found])), until
    return kept
