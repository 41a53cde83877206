"""The error of a further reading."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.local_fit import LocalFit

#: A row with more leverage than this is fitted almost exactly, and shows nothing of its error.
_MOST_LEVERAGE = 0.99


class ErrorDistribution(Protocol):
    """A distribution to draw them from."""

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent errors."""


@dataclass(frozen=True)
class LikeResiduals:
    """Errors like those `seen`. As often as a new one would be the most extreme so far, it lies beyond them."""

    seen: Floats
    freedom: int

    @classmethod
    def of(cls, fit: LocalFit, size: float) -> Self:
        """Each residual is enlarged by what the fit took from it, and multiplied by `size`."""
        shown = fit.leverages < max(_MOST_LEVERAGE, np.nextafter(fit.leverages.min(), 2))
        return cls(size * fit.residuals[shown] / np.sqrt(1 - fit.leverages[shown]), fit.freedom)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        seen = np.sort(self.seen)
        last = len(seen) - 1
        ranks = rng.uniform(-1, last + 1, count)
        side = (ranks > last).astype(float) - (ranks < 0)

        # The tail is a generalised Pareto one, as long as the errors' size or as the gaps between the extreme ones.
        gaps = seen[min(2, last)] - seen[0], seen[last] - seen[max(last - 2, 0)]
        length = max(np.sqrt(np.mean(seen**2)), *gaps)
        tail = (rng.random(count) ** (-1 / self.freedom) - 1) * self.freedom
        return np.interp(ranks, np.arange(len(seen)), seen) + side * length * tail


@dataclass(frozen=True)
class NoiseAndRounding:
    """Gaussian noise with one of the `sizes`, by their `probabilities`, and then rounding to a `step`."""

    sizes: Floats
    probabilities: Floats
    step: float

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        noise = rng.choice(self.sizes, count, p=self.probabilities) * rng.standard_normal(count)
        return noise + self.step * rng.uniform(-0.5, 0.5, count)


@dataclass(frozen=True)
class SometimesWild:
    """The `usual` errors, but for a `share` that are like the `wild` ones."""

    usual: ErrorDistribution
    wild: Floats
    share: float

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        return np.where(rng.random(count) < self.share, rng.choice(self.wild, count), self.usual.draws(count, rng))
