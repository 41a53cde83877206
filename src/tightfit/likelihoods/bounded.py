"""Errors that have limits and no distribution."""

import copy
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood
from tightfit.sampling.chains import HARD_EDGE_SLOPE


class BoundedLikelihood(Likelihood):
    """Its log density is no probability. It only leads a search to parameters that agree with the readings."""

    has_distribution = False
    is_flat = True

    def with_outliers(self, outliers: int) -> Self:
        relaxed = copy.copy(self)
        relaxed.outliers = outliers
        return relaxed

    def _excess(self, standardised: Floats) -> Floats:
        """How far each residual lies past its limits."""
        below = self.standardise(self.low) - standardised
        above = standardised - self.standardise(self.high)
        return np.maximum(below, above).clip(0)

    def log_density(self, standardised: Floats) -> Floats:
        return -HARD_EDGE_SLOPE * np.sort(self._excess(standardised), axis=1)[:, -1 - self.outliers]

    def notes(self) -> list[str]:
        return ["The errors have limits but no distribution, so all the limits are the guaranteed ones."]
