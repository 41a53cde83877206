"""Errors with a stated density of any shape."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.density import DensityLikelihood, StandardDensity
from tightfit.noise.base import Noise
from tightfit.noise.sizes import checked_size, per_row, positive_size


def distribution_parameters(distribution: Any) -> dict[str, Any]:
    """The arguments that a SciPy distribution was frozen with, by name."""
    shapes = (distribution.dist.shapes or "").replace(",", " ").split()
    return dict(zip([*shapes, "loc", "scale"], distribution.args, strict=False)) | distribution.kwds


@dataclass(frozen=True, eq=False, repr=False)
class Density(Noise):
    """Independent errors from any continuous distribution. If it ends on both sides, there are guaranteed limits.

    Args:
        distribution: a frozen SciPy distribution. Its `loc` and `scale` may have one value for each row.

    Example:
        >>> import tightfit as tf
        >>> from scipy import stats
        >>> tf.Density(stats.triang(0.5, -1, 2))
        Density(triang(c=0.5, loc=-1, scale=2))
    """

    distribution: Any

    def __post_init__(self) -> None:
        family: Any = getattr(self.distribution, "dist", None)
        if not hasattr(family, "logpdf"):
            raise InputError("Density takes a frozen continuous SciPy distribution, such as stats.laplace(scale=0.1).")
        self._keep("distribution", copy.deepcopy(self.distribution))
        _ = self._placement  # checks loc and scale
        if any(map(np.ndim, self._shapes.values())) or not np.isfinite(family.ppf(0.5, **self._shapes)):
            raise InputError(f"The shape parameters of {family.name} must be single valid numbers, not {self._shapes}.")

    @cached_property
    def _shapes(self) -> dict[str, Any]:
        given = distribution_parameters(self.distribution)
        return {name: value for name, value in given.items() if name not in ("loc", "scale")}

    @cached_property
    def _placement(self) -> dict[str, Any]:
        given = distribution_parameters(self.distribution)
        return {
            "loc": checked_size(given.get("loc", 0.0), "loc"),
            "scale": positive_size(given.get("scale", 1.0), "scale"),
        }

    @cached_property
    def _standard(self) -> StandardDensity:
        return StandardDensity(self.distribution.dist(**self._shapes))

    @property
    def by_row(self) -> bool:
        return any(map(np.ndim, self._placement.values()))

    @property
    def family(self) -> Hashable:
        return self.distribution.dist.name, tuple(sorted(self._shapes.items()))

    @property
    def stated_rows(self) -> int:
        return max(map(np.size, self._placement.values()))

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        if not self.by_row:
            return self
        placement = {name: per_row(value, name, count)[rows] for name, value in self._placement.items()}
        return replace(self, distribution=self.distribution.dist(**self._shapes, **placement))

    def of_row(self, row: int, count: int) -> Self:
        placement = {name: float(per_row(value, name, count)[row]) for name, value in self._placement.items()}
        return replace(self, distribution=self.distribution.dist(**self._shapes, **placement)) if self.by_row else self

    @property
    def degrees_of_freedom(self) -> float:
        return float(self._shapes["df"]) if self.distribution.dist.name == "t" else np.inf

    def joined(self, runs: Sequence[Noise], counts: Sequence[int]) -> Self:
        if self.by_row or any(run is not self for run in runs):
            raise InputError("New rows can join a Density only if it has one loc and scale, which they then share.")
        return self

    def likelihood(self, count: int) -> Likelihood:
        loc = per_row(self._placement["loc"], "loc", count)
        scale = per_row(self._placement["scale"], "scale", count)
        return DensityLikelihood(repr(self), self._standard, loc, scale)

    def __repr__(self) -> str:
        shown = [
            f"{name}=<{checks.counted(np.size(value), 'value')}>" if np.ndim(value) else f"{name}={value:g}"
            for name, value in (self._shapes | self._placement).items()
        ]
        return f"Density({self.distribution.dist.name or 'distribution'}({', '.join(shown)}))"
