"""One pass over a long record, to find the few rows that can matter."""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats, Ints


@helper
def _over_box(row: Floats, reading: float, middle: Floats, half_widths: Floats) -> tuple[float, float]:
    """The residual at the middle of a box, and how far it moves within the box."""
    residual = reading
    reach = 0.0
    for j in range(len(row)):
        residual -= row[j] * middle[j]
        reach += abs(row[j]) * half_widths[j]
    return residual, reach


@helper
def _over_parallelotope(row: Floats, reading: float, middle: Floats, axes: Floats) -> tuple[float, float]:
    """The residual at the middle of a parallelotope, and how far it moves within it."""
    residual = reading
    for j in range(len(row)):
        residual -= row[j] * middle[j]
    reach = 0.0
    for axis in range(len(axes)):
        along = 0.0
        for j in range(len(row)):
            along += row[j] * axes[axis, j]
        reach += abs(along)
    return residual, reach


@fast
def rows_that_cut(
    rows: Floats, y: Floats, low: Floats, high: Floats, middles: Floats, half_widths: Floats, axes: Floats
) -> Ints:
    """Indices of the rows whose strip, low <= y − row @ x <= high, may cut a set.

    The set lies in the box middles[0] ± half_widths, which is quick to test, and in the parallelotope
    middles[1] + [−1, 1]ᵏ @ axes, which stays tight when parameters are correlated. Without axes, only
    the box is used. `low` and `high` hold one value, or one for each row.
    """
    box_middle = middles[0]
    parallelotope_middle = middles[1]
    kept = np.empty(len(rows), np.int64)
    count = 0
    for i in range(len(rows)):
        least = low[i if len(low) > 1 else 0]
        most = high[i if len(high) > 1 else 0]
        residual, reach = _over_box(rows[i], y[i], box_middle, half_widths)
        if least <= residual - reach and residual + reach <= most:
            continue
        if len(axes):
            residual, reach = _over_parallelotope(rows[i], y[i], parallelotope_middle, axes)
            if least <= residual - reach and residual + reach <= most:
                continue
        kept[count] = i
        count += 1
    return kept[:count]
