"""Draws from a distribution, and the interface of whatever makes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats, Ints

#: Independent chains in every sampler. Their spread measures the Monte Carlo error to about 13 %.
CHAINS = 32
#: A spread that is quoted for heavy tails leaves out this share of each, which can have any share of a variance.
WINSORISED = 0.002


@dataclass(frozen=True)
class Draws:
    """Equally weighted points, one a row, in the sampler's own coordinates.

    Attributes:
        points: the draws.
        chain: the chain that made each point. It never decreases. Chains are independent of each other,
            which is what lets their disagreement measure the Monte Carlo error.
    """

    points: Floats
    chain: Ints


def independent_draws(points: Floats) -> Draws:
    """Share independent points equally among the chains.

    >>> import numpy as np
    >>> from tightfit.sampling.draws import independent_draws
    >>> independent_draws(np.zeros((64, 1))).chain[:5].tolist()
    [0, 0, 1, 1, 2]
    """
    count = len(points)
    return Draws(points, np.arange(count) * CHAINS // count)


def by_rejection(accepted: Callable[[int], Floats], count: int, rate: float, most_tries: int) -> Draws:
    """`count` independent draws, and at least one for each chain.

    Args:
        accepted: tries so many points, and gives those that it accepts, in rows.
        count: how many draws.
        rate: about the share of the tries that are accepted.
        most_tries: in one batch.
    """
    parts = []
    missing = max(count, CHAINS)
    while missing > 0:
        tries = min(int((missing + CHAINS) / rate), most_tries)
        parts.append(accepted(tries)[:missing])
        missing -= len(parts[-1])
    return independent_draws(np.ascontiguousarray(np.concatenate(parts)))


class Sampler(ABC):
    """A stream of draws. A point u stands for the parameters origin + basis @ u.

    The coordinates u have a mean of about 0 and a spread of about 1, so single precision is enough.
    """

    origin: Floats
    basis: Floats
    chains: int = CHAINS
    #: Whether every draw is independent of every other, and not only those of different chains.
    independent: bool = False
    #: Whether `origin` and `basis` are the centre and the spread to quote. Heavy tails make those of draws erratic.
    is_standardised: bool = False
    #: If so, a simultaneous band takes its shape from the quantiles that leave this share in each tail.
    shaping_tail: float = 0.05
    #: Whether `beyond` works.
    confinable: bool = False
    #: How many times a density is evaluated for one draw.
    effort: int = 0
    #: The most draws that are worth their cost, unless the risk needs more.
    affordable: float = np.inf

    @abstractmethod
    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        """Make further draws, from all chains alike.

        Args:
            count: about how many.
            thinned: whether successive draws of a chain must be close to independent. Otherwise they are
                spaced for the most information a second.
        """

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Sampler":
        """Start chains on the part where normal @ u >= level. Small risks are reached this way.

        Args:
            normal: the direction of the cut.
            level: its position.
            starts: draws from that part, at least one for each chain.

        Returns:
            A sampler whose parameters are this one's points. It can be confined again.
        """
        raise NotImplementedError

    def parameters(self, points: Floats) -> Floats:
        """The parameters that `points` stand for."""
        return self.origin + np.asarray(points, dtype=float) @ self.basis.T
