"""What the sets of a linear model share."""

from abc import abstractmethod

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.observations.conflict import half_widths
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.polytope import coordinates
from tightfit.solvers.strips import Strips


class LinearSet(ParameterSet):
    """Parameters within the prior limits of `readings` that agree with the strips of `record`."""

    def __init__(self, readings: Readings, record: Strips) -> None:
        super().__init__(readings.size)
        self.readings = readings
        self.record = record

    @abstractmethod
    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Guaranteed lower and upper limits on target @ x."""

    @abstractmethod
    def with_wider_errors(self, factor: float) -> "LinearSet":
        """The set if the strips were this many times as wide."""

    def _two_sided(self, target: Floats, upper_limits: Floats) -> tuple[Floats, Floats]:
        """The limits of the target, from the upper limits of the target and then of its negative."""
        return self._within_bounds(target, -upper_limits[len(target) :], upper_limits[: len(target)])

    def _within_bounds(self, target: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A prior bound is exact, so a limit on that parameter need not be rounded past it."""
        axis, plain = coordinates(target)
        least = self.readings.lower[axis]
        most = self.readings.upper[axis]
        return np.where(plain, lower.clip(least, most), lower), np.where(plain, upper.clip(least, most), upper)

    def _wider_record(self, factor: float) -> Strips:
        record = self.record
        growth = (factor - 1) * half_widths(record)
        return Strips(record.rows, record.y, record.low - growth, record.high + growth)
