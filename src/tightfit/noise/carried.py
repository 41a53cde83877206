"""The error of an input, as it shows in the residuals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.scaled import scaled
from tightfit.noise.base import Noise
from tightfit.noise.shared import Shared


@dataclass(frozen=True, eq=False, repr=False)
class Carried(Noise):
    """`noise`, whose sizes are numbers, times the `slopes` of the residuals by that input."""

    noise: Noise
    slopes: Floats
    name: str

    @property
    def columns(self) -> list[str]:
        return []

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        return self

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        return replace(self, noise=self.noise.of_rows(rows, count), slopes=self.slopes[rows])

    def likelihood(self, count: int) -> Likelihood:
        return scaled(self.name, self.noise.likelihood(count), self.slopes)

    def __repr__(self) -> str:
        return self.name


def carried(part: Noise, slopes: Floats, name: str) -> Noise:
    """One source of error in an input, as one in the residuals that has this name."""
    if isinstance(part, Shared):
        return Shared(part.noise, part.by, part.multipliers(len(slopes)) * slopes, name)
    return Carried(part, slopes, name)


def with_gain_on(part: Noise, columns: Iterable[tuple[Floats, Floats]]) -> Noise:
    """If this is a gain on the first column of one of these pairs, the same gain on the second."""
    if isinstance(part, Shared) and isinstance(times := part.times, np.ndarray):
        for old, new in columns:
            if np.array_equal(times, old):
                return replace(part, times=new, name=part.source_name)
    return part
