"""The one certification: how many draws a region may leave out, if its mass outside is to be at most the risk.

Of N independent draws, the number that fall outside a fixed region is binomial. So a region that leaves out few
enough of them has at most the risk outside, at a stated confidence, whatever the distribution and the dimension
(Wilks, 1941; Clopper and Pearson, 1934). Correlated draws count as fewer independent ones.

Estimates, bands and a filter's particles all go through `RiskBound`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.estimation.certify import mixing

#: SciPy inverts the binomial distribution to about 1e-8, so its answer is taken a little on the safe side.
INVERSION_MARGIN = 1e-6
#: The beta function needs a positive count of trials without the event.
FEWEST_FAILURES = 1e-9


@dataclass(frozen=True)
class RiskBound:
    """A batch of draws, and what they can prove about the mass outside a region.

    Attributes:
        draws: how many there are.
        trials: how many independent draws they count as: their effective sample size, taken on the low side.
            An array holds one for each of several regions, and the answers are then arrays too.
        confidence: the chance that the draws do not understate the mass.

    >>> import numpy as np
    >>> from tightfit.estimation.certify.evidence import RiskBound
    >>> evidence = RiskBound(draws=1000, trials=1000, confidence=0.99)
    >>> int(evidence.most_outside(0.05))
    34
    >>> evidence.radius(np.arange(1000.0), 0.05)
    965.0
    """

    draws: int
    trials: float | Floats
    confidence: float

    @classmethod
    def of_chains(cls, events: Ints, counts: Ints, confidence: float) -> Self:
        """For draws from independent chains, or families of particles, whose disagreement shows their worth.

        Args:
            events: how many of each chain's draws lie outside the region; for several regions, a row for each.
            counts: how many draws each chain made.
            confidence: as for the class.
        """
        draws = int(counts.sum())
        effective = draws / mixing.count_effect(events, counts)
        return cls(draws, effective / mixing.allowance(len(counts), confidence), confidence)

    def most_outside(self, risk: float, reserve: float | Floats = 0.0) -> Ints:
        """How many of the draws a region may leave out. It is negative if they are too few to prove the risk.

        Args:
            risk: the most mass that may lie outside.
            reserve: a share of the draws to hold back, for a region that these same draws helped to place.
        """
        events = special.bdtrik(1 - self.confidence, self.trials, risk)
        provable = self.upper_rate(0.0) <= risk
        rate = np.where(provable, events / self.trials * (1 - INVERSION_MARGIN), -1.0)
        return np.floor((rate - reserve) * self.draws).astype(int)

    def radius(self, distances: Floats, risk: float, reserve: float = 0.0) -> float:
        """The least radius that is certified, given the draws' distances from a centre; infinite if none is."""
        outside = int(self.most_outside(risk, reserve))
        if outside < 0:
            return np.inf
        rank = len(distances) - 1 - outside
        return float(np.partition(distances, rank)[rank])

    def upper_rate(self, share: float) -> Floats:
        """An upper limit on the mass of a region in which this share of the draws fell."""
        events = share * self.trials
        failures = np.maximum(self.trials - events, FEWEST_FAILURES)
        return special.betaincinv(events + 1, failures, self.confidence)

    def most_missed(self, risk: float) -> float:
        """The most draws that a region could miss whose mass outside is truly the risk."""
        events = special.bdtrik(self.confidence, self.trials, risk) + 1
        return float(events / self.trials * self.draws)
