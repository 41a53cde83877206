"""The ellipsoid of largest volume inside a polytope and a movable cube."""

import numpy as np
from scipy import sparse

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.solvers.conic import Cone, minimise
from tightfit.solvers.enclosing import Flat


def inscribed(
    normals: Floats, offsets: Floats, target: Floats, radius: float, within: Flat
) -> tuple[Floats, Floats] | None:
    """The centre u of the largest ellipsoid with normals @ u <= offsets and |target @ u − c| <= radius, and c.

    The ellipsoid is u + L @ (the unit ball). A triangular L has the product of its diagonal as its
    determinant, so norm and exponential cones do the work of the semidefinite ones.
    """
    n, (origin, M) = normals.shape[1], within
    down, across = np.tril_indices(n)
    count = n + M.shape[1]  # u and t come first, then L, then the logarithms of its diagonal
    size = count + len(down) + n

    def side(normal: Floats, offset: float, shift: Floats) -> Cone:
        rows, columns = np.r_[np.zeros(count, int), 1 + across], np.arange(count + len(down))
        matrix = sparse.coo_matrix((np.r_[-normal, shift, normal[down]], (rows, columns)), (n + 1, size))
        return "norm", matrix, np.append(offset, np.zeros(n))

    fixed = [side(s * target[j], radius + s * origin[j], s * M[j]) for j in range(len(target)) for s in (1, -1)]
    for j, place in enumerate(np.flatnonzero(down == across)):
        matrix = sparse.coo_matrix(([1.0, 1.0], ([0, 2], [size - n + j, count + place])), (3, size))
        fixed.append(("exponential", matrix, np.array([0.0, 1.0, 0.0])))
    chosen, L = np.argsort(offsets)[: 6 * n], np.zeros((n, n))
    for _ in range(20):
        walls = [side(normals[i], offsets[i], np.zeros(M.shape[1])) for i in chosen]
        found = minimise(-np.r_[np.zeros(size - n), np.ones(n)], fixed + walls)
        if found is None:
            return None
        x = found[0]
        L[down, across] = x[count : size - n]
        excess = normals @ x[:n] + row_lengths(normals @ L) - offsets
        broken = np.setdiff1d(np.argsort(-excess)[: min(4 * n, (excess > 1e-4).sum())], chosen)
        if not len(broken):
            break
        chosen = np.concatenate([chosen, broken])
    return x[:n], origin + M @ x[n:count]
