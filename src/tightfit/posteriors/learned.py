"""The posterior of a linear model whose errors are learned from the data."""

import copy
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.errors import LearnedErrors
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood
from tightfit.posteriors.annealing import annealed, facets_in_frame, generous
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical, Student
from tightfit.sampling.student_mixture import MixtureDraws, within

#: Under this risk, draws cost too much, and one Student distribution that holds the mixture stands in for it.
ENVELOPE_RISK = 5e-4

#: Draws are made by rejection if the prior limits keep this share of some trial ones. Otherwise chains are quicker.
LEAST_KEPT = 0.02
TRIAL_DRAWS = 4000


class LearnedPosterior(LinearPosterior):
    """A mixture of Student distributions, within the prior limits.

    A bound does not enter the density: the learned shape already rests on the extreme residuals, and
    counting them twice would make the limits too tight. It only cuts the result down to the set.
    """

    _envelope: Elliptical | None = None

    @cached_property
    def errors(self) -> LearnedErrors:
        """What the residuals teach."""
        if not self.squares.rank:
            raise nothing_to_draw()
        return cast(AveragedLikelihood, self.learned).errors

    def _frame(self, center: Floats, root: Floats) -> tuple[Floats, Floats]:
        """A centre and a root of the step from least squares, as those of the parameters."""
        to_parameters = self.squares.root * self.errors.unit
        return self.squares.center + to_parameters @ center, to_parameters @ root

    def for_risk(self, risk: float) -> Self:
        if risk >= ENVELOPE_RISK or len(self.readings.prior):
            return self
        mixture = self.errors.mixture
        enveloped = copy.copy(self)
        vars(enveloped)["_envelope"] = Elliptical(*self._frame(*mixture.envelope(risk)), Student(mixture.freedom))
        return enveloped

    @property
    def elliptical(self) -> Elliptical | None:
        return self._envelope

    def sampler(self, rng: np.random.Generator) -> Sampler:
        mixture = self.errors.mixture
        standard = mixture.standard
        frame = self._frame(*mixture.typical)
        prior = self.readings.prior
        if not len(prior):
            return MixtureDraws(standard, frame, rng)

        # Rejection serves if the readings determine every parameter, and no prior limit is an equality.
        if self.squares.rank == self.readings.size and (prior.low < prior.high).all():
            facets = facets_in_frame(prior, *frame)
            share = float(within(facets, standard.draws(TRIAL_DRAWS, rng)).mean())
            if share >= LEAST_KEPT:
                return MixtureDraws(standard, frame, rng, facets, share)

        # These rows take the parameters to the standard coordinates, less their value at the origin.
        rows = np.linalg.solve(mixture.typical[1], self.squares.compressed[0]) / self.errors.unit
        at_origin = rows @ frame[0]
        start = generous(rows, at_origin, 1.0, prior)
        return annealed(rows, at_origin, lambda residuals: standard.log_density(-residuals), prior, start, rng)

    def within_set(self, params: Floats) -> Floats:
        return params if self.polytope is None else self.polytope.retracted(params)
