"""The set ‖y − rows @ x‖ <= radius within some half-spaces, with limits that allow for rounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, safe_lengths, up
from tightfit.solvers.conic import minimise, shortest
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import sum_error
from tightfit.solvers.strips import DATA_ROUNDING, Strips, accurate_residuals


@dataclass(frozen=True)
class Ellipsoid:
    """Holds the set: x = center + root @ u with ‖u‖ <= 1."""

    center: Floats
    root: Floats

    @classmethod
    def around(cls, rows: Floats, y: Floats, radius: float, center: Floats, root: Floats, doubt: float) -> Self:
        """From a least-squares `center`, and a `root` that makes the rows about orthonormal. Raises EmptySet.

        How far both are from that is measured, so neither needs to be trusted. `doubt` is the relative
        error that weighting has already put into the rows.
        """
        (m, n), (residual, size) = rows.shape, accurate_residuals(rows, y, center)
        Q = rows @ root
        reach = (radius + (DATA_ROUNDING + doubt) * float(np.linalg.norm(size))) * (1 + 4 * EPS + doubt) + TINY
        leak = (sum_error(n) + DATA_ROUNDING + doubt) * float(np.linalg.norm(np.abs(rows) @ np.abs(root)))
        length = float(np.linalg.norm(residual))
        # length² − 2 · slope · ‖u‖ + roundness · ‖u‖² <= (reach + leak · ‖u‖)² on the set.
        roundness = 1 - float(np.linalg.norm(Q.T @ Q - np.eye(n))) - n * sum_error(m) - leak**2
        slope = float(np.linalg.norm(residual @ Q)) + n**0.5 * sum_error(m) * length + reach * leak
        if roundness < 0.5:
            raise UnboundedSet(root[:, -1:].T / np.linalg.norm(root[:, -1]))
        room = slope**2 + roundness * (reach**2 - length**2 * (1 - 2 * sum_error(m)))
        if room < 0:
            raise EmptySet
        return cls(center, root * ((slope + room**0.5) / roundness * (1 + 8 * n * EPS)))

    def support(self, goals: Floats, walls: Strips | None = None) -> Floats:
        """An upper limit on each goal @ x, over the part within `walls`. Any multipliers on those give one."""
        bound, rest, sizes = np.zeros(len(goals)), goals, np.abs(goals)
        if walls is not None and len(walls):
            normals, offsets = self.sides(walls)
            duals = np.array([self._multipliers(normals @ self.root, offsets, goal @ self.root) for goal in goals])
            duals = duals.reshape(len(goals), len(offsets))
            bound = duals @ offsets + sum_error(len(offsets)) * (duals @ np.abs(offsets))
            rest, sizes = goals - duals @ normals, sizes + duals @ np.abs(normals)
        error = sum_error(len(self.center) + len(walls or ())) + DATA_ROUNDING
        reach = safe_lengths(rest @ self.root) * (1 + error) + 2 * error * safe_lengths(sizes @ np.abs(self.root))
        minus_level, size = accurate_residuals(goals, np.zeros(len(goals)), self.center)
        return up(up(bound + reach + 2 * DATA_ROUNDING * size) - minus_level)

    def sides(self, walls: Strips) -> tuple[Floats, Floats]:
        """The walls as normals @ (x − center) <= offsets."""
        around = walls.around(self.center)
        normals, offsets = np.concatenate([walls.rows, -walls.rows]), np.concatenate([around.high, -around.low])
        return normals[offsets < np.inf], offsets[offsets < np.inf]

    def nearest(self, walls: Strips) -> float:
        """The least ‖u‖ within the walls, or a little under it. Above 1, the walls miss the ellipsoid."""
        normals, offsets = self.sides(walls)
        normals = normals @ self.root
        lengths = safe_lengths(normals) + TINY
        normals, offsets = normals / lengths[:, None], offsets / lengths
        if offsets.min(initial=0.0) < -1e3:
            return float(-offsets.min())
        found = shortest(normals, offsets.clip(max=1e6))
        return np.inf if found is None else found[0] * (1 - 1e-7)

    @staticmethod
    def _multipliers(normals: Floats, offsets: Floats, goal: Floats) -> Floats:
        lengths, size, duals = safe_lengths(normals) + TINY, safe_lengths(goal[None])[0], np.zeros(len(offsets))
        if size == 0 or (normals @ goal <= offsets * size).all():
            return duals
        near, n = offsets < lengths, len(goal)
        within = ("positive", -normals[near] / lengths[near, None], offsets[near] / lengths[near])
        found = minimise(-goal / size, [within, ("norm", np.eye(n + 1, n, -1), np.eye(n + 1)[0])])
        if found is not None:
            duals[near] = found[1][: near.sum()].clip(0) * size / lengths[near]
        return duals
