"""Errors whose density depends on a weighted sum of their squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen
from tightfit.errors import InputError
from tightfit.noise.base import Noise, per_row, size


def _symmetric(value: Any, name: str) -> Floats:
    matrix = checks.finite(checks.numeric(value, name), name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix with a row for each reading, not of shape {matrix.shape}.")
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-10 * np.outer(sizes, sizes)).any():
        raise InputError(f"{name} must be symmetric.")
    return frozen((matrix + matrix.T) / 2)


def _root(matrix: Floats, name: str) -> Floats:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite.") from None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Gaussian(Noise):
    """Normal errors about `mean`, with a known `sd` or a covariance matrix `cov`.

    With neither, the errors share one unknown standard deviation, and the limits are those of least squares.
    """

    sd: Any = None
    cov: Any = None
    mean: Any = None

    def __post_init__(self) -> None:
        if self.sd is not None and self.cov is not None:
            raise InputError("Gaussian takes sd= or cov=, not both.")
        if self.sd is not None:
            self._keep("sd", size(self.sd, "sd", least=0, exclusive=True))
        if self.cov is not None:
            self._keep("cov", _symmetric(self.cov, "cov"))
            self._keep("_root", _root(self.cov, "cov"))
        if self.mean is not None:
            self._keep("mean", size(self.mean, "mean"))

    @property
    def known(self) -> bool:
        """Whether the size of the errors is stated."""
        return self.sd is not None or self.cov is not None

    @property
    def law(self) -> bool:
        return self.known

    def middle_and_size(self, count: int) -> tuple[Floats, Floats]:
        middle = per_row(0.0 if self.mean is None else self.mean, "mean", count)
        if self.cov is not None:
            return middle, per_row(np.sqrt(self.cov.diagonal()), "The diagonal of cov", count)
        return middle, per_row(1.0 if self.sd is None else self.sd, "sd", count)

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self.cov is None:
            return super().standardised(X, y)
        root, middle = vars(self)["_root"], self.middle_and_size(len(y))[0]
        return solve_triangular(root, X, lower=True), solve_triangular(root, y - middle, lower=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UniformBall(Noise):
    """Errors uniform in qᵀ W q <= radius². The `weight` W is a matrix or its diagonal; the identity by default."""

    radius: Any
    weight: Any = None

    def __post_init__(self) -> None:
        self._keep("radius", float(checks.vector(self.radius, "radius", 1, "ball")[0]))
        if not self.radius > 0:
            raise InputError(f"radius must be above 0, not {self.radius:g}.")
        if np.ndim(self.weight) == 2 and np.shape(self.weight)[1] > 1:
            self._keep("weight", _symmetric(self.weight, "weight"))
            self._keep("_root", _root(self.weight, "weight"))
        elif self.weight is not None:
            self._keep("weight", size(self.weight, "weight", least=0, exclusive=True))

    @cached_property
    def conditioning(self) -> float:
        """How much weighting can magnify rounding errors."""
        if np.ndim(self.weight) < 2:
            return 0.0 if self.weight is None else 1.0
        sizes = np.sqrt(self.weight.diagonal())
        return len(sizes) * float(np.linalg.cond(self.weight / sizes / sizes[:, None]))

    def reach(self, count: int) -> Floats:
        """The largest that each row's error can be."""
        sizes = (
            np.sqrt(np.linalg.inv(self.weight).diagonal())
            if np.ndim(self.weight) == 2
            else self.middle_and_size(count)[1]
        )
        return self.radius * sizes * (1 + 1e-14 * (1 + self.conditioning))

    def middle_and_size(self, count: int) -> tuple[Floats, Floats]:
        weight = self.weight.diagonal() if np.ndim(self.weight) == 2 else 1.0 if self.weight is None else self.weight
        return np.zeros(count), per_row(weight, "weight", count) ** -0.5

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        sizes = self.middle_and_size(len(y))[1]
        if np.ndim(self.weight) < 2:
            return X / sizes[:, None], y / sizes
        return vars(self)["_root"].T @ X, y @ vars(self)["_root"]
