"""Errors whose total energy has a limit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.ball import BallLikelihood
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood, GaussianLikelihood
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

    @property
    def _matrix(self) -> Floats | None:
        """The weight, unless only its diagonal was given."""
        return self.weight if isinstance(self.weight, np.ndarray) and self.weight.ndim == 2 else None

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        matrix = self._matrix
        if matrix is None:
            return super().of_rows(rows, count)
        # The other rows' errors may be anything, which leaves these more room than their own block of W would.
        return self._with({"weight": np.linalg.inv(np.linalg.inv(matrix)[rows][:, rows])})

    def beside_others(self, count: int) -> Noise:
        ball = self.likelihood(count)
        matrix = self._matrix
        if matrix is None:
            return _BallByRows(repr(self), ball.reach()[1], ball.sd)
        cov = np.linalg.inv(matrix) * self.radius**2 / (count + 2)
        return _BallByRows(repr(self), ball.reach()[1], ball.sd, cov)

    def likelihood(self, count: int) -> Likelihood:
        matrix = self._matrix
        if matrix is not None:
            size = per_row(matrix.diagonal(), "weight", count) ** -0.5
            return BallLikelihood(repr(self), self.radius, size, matrix, vars(self)["_root"])
        size = per_row(1.0 if self.weight is None else self.weight, "weight", count) ** -0.5
        return BallLikelihood(repr(self), self.radius, size)


@dataclass(frozen=True, eq=False, repr=False)
class _BallByRows(Noise):
    """Each row may have the most that a ball allows it. For probabilities the errors count as normal ones with the
    ball's covariance, whose tails are heavier.
    """

    name: str
    reach: Floats
    sd: Floats
    cov: Floats | None = None

    def likelihood(self, count: int) -> Likelihood:
        limits = -self.reach, self.reach
        if self.cov is None:
            return GaussianLikelihood(self.name, count, limits=limits, center=np.zeros(count), size=self.sd)
        return CorrelatedGaussianLikelihood(self.name, np.zeros(count), self.sd, np.linalg.cholesky(self.cov), limits)

    def __repr__(self) -> str:
        return self.name
