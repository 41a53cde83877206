"""Another sampler's draws, under a linear map and with a normal step added."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.sampling.draws import Draws, Sampler


class MovedDraws(Sampler):
    """The points of `inner`, standing for other parameters, and then a normal coordinate for each column of `added`."""

    def __init__(self, inner: Sampler, origin: Floats, basis: Floats, added: Floats, rng: np.random.Generator) -> None:
        self._inner = inner
        self._added = added.shape[1]
        self._rng = rng
        self.origin = origin
        self.basis = np.hstack([basis, added])
        self.chains = inner.chains
        self.independent = inner.independent
        self.is_standardised = inner.is_standardised
        self.confinable = inner.confinable and not self._added
        self.effort = inner.effort

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self._inner.draw(count, thinned=thinned)
        steps = self._rng.standard_normal((len(drawn.points), self._added)).astype(drawn.points.dtype)
        return Draws(np.hstack([drawn.points, steps]), drawn.chain)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return self._inner.beyond(normal, level, starts)

    def unmoved(self, points: Floats) -> tuple[Sampler, Floats]:
        """The inner sampler, and its part of these points."""
        return self._inner, points[:, : self._inner.basis.shape[1]]
