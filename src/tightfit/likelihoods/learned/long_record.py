"""The average over structures for a record of which only the totals were kept. It gains nothing from a shape."""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.components import Cause, Components, positive_part
from tightfit.likelihoods.learned.strata import Strata, Sums
from tightfit.likelihoods.learned.structures import dependence_of_sums
from tightfit.likelihoods.learned.totals import Totals


def long_average(totals: Totals, center: Floats, root: Floats, unit: float, *, independent: bool) -> Components:
    """For the step u, where the parameters are center + unit · root @ u and X @ root has orthonormal columns."""
    # This takes a row [1, X, y] to the row [1, basis, residual].
    size, rank = root.shape
    change = np.zeros((size + 2, rank + 2))
    change[0, 0] = 1
    change[1:-1, 1:-1] = root
    change[1:, -1] = np.r_[-center, 1] / unit

    triangles = totals.triangles @ change
    run_products = np.swapaxes(triangles, 1, 2) @ triangles
    products = run_products.sum(axis=0)
    whole = Strata(products[None], np.round(products[:1, 0]), 0.0)
    components = whole.fitted(np.ones((1, 1)), np.zeros(1), Cause.WHITE)
    if not independent:
        runs = Sums(run_products[:, 0], products, 0.0)
        buckets = totals.bucket_sums[totals.bucket_sums[:, 0] > 0] @ change
        components = dependence_of_sums(runs, Sums(buckets, products, 0.0), components).components.merged()

    # The runs' scores show what unequal sizes, and correlation within a run, do to the fit (Liang and Zeger, 1986).
    scores = run_products[:, -1, 1:-1]
    sandwich = scores.T @ scores * len(scores) / max(len(scores) - 1, 1)
    return replace(components, covariances=components.covariances + positive_part(sandwich - components.covariances))
