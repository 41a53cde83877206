"""Learning a sum of errors from the residuals of a fit.

If all that is unknown is each reading's own error, beside its rounding, the default's code learns that. Any other sum
is a mixed model, which `variances` averages. Neither counts what the model follows of a shared error that stays whole:
`posteriors/shared.py` adds that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError, NoiseModelError
from tightfit.likelihoods.base import Likelihood, Linearisation
from tightfit.likelihoods.combined.variances import MixedModel, Rounding, SizeGrid, averaged
from tightfit.likelihoods.covariance import Effect
from tightfit.likelihoods.goodness import chi_square_test, require_fit, verdict
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.learned import continuous
from tightfit.likelihoods.learned.components import Cause, Components, positive_part
from tightfit.likelihoods.learned.errors import LearnedErrors, Stated, as_mixture, learn, on_grid
from tightfit.likelihoods.learned.further import ErrorDistribution, NoiseAndRounding
from tightfit.likelihoods.learned.grid import grid_matters
from tightfit.likelihoods.learned.growth import magnitudes_of
from tightfit.likelihoods.learned.likelihood import LearnedLikelihood
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.set_points import set_points
from tightfit.likelihoods.shared import SharedLikelihood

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
    stated = unknown.stated if isinstance(unknown, LearnedLikelihood) else Stated(True, True, sizes, None)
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
    model = MixedModel(
        basis=basis * (sizes * unit)[:, None],
        residuals=fit.residuals * sizes,
        variance=np.sum([np.zeros(fit.count), *(part.sd**2 for part in independent)], axis=0),
        roots=[part.root for part in parts.stated if part.root is not None],
        roundings=[Rounding(part.high - part.low, _same_counts(fit.readings)) for part in parts.roundings],
        unsized=None if unknown is None else unknown.size,
        stated=[effect for effect in stated_shared if effect[0].has_known_shape],
        unknown=unsized_shared,
        whole=[effect for effect in stated_shared if not effect[0].has_known_shape],
        floor=max(fit.floor / fit.count**0.5, LEAST_OWN_SHARE * unit) * float(sizes.min()),
    )
    model.require_visible()
    grid = averaged(model)
    if unknown is not None and not parts.stated:
        _require_own_error(parts.name, grid.typical_sizes[0] * unknown.size.min(), model.floor)
    components = grid.components()
    if isinstance(unknown, LearnedLikelihood):
        components = _widened_by_each(components, _excess_over_white(unknown, model, grid, fit))

    names = [error.name for error, _ in unsized_shared]
    if unknown is not None:
        names.insert(0, unknown.name)
    notes = [_size_note(name, grid.sizes[:, k], grid.probabilities) for k, name in enumerate(names)]
    if unknown is None:
        notes += _tested(parts, grid, fit)
    further: dict[str, ErrorDistribution] = {
        name: NoiseAndRounding(grid.sizes[:, k], grid.probabilities, 0.0) for k, name in enumerate(names)
    }
    own_sizes = np.zeros(len(grid.sizes)) if unknown is None else grid.sizes[:, 0] / unit
    own = NoiseAndRounding(own_sizes, grid.probabilities, 0.0)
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


def _excess_over_white(
    unknown: LearnedLikelihood, model: MixedModel, average: SizeGrid, fit: Linearisation
) -> Components:
    """What each of the default's hypotheses adds to the covariance of u, for a drift, set-point errors or growth."""
    # Weights that jump from row to row would hide a drift, so each row counts as at least as large as those beside it.
    own = model.own_variance(average.typical_sizes)
    smooth = scipy.ndimage.maximum_filter1d(own, SMOOTHED_ROWS, mode="nearest")
    covariance = model.covariance(average.typical_sizes, smooth - own)
    whitened = covariance.whitened(np.column_stack([model.basis, model.residuals]))
    basis, triangle = np.linalg.qr(whitened[:, :-1])
    residuals = whitened[:, -1] - basis @ (whitened[:, -1] @ basis)
    size = len(triangle)
    if not residuals.any():
        return Components(np.zeros(1), np.zeros((1, size)), np.zeros((1, size, size)), np.array([Cause.WHITE]))
    unit = float(np.sqrt(np.mean(residuals**2)))
    local = LocalFit(basis, residuals / unit)
    magnitudes = magnitudes_of(fit.fitted, fit.inputs, model.residuals)
    assumed = continuous.Assumptions(unknown.stated.symmetric, unknown.stated.independent, set_points(model.basis), 0.0)
    found = continuous.averaged(local, magnitudes, assumed).components.merged()
    excess = replace(found, covariances=positive_part(found.about_zero().covariances - local.variance * np.eye(size)))
    # The components are normal, so they take the excess as wide as Student's 95 % limits would be.
    widening = special.stdtrit(local.freedom, MATCHED_QUANTILE) / special.ndtri(MATCHED_QUANTILE)
    return excess.mapped(np.zeros(size), np.linalg.inv(triangle) * unit * widening)


def _widened_by_each(components: Components, excess: Components) -> Components:
    merged = components.merged().with_total(components.log_total)
    alternatives = zip(np.log(excess.probabilities), excess.covariances, strict=True)
    return Components.joined(
        [merged.widened(added).with_total(merged.log_total + share) for share, added in alternatives]
    )


def _size_note(name: str, sizes: Floats, probabilities: Floats) -> str:
    values, which = np.unique(sizes, return_inverse=True)
    masses = np.bincount(which, probabilities)
    least, middle, most = np.interp(QUOTED_RANGE, np.cumsum(masses) - masses / 2, values)
    return (
        f"Learned from the data: {name} has a standard deviation of about {middle:.2g}, "
        f"and probably from {least:.2g} to {most:.2g}."
    )


def _tested(parts: Summands, average: SizeGrid, fit: Linearisation) -> list[str]:
    """χ² at the best fit. Errors with heavier tails than normal ones would fail it too often, and are not tested."""
    if not all(part.is_normal or part.is_flat for part in parts.stated):
        return []
    best = average.solutions[int(average.probabilities.argmax())]
    tests = chi_square_test(best.chi_square, fit.count - fit.squares.rank)
    require_fit(tests, parts.name)
    return verdict(tests)
