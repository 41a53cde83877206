"""The likelihood of such a sum. Like the default's, it is a mixture for the step from the least-squares fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from tightfit._utils.arrays import Floats, robust_sd
from tightfit.likelihoods.base import ZERO_WIDTH_SHARE, Likelihood, Linearisation, OverDraws
from tightfit.likelihoods.combined.averages import Summands, learn_sum
from tightfit.likelihoods.covariance import Covariance
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood, LearnedLikelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.sums import summed_limits
from tightfit.solvers.squares import require_spare_rows

#: So many draws give the size of a learned error to about 1 %.
SIZE_DRAWS = 10_000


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
