"""Draws from a distribution, and the interface of whatever makes them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats, Ints

CHAINS = 32


@dataclass(frozen=True)
class Draws:
    """Equally weighted points, one a row, in the sampler's own coordinates.

    `chain` numbers the chain that made each point, and never decreases. Chains are independent of each
    other, which is what lets their disagreement measure the Monte Carlo error.
    """

    points: Floats
    chain: Ints


class Sampler(ABC):
    """A stream of draws. A point u stands for the parameters origin + basis @ u.

    The coordinates u have a mean of about 0 and a spread of about 1, so single precision is enough.
    """

    origin: Floats
    basis: Floats
    chains: int = CHAINS
    #: Whether every draw is independent of every other, and not only those of different chains.
    independent: bool = False
    #: Whether `beyond` works.
    confinable: bool = False
    #: How many times a density is evaluated for one draw.
    effort: int = 0

    @abstractmethod
    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        """About `count` further draws, from all chains alike.

        With `thinned`, successive draws of a chain are close to independent; without it they are
        spaced for the most information a second.
        """

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Sampler":
        """Chains on the part where normal @ u >= level.

        `starts` are draws from that part, at least one a chain. The new sampler's parameters are this
        one's points, and it can be confined again. Small risks are reached this way.
        """
        raise NotImplementedError

    def parameters(self, points: Floats) -> Floats:
        """The parameters that `points` stand for."""
        return self.origin + np.asarray(points, dtype=float) @ self.basis.T
