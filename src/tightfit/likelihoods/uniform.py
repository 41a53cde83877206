"""Errors that are spread evenly between their limits, and the errors of rounding."""

from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from tightfit._kernels.likelihoods import by_count
from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, Rows
from tightfit.likelihoods.goodness import FitResiduals, FitTest
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.sampling.chains import HARD_EDGE_SLOPE


class UniformLikelihood(IndependentLikelihood):
    """The standardised errors are uniform on ±1."""

    is_flat = True
    is_log_concave = True
    standard_sd = 3**-0.5
    standard_limits = (-1.0, 1.0)

    def log_pdf(self, standardised: Floats) -> Floats:
        return -HARD_EDGE_SLOPE * (np.abs(standardised) - 1).clip(0)

    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return np.clip((standardised + 1) / 2, 0, 1)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        draws = rng.random(shape)  # these are the numbers of `uniform`, in two thirds of its time
        draws *= 2
        draws -= 1
        return draws

    def log_density(self, standardised: Floats) -> Floats:
        """Only the rows that break their limits count, so those that never can may be left out."""
        if not self._has_widths:
            raise InputError("An error of no width has no density. State that reading in constraints=, or widen it.")
        return by_count(np.ascontiguousarray(standardised), _log_choices(self.count, self.outliers), HARD_EDGE_SLOPE)

    @cached_property
    def _has_widths(self) -> bool:
        return bool(self.size.all())

    def _unexplained(self, standardised: Floats) -> Bools:
        return np.abs(standardised) >= 1

    def notes(self) -> list[str]:
        return [f"The errors are taken to be independent and uniform{self._exceptions()}."]


class RoundedLikelihood(UniformLikelihood):
    """A rounded reading is certain within half a step of the true value and impossible beyond.

    So the likelihood is flat on the set whatever the residuals look like, and there is no distribution to test.
    """

    is_tested = False
    is_deterministic = True
    has_rounding = True

    def rank_limits(self, standardised: Floats, rows: Rows = ALL_ROWS) -> tuple[Floats, Floats]:
        return (standardised > 1).astype(float), (standardised >= -1).astype(float)

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        return []

    def notes(self) -> list[str]:
        return [f"The only error is taken to be the rounding of each reading{self._exceptions()}."]


@lru_cache(maxsize=16)
def _log_choices(count: int, outliers: int) -> Floats:
    """The log of the number of ways to choose the outliers, by how many rows are known to be among them."""
    broken = np.arange(outliers + 1)[:, None]
    chosen = np.arange(outliers + 1)
    ways = (
        special.gammaln(count - broken + 1)
        - special.gammaln((chosen - broken).clip(0) + 1)
        - special.gammaln(count - chosen + 1)
    )
    return special.logsumexp(np.where(chosen >= broken, ways, -np.inf), axis=1)
