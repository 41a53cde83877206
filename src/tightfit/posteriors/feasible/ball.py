"""The consistency set for errors in a ball: an ellipsoid, cut by the prior limits."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools, Floats, row_lengths
from tightfit.posteriors.feasible.polytope import ConsistencySet

if TYPE_CHECKING:
    from tightfit.posteriors.elliptical import BallPosterior


class BallSet(ConsistencySet):
    """Has `contains` and `support`, and without prior limits, `volume`."""

    def __init__(self, posterior: "BallPosterior") -> None:
        super().__init__(posterior.readings, posterior.record)
        self.posterior = posterior

    def holds(self, points: Floats) -> Bools:
        squares = self.posterior.squares
        lengths = np.hypot(row_lengths((points - squares.center) @ squares.compressed[0].T), squares.length)
        return (lengths <= self.posterior.noise.radius * (1 + 1e-12) + 4 * squares.rounding) & super().holds(points)

    def _support(self, goals: Floats) -> Floats:
        posterior = self.posterior
        free = posterior.reduction.moves(goals).any(axis=1)
        return np.where(free, np.inf, posterior.ellipsoid.support(goals, posterior._walls))

    def _open_limits(self, target: Floats) -> tuple[Floats, Floats]:
        endless = np.full(len(target), np.inf)
        return self._within_bounds(target, -endless, endless)

    def halfspaces(self, *, irredundant: bool = False) -> Any:
        raise self._refuse("half-spaces", "an ellipsoid")

    def vertices(self) -> Any:
        raise self._refuse("vertices", "an ellipsoid")

    def volume(self) -> float:
        if len(self._readings.prior):
            raise self._refuse("formula for its volume", "an ellipsoid cut by prior limits")
        n = self._readings.size
        self.posterior.require_determined(np.eye(n))
        log_ball = n / 2 * np.log(np.pi) - special.gammaln(n / 2 + 1)
        return float(np.exp(log_ball + np.linalg.slogdet(self.posterior.ellipsoid.root)[1]))
