"""A record that is too long to keep: its sums by run of rows and by set-point, and what they teach."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.likelihoods.learned.components import Components, positive_part
from tightfit.likelihoods.learned.strata import WorkingReadings
from tightfit.likelihoods.learned.structures import with_dependence
from tightfit.solvers.frames import triangle_of

#: The record is kept as about this many runs, which give the variance of their scores to about 10 %.
RUNS = 200

#: With many parameters there are fewer runs, so that they take no more than this many numbers.
MOST_NUMBERS = 2**23

#: Rows are sorted into 2¹² buckets by their inputs. A few hundred set-points then seldom share one.
BUCKET_BITS = 12

#: Multiplying by 2⁶⁴ over the golden ratio spreads a number's bits into its highest ones (Knuth, 1973).
_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)
_WORD_BITS = 64


@dataclass(frozen=True)
class Totals:
    """Sums of the standardised rows [1, X, y].

    Attributes:
        triangles: R of the QR factors of each run of consecutive rows.
        bucket_sums: the sum of the rows in each bucket. Rows with the same inputs are in the same one.
    """

    triangles: Floats
    bucket_sums: Floats

    @classmethod
    def of(cls, X: Floats, standardised_X: Floats, standardised_y: Floats) -> Self:
        """For some rows. Their inputs `X`, as they were given, tell the set-points apart."""
        rows = np.column_stack([np.ones(len(X)), standardised_X, standardised_y])
        length = -(-len(rows) // _run_count(rows.shape[1]))
        triangles = np.array([_square_triangle(rows[run]) for run in slices(len(rows), length)])
        buckets = _buckets(X)
        sums = np.column_stack([np.bincount(buckets, column, 2**BUCKET_BITS) for column in rows.T])
        return cls(triangles, sums.astype(float))

    @classmethod
    def joined(cls, parts: Sequence["Totals"]) -> Self:
        """One after another. Short runs are merged, so that the memory stays bounded."""
        triangles = np.concatenate([part.triangles for part in parts])
        lengths = triangles[:, 0, 0] ** 2
        width = triangles.shape[1]
        middles = (np.cumsum(lengths) - lengths / 2) / lengths.sum()
        starts = np.flatnonzero(np.diff((middles * _run_count(width)).astype(int))) + 1
        merged = [_square_triangle(runs.reshape(-1, width)) for runs in np.split(triangles, starts)]
        return cls(np.array(merged), np.sum([part.bucket_sums for part in parts], axis=0))

    def triangle(self) -> Floats:
        """R of the QR factors of all the rows [X, y]."""
        return triangle_of(self.triangles[:, :, 1:].reshape(-1, self.triangles.shape[2] - 1))


def _run_count(width: int) -> int:
    return min(RUNS, MOST_NUMBERS // width**2)


def _square_triangle(rows: Floats) -> Floats:
    triangle = triangle_of(rows)
    return np.pad(triangle, ((0, rows.shape[1] - len(triangle)), (0, 0)))


def _buckets(X: Floats) -> Ints:
    hashes = np.zeros(len(X), np.uint64)
    for column in X.T:
        bits = (column + 0.0).view(np.uint64)  # adding zero turns −0 into 0
        hashes = (hashes ^ bits ^ (bits >> np.uint64(_WORD_BITS // 2))) * _FIBONACCI
    return (hashes >> np.uint64(_WORD_BITS - BUCKET_BITS)).astype(int)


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
    runs = WorkingReadings(run_products[:, 0], products)
    buckets = totals.bucket_sums[totals.bucket_sums[:, 0] > 0] @ change
    components = runs.white if independent else with_dependence(runs, buckets).merged()

    # The runs' scores show what unequal sizes, and correlation within a run, do to the fit (Liang and Zeger, 1986).
    scores = run_products[:, -1, 1:-1]
    sandwich = scores.T @ scores * len(scores) / max(len(scores) - 1, 1)
    return replace(components, covariances=components.covariances + positive_part(sandwich - components.covariances))
