"""The default noise on a long record, of which only a random sample and some totals were kept."""

from dataclasses import replace
from functools import cached_property
from typing import cast

from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.errors import as_mixture
from tightfit.likelihoods.learned.likelihood import LearnedLikelihood
from tightfit.likelihoods.learned.long_record import long_average
from tightfit.likelihoods.learned.words import found_structures
from tightfit.posteriors.learned import LearnedPosterior, Steps


class LongLearnedPosterior(LearnedPosterior):
    """The totals give the limits, and the sample gives the errors of further readings.

    Where a grid matters, totals would mislead. The sample alone is then used, and its limits are valid but wider.
    """

    @cached_property
    def _sample(self) -> LearnedPosterior:
        dropped = self.readings.dropped
        assert dropped is not None
        rows = dropped.witnesses
        readings = replace(self.readings.of_rows(rows), dropped=None)
        return LearnedPosterior(readings, self.noise.of_rows(rows, len(self.readings.y)))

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

    def assumptions(self) -> list[str]:
        if self.averaged.errors.has_scatter:
            return self._from_totals[1]
        return [*super().assumptions(), f"The limits rest on {len(self._sample.labels):,} rows, drawn at random."]
