"""What each source of error contributes to the uncertainty of one quantity.

The law of propagation gives each source's part in a least-squares fit. An error that the model can follow, such as an
offset of the reference, keeps that part exactly. The others are scaled together to the fit's own uncertainty, which
may be below that of least squares if they are bounded, or above it if they may drift.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats
from tightfit.errors import TightfitError
from tightfit.estimation.bands.limits import Bands
from tightfit.estimation.bands.quantities import Quantities
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.propagation import Spread, orthonormal
from tightfit.noise import Noise
from tightfit.posteriors.further import steady_share
from tightfit.results.linearised import Linearised, jacobian, learned_spread
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel

#: The model follows a shared error if the residuals take away less than this share of its variance.
FOLLOWED = 0.01
#: A variance from draws may be off by this share, through chance and through the normal pieces of a shared error.
DRAWN_VARIANCE_ERROR = 0.1
NEW_READING = "new reading: "


@dataclass(frozen=True)
class Source:
    """One line of a budget. It `is_learned` if its size came from the readings: a type A evaluation."""

    name: str
    uncertainty: float
    is_learned: bool


class Contributions:
    """The sources of error in a fit, for any of its quantities."""

    def __init__(self, model: TableModel, solution: Solution) -> None:
        bands = solution.bands
        if bands.posterior is not model.problem.posterior:  # one that stands in at a small risk is too wide elsewhere
            solution = replace(solution, bands=Bands(model.problem.posterior, USUAL_RISK, bands.confidence, bands.seed))
        self._solution = solution
        self._posterior = solution.bands.posterior
        self._names = [name for name, _ in model.error_sources()]
        linearised = Linearised.of(model, solution)
        self._spreads = linearised.spreads
        self._covariance = linearised.covariance
        self._root, self._basis = orthonormal(self._covariance.whitened(linearised.rows))
        self._followed = np.array([self._is_followed(spread) for spread in self._spreads])

    def of(self, quantity: Quantities, noise: Noise | None) -> list[Source]:
        """The sources of one quantity's uncertainty; with `noise`, of a new reading of it."""
        gradient = jacobian(quantity, self._solution)[0]
        further = [] if noise is None else [part.likelihood(1) for part in noise.parts]
        same_draws = () if noise is None else noise.same_draws
        repeated = {source.name: Spread.of(source) for source in further if source.name in same_draws}

        plain = self._propagated(gradient, {})
        scales = self._scales(plain, gradient, quantity)
        sizes = scales * (self._propagated(gradient, repeated) if repeated else plain)
        sources = [
            Source(name, float(size), not spread.source.is_stated)
            for name, size, spread in zip(self._names, sizes, self._spreads, strict=True)
        ]
        if noise is not None:
            drawn_anew = [source for source in further if source.name not in same_draws]
            sources += self._of_reading(drawn_anew, quantity, noise.mean_of, float(scales[~self._followed][0]))
        return sources

    def _is_followed(self, spread: Spread) -> bool:
        source = spread.shared
        if source is None or source.draws > 1 or not source.is_stated:
            return False
        column = self._covariance.whitened(spread.sd[:, None])[:, 0]
        left = column - self._basis @ (column @ self._basis)
        return bool(left @ left < FOLLOWED)

    def _propagated(self, gradient: Floats, repeated: dict[str, Spread]) -> Floats:
        """Each source's part in the best linear prediction of the quantity, plus any errors that are `repeated`."""
        known = np.zeros(len(self._basis))
        later = []
        for spread in self._spreads:
            own, new = self._repeated_loadings(spread, repeated.get(spread.source.name))
            later.append(np.append(own, new))
            if spread.shared is not None:
                known += spread.sd * own[spread.shared.groups]
        # A repeated error shows in the residuals too; see Robinson (1991), Statistical Science 6, 15–32.
        shown = self._covariance.whitened(known[:, None])[:, 0]
        weights = self._covariance.weights(shown + self._basis @ (gradient @ self._root - shown @ self._basis))
        loadings = [np.append(spread.loadings(weights), 0.0) for spread in self._spreads]
        return np.array([np.linalg.norm(fitted - new) for fitted, new in zip(loadings, later, strict=True)])

    def _repeated_loadings(self, spread: Spread, again: Spread | None) -> tuple[Floats, float]:
        """A new reading's factors on the fit's draws of this error, and on a draw for a group that the fit lacked."""
        source = spread.shared
        own = np.zeros(len(spread.sd) if source is None else source.draws)
        if source is None or again is None or again.shared is None:
            return own, 0.0
        factor = float(again.sd[0])
        if not source.is_stated:
            factor *= float(np.abs(spread.sd).max() / source.size.max())
        group = source.groups_of(list(again.shared.labels))[0]
        if group < 0:
            return own, factor
        own[group] = factor
        return own, 0.0

    def _scales(self, propagated: Floats, gradient: Floats, quantity: Quantities) -> Floats:
        """The factor on each source that brings them to the fit's own uncertainty."""
        followed = self._followed
        if self._posterior.has_distribution:
            power = 2
            total = _variance(self._solution.bands, gradient)
        else:  # limits add up as they are, and each stands for a rectangular distribution
            power = 1
            lower, upper = quantity.guaranteed()
            total = float(upper[0] - lower[0]) / np.sqrt(SQUARED_WIDTH_OVER_VARIANCE)
        kept = float(np.sum(propagated[followed] ** power))
        others = float(np.sum(propagated[~followed] ** power))
        rest = total - kept
        if followed.any() and power == 2 and self._posterior.elliptical is None:
            if self._apart is not None:
                rest = _variance(self._apart, gradient)
            elif abs(rest - others) < DRAWN_VARIANCE_ERROR * total:  # the draws cannot tell them apart
                rest = others
        if rest < 0 or not others:  # prior limits confine even the errors that the model follows
            return np.full(len(followed), (total / (kept + others or 1.0)) ** (1 / power))
        return np.where(followed, 1.0, (rest / others) ** (1 / power))

    @cached_property
    def _apart(self) -> Bands | None:
        """The fit without the errors that it follows. Draws of the whole would lose the small beside the large."""
        bands = self._solution.bands
        names = [spread.source.name for spread, follows in zip(self._spreads, self._followed, strict=True) if follows]
        try:
            posterior = self._posterior.without(names)
            apart = None if posterior is None else Bands(posterior, bands.risk, bands.confidence, bands.seed)
            if apart is not None:
                apart.moments()
        except TightfitError:  # the model follows them only nearly, and the readings need what is left
            return None
        return apart

    @cached_property
    def _is_least_squares(self) -> bool:
        """Whether the fit's own uncertainty is the law of propagation's, with the usual estimate of an unknown size."""
        if not self._posterior.has_distribution:
            return False
        bands = self._apart if self._followed.any() and self._apart is not None else self._solution.bands
        return bands.posterior.elliptical is not None

    def _of_reading(self, errors: Sequence[Likelihood], quantity: Quantities, count: int, scale: float) -> list[Source]:
        """The errors of the mean of `count` new readings. `scale` is that of the fit's own errors."""
        sizes = [abs(float(learned_spread(source, quantity, self._solution).sd[0])) for source in errors]
        if self._is_least_squares:
            sizes = [size if source.is_stated else size * scale for source, size in zip(errors, sizes, strict=True)]
        averaged = [source.has_distribution and not source.is_shared for source in errors]
        spreading = sum(
            size**2
            for source, size, mean in zip(errors, sizes, averaged, strict=True)
            if mean and not source.has_rounding
        )
        sources = []
        for source, size, mean in zip(errors, sizes, averaged, strict=True):
            steady = float(steady_share(source, spreading)[0]) if source.has_rounding else float(not mean)
            size *= np.sqrt(steady + (1 - steady) / count)
            sources.append(Source(NEW_READING + source.name, float(size), not source.is_stated))
        return sources


def _variance(bands: Bands, gradient: Floats) -> float:
    return float(np.sum((gradient @ bands.moments()[1]) ** 2))
