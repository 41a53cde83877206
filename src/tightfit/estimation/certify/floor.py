"""A radius under which no cube reaches the risk, wherever its centre.

Share the draws out among the coordinates in any way. A cube then misses at least those that do not fit the best
window of its width in their own coordinate. A ball of the 1- or 2-norm lies in the cube of its radius, so the floor
holds for those too.
"""

import numpy as np

from tightfit._kernels.balls import farthest
from tightfit._utils.arrays import Floats, Ints

#: Draws are counted in bins, so many to a radius, which lowers the floor by under 0.05 %. With very many coordinates
#: the bins are fewer, down to the second number, so that the third is enough for them all.
MOST_BINS = 2048
FEWEST_BINS = 256
ALL_BINS = 2**16
#: At a large risk many draws lie beyond the bins, and would make the end bins the best window. The bins then widen,
#: until the ends have under this share of what a cube must hold.
WIDENINGS = (1, 4, 16, 64)
END_SHARE = 0.1
#: The floor is seldom under this share of the radius, so the search starts there.
USUAL_FLOOR = 0.96


def radius_floor(z: Floats, center: Floats, most_missed: float, radius: float, weights: Floats | None = None) -> float:
    """The largest radius at which every cube misses more of the draws than the optimal one could.

    Args:
        z: the draws, one coordinate a row. Those near the centre may be left out.
        center, radius: of a cube that is known to be enough.
        most_missed: the most that the optimal cube could miss.
        weights: what each draw counts as; 1 by default.
    """
    if not z.size or not radius > 0:
        return 0.0
    # Each draw goes to the coordinate in which it is farthest out.
    offsets, axes = farthest(z, center)
    floor = grouped_floor(offsets, axes, most_missed, radius, weights)

    # Or they all go to the same one, which is better when coordinates move together.
    axis = np.bincount(axes, weights).argmax()
    return grouped_floor(z[axis] - np.float32(center[axis]), 0, most_missed, radius, weights, floor)


def grouped_floor(
    offsets: Floats, axes: Ints | int, most_missed: float, radius: float, weights: Floats | None, known: float = 0.0
) -> float:
    """The same for draws that are shared out already.

    Args:
        offsets, axes: each draw's offset from the centre in its own coordinate, and that coordinate.
        most_missed, radius, weights: as for `radius_floor`.
        known: a floor that has been found already, and is only to be raised.
    """
    count = int(np.max(axes)) + 1
    bins = min(max(ALL_BINS // count, FEWEST_BINS), MOST_BINS)
    for widening in WIDENINGS:
        step = widening * radius / bins
        below = _cumulative(offsets / np.float32(step), axes, count, bins, weights)
        in_end_bins = np.maximum(below[:, 1], below[:, -1] - below[:, -2]).sum()
        if in_end_bins < END_SHARE * (below[:, -1].sum() - most_missed):
            break
    least = int(2 * known / step) + 1
    width = _widest_missing(below, most_missed, least, least + 1 if known else int(2 * USUAL_FLOOR * bins))
    # A window that is one bin narrower lies within so many bins, wherever it starts.
    return min(max((width - 1) * step / 2, known), radius)


def _cumulative(places: Floats, groups: Ints | int, count: int, bins: int, weights: Floats | None) -> Floats:
    """For each of `count` groups, the weight under each edge of the bins. There are 2 · bins on either side.

    Draws beyond that go into the end bins. A window can then only hold more of them, so the floor stays valid.
    """
    edges = 4 * bins + 1
    cells = (places + (2 * bins + 1)).clip(1, edges - 1).astype(np.intp) + groups * edges
    return np.bincount(cells, weights, count * edges).reshape(count, edges).cumsum(axis=1)


def _widest_missing(below: Floats, allowed: float, least: int, first: int) -> int:
    """The widest window, from `least` bins up to half of all, that misses more than is allowed. `first` is a guess."""
    needed = below[:, -1].sum() - allowed
    too_wide = below.shape[1] // 2 + 1
    # A window gains nothing by reaching into the empty bins at either end.
    totals = below.sum(axis=0)
    start = min(int(totals.searchsorted(0, "right")) - 1, too_wide - 1)
    below = below[:, start : max(totals.searchsorted(totals[-1]) + 1, start + too_wide)]
    width = first
    while too_wide - least > 1:
        held = (below[:, width:] - below[:, :-width]).max(axis=1).sum()
        if held < needed:
            least = width
        else:
            too_wide = width
        width = (least + too_wide) // 2
    return least
