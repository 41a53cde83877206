"""A formula's values at rows whose terms have a rounding error."""

import numpy as np

from tightfit._utils.arrays import Floats, down, up
from tightfit.estimation.bands.quantities import Limits, Linear
from tightfit.expressions.approximate import SAFETY
from tightfit.posteriors.posterior import Posterior


def parameter_magnitudes(posterior: Posterior, count: int) -> Floats:
    """A guaranteed limit on the magnitude of each parameter."""
    return np.abs(posterior.set.limits(np.eye(count))).max(axis=0)


class RoundedLinear(Linear):
    """target @ x, where each entry of the target is known only to within `rounding`.

    `sizes` are the `parameter_magnitudes`.
    """

    def __init__(self, posterior: Posterior, target: Floats, rounding: Floats, sizes: Floats) -> None:
        super().__init__(posterior, target)
        is_limited = np.isfinite(sizes)
        self.allowance = SAFETY * (rounding[:, is_limited] @ sizes[is_limited])
        self.allowance[rounding[:, ~is_limited].any(axis=1)] = np.inf

    def guaranteed(self) -> Limits:
        lower, upper = super().guaranteed()
        return down(lower - self.allowance), up(upper + self.allowance)
