"""The consistency set when some errors are shared: the shadow of a set in which they are further parameters."""

from typing import cast

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InconsistentDataError
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.posteriors.feasible.polytope import LinearSet
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import DATA_ROUNDING, Strips, accurate_residuals


def padded(rows: Floats, size: int) -> Floats:
    """Weights on the model's parameters as weights on all `size`, with none on the shared errors."""
    return np.pad(rows, ((0, 0), (0, size - rows.shape[1])))


class ProjectedSet(ParameterSet):
    """The parameters of `readings`, which come first in the points of the `whole` set, and share its `outliers`."""

    shape = "the shadow of a polytope that also holds the shared errors"
    errors_named = "each reading's own error"

    def __init__(self, whole: LinearSet, readings: Readings, outliers: int) -> None:
        super().__init__(readings.size)
        self._readings = readings
        self._whole = whole
        self._outliers = outliers
        self.cheap_limits = whole.cheap_limits

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self._readings.require_determined(target)
        return self._whole.limits(padded(target, self._whole.size))

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        return self._whole.inner_limits(padded(target, self._whole.size))

    def rounding_bound(self, target: Floats) -> Floats:
        return self._whole.rounding_bound(padded(target, self._whole.size))

    def inner_point(self) -> Floats:
        return self._whole.inner_point()[: self.size]

    def clipped(self, points: Floats) -> Floats:
        return points.clip(*self._readings.parameters.bounds)

    def retracted(self, points: Floats) -> Floats:
        """Each point takes a linear programme, so only a single one is moved."""
        return super().retracted(points) if points.size == self.size else self.clipped(points)

    def deciding(self) -> Ints:
        return self._whole.deciding()

    def suspects(self) -> Ints:
        return self._whole.suspects()

    def notes(self) -> list[str]:
        return self._whole.notes()

    def upper_limits(self, goals: Floats) -> Floats:
        return self._whole.upper_limits(padded(goals, self._whole.size))

    def support_within(self, goals: Floats, cut: Strips) -> Floats:
        size = self._whole.size
        return self._whole.support_within(padded(goals, size), Strips(padded(cut.rows, size), cut.y, cut.low, cut.high))

    def holds(self, points: Floats) -> Bools:
        inside = self._readings.prior.hold(points)
        inside[inside] = [self._leaves_room(point) for point in points[inside]]
        return inside

    def _leaves_room(self, point: Floats) -> bool:
        """Whether some values of the shared errors make these parameters fit."""
        readings = self._whole.readings
        record = self._whole.record
        residuals, sizes = accurate_residuals(record.rows[:, : self.size], record.y, point)
        rounding = 2 * DATA_ROUNDING * sizes
        columns = np.ascontiguousarray(record.rows[:, self.size :])
        strips = Strips(columns, residuals, record.low - rounding, record.high + rounding)
        draws = Parameters.within(readings.names[self.size :], readings.parameters.bounds[:, self.size :])
        shared = Readings(Matrix(columns), residuals, draws, readings.labels)
        try:
            if self._outliers:
                return OutlierSet(shared, strips, self._outliers).piece is not None
            return Polytope(strips + shared.prior) is not None
        except (EmptySet, InconsistentDataError):
            return False

    def with_wider_errors(self, factor: float) -> "ProjectedSet":
        return ProjectedSet(cast(LinearSet, self._whole.with_wider_errors(factor)), self._readings, self._outliers)

    def least_error_factor(self) -> tuple[float, str]:
        return self._whole.least_error_factor()
