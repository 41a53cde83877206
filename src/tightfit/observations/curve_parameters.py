"""What is known of a nonlinear model's parameters before the readings: their bounds, and where to start."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints

#: A parameter with finite bounds and no start is taken to be of this share of their width, or of its own size.
TYPICAL_SHARE = 0.01


@dataclass(frozen=True)
class Parameters:
    """Searches and samplers work on *points*, which have only the parameters that the bounds do not fix.

    Attributes:
        bounds: the lower ones, and under them the upper. They may be infinite.
        start: NaN where the user gave none.
        is_uniform: the prior is uniform within the bounds, and not the invariant one.
    """

    names: tuple[str, ...]
    bounds: Floats
    start: Floats
    is_uniform: bool = False

    @cached_property
    def free(self) -> Ints:
        """The positions of the parameters that points have."""
        return np.flatnonzero(self.bounds[0] < self.bounds[1])

    @cached_property
    def limits(self) -> Floats:
        """The bounds of points."""
        return self.bounds[:, self.free]

    @cached_property
    def widths(self) -> Floats:
        """Of those limits."""
        return self.limits[1] - self.limits[0]

    @property
    def is_boxed(self) -> bool:
        """Whether every bound is finite, as a guarantee needs."""
        return bool(np.isfinite(self.bounds).all())

    @cached_property
    def first_guess(self) -> Floats:
        """The start. Without one it is the middle of the bounds, or else 1, or a point near the only bound."""
        lower, upper = self.bounds
        with np.errstate(invalid="ignore"):
            above = np.where(lower < 1, 1.0, 2 * lower)
            below = np.where(upper > 1, 1.0, upper - np.maximum(np.abs(upper), 1))
            guess = np.where(np.isfinite(upper), below, above)
            guess = np.where(np.isfinite(upper - lower), lower / 2 + upper / 2, guess)
        return np.where(np.isnan(self.start), guess, self.start)

    @cached_property
    def typical(self) -> Floats:
        """A size for each parameter, by which it may move even when it is near 0."""
        width = self.bounds[1] - self.bounds[0]
        otherwise = np.where(np.isfinite(width), TYPICAL_SHARE * width, 1.0)
        return np.where(np.abs(self.start) > 0, np.abs(self.start), otherwise)

    def filled(self, points: Floats) -> Floats:
        """All the parameters, for a point or for each row of them."""
        if len(self.free) == len(self.names):
            return points
        params = np.broadcast_to(self.bounds[0], (*points.shape[:-1], len(self.names))).copy()
        params[..., self.free] = points
        return params

    def allows(self, points: Floats) -> Bools:
        """Which points are within the bounds."""
        return np.asarray(((self.limits[0] <= points) & (points <= self.limits[1])).all(axis=-1))

    def named(self, chosen: Bools) -> list[str]:
        """The names of some of a point's coordinates."""
        return [self.names[j] for j in self.free[chosen]]

    def described(self, point: Floats, digits: int = 6) -> str:
        """A point as a message gives it."""
        return ", ".join(
            f"{name} = {value:.{digits}g}" for name, value in zip(self.names, self.filled(point), strict=True)
        )
