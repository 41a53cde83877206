"""One step of nonlinear least squares within limits (Levenberg, 1944; Marquardt, 1963)."""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import linalg

from tightfit._utils.arrays import Floats
from tightfit.solvers.frames import triangle_of

#: The dampings, in the order in which they are tried, for columns of about unit length.
DAMPINGS = (0.0, *np.logspace(-14, 2, 9))
#: Singular values under this share of the largest are rounding errors.
RANK_TOLERANCE = 1e-13


class Descent:
    """The least-squares solutions of X @ step = residuals that keep `start` + step from `lower` to `upper`."""

    def __init__(self, start: Floats, X: Floats, residuals: Floats, lower: Floats, upper: Floats) -> None:
        self._start = start
        self._free = lower < upper
        largest = np.abs(X[:, self._free]).max(axis=0)
        self._scale = np.where(largest > 0, largest, 1.0) * len(X) ** 0.5
        self._triangle = triangle_of(np.c_[X[:, self._free] / self._scale, residuals])
        self._room = [(side - start)[self._free] * self._scale for side in (lower, upper)]

    def damped(self, damping: float) -> Floats:
        """Where a step leads. With no damping it is Gauss and Newton's."""
        size = len(self._scale)
        rows = np.r_[self._triangle[:, :-1], damping**0.5 * np.eye(size)]
        wanted = np.r_[self._triangle[:, -1], np.zeros(size)]
        step = linalg.lstsq(rows, wanted, RANK_TOLERANCE, check_finite=False)[0] if size else np.empty(0)
        if (step != step.clip(*self._room)).any():
            step = scipy.optimize.lsq_linear(rows, wanted, self._room, method="bvls").x
        moved = self._start.copy()
        moved[self._free] += step / self._scale
        return moved

    def better(self, cost: Callable[[Floats], float], present: float) -> tuple[Floats, float]:
        """Where the longest step that lowers the cost leads, and the cost there; or else the start."""
        for damping in DAMPINGS:
            trial = self.damped(damping)
            if (lowered := cost(trial)) < present:
                return trial, lowered
        return self._start, present


def inverse_triangle(X: Floats) -> Floats:
    """A square root of the inverse of XᵀX, upper triangular. It is huge where X determines nothing."""
    lengths = np.linalg.norm(X, axis=0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    triangle = triangle_of(np.r_[X / lengths, RANK_TOLERANCE * np.eye(len(lengths))])
    return linalg.solve_triangular(triangle, np.eye(len(lengths))) / lengths[:, None]
