"""Learning a sum of errors from the residuals of a fit.

If all that is unknown is each reading's own error, beside its rounding, the default's code learns that, and the shared
errors are then propagated as in the GUM. Any other sum is a mixed model, which `variances` averages.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from scipy import special

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats
from tightfit.errors import NoiseModelError
from tightfit.likelihoods.base import Likelihood, Linearisation
from tightfit.likelihoods.combined.pieces import Pieces
from tightfit.likelihoods.combined.variances import Averaged, MixedModel, Rounding, averaged
from tightfit.likelihoods.goodness import chi_square_test, require_fit, verdict
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.learned import continuous
from tightfit.likelihoods.learned.components import NEGLIGIBLE, Cause, Components, positive_part
from tightfit.likelihoods.learned.errors import LearnedErrors, Stated, learn, on_grid
from tightfit.likelihoods.learned.further import FurtherErrors, NoiseAndRounding
from tightfit.likelihoods.learned.grid import grid_matters
from tightfit.likelihoods.learned.likelihood import LearnedLikelihood
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.magnitudes import magnitudes_of
from tightfit.likelihoods.learned.set_points import set_points
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.whitening import Effect
from tightfit.sampling.student_mixture import StudentMixture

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
class Sources:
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


@dataclass(frozen=True)
class Found:
    """What was learned, with the distribution of a further draw of each shared error whose size was not stated."""

    errors: LearnedErrors
    shared_errors: dict[str, FurtherErrors] = field(default_factory=dict)


def learn_sum(sources: Sources, fit: Linearisation, basis: Floats, sizes: Floats) -> Found:
    """From a fit whose residuals were divided by `sizes`, and the orthonormal `basis` of its model."""
    stated_shared = [(source, source.true_factors(fit, sizes)) for source in sources.shared if source.is_stated]
    pieces = Pieces.of(stated_shared, fit.count)
    own = _own_errors(sources, fit, basis, sizes) if len(stated_shared) == len(sources.shared) else None
    if own is None:
        found = _mixed_model(sources, fit, basis, sizes, pieces)
    else:
        found = Found(replace(own, mixture=_propagated(own.mixture, pieces, basis / (sizes * own.unit)[:, None])))
    opening = f"Each error is taken to be the sum of independent parts, {sources.name}."
    shared_notes = [note for source in sources.shared for note in source.notes()]
    return replace(found, errors=replace(found.errors, notes=[opening, *shared_notes, *found.errors.notes]))


def _own_errors(sources: Sources, fit: Linearisation, basis: Floats, sizes: Floats) -> LearnedErrors | None:
    """What the default's code learns, if the sum is one that it serves."""
    unknown = sources.unknown
    if unknown is None or sources.other_stated or len(sources.roundings) > 1:
        return None
    learns_all = isinstance(unknown, LearnedLikelihood)
    stated = unknown.stated if isinstance(unknown, LearnedLikelihood) else Stated(True, True, sizes, None)
    errors = fit.residuals * sizes
    for rounding in sources.roundings:
        steps = rounding.high - rounding.low
        if grid_matters(errors, steps, fit.count - basis.shape[1]):
            found = on_grid(basis, errors, steps, stated)
            assert isinstance(found.further, NoiseAndRounding)
            return replace(found, further=replace(found.further, step=0.0))  # the rounding is a part of its own
    return learn(fit, basis, stated) if learns_all else None


def _propagated(mixture: StudentMixture, pieces: Pieces, sensitivities: Floats) -> StudentMixture:
    """The mixture for u, less what the shared errors move it by. An error in row i moves it by sensitivities[i]."""
    size = sensitivities.shape[1]
    added = np.zeros((size, size))
    for source, factors in pieces.effects:
        moves = source.membership @ (factors[:, None] * sensitivities)
        added += moves.T @ moves
    roots = np.linalg.cholesky(mixture.roots @ np.swapaxes(mixture.roots, 1, 2) + added)
    shifts = pieces.values @ pieces.columns.T @ sensitivities
    return StudentMixture(
        np.tile(mixture.weights, len(shifts)) / len(shifts),
        (mixture.centers - shifts[:, None]).reshape(-1, size),
        np.tile(roots, (len(shifts), 1, 1)),
        mixture.freedom,
    )


def _mixed_model(sources: Sources, fit: Linearisation, basis: Floats, sizes: Floats, pieces: Pieces) -> Found:
    unknown = sources.unknown
    if unknown is not None and not sources.stated:
        unknown.learned(fit)  # refuses an exact fit
    variance = np.sum([np.zeros(fit.count), *(part.sd**2 for part in sources.other_stated)], axis=0)
    roundings = [Rounding(part.high - part.low, _same_counts(fit.readings)) for part in sources.roundings]
    stated_variance = variance + sum(rounding.step**2 / SQUARED_WIDTH_OVER_VARIANCE for rounding in roundings)
    unit = float(np.sqrt(max(np.mean(fit.residuals**2), np.mean(stated_variance / sizes**2), fit.floor**2)))
    unsized_shared: list[Effect] = [(source, source.factors) for source in sources.shared if not source.is_stated]
    model = MixedModel(
        basis * (sizes * unit)[:, None],
        fit.residuals * sizes,
        variance,
        roundings,
        None if unknown is None else unknown.size,
        pieces.effects,
        unsized_shared,
        pieces,
        floor=max(fit.floor / fit.count**0.5, LEAST_OWN_SHARE * unit) * float(sizes.min()),
    )
    model.require_visible()
    average = averaged(model)
    if unknown is not None and not sources.stated:
        _require_own_error(sources.name, average.typical_sizes[0] * unknown.size.min(), model.floor)

    components = average.components()
    if isinstance(unknown, LearnedLikelihood):
        excess = _excess_over_white(unknown, model, average, fit)
        components = [_widened_by_each(part, excess) for part in components]
    names = [source.name for source, _ in unsized_shared]
    if unknown is not None:
        names.insert(0, unknown.name)
    notes = [_size_note(name, average.sizes[:, k], average.probabilities) for k, name in enumerate(names)]
    if unknown is None:
        notes += _tested(sources, average, fit)

    further: dict[str, FurtherErrors] = {
        name: NoiseAndRounding(average.sizes[:, k], average.probabilities, 0.0) for k, name in enumerate(names)
    }
    own_sizes = np.zeros(len(average.sizes)) if unknown is None else average.sizes[:, 0] / unit
    own = NoiseAndRounding(own_sizes, average.probabilities, 0.0)
    return Found(LearnedErrors(unit, _mixture_of_pieces(components), own, notes), further)


def _require_own_error(name: str, own_size: float, floor: float) -> None:
    if own_size < AT_FLOOR * floor:
        raise NoiseModelError(
            f"The shared errors of {name} explain the readings exactly, so nothing shows the size of each "
            "reading's own error. State it, or add the instrument's resolution with Rounded(step=...)."
        )


def _same_counts(readings: Floats) -> Floats:
    _, which, counts = np.unique(readings, return_inverse=True, return_counts=True)
    return counts[which].astype(float)


def _mixture_of_pieces(components: list[Components]) -> StudentMixture:
    """Sizes are merged within each piece, as merging the pieces would make their shape normal again."""
    log_total = np.logaddexp.reduce([part.log_total for part in components])
    kept = [part for part in components if part.log_total > log_total + np.log(NEGLIGIBLE)]
    merged = Components.joined([part.merged().with_total(part.log_total) for part in kept])
    return StudentMixture(merged.probabilities, merged.means, np.linalg.cholesky(merged.covariances), NORMAL_FREEDOM)


def _excess_over_white(
    unknown: LearnedLikelihood, model: MixedModel, average: Averaged, fit: Linearisation
) -> Components:
    """What each of the default's hypotheses adds to the covariance of u, for a drift, set-point errors or growth."""
    # Weights that jump from row to row would hide a drift, so each row counts as at least as large as those beside it.
    own = model.own_variance(average.typical_sizes)
    smooth = scipy.ndimage.maximum_filter1d(own, SMOOTHED_ROWS, mode="nearest")
    whitened = model.whitening(average.typical_sizes, smooth - own).applied(
        np.column_stack([model.basis, model.residuals])
    )
    basis, triangle = np.linalg.qr(whitened[:, :-1])
    residuals = whitened[:, -1] - basis @ (whitened[:, -1] @ basis)
    size = len(triangle)
    if not residuals.any():
        return Components(np.zeros(1), np.zeros((1, size)), np.zeros((1, size, size)), np.array([Cause.WHITE]))
    unit = float(np.sqrt(np.mean(residuals**2)))
    local = LocalFit(basis, residuals / unit)
    magnitudes = [kind.of(fit.fitted, fit.inputs) for kind in magnitudes_of(fit.fitted, fit.inputs, model.residuals)]
    assumed = continuous.Assumptions(unknown.stated.symmetric, unknown.stated.independent, set_points(model.basis), 0.0)
    found = continuous.averaged(local, magnitudes, assumed).components.merged()
    second_moments = found.covariances + found.means[:, :, None] * found.means[:, None, :]
    excess = replace(found, covariances=positive_part(second_moments - local.variance * np.eye(size)))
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


def _tested(sources: Sources, average: Averaged, fit: Linearisation) -> list[str]:
    """χ² at the best fit. Errors with heavier tails than normal ones would fail it too often, and are not tested."""
    if not all(part.is_normal or part.is_flat for part in sources.stated):
        return []
    best = average.solutions[int(average.probabilities.argmax())]
    tests = chi_square_test(float(best.chi_squares.min()), fit.count - fit.squares.rank)
    require_fit(tests, sources.name)
    return verdict(tests)
