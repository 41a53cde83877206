"""Errors that, taken together, are uniform in a ball."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Rows
from tightfit.sampling.chains import HARD_EDGE_SLOPE

#: Covers the rounding of an inverse's diagonal and its square root, for each unit of the condition number.
REACH_ROUNDING = 1e-14


class BallLikelihood(Likelihood):
    """qᵀ W q <= radius². W is diagonal, with 1 / size² there, unless it is given whole with its Cholesky root."""

    couples_rows = True
    is_flat = True
    is_log_concave = True
    radius: float

    def __init__(
        self, name: str, radius: float, size: Floats, weight: Floats | None = None, root: Floats | None = None
    ) -> None:
        super().__init__(name, len(size), center=np.zeros(len(size)), size=size)
        self.radius = radius
        self._weight = weight
        self._root = root

    @cached_property
    def _conditioning(self) -> float:
        """How much weighting can magnify rounding errors."""
        if self._weight is None:
            return float((self.size != 1).any())
        scales = np.sqrt(self._weight.diagonal())
        return self.count * float(np.linalg.cond(self._weight / scales / scales[:, None]))

    @property
    def weighting_error(self) -> float:  # type: ignore[override]
        return 4 * EPS * self._conditioning

    def reach(self) -> tuple[Floats, Floats]:
        sizes = self.size if self._weight is None else np.sqrt(np.linalg.inv(self._weight).diagonal())
        largest = self.radius * sizes * (1 + REACH_ROUNDING * (1 + self._conditioning))
        return -largest, largest

    @property
    def sd(self) -> Floats:
        return self.reach()[1] / np.sqrt(self.count + 2)

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self._root is None:
            return super().standardised(X, y)
        return self._root.T @ X, y @ self._root

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return residuals / self.size if self._root is None else residuals @ self._root

    def largest_norm(self, reach: Floats) -> float:
        if self._root is None:
            return super().largest_norm(reach)
        return float(np.linalg.norm(reach @ np.abs(self._root)))

    def log_density(self, standardised: Floats) -> Floats:
        squares = np.einsum("ij,ij->i", standardised, standardised)
        return -HARD_EDGE_SLOPE * (squares / self.radius**2 - 1).clip(0)

    def notes(self) -> list[str]:
        return ["The errors, taken together, are taken to be uniform in a ball."]
