"""Decorrelating errors that are independent but for shared parts, in time that grows in proportion to the rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, OverDraws, Rows
from tightfit.likelihoods.gaussian import GaussianLikelihood
from tightfit.likelihoods.prediction import predicted_draws
from tightfit.likelihoods.shared import SharedLikelihood

#: A shared error, and each row's factor on a draw of it that has a variance of 1.
Effect = tuple[SharedLikelihood, Floats]
#: One shared error may have any number of groups. The others take a dense column for each, up to this many in all.
MAX_DENSE_DRAWS = 500


class Whitening:
    """A matrix W for which W @ errors has unit covariance, if the errors have their own `sd` and these `effects`.

    It is a product of factors (I + Z Zᵀ)^(−1/2), each of which only shrinks the span of its Z.
    """

    def __init__(self, sd: Floats, effects: Sequence[Effect]) -> None:
        self._sd = sd
        self._grouped: tuple[SharedLikelihood, Floats, Floats] | None = None
        self._dense: tuple[Floats, Floats] | None = None
        #: The log of the determinant of the errors' covariance.
        self.log_determinant = 2 * float(np.log(sd).sum())
        if not effects:
            return
        (source, factors), *others = sorted(effects, key=lambda effect: -effect[0].draws)
        if sum(other.draws for other, _ in others) > MAX_DENSE_DRAWS:
            raise InputError(
                f"Only one shared error may have any number of groups. The others may have {MAX_DENSE_DRAWS} in all."
            )
        column = factors / sd
        squares = source.membership @ column**2
        self._grouped = source, column[:, None], _shrinkage(squares)[:, None]
        self.log_determinant += float(np.log1p(squares).sum())
        if others:
            columns = self.applied(np.hstack([other.columns(factors) for other, factors in others]))
            axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
            self._dense = axes, (lengths**2 * _shrinkage(lengths**2))[:, None]
            self.log_determinant += float(np.log1p(lengths**2).sum())

    def applied(self, matrix: Floats) -> Floats:
        """W @ matrix."""
        return self._shrunk_densely(self._shrunk_by_group(matrix / self._sd[:, None]))

    def transposed(self, matrix: Floats) -> Floats:
        """Wᵀ @ matrix. Each factor is symmetric, so they only come in the other order."""
        return self._shrunk_by_group(self._shrunk_densely(matrix)) / self._sd[:, None]

    def _shrunk_by_group(self, matrix: Floats) -> Floats:
        if self._grouped is None:
            return matrix
        source, column, shrinkage = self._grouped
        return matrix - column * (shrinkage * (source.membership @ (column * matrix)))[source.groups]

    def _shrunk_densely(self, matrix: Floats) -> Floats:
        if self._dense is None:
            return matrix
        axes, shrinkage = self._dense
        return matrix - axes @ (shrinkage * (axes.T @ matrix))


def _shrinkage(squares: Floats) -> Floats:
    """The c for which (I + z zᵀ)^(−1/2) = I − c z zᵀ, given zᵀz."""
    roots = np.sqrt(1 + squares)
    return 1 / (roots * (1 + roots))


class SharedGaussianLikelihood(GaussianLikelihood):
    """Normal errors of stated sizes, some of which are shared. Their sum is normal, so the closed forms apply."""

    couples_rows = True

    def __init__(self, name: str, own: GaussianLikelihood, shared: Sequence[SharedLikelihood]) -> None:
        center = own.center + np.sum([source.center for source in shared], axis=0)
        size = np.hypot.reduce([own.size, *(source.size for source in shared)], axis=0)
        super().__init__(name, own.count, center=center, size=size)
        self._own = own
        self._shared = shared
        self._whitening = Whitening(own.size, [(source, source.factors) for source in shared])

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        return self._whitening.applied(X), self.standardise(y)

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        columns = np.atleast_2d(residuals - self.center).T
        return self._whitening.applied(columns).T.reshape(residuals.shape)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return np.sum([source.sample(count, rng) for source in (self._own, *self._shared)], axis=0)

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], over_draws: OverDraws, rng: np.random.Generator
    ) -> dict[str, Floats]:
        sources = [(source, 1.0) for source in self._shared]
        return predicted_draws(wanted, sources, self._whitening.applied, over_draws, rng)

    def notes(self) -> list[str]:
        return [note for source in self._shared for note in source.notes()] + super().notes()
