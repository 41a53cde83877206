"""The questions that every set of parameters answers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError


class ParameterSet(ABC):
    """A set of points with `size` coordinates."""

    #: What the set is, for refusing the questions that only a polytope answers.
    shape = "not a polytope"
    #: What the limits are on, that `with_wider_errors` widens.
    errors_named = "the errors"

    def __init__(self, size: int) -> None:
        self.size = size

    def contains(self, x: Any) -> Any:
        """Whether a point is in the set, to within rounding.

        Args:
            x: one value for each parameter, or several points in rows.

        Returns:
            True or False, or for several points an array of answers.

        Example:
            >>> import tightfit as tf
            >>> tf.Problem([1, 1], [4.9, 5.1], noise=tf.Bounded(bound=0.5)).set.contains([5.3])
            True
        """
        inside = self.holds(checks.matrix(x, "x", self.size))
        return inside if np.ndim(x) == 2 else bool(inside[0])

    @one_blas_thread
    def support(self, direction: Any) -> Any:
        """A guaranteed upper limit on direction @ x over the set.

        Args:
            direction: one weight for each parameter, or several directions in rows.

        Returns:
            The limit, which may be infinite, or for several directions an array of them.

        Example:
            >>> import tightfit as tf
            >>> round(tf.Problem([1, 1], [4.9, 5.1], noise=tf.Bounded(bound=0.5)).set.support([2]), 6)
            10.8
        """
        limits = self.upper_limits(checks.matrix(direction, "direction", self.size))
        return limits if np.ndim(direction) == 2 else float(limits[0])

    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """Refused, unless the set is a polytope."""
        raise self._lacks("half-spaces")

    def vertices(self) -> Floats:
        """Refused, unless the set is a polytope."""
        raise self._lacks("vertices")

    def volume(self) -> float:
        """Refused, unless the set is a polytope or an ellipsoid."""
        raise self._lacks("formula for its volume")

    def _lacks(self, what: str) -> InputError:
        return InputError(f"The set is {self.shape}, which has no {what}. Use contains() or support().")

    @abstractmethod
    def holds(self, points: Floats) -> Bools:
        """`contains`, for checked rows."""

    @abstractmethod
    def upper_limits(self, goals: Floats) -> Floats:
        """`support`, for checked rows."""

    def widths(self) -> Floats:
        """The width of the guaranteed limits of each parameter."""
        axes = np.eye(self.size)
        limits = self.upper_limits(np.concatenate([axes, -axes]))
        return limits[: self.size] + limits[self.size :]

    def with_wider_errors(self, factor: float) -> "ParameterSet | None":
        """The set if the limits on the errors were this many times as wide. None if it does not rest on them."""
        return None

    def least_error_factor(self) -> tuple[float, str]:
        """The least such factor for which the set is not empty.

        Also "", or if the factor is not exact, whether the room that it leaves is "at least" or "at most" the truth.
        """
        raise NotImplementedError
