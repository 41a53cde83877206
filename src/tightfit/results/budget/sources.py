"""What each source of error contributes to the uncertainty of one quantity.

The law of propagation gives each source's part in a least-squares fit. A shared error that stays whole keeps that part
exactly. The others are scaled together to the fit's own uncertainty, which may be below that of least squares if they
are bounded, or above it if they may drift.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats
from tightfit.estimation.bands.limits import Bands
from tightfit.estimation.bands.quantities import Quantities
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.noise import Noise
from tightfit.noise.source import Source, sources_of
from tightfit.posteriors.best_fit import Influence
from tightfit.posteriors.further import steady_share
from tightfit.results.budget.lines import line_of
from tightfit.results.budget.table import Contribution
from tightfit.results.linearised import LinearisedFit, jacobian, sized
from tightfit.results.model import Model
from tightfit.results.solution import Solution

#: Prior limits confine a shared error if they take this share off the variance, which chance in the draws does not.
CONFINED = 0.1
#: A standard deviation from the draws is good to about this share, so a smaller difference from a stated one is chance.
DRAWN_ACCURACY = 0.02
NEW_READING = "new reading: "


class Contributions:
    """The sources of error in a fit, for any of its quantities."""

    def __init__(self, model: Model, solution: Solution) -> None:
        posterior = model.problem.posterior
        bands = solution.bands
        if bands.posterior is not posterior:  # one that stands in at a small risk is too wide elsewhere
            bands = Bands(posterior, USUAL_RISK, bands.confidence, bands.seed)
        self._solution = replace(solution, bands=bands)
        self._posterior = posterior
        self._outputs = model.linearised(self._solution)
        sources = [source for output in self._outputs for source in output.budgeted]
        self._spare_rows = min(output.spare_rows for output in self._outputs)

        #: The fit without the errors that stay whole. Draws of it all would lose the small beside the large.
        self._apart = bands
        names: Sequence[str] = ()
        if posterior.has_distribution:
            density, names = posterior.density.without_shared()
            if names:
                self._apart = Bands(posterior.with_density(density), bands.risk, bands.confidence, bands.seed)
        self._is_apart = np.array([source.name in names for source in sources])
        self._is_whole = self._is_apart | [source.stays_whole for source in sources]
        self._sources = [
            replace(source, name=output.prefix + source.name) for output in self._outputs for source in output.budgeted
        ]

    def of(self, quantity: Quantities, noise: Noise | None) -> list[Contribution]:
        """The sources of one quantity's uncertainty; with `noise`, of a new reading of it."""
        gradient = jacobian(quantity, self._solution)[0]
        further = [] if noise is None else sources_of(noise, 1)
        repeated = [source for source in further if noise is not None and source.name in noise.same_draws]
        plain = self._propagated(gradient, [])
        scales = self._scales(plain, gradient, lambda: float(np.ptp(quantity.guaranteed())))
        sizes = scales * (self._propagated(gradient, repeated) if repeated else plain)
        found = self._of_fit(sizes, scales)
        if noise is not None:
            scale = float(scales[~self._is_whole][0])
            drawn_anew = [sized(source, quantity, self._solution) for source in further if source not in repeated]
            found += self._of_reading([self._as_estimated(source, scale) for source in drawn_anew], noise.mean_of)
        return found

    def of_gradient(self, gradient: Floats, limits: pd.Series) -> list[Contribution]:
        """The same for any function of the parameters, from its derivatives and its row in a table of limits."""
        plain = self._propagated(gradient, [])
        scales = self._scales(plain, gradient, lambda: limits["worst_upper"] - limits["worst_lower"])
        return self._of_fit(scales * plain, scales)

    def _of_fit(self, sizes: Floats, scales: Floats) -> list[Contribution]:
        return self._lines(list(map(self._as_estimated, self._sources, scales)), sizes, "")

    def of_own_part(self, quantity: Quantities) -> list[Contribution]:
        """The lines of one quantity, without those of the shared errors that only move the parameters."""
        is_moving = self._is_apart if self._posterior.has_distribution else self._is_whole
        alike = groupby(zip(self._sources, is_moving, strict=True), lambda pair: _line_key(pair[0]))
        return [line for line, (_, pairs) in zip(self.of(quantity, None), alike, strict=True) if not next(pairs)[1]]

    def _as_estimated(self, source: Source, scale: float) -> Source:
        """With the usual estimate of an unknown size, where the fit is the law of propagation. `scale` gives that."""
        if source.is_stated or self._apart.posterior.density.elliptical is None:
            return source
        return replace(source, learned_size=scale * source.learned_size)

    def _lines(self, sources: Sequence[Source], sizes: Floats, prefix: str) -> list[Contribution]:
        """A line for each source. The gain and the offset of a shared datasheet have one name, and so one line."""
        fitted = {source.name: source for source in self._sources if source.shared}
        lines = []
        pairs = zip(sources, sizes, strict=True)
        for _, alike in groupby(pairs, lambda pair: _line_key(pair[0])):
            (source, *others), parts = zip(*alike, strict=True)
            line = line_of(source, float(np.hypot.reduce(parts)), self._spare_rows)
            if others:  # they have no unit in common but that of the quantity
                line = replace(line, source_uncertainty=line.uncertainty, sensitivity=1.0)
            if not source.is_stated and source.name in fitted:  # its size came from the fit's groups
                line = replace(line, degrees_of_freedom=line_of(fitted[source.name], 0, 0).degrees_of_freedom)
            lines.append(replace(line, name=prefix + line.name))
        return lines

    def _propagated(self, gradient: Floats, repeated: Sequence[Source]) -> Floats:
        return np.array([part for output in self._outputs for part in _propagated(output, gradient, repeated)])

    def _scales(self, propagated: Floats, gradient: Floats, width: Callable[[], float]) -> Floats:
        """The factor on each source that brings them to the fit's own uncertainty, or to its guaranteed `width`."""
        is_whole = self._is_whole
        # Limits add up as they are, and each stands for a rectangular distribution.
        power = 2 if self._posterior.has_distribution else 1
        kept = float(np.sum(propagated[is_whole] ** power))
        others = float(np.sum(propagated[~is_whole] ** power))
        if self._posterior.has_distribution:
            left_in = float(np.sum(propagated[is_whole & ~self._is_apart] ** 2))
            rest = max(_variance(self._apart, gradient) - left_in, 0.0)
            if all(source.is_stated for source in self._sources) and abs(rest - others) < 2 * DRAWN_ACCURACY * others:
                rest = others
            total = kept + rest
            measurement = self._posterior.measurement
            if is_whole.any() and (measurement is None or len(measurement.readings.prior)):
                total = _variance(self._solution.bands, gradient)
            is_confined = total < (1 - CONFINED) * (kept + rest)
        else:
            total = width() / np.sqrt(SQUARED_WIDTH_OVER_VARIANCE)
            rest = total - kept
            is_confined = rest < 0
        if is_confined or not others:
            return np.full(len(is_whole), (total / (kept + others or 1.0)) ** (1 / power))
        return np.where(is_whole, 1.0, (rest / others) ** (1 / power))

    def _of_reading(self, errors: Sequence[Source], count: int) -> list[Contribution]:
        """The errors of the mean of `count` new readings."""
        sizes = np.abs([source.sd[0] for source in errors])
        averaged = [source.error.has_distribution and not source.shared for source in errors]
        spreads = [mean and not source.error.has_rounding for source, mean in zip(errors, averaged, strict=True)]
        spreading = float(np.sum(sizes[np.flatnonzero(spreads)] ** 2))
        for k, source in enumerate(errors):
            steady = steady_share(source.error, spreading)[0] if source.error.has_rounding else float(not averaged[k])
            sizes[k] *= np.sqrt(steady + (1 - steady) / count)
        return self._lines(errors, sizes, NEW_READING)


def _propagated(output: LinearisedFit, gradient: Floats, repeated: Sequence[Source]) -> list[np.floating]:
    """Each source's part in the best linear prediction of the quantity, plus any errors that are `repeated`."""
    if output.sensitivities is not None:
        return [np.linalg.norm(source.loadings(moves @ gradient)) for source, moves in output.sensitivities]
    again = {source.error.name: source for source in repeated}
    weighting = [source for source in output.sources if not source.stays_whole or source.likelihood.name in again]
    influence = Influence(output.jacobian, weighting, output.wild_rows)
    known = np.zeros(len(output.y))
    later = []
    for source in output.sources:
        own, new = _repeated_loadings(source, again.get(source.likelihood.name))
        later.append(np.append(own, new))
        if source.shared is not None:
            known += source.sd * own[source.shared.groups]
    # A repeated error shows in the residuals too; see Robinson (1991), Statistical Science 6, 15–32.
    shown = influence.covariance.whitened(known[:, None])[:, 0]
    basis = influence.basis
    weights = influence.covariance.weights(shown + basis @ (gradient @ influence.root[: len(gradient)] - shown @ basis))
    loadings = [np.append(source.loadings(weights), 0.0) for source in output.sources]
    return [np.linalg.norm(fitted - new) for fitted, new in zip(loadings, later, strict=True)]


def _line_key(source: Source) -> object:
    return source.name if source.shared else source


def _repeated_loadings(source: Source, again: Source | None) -> tuple[Floats, float]:
    """A new reading's factors on the fit's draws of this error, and on a draw for a group that the fit lacked."""
    error = source.shared
    own = np.zeros(source.count if error is None else error.draws)
    if error is None or again is None or again.shared is None:
        return own, 0.0
    factor = float(again.sd[0] * source.learned_size)
    group = error.groups_of(list(again.shared.labels))[0]
    if group < 0:
        return own, factor
    own[group] = factor
    return own, 0.0


def _variance(bands: Bands, gradient: Floats) -> float:
    return float(np.sum((gradient @ bands.moments()[1]) ** 2))
