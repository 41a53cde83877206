"""Finding the rows that stand out when the size of the errors is not known."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.solvers.squares import Squares


def standing_out(X: Floats, y: Floats, most: int) -> Ints:
    """Up to `most` rows that lie farther from the fit of the others than Gaussian errors would, 99 times in 100.

    Least trimmed squares chooses the candidates, so that outliers cannot hide each other or drag the fit.
    """
    whole = Squares.of(X, y)
    Q, r, (m, n) = X @ whole.root, whole.residuals, (len(y), whole.rank)
    most = min(most, (m - n - 1) // 2)
    if most < 1 or not n:
        return np.empty(0, int)

    def without(rows: Ints) -> tuple[Floats, Floats]:
        """The residuals of the fit to the other rows, and the inverse of their Gram matrix."""
        inverse = np.linalg.pinv(np.eye(n) - Q[rows].T @ Q[rows], rcond=1e-10, hermitian=True)
        return r + Q @ (inverse @ (r[rows] @ Q[rows])), inverse

    def worst(residuals: Floats) -> Ints:
        return np.sort(np.argpartition(-np.abs(residuals), most)[:most])

    rng, leverages, best = np.random.default_rng(0), np.einsum("ij,ij->i", Q, Q), (np.inf, worst(r))
    starts = [worst(r), worst(leverages), worst(r / np.maximum(1 - leverages, 1e-9))]
    for _ in range(min(30, 2**22 // X.size)):
        some = rng.choice(m, min(m, 2 * n), replace=False)
        starts.append(worst(r - Q @ np.linalg.lstsq(Q[some], r[some], rcond=None)[0]))
    for rows in starts:
        for _ in range(20):
            residuals = without(rows)[0]
            rows, before = worst(residuals), rows
            if (rows == before).all():
                break
        best = min(best, (float((np.delete(residuals, rows) ** 2).sum()), rows), key=lambda pair: pair[0])
    rows = best[1]
    while len(rows):  # the least remarkable candidates rejoin, until all the others stand out
        (residuals, inverse), freedom = without(rows), m - n - len(rows)
        sd = max(float(np.linalg.norm(np.delete(residuals, rows))), 30 * whole.rounding) / freedom**0.5
        scores = np.abs(residuals[rows]) / sd / np.sqrt(1 + np.einsum("ij,ij->i", Q[rows] @ inverse, Q[rows]))
        ordinary = scores < -special.stdtrit(freedom, 0.005 / m)
        if not ordinary.any():
            break
        rows = rows[~ordinary]
    return rows
