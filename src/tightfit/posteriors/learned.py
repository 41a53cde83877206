"""The posterior of a linear model whose errors are learned from the data."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood
from tightfit.posteriors.annealing import annealed, facets_in_frame, generous
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, Student
from tightfit.sampling.student_mixture import MixtureDraws, StudentMixture, within
from tightfit.solvers.squares import Squares

#: Under this risk, draws cost too much, and one Student distribution that holds the mixture stands in for it.
ENVELOPE_RISK = 5e-4

#: Draws are made by rejection if the prior limits keep this share of some trial ones. Otherwise chains are quicker.
LEAST_KEPT = 0.02
TRIAL_DRAWS = 4000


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


class LearnedPosterior(LinearPosterior):
    """A mixture of Student distributions, within the prior limits.

    A bound does not enter the density: the learned shape already rests on the extreme residuals, and
    counting them twice would make the limits too tight. It only cuts the result down to the set.
    """

    _envelope: Elliptical | None = None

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

    def for_risk(self, risk: float) -> Self:
        if risk >= ENVELOPE_RISK or len(self.readings.prior):
            return self
        mixture = self.steps.mixture
        enveloped = copy.copy(self)
        vars(enveloped)["_envelope"] = Elliptical(*self.steps.frame(*mixture.envelope(risk)), Student(mixture.freedom))
        return enveloped

    @property
    def elliptical(self) -> Elliptical | None:
        return self._envelope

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

    def within_set(self, params: Floats) -> Floats:
        return params if self.polytope is None else self.polytope.retracted(params)
