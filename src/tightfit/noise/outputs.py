"""The errors of the readings of several outputs that cannot share one noise model. Users never state it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Ints, blocks_of
from tightfit.errors import InputError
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
        places: for each whose errors may be correlated with the others', the row of the table of each reading.
    """

    names: Sequence[str]
    noises: Sequence[Noise]
    counts: Sequence[int]
    scales: Sequence[float]
    places: Sequence[Ints | None] = ()

    @property
    def blocks(self) -> list[slice]:
        """The rows of each output."""
        return blocks_of(self.counts)

    def joint(self, parts: Sequence[Likelihood]) -> Likelihood:
        """The likelihood of all the rows, from one for each output."""
        places = self.places or [None] * len(parts)
        return JointLikelihood(repr(self), list(map(OutputErrors, self.names, self.blocks, parts, self.scales, places)))

    def likelihood(self, count: int) -> Likelihood:
        return self.joint([noise.likelihood(own) for noise, own in zip(self.noises, self.counts, strict=True)])

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        chosen = np.isin(np.arange(count), np.arange(count)[rows])
        kept = [np.flatnonzero(chosen[block]) for block in self.blocks]
        noises = [one.of_rows(own, had) for one, own, had in zip(self.noises, kept, self.counts, strict=True)]
        places = [one if one is None else one[own] for one, own in zip(self.places, kept, strict=False)]
        return replace(self, noises=noises, counts=list(map(len, kept)), places=places)

    def beside_others(self, count: int) -> Self:
        return replace(self, noises=[one.beside_others(own) for one, own in zip(self.noises, self.counts, strict=True)])

    def __repr__(self) -> str:
        return "; ".join(f"{name}: {noise}" for name, noise in zip(self.names, self.noises, strict=True))


def one_model_for(noises: Sequence[Noise], counts: Sequence[int]) -> Noise | None:
    """One noise model for the readings of all the outputs in turn, if there is one."""
    for noise in noises:
        traits = noise.template()
        # An output whose errors are learned gets a unit of its own, which no stated size or limit would follow.
        is_partly_stated = len(noise.parts) > 1 or traits.is_bounded or traits.center.any()
        if traits.couples_rows or (not traits.is_stated and is_partly_stated):
            return None
    try:
        return noises[0].joined(noises, counts)
    except InputError:
        return None
