"""Parameters that move a model only in jumps, as b does in `t > b`.

They have no derivative, so Jeffreys' prior says nothing of them. Theirs is uniform: within their bounds, or without
those, over the span in which they move the model at all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.posteriors.curves.local_fits import LocalFits

#: The span is looked for at these multiples of a parameter's size from the best fit, from near its last digit up.
DISTANCES = 2.0 ** np.arange(-44, 21)
#: The derivative must be 0 at every so many of those. One that has only underflowed at the best fit is not.
SLOPE_STRIDE = 4


@dataclass(frozen=True)
class Jumps:
    """Those that have no finite bounds.

    Attributes:
        chosen: which of a point's coordinates they are.
        limits: the bounds of points, with those coordinates kept to their spans.
    """

    chosen: Bools
    limits: Floats

    @classmethod
    def found(cls, fits: LocalFits, best: Floats) -> Self:
        """By moving each coordinate that has no derivative at the best fit."""
        parameters = fits.measurement.parameters
        sizes = np.abs(best) + parameters.typical[parameters.free]
        chosen = np.zeros(fits.size, bool)
        limits = parameters.limits.copy()
        has_slope = fits.columns(best[None], np.arange(fits.size))[:-1, 0].any(axis=1)
        for axis in np.flatnonzero(~has_slope & np.isinf(parameters.widths)):
            points = np.tile(best, (2, len(DISTANCES), 1))
            points[:, :, axis] += sizes[axis] * np.outer([-1, 1], DISTANCES)
            points = points.clip(*parameters.limits)
            probes = points[:, ::SLOPE_STRIDE].reshape(-1, fits.size)
            if fits.triangles(probes, np.array([axis]))[:, 0, 0].any():
                continue
            misfits = np.array([fits.misfits(side) for side in points])
            chosen[axis] = misfits.min() < misfits.max()
            if chosen[axis]:
                limits[:, axis] = [points[side, _settled(misfits[side]), axis] for side in range(2)]
        return cls(chosen, limits)


def _settled(misfits: Floats) -> int:
    """The position from which the misfits no longer change."""
    return int(np.flatnonzero(misfits != misfits[-1]).max(initial=-1)) + 1
