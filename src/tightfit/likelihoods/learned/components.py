"""The terms of a model average: for each hypothesis about the errors, its weight and its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.sampling.student_mixture import relative_sizes

#: A hypothesis that has less than this share of the leading one's weight is left out.
NEGLIGIBLE = 1e-7

#: Components are merged if their variances are within this factor. A merged one is then nearly of its members' form.
MERGED_WITHIN = 1.6


class Cause(IntEnum):
    """What a hypothesis says of the errors."""

    WHITE = 0
    DRIFT = 1
    SET_POINTS = 2
    SIZES = 3


@dataclass(frozen=True)
class Components:
    """Posteriors of the step u, along a first axis.

    They become a `StudentMixture` only once they are merged. Until then they are added to and subtracted from, some
    covariances are singular, and the weights span more than doubles can hold.

    Attributes:
        log_weights: the log of each one's prior probability times its evidence.
        means, covariances: the centre and the scale matrix of each.
        causes: the `Cause` of each.
    """

    log_weights: Floats
    means: Floats
    covariances: Floats
    causes: Ints

    @classmethod
    def single(cls, log_weight: float, mean: Floats, covariance: Floats) -> Self:
        """One, for white noise."""
        return cls(np.array([log_weight]), mean[None], covariance[None], np.array([Cause.WHITE]))

    @classmethod
    def joined(cls, parts: Sequence["Components"]) -> "Components":
        """All the components of the parts."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.log_weights for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.covariances for part in parts]),
            np.concatenate([part.causes for part in parts]),
        )

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Components":
        return Components(self.log_weights[chosen], self.means[chosen], self.covariances[chosen], self.causes[chosen])

    @cached_property
    def log_total(self) -> float:
        """The log of the sum of the weights."""
        return float(np.logaddexp.reduce(self.log_weights))

    @cached_property
    def probabilities(self) -> Floats:
        """The weights, scaled to add up to one."""
        return np.exp(self.log_weights - self.log_total)

    def probability_of(self, cause: Cause) -> float:
        """The share of the weight that has this cause."""
        return float(self.probabilities[self.causes == cause].sum())

    @property
    def drifts(self) -> bool:
        """Whether a drift is the leading explanation."""
        return self.probability_of(Cause.DRIFT) > 1 / 2

    def with_total(self, log_total: float) -> Self:
        """The same components, with weights that add up to this."""
        return replace(self, log_weights=self.log_weights - self.log_total + log_total)

    def widened(self, covariance: Floats) -> Self:
        """With this covariance added to each."""
        return replace(self, covariances=self.covariances + covariance)

    def mapped(self, shift: Floats, root: Floats) -> Self:
        """The components of shift + root @ u."""
        return replace(self, means=shift + self.means @ root.T, covariances=root @ self.covariances @ root.T)

    def plus(self, other: "Components") -> "Components":
        """Those of the sum of two independent steps: one for each pair."""
        first, second = np.indices((len(self.causes), len(other.causes))).reshape(2, -1)
        return Components(
            self.log_weights[first] + other.log_weights[second],
            self.means[first] + other.means[second],
            self.covariances[first] + other.covariances[second],
            np.maximum(self.causes[first], other.causes[second]),
        )

    def about_zero(self) -> Self:
        """Each moved to 0, which is the fit of least squares, and widened by as far as it has moved."""
        return replace(self.widened(self.means[:, :, None] * self.means[:, None, :]), means=np.zeros_like(self.means))

    def limited(self, total: float) -> Self:
        """With the largest variances of each covariance cut to one level, so that all add up to `total` at most."""
        too_wide = np.einsum("kii->k", self.covariances) > total
        variances, axes = np.linalg.eigh(self.covariances[too_wide])
        left = total - (variances.cumsum(axis=1) - variances)
        levels = (left / np.arange(variances.shape[1], 0, -1)).max(axis=1, keepdims=True)
        covariances = self.covariances.copy()
        covariances[too_wide] = (axes * np.minimum(variances, levels)[:, None]) @ np.swapaxes(axes, 1, 2)
        return replace(self, covariances=covariances)

    def merged(self) -> "Components":
        """Fewer components: those of about the same size become one, with their mean and covariance."""
        kept = self[self.log_weights > self.log_weights.max() + np.log(NEGLIGIBLE)]
        probabilities = kept.probabilities
        about_mean = replace(kept, means=kept.means - probabilities @ kept.means).about_zero()
        sizes = relative_sizes(probabilities, about_mean.covariances)
        classes = np.unique(np.round(np.log(sizes) / np.log(MERGED_WITHIN)), return_inverse=True)[1]

        shares = np.equal.outer(np.arange(classes.max() + 1), classes) * probabilities
        totals = shares.sum(axis=1)
        shares /= totals[:, None]
        means = shares @ kept.means
        apart = kept.means - means[classes]
        covariances = np.einsum("ck,kij->cij", shares, kept.covariances + apart[:, :, None] * apart[:, None, :])
        return Components(np.log(totals), means, covariances, kept.causes[shares.argmax(axis=1)])


def positive_part(matrices: Floats) -> Floats:
    """Symmetric matrices with their negative eigenvalues set to zero."""
    values, axes = np.linalg.eigh(matrices)
    return (axes * values.clip(0)[..., None, :]) @ np.swapaxes(axes, -1, -2)
