"""Loops over a filter's particles, which lie one in each column."""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Bools, Floats

#: A spread below this share of the mean is rounding error, and says nothing of how the particles are related.
_ROUNDING = 1e-14
#: Added to the variance of the squares, which is nearly 0 if the particles sit at two points.
_LEAST_VARIANCE = 0.1


@helper
def _mean_and_spread(values: Floats) -> tuple[float, float]:
    total = 0.0
    for k in range(len(values)):
        total += values[k] - values[0]
    mean = values[0] + total / len(values)
    squares = 0.0
    for k in range(len(values)):
        squares += (values[k] - mean) ** 2
    return mean, np.sqrt(squares / len(values))


@fast
def standardised(points: Floats, groups: int) -> tuple[Floats, Floats, Floats, float]:
    """The points in standard units, their mean and spread, and how many of them are worth one independent point.

    That is measured, for each coordinate and its square, by how much consecutive groups of them disagree.
    """
    n, count = points.shape
    z = np.empty((n, count), np.float32)
    mean = np.empty(n)
    spread = np.empty(n)
    design_effect = 1.0
    for j in range(n):
        mean[j], spread[j] = _mean_and_spread(points[j])
        noise = _ROUNDING * abs(mean[j]) + 1e-300
        scale = 1 / (spread[j] + noise)
        between_values = 0.0
        between_squares = 0.0
        within_squares = 0.0
        for group in range(groups):
            start = group * count // groups
            stop = (group + 1) * count // groups
            values = points[j, start:stop]
            out = z[j, start:stop]
            total = 0.0
            squares = 0.0
            for k in range(len(values)):
                value = (values[k] - mean[j]) * scale
                out[k] = value
                total += value
                squares += value * value - 1
                within_squares += (value * value - 1) ** 2
            between_values += total * total
            between_squares += squares * squares
        if spread[j] > 100 * noise:
            of_squares = between_squares / (within_squares + _LEAST_VARIANCE * count)
            design_effect = max(design_effect, between_values / count, of_squares)
    return z, mean, spread, design_effect


@fast
def count_outside(values: Floats, limits: Floats, counted: Bools) -> Floats:
    """For each column, how many of the counted rows are outside their limits. NaN is outside."""
    outside = np.zeros(values.shape[1])
    for i in range(len(values)):
        low = limits[0, i]
        high = limits[1, i]
        row = values[i]
        for k in range(len(row) if counted[i] else 0):
            outside[k] += 0.0 if (low <= row[k]) & (row[k] <= high) else 1.0
    return outside
