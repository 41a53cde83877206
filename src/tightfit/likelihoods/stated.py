"""A stated law of independent errors, as a likelihood of residuals and as a test of them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from tightfit._kernels.likelihoods import by_count, looked_up, with_outliers
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.goodness import mismatch, require_law
from tightfit.noise import Density, Gaussian, Noise, Rounded, Uniform
from tightfit.sampling.chains import HARD_EDGE_SLOPE

_CELLS = 2**15


class _Flat:
    """Uniform on ±1."""

    def cdf(self, values: Floats) -> Floats:
        return np.clip((values + 1) / 2, 0, 1)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(-1, 1, count)


class _Normal:
    def logs(self, values: Floats) -> Floats:
        return -0.5 * values * values

    def cdf(self, values: Floats) -> Floats:
        return special.ndtr(values)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(count)


class _Tabulated:
    """A SciPy distribution. Its log density comes from a table wherever that is accurate, which is far quicker."""

    def __init__(self, distribution: Any) -> None:
        self.distribution, self.cdf, self.ends, self.top = distribution, distribution.cdf, distribution.support(), 0.0
        first, lower, upper, last = distribution.ppf([1e-9, 0.25, 0.75, 1 - 1e-9])
        self.width = upper - lower
        self.start, stop = max(first, lower - 40 * self.width), min(last, upper + 40 * self.width)
        logs = self._exact(np.linspace(self.start, stop, 2 * _CELLS + 1))
        self.top, self.density = logs.max(), _CELLS / (stop - self.start)
        logs, slopes = logs - self.top, np.diff(logs[::256])
        accurate = np.abs(logs[1::2] - (logs[:-1:2] + logs[2::2]) / 2) < 1e-5
        self.table = np.c_[np.where(accurate, logs[:-1:2], np.nan), np.diff(logs[::2])]
        self.concave = bool(np.diff(slopes).max() < 1e-9) and (first, last) == (self.start, stop)
        self.modes = 1 + int((np.diff(np.sign(slopes[np.abs(slopes) > 1e-9])) > 0).sum())

    def _exact(self, values: Floats) -> Floats:
        beyond = np.maximum(self.ends[0] - values, values - self.ends[1]).clip(0)
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(self.distribution.logpdf(values), nan=-1e4, neginf=-1e4, posinf=30.0) - self.top
        return logs - HARD_EDGE_SLOPE * beyond / self.width

    def logs(self, values: Floats) -> Floats:
        logs = looked_up(values.ravel(), self.start, self.density, self.table)
        missing = np.flatnonzero(np.isnan(logs))
        if len(missing):
            logs[missing] = self._exact(values.ravel()[missing])
        return logs.reshape(values.shape)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.distribution.rvs(count, random_state=rng)


def is_stated(noise: Noise) -> bool:
    """Whether the errors are independent, with a density that is known in full."""
    return isinstance(noise, Uniform | Rounded | Density) or (isinstance(noise, Gaussian) and noise.sd is not None)


class StatedLaw:
    """The error of each of `count` rows is loc + scale · (a standard variable), but for up to `outliers` of them.

    An outlier may lie anywhere, with the density that a good row has at its peak: no cautious choice is higher.
    """

    def __init__(self, noise: Noise, count: int, outliers: int = 0) -> None:
        self.noise, self.outliers = noise, outliers
        self.loc, self.scale = noise.placement(count)
        if not self.scale.all():
            raise InputError("An error of no width has no density. State that reading in constraints=, or widen it.")

    @cached_property
    def standard(self) -> Any:
        """The law of the standard variable."""
        if isinstance(self.noise, Density):
            return _Tabulated(self.noise.standard)
        return _Normal() if isinstance(self.noise, Gaussian) else _Flat()

    @property
    def pieces(self) -> int:
        """How many guides the chains may need."""
        return 4 if self.outliers or getattr(self.standard, "modes", 1) > 1 else 1

    def standardised(self, residuals: Floats) -> Floats:
        """The standard variable for residuals of all the rows (across)."""
        return (residuals - self.loc) / self.scale

    def likelihood(self, values: Floats) -> Floats:
        """The log likelihood of each row of standardised residuals. A uniform law needs only rows that may break."""
        if isinstance(self.standard, _Flat):
            return by_count(np.ascontiguousarray(values), self._ways, HARD_EDGE_SLOPE)
        logs = self.standard.logs(values)
        return with_outliers(np.minimum(logs, 0.0), self.outliers) if self.outliers else logs.sum(axis=1)

    @cached_property
    def _ways(self) -> Floats:
        """The log of the number of ways to choose the outliers, by how many rows are known to be among them."""
        m, broken, chosen = len(self.loc), np.arange(self.outliers + 1)[:, None], np.arange(self.outliers + 1)
        ways = (
            special.gammaln(m - broken + 1)
            - special.gammaln((chosen - broken).clip(0) + 1)
            - special.gammaln(m - chosen + 1)
        )
        return special.logsumexp(np.where(chosen >= broken, ways, -np.inf), axis=1)

    def suspects(self, values: Floats) -> Ints:
        """The rows that most of these draws of the standardised residuals cannot explain."""
        ranks = self.standard.cdf(values)
        share = (
            np.minimum(ranks, 1 - ranks) <= (0.0 if isinstance(self.standard, _Flat) else 0.01 / len(self.loc))
        ).mean(axis=0)
        return np.sort(np.argsort(-share, kind="stable")[: min(self.outliers, (share > 0.5).sum())])

    def test(self, values: Floats) -> None:
        """Raise NoiseModelError if the standardised residuals at one posterior draw refute the law."""
        if not isinstance(self.noise, Rounded):
            require_law(
                mismatch(self.standard.cdf(values), self.outliers),
                f"{self.noise}",
                "Learned() takes size and shape from the data, and Learned(bound=...) keeps the guaranteed limits.",
            )

    def note(self) -> str:
        """What was assumed."""
        but = f", but for up to {self.outliers} of them" if self.outliers else ""
        if isinstance(self.noise, Rounded):
            return f"The only error is taken to be the rounding of each reading{but}."
        return f"The errors are taken to be independent and {self.noise}{but}; the residuals do not refute that."
