"""Log likelihoods of residuals, with one set of residuals a row."""

import math

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats

_RESCALE = 1e200  # a sum that passes this is scaled down, well before it could overflow


@fast
def looked_up(values: Floats, start: float, cells_per_unit: float, table: Floats) -> Floats:
    """A piecewise linear function, with the level table[c, 0] and the rise table[c, 1] on cell c. NaN outside."""
    result = np.empty(len(values))
    for i in range(len(values)):
        place = (values[i] - start) * cells_per_unit
        if 0 <= place < len(table):
            cell = int(place)
            result[i] = table[cell, 0] + (place - cell) * table[cell, 1]
        else:
            result[i] = np.nan
    return result


@helper
def _insert(largest: Floats, value: float) -> None:
    """Keep `largest` as the largest values so far, in falling order."""
    if value > largest[-1]:
        for place in range(len(largest)):
            if value > largest[place]:
                largest[place], value = value, largest[place]


@fast
def by_count(values: Floats, levels: Floats, slope: float) -> Floats:
    """levels[how many values of a row are outside ±1]. With too many, it falls by the surplus ones' largest excess."""
    most = len(levels) - 1
    result = np.empty(len(values))
    largest = np.empty(most + 1)
    for k in range(len(values)):
        row = values[k]
        outside = 0
        for i in range(len(row)):
            outside += abs(row[i]) > 1
        result[k] = levels[min(outside, most)]
        if outside > most:
            for place in range(most + 1):
                largest[place] = 1.0
            for i in range(len(row)):
                _insert(largest, abs(row[i]))
            result[k] -= slope * (largest[most] - 1)
    return result


@helper
def _lowest_that_stays(logs: Floats, work: Floats) -> float:
    """The lowest log that is left when len(work) − 1 are left out."""
    for place in range(len(work)):
        work[place] = -np.inf
    for value in logs:
        _insert(work, -value)
    return -work[-1]


@helper
def _sum_over_omissions(logs: Floats, pivot: float, sums: Floats) -> float:
    """One row of `with_outliers`, by the recursion for elementary symmetric polynomials.

    sums[j] is over the ways to leave out j factors, each in favour of exp(pivot). The larger of a factor and
    exp(pivot) is taken out of both of its choices, so that no term is above 1.
    """
    most = len(sums) - 1
    for j in range(most + 1):
        sums[j] = 0.0
    sums[0] = 1.0
    above_pivot = 0.0
    rescaled = 0.0
    previous = np.nan
    odds = 0.0
    for value in logs:
        if value != previous:  # under a flat density most factors are equal
            previous = value
            odds = math.exp(-abs(value - pivot))
        stay = 1.0 if value >= pivot else odds
        leave = odds if value >= pivot else 1.0
        for j in range(most, 0, -1):
            sums[j] = sums[j] * stay + sums[j - 1] * leave
        sums[0] *= stay
        above_pivot += value if value > pivot else 0.0
        if sums[most] > _RESCALE:
            for j in range(most + 1):
                sums[j] *= 1 / _RESCALE
            rescaled += math.log(_RESCALE)

    pivots_taken_out = -most
    for value in logs:
        pivots_taken_out += not value > pivot
    total = 0.0
    for j in range(most + 1):
        total += sums[j] * math.exp((most - j) * pivot)
    return above_pivot + pivots_taken_out * pivot + rescaled + math.log(total)


@fast
def with_outliers(logs: Floats, most: int) -> Floats:
    """log Σ Π exp(logs), over every way to leave out up to `most` of the factors in a row.

    No log is above 0. Each factor is measured against the lowest that must stay, so that nothing
    overflows however low they are.
    """
    result = np.empty(len(logs))
    work = np.empty(most + 1)
    for k in range(len(logs)):
        result[k] = _sum_over_omissions(logs[k], _lowest_that_stays(logs[k], work), work)
    return result
