"""Dropping repeated rows, as set-points and groups give. Only the two extreme readings of each can be facets."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.solvers.strips import Strips

_FEWEST_ROWS = 400  # under which the search costs as much as it could save
_MOST_DISTINCT = 0.4  # the share of distinct rows above which keeping two of each saves little


def without_repeats(strips: Strips) -> Strips:
    """The same set, from fewer of its strips if many have the same row.

    >>> import numpy as np
    >>> from tightfit.sets.repeats import without_repeats
    >>> from tightfit.solvers.strips import Strips
    >>> y = np.linspace(0, 1, 1000)
    >>> without_repeats(Strips(np.ones((1000, 1)), y, -np.ones(1000), np.ones(1000))).y.tolist()
    [0.0, 1.0]
    """
    if len(strips) < _FEWEST_ROWS:
        return strips
    # Equal rows have equal keys. Unequal ones that share a key are found below, and kept.
    keys = np.einsum("ij,j->i", strips.rows, np.sin(np.arange(1, strips.size + 1)))
    if np.count_nonzero(np.diff(np.sort(keys))) > _MOST_DISTINCT * len(keys):
        return strips
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.asarray((strips.rows != strips.rows[first[group]]).any(axis=1))
    repeats = np.flatnonzero(~kept)
    for limits in (strips.y - strips.low, strips.high - strips.y):
        kept[repeats[_least_of_each(group[repeats], limits[repeats])]] = True
    return strips[kept]


def _least_of_each(group: Ints, values: Floats) -> Ints:
    """The place of the least value in each group."""
    order = np.lexsort((values, group))
    return order[np.diff(group[order], prepend=-1) > 0]
