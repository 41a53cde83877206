"""Normal errors."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood, GaussianLikelihood, UnsizedGaussianLikelihood
from tightfit.noise.base import Noise
from tightfit.noise.sizes import Size, checked_size, per_row, positive_definite, positive_size, proportions


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Gaussian(Noise):
    """Normal errors. With no `sd` or `cov` they share one unknown size, and the limits are those of least squares.

    A stated size is tested by χ² before a probability is stated. There are no guaranteed limits.

    Args:
        sd: the standard deviation. A number, one value a row, a column's name or an expression of columns.
        cov: in place of `sd`, the covariance matrix of all the rows.
        mean: where the errors are centred; 0 by default.
        times: in place of `sd`, what the unknown size is multiplied by in each row. "x" gives the weights 1/x². Here
            and in `sd`, the reading's name stands for its true value, as in "sqrt(y)".

    Example:
        >>> import tightfit as tf
        >>> box = tf.estimate([1, 1, 1, 1], [4.9, 5.1, 5.0, 5.0], noise=tf.Gaussian(sd=0.1))
        >>> print(box.lower.round(3), box.upper.round(3))
        [4.902] [5.098]
    """

    sd: Size | None = None
    cov: ArrayLike | None = None
    mean: Size | None = None
    times: Size | None = None

    _scales = ("sd", "times")

    def __post_init__(self) -> None:
        if self.sd is not None and self.cov is not None:
            raise InputError("Gaussian takes sd= or cov=, not both.")
        if self.times is not None:
            if self.sd is not None or self.cov is not None:
                raise InputError('times= is for errors of unknown scale. For a known one, write it as sd="0.03 * x".')
            self._keep("times", checked_size(self.times, "times"))
        if self.sd is not None:
            self._keep("sd", positive_size(self.sd, "sd", table=True))
        if self.cov is not None:
            cov, root = positive_definite(self.cov, "cov")
            self._keep("cov", cov)
            self._keep("_root", root)
        if self.mean is not None:
            self._keep("mean", checked_size(self.mean, "mean"))

    @property
    def family(self) -> Hashable:
        return self.sd is not None or self.cov is not None

    @property
    def describes_whole_record(self) -> bool:
        return self.cov is not None

    def likelihood(self, count: int) -> Likelihood:
        center = per_row(0.0 if self.mean is None else self.mean, "mean", count)
        if self.cov is not None:
            size = per_row(np.sqrt(np.diagonal(self.cov)), "The diagonal of cov", count)
            return CorrelatedGaussianLikelihood(repr(self), center, size, vars(self)["_root"])
        if self.sd is not None:
            return GaussianLikelihood(repr(self), count, center=center, size=per_row(self.sd, "sd", count))
        return UnsizedGaussianLikelihood(repr(self), count, center=center, size=proportions(self.times, count))
