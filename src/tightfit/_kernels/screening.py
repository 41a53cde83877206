"""One pass over a long record, to find the few rows that can matter."""

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._utils.arrays import Floats, Ints


@fast
def rows_that_cut(
    rows: Floats, y: Floats, low: Floats, high: Floats, middles: Floats, half_widths: Floats, axes: Floats
) -> Ints:
    """Indices of the rows whose strip, low <= y − row @ x <= high, may cut a set.

    The set lies in the box middles[0] ± half_widths, which is quick to test, and in the parallelotope
    middles[1] + [−1, 1]ᵏ @ axes, which stays tight when parameters are correlated. Without axes, only
    the box is used. `low` and `high` hold one value, or one for each row.
    """
    m, n = rows.shape
    kept, count = np.empty(m, np.int64), 0
    for i in range(m):
        below, above = low[i if len(low) > 1 else 0], high[i if len(high) > 1 else 0]
        residual, reach = y[i], 0.0
        for j in range(n):
            residual -= rows[i, j] * middles[0, j]
            reach += abs(rows[i, j]) * half_widths[j]
        if below <= residual - reach and residual + reach <= above:
            continue
        if len(axes):
            residual, reach = y[i], 0.0
            for j in range(n):
                residual -= rows[i, j] * middles[1, j]
            for k in range(len(axes)):
                along = 0.0
                for j in range(n):
                    along += rows[i, j] * axes[k, j]
                reach += abs(along)
            if below <= residual - reach and residual + reach <= above:
                continue
        kept[count] = i
        count += 1
    return kept[:count]
