"""Draws of the model's parameters when some errors are shared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.sampling.draws import Draws, Sampler


@dataclass(frozen=True)
class Absorbed:
    """A shared error that the model's own terms can follow exactly: its columns are X @ `moves`.

    The readings then say nothing of it, and all that it does is to move the parameters by −moves @ z.
    """

    source: SharedLikelihood
    moves: Floats

    @property
    def spread(self) -> float:
        """What z is divided by in a sampler's points: its standard deviation, if it has one."""
        sd = self.source.distribution.standard_sd
        return sd if np.isfinite(sd) else 1.0


class SharedDraws(Sampler):
    """The first `size` parameters of an `inner` sampler, moved by independent draws of the `absorbed` errors.

    Its points are those of the inner sampler, and then one coordinate for each of those draws.
    """

    def __init__(self, inner: Sampler, size: int, absorbed: Sequence[Absorbed], rng: np.random.Generator) -> None:
        self.inner = inner
        self._absorbed = absorbed
        self._rng = rng
        self.origin = inner.origin[:size]
        self.basis = np.hstack([inner.basis[:size], *(-error.moves * error.spread for error in absorbed)])
        self.chains = inner.chains
        self.independent = inner.independent
        self.effort = inner.effort
        has_variance = all(np.isfinite(error.source.distribution.standard_sd) for error in absorbed)
        self.is_standardised = inner.is_standardised or not has_variance
        self.confinable = inner.confinable and not absorbed

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self.inner.draw(count, thinned=thinned)
        columns = [drawn.points]
        for error in self._absorbed:
            values = error.source.distribution.draw((len(drawn.points), error.source.draws), self._rng)
            columns.append((values / error.spread).astype(drawn.points.dtype))
        return Draws(np.hstack(columns), drawn.chain)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return self.inner.beyond(normal, level, starts)

    def inner_points(self, points: Floats) -> Floats:
        """The inner sampler's part of these points."""
        return points[:, : self.inner.basis.shape[1]]

    def centred(self, points: Floats) -> Floats:
        """These points, with each symmetric absorbed error at its mean."""
        centred = points.copy()
        start = self.inner.basis.shape[1]
        for error in self._absorbed:
            distribution = error.source.distribution
            if distribution.is_normal or distribution.is_flat:
                centred[:, start : start + error.source.draws] = 0
            start += error.source.draws
        return centred

    def absorbed_draws(self, points: Floats) -> dict[str, Floats]:
        """For each absorbed error by name, its standardised draws at these points: a column for each group."""
        found = {}
        start = self.inner.basis.shape[1]
        for error in self._absorbed:
            found[error.source.name] = error.spread * points[:, start : start + error.source.draws].astype(float)
            start += error.source.draws
        return found
