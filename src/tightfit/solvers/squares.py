"""Least squares on standardised rows, as the elliptical posteriors need it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import qr

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.solvers.fits import least_squares
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import null_space
from tightfit.solvers.strips import accurate_residuals

_LEAST_ROUNDING = 1e-150  # for readings that are all zero; its square does not underflow
_INDEPENDENT = 1e-12  # a column is well clear of the others' rounding if this share of it is left beside them


def orthonormal(rows: Floats) -> tuple[Floats, Floats]:
    """A matrix R for which rows @ R has orthonormal columns with the same span, and those columns."""
    fit = Squares.lenient(rows, np.zeros(len(rows)))
    return fit.root, fit.basis


def require_spare_rows(count: int, rank: int) -> None:
    """Refuse to learn the size of the errors from an exact fit of `rank` parameters to `count` readings."""
    if count <= rank:
        raise InputError(
            f"{checks.counted(count, 'reading')} and {checks.counted(rank, 'parameter')} "
            f"leave nothing to show the size of the errors. "
            "Add readings, or state the size, as in Gaussian(sd=...) or Uniform(bound=...)."
        )


@dataclass(frozen=True)
class Squares:
    """A least-squares fit: ‖y − X x‖² = length² + ‖u‖² at x = center + root @ u.

    Attributes:
        X: the rows.
        y: the readings.
        center: the fit. The parameters of columns that depend on others stay at zero.
        root: one column for each independent column of X.
        residuals: y − X @ center.
        rounding: the norm that rounding alone could give the residuals.

    >>> import numpy as np
    >>> from tightfit.solvers.squares import Squares
    >>> fit = Squares.of(np.ones((2, 1)), np.array([1.0, 3.0]))
    >>> fit.center.tolist(), fit.residuals.tolist()
    ([2.0], [-1.0, 1.0])
    """

    X: Floats
    y: Floats
    center: Floats
    root: Floats
    residuals: Floats
    rounding: float

    @classmethod
    def of(cls, X: Floats, y: Floats) -> Self:
        """Solve. Raises UnboundedSet if the columns are too nearly dependent to tell which."""
        size = X.shape[1]
        columns: Ints = np.arange(size)
        try:
            x, frame = least_squares(X, y)
        except UnboundedSet:
            columns, _ = null_space(X)
            if not len(columns):
                return cls(X, y, np.zeros(size), np.zeros((size, 0)), y, 0.0)
            x, frame = least_squares(X[:, columns], y)

        center = np.zeros(size)
        center[columns] = x
        root = np.zeros((size, len(columns)))
        root[columns] = frame.vectors(np.eye(len(columns)))
        residuals, term_sizes = accurate_residuals(X, y, center)
        rounding = EPS * float(np.linalg.norm(term_sizes)) + _LEAST_ROUNDING
        return cls(X, y, center, root, residuals, rounding)

    @classmethod
    def lenient(cls, X: Floats, y: Floats) -> Self:
        """`of`, where one of two columns that agree to nearly every digit will do, as far out on a level curve.

        The columns may be too large to square, as the derivative by a is in a * exp(b * year).
        """
        sizes = np.abs(X).max(axis=0, initial=0.0)
        sizes[sizes == 0] = 1.0
        columns = X / sizes
        try:
            fit = cls.of(columns, y)
        except UnboundedSet:
            triangle, order = qr(columns, mode="r", pivoting=True)
            pivots = np.abs(triangle.diagonal())
            columns[:, order[np.count_nonzero(pivots > _INDEPENDENT * pivots[0]) :]] = 0.0
            fit = cls.of(columns, y)
        return replace(fit, X=X, center=fit.center / sizes, root=fit.root / sizes[:, None])

    @property
    def basis(self) -> Floats:
        """Orthonormal columns that span those of X."""
        return self.X @ self.root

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
        freedom = count - self.rank
        return self.center, self.root * self.length / freedom**0.5, freedom

    @cached_property
    def compressed(self) -> tuple[Floats, Floats]:
        """As many rows and readings as the rank, whose residuals are −u."""
        rows = (self.X @ self.root).T @ self.X
        return rows, rows @ self.center
