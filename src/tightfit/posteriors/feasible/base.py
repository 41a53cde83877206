"""The questions that every set of parameters answers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import one_blas_thread


class ParameterSet(ABC):
    """A set of points with `size` coordinates."""

    def __init__(self, size: int) -> None:
        self._size = size

    def contains(self, x: Any) -> Any:
        """Whether the point `x` is in the set, to within rounding. For points in rows, an array of answers."""
        inside = self.holds(checks.matrix(x, "x", self._size))
        return inside if np.ndim(x) == 2 else bool(inside[0])

    @one_blas_thread
    def support(self, direction: Any) -> Any:
        """A guaranteed upper limit on direction @ x, which may be infinite. For directions in rows, an array."""
        limits = self._support(checks.matrix(direction, "direction", self._size))
        return limits if np.ndim(direction) == 2 else float(limits[0])

    @abstractmethod
    def holds(self, points: Floats) -> Bools:
        """`contains`, for checked rows."""

    @abstractmethod
    def _support(self, goals: Floats) -> Floats:
        """`support`, for checked rows."""
