"""Nonlinear least squares within a box, from many starts at once.

This is the method of Levenberg and Marquardt with the scaling of Moré (1978). A problem at one point is given as the
*triangle* of [J r]: R of the QR factors of the model's Jacobian, with the residuals as a last column.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import linalg

from tightfit._kernels import triangles as kernels
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.solvers.frames import RANK_TOLERANCE, triangle_of

FIRST_DAMPING = 1e-4
#: The damping falls by the first factor after a step that helps, and rises by the second after one that does not.
DAMPING_FALL = 10.0
DAMPING_RISE = 8.0
#: With less, a step is that of Gauss and Newton even on a very thin ridge. With more, it is lost in rounding.
LEAST_DAMPING = 1e-24
MOST_DAMPING = 1e10
#: After so many steps, a start is given up if at its present pace it could not come near the best in as many again.
PATIENCE = 6
#: The dampings of `damped_steps`, for columns of about unit length.
DAMPINGS = (0.0, *np.logspace(-14, 2, 9))


def triangles(columns: Floats, extra: Floats | None = None) -> Floats:
    """R for each of some matrices. columns[j, i] is column j of matrix i, and every matrix has extra[j] under that."""
    size, count, _ = columns.shape
    result = np.empty((count, size, size))
    extra = np.empty((size, 0)) if extra is None else np.ascontiguousarray(extra)
    kernels.triangles(np.ascontiguousarray(columns), extra, result)
    return result


def solved(triangle: Floats, sides: Floats) -> Floats:
    """For each triangle, the solution with its leading block for a row of `sides`."""
    solutions = np.array(sides, order="C")
    kernels.substitute(np.ascontiguousarray(triangle), solutions)
    return solutions


def misfits(triangle: Floats) -> Floats:
    """The norm of the residuals for each triangle. It is infinite where the model is undefined."""
    norms = np.hypot.reduce(triangle[:, :, -1], axis=1)
    return np.where(np.isnan(norms), np.inf, norms)


def damped_steps(X: Floats, residuals: Floats, room: Floats) -> Iterator[Floats]:
    """Ever shorter least-squares solutions of X @ step = residuals, from room[0] to room[1]. The first is undamped."""
    free = room[0] < room[1]
    largest = np.abs(X[:, free]).max(axis=0)
    scale = np.where(largest > 0, largest, 1.0) * len(X) ** 0.5
    triangle = triangle_of(np.c_[X[:, free] / scale, residuals])
    limits = room[:, free] * scale
    wanted = np.r_[triangle[:, -1], np.zeros(len(scale))]
    for damping in DAMPINGS:
        rows = np.r_[triangle[:, :-1], damping**0.5 * np.eye(len(scale))]
        scaled = linalg.lstsq(rows, wanted, RANK_TOLERANCE, check_finite=False)[0] if free.any() else np.empty(0)
        if (scaled != scaled.clip(*limits)).any():
            scaled = scipy.optimize.lsq_linear(rows, wanted, limits, method="bvls").x
        step = np.zeros(len(free))
        step[free] = scaled / scale
        yield step


@dataclass(frozen=True)
class LevenbergMarquardt:
    """A problem, and how far to take it.

    Attributes:
        linearised: the triangle at each of some points.
        limits: the lower and the upper ends of the box, which may be infinite.
        typical: no step moves a coordinate by more than its own size plus this.
        tolerance: a start has converged when a full step would gain less than this share of the sum of squares.
        most_steps: the steps that one start may take.
        rival: a start is worth following while its misfit might come within this factor of the best.
        first_damping: the less it is, the more the starts are trusted.
    """

    linearised: Callable[[Floats], Floats]
    limits: Floats
    typical: Floats
    tolerance: float
    most_steps: int
    rival: float = np.inf
    first_damping: float = FIRST_DAMPING

    def run(self, starts: Floats, pinned: Bools | None = None) -> tuple[Floats, Floats]:
        """The local minimum from each start, and its misfit. Coordinates that are `pinned` stay as they start."""
        points = starts.copy()
        pinned = np.zeros(points.shape, bool) if pinned is None else pinned
        triangle = self.linearised(points)
        misfit = misfits(triangle)
        damping = np.full(len(points), self.first_damping)
        scales = np.zeros(points.shape)
        earlier = misfit.copy()
        moving = np.flatnonzero(np.isfinite(misfit))
        with np.errstate(all="ignore"):
            for count in range(1, self.most_steps + 1):
                columns = self._movable(points[moving], triangle[moving], pinned[moving])
                gains = misfits(triangles(columns)[:, :-1]) / misfit[moving]
                going = (gains**2 > self.tolerance) & (damping[moving] < MOST_DAMPING)
                if count % PATIENCE == 0:
                    going &= self._hopeful(moving, misfit, earlier)
                    earlier = misfit.copy()
                moving = moving[going]
                if not len(moving):
                    break

                columns = columns[:, going]
                scales[moving] = np.maximum(scales[moving] / 2, np.hypot.reduce(columns[:-1], axis=2).T)
                trials = self._stepped(points[moving], columns, np.sqrt(damping[moving, None]) * scales[moving])
                found = self.linearised(trials)
                is_better = misfits(found) < misfit[moving]
                better = moving[is_better]
                points[better] = trials[is_better]
                triangle[better] = found[is_better]
                misfit[better] = misfits(found[is_better])
                damping[moving] *= np.where(is_better, 1 / DAMPING_FALL, DAMPING_RISE)
                damping.clip(LEAST_DAMPING, out=damping)
        return points, misfit

    def _movable(self, points: Floats, triangle: Floats, pinned: Bools) -> Floats:
        """The triangles' columns, with zeros for the coordinates that are pinned or that press against the box."""
        downhill = np.einsum("irj,ir->ij", triangle[:, :, :-1], triangle[:, :, -1])
        held = pinned | np.where(downhill > 0, points >= self.limits[1], points <= self.limits[0])
        columns = triangle.transpose(2, 0, 1).copy()
        columns[:-1][held.T] = 0.0
        return columns

    def _hopeful(self, moving: Ints, misfit: Floats, earlier: Floats) -> Bools:
        pace = misfit[moving] / earlier[moving]
        return ~(misfit[moving] * pace**PATIENCE > self.rival * misfit.min())

    def _stepped(self, points: Floats, columns: Floats, penalties: Floats) -> Floats:
        count, size = points.shape
        ridge = np.zeros((size + 1, count, size))
        ridge[np.arange(size), :, np.arange(size)] = penalties.T
        damped = triangles(np.concatenate([columns, ridge], axis=2))
        steps = solved(damped, damped[:, :-1, -1])
        overreach = np.abs(steps / (np.abs(points) + self.typical)).max(axis=1, keepdims=True, initial=1.0)
        return (points + steps / overreach).clip(*self.limits)
