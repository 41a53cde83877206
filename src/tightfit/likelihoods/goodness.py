"""Tests of a stated distribution. If it is right, the residuals at a posterior draw are an independent sample of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints, quantile
from tightfit.errors import NoiseModelError

#: Under this p-value no probability is stated. A right model is refused this often by each test.
REFUSAL_LEVEL = 1e-3
#: Prior limits are hard knowledge, which readings are allowed to strain further before they are said to conflict.
PRIOR_REFUSAL_LEVEL = 1e-4
#: Under this p-value the summary calls the fit poor.
POOR_LEVEL = 0.05
#: Smaller p-values are only said to be smaller, as the approximations do not reach them.
SMALLEST_SHOWN = 1e-12
#: The residuals that one test looks at, over all its draws, if there are few enough rows for several draws.
TESTED_RESIDUALS = 2**13
#: Ranks are kept this far from 0 and 1, where their normal scores would be infinite.
RANK_MARGIN = 1e-16
#: With these two, Kolmogorov's limiting distribution serves for short records too (Stephens, 1970).
STEPHENS_OFFSET = 0.12
STEPHENS_TERM = 0.11
#: Too large a stated size lowers the mean rank of the residuals' sizes by about half the distance D, and skew by none.
SMALLER_SHARE = 0.25


@dataclass(frozen=True)
class FitResiduals:
    """What a fit offers to the tests.

    Attributes:
        drawn: standardised residuals, with a row for each of a few posterior draws.
        rows: the readings that they belong to.
        chi_square: gives the least sum of squares of all the standardised residuals, and its degrees of freedom.
    """

    drawn: Floats
    rows: Ints
    chi_square: Callable[[], tuple[float, int]]


@dataclass(frozen=True)
class FitTest:
    """The outcome of one test.

    Attributes:
        name: the name of the statistic.
        statistic: its value.
        p_value: the chance of a value so large, if the stated distribution is right.
        freedom: its degrees of freedom, if it has any.
        finds_smaller: the residuals depart from the distribution mainly by being smaller.
    """

    name: str
    statistic: float
    p_value: float
    freedom: int | None = None
    finds_smaller: bool = False

    def __str__(self) -> str:
        chance = f"p = {self.p_value:.2g}" if self.p_value >= SMALLEST_SHOWN else f"p < {SMALLEST_SHOWN:g}"
        if self.freedom is None:
            return f"{self.name} = {self.statistic:.2g} ({chance})"
        degrees = "degree" if self.freedom == 1 else "degrees"
        value = f"{self.statistic:.3g}" if self.statistic < 100 else f"{round(self.statistic):.7g}"
        return f"{self.name} = {value} on {self.freedom} {degrees} of freedom ({chance})"


def draws_to_test(points: Floats, rows: int) -> Floats:
    """As many of these draws as a test of so many rows can afford. Their median is steadier than any one."""
    return points[: max(1, TESTED_RESIDUALS // max(rows, 1))]


def chi_square_test(statistic: float, freedom: int) -> list[FitTest]:
    """Whether a sum of squares of standard normal residuals is too large. With no freedom there is no test."""
    if freedom < 1:
        return []
    return [FitTest("χ²", statistic, float(special.chdtrc(freedom, statistic)), freedom)]


def normal_scores_test(ranks: Floats) -> list[FitTest]:
    """χ² for any distribution, from the normal scores of the ranks. It sees errors that are too large early."""
    scores = special.ndtri(ranks.clip(RANK_MARGIN, 1 - RANK_MARGIN))
    return chi_square_test(quantile((scores**2).sum(axis=1), 1 / 2), ranks.shape[1])


def uniformity_test(ranks: Floats, outliers: int = 0) -> list[FitTest]:
    """Whether ranks (each residual through its distribution function; one draw a row) are uniform.

    It takes the larger of two Kolmogorov–Smirnov distances: that of the ranks, which sees skew, and that of their
    distance from ½, which is sharper on size and shape. The p-value is doubled for that choice, and has the
    small-sample correction of Stephens (1970), J. R. Statist. Soc. B 32, 115–122.
    """
    count = ranks.shape[1]
    if not count:
        return []
    sizes = np.abs(2 * ranks - 1)
    distances = np.maximum(_distance_from_uniform(ranks), _distance_from_uniform(sizes))
    # Each wrong row moves the empirical distribution by one step at most.
    distance = max(quantile(distances, 1 / 2) - outliers / count, 0.0)
    root = count**0.5
    p_value = 2 * float(special.kolmogorov((root + STEPHENS_OFFSET + STEPHENS_TERM / root) * distance))
    finds_smaller = bool(0.5 - sizes.mean() > SMALLER_SHARE * distance)
    return [FitTest("Kolmogorov–Smirnov D", distance, min(p_value, 1.0), finds_smaller=finds_smaller)]


def _distance_from_uniform(values: Floats) -> Floats:
    count = values.shape[1]
    ahead = np.sort(values, axis=1) - np.arange(count) / count
    return np.maximum(ahead.max(axis=1), 1 / count - ahead.min(axis=1))


def require_fit(tests: Sequence[FitTest], name: str) -> None:
    """Raise NoiseModelError if a test refutes the noise model of this name."""
    failed = [test for test in tests if test.p_value < REFUSAL_LEVEL]
    if not failed:
        return
    ratios = [(test.statistic / test.freedom) ** 0.5 for test in failed if test.freedom]
    size = " They may be of another size or shape than stated."
    advice = "Check the model for a missing term."
    if ratios:
        size = f" They are {ratios[0]:.3g} times the stated size."
    elif all(test.finds_smaller for test in failed):
        size = " Most of them are smaller than stated."
        advice = "Check the stated size and its unit: it may be a limit or an expanded uncertainty."
    raise NoiseModelError(
        f"The residuals refute {name}: {'; '.join(map(str, failed))}.{size} A probability computed from it would be "
        f"wrong. {advice} Learned() takes the size and shape of the errors from the "
        "data, Learned(bound=...) also keeps the guaranteed limits, and Bounded needs no distribution.",
        min(test.p_value for test in failed),
    )


def require_prior_fit(chi_square: float, count: int) -> None:
    """Raise NoiseModelError if prior limits make the sum of `count` squared normal residuals too large."""
    (test,) = chi_square_test(chi_square, count)
    if test.p_value < PRIOR_REFUSAL_LEVEL:
        raise NoiseModelError(
            f"The readings conflict with the prior limits: within those, {test}. Loosen the bounds, the constraints "
            "or the limits of any shared error.",
            test.p_value,
        )


def verdict(tests: Sequence[FitTest]) -> list[str]:
    """A sentence for a summary, if anything was tested."""
    if not tests:
        return []
    results = "; ".join(map(str, tests))
    if min(test.p_value for test in tests) < POOR_LEVEL:
        return [f"The residuals fit that poorly, so the probable limits may be too tight: {results}."]
    return [f"The residuals do not refute that: {results}."]
