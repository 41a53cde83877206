"""The answers of several linear programmes on the same rows."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import slices

_NUMBERS_IN_BATCH = 2**18  # which stay in the processor's cache


@dataclass(frozen=True)
class Optima:
    """One row for each goal.

    Attributes:
        vertices: where the goal is largest.
        bases: the rows that meet there.
        duals: their multipliers, with goal ≈ duals @ rows[bases].
        solved: false where the set was found empty or unbounded. The vertex then means nothing.
    """

    vertices: Floats
    bases: Ints
    duals: Floats
    solved: Bools

    @property
    def deciding(self) -> Ints:
        """The rows that some optimum rests on."""
        return np.unique(self.bases[self.duals != 0])


def batches(goals: Floats) -> list[slice]:
    """Slices of the goals, so short that the basis matrices of one slice fit in the cache together."""
    count, size = goals.shape
    return slices(count, max(1, _NUMBERS_IN_BATCH // size**2))


def box_goals(size: int) -> Floats:
    """The goals whose maxima make a box: each coordinate, and then each one's negative."""
    return np.concatenate([np.eye(size), -np.eye(size)])
