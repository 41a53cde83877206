"""The likelihood of such a sum. Like the default's, it is a mixture for the step from the least-squares fit."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tightfit._utils.arrays import Floats, robust_sd
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood, Linearisation, OverDraws
from tightfit.likelihoods.combined.averages import Sources, learn_sum
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.learned.likelihood import AveragedLikelihood, LearnedLikelihood
from tightfit.likelihoods.prediction import predicted_draws
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.sums import summed_limits
from tightfit.likelihoods.whitening import Whitening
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
        self._sources_by_kind = Sources(name, stated, unknown, shared)
        parts: list[Likelihood] = [*stated, *shared] if unknown is None else [*stated, unknown, *shared]
        limits = summed_limits([(part.low, part.high) for part in parts])
        center = np.sum([part.center for part in parts], axis=0)
        super().__init__(name, len(center), limits=limits, center=center, size=self._weighting(len(center)))
        self.has_rounding = any(part.has_rounding for part in stated)

    def _weighting(self, count: int) -> Floats:
        """The sizes that weight the first fit, before anything is learned."""
        sources = self._sources_by_kind
        if sources.unknown is not None and not sources.other_stated:
            return sources.unknown.size
        if not sources.stated:
            return np.ones(count)
        stated = np.hypot.reduce([part.size for part in sources.stated], axis=0)
        if sources.unknown is None and stated.all():
            return stated
        # What is added to the stated errors makes the rows more alike.
        return np.hypot(stated, np.median(stated) or stated.max() or 1.0)

    def with_outliers(self, outliers: int) -> Likelihood:
        self._require_own_errors()
        return self

    def _require_own_errors(self) -> None:
        sources = self._sources_by_kind
        if sources.unknown is None and not sources.stated:
            sources.shared[0].with_outliers(0)
        for part in sources.stated:
            if not np.isfinite(part.sd).all():
                raise InputError(f"In this sum, {part.name} must have a finite variance.")

    def learned(self, fit: Linearisation) -> "LearnedSum":
        sources = self._sources_by_kind
        if sources.unknown is not None or not all(source.is_stated for source in sources.shared):
            require_spare_rows(fit.count, fit.squares.rank)
        return LearnedSum(self, fit, sources)


class LearnedSum(AveragedLikelihood):
    """The same, once it has met the residuals. Its `new_errors` are those of the unknown independent part alone."""

    def __init__(self, unlearned: CombinedLikelihood, fit: Linearisation, sources: Sources) -> None:
        basis = fit.basis
        found = learn_sum(sources, fit, basis, unlearned.size)
        super().__init__(unlearned, fit, basis, found.errors)
        self._shared_errors = found.shared_errors
        self._sources_by_kind = sources
        self._weighting = unlearned.size
        unknown = sources.unknown
        if isinstance(unknown, LearnedLikelihood):
            self.repeats_are_independent = unknown.stated.independent and bool(
                sources.stated or self.errors.has_scatter
            )

    def new_shared_errors(self, name: str, count: int, rng: np.random.Generator) -> Floats:
        if name not in self._shared_errors:
            return super().new_shared_errors(name, count, rng)
        return self._shared_errors[name].draws(count, rng)

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], over_draws: OverDraws, rng: np.random.Generator
    ) -> dict[str, Floats]:
        sources = self._sources_by_kind
        variance = np.sum([np.zeros(self.count), *(part.sd**2 for part in sources.stated)], axis=0)
        if sources.unknown is not None:
            variance += (sources.unknown.size * robust_sd(self.new_errors(SIZE_DRAWS, rng, over_draws))) ** 2
        sized = [(source, self._standard_sd(source, rng)) for source in sources.shared]
        whitening = Whitening(np.sqrt(variance), [(source, sd * source.factors) for source, sd in sized])

        def over_whitened(function: Callable[[Floats], Floats]) -> Floats:
            return over_draws(lambda residuals: function(whitening.applied((residuals * self._weighting).T).T))

        return predicted_draws(wanted, sized, whitening.applied, over_whitened, rng)

    def _standard_sd(self, source: SharedLikelihood, rng: np.random.Generator) -> float:
        if source.is_stated:
            return source.distribution.standard_sd
        return robust_sd(self.new_shared_errors(source.name, SIZE_DRAWS, rng))

    def notes(self) -> list[str]:
        return self.errors.notes
