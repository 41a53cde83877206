"""Small conic programmes, on Clarabel. They only propose: callers derive their bounds from the proposals."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tightfit._utils.arrays import Floats

#: A cone's kind, and A (dense or sparse) and b of the vector v = A @ x + b that must lie in it.
#: "positive" is v >= 0, "norm" is v[0] >= ‖v[1:]‖, and "exponential" is v[2] >= v[1] · exp(v[0] / v[1]).
Cone = tuple[Literal["positive", "norm", "exponential"], Any, Floats]

#: Ten times the solver's relative tolerance. An optimum less this share of itself is a floor under the true one.
SOLVER_ERROR = 1e-7


def minimise(cost: Floats, cones: Sequence[Cone]) -> tuple[Floats, Floats] | None:
    """Minimise cost @ x within the cones.

    Returns:
        The best x and the multipliers of all the cones in a row, or None if there is no solution.
    """
    import clarabel
    from scipy import sparse

    makers = {
        "positive": clarabel.NonnegativeConeT,
        "norm": clarabel.SecondOrderConeT,
        "exponential": lambda size: clarabel.ExponentialConeT(),
    }
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1

    matrices = [matrix for _, matrix, _ in cones]
    stacked = sparse.vstack(matrices) if any(map(sparse.issparse, matrices)) else np.vstack(matrices)
    constants = np.concatenate([constant for _, _, constant in cones])
    kinds = [makers[kind](len(constant)) for kind, _, constant in cones]
    no_quadratic = sparse.csc_matrix((len(cost), len(cost)))
    solver = clarabel.DefaultSolver(no_quadratic, cost, -sparse.csc_matrix(stacked), constants, kinds, settings)
    solution = solver.solve()

    x = np.array(solution.x)
    duals = np.array(solution.z)
    if "Infeasible" in str(solution.status) or not (np.isfinite(x).all() and np.isfinite(duals).all()):
        return None
    return x, duals


def shortest(normals: Floats, offsets: Floats) -> tuple[float, Floats] | None:
    """The least ‖u‖ with normals @ u <= offsets, and that u. None if there is none.

    >>> import numpy as np
    >>> from tightfit.solvers.conic import shortest
    >>> round(shortest(np.array([[0.6, 0.8]]), np.array([-2.0]))[0], 6)
    2.0
    """
    size = normals.shape[1] + 1  # the length comes first, and then u
    within: Cone = ("positive", np.c_[np.zeros(len(offsets)), -normals], offsets)
    length: Cone = ("norm", np.eye(size), np.zeros(size))
    found = minimise(np.eye(size)[0], [within, length])
    if found is None:
        return None
    best, _ = found
    return float(best[0]), best[1:]
