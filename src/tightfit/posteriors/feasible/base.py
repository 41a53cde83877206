"""The questions that every set of parameters answers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.observations.forward import Forward
from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.sets.polytope import Polytope
from tightfit.solvers.strips import Strips

#: Each step towards the inner point keeps this share of the distance, and the last goes all the way.
SHARES_KEPT = (*[0.8] * 20, 0.0)


class ParameterSet(ABC):
    """A set of points with `size` coordinates. A `target` is a matrix with one quantity a row."""

    #: What the set is, for refusing the questions that only a polytope answers.
    shape = "not a polytope"
    #: What the limits are on, that `with_wider_errors` widens.
    errors_named = "the errors"
    #: Whether hundreds of guaranteed limits can be afforded.
    cheap_limits = True

    def __init__(self, size: int) -> None:
        self.size = size

    def contains(self, x: Any) -> bool | Bools:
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
    def support(self, direction: Any) -> float | Floats:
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

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Guaranteed lower and upper limits, infinite where the errors have no bound.

        Raises InconsistentDataError if the set is empty, and UnboundedError if the target is not determined.
        """
        upper, negated = np.split(self.upper_limits(np.concatenate([target, -target])), 2)
        return -negated, upper

    def require_determined(self, target: Floats) -> None:
        """Raise as `limits` would. A set whose limits are costly can check more cheaply."""
        self.limits(target)

    def require_not_empty(self) -> None:
        """Raise InconsistentDataError if the readings conflict."""
        self.limits(np.zeros((1, self.size)))

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        """If `limits` may be well outside the true set: limits that it is known to reach."""
        return None

    def ranges(self, model: Forward) -> Floats:
        """Guaranteed limits on the values of a curve: the lower ones, and under them the upper."""
        return np.outer([-np.inf, np.inf], np.ones(len(model.inputs)))

    @property
    def why_no_guarantee(self) -> str:
        """As a clause, the reason why errors that have limits give no more than the prior ones; if there is any."""
        return ""

    @property
    def as_polytope(self) -> Polytope | None:
        """The set, if it is a polytope."""
        return None

    @property
    def as_ellipsoid(self) -> Ellipsoid | None:
        """An ellipsoid that holds the set, if the set is one or part of one."""
        return None

    def inner_point(self) -> Floats:
        """Parameters well inside the set."""
        raise NotImplementedError

    def clipped(self, points: Floats) -> Floats:
        """A point, or each row of them, within the prior bounds."""
        return points

    def retracted(self, points: Floats) -> Floats:
        """The same, drawn towards the middle of the set until it is inside."""
        moved = np.array(self.clipped(points), ndmin=2)
        outside = np.flatnonzero(~self.holds(moved))
        if len(outside):
            inner = self.inner_point()
            for share in SHARES_KEPT:
                moved[outside] = inner + share * (moved[outside] - inner)
                outside = outside[~self.holds(moved[outside])]
                if not len(outside):
                    break
        return moved.reshape(points.shape)

    def tightened(self, target: Floats, lower: Floats, upper: Floats, reached: Bools) -> tuple[Floats, Floats]:
        """Limits of the part of the set that lies in a box, which hold the same mass as the box.

        `reached` marks the faces (lower in row 0, upper in row 1) that the set is known to touch.
        """
        if reached.all():
            return lower, upper
        limits = np.stack([-lower, upper])
        goals = np.stack([-target, target])[~reached]
        found = self.support_within(goals, Strips.between(target, lower, upper))
        limits[~reached] = np.minimum(limits[~reached], found)
        return -limits[0], limits[1]

    def support_within(self, goals: Floats, cut: Strips) -> Floats:
        """An upper limit on each goal @ x over the part of the set within `cut`; infinite if none is known."""
        polytope = self.as_polytope
        return np.full(len(goals), np.inf) if polytope is None else polytope.support(goals, cut)

    def rounding_bound(self, target: Floats) -> Floats:
        """How far each quantity may lie from the draws, where those leave out a thickness of rounding size."""
        return np.zeros(len(target))

    def deciding(self) -> Ints:
        """The rows that the guaranteed limits of the parameters rest on, as far as that is known."""
        return np.empty(0, int)

    def suspects(self) -> Ints:
        """The rows that the parameters which need the fewest outliers take for those."""
        return np.empty(0, int)

    def notes(self) -> list[str]:
        """Sentences for a summary: what the guaranteed limits are worth."""
        return []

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
