"""The consistency set when some errors are shared: the shadow of a set in which they are further parameters."""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import InconsistentDataError
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.linear import LinearSet
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import DATA_ROUNDING, Strips, accurate_residuals


def padded(rows: Floats, size: int) -> Floats:
    """Weights on the model's parameters as weights on all `size`, with none on the shared errors."""
    return np.pad(rows, ((0, 0), (0, size - rows.shape[1])))


class ProjectedSet(ParameterSet):
    """The first `size` coordinates of the points of the `whole` set, whose `outliers` they share."""

    shape = "the shadow of a polytope that also holds the shared errors"
    errors_named = "each reading's own error"

    def __init__(self, whole: LinearSet, size: int, outliers: int) -> None:
        super().__init__(size)
        self._whole = whole
        self._outliers = outliers

    def upper_limits(self, goals: Floats) -> Floats:
        return self._whole.upper_limits(padded(goals, self._whole.size))

    def holds(self, points: Floats) -> Bools:
        whole = self._whole
        prior = whole.readings.prior
        own_prior = prior[np.flatnonzero(~prior.rows[:, self.size :].any(axis=1))]
        inside = own_prior.hold(padded(points, whole.size))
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
        shared = replace(
            readings,
            X=columns,
            y=residuals,
            lower=readings.lower[self.size :],
            upper=readings.upper[self.size :],
            constraints=Strips.none(columns.shape[1]),
            names=readings.names[self.size :],
        )
        try:
            if self._outliers:
                return OutlierSet(shared, strips, self._outliers).piece is not None
            return Polytope(strips + shared.prior) is not None
        except (EmptySet, InconsistentDataError):
            return False

    def with_wider_errors(self, factor: float) -> "ProjectedSet":
        return ProjectedSet(self._whole.with_wider_errors(factor), self.size, self._outliers)

    def least_error_factor(self) -> tuple[float, str]:
        return self._whole.least_error_factor()
