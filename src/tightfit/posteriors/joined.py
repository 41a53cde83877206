"""A model, its readings and a likelihood, joined: what is the same for linear and nonlinear models."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.likelihoods.goodness import FitResiduals, FitTest, draws_to_test, require_fit, verdict
from tightfit.noise import Noise
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.sensitivity import bound_notes
from tightfit.sampling.draws import Sampler

#: Of a longer record, a random sample of this many rows is tested.
MAX_TESTED_ROWS = 20_000
#: Residuals are made in blocks of this many numbers, which stay in the cache.
RESIDUAL_BLOCK = 2**16


class JoinedPosterior(Posterior):
    """The posterior for the errors that `noise` states, with up to `outliers` wrong rows among those of `labels`."""

    def __init__(self, noise: Noise, labels: Any, outliers: int = 0) -> None:
        self.noise = noise
        self.labels = labels
        self.outliers = outliers
        self.likelihood = noise.likelihood(len(labels)).with_outliers(outliers)
        self.has_distribution = self.likelihood.has_distribution
        self._tests: list[FitTest] | None = None

    @abstractmethod
    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """The standardised residuals of some readings (across), for each row of `params`."""

    @abstractmethod
    def linearisation(self) -> Linearisation:
        """The least-squares fit, for the likelihood to learn from."""

    @abstractmethod
    def chi_square(self, params: Floats) -> tuple[float, int]:
        """The least sum of squared standardised residuals and its degrees of freedom. `params` are posterior draws."""

    @cached_property
    def learned(self) -> Likelihood:
        """The likelihood, once it has learned what was not stated."""
        if self.likelihood.is_stated:
            return self.likelihood
        return self.likelihood.learned(self.linearisation())

    def rows_to_test(self, params: Floats, rng: np.random.Generator) -> Ints:
        """Every row, or of a long record a sample that does not depend on the readings."""
        count = self.likelihood.count
        if count <= MAX_TESTED_ROWS or self.likelihood.couples_rows:
            return np.arange(count)
        return np.sort(rng.choice(count, MAX_TESTED_ROWS, replace=False))

    def tested(self, sampler: Sampler, rng: np.random.Generator, *, thinned: bool = False) -> Sampler:
        """The sampler, unless the residuals at its draws refute the noise model."""
        if self.likelihood.is_tested:
            self.require_fit(sampler.parameters(sampler.draw(1, thinned=thinned).points), rng)
        return sampler

    def require_fit(self, params: Floats, rng: np.random.Generator) -> None:
        """Raise NoiseModelError if the residuals at these posterior draws refute the noise model."""
        rows = self.rows_to_test(params[0], rng)
        if len(rows):
            params = draws_to_test(params, len(rows))
            residuals = FitResiduals(self.residuals(params, rows), rows, partial(self.chi_square, params))
            tests = self.likelihood.tests(residuals)
        else:
            tests = []
        require_fit(tests, self.likelihood.name)
        if self._tests is None:
            self._tests = tests

    def fit_tests(self) -> list[FitTest]:
        """The tests of the noise model, as they came out when the posterior was first drawn from."""
        if self._tests is None and self.likelihood.is_tested:
            self.sampler(np.random.default_rng(0))
        return self._tests or []

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        sources = self.likelihood.sources
        if len(sources) == 1:
            return self.source_errors(sources[0], params, rng)
        # Where the sources' shares differ from row to row, each counts with its largest.
        shares = [float((source.size / self.likelihood.size).max()) for source in sources]
        return shares @ np.array([self.source_errors(source, params, rng) for source in sources])

    def source_errors(self, source: Likelihood, params: Floats, rng: np.random.Generator) -> Floats:
        if source.is_stated:
            return super().source_errors(source, params, rng)
        if source.is_shared:
            return self.learned.new_shared_errors(source.name, len(params), rng)
        if not any(
            type(own) is type(source) and own.is_bounded == source.is_bounded for own in self.likelihood.sources
        ):
            raise InputError(
                f"{source.name} leaves the size of the errors to the fit, whose noise is {self.likelihood.name}. "
                "State the size, as in Gaussian(sd=...)."
            )
        return self.learned_errors(params, rng)

    def learned_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        """For each posterior draw, a further standardised error of the independent kind that the fit learned."""
        return self.learned.new_errors(len(params), rng, partial(self._over_draws, params))

    @property
    def repeats_are_independent(self) -> bool:
        return self.learned.repeats_are_independent

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self.learned.shared_draws(wanted, partial(self._over_draws, sampler.parameters(points)), rng)

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        return self.learned.relative_sizes(values, inputs)

    def _over_draws(self, params: Floats, function: Callable[[Floats], Floats]) -> Floats:
        blocks = slices(len(params), max(1, RESIDUAL_BLOCK // self.likelihood.count))
        return np.concatenate([function(self.residuals(params[block], self.fitted_rows)) for block in blocks])

    @property
    def fitted_rows(self) -> Rows:
        """The rows that the likelihood has learned from: all but any that were left out as outliers."""
        return ALL_ROWS

    def assumptions(self) -> list[str]:
        """What was assumed or learned about the errors, and how the residuals bear it out."""
        return [*self.learned.notes(), *verdict(self.fit_tests())]

    def notes(self) -> list[str]:
        notes = self.assumptions()
        if self.outliers:
            suspects = self.suspects()
            found = f"The suspects are {phrase(self.labels, suspects)}." if len(suspects) else "No row stands out."
            notes.append(f"Up to {self.outliers} of the rows may be wrong by any amount. {found}")
        if self.likelihood.is_bounded:
            notes += self._bound_notes
        return notes

    @cached_property
    def _bound_notes(self) -> list[str]:
        return bound_notes(self.set)


def require_spare_outliers(outliers: int, spare: int) -> None:
    """Refuse more outliers than there are rows to spare."""
    if outliers > max(spare, 0):
        raise InputError(f"outliers={outliers} would leave fewer rows than parameters. The most is {max(spare, 0)}.")
