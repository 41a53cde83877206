"""The density of a linear model whose errors are learned from the data, or count by their variances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.errors import as_mixture
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood, LearnedLikelihood
from tightfit.likelihoods.learned.totals import long_average
from tightfit.likelihoods.learned.words import found_structures
from tightfit.posteriors.annealing import annealed, facets_in_frame, generous
from tightfit.posteriors.curves.profiles import holding
from tightfit.posteriors.density import ParameterDensity, nothing_to_draw, wild_row_notes
from tightfit.posteriors.derived import DerivedDensity
from tightfit.posteriors.linear import LinearDensity
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Sampler
from tightfit.sampling.mixture_draws import MixtureDraws
from tightfit.sampling.proposals import within
from tightfit.sampling.spherical import Elliptical, Normal, Student
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.squares import Squares

#: Under this risk, draws cost too much, and one Student distribution that holds the mixture stands in for it.
ENVELOPE_RISK = 5e-4

#: Draws are made by rejection if the prior limits keep this share of some trial ones. Otherwise chains are quicker.
LEAST_KEPT = 0.02
TRIAL_DRAWS = 4000

#: A curve's limits hold these multiples of the pull of its wild rows, where it fits no worse than a straight one would.
PULLS = np.array([1.0, 1.01, 2.0])


@dataclass(frozen=True)
class Steps:
    """The parameters are those of least `squares`, plus a step in its frame that is `unit` times the `mixture`."""

    squares: Squares
    unit: float
    mixture: StudentMixture

    def frame(self, center: Floats, root: Floats) -> tuple[Floats, Floats]:
        """A centre and a root of the mixture, as those of the parameters."""
        to_parameters = self.squares.root * self.unit
        return self.squares.center + to_parameters @ center, to_parameters @ root

    def standardising_rows(self) -> Floats:
        """The rows that take a change of the parameters to the mixture's standard coordinates."""
        return np.linalg.solve(self.mixture.typical[1], self.squares.compressed[0]) / self.unit


class LearnedDensity(LinearDensity):
    """A mixture of Student distributions, within the prior limits.

    A bound does not enter the density: the learned shape already rests on the extreme residuals, and
    counting them twice would make the limits too tight. It only cuts the result down to the set.
    """

    @property
    def averaged(self) -> AveragedLikelihood:
        """The likelihood, once it has learned from the residuals."""
        if not self.squares.rank:
            raise nothing_to_draw()
        return cast(AveragedLikelihood, self.learned)

    @cached_property
    def steps(self) -> Steps:
        """The posterior that there would be without prior limits."""
        errors = self.averaged.errors
        return Steps(self.squares, errors.unit, errors.mixture)

    @property
    def is_log_concave(self) -> bool:
        return False

    @property
    def elliptical(self) -> Elliptical | None:
        if len(self.readings.prior) or not self.averaged.errors.is_normal:
            return None
        mixture = self.steps.mixture
        return Elliptical(*self.steps.frame(mixture.centers[0], mixture.roots[0]), Normal())

    def for_risk(self, risk: float) -> ParameterDensity:
        if risk >= ENVELOPE_RISK or len(self.readings.prior) or self.elliptical is not None:
            return self
        mixture = self.steps.mixture
        return _Enveloped(self, Elliptical(*self.steps.frame(*mixture.envelope(risk)), Student(mixture.freedom)))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        standard = self.steps.mixture.standard
        frame = self.steps.frame(*self.steps.mixture.typical)
        prior = self.readings.prior
        if not len(prior):
            return MixtureDraws(standard, frame, rng)

        # Rejection serves if the readings determine every parameter, and no prior limit is an equality.
        if self.squares.rank == self.readings.size and (prior.low < prior.high).all():
            facets = facets_in_frame(prior, *frame)
            share = float(within(facets, standard.draws(TRIAL_DRAWS, rng)).mean())
            if share >= LEAST_KEPT:
                return MixtureDraws(standard, frame, rng, facets, share)

        rows = self.steps.standardising_rows()
        at_origin = rows @ frame[0]
        start = generous(rows, at_origin, 1.0, prior)
        return annealed(rows, at_origin, lambda residuals: standard.log_density(-residuals), prior, start, rng)


@dataclass(frozen=True)
class _Enveloped(DerivedDensity):
    """A mixture, with one Student distribution that holds it at some risk."""

    envelope: Elliptical

    @property
    def elliptical(self) -> Elliptical:
        return self.envelope


@dataclass(frozen=True)
class PulledDensity(DerivedDensity):
    """That of a curve without its wild rows, whose limits also hold the parameters that they have `pulled` it to."""

    pulled: Floats
    remarks: list[str]

    @classmethod
    def of(cls, rest: ParameterDensity, whole: Measurement, wild: Ints, with_all: Floats, without: Floats) -> Self:
        """The pull may be the mean of lopsided errors, so as for a linear model, the limits go on beyond it."""
        beyond = without + np.outer(PULLS, with_all - without)
        misfits = np.linalg.norm(np.delete(whole.residuals(beyond), wild, axis=1), axis=1)
        is_near = whole.parameters.prior.hold(beyond) & (misfits <= (2 * PULLS - 1) * misfits[0])
        return cls(rest, np.vstack([with_all, beyond[is_near]]), wild_row_notes(whole.labels, wild))

    def widened(self, box: Floats, params: Floats, risk: float) -> Floats:
        return holding(self.inner.widened(box, params, risk), self.pulled)

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        return np.vstack([self.inner.far_fits(sampler, points, risk), self.pulled])

    def notes(self) -> list[str]:
        return [*self.inner.notes(), *self.remarks]


class LongLearnedDensity(LearnedDensity):
    """For a long record, of which totals give the limits, and a random sample gives the errors of further readings.

    Where a grid matters, totals would mislead. The sample alone is then used, and its limits are valid but wider.
    """

    @cached_property
    def _sample(self) -> LearnedDensity:
        dropped = self.readings.dropped
        assert dropped is not None
        sample = self.measurement.of_rows(dropped.witnesses)
        return LearnedDensity(replace(sample, readings=replace(sample.readings, dropped=None)), self.set)

    @cached_property
    def learned(self) -> Likelihood:
        return self._sample.learned

    @cached_property
    def _from_totals(self) -> tuple[Steps, list[str]]:
        dropped = self.readings.dropped
        assert dropped is not None
        assert dropped.totals is not None
        squares = self.squares
        independent = cast(LearnedLikelihood, self.likelihood).stated.independent
        unit = squares.length / dropped.count**0.5
        components = long_average(dropped.totals, squares.center, squares.root, unit, independent=independent)
        learned = (
            f"Learned from the data: the errors have a standard deviation of about {unit:.4g}, and are taken to have "
            "zero mean. The record was too long to keep, so their shape is not used."
        )
        steps = Steps(squares, unit, as_mixture(components, dropped.count - squares.rank))
        return steps, [learned, *found_structures(components, independent)]

    @cached_property
    def steps(self) -> Steps:
        if self.averaged.errors.has_scatter:
            return self._from_totals[0]
        if self._sample.squares.rank < self.squares.rank:
            raise InputError(
                "The readings show little but their rounding, and a sample of this long record does not determine "
                "every parameter. State the rounding with Rounded(step=...), or load the record into memory."
            )
        return self._sample.steps

    def notes(self) -> list[str]:
        if self.averaged.errors.has_scatter:
            return self._from_totals[1]
        return [*self._sample.notes(), f"The limits rest on {len(self._sample.readings.y):,} rows, drawn at random."]
