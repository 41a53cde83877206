"""All that the readings say about the parameters: a set, a density on it, and the errors that they come from."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tightfit._utils.arrays import FEW_ROUNDINGS, Floats, Ints, column_means
from tightfit._utils.checks import listed
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.noise.source import Source
from tightfit.posteriors.best_fit import BestFit
from tightfit.posteriors.censored import ClearRows, has_tails
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.sensitivity import bound_notes
from tightfit.sampling.draws import Sampler

#: How many of the draws nearest to the mean are tried, in search of one that is in the set.
NEAREST_DRAWS = 100
#: A limit is well beyond the draws if it is this share of their box's width outside it. So many draws give that box.
WELL_BEYOND = 0.1
BOX_DRAWS = 8000


@dataclass(frozen=True)
class UnseenLimits:
    """The lower and upper `limits` of the parameters that the draws do not show, which are NaN where they do."""

    limits: Floats = field(default_factory=partial(np.empty, (2, 0)))
    names: Sequence[str] = ()

    @property
    def reason(self) -> str:
        """Why the draws cannot stand for the limits, as a sentence. It is empty if they can."""
        if not self.names:
            return ""
        return (
            f"The readings allow values of {listed(self.names)} far beyond the posterior's draws, and the limits are "
            "widened to hold them, so no mean, covariance, standard uncertainty or sample would agree with the limits."
        )

    def require_none(self) -> None:
        """Refuse a question that only the draws would answer, if there are such limits."""
        if self.names:
            raise InputError(
                f"{self.reason} Use the limits of table() and predict(). Or add readings, drop a parameter, or give "
                'finite bounds with prior="uniform". If the summary names rows that are far out, state outliers.'
            )


@dataclass(frozen=True, eq=False)
class Posterior:
    """A record, which `planner.posterior_of` fills in.

    Attributes:
        set: the parameters that agree with the readings. It gives the guaranteed limits.
        plan: makes the `density` when it is first needed. None if the errors have no distribution.
        measurement: what was stated, unless this posterior is put together from others. It may have more parameters
            than the set, which are integrated out, as a plant's initial values are.
    """

    set: ParameterSet
    plan: Callable[["Posterior"], ParameterDensity] | None
    measurement: Measurement | None = None

    @property
    def has_distribution(self) -> bool:
        """Without one there is only the worst case."""
        return self.plan is not None

    @cached_property
    def density(self) -> ParameterDensity:
        """The distribution of the parameters, which gives the probable limits."""
        if self.plan is None:
            raise InputError(
                "Bounded errors have no distribution, so there is no probability. Use worst_case(), or Uniform."
            )
        return self.plan(self)

    @property
    def stated(self) -> Measurement:
        """The `measurement`, for a question that needs one."""
        if self.measurement is None:
            raise InputError("This model has no least-squares fit.")
        return self.measurement

    @cached_property
    def best_fit(self) -> BestFit:
        """Least squares, without the rows that stand out."""
        fit = BestFit.of(self.stated, self.set.solution if isinstance(self.set, CurveSet) else None)
        return replace(fit, wild=np.union1d(fit.wild, self.censored_rows))

    @cached_property
    def censored_rows(self) -> Ints:
        """Those that do not count as ordinary readings: the censored, and any that are left out beside them."""
        measurement = self.measurement
        if measurement is None or measurement.readings.sides is None:
            return np.empty(0, int)
        if not self.has_distribution or has_tails(measurement):
            return measurement.readings.censored
        return np.delete(np.arange(len(measurement.y)), np.setdiff1d(self.clear_rows.kept, self.clear_rows.filled))

    @cached_property
    def clear_rows(self) -> ClearRows:
        """What the density rests on, if the chance of a censored reading is not known."""
        return ClearRows.of(self.stated)

    @property
    def sources(self) -> Sequence[Source]:
        """Every error, as it shows in the readings."""
        return self.stated.sources if self.stated.inputs is None else self.best_fit.sources

    def with_density(self, density: ParameterDensity) -> Self:
        """The same set, with another density."""
        return replace(self, plan=given(density))

    def for_risk(self, risk: float, *, box: bool = False) -> Self:
        """With the density that suits this risk, and if so asked, a `box` on the parameters themselves."""
        density = self.density.for_risk(risk)
        density = density.for_box() if box else density
        return self if density is self.density else self.with_density(density)

    def repeating(self, names: Collection[str]) -> Self:
        """The posterior for later readings that have the very draws which these shared errors had in the fit."""
        sources = [replace(source, is_repeated=source.name in names) for source in self.stated.sources]
        return replace(self, measurement=replace(self.stated, sources=tuple(sources)))

    def within_set(self, params: Floats) -> Floats:
        """The parameters, or each row of them, moved into the set if the density reaches beyond it."""
        return self.set.clipped(params) if self.density.stays_in_set else self.set.retracted(params)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        """The parameters at the density's points, all within the set."""
        return self.within_set(sampler.parameters(self.density.exact_points(sampler, points)))

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        """Parameters that agree with every reading: typical ones, or else the draw nearest to the mean."""
        typical = self.within_set(self.density.typical(sampler, points))
        if self.density.is_log_concave or self.set.contains(typical):
            return typical
        nearest = np.argsort(((points - column_means(points)) ** 2).sum(axis=1))[:NEAREST_DRAWS]
        candidates = sampler.parameters(points[nearest])
        inside = self.set.contains(candidates)
        return candidates[np.argmax(inside)] if np.any(inside) or self.density.stays_in_set else typical

    def beyond_draws(self, sampler: Sampler, points: Floats, risk: float) -> UnseenLimits:
        """The joint limits at this risk that lie well beyond these draws, as some of a curve's may."""
        size = len(sampler.origin)
        if self.measurement is None or self.measurement.readings.is_linear:
            return UnseenLimits()
        points = points[:: 1 + len(points) // BOX_DRAWS]
        box = np.quantile(sampler.parameters(points), [risk / 2 / size, 1 - risk / 2 / size], axis=0)
        # What lies past the prior bounds is never part of the limits.
        widened = self.set.clipped(self.density.widened(box, self.density.typical(sampler, points), risk))
        box = self.set.clipped(box)
        is_unseen = np.abs(widened - box) > WELL_BEYOND * (box[1] - box[0]) + FEW_ROUNDINGS * np.abs(box)
        names = [self.measurement.parameters.names[j] for j in np.flatnonzero(is_unseen.any(axis=0))]
        return UnseenLimits(np.where(is_unseen, widened, np.nan), names)

    def classical(self) -> tuple[Floats, Floats, int]:
        """For comparison: the least-squares fit, a root of its usual covariance, and its degrees of freedom."""
        measurement = self.stated
        if measurement.readings.sides is not None:
            raise InputError("Least squares cannot use censored readings.")
        if measurement.inputs is None and isinstance(self.set, CurveSet):
            return self.set.solution.classical()
        if measurement.inputs is None and measurement.readings.is_linear:
            return measurement.squares.classical(measurement.readings.count)
        return self.density.classical()

    def suspects(self) -> Ints:
        """The rows that are probably outliers."""
        if self.measurement is None or not self.measurement.outliers:
            return np.empty(0, int)
        return self.density.suspects() if self.has_distribution else self.set.suspects()

    def notes(self) -> list[str]:
        """Sentences for a summary: what was assumed, checked or learned."""
        return list(self._notes)

    @cached_property
    def _notes(self) -> list[str]:
        measurement = self.measurement
        if measurement is None:
            return self.set.notes()
        notes = []
        if measurement.inputs is not None:
            listed = "; ".join(dict.fromkeys(source.name for source in measurement.of_inputs))
            notes.append(
                f"The fit allows for errors in its inputs ({listed}). The inputs of any new rows are taken as exact."
            )
        if self.has_distribution:
            notes += self.density.notes()
        else:
            notes.append("The errors have limits but no distribution, so all the limits are the guaranteed ones.")
        notes += [note for source in measurement.of_readings if source.shared for note in source.shared.notes()]
        if len(censored := measurement.readings.censored):
            notes.append(f"Censored, and so taken as known on one side only: {phrase(measurement.labels, censored)}.")
        if measurement.outliers:
            suspects = self.suspects()
            found = (
                f"The suspects are {phrase(measurement.labels, suspects)}." if len(suspects) else "No row stands out."
            )
            notes.append(f"Up to {measurement.outliers} of the rows may be wrong by any amount. {found}")
        if measurement.likelihood.is_bounded:
            notes += bound_notes(self.set)
        return [*notes, *self.set.notes()]


def given(density: ParameterDensity) -> Callable[[Posterior], ParameterDensity]:
    """The plan for a density that has been made already."""
    return partial(_first, density)


def _first(density: ParameterDensity, _: Posterior) -> ParameterDensity:
    return density
