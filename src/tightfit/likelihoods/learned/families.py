"""Averaging over one family of covariances, such as all the drifts, whatever the number of parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.components import Cause, Components
from tightfit.likelihoods.learned.quadrature import Axis, integrated
from tightfit.likelihoods.learned.strata import Strata

#: With more parameters than this, a generalised fit for every cell costs more than all the rest of the work.
MANY_PARAMETERS = 40

#: The cells are then sorted by strength and cut at these shares of their weight, finely where the limits are decided.
SLICES = (0.5, 0.8, 0.95, 0.99)

#: A family with lower odds against white noise than this is not worth its fits.
LEAST_ODDS = 1e-4

#: Frequencies, or magnitudes, that are within this factor of each other share a stratum.
STRATUM_FACTOR = 1.2


@dataclass(frozen=True)
class Family:
    """Covariances with a few parameters, of which the first is the strength.

    Attributes:
        variances: those of the strata, for each row of parameters.
        odds: the prior odds against white noise, for each factor of e in each parameter.
    """

    cause: Cause
    axes: Sequence[Axis]
    variances: Callable[[Floats], Floats]
    odds: Callable[[Floats], Floats]

    def averaged(self, strata: Strata, log_white: float) -> tuple[Floats, Components]:
        """Rows of parameters, and their components. `log_white` is the weight of white noise."""
        if strata.size <= MANY_PARAMETERS:
            return self._integrated(strata, log_white)

        # The residuals alone weigh the cells nearly as well (Whittle, 1953), and a few cells then stand for the others.
        residuals = strata.of_residuals()
        log_rough_white = residuals.fitted(np.ones((1, len(strata.counts))), np.zeros(1), Cause.WHITE).log_total
        points, rough = self._integrated(residuals, log_rough_white)
        log_odds = rough.log_total - log_rough_white
        edges = np.array([0, *SLICES, 1] if log_odds > np.log(LEAST_ODDS) else [0, 1])
        order = np.argsort(points[:, 0])
        middles = np.searchsorted(np.cumsum(rough.probabilities[order]), (edges[:-1] + edges[1:]) / 2)
        chosen = points[order[middles]]
        components = self._fitted(strata, chosen)
        return chosen, replace(components, log_weights=log_white + log_odds + np.log(np.diff(edges)))

    def _integrated(self, strata: Strata, log_white: float) -> tuple[Floats, Components]:
        return integrated(lambda points: self._fitted(strata, points), self.axes, log_white)

    def _fitted(self, strata: Strata, points: Floats) -> Components:
        return strata.fitted(self.variances(points), np.log(self.odds(points)), self.cause)
