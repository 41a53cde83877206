"""Least squares on standardised rows, as the elliptical posteriors need it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.solvers.fits import least_squares
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import null_space
from tightfit.solvers.strips import accurate_residuals


def require_spare_rows(count: int, rank: int) -> None:
    """Refuse to learn the size of the errors from an exact fit."""
    if count <= rank:
        raise InputError(
            f"{count} readings and {rank} parameters leave nothing to show the size of the errors. "
            "Add readings, or state the size, as in Gaussian(sd=...) or Uniform(bound=...)."
        )


@dataclass(frozen=True)
class Squares:
    """‖y − X x‖² = length² + ‖u‖² at x = center + root @ u. Columns that depend on others stay at zero."""

    X: Floats
    y: Floats
    center: Floats
    root: Floats
    residuals: Floats
    rounding: float

    @classmethod
    def of(cls, X: Floats, y: Floats) -> Self:
        """Solve. Raises UnboundedSet if the columns are too nearly dependent to tell which."""
        n = X.shape[1]
        columns: Ints = np.arange(n)
        try:
            x, frame = least_squares(X, y)
        except UnboundedSet:
            columns = null_space(X)[0]
            if not len(columns):
                return cls(X, y, np.zeros(n), np.zeros((n, 0)), y, 0.0)
            x, frame = least_squares(X[:, columns], y)
        center, root = np.zeros(n), np.zeros((n, len(columns)))
        center[columns], root[columns] = x, frame.vectors(np.eye(len(columns)))
        residuals, size = accurate_residuals(X, y, center)
        return cls(X, y, center, root, residuals, EPS * float(np.linalg.norm(size)) + 1e-150)

    @property
    def length(self) -> float:
        """The norm of the residuals, or of their rounding if that is larger."""
        return max(float(np.linalg.norm(self.residuals)), self.rounding)

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self.root.shape[1]

    def classical(self, count: int) -> tuple[Floats, Floats, int]:
        """The fit, a root of its usual covariance, and its degrees of freedom, if there were `count` readings."""
        require_spare_rows(count, self.rank)
        return self.center, self.root * self.length / (count - self.rank) ** 0.5, count - self.rank

    @cached_property
    def compressed(self) -> tuple[Floats, Floats]:
        """As many rows as the rank, whose residuals are −u."""
        rows = (self.X @ self.root).T @ self.X
        return rows, rows @ self.center
