"""A set in several pieces."""

from collections.abc import Sequence

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.posteriors.feasible.base import ParameterSet


class UnionSet(ParameterSet):
    """The points that are in any of the `pieces`."""

    shape = "a union of polytopes, one for each way that the line may slope"

    def __init__(self, pieces: Sequence[ParameterSet]) -> None:
        super().__init__(pieces[0].size)
        self._pieces = pieces

    def holds(self, points: Floats) -> Bools:
        return np.any([piece.holds(points) for piece in self._pieces], axis=0)

    def upper_limits(self, goals: Floats) -> Floats:
        return np.max([piece.upper_limits(goals) for piece in self._pieces], axis=0)
