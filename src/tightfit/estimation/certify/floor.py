"""A radius under which no cube reaches the risk, wherever its centre."""

import numpy as np

from tightfit._kernels.balls import farthest, widest_miss
from tightfit._utils.arrays import Floats

#: Groups that are this many times the largest offset apart cannot overlap.
GROUP_SPACING = 4.0


def radius_floor(z: Floats, center: Floats, most_missed: float, radius: float) -> float:
    """The largest radius at which every cube misses more of the draws `z` than the optimal one could.

    Share the draws out among the coordinates in any way: a cube misses at least those that do not fit
    the best window in their own coordinate. Two ways are tried. Each draw goes to the coordinate in
    which it is farthest out; or all go to the same one, which is better when coordinates move together.
    A ball of the 1- or 2-norm lies in the cube of its radius, so the floor holds for those too.
    """
    if not z.size:
        return 0.0
    offsets, axes = farthest(z, center)
    sizes = np.bincount(axes, minlength=len(z))
    # One sort orders the groups and the values in each, if the groups are moved far enough apart.
    grouped = np.sort(offsets + axes * (GROUP_SPACING * float(np.abs(offsets).max())))
    starts = np.concatenate([[0], np.cumsum(sizes)])
    floor = widest_miss(grouped, starts, most_missed, 0.0, radius)

    together = np.sort(z[sizes.argmax()]).astype(float)
    return widest_miss(together, np.array([0, len(together)]), most_missed, floor, radius)
