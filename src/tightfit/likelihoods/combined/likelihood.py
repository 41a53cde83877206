"""The likelihood of such a sum. Like the default's, it is a mixture for the step from the least-squares fit.

If all that is unknown is each reading's own error, beside its rounding, the default's code learns that. Any other sum
is a mixed model, which `variances` averages. Neither counts what the model follows of a shared error that stays whole:
`posteriors/shared.py` adds that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import special

from tightfit._utils.arrays import Floats, robust_sd
from tightfit.errors import InputError, NoiseModelError
from tightfit.likelihoods.base import ZERO_WIDTH_SHARE, Likelihood, Linearisation, OverDraws
from tightfit.likelihoods.combined.variances import MixedModel, RepeatedRounding
from tightfit.likelihoods.covariance import Covariance, Effect
from tightfit.likelihoods.goodness import chi_square_test, require_fit, verdict
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.learned.components import Components, positive_part
from tightfit.likelihoods.learned.continuous import Assumptions, averaged
from tightfit.likelihoods.learned.errors import LearnedErrors, as_mixture, learn, on_grid
from tightfit.likelihoods.learned.further import ErrorDistribution, NoiseAndRounding
from tightfit.likelihoods.learned.grid import grid_matters
from tightfit.likelihoods.learned.growth import magnitudes_of
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood, LearnedLikelihood
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.set_points import at_set_points, set_points
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.sums import summed_limits
from tightfit.solvers.squares import require_spare_rows

#: So many draws give the size of a learned error to about 1 %.
SIZE_DRAWS = 10_000

#: A Student distribution with so many degrees of freedom stands for a normal one. Its 95 % limits are 0.1 % wider.
NORMAL_FREEDOM = 1000.0
#: A row's own error counts as at least this share of the scatter. Less would lose the rest to rounding errors.
LEAST_OWN_SHARE = 1e-6
#: A learned size within this many times that floor is one that the residuals do not show at all.
AT_FLOOR = 10
#: The rows over which weights are evened out, when a drift is looked for.
SMOOTHED_ROWS = 5
#: A learned size is quoted by these quantiles.
QUOTED_RANGE = (0.05, 0.5, 0.95)
#: The upper end of a 95 % interval, at which a normal distribution is made to match Student's.
MATCHED_QUANTILE = 0.975


@dataclass(frozen=True)
class Summands:
    """The parts of a sum, by kind."""

    name: str
    stated: Sequence[IndependentLikelihood]
    unknown: Likelihood | None
    shared: Sequence[SharedLikelihood]

    @property
    def roundings(self) -> list[IndependentLikelihood]:
        """The stated parts that are the rounding of the readings."""
        return [part for part in self.stated if part.has_rounding]

    @property
    def other_stated(self) -> list[IndependentLikelihood]:
        """The rest of them."""
        return [part for part in self.stated if not part.has_rounding]


def learn_sum(parts: Summands, fit: Linearisation, basis: Floats, sizes: Floats) -> LearnedErrors:
    """From a fit whose residuals were divided by `sizes`, and the orthonormal `basis` of its model."""
    errors = _own_errors(parts, fit, basis, sizes) or _mixed_model(parts, fit, basis, sizes)
    return replace(
        errors, notes=[f"Each error is taken to be the sum of independent parts, {parts.name}.", *errors.notes]
    )


def _own_errors(parts: Summands, fit: Linearisation, basis: Floats, sizes: Floats) -> LearnedErrors | None:
    """What the default's code learns, if the sum is one that it serves."""
    unknown = parts.unknown
    if unknown is None or parts.other_stated or len(parts.roundings) > 1:
        return None
    if any(part.has_known_shape for part in parts.shared):
        return None
    learns_all = isinstance(unknown, LearnedLikelihood)
    stated = unknown.stated if isinstance(unknown, LearnedLikelihood) else Assumptions(True, True, sizes)
    errors = fit.residuals * sizes
    for rounding in parts.roundings:
        steps = rounding.high - rounding.low
        if grid_matters(errors, steps, fit.count - basis.shape[1]):
            found = on_grid(basis, errors, steps, stated)
            assert isinstance(found.further, NoiseAndRounding)
            return replace(found, further=replace(found.further, step=0.0))  # the rounding is a part of its own
    return learn(fit, basis, stated) if learns_all else None


def _effect(error: SharedLikelihood, fit: Linearisation, sizes: Floats) -> Effect:
    """A shared error of a stated size, by its variance."""
    return error, error.distribution.standard_sd * fit.without_errors(error.factors, sizes)


def _mixed_model(parts: Summands, fit: Linearisation, basis: Floats, sizes: Floats) -> LearnedErrors:
    for part in [*parts.stated, *parts.shared]:
        if part.is_stated and not np.isfinite(part.sd).all():
            raise InputError(f"In this sum, {part.name} must have a finite variance.")
    unknown = parts.unknown
    if unknown is not None and not parts.stated:
        unknown.learned(fit)  # refuses an exact fit
    independent = [part for part in parts.other_stated if part.root is None]
    stated_variance = np.sum([np.zeros(fit.count), *(part.sd**2 for part in parts.stated)], axis=0)
    unit = float(np.sqrt(max(np.mean(fit.residuals**2), np.mean(stated_variance / sizes**2), fit.floor**2)))
    stated_shared = [_effect(error, fit, sizes) for error in parts.shared if error.is_stated]
    unsized_shared: list[Effect] = [(error, error.factors) for error in parts.shared if not error.is_stated]
    if any(error.has_known_shape for error in parts.shared):
        basis = at_set_points(basis)
    model = MixedModel(
        basis=basis * (sizes * unit)[:, None],
        residuals=fit.residuals * sizes,
        variance=np.sum([np.zeros(fit.count), *(part.sd**2 for part in independent)], axis=0),
        roots=[part.root for part in parts.stated if part.root is not None],
        roundings=[RepeatedRounding(part.high - part.low, _same_counts(fit.readings)) for part in parts.roundings],
        unsized=None if unknown is None else unknown.size,
        stated=[effect for effect in stated_shared if effect[0].has_known_shape],
        unknown=unsized_shared,
        whole=[effect for effect in stated_shared if not effect[0].has_known_shape],
        floor=max(fit.floor / fit.count**0.5, LEAST_OWN_SHARE * unit) * float(sizes.min()),
    )
    model.require_visible()
    learned, components = model.averaged()
    probabilities = components.probabilities
    typical = np.exp(probabilities @ np.log(learned))
    if unknown is not None and not parts.stated:
        _require_own_error(parts.name, typical[0] * unknown.size.min(), model.floor)
    if isinstance(unknown, LearnedLikelihood):
        components = components.merged().plus(_excess_over_white(unknown, model, typical, fit))

    names = [error.name for error, _ in unsized_shared]
    if unknown is not None:
        names.insert(0, unknown.name)
    notes = [_size_note(name, learned[:, k], probabilities) for k, name in enumerate(names)]
    if unknown is None:
        notes += _tested(parts, model.chi_square(learned[probabilities.argmax()]), fit)
    further: dict[str, ErrorDistribution] = {
        name: NoiseAndRounding(learned[:, k], probabilities, 0.0) for k, name in enumerate(names)
    }
    own_sizes = np.zeros(len(learned)) if unknown is None else learned[:, 0] / unit
    own = NoiseAndRounding(own_sizes, probabilities, 0.0)
    return LearnedErrors(unit, as_mixture(components, NORMAL_FREEDOM), own, notes, shared=further, is_normal=not names)


def _require_own_error(name: str, own_size: float, floor: float) -> None:
    if own_size < AT_FLOOR * floor:
        raise NoiseModelError(
            f"The shared errors of {name} explain the readings exactly, so nothing shows the size of each "
            "reading's own error. State it, or add the instrument's resolution with Rounded(step=...)."
        )


def _same_counts(readings: Floats) -> Floats:
    _, which, counts = np.unique(readings, return_inverse=True, return_counts=True)
    return counts[which].astype(float)


def _excess_over_white(unknown: LearnedLikelihood, model: MixedModel, sizes: Floats, fit: Linearisation) -> Components:
    """What each of the default's hypotheses adds to the covariance of u, for a drift, set-point errors or growth."""
    # Weights that jump from row to row would hide a drift, so each row counts as at least as large as those beside it.
    own = model.own_variance(sizes)
    smooth = scipy.ndimage.maximum_filter1d(own, SMOOTHED_ROWS, mode="nearest")
    covariance = model.covariance(sizes, smooth - own)
    whitened = covariance.whitened(np.column_stack([model.basis, model.residuals]))
    basis, triangle = np.linalg.qr(whitened[:, :-1])
    residuals = whitened[:, -1] - basis @ (whitened[:, -1] @ basis)
    size = len(triangle)
    if not residuals.any():
        return Components.single(0.0, np.zeros(size), np.zeros((size, size)))
    unit = float(np.sqrt(np.mean(residuals**2)))
    local = LocalFit(basis, residuals / unit)
    magnitudes = magnitudes_of(fit.fitted, fit.inputs, model.residuals)
    assumed = replace(unknown.stated, groups=set_points(model.basis))
    found = averaged(local, magnitudes, assumed).components.merged().about_zero()
    excess = replace(found, covariances=positive_part(found.covariances - local.variance * np.eye(size)))
    # The components are normal, so they take the excess as wide as Student's 95 % limits would be.
    widening = special.stdtrit(local.freedom, MATCHED_QUANTILE) / special.ndtri(MATCHED_QUANTILE)
    return excess.mapped(np.zeros(size), np.linalg.inv(triangle) * unit * widening)


def _size_note(name: str, sizes: Floats, probabilities: Floats) -> str:
    values, which = np.unique(sizes, return_inverse=True)
    masses = np.bincount(which, probabilities)
    least, middle, most = np.interp(QUOTED_RANGE, np.cumsum(masses) - masses / 2, values)
    return (
        f"Learned from the data: {name} has a standard deviation of about {middle:.2g}, "
        f"and probably from {least:.2g} to {most:.2g}."
    )


def _tested(parts: Summands, chi_square: float, fit: Linearisation) -> list[str]:
    """χ² at the best fit. Errors with heavier tails than normal ones would fail it too often, and are not tested."""
    if not all(part.is_normal or part.is_flat for part in parts.stated):
        return []
    tests = chi_square_test(chi_square, fit.count - fit.squares.rank)
    require_fit(tests, parts.name)
    return verdict(tests)


class CombinedLikelihood(Likelihood):
    """Independent errors that are `stated`, at most one that is `unknown`, and any that are `shared`.

    Its limits are the sums of all their limits, row by row. They hold, but do not use that an error is shared.
    """

    is_stated = False
    learns_shape = True

    def __init__(
        self,
        name: str,
        stated: Sequence[IndependentLikelihood],
        unknown: Likelihood | None,
        shared: Sequence[SharedLikelihood],
    ) -> None:
        self._parts = Summands(name, stated, unknown, shared)
        parts: list[Likelihood] = [*stated, *shared] if unknown is None else [*stated, unknown, *shared]
        limits = summed_limits([(part.low, part.high) for part in parts])
        center = np.sum([part.center for part in parts], axis=0)
        super().__init__(name, len(center), limits=limits, center=center, size=self._weighting(len(center)))
        self.has_rounding = any(part.has_rounding for part in stated)
        self.couples_rows = any(part.couples_rows for part in parts)

    def _weighting(self, count: int) -> Floats:
        """The sizes that weight the first fit, before anything is learned."""
        parts = self._parts
        if parts.unknown is not None and not parts.other_stated:
            return parts.unknown.size
        if not parts.stated:
            return np.ones(count)
        stated = np.hypot.reduce([part.size for part in parts.stated], axis=0)
        if parts.unknown is None and stated.all():
            return stated
        # What is added to the stated errors makes the rows more alike.
        return np.hypot(stated, np.median(stated) or stated.max() or 1.0)

    def learned(self, fit: Linearisation) -> "LearnedSum":
        parts = self._parts
        if parts.unknown is not None or not all(source.is_stated for source in parts.shared):
            require_spare_rows(fit.count, fit.squares.rank)
        return LearnedSum(self, fit, parts)


class LearnedSum(AveragedLikelihood):
    """The same, once it has met the residuals. Its `new_errors` are those of the unknown independent part alone."""

    def __init__(self, unlearned: CombinedLikelihood, fit: Linearisation, parts: Summands) -> None:
        basis = fit.basis
        super().__init__(unlearned, fit, basis, learn_sum(parts, fit, basis, unlearned.size))
        self._parts = parts
        self._weighting = unlearned.size
        unknown = parts.unknown
        if isinstance(unknown, LearnedLikelihood):
            self.repeats_are_independent = unknown.stated.independent and bool(parts.stated or self.errors.has_scatter)

    def new_shared_errors(self, name: str, count: int, rng: np.random.Generator) -> Floats:
        if name not in self.errors.shared:
            return super().new_shared_errors(name, count, rng)
        return self.errors.shared[name].draws(count, rng)

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], over_draws: OverDraws, rng: np.random.Generator
    ) -> dict[str, Floats]:
        parts = self._parts
        variance = np.sum([np.zeros(self.count), *(part.sd**2 for part in parts.stated if part.root is None)], axis=0)
        if parts.unknown is not None:
            variance += (parts.unknown.size * robust_sd(self.new_errors(SIZE_DRAWS, rng, over_draws))) ** 2
        sized = [(error, self._standard_sd(error, rng)) for error in parts.shared]
        covariance = Covariance(
            np.maximum(np.sqrt(variance), ZERO_WIDTH_SHARE * self._weighting),
            [(error, sd * error.factors) for error, sd in sized],
            [part.root for part in parts.stated if part.root is not None],
        )

        def weighted_sums(weights: Floats) -> Floats:
            on_standardised = weights * self._weighting[:, None]
            return over_draws(lambda residuals: residuals @ on_standardised)

        return covariance.predicted_draws(wanted, sized, weighted_sums, rng)

    def _standard_sd(self, source: SharedLikelihood, rng: np.random.Generator) -> float:
        if source.is_stated:
            return source.distribution.standard_sd
        return robust_sd(self.new_shared_errors(source.name, SIZE_DRAWS, rng))

    def notes(self) -> list[str]:
        return self.errors.notes
