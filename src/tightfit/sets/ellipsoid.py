"""The set ‖y − rows @ x‖ <= radius within some half-spaces, with limits that allow for rounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, safe_lengths, up
from tightfit.solvers.conic import SOLVER_ERROR, Cone, minimise, shortest
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.programmes import finite_sides
from tightfit.solvers.proof import sum_error
from tightfit.solvers.strips import DATA_ROUNDING, Strips, accurate_residuals

_LEAST_ROUNDNESS = 0.5  # under this, rounding has taken half of the weakest direction
_ROUNDINGS_IN_ROOT = 8  # for each column, in solving the quadratic and scaling the root
# Offsets, in radii, that the conic solver is spared.
_PLAINLY_OUTSIDE = -1e3
_PLAINLY_SLACK = 1e6


@dataclass(frozen=True)
class Ellipsoid:
    """The points x = center + root @ u with ‖u‖ <= 1.

    >>> import numpy as np
    >>> from tightfit.sets.ellipsoid import Ellipsoid
    >>> Ellipsoid(np.zeros(2), np.diag([3.0, 4.0])).support(np.array([[1.0, 1.0]])).round(9).tolist()
    [5.0]
    """

    center: Floats
    root: Floats

    @classmethod
    def around(cls, rows: Floats, y: Floats, radius: float, center: Floats, root: Floats, row_error: float) -> Self:
        """An ellipsoid that is proved to hold the set ‖y − rows @ x‖ <= radius.

        How far `center` and `root` are from exact is measured, so neither needs to be trusted.

        Args:
            rows: the weighted regressors.
            y: the weighted readings.
            radius: the bound on the norm of the errors.
            center: the least-squares fit.
            root: a matrix that makes the columns of rows @ root about orthonormal.
            row_error: the relative error that weighting has already put into the rows.

        Raises:
            EmptySet: even the best fit is farther than the radius.
            UnboundedSet: the columns are too nearly dependent for a proof.
        """
        count, size = rows.shape
        residual, term_sizes = accurate_residuals(rows, y, center)
        length = float(np.linalg.norm(residual))
        whitened = rows @ root

        # On the set, length² − 2 · slope · ‖u‖ + roundness · ‖u‖² <= reach².
        reach = radius + (DATA_ROUNDING + row_error) * float(np.linalg.norm(term_sizes))
        reach = reach * (1 + 4 * EPS + row_error) + TINY
        leak = (sum_error(size) + DATA_ROUNDING + row_error) * float(np.linalg.norm(np.abs(rows) @ np.abs(root)))
        distortion = float(np.linalg.norm(whitened.T @ whitened - np.eye(size)))
        roundness = 1 - distortion - size * sum_error(count) - leak**2
        slope = float(np.linalg.norm(residual @ whitened)) + size**0.5 * sum_error(count) * length + reach * leak
        if roundness < _LEAST_ROUNDNESS:
            raise UnboundedSet(root[:, -1:].T / np.linalg.norm(root[:, -1]))

        discriminant = slope**2 + roundness * (reach**2 - length**2 * (1 - 2 * sum_error(count)))
        if discriminant < 0:
            raise EmptySet
        largest = (slope + discriminant**0.5) / roundness
        return cls(center, root * (largest * (1 + _ROUNDINGS_IN_ROOT * size * EPS)))

    def support(self, goals: Floats, cut: Strips | None = None) -> Floats:
        """An upper limit on each goal @ x, over the part within `cut`. By weak duality, any multipliers give one."""
        bound = np.zeros(len(goals))
        unexplained = goals
        sizes = np.abs(goals)
        if cut:
            normals, offsets = self._halfspaces(cut)
            duals = np.array([_multipliers(normals @ self.root, offsets, goal @ self.root) for goal in goals])
            duals = duals.reshape(len(goals), len(offsets))
            bound = duals @ offsets + sum_error(len(offsets)) * (duals @ np.abs(offsets))
            unexplained = goals - duals @ normals
            sizes = sizes + duals @ np.abs(normals)

        error = sum_error(len(self.center) + len(cut or ())) + DATA_ROUNDING
        reach = safe_lengths(unexplained @ self.root) * (1 + error)
        reach += 2 * error * safe_lengths(sizes @ np.abs(self.root))
        minus_level, term_sizes = accurate_residuals(goals, np.zeros(len(goals)), self.center)
        return up(up(bound + reach + 2 * DATA_ROUNDING * term_sizes) - minus_level)

    def nearest(self, cut: Strips) -> float:
        """The least ‖u‖ within `cut`, or a little under it. Above 1, the cut misses the ellipsoid."""
        normals, offsets = self._halfspaces(cut)
        normals = normals @ self.root
        lengths = safe_lengths(normals) + TINY
        offsets = offsets / lengths
        if offsets.min(initial=0.0) < _PLAINLY_OUTSIDE:
            return float(-offsets.min())
        found = shortest(normals / lengths[:, None], offsets.clip(max=_PLAINLY_SLACK))
        return np.inf if found is None else found[0] * (1 - SOLVER_ERROR)

    def _halfspaces(self, cut: Strips) -> tuple[Floats, Floats]:
        """The strips as normals @ (x − center) <= offsets."""
        around = cut.around(self.center)
        normals, offsets, _ = finite_sides(cut.rows, around.low, around.high)
        return normals, offsets


def _multipliers(normals: Floats, offsets: Floats, goal: Floats) -> Floats:
    """The multipliers of normals @ u <= offsets at the largest goal @ u in the unit ball, or zeros."""
    duals = np.zeros(len(offsets))
    goal_length = safe_lengths(goal[None])[0]
    if goal_length == 0 or (normals @ goal <= offsets * goal_length).all():
        return duals
    size = len(goal)
    lengths = safe_lengths(normals) + TINY
    cutting = offsets < lengths
    within: Cone = ("positive", -normals[cutting] / lengths[cutting, None], offsets[cutting] / lengths[cutting])
    ball: Cone = ("norm", np.eye(size + 1, size, -1), np.eye(size + 1)[0])
    found = minimise(-goal / goal_length, [within, ball])
    if found is not None:
        _, all_duals = found
        duals[cutting] = all_duals[: cutting.sum()].clip(0) * goal_length / lengths[cutting]
    return duals
