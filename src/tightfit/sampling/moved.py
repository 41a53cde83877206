"""Another sampler's draws, under a linear map."""

from tightfit._utils.arrays import Floats
from tightfit.sampling.draws import Draws, Sampler


class MovedDraws(Sampler):
    """The points of `inner`, standing for other parameters."""

    def __init__(self, inner: Sampler, origin: Floats, basis: Floats) -> None:
        self.inner = inner
        self.origin = origin
        self.basis = basis
        self.chains = inner.chains
        self.independent = inner.independent
        self.is_standardised = inner.is_standardised
        self.confinable = inner.confinable
        self.effort = inner.effort

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        return self.inner.draw(count, thinned=thinned)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return self.inner.beyond(normal, level, starts)
