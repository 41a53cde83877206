"""The sum of independent errors whose distributions are all stated."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, Floats, private_rng
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, Rows
from tightfit.likelihoods.convolution import Convolution, Summand
from tightfit.likelihoods.gaussian import GaussianLikelihood
from tightfit.likelihoods.goodness import FitResiduals, FitTest, normal_scores_test, uniformity_test
from tightfit.likelihoods.independent import IndependentLikelihood


def summed_limits(limits: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The limits of a sum: the sums of the limits, rounded outward."""
    lows, highs = np.array(limits).transpose(1, 0, 2)
    rounding = len(limits) * EPS
    low = lows.sum(axis=0) - rounding * np.abs(lows).sum(axis=0)
    high = highs.sum(axis=0) + rounding * np.abs(highs).sum(axis=0)
    return low, high


def independent_sum(name: str, parts: Sequence[IndependentLikelihood]) -> IndependentLikelihood:
    """The likelihood of the sum. Normal parts add up to one, which keeps its closed forms if it is alone."""
    normal = [part for part in parts if part.is_normal]
    others = [part for part in parts if not part.is_normal]
    if len(normal) > 1:
        center = np.sum([part.center for part in normal], axis=0)
        size = np.hypot.reduce([part.size for part in normal], axis=0)
        limits = summed_limits([part.reach() for part in normal])
        normal = [GaussianLikelihood(name, len(size), limits=limits, center=center, size=size)]
    if len(normal) + len(others) == 1:
        return (normal + others)[0]
    return SumLikelihood(name, others + normal)


class SumLikelihood(IndependentLikelihood):
    """Its size is the sum of the parts' sizes, so that a sum of uniform errors is standardised to ±1."""

    def __init__(self, name: str, parts: Sequence[IndependentLikelihood]) -> None:
        size = np.sum([part.size for part in parts], axis=0)
        if not size.all():
            raise InputError("An error of no width has no density. State that reading in constraints=, or widen it.")
        center = np.sum([part.center for part in parts], axis=0)
        limits = summed_limits([(part.low, part.high) for part in parts])
        super().__init__(name, len(size), limits=limits, center=center, size=size)
        self.parts = tuple(parts)
        self.is_log_concave = all(part.is_log_concave for part in parts)
        self.is_multimodal = any(part.is_multimodal for part in parts)
        self.has_rounding = any(part.has_rounding for part in parts)

    @cached_property
    def _weights(self) -> Floats:
        return np.column_stack([part.size / self.size for part in self.parts])

    @cached_property
    def _convolution(self) -> Convolution:
        summands = [Summand(part.cdf, *part.standard_limits) for part in self.parts]
        return Convolution(summands, self._weights, self.is_log_concave)

    @cached_property
    def sd(self) -> Floats:
        return np.hypot.reduce([part.sd for part in self.parts], axis=0)

    def log_pdf(self, standardised: Floats) -> Floats:
        return self._convolution.log_pdf(standardised)

    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self._convolution.cdf(standardised, rows)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """The last axis runs over the readings."""
        weights = self._weights
        return np.sum([weights[:, k] * part.draw(shape, rng) for k, part in enumerate(self.parts)], axis=0)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        ranks = (
            self._ranks_before_rounding(residuals) if self.has_rounding else self.cdf(residuals.drawn, residuals.rows)
        )
        if self.outliers:
            return uniformity_test(ranks, self.outliers)
        return normal_scores_test(ranks) + uniformity_test(ranks)

    @cached_property
    def _rounding_and_rest(self) -> tuple[IndependentLikelihood, IndependentLikelihood]:
        rounding = max((part for part in self.parts if part.has_rounding), key=lambda part: part.size.max())
        return rounding, independent_sum(self.name, [part for part in self.parts if part is not rounding])

    def _ranks_before_rounding(self, residuals: FitResiduals) -> Floats:
        """Rounding errors need not look uniform, as steady readings show, so only the other errors are tested.

        A reading confines those to one step, within which a rank is drawn at random: the randomised quantile
        residuals of Dunn and Smyth (1996), J. Comput. Graph. Statist. 5, 236–244.
        """
        below, above = self.rank_limits(residuals.drawn, residuals.rows)
        return below + private_rng().random(below.shape) * (above - below)

    def rank_limits(self, standardised: Floats, rows: Rows = ALL_ROWS) -> tuple[Floats, Floats]:
        if not self.has_rounding:
            return super().rank_limits(standardised, rows)
        rounding, rest = self._rounding_and_rest
        errors = self.center[rows] + self.size[rows] * standardised
        below = rest.cdf(rest.standardise(errors - rounding.high[rows], rows), rows)
        above = rest.cdf(rest.standardise(errors - rounding.low[rows], rows), rows)
        return below, above

    def notes(self) -> list[str]:
        return [f"Each error is taken to be the sum of independent parts, {self.name}{self._exceptions()}."]
