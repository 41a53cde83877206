"""Testing a stated law. If it is right, the residuals at one posterior draw are an independent sample of it."""

import math

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.errors import NoiseModelError

FALSE_ALARMS = 2e-4


def mismatch(ranks: Floats, outliers: int = 0) -> float:
    """A p-value for ranks (each residual through the law's distribution function) being uniform.

    Kolmogorov–Smirnov tests of the ranks, which sees skew, and of their distance from ½, which is
    sharper on size and shape. Massart's bound makes it conservative at every sample size.
    """
    count, gap = len(ranks), 0.0
    for values in (ranks, np.abs(2 * ranks - 1)) if count else ():
        ahead = np.sort(values) - np.arange(count) / count
        gap = max(gap, ahead.max(), 1 / count - ahead.min())
    gap = max(gap - outliers / max(count, 1), 0.0)  # that many wrong rows move the distribution no further
    return min(1.0, 4 * math.exp(-2 * count * gap * gap))


def chance_of(length: float, count: int) -> float:
    """A p-value for `count` standard normal residuals being this long. It sees a size that is too small sooner."""
    return float(special.chdtrc(count, length**2)) if count else 1.0


def require_law(p_value: float, law: str, advice: str) -> None:
    """Raise NoiseModelError if the residuals refute the law."""
    if p_value < FALSE_ALARMS:
        raise NoiseModelError(
            f"The residuals refute {law} (p < {max(p_value, 1e-300) * 1.05:.2g}), so a probability computed from "
            f"it would be wrong. {advice}",
            p_value,
        )
