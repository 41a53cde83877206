"""Generalised least squares for many covariances of the errors at once.

Each covariance that we average over is diagonal in some orthonormal basis of the rows: cosines for a drift, the means
of the set-points for their errors, and the rows themselves for unequal sizes. Rows of that basis with the same variance
form an error stratum (Nelder, 1965), which enters only through its cross products. So a further covariance costs
nothing for each row.

The weight of a covariance is its restricted likelihood (Patterson and Thompson, 1971), which is its evidence under flat
priors on the parameters and on the logarithm of the errors' size (Harville, 1974).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.learned.components import Cause, Components

#: Every stratum gets this share of the mean square of the readings. Exact repeats then still have a variance.
VARIANCE_FLOOR = 1e-8

#: Added to the diagonal of the cross products, as a share, so that their rounding cannot make them indefinite.
_JITTER = 1e-13

#: The precision of an offset that is known to be zero.
_NO_OFFSET = 1e30


@dataclass(frozen=True)
class WorkingReadings:
    """Readings that are treated as Gaussian, `values = basis @ u + offset + errors`, in groups of one row or more.

    Attributes:
        sums: those of each group's rows [1, basis, value].
        products: the cross products of all the rows.
        offset_variance: the variance of the one offset that all rows share, over that of an error.
    """

    sums: Floats
    products: Floats
    offset_variance: float = 0.0

    @classmethod
    def of(cls, basis: Floats, values: Floats, offset_variance: float = 0.0) -> Self:
        """With a group for each row."""
        rows = np.column_stack([np.ones(len(values)), basis, values])
        return cls(rows, rows.T @ rows, offset_variance)

    @cached_property
    def white(self) -> Components:
        """The one component for independent errors of one size, whose prior weight is the unit of all the others."""
        whole = Strata(self.products[None], np.round(self.products[:1, 0]), self.offset_variance)
        return whole.fitted(np.ones((1, 1)), np.zeros(1), Cause.WHITE)

    @property
    def counts(self) -> Floats:
        """The number of rows in each group, which is the sum of the offset's column."""
        return np.round(self.sums[:, 0])

    @property
    def between(self) -> Floats:
        """A row for each group: its sum, scaled so that white errors give it the variance of one."""
        return self.sums / np.sqrt(self.counts)[:, None]

    def strata(self, between: Floats, edges: Ints) -> "Strata":
        """Runs of the `between` rows in any orthonormal basis, and last, what varies within the groups."""
        runs = Strata.of_runs(between, edges, self.offset_variance)
        within = round(self.products[0, 0]) - len(between)
        rest = self.products - runs.products.sum(axis=0) if within else np.zeros_like(self.products)
        return Strata(np.concatenate([runs.products, [rest]]), np.append(runs.counts, within), self.offset_variance)


@dataclass(frozen=True)
class Strata:
    """For each stratum, the cross products of the rows of `WorkingReadings`, and the number of rows in it."""

    products: Floats
    counts: Floats
    offset_variance: float

    @classmethod
    def of_runs(cls, rows: Floats, edges: Ints, offset_variance: float) -> Self:
        """Strata that are runs of consecutive rows, from one of the edges to the next."""
        runs = [rows[start:stop] for start, stop in pairwise(edges.tolist())]
        return cls(np.array([run.T.dot(run) for run in runs]), np.array(list(map(len, runs)), float), offset_variance)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.products.shape[1] - 2

    def with_last_split(self) -> "Strata":
        """The last stratum as two: its products with the basis, which count as no rows, and then its values alone."""
        of_values = np.zeros_like(self.products[-1])
        of_values[-1, -1] = self.products[-1, -1, -1]
        products = np.concatenate([self.products[:-1], [self.products[-1] - of_values, of_values]])
        return Strata(products, np.insert(self.counts, -1, 0.0), self.offset_variance)

    def of_residuals(self) -> "Strata":
        """For a model of no parameters: the residuals of ordinary least squares, with the freedom that it leaves."""
        step = np.concatenate([[0], -self.products[:, -1, 1:-1].sum(axis=0), [1]])
        products = np.zeros((len(self.counts), 2, 2))
        products[:, 1, 1] = (self.products @ step @ step).clip(0)
        leverages = np.einsum("kii->k", self.products[:, 1:-1, 1:-1])
        return Strata(products, (self.counts - leverages).clip(0), 0.0)

    def fitted(self, variances: Floats, log_priors: Floats, cause: Cause) -> Components:
        """One component for each row of `variances`, which gives each stratum's variance up to a common factor.

        Under a drift, a generalised fit would rest on the differences between neighbouring rows, where an error in an
        input or a missing term decides it. So that keeps the ordinary fit, with the covariance that it then has.
        """
        freedom = self.counts.sum() - self.size
        precisions = 1 / variances
        floor = VARIANCE_FLOOR * self.products[:, -1, -1].sum() / self.counts.sum()

        products = self._summed(precisions)
        products[:, -1, -1] += floor * (precisions @ self.counts)
        products[:, 0, 0] += 1 / self.offset_variance if self.offset_variance else _NO_OFFSET
        np.einsum("kii->ki", products)[:] *= 1 + _JITTER

        # The last pivot is the norm of the residuals, and the others give the determinant.
        factors = np.linalg.cholesky(products)
        log_pivots = np.log(np.einsum("kii->ki", factors))
        log_determinant = np.log(variances) @ self.counts / 2 + log_pivots[:, :-1].sum(axis=1)
        log_evidence = -log_determinant - freedom * log_pivots[:, -1]

        if cause is Cause.DRIFT:
            means, covariances = self._ordinary(variances)
        else:
            inverses = np.linalg.inv(factors[:, 1:-1, 1:-1])
            means = (factors[:, -1:, 1:-1] @ inverses)[:, 0]
            covariances = np.swapaxes(inverses, 1, 2) @ inverses
        covariances *= factors[:, -1:, -1:] ** 2 / freedom
        return Components(log_priors + log_evidence, means, covariances, np.full(len(means), cause))

    def _ordinary(self, variances: Floats) -> tuple[Floats, Floats]:
        """The basis is orthonormal, so its cross products with the values are the fit."""
        whole = self.products.sum(axis=0)
        level = whole[0, 1:-1]
        covariances = self._summed(variances)[:, 1:-1, 1:-1] + self.offset_variance * level * level[:, None]
        return whole[-1:, 1:-1].repeat(len(variances), axis=0), covariances

    def _summed(self, weights: Floats) -> Floats:
        """The cross products of all the rows, for each row of weights on the strata."""
        return (weights @ self.products.reshape(len(self.counts), -1)).reshape(-1, *self.products.shape[1:])
