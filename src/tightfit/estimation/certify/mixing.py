"""What correlated draws are worth, measured by how much independent chains disagree."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError

#: Chains agree once each is worth this many independent draws.
ENOUGH_PER_CHAIN = 8
#: How many times the planned number of draws may be spent on chains that mix slowly.
PATIENCE = 200


def design_effect(totals: Floats | Ints, counts: Ints, variance: Floats | float) -> Floats:
    """How many draws are worth one independent one, for a quantity with these totals by chain (last axis)."""
    count, chains = counts.sum(), len(counts)
    surplus = totals - totals.sum(axis=-1, keepdims=True) / count * counts
    between = (surplus**2).sum(axis=-1) * chains / (chains - 1) / count
    return np.maximum(between / np.maximum(variance, 1e-300), 1.0)


def count_effect(events: Floats | Ints, counts: Ints) -> Floats:
    """The design effect of an event that each chain saw `events` times."""
    rate = events.sum(axis=-1) / counts.sum()
    return design_effect(events, counts, rate * (1 - rate))


def allowance(chains: int, confidence: float) -> float:
    """Student's factor on a design effect that was itself measured on few chains."""
    level = max(confidence, 0.6)
    return float(special.stdtrit(chains - 1, level) / special.ndtri(level)) ** 2


def upper_rate(events: Floats | float, trials: Floats | float, confidence: float) -> Floats:
    """The Clopper–Pearson upper limit on a rate, for counts that need not be whole."""
    return special.betaincinv(events + 1, np.maximum(trials - events, 1e-9), confidence)


def allowed_rate(risk: float, trials: Floats | float, confidence: float) -> Floats:
    """The largest observed rate whose upper limit is at most `risk`; negative if not even zero will do."""
    events = special.bdtrik(1 - confidence, trials, risk)
    return np.where(upper_rate(0.0, trials, confidence) <= risk, events / trials * (1 - 1e-6), -1.0)


def disagreement(draws: int, effective: float) -> ConvergenceError:
    """The error for chains that did not come to agree."""
    return ConvergenceError(
        f"The Markov chains still disagree after {draws:,} draws, which are worth only {effective:.0f} "
        "independent ones, so no probability is stated. Tighter prior limits or fewer parameters may help; "
        "the guaranteed limits do not depend on draws."
    )
