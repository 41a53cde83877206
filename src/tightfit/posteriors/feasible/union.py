"""The consistency set when the inputs have errors: a union of sets for exact inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.observations.forward import Forward
from tightfit.posteriors.feasible.base import ParameterSet


class Case(NamedTuple):
    """A set for exact inputs, and for each of its rows, the reading that it stands for."""

    set: ParameterSet
    rows: Ints


class UnionSet(ParameterSet):
    """The points that are in any of the `cases`. A `reason` may say why there is no guarantee."""

    shape = "a union of polytopes, one for each way that the line may slope"

    def __init__(self, cases: Sequence[Case], reason: str = "") -> None:
        self._sets = [case.set for case in cases]
        self._first, self._rows = cases[0]
        self._reason = reason
        super().__init__(self._first.size)
        self.cheap_limits = self._first.cheap_limits

    def holds(self, points: Floats) -> Bools:
        return np.any([one.holds(points) for one in self._sets], axis=0)

    def upper_limits(self, goals: Floats) -> Floats:
        return np.max([one.upper_limits(goals) for one in self._sets], axis=0)

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.stack([one.limits(target) for one in self._sets], axis=1)
        return lower.min(axis=0), upper.max(axis=0)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """The set may hold a little more than can fit, so nothing is claimed of how far that reaches."""
        return np.zeros(len(target)), np.zeros(len(target))

    def ranges(self, model: Forward) -> Floats:
        ranges = np.array([one.ranges(model) for one in self._sets])
        return np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])

    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """Those of the one case. Several are refused."""
        return super().halfspaces() if len(self._sets) > 1 else self._first.halfspaces(irredundant=irredundant)

    def vertices(self) -> Floats:
        """Those of the one case. Several are refused."""
        return super().vertices() if len(self._sets) > 1 else self._first.vertices()

    def volume(self) -> float:
        """That of the one case. Several are refused."""
        return super().volume() if len(self._sets) > 1 else self._first.volume()

    @property
    def why_no_guarantee(self) -> str:
        return self._reason or self._first.why_no_guarantee

    def inner_point(self) -> Floats:
        return self._first.inner_point()

    def clipped(self, points: Floats) -> Floats:
        return self._first.clipped(points)

    def retracted(self, points: Floats) -> Floats:
        if len(self._sets) == 1:
            return self._first.retracted(points)
        inside = self.holds(np.atleast_2d(points)).reshape(*points.shape[:-1], 1)
        return np.where(inside, points, self._first.retracted(points))

    def suspects(self) -> Ints:
        return np.unique(self._rows[self._first.suspects()])

    def notes(self) -> list[str]:
        return [f"There are no guaranteed limits, because {self._reason}."] if self._reason else self._first.notes()
