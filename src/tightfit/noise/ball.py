"""Errors whose total energy has a limit."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.likelihoods.ball import BallLikelihood
from tightfit.likelihoods.base import Likelihood
from tightfit.noise.base import Noise
from tightfit.noise.sizes import Size, per_row, positive_definite, positive_size


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UniformBall(Noise):
    """Errors q that, taken together, are uniform in the ball qᵀ W q <= radius².

    Args:
        radius: the limit on the weighted norm of the errors.
        weight: W, as a matrix or as its diagonal; the identity by default.

    Example:
        >>> import tightfit as tf
        >>> box = tf.Problem([1, 1, 1, 1], [5, 5, 5, 5], noise=tf.UniformBall(radius=1)).worst_case()
        >>> print(box.lower.round(6), box.upper.round(6))
        [4.5] [5.5]
    """

    radius: float
    weight: Size | None = None

    def __post_init__(self) -> None:
        self._keep("radius", float(checks.vector(self.radius, "radius", 1, "ball")[0]))
        if not self.radius > 0:
            raise InputError(f"radius must be above 0, not {self.radius:g}.")
        if self.weight is None:
            return
        shape = () if isinstance(self.weight, str) else checks.numeric(self.weight, "weight").shape
        if len(shape) == 2 and shape[1] > 1:
            weight, root = positive_definite(self.weight, "weight")
            self._keep("weight", weight)
            self._keep("_root", root)
        else:
            self._keep("weight", positive_size(self.weight, "weight"))

    @property
    def describes_whole_record(self) -> bool:
        return True

    def likelihood(self, count: int) -> Likelihood:
        if isinstance(self.weight, np.ndarray) and self.weight.ndim == 2:
            size = per_row(self.weight.diagonal(), "weight", count) ** -0.5
            return BallLikelihood(repr(self), self.radius, size, self.weight, vars(self)["_root"])
        size = per_row(1.0 if self.weight is None else self.weight, "weight", count) ** -0.5
        return BallLikelihood(repr(self), self.radius, size)
