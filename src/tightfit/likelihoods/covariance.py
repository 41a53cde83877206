"""Errors by their variances alone, as the GUM's law of propagation of uncertainty takes them (JCGM 100:2008, 5)."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import SharedLikelihood

#: A shared error, and each row's factor on a draw of it that has a variance of 1.
Effect = tuple[SharedLikelihood, Floats]

#: One shared error may have any number of groups. The others take a dense column for each, up to this many in all.
MAX_DENSE_DRAWS = 500
#: The most groups that further readings can share with a fit in one call. Each takes a dense column.
MAX_PREDICTED = 200


def standard_deviations(error: Likelihood) -> Floats:
    """That of each row's error. Limits alone count as a rectangular distribution, and an unknown size as 1."""
    if not error.has_distribution:
        return error.size / np.sqrt(3)
    if not error.is_stated:
        return error.size
    return np.where(np.isfinite(error.sd), error.sd, error.size)


class Covariance:
    """That of a sum of errors, as a matrix W for which W @ errors has unit covariance.

    Without any `roots`, W is a product of factors (I + Z Zᵀ)^(−1/2), each of which only shrinks the span of its Z.
    Time then grows in proportion to the rows.

    Args:
        sd: the standard deviation of each row's independent errors.
        effects: the shared errors.
        roots: for each error that has a full covariance matrix, a root of that.
    """

    def __init__(self, sd: Floats, effects: Sequence[Effect] = (), roots: Sequence[Floats] = ()) -> None:
        self._sd = sd
        self._grouped: tuple[SharedLikelihood, Floats, Floats] | None = None
        self._dense: tuple[Floats, Floats] | None = None
        self._root: Floats | None = None
        #: The standard deviation of each row's errors, without the shared ones.
        self.own_sd = np.hypot.reduce([sd, *(np.linalg.norm(root, axis=1) for root in roots)], axis=0)
        #: The log of the covariance's determinant.
        self.log_determinant = 2 * float(np.log(sd).sum())
        if roots:
            self._factorise_whole(np.hstack([np.diag(sd), *roots, *(error.columns(f) for error, f in effects)]))
        elif effects:
            self._factorise_effects(effects)

    def _factorise_whole(self, loadings: Floats) -> None:
        self._root = np.linalg.cholesky(loadings @ loadings.T)
        self.log_determinant = 2 * float(np.log(self._root.diagonal()).sum())

    def _factorise_effects(self, effects: Sequence[Effect]) -> None:
        (error, factors), *others = sorted(effects, key=lambda effect: -effect[0].draws)
        if sum(other.draws for other, _ in others) > MAX_DENSE_DRAWS:
            raise InputError(
                f"Only one shared error may have any number of groups. The others may have {MAX_DENSE_DRAWS} in all."
            )
        column = factors / self._sd
        squares = error.membership @ column**2
        self._grouped = error, column[:, None], _shrinkage(squares)[:, None]
        self.log_determinant += float(np.log1p(squares).sum())
        if others:
            columns = self.whitened(np.hstack([other.columns(factors) for other, factors in others]))
            axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
            self._dense = axes, (lengths**2 * _shrinkage(lengths**2))[:, None]
            self.log_determinant += float(np.log1p(lengths**2).sum())

    def whitened(self, matrix: Floats) -> Floats:
        """W @ matrix."""
        if self._root is not None:
            return solve_triangular(self._root, matrix, lower=True)
        return self._shrunk_densely(self._shrunk_by_group(matrix / self._sd[:, None]))

    def weights(self, whitened: Floats) -> Floats:
        """Wᵀ @ whitened: the weights on the errors that do what these do on the whitened errors."""
        if self._root is not None:
            return solve_triangular(self._root, whitened, lower=True, trans="T")
        # Each factor is symmetric, so they only come in the other order.
        columns = whitened.reshape(len(whitened), -1)
        return (self._shrunk_by_group(self._shrunk_densely(columns)) / self._sd[:, None]).reshape(whitened.shape)

    def _shrunk_by_group(self, matrix: Floats) -> Floats:
        if self._grouped is None:
            return matrix
        error, column, shrinkage = self._grouped
        return matrix - column * (shrinkage * (error.membership @ (column * matrix)))[error.groups]

    def _shrunk_densely(self, matrix: Floats) -> Floats:
        if self._dense is None:
            return matrix
        axes, shrinkage = self._dense
        return matrix - axes @ (shrinkage * (axes.T @ matrix))

    def predicted_draws(
        self,
        wanted: Mapping[str, Sequence[str]],
        errors: Sequence[tuple[SharedLikelihood, float]],
        weighted_sums: Callable[[Floats], Floats],
        rng: np.random.Generator,
    ) -> dict[str, Floats]:
        """Standardised draws of some groups of some shared errors, one for each posterior draw of the parameters.

        They are normal about the best linear prediction from that draw's residuals; see Robinson (1991), Statistical
        Science 6, 15–32.

        Args:
            wanted: the labels of the groups, by the name of the error.
            errors: each shared error, with the standard deviation of its standardised draw.
            weighted_sums: gives residuals @ weights at each posterior draw, for any columns of weights.
            rng: the source of randomness.

        Returns:
            By name, a column for each wanted group. It is NaN for a group that the fit did not have.
        """
        if sum(map(len, wanted.values())) > MAX_PREDICTED:
            raise InputError(f"New readings can share up to {MAX_PREDICTED} groups with the fit in one call.")
        chosen = {error.name: (error, sd) for error, sd in errors if error.name in wanted}
        columns = self.whitened(
            np.hstack([sd * error.columns_of(wanted[name]) for name, (error, sd) in chosen.items()])
        )
        variances, axes = np.linalg.eigh(np.eye(columns.shape[1]) - columns.T @ columns)
        means = weighted_sums(self.weights(columns))
        draws = means + rng.standard_normal(means.shape) * np.sqrt(variances.clip(0)) @ axes.T
        found = {}
        for name, (error, sd) in chosen.items():
            own, draws = np.hsplit(draws, [len(wanted[name])])
            found[name] = np.where(error.groups_of(wanted[name]) >= 0, sd * own, np.nan)
        return found


def _shrinkage(squares: Floats) -> Floats:
    """The c for which (I + z zᵀ)^(−1/2) = I − c z zᵀ, given zᵀz."""
    roots = np.sqrt(1 + squares)
    return 1 / (roots * (1 + roots))
