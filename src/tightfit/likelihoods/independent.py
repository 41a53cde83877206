"""Independent errors with a stated distribution, and the same with outliers among them."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels.likelihoods import with_outliers
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, OverDraws, Rows
from tightfit.likelihoods.goodness import FitResiduals, FitTest, normal_scores_test, uniformity_test

#: A row is remarkable if a good record would hold one so far out less often than this, on each side.
REMARKABLE_CHANCE = 0.01
#: So many draws give a standard deviation to about 0.3 %.
SD_DRAWS = 100_000


class IndependentLikelihood(Likelihood, ABC):
    """Each error is center + size · z, for independent z. A new distribution defines the three abstract methods.

    An outlier may lie anywhere, with the density that a good row has at its peak: no cautious choice is higher.
    """

    is_tested = True

    @abstractmethod
    def log_pdf(self, standardised: Floats) -> Floats:
        """The log density of each standardised residual, less that at the peak."""

    @abstractmethod
    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """The distribution function at each standardised residual of these rows."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """An array of standardised errors."""

    def rank_limits(self, standardised: Floats, rows: Rows = ALL_ROWS) -> tuple[Floats, Floats]:
        """The chance of a lower reading than each, and of one that is no higher. Only rounding makes the two differ."""
        ranks = self.cdf(standardised, rows)
        return ranks, ranks

    @property
    def standard_limits(self) -> tuple[float, float]:
        """The least and the greatest standardised error."""
        row = int(self.size.argmax())
        return float(self.standardise(self.low)[row]), float(self.standardise(self.high)[row])

    @property
    def standard_sd(self) -> float:
        """The standard deviation of a standardised error: by default, that of many draws."""
        return float(self.draw((SD_DRAWS,), np.random.default_rng(0)).std())

    @cached_property
    def sd(self) -> Floats:  # type: ignore[override]
        return self.size * self.standard_sd

    def with_outliers(self, outliers: int) -> Self:
        mixed = copy.copy(self)
        mixed.outliers = outliers
        return mixed

    def log_density(self, standardised: Floats) -> Floats:
        logs = self.log_pdf(standardised)
        if self.outliers:
            return with_outliers(np.minimum(logs, 0.0), self.outliers)
        return logs.sum(axis=1)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        ranks = self.cdf(residuals.drawn, residuals.rows)
        if self.outliers or self.is_bounded:
            return uniformity_test(ranks, self.outliers)
        return normal_scores_test(ranks) + uniformity_test(ranks)

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        return self.draw((count,), rng)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return self.center + self.size * self.draw((count, self.count), rng)

    def suspects(self, standardised: Floats) -> Ints:
        share = self._unexplained(standardised).mean(axis=0)
        count = min(self.outliers, int((share > 0.5).sum()))
        return np.sort(np.argsort(-share, kind="stable")[:count])

    def _unexplained(self, standardised: Floats) -> Bools:
        ranks = self.cdf(standardised)
        return np.minimum(ranks, 1 - ranks) <= REMARKABLE_CHANCE / self.count

    def notes(self) -> list[str]:
        return [f"The errors are taken to be independent and {self.name}{self._exceptions()}."]

    def _exceptions(self) -> str:
        return f", but for up to {self.outliers} of them" if self.outliers else ""
