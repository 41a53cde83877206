"""Particles of a linear system with uniform disturbances, one a column."""

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._kernels.randomness import bits
from tightfit._utils.arrays import Floats, Ints

_BLOCK = 256


@fast
def survivors(
    parents: Floats, A: Floats, G: Floats, b: Floats, C: Floats, limits: Floats, tries: int, states: Ints, out: Floats
) -> int:
    """Of `tries` children, spread evenly over the parents, write those within the limits to `out`, and count them.

    Children keep their parents' order, so that relatives stay neighbours.
    """
    (n, g), count, stride = G.shape, 0, parents.shape[1] / tries
    before, after, w = np.empty((n + g, _BLOCK)), np.empty((n, _BLOCK)), np.empty(_BLOCK)
    alive, phase = np.empty(_BLOCK, np.bool_), float(bits(states, 0) >> np.uint64(40)) * 2.0**-24
    for start in range(0, tries, _BLOCK):
        for k in range(_BLOCK):
            parent, alive[k] = min(int((start + k + phase) * stride), parents.shape[1] - 1), start + k < tries
            for j in range(n):
                before[j, k] = parents[j, parent]
        for j in range(n, n + g):
            for k in range(0, _BLOCK, 2):
                word = bits(states, 0)
                before[j, k] = (float(np.int32(word >> np.uint64(32))) + 0.5) * 2.0**-31
                before[j, k + 1] = (float(np.int32(word)) + 0.5) * 2.0**-31
        for i in range(n):
            for k in range(_BLOCK):
                after[i, k] = b[i]
            for j in range(n + g):
                weight = A[i, j] if j < n else G[i, j - n]
                for k in range(_BLOCK if weight else 0):
                    after[i, k] += weight * before[j, k]
        for i in range(len(C)):
            for k in range(_BLOCK):
                w[k] = 0.0
            for j in range(n):
                for k in range(_BLOCK):
                    w[k] += C[i, j] * after[j, k]
            for k in range(_BLOCK):
                alive[k] &= (limits[0, i] <= w[k]) & (w[k] <= limits[1, i])
        for k in range(_BLOCK):
            if count == out.shape[1]:
                return count
            for j in range(n):
                out[j, count] = after[j, k]
            count += alive[k]
    return count


@fast
def standardised(points: Floats, groups: int) -> tuple[Floats, Floats, Floats, float]:
    """The points in standard units, their mean and spread, and how many of them are worth one independent point.

    That is measured, for each coordinate and its square, by how much consecutive groups of them disagree.
    """
    n, count = points.shape
    z, mean, spread, effect = np.empty((n, count), np.float32), np.empty(n), np.empty(n), 1.0
    for j in range(n):
        row, total, squares = points[j], 0.0, 0.0
        for k in range(count):
            total += row[k] - row[0]
        mean[j] = row[0] + total / count
        for k in range(count):
            squares += (row[k] - mean[j]) ** 2
        spread[j] = np.sqrt(squares / count)
        scale, first, second, fourth = 1 / (spread[j] + 1e-14 * abs(mean[j]) + 1e-300), 0.0, 0.0, 0.0
        for group in range(groups):
            start, stop, total, squares = group * count // groups, (group + 1) * count // groups, 0.0, 0.0
            part, values = z[j, start:stop], row[start:stop]
            for k in range(len(part)):
                value = (values[k] - mean[j]) * scale
                part[k], total, squares = value, total + value, squares + value * value - 1
                fourth += (value * value - 1) ** 2
            first, second = first + total * total, second + squares * squares
        if spread[j] * scale > 0.99:
            effect = max(effect, first / count, second / (fourth + 0.1 * count))
    return z, mean, spread, effect
