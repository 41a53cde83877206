"""A model near its least-squares fit, which is all that the errors are learned from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.strata import WorkingReadings


@dataclass(frozen=True)
class LocalFit:
    """The errors are `residuals − basis @ u`, where u is the step from the least-squares fit.

    Attributes:
        basis: orthonormal columns that span the model's Jacobian.
        residuals: those of least squares, so orthogonal to the basis.
    """

    basis: Floats
    residuals: Floats

    @property
    def rows(self) -> int:
        """The number of readings."""
        return len(self.residuals)

    @property
    def size(self) -> int:
        """The number of parameters that the readings determine."""
        return self.basis.shape[1]

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the residuals."""
        return self.rows - self.size

    @cached_property
    def variance(self) -> float:
        """The usual estimate of the errors' variance."""
        return float(self.residuals @ self.residuals) / self.freedom

    @cached_property
    def skewness(self) -> float:
        """That of the residuals."""
        return float(self.residuals @ self.residuals**2) / self.rows / self.variance**1.5

    @cached_property
    def leverages(self) -> Floats:
        """How far each row's fitted value follows its own reading, from 0 to 1."""
        return np.einsum("ij,ij->i", self.basis, self.basis)

    @cached_property
    def readings(self) -> WorkingReadings:
        """The residuals, to be fitted under other covariances."""
        return WorkingReadings.of(self.basis, self.residuals)

    def weighted(self, sizes: Floats) -> "Weighted":
        """The same model, for errors whose sizes are in these proportions."""
        basis, triangle = np.linalg.qr(self.basis / sizes[:, None])
        scaled = self.residuals / sizes
        step = scaled @ basis
        root = solve_triangular(triangle, np.eye(self.size), check_finite=False)
        return Weighted(LocalFit(basis, scaled - basis @ step), root @ step, root)


@dataclass(frozen=True)
class Weighted:
    """A weighted `fit`. Its step v is the step `shift + root @ v` of the fit that it came from."""

    fit: LocalFit
    shift: Floats
    root: Floats
