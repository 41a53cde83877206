"""The one place where a measurement becomes a posterior.

The set and the density are each built in steps. A step deals with one kind of source, and hands on a measurement that
no longer has it. What is left at the end has exact inputs, and one likelihood for its rows. A closed form or a tuned
walk takes that if it can, and Markov chains stand behind them, so no choice of route decides what a user may ask.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import itemgetter
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InconsistentDataError, InputError, NoiseModelError
from tightfit.noise import Gaussian
from tightfit.noise.source import Source, total_likelihood
from tightfit.observations.magnitudes import reading_decades, require_workable_sizes
from tightfit.observations.repeats import require_repeatable
from tightfit.posteriors.best_fit import BestFit
from tightfit.posteriors.censored import CensoredLinearDensity, ClearDensity, LikeliestDensity, has_tails
from tightfit.posteriors.curves.linearised import straight_density
from tightfit.posteriors.curves.local_fits import MANY_PARAMETERS
from tightfit.posteriors.curves.posterior import CurveDensity
from tightfit.posteriors.curves.ridge import RidgeDensity
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.curves.tangent import TangentDensity
from tightfit.posteriors.density import FittedDensity, ParameterDensity
from tightfit.posteriors.derived import TrimmedDensity
from tightfit.posteriors.feasible.ball import BallSet
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.curve import CurveSet, ProjectedCurveSet
from tightfit.posteriors.feasible.grouped import GroupedSet
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.posteriors.feasible.polytope import ConsistencySet, LinearSet, OpenSet
from tightfit.posteriors.feasible.projection import ProjectedSet
from tightfit.posteriors.feasible.union import Case, UnionSet
from tightfit.posteriors.further import FurtherErrors
from tightfit.posteriors.inputs.sandwich import Sandwich
from tightfit.posteriors.learned import LearnedDensity, LongLearnedDensity, PulledDensity
from tightfit.posteriors.linear import BallDensity, LinearDensity, NormalDensity, UniformDensity
from tightfit.posteriors.measurement import Measurement, NoGuarantee
from tightfit.posteriors.outliers import MixtureDensity
from tightfit.posteriors.outputs import SeparateDensity, separate_outputs, with_correlation
from tightfit.posteriors.posterior import Posterior
from tightfit.posteriors.shared import (
    DensityWithDraws,
    SharedDensity,
    Split,
    splits,
    with_bounded_draws,
    with_draws,
    with_room_for,
)
from tightfit.solvers.trimming import beyond_gap, growth_by_chance

#: The most shared draws that are further parameters in a guarantee: of a linear model, and of a curve, where each is
#: one more direction to split. Past that, each row gets the sum of all its limits, which is valid but wider.
MAX_BOUNDED_DRAWS = 150
MAX_CURVE_DRAWS = 8
#: The most that are further parameters of a walk on a polytope, and of chains on a density.
MAX_WALKED_DRAWS = 60
MAX_CHAINED_DRAWS = 12
#: So many draws give the sizes that a fit has learned well enough to weight its rows.
SIZING_DRAWS = 4000
#: Linearising in the inputs can empty a set that is very small. Their errors are then widened by these factors in turn.
WIDENINGS = (1.0, 1.02, 1.1, 1.5)
#: The boxes of a curve that only stands in for a density just guide its draws, so they get this share of the budget.
STAND_IN_SHARE = 0.05
#: A curve was bent by some rows if it leaves the others this many times the residuals of their own fit.
BENT = 2.0


def posterior_of(measurement: Measurement) -> Posterior:
    """What the readings say about the parameters. Nothing is solved until it is asked for."""
    has_distribution = total_likelihood(measurement.sources).has_distribution
    return Posterior(set_of(measurement), _density if has_distribution else None, measurement)


def _require_workable_sources(measurement: Measurement) -> None:
    """Refuse errors that no route could answer for."""
    if all(source.shared for source in measurement.sources):
        raise InputError(
            "A shared error cannot be the only one. Add the error of each reading, as in "
            f"Learned() + {measurement.sources[0].name}."
        )
    for source in measurement.sources:
        if not (source.is_stated or source.shared or source.error.size.all()):
            rows = phrase(measurement.labels, np.flatnonzero(source.error.size == 0))
            raise InputError(
                f"{source.name} gives no error at all to {rows}, which the fit would then have to pass through. Choose "
                'the other rows with where=, or give the size a floor, as in times="max(x, 1)".'
            )
    draws = [
        (one.noise.id, label)
        for one in measurement.sources
        if one.shared and one.noise.id
        for label in one.shared.labels
    ]
    for (repeated, _), count in Counter(draws).most_common(1):
        if count > 1:
            raise InputError(
                f"The shared error with id={repeated!r} enters this fit twice, as when two columns come from one "
                "calibration. A fit takes it once: give it what was measured, and state the error's whole effect."
            )


def _require_workable(measurement: Measurement) -> None:
    """Refuse rows that no route could answer for."""
    _require_workable_sources(measurement)
    readings = measurement.readings
    if len(readings.censored) == len(readings.y) > 0:
        raise InputError("Every reading is censored, so nothing limits the model on their open side.")
    needed = 1
    if readings.is_linear:
        needed = 0 if len(readings.prior) else readings.size
    spare = max(len(readings.y) - needed, 0)
    if measurement.outliers > spare:
        raise InputError(
            f"outliers={measurement.outliers} would leave fewer rows than parameters. The most is {spare}."
        )
    if measurement.inputs is not None:
        return
    likelihood = measurement.likelihood.with_outliers(measurement.outliers)
    if readings.is_linear:
        require_workable_sizes(readings.X, readings.y, likelihood, readings.names, readings.parameters.bounds)
    else:
        reading_decades(readings.y, likelihood)
    require_repeatable(readings.model.inputs, readings.y, readings.y_rounding, likelihood, readings.labels)


def set_of(measurement: Measurement) -> ParameterSet:
    """The parameters that the limits of the errors allow."""
    _require_workable(measurement)
    if measurement.inputs is not None:
        return _set_with_input_errors(measurement)
    likelihood = measurement.likelihood
    readings = measurement.readings
    shared = [source for source in measurement.sources if source.is_further_parameter]
    draws = sum(source.shared.draws for source in shared if source.shared)
    if readings.model.cell_of_row is not None:
        return GroupedSet(measurement)
    if not readings.is_linear:
        can_be_bounded = likelihood.is_bounded and readings.parameters.is_boxed and not readings.model.why_not_enclosed
        if can_be_bounded and 0 < draws <= MAX_CURVE_DRAWS:
            return ProjectedCurveSet(measurement, partial(_with_shared_parameters, measurement, shared))
        return CurveSet(measurement)
    if (likelihood.is_bounded or not likelihood.has_distribution) and 0 < draws <= MAX_BOUNDED_DRAWS:
        whole = _linear_set(_with_shared_parameters(measurement, shared, None))
        return ProjectedSet(cast(LinearSet, whole), readings, measurement.outliers)
    return _linear_set(measurement)


def _with_shared_parameters(
    measurement: Measurement, shared: Sequence[Source], solution: LeastSquaresSolution | None
) -> Measurement:
    return with_bounded_draws(measurement, splits(BestFit.of(measurement, solution), shared))


def _linear_set(measurement: Measurement) -> ParameterSet:
    readings = measurement.readings
    likelihood = measurement.likelihood
    if likelihood.radius is not None:
        radius = likelihood.radius
        if readings.X_rounding is not None or readings.y_rounding is not None:
            radius += likelihood.largest_norm(readings.rounding_allowance(likelihood))
        return BallSet(readings, measurement.squares, radius, likelihood.weighting_error)
    record = readings.record(likelihood, measurement.outliers)
    uncensored = readings.uncensored if len(readings.censored) else slice(None)
    if likelihood.is_flat or record.two_sided[uncensored].all():
        if measurement.outliers:
            return OutlierSet(readings, record, measurement.outliers)
        return ConsistencySet(readings, record)
    # One-sided limits with outliers guarantee nothing that is worth a search, so only the prior's remain.
    return OpenSet.of_prior(readings) if measurement.outliers else OpenSet(readings, record)


def _set_with_input_errors(measurement: Measurement) -> ParameterSet:
    assert measurement.inputs is not None
    reason = ""
    has_limits = np.isfinite(measurement.likelihood.reach()).any()
    if has_limits and all(source.error.is_bounded for source in measurement.of_inputs):
        try:
            return measurement.inputs.guaranteed_set(measurement)
        except NoGuarantee as refusal:
            reason = str(refusal)
    if not all(source.error.has_distribution for source in measurement.sources):
        why = (
            f"There are no guaranteed limits, because {reason}."
            if reason
            else "Errors in an input need both their limits."
        )
        raise InputError(f"{why} For probable limits, give every error a distribution, such as Uniform.")
    # Errors with no bound leave only the prior limits.
    unbounded = replace(measurement.with_noise(Gaussian(sd=1.0)), outliers=0)
    return UnionSet([Case(set_of(unbounded), np.arange(len(measurement.y)))], reason)


def _density(posterior: Posterior) -> ParameterDensity:
    """Errors of the inputs are carried over to the readings, and then the shared errors are taken apart."""
    measurement = posterior.stated
    if measurement.readings.sides is not None:
        return _with_censored_readings(posterior)
    if measurement.inputs is not None:
        return _with_input_errors(posterior)
    if any(source.shared and source.is_stated for source in measurement.sources):
        # Across a large shared error few curves are straight. One that was searched for is tried without it, later.
        if measurement.parameters.fit is None:
            return _with_shared_errors(posterior)
        return _linearised_if_straight(posterior, _with_shared_errors)
    return _of_one_likelihood(posterior)


def _linearised_if_straight(posterior: Posterior, plan: Callable[[Posterior], ParameterDensity]) -> ParameterDensity:
    """What the plan makes of a curve's linearisation, if that serves, and otherwise of the model itself."""
    if not isinstance(posterior.set, CurveSet):
        return plan(posterior)
    return straight_density(replace(posterior, plan=plan), posterior.set, partial(_of_linear, plan)) or plan(posterior)


def _of_linear(plan: Callable[[Posterior], ParameterDensity], linear: Measurement) -> ParameterDensity:
    return plan(Posterior(_linear_set(linear), plan, linear))


def _stand_in(
    posterior: Posterior, measurement: Measurement, plan: Callable[[Posterior], ParameterDensity]
) -> Posterior:
    """The posterior of a simpler measurement. A curve's search goes on from what it has found."""
    if not measurement.readings.is_linear:
        guesses = posterior.best_fit.params[None]
        if isinstance(posterior.set, CurveSet):
            modes = posterior.stated.parameters.filled(posterior.set.solution.modes.points)
            guesses = np.concatenate([modes, posterior.set.guesses()])
        measurement = replace(measurement.with_parameters(guesses=guesses), budget=STAND_IN_SHARE * measurement.budget)
    return Posterior(set_of(measurement), plan, measurement)


def _with_censored_readings(posterior: Posterior) -> ParameterDensity:
    """Each is a tail in the likelihood if that is known. Otherwise the rows that are near their limits are left out."""
    measurement = posterior.stated
    if has_tails(measurement):
        density = cast(FittedDensity, _of_rows(posterior))
        return LikeliestDensity(density) if total_likelihood(measurement.sources).is_normal else density
    clear = posterior.clear_rows
    inner = _stand_in(posterior, clear.measurement, _density).density
    return ClearDensity(inner, clear.kept, clear.kept[:0], len(clear.filled))


def _with_input_errors(posterior: Posterior) -> ParameterDensity:
    """An ordinary fit at the adjusted inputs, whose readings also have the errors of those."""
    fit = posterior.best_fit
    assert fit.adjustment is not None
    sandwich = Sandwich(fit.adjustment)
    outliers = posterior.stated.outliers - len(fit.wild)
    for widening in WIDENINGS:
        ordinary = _stand_in(posterior, replace(sandwich.ordinary(widening), outliers=outliers), _density)
        if sandwich.is_minor or not _is_empty(ordinary.set):
            break
    density = sandwich.corrected(ordinary.density)
    return TrimmedDensity(density, fit.kept, fit.wild) if len(fit.wild) else density


def _is_empty(region: ParameterSet) -> bool:
    try:
        region.require_not_empty()
    except InconsistentDataError:
        return True
    return False


def _with_shared_errors(posterior: Posterior) -> ParameterDensity:
    """What the model follows of each moves the parameters. The rest is a parameter, or counts by its variance."""
    measurement = posterior.stated
    stated = [source for source in measurement.sources if source.shared and source.is_stated]
    errors = splits(posterior.best_fit, stated)
    moving = [error for error in errors if error.is_followed or error.is_split]
    left = [error for error in errors if not error.is_followed]
    simpler = with_room_for(measurement.without([error.source for error in errors if error.is_followed]), moving)

    if _can_be_parameters(simpler, left):
        simpler = with_draws(simpler, [(error, error.rest(error.factors), error.bulk) for error in left])
        whole = _of_one_shape(posterior, simpler, stated)
        inner: ParameterDensity = DensityWithDraws(whole, itemgetter(slice(measurement.readings.size)), errors=left)
    else:
        inner = _of_one_shape(posterior, simpler, stated)
    if not moving:
        return inner

    weighting = [source for source in simpler.sources if not source.stays_whole]
    if any(error.is_split for error in moving) and len(weighting) > 1 and not all(one.is_stated for one in weighting):
        # The weights of the rows, on which the moves depend, are known only now.
        moving = splits(posterior.best_fit, [error.source for error in moving], _sizer(inner))
    return SharedDensity(inner, steps=[error.step for error in moving], errors=moving, prior=measurement.readings.prior)


def _of_one_shape(posterior: Posterior, simpler: Measurement, shared: Sequence[Source]) -> ParameterDensity:
    """The density of `simpler`, which gives each shared error a shape, although the set may only limit each row."""
    shaped = _stand_in(posterior, simpler, _of_one_likelihood)
    shapeless = [source.name for source in shared if source.shared and source.shared.each_row]
    if shapeless and _is_empty(shaped.set):
        posterior.set.require_not_empty()
        raise NoiseModelError(
            "The readings keep their limits, but their errors do not run from row to row as one draw of "
            f"{shapeless[0]} would, so it gives no probability. Share a Bounded error for the guaranteed limits "
            "alone, or use Learned(bound=...), which learns the errors' shape.",
            p_value=0.0,
        )
    return shaped.density


def _can_be_parameters(measurement: Measurement, errors: Sequence[Split]) -> bool:
    """Whether the rest of these errors is best taken as parameters, which keeps the shape of the other errors."""
    others = [source for source in measurement.sources if all(source is not error.source for error in errors)]
    if not errors or not measurement.readings.is_linear:
        return False
    own = total_likelihood(others)
    if not own.is_stated or own.couples_rows or (own.is_normal and not measurement.outliers):
        return False
    # Limits are all the prior that a parameter has. That is exact for a uniform error, and does no harm to a rest.
    has_no_shape = all(error.is_split or error.error.each.is_flat for error in errors)
    return has_no_shape and sum(error.error.draws for error in errors) <= (
        MAX_WALKED_DRAWS if own.is_flat else MAX_CHAINED_DRAWS
    )


def _sizer(density: ParameterDensity) -> Callable[[Source], Source]:
    sampler = density.sampler(np.random.default_rng(0))
    return FurtherErrors(density, sampler, sampler.draw(SIZING_DRAWS).points, 0).sized


def _of_one_likelihood(posterior: Posterior) -> ParameterDensity:
    """With exact inputs, and no shared errors but those that count by their variances."""
    return _linearised_if_straight(posterior, _of_rows)


def _of_rows(posterior: Posterior) -> ParameterDensity:
    measurement = posterior.stated
    likelihood = measurement.likelihood
    if measurement.outliers and (likelihood.couples_rows or not likelihood.is_stated):
        return _without_wild_rows(posterior)
    if parts := separate_outputs(measurement):
        densities = [_of_linear(_of_rows, part) for part in parts]
        return with_correlation(SeparateDensity(measurement, posterior.set, densities))
    if isinstance(posterior.set, GroupedSet) and len(measurement.parameters.free) > MANY_PARAMETERS:
        return TangentDensity(measurement, posterior.set, partial(_of_linear, _of_rows))
    if isinstance(posterior.set, CurveSet):
        route = RidgeDensity if 0 < measurement.parameters.flat_share < 1 else CurveDensity
        curve = route(measurement, posterior.set)
        learns_shape = any(part.learns_shape for part in likelihood.by_output)
        return (learns_shape and _beside_wild_rows(posterior, curve)) or with_correlation(curve)
    return with_correlation(_linear_route(measurement)(measurement, posterior.set))


def _without_wild_rows(posterior: Posterior) -> ParameterDensity:
    """With no density for a row on its own, an outlier can only be told by standing out, or by breaking its limits."""
    wild = np.union1d(posterior.best_fit.wild, posterior.set.suspects())
    kept = np.delete(np.arange(len(posterior.stated.y)), wild)
    rest = _stand_in(posterior, posterior.stated.of_rows(kept), _of_one_likelihood)
    return TrimmedDensity(rest.density, kept, wild)


def _beside_wild_rows(posterior: Posterior, curve: CurveDensity) -> PulledDensity | None:
    """Rows that stand far out pull a curve further than its linearisation reaches, so the others are fitted afresh."""
    if posterior.stated.parameters.fit is not None:
        return None
    return _beside_wild_inputs(posterior) or _beside_wild_readings(posterior, curve.learned.wild)


def _refitted_without(posterior: Posterior, wild: Ints) -> tuple[Posterior, Floats, Floats]:
    """The posterior of the other rows, the fits with and without the wild ones, and each fit's misfit to the others."""
    kept = np.delete(np.arange(len(posterior.stated.y)), wild)
    rest = _stand_in(posterior, posterior.stated.of_rows(kept), _of_one_likelihood)
    fits = np.array([posterior.best_fit.params, rest.best_fit.params])
    return rest, fits, np.linalg.norm(rest.stated.residuals(fits), axis=1)


def _beside_wild_inputs(posterior: Posterior) -> PulledDensity | None:
    """A curve may bend to pass through a row whose input is a marker, which then stands out among the inputs alone."""
    measurement = posterior.stated
    wild = reduce(np.union1d, map(beyond_gap, measurement.readings.model.inputs.T), np.empty(0, int))
    is_tame = ~np.isin(np.arange(len(measurement.y)), wild)
    freedom = min(is_tame[rows].sum() for rows in measurement.likelihood.blocks) - len(measurement.parameters.free)
    if not len(wild) or freedom < 1:
        return None
    rest, fits, (with_all, without) = _refitted_without(posterior, wild)
    is_bent = with_all > max(BENT, growth_by_chance(len(wild), freedom)) * without
    # A far standard bends a curve too if its error is larger, but the others then nearly predict its reading.
    misses = np.abs(measurement.y - measurement.readings.model.values(fits[1])) * ~is_tame
    if not is_bent or all(misses[rows].max() < measurement.y[rows].std() for rows in measurement.likelihood.blocks):
        return None
    return PulledDensity.of(rest.density, measurement, wild, *fits)


def _beside_wild_readings(posterior: Posterior, found: Ints) -> PulledDensity | None:
    """Those `found` by their residuals, and markers such as 999 that the curve has bent to pass through."""
    markers = [rows.start + beyond_gap(posterior.stated.y[rows]) for rows in posterior.stated.likelihood.blocks]
    wild = reduce(np.union1d, markers, found)
    if not len(wild):
        return None
    rest, fits, (with_all, without) = _refitted_without(posterior, wild)
    if not len(found) and with_all < BENT * without:
        return None
    return PulledDensity.of(rest.density, posterior.stated, wild, *fits)


def _linear_route(measurement: Measurement) -> type[LinearDensity]:
    likelihood = measurement.likelihood
    if measurement.readings.sides is not None:
        return CensoredLinearDensity
    if likelihood.learns_shape:
        return LearnedDensity if measurement.readings.dropped is None else LongLearnedDensity
    if measurement.outliers:
        return MixtureDensity
    if likelihood.radius is not None:
        return BallDensity
    if likelihood.is_flat:
        return UniformDensity
    return NormalDensity if likelihood.is_normal else LinearDensity
