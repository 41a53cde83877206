"""Limits on the state from a window of stages.

Stage k has x[k] = A[k] x[k−1] + b[k] + G[k] w with |w| <= 1, then low[k] <= C[k] x[k] <= high[k]. Its rows of
`vectors` are b, the size of the terms that made b, and a box that is known to hold x[k]. Those of `limits` are
low and high. The first stage's box stands for all that came before.
"""

import numpy as np

from tightfit._kernels.jit import exact, fast
from tightfit._utils.arrays import EPS, TINY, Floats


@fast
def lifted(A: Floats, G: Floats, C: Floats, vectors: Floats, limits: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """x[k] = centers[k] + maps[k] @ z for z in ±1, and the stages' limits as sides[0] <= rows @ z <= sides[1].

    Each row is divided by sides[2]. A limit that no z can reach is brought in to where some nearly can.
    """
    (count, n, g), q = G.shape, C.shape[1]
    maps, centers = np.zeros((count, n, n + (count - 1) * g)), np.zeros((count, n))
    rows, sides = np.zeros((count * q, maps.shape[2])), np.empty((3, count * q))
    for i in range(n):
        centers[0, i], maps[0, i, i] = (
            vectors[0, 2, i] / 2 + vectors[0, 3, i] / 2,
            vectors[0, 3, i] / 2 - vectors[0, 2, i] / 2,
        )
    for k in range(count):
        used = n + k * g
        for i in range(n if k else 0):
            centers[k, i] = vectors[k, 0, i]
            for j in range(n):
                centers[k, i] += A[k, i, j] * centers[k - 1, j]
                for c in range(used - g if A[k, i, j] else 0):
                    maps[k, i, c] += A[k, i, j] * maps[k - 1, j, c]
            for j in range(g):
                maps[k, i, used - g + j] = G[k, i, j]
        for i in range(q):
            row, level, reach = rows[k * q + i], 0.0, 0.0
            for j in range(n):
                level += C[k, i, j] * centers[k, j]
                for c in range(used if C[k, i, j] else 0):
                    row[c] += C[k, i, j] * maps[k, j, c]
            for c in range(used):
                reach += abs(row[c])
            low, high = limits[k, 0, i] - level, limits[k, 1, i] - level
            unit = min(reach, high - low) + 1e-9 * reach + 1e-300
            for c in range(used):
                row[c] /= unit
            low, high = max(low, min(high, 0.0) - 1.5 * reach), min(high, max(low, 0.0) + 1.5 * reach)
            sides[0, k * q + i], sides[1, k * q + i], sides[2, k * q + i] = low / unit, high / unit, unit
    return maps, centers, rows, sides


@exact
def proved(
    A: Floats, G: Floats, C: Floats, vectors: Floats, limits: Floats, stage: int, goals: Floats, duals: Floats
) -> Floats:
    """For each goal: an upper limit on goal @ x[stage] from any multipliers, and the first box's part in its width.

    The goal is carried back through the stages. What rounding changes in it at each is bounded by that stage's box.
    """
    (count, n, g), q = G.shape, C.shape[1]
    result, weights, earlier = np.empty((2, len(goals))), np.empty(n), np.empty(n)
    for which in range(len(goals)):
        bound = size = share = 0.0
        for j in range(n):
            earlier[j] = 0.0
        for k in range(count - 1, -1, -1):
            for j in range(n):
                weights[j] = earlier[j] + (goals[which, j] if k == stage else 0.0)
                size += abs(weights[j]) * max(-vectors[k, 2, j], vectors[k, 3, j])
                earlier[j] = 0.0
            for i in range(q):
                dual = duals[which, k * q + i]
                term = dual * limits[k, 1 if dual > 0 else 0, i]
                if dual and abs(term) < np.inf:
                    bound, size = bound + term, size + abs(term)
                    for j in range(n):
                        weights[j] -= dual * C[k, i, j]
                        size += abs(dual * C[k, i, j]) * max(-vectors[k, 2, j], vectors[k, 3, j])
            for i in range(n):
                if k:
                    bound += weights[i] * vectors[k, 0, i]
                    size += abs(weights[i]) * vectors[k, 1, i]
                    for j in range(n):
                        earlier[j] += weights[i] * A[k, i, j]
                        size += abs(weights[i] * A[k, i, j]) * max(-vectors[k - 1, 2, j], vectors[k - 1, 3, j])
                else:
                    bound += max(weights[i] * vectors[0, 2, i], weights[i] * vectors[0, 3, i])
                    share += abs(weights[i]) * (vectors[0, 3, i] - vectors[0, 2, i]) / 2
            for j in range(g if k else 0):
                push = 0.0
                for i in range(n):
                    push += weights[i] * G[k, i, j]
                bound += abs(push)
            size += abs(bound)
        result[0, which], result[1, which] = bound + (n + q + g + 10) * EPS * size + TINY, share
    return result
