"""A quick look that spares a large model with plainly white errors the whole search."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.identification.diagnosis.prediction_error import Equations

#: Up to this many operations in one Jacobian, the search takes about a second at most, and is always made.
AFFORDABLE = 5e6
#: Beyond that it is made only if chance would correlate the residuals as much less often than this.
LEVEL = 0.01
#: A filter takes about this many steps to settle.
SETTLING_STEPS = 30


def is_worth_a_search(equations: Equations, params: Floats) -> bool:
    """Whether the search is quick, or the residuals of least squares are correlated (Breusch and Godfrey, 1978)."""
    structure = equations.structure
    steps, outputs = equations.y.shape
    states = (structure.memory + 1) * outputs
    if steps * outputs * len(params) ** 2 + SETTLING_STEPS * states**3 * len(params) <= AFFORDABLE:
        return True
    residuals = equations.y - equations.X @ structure.by_output(params)
    basis = np.linalg.qr(equations.X)[0]
    statistic = 0.0
    for own in residuals.T:
        lagged = np.column_stack(
            [np.roll(own, lag) * (equations.ages >= lag) for lag in range(1, structure.memory + 1)]
        )
        unexplained = np.linalg.qr(lagged - basis @ (basis.T @ lagged))[0]
        statistic += float(np.square(own @ unexplained).sum() / max(np.mean(own**2), np.finfo(float).tiny))
    return bool(special.chdtrc(structure.memory * outputs, statistic) < LEVEL)
