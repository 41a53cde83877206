"""Errors whose density depends on a weighted sum of their squares."""

from dataclasses import dataclass
from typing import Any

from tightfit.noise.base import Noise


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Gaussian(Noise):
    """Normal errors with a known `sd`, or a covariance `cov`, about `mean`. With neither, the sd is unknown."""

    sd: Any = None
    cov: Any = None
    mean: Any = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UniformBall(Noise):
    """Errors uniform in qᵀ W q <= radius², where W is the `weight`."""

    radius: Any
    weight: Any = None
