"""The errors of the readings of several outputs that cannot share one noise model. Users never state it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Ints
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.outputs import JointLikelihood, OutputErrors
from tightfit.noise.base import Noise


@dataclass(frozen=True, eq=False, repr=False)
class ByOutput(Noise):
    """The rows of each output in turn.

    Attributes:
        noises: one for each output, with numbers for its sizes.
        counts: how many rows each has.
        scales: about the size of each one's standardised errors, which weights the outputs against each other.
    """

    names: Sequence[str]
    noises: Sequence[Noise]
    counts: Sequence[int]
    scales: Sequence[float]

    @property
    def blocks(self) -> list[slice]:
        """The rows of each output."""
        ends = np.cumsum(self.counts).tolist()
        return [slice(end - count, end) for count, end in zip(self.counts, ends, strict=True)]

    def joint(self, parts: Sequence[Likelihood]) -> Likelihood:
        """The likelihood of all the rows, from one for each output."""
        return JointLikelihood(repr(self), list(map(OutputErrors, self.names, self.blocks, parts, self.scales)))

    def likelihood(self, count: int) -> Likelihood:
        return self.joint([noise.likelihood(own) for noise, own in zip(self.noises, self.counts, strict=True)])

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        chosen = np.isin(np.arange(count), np.arange(count)[rows])
        kept = [np.flatnonzero(chosen[block]) for block in self.blocks]
        noises = [one.of_rows(own, had) for one, own, had in zip(self.noises, kept, self.counts, strict=True)]
        return replace(self, noises=noises, counts=list(map(len, kept)))

    def beside_others(self, count: int) -> Self:
        return replace(self, noises=[one.beside_others(own) for one, own in zip(self.noises, self.counts, strict=True)])

    def __repr__(self) -> str:
        return "; ".join(f"{name}: {noise}" for name, noise in zip(self.names, self.noises, strict=True))
