"""The default: errors whose size and shape are learned from the data."""

from dataclasses import dataclass
from typing import Any

from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.likelihood import LearnedLikelihood
from tightfit.noise.base import Noise
from tightfit.noise.sizes import positive_size, within_bound


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Learned(Noise):
    """Independent errors about zero, whose size and shape come from the data. The default.

    Args:
        bound: a limit on each error, which adds guaranteed limits. If it differs from row to row, the errors are
            taken to grow with it.

    Example:
        >>> import tightfit as tf
        >>> tf.Learned(bound=0.5)
        Learned(bound=0.5)
    """

    bound: Any = None

    def __post_init__(self) -> None:
        if self.bound is not None:
            self._keep("bound", positive_size(self.bound, "bound"))

    def likelihood(self, count: int) -> Likelihood:
        limits = None if self.bound is None else within_bound(self.bound, "bound", count)
        return LearnedLikelihood(repr(self), count, limits=limits)
