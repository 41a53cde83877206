"""How the errors of the inputs act on the least-squares parameters; see Fuller, Measurement Error Models (1987)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.propagation import orthonormal
from tightfit.posteriors.inputs.adjustment import Adjustment

#: If the errors left in the inputs make up more than this share of what the rows seem to show, the rest is unsure.
MAX_FALSE_INFORMATION = 0.5
#: Errors of the inputs are minor if they are under this share of each row's variance, and would bias a fit that
#: ignored them by less than this share of its standard uncertainty, which costs 0.005 of coverage.
MINOR_VARIANCE = 0.25
MINOR_BIAS = 0.2
#: Residuals under this share of the model's values are only the computer's rounding.
ROUNDING_FLOOR = 1e-13


@dataclass(frozen=True)
class Sandwich:
    """For an `adjustment` that has settled."""

    adjustment: Adjustment

    @cached_property
    def _frame(self) -> tuple[Floats, Floats, Floats]:
        """The weighted Jacobian, what makes its columns orthonormal, and the slopes of those columns by the inputs."""
        own_sd = self.adjustment.covariance.own_sd
        rows = (
            self.adjustment.tangent.jacobian
            * (self.adjustment.model.bounds[0] < self.adjustment.model.bounds[1])
            / own_sd[:, None]
        )
        root, _ = orthonormal(rows)
        return rows, root, self.adjustment.tangent.jacobian_slopes @ root / own_sd[:, None, None]

    @property
    def influences(self) -> tuple[Floats, Floats]:
        """Two matrices: errors e in the rows move the least-squares parameters by first @ (e @ second)."""
        rows, root, _ = self._frame
        return root, rows @ root / self.adjustment.covariance.own_sd[:, None]

    @property
    def is_minor(self) -> bool:
        """Whether the inputs' errors could as well be left among those that a fit learns from its residuals."""
        if self.adjustment.unknown_shape is None or any(
            source.center.any() for source in self.adjustment.model.sources
        ):
            return False
        tangent = self.adjustment.tangent
        own_sd = self.adjustment.covariance.own_sd + ROUNDING_FLOOR * np.abs(tangent.values)
        weighted = self.adjustment.input_variances / own_sd[:, None]
        if ((weighted * tangent.slopes**2).sum(axis=1) > MINOR_VARIANCE * own_sd).any():
            return False
        rows, root, changes = self._frame
        flattening = np.einsum("ik,ika->a", weighted * tangent.slopes, changes)
        bending = (weighted * tangent.bends).sum(axis=1) / 2 @ rows @ root
        return bool(np.linalg.norm(flattening) + np.linalg.norm(bending) < MINOR_BIAS)

    @cached_property
    def stretch(self) -> tuple[Floats, Floats]:
        """Two matrices, whose product with a step of the parameters is what the ordinary fit leaves out of it.

        That fit takes the errors that are left in its inputs for more spread, and so is too sure. This is the sandwich
        variance, with a term for the uncertainty of an unknown size, on which the adjustment rests.
        """
        tangent = self.adjustment.tangent
        own_sd = self.adjustment.covariance.own_sd
        rows, root, changes = self._frame
        false = np.einsum("ik,ika,ikb->ab", self.adjustment.left_variances, changes, changes)
        if np.linalg.eigvalsh(false).max(initial=0.0) > MAX_FALSE_INFORMATION:
            names = " and ".join(self.adjustment.model.names)
            raise InputError(
                f"The errors in {names} are too large beside their spread for a probability to be stated. "
                "Spread the inputs further, or state limits with Bounded."
            )
        identity = np.eye(len(false))
        scatter = identity
        if self.adjustment.unknown_shape is not None:
            shape = self.adjustment.unknown_shape / own_sd**2
            pull = np.einsum(
                "ik,ika->a", tangent.slopes * self.adjustment.input_variances * (shape / own_sd)[:, None], changes
            )
            scatter = identity + 2 * np.outer(pull, pull) / (shape @ shape)
        variances, axes = np.linalg.eigh(scatter)
        stretched = np.linalg.solve(identity - false, axes * np.sqrt(variances) @ axes.T)
        return root @ (stretched - identity), (rows @ root).T @ rows
