"""Small conic programmes, on Clarabel. They only propose: callers derive their bounds from the proposals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats

#: A cone's kind ("positive", "norm" or "exponential"), and A and b of the vector A @ x + b that must lie in it.
Cone = tuple[str, Any, Floats]


def minimise(cost: Floats, cones: Sequence[Cone]) -> tuple[Floats, Floats] | None:
    """The best x and the multipliers of all the cones in a row, or None if there is no solution.

    A "norm" vector has v[0] >= ‖v[1:]‖, and an "exponential" one has v[2] >= v[1] · exp(v[0] / v[1]).
    """
    import clarabel
    from scipy import sparse

    kinds = {
        "positive": clarabel.NonnegativeConeT,
        "norm": clarabel.SecondOrderConeT,
        "exponential": lambda size: clarabel.ExponentialConeT(),
    }
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    matrices = [A for _, A, _ in cones]
    stacked = sparse.vstack(matrices) if any(map(sparse.issparse, matrices)) else np.vstack(matrices)
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix((len(cost), len(cost))),
        cost,
        -sparse.csc_matrix(stacked),
        np.concatenate([b for _, _, b in cones]),
        [kinds[kind](len(b)) for kind, _, b in cones],
        settings,
    ).solve()
    x, duals = np.array(solution.x), np.array(solution.z)
    usable = "Infeasible" not in str(solution.status) and np.isfinite(x).all() and np.isfinite(duals).all()
    return (x, duals) if usable else None


def shortest(normals: Floats, offsets: Floats) -> tuple[float, Floats] | None:
    """The least ‖u‖ with normals @ u <= offsets, and that u. None if there is none."""
    size = normals.shape[1] + 1
    within = ("positive", np.c_[np.zeros(len(offsets)), -normals], offsets)
    found = minimise(np.eye(size)[0], [within, ("norm", np.eye(size), np.zeros(size))])
    return None if found is None else (float(found[0][0]), found[0][1:])
