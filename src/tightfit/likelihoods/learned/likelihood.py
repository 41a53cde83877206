"""The likelihood of the default noise."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood, Linearisation, OverDraws
from tightfit.likelihoods.learned.continuous import Assumptions
from tightfit.likelihoods.learned.errors import LearnedErrors, learn
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.squares import require_spare_rows

#: Residuals are cut to this many times their size at the fit, so that their squares stay in range.
FARTHEST = 1e60


class LearnedLikelihood(Likelihood):
    """Errors about zero, of which the residuals of a fit teach the rest."""

    is_stated = False
    learns_shape = True

    def __init__(
        self,
        name: str,
        count: int,
        limits: tuple[Floats, Floats] | None,
        *,
        size: Floats | None = None,
        symmetric: bool,
        independent: bool,
        hidden_step: float | None,
    ) -> None:
        super().__init__(name, count, limits=limits, size=size)
        self.stated = Assumptions(symmetric, independent, self.size, hidden_step)

    def learned(self, fit: Linearisation) -> "AveragedLikelihood":
        require_spare_rows(fit.count, fit.squares.rank)
        basis = fit.basis
        averaged = AveragedLikelihood(self, fit, basis, learn(fit, basis, self.stated))
        averaged.repeats_are_independent = self.stated.independent and averaged.errors.has_scatter
        return averaged


class AveragedLikelihood(Likelihood):
    """The same, once they have been learned: the average over all that the errors may be."""

    is_stated = False
    learns_shape = True

    def __init__(self, unlearned: Likelihood, fit: Linearisation, basis: Floats, errors: LearnedErrors) -> None:
        super().__init__(unlearned.name, unlearned.count, limits=(unlearned.low, unlearned.high))
        self._basis = basis
        self._residuals = fit.residuals
        self.errors = errors
        self.wild = errors.wild

    def log_density(self, standardised: Floats) -> Floats:
        """The mixture's density of the step along the model's tangent plane, less a price for leaving that plane.

        For white Gaussian errors this is the exact likelihood of any model, with their size integrated out.
        """
        unit = self.errors.unit
        mixture = self.errors.mixture
        rows = len(self._basis)
        residuals = (standardised / unit).clip(-FARTHEST, FARTHEST)
        steps = -residuals @ self._basis

        # The unit is never less than a grid's step, so a fit that is exact on its grid still has room.
        at_fit = float(self._residuals @ self._residuals) / unit**2
        off_plane = np.einsum("ij,ij->i", residuals, residuals) - np.einsum("ij,ij->i", steps, steps)
        reference = max(at_fit, rows * self._median_variance)
        growths = np.maximum(1 + (off_plane - at_fit) / reference, 1 / rows)
        return mixture.log_density(steps / np.sqrt(growths)[:, None]) - rows / 2 * np.log(growths)

    @cached_property
    def _median_variance(self) -> float:
        """Of a step. The mean would follow the rare, very wide components, and let any curve pass for a fit."""
        mixture = self.errors.mixture
        variances = (mixture.roots**2).sum(axis=2).mean(axis=1)
        order = np.argsort(variances)
        return float(variances[order][np.searchsorted(np.cumsum(mixture.weights[order]), mixture.weights.sum() / 2)])

    def step_distribution(self) -> tuple[Floats, StudentMixture]:
        size = self._basis.shape[1]
        return self._basis, self.errors.mixture.mapped(np.zeros(size), self.errors.unit * np.eye(size))

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        return self.errors.relative_sizes(values, inputs)

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        return self.errors.unit * self.errors.further.draws(count, rng)

    def notes(self) -> list[str]:
        if not self.is_bounded:
            return self.errors.notes
        return [*self.errors.notes, "The guaranteed limits rest on the stated bound alone."]
