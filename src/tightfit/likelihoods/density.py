"""Independent errors from any continuous SciPy distribution."""

from functools import cached_property
from typing import Any

import numpy as np

from tightfit._kernels.likelihoods import looked_up
from tightfit._utils.arrays import EPS, Floats
from tightfit.likelihoods.base import ALL_ROWS, Rows
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.sampling.chains import HARD_EDGE_SLOPE

#: The table has this many cells, and covers all but this mass on each side, up to so many interquartile ranges.
TABLE_CELLS = 2**15
TABLE_TAIL = 1e-9
TABLE_REACH = 40
#: A cell is used only if interpolation is this close to the log density at its middle.
TABLE_TOLERANCE = 1e-5
#: Concavity and modes are judged at every so many points of the table, where changes under `FLAT` are rounding.
SHAPE_STRIDE = 256
FLAT = 1e-9
#: These stand for the log of a density that is zero or infinite, so that sums of them stay finite.
LOG_ZERO = -1e4
LOG_INFINITY = 30.0


class StandardDensity:
    """A frozen SciPy distribution, less its mean (or median, if it has none), over its interquartile range.

    Its log density comes from a table wherever that is accurate, which is far quicker than SciPy.
    """

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        lower, median, upper = distribution.ppf([0.25, 0.5, 0.75])
        mean = distribution.mean()
        self.center = float(mean if np.isfinite(mean) else median)
        self.width = float(upper - lower)
        self._quartiles = lower, upper

    @cached_property
    def _span(self) -> tuple[float, float, bool]:
        """The ends of the table, and whether the tails reach past them."""
        first, last = self.distribution.ppf([TABLE_TAIL, 1 - TABLE_TAIL])
        start = max(first, self._quartiles[0] - TABLE_REACH * self.width)
        stop = min(last, self._quartiles[1] + TABLE_REACH * self.width)
        return start, stop, (start, stop) != (first, last)

    @cached_property
    def _logs(self) -> Floats:
        """The log density at the ends and the middles of the cells."""
        start, stop, _ = self._span
        return self._exact(np.linspace(start, stop, 2 * TABLE_CELLS + 1))

    @cached_property
    def _peak(self) -> float:
        return float(self._logs.max())

    @cached_property
    def _table(self) -> Floats:
        """The level and the rise of each cell. The level is NaN where a straight line will not do."""
        ends = self._logs[::2] - self._peak
        middles = self._logs[1::2] - self._peak
        accurate = np.abs(middles - (ends[:-1] + ends[1:]) / 2) < TABLE_TOLERANCE
        return np.column_stack([np.where(accurate, ends[:-1], np.nan), np.diff(ends)])

    def _exact(self, values: Floats) -> Floats:
        least, greatest = self.distribution.support()
        beyond = np.maximum(least - values, values - greatest).clip(0)
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(self.distribution.logpdf(values), nan=LOG_ZERO, neginf=LOG_ZERO, posinf=LOG_INFINITY)
        return logs - HARD_EDGE_SLOPE * beyond / self.width

    def log_pdf(self, standardised: Floats) -> Floats:
        """The log density, less that at the peak."""
        start, stop, _ = self._span
        flat = standardised.ravel()
        cells_per_unit = TABLE_CELLS * self.width / (stop - start)
        logs = looked_up(flat, (start - self.center) / self.width, cells_per_unit, self._table)
        missing = np.flatnonzero(np.isnan(logs))
        if len(missing):
            logs[missing] = self._exact(self.center + self.width * flat[missing]) - self._peak
        return logs.reshape(standardised.shape)

    @property
    def is_log_concave(self) -> bool:
        """Whether the log density is concave. Tails that outrun the table are too heavy for that."""
        return bool(np.diff(self._logs[::SHAPE_STRIDE], 2).max() < FLAT) and not self._span[2]

    @property
    def is_multimodal(self) -> bool:
        """Whether the density ever rises again after it has fallen."""
        slopes = np.diff(self._logs[::SHAPE_STRIDE])
        return bool((np.diff(np.sign(slopes[np.abs(slopes) > FLAT])) > 0).any())


class DensityLikelihood(IndependentLikelihood):
    """Each row's error is loc + scale · (a draw from the standard distribution)."""

    def __init__(self, name: str, standard: StandardDensity, loc: Floats, scale: Floats) -> None:
        least, greatest = standard.distribution.support()
        rounding = 2 * EPS * np.abs(loc)
        limits = loc + scale * least - rounding, loc + scale * greatest + rounding
        center = loc + scale * standard.center
        super().__init__(name, len(loc), limits=limits, center=center, size=scale * standard.width)
        self._standard = standard

    @property
    def is_log_concave(self) -> bool:  # type: ignore[override]
        return self._standard.is_log_concave

    @property
    def is_multimodal(self) -> bool:  # type: ignore[override]
        return self._standard.is_multimodal

    @property
    def standard_sd(self) -> float:
        return float(np.nan_to_num(self._standard.distribution.std(), nan=np.inf, posinf=np.inf)) / self._standard.width

    def log_pdf(self, standardised: Floats) -> Floats:
        return self._standard.log_pdf(standardised)

    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        standard = self._standard
        return standard.distribution.cdf(standard.center + standard.width * standardised)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        standard = self._standard
        return (standard.distribution.rvs(shape, random_state=rng) - standard.center) / standard.width
