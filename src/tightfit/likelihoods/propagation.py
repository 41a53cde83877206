"""Errors by their variances alone, as the GUM's law of propagation of uncertainty takes them (JCGM 100:2008, 5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import ZERO_WIDTH_SHARE, Likelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.whitening import Whitening
from tightfit.solvers.squares import Squares


def standard_deviations(source: Likelihood) -> Floats:
    """That of each row's error. Limits alone count as a rectangular distribution, and an unknown size as 1."""
    if source.radius is not None:
        return source.reach()[1] / np.sqrt(source.count + 2)
    if not source.has_distribution:
        return source.size / np.sqrt(3)
    if not source.is_stated:
        return source.size
    return np.where(np.isfinite(source.sd), source.sd, source.size)


def orthonormal(rows: Floats) -> tuple[Floats, Floats]:
    """A matrix R for which rows @ R has orthonormal columns with the same span, and those columns."""
    root = Squares.of(rows, np.zeros(len(rows))).root
    return root, rows @ root


@dataclass(frozen=True)
class Spread:
    """One source of error, as factors on variables that have a variance of 1.

    Attributes:
        source: its likelihood.
        sd: the factor in each row. That of a shared error has a sign.
    """

    source: Likelihood
    sd: Floats

    @classmethod
    def of(cls, source: Likelihood) -> Self:
        """With the sizes of `standard_deviations`."""
        if not isinstance(source, SharedLikelihood):
            return cls(source, standard_deviations(source))
        each = source.each
        standard = np.divide(standard_deviations(each), each.size, out=np.zeros(each.count), where=each.size > 0)
        return cls(source, source.factors * standard)

    @property
    def shared(self) -> SharedLikelihood | None:
        """The source, if rows share it."""
        return self.source if isinstance(self.source, SharedLikelihood) else None

    def times(self, factors: Floats | float) -> Self:
        """The same with the error of each row multiplied."""
        return replace(self, sd=self.sd * factors)

    def loadings(self, weights: Floats) -> Floats:
        """The factor on each independent variable in weights @ errors. Their squares add up to its variance."""
        source = self.source
        if isinstance(source, SharedLikelihood):
            return np.bincount(source.groups, self.sd * weights).astype(float)
        if isinstance(source, CorrelatedGaussianLikelihood):
            return (self.sd / source.size * weights) @ source.root
        return self.sd * weights

    def expected(self, weights: Floats) -> Floats:
        """This source's covariance times `weights`: its best linear prediction, if they are the weighted residuals."""
        source = self.source
        loadings = self.loadings(weights)
        if isinstance(source, SharedLikelihood):
            return self.sd * loadings[source.groups]
        if isinstance(source, CorrelatedGaussianLikelihood):
            return self.sd / source.size * (source.root @ loadings)
        return self.sd * loadings


class Covariance:
    """That of a sum of errors. Unless a part has a full matrix, time grows in proportion to the rows."""

    def __init__(self, spreads: Sequence[Spread]) -> None:
        count = len(spreads[0].sd)
        effects = [(part.source, part.sd) for part in spreads if isinstance(part.source, SharedLikelihood)]
        full = [part for part in spreads if isinstance(part.source, CorrelatedGaussianLikelihood)]
        own = [part.sd for part in spreads if not part.source.is_shared]
        sd = np.hypot.reduce([np.zeros(count), *own], axis=0)
        #: The standard deviation of each row's own error, which no other row shares.
        self.own_sd = np.maximum(sd, ZERO_WIDTH_SHARE * (sd.max() or 1.0))
        self._whitening = Whitening(self.own_sd, effects)
        self._root = None
        if full:
            loadings = np.hstack([np.array([part.loadings(row) for row in np.eye(count)]) for part in spreads])
            self._root = np.linalg.cholesky(loadings @ loadings.T)

    def whitened(self, matrix: Floats) -> Floats:
        """W @ matrix, for a W that gives the errors unit covariance."""
        if self._root is None:
            return self._whitening.applied(matrix)
        return solve_triangular(self._root, matrix, lower=True)

    def weights(self, whitened: Floats) -> Floats:
        """Wᵀ @ whitened: the weights on the errors that do what these do on the whitened errors."""
        if self._root is None:
            return self._whitening.transposed(whitened[:, None])[:, 0]
        return solve_triangular(self._root, whitened, lower=True, trans="T")
