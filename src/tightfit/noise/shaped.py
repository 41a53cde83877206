"""Errors of any shape: stated as a density, or learned from the data."""

from dataclasses import dataclass
from typing import Any

from tightfit.noise.base import Noise


@dataclass(frozen=True, eq=False, repr=False)
class Density(Noise):
    """Independent errors from a frozen SciPy distribution."""

    distribution: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Learned(Noise):
    """Independent errors whose size and shape come from the data. A `bound` adds the worst case."""

    bound: Any = None
