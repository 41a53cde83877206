"""Errors of any shape: stated as a density, or learned from the data."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.noise.base import Noise, per_row, size


@dataclass(frozen=True, eq=False, repr=False)
class Density(Noise):
    """Independent errors from a frozen continuous SciPy distribution, such as `scipy.stats.triang(0.5, -1, 2)`.

    Its `loc` and `scale` may have one value for each row. Where its support ends, the limits are guaranteed.
    """

    distribution: Any
    if TYPE_CHECKING:  # the parts of the distribution, which are no fields
        loc: ClassVar[Any]
        scale: ClassVar[Any]
        standard: ClassVar[Any]

    def __post_init__(self) -> None:
        family: Any = getattr(self.distribution, "dist", None)
        if not hasattr(family, "logpdf"):
            raise InputError("Density takes a frozen continuous SciPy distribution, such as stats.laplace(scale=0.1).")
        shapes = (family.shapes or "").replace(",", " ").split()
        given = dict(zip([*shapes, "loc", "scale"], self.distribution.args, strict=False)) | self.distribution.kwds
        self._keep("loc", size(given.pop("loc", 0.0), "loc"))
        self._keep("scale", size(given.pop("scale", 1.0), "scale", least=0, exclusive=True))
        self._keep("standard", family(**given))
        if any(map(np.ndim, given.values())) or not np.isfinite(self.standard.ppf(0.5)):
            raise InputError(f"The shape parameters of {family.name} must be single valid numbers, not {given}.")
        self._keep("distribution", copy.deepcopy(self.distribution))

    @property
    def by_row(self) -> bool:
        return bool(np.ndim(self.loc) or np.ndim(self.scale))

    @property
    def law(self) -> Hashable:
        return self.standard.dist.name, tuple(sorted(self.standard.kwds.items()))

    def placed(self, standard: Any, count: int) -> Floats:
        """The error of each of `count` rows at one value of the standard distribution."""
        loc, scale = self.placement(count)
        return loc + scale * standard

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        if not self.by_row:
            return self
        sizes = {name: per_row(getattr(self, name), name, count)[rows] for name in ("loc", "scale")}
        return replace(self, distribution=self.standard.dist(**self.standard.kwds, **sizes))

    def joined(self, parts: Sequence[Noise], counts: Sequence[int]) -> Self:
        if self.by_row or any(part is not self for part in parts):
            raise InputError("New rows can join a Density only if it has one loc and scale, which they then share.")
        return self

    def limits(self, count: int) -> tuple[Floats, Floats]:
        low, high = (self.placed(end, count) for end in self.standard.support())
        rounding = 2 * EPS * np.abs(self.placed(0.0, count))
        return low - rounding, high + rounding

    def placement(self, count: int) -> tuple[Floats, Floats]:
        return per_row(self.loc, "loc", count), per_row(self.scale, "scale", count)

    def middle_and_size(self, count: int) -> tuple[Floats, Floats]:
        lower, median, upper = (self.placed(value, count) for value in self.standard.ppf([0.25, 0.5, 0.75]))
        mean = self.standard.mean()
        return self.placed(mean, count) if np.isfinite(mean) else median, upper - lower

    def __repr__(self) -> str:
        given = {**self.standard.kwds, "loc": self.loc, "scale": self.scale}
        shown = [f"{k}=<{np.size(v)} values>" if np.ndim(v) else f"{k}={v:g}" for k, v in given.items()]
        return f"Density({self.standard.dist.name or 'distribution'}({', '.join(shown)}))"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Learned(Noise):
    """Independent errors about zero, whose size and shape come from the data. The default.

    A `bound` adds guaranteed limits. If it differs from row to row, the errors are taken to grow with it.
    """

    bound: Any = None

    def __post_init__(self) -> None:
        if self.bound is not None:
            self._keep("bound", size(self.bound, "bound", least=0, exclusive=True))

    def limits(self, count: int) -> tuple[Floats, Floats]:
        if self.bound is None:
            return super().limits(count)
        return per_row(-self.bound, "bound", count), per_row(self.bound, "bound", count)
