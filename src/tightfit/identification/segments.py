"""The stretches of a record along which a model can be run without a break."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.identification.structure import Structure

#: Each segment's initial state is estimated too. Past this many such unknowns, only the longest segments are used.
MOST_INITIAL_VALUES = 60


def most_segments(structure: Structure) -> int:
    """How many segments can each have an initial state of their own."""
    return max(1, MOST_INITIAL_VALUES // max(structure.memory * len(structure.outputs), 1))


@dataclass(frozen=True)
class Segments:
    """Runs of steps whose equations are complete, laid end to end. Each is led by the `memory` steps before it.

    Signals along the segments are arrays by position, output and any further axis.

    Attributes:
        steps: the row of the record at each position.
        ages: how far each position is from the start of its segment.
        memory: how many steps lead each segment. Their outputs are its unknown initial state.
    """

    steps: Ints
    ages: Ints
    memory: int

    @classmethod
    def of(cls, complete: Bools, memory: int, most: int | None = None) -> Self:
        """The runs of the rows that are marked `complete`, or only the longest `most` of them."""
        edges = np.diff(np.r_[0, complete.astype(int), 0])
        starts = np.flatnonzero(edges > 0) - memory
        lengths = np.flatnonzero(edges < 0) - starts
        kept = np.sort(np.argsort(-lengths, kind="stable")[:most])
        starts = starts[kept]
        lengths = lengths[kept]
        ages = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return cls(np.repeat(starts, lengths) + ages, ages, memory)

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def leading(self) -> Bools:
        """The positions that lead a segment, and have no equation."""
        return self.ages < self.memory

    @cached_property
    def numbers(self) -> Ints:
        """The segment that each position belongs to."""
        return np.cumsum(self.ages == 0) - 1

    @property
    def count(self) -> int:
        """How many segments there are."""
        return int((self.ages == 0).sum())

    def at_equations(self, values: Floats) -> Floats:
        """Values by row of the record, taken along the segments, with zero where there is no equation."""
        taken = values[self.steps]
        taken[self.leading] = 0.0
        return taken

    def leading_impulses(self, outputs: int) -> Floats:
        """A column for each leading step and output, with a one there in every segment."""
        impulses = np.zeros((len(self), outputs, self.memory, outputs))
        impulses[self.leading, :, self.ages[self.leading]] = np.eye(outputs)
        return impulses.reshape(len(self), outputs, -1)

    def separated(self, columns: Floats) -> Floats:
        """Each column as one for each segment, which is zero along the others."""
        length, outputs, width = columns.shape
        blocks = np.zeros((length, outputs, self.count, width))
        blocks[np.arange(length), :, self.numbers] = columns
        return blocks.reshape(length, outputs, -1)
