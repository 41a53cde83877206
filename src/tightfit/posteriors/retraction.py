"""Moving draws into a set that can only say whether it holds a point."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Bools, Floats

#: Each step towards the inner point keeps this share of the distance, and the last goes all the way.
SHARES_KEPT = (*[0.8] * 20, 0.0)


def retract(points: Floats, holds: Callable[[Floats], Bools], inner_point: Callable[[], Floats]) -> None:
    """Move each row that is outside the set, in place. The inner point is sought only if some row needs it."""
    outside = np.flatnonzero(~holds(points))
    for share in SHARES_KEPT:
        if not len(outside):
            return
        inner = inner_point()
        points[outside] = inner + share * (points[outside] - inner)
        outside = outside[~holds(points[outside])]
