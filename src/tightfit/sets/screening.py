"""Dropping the rows of a long record that cannot matter. About 4n are facets, however many rows there are.

A few rows give a set that holds the true one. Few of the next rows cut that set, and they give a smaller one
(as in Clarkson, 1995). Dropping a row can only enlarge a set, so no guarantee rests on this step.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tightfit._kernels.screening import rows_that_cut
from tightfit._utils.arrays import Floats, Ints, unrepeated
from tightfit._utils.threads import in_parallel, slices
from tightfit.sets.polytope import Polytope
from tightfit.sets.region import ROOMY_HALF
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.strips import Strips

# The box of k rows is cut by a share of the others that goes as n² / k. The first rows make that share small.
_FEWEST_FIRST_ROWS = 2000
_FIRST_ROWS_PER_SQUARE = 60
_WORTH_SCREENING = 4  # times the first rows
_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2  # its multiples spread evenly, and fall in step with no period of the record

_GROWTH = 12  # each stage reads this many times the rows of the last
_LAST_SHARE = 0.4  # a stage that would read more than this reads all that is left
_PERIODS = 64  # the places in the record that each stage reads from
_BLOCK = 256  # the fewest rows that are read together
_NUMBERS_IN_JOB = 2**20
_SECONDS_PER_NUMBER = 1e-9
_NO_LIMIT = 1e300


class OuterBoxes(NamedTuple):
    """A set lies in the box middles[0] ± half_widths, and in middles[1] + [−1, 1]ᵏ @ axes if there are axes."""

    middles: Floats
    half_widths: Floats
    axes: Floats


def enclosure(strips: Strips) -> OuterBoxes:
    """A box and a parallelotope around the set, with room for rounding. Raises EmptySet if it is empty."""
    size = strips.size
    middles = np.zeros((2, size))
    half_widths = np.full(size, _NO_LIMIT)
    axes: Floats = np.empty((0, size))
    try:
        polytope = Polytope(strips)
        bounded = polytope.determines(np.eye(size))
        lower, upper = polytope.limits(np.eye(size)[bounded])
    except UnboundedSet:
        return OuterBoxes(middles, half_widths, axes)
    middles[0, bounded] = (lower + upper) / 2
    half_widths[bounded] = ROOMY_HALF * (upper - lower)
    if polytope.region is not None and polytope.bounded:
        middles[1], axes = polytope.region.parallelotope()
    return OuterBoxes(middles, half_widths, np.ascontiguousarray(axes))


def cutting(strips: Strips, around: OuterBoxes) -> Ints:
    """The rows that may cut what lies within an enclosure."""
    low = _for_kernel(unrepeated(strips.low))
    high = _for_kernel(unrepeated(strips.high))
    return rows_that_cut(_for_kernel(strips.rows), _for_kernel(strips.y), low, high, *around)


def _for_kernel(array: Floats) -> Floats:
    """A contiguous, read-only view. One compiled kernel then serves writable and read-only input alike."""
    view = np.ascontiguousarray(array, float).view()
    view.flags.writeable = False
    return view


def screened(record: Strips, others: Strips) -> Ints:
    """The rows of `record` that may be facets of record + others, found in one pass.

    Records are often sorted, so each stage reads a further part of every period of the record.

    Raises:
        EmptySet: a conflict turned up on the way.

    >>> import numpy as np
    >>> from tightfit.sets.screening import screened
    >>> from tightfit.solvers.strips import Strips
    >>> y = np.random.default_rng(0).uniform(-1, 1, 100_000)
    >>> record = Strips(np.ones((len(y), 1)), y, np.full(len(y), -1.0), np.full(len(y), 1.0))
    >>> len(screened(record, Strips.none(1))) < 100
    True
    """
    count, size = record.rows.shape
    first_rows = max(_FEWEST_FIRST_ROWS, _FIRST_ROWS_PER_SQUARE * size * size)
    if count < _WORTH_SCREENING * first_rows:
        return np.arange(count)
    kept = np.unique((np.arange(first_rows) * _GOLDEN_RATIO % 1 * count).astype(int))

    period = max(_BLOCK * _GROWTH**2, count // _PERIODS)
    share = first_rows / count
    start = 0
    while start < period:
        share *= _GROWTH
        stop = period if share > _LAST_SHARE else max(start + _BLOCK, int(share * period))
        around = enclosure(record[kept] + others)
        seconds = record.rows.size * _SECONDS_PER_NUMBER * (stop - start) / period
        found = in_parallel(partial(_cutting_in, record, around), _jobs(record, period, start, stop), seconds=seconds)
        still_cutting = kept[cutting(record[kept], around)]
        kept = np.unique(np.concatenate([still_cutting, *found]))
        start = stop
    return kept


def _jobs(record: Strips, period: int, start: int, stop: int) -> list[slice]:
    """Short slices that cover the rows from `start` to `stop` of every period."""
    jobs = []
    for first in range(start, len(record), period):
        length = min(stop - start, len(record) - first)
        for piece in slices(length, _NUMBERS_IN_JOB // record.size):
            jobs.append(slice(first + piece.start, first + piece.stop))
    return jobs


def _cutting_in(record: Strips, around: OuterBoxes, part: slice) -> Ints:
    return part.start + cutting(record[part], around)
