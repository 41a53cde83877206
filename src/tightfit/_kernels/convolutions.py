"""Looking up the log density of a sum of errors, where each reading may have a table of its own."""

import math

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._utils.arrays import Floats, Ints


@fast
def tabulated_logs(values: Floats, which: Ints, ends: Floats, tails: Floats, tables: Floats) -> Floats:
    """Interpolate `tables[which[i]]`, whose points run evenly between its two `ends`, at each value of column i.

    `tails` has a power and a slope for each end. Past it, the log falls by power · log(value / end) + slope · distance.
    """
    result = np.empty(values.shape)
    last = tables.shape[1] - 1
    cells_per_unit = last / (ends[:, 1] - ends[:, 0])
    for k in range(values.shape[0]):
        for i in range(values.shape[1]):
            table = which[i]
            value = values[k, i]
            place = (value - ends[table, 0]) * cells_per_unit[table]
            if 0 <= place < last:
                cell = int(place)
                level = tables[table, cell]
                result[k, i] = level + (place - cell) * (tables[table, cell + 1] - level)
                continue
            side = 0 if place < 0 else 1
            end = ends[table, side]
            drop = tails[table, side, 0] * math.log(value / end) + tails[table, side, 1] * abs(value - end)
            result[k, i] = tables[table, side * last] - drop
    return result
