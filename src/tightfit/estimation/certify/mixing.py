"""The effective sample size of correlated draws, measured by how much independent chains disagree.

The *design effect* (Kish, 1965) is how many of the draws are worth one independent draw. Chains play the part of the
clusters of a survey.
"""

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit.errors import ConvergenceError

#: Chains agree once each is worth this many independent draws.
ENOUGH_PER_CHAIN = 8
#: Student's and the normal quantile both vanish at a confidence of one half, so a lower one is raised to this.
LOWEST_CONFIDENCE = 0.6


def design_effect(totals: Floats | Ints, counts: Ints, variance: Floats | float) -> Floats:
    """The design effect of a quantity, given its totals by chain (on the last axis) and its variance."""
    count = counts.sum()
    chains = len(counts)
    surplus = totals - totals.sum(axis=-1, keepdims=True) / count * counts
    between = (surplus**2).sum(axis=-1) * chains / (chains - 1) / count
    return np.maximum(between / np.maximum(variance, TINY), 1.0)


def count_effect(events: Floats | Ints, counts: Ints) -> Floats:
    """The design effect of an event that each chain saw `events` times in `counts` draws."""
    rate = events.sum(axis=-1) / counts.sum()
    return design_effect(events, counts, rate * (1 - rate))


def effective_size(points: Floats, counts: Ints) -> float:
    """The effective sample size of the worst coordinate of some points, which are in rows and in order of chain."""
    if not counts.all():
        return 0.0
    total = len(points)
    sums = np.add.reduceat(points, np.cumsum(counts) - counts).T.astype(float)
    squares = np.einsum("ij,ij->j", points, points).astype(float)
    variance = squares / total - (sums.sum(axis=1) / total) ** 2
    return float(total / design_effect(sums, counts, variance).max())


def student_score(chains: int, confidence: float) -> float:
    """How many standard errors to allow, when that error was measured on so many chains."""
    return float(special.stdtrit(chains - 1, max(confidence, LOWEST_CONFIDENCE)))


def allowance(chains: int, confidence: float) -> float:
    """Student's factor on a design effect that was itself measured on few chains."""
    return float(student_score(chains, confidence) / special.ndtri(max(confidence, LOWEST_CONFIDENCE))) ** 2


def disagreement(draws: int, effective: float) -> ConvergenceError:
    """The error for chains that did not come to agree."""
    return ConvergenceError(
        f"The Markov chains still disagree after {draws:,} draws, which are worth only {effective:.0f} "
        "independent ones, so no probability is stated. Tighter prior limits or fewer parameters may help; "
        "the guaranteed limits do not depend on draws."
    )
