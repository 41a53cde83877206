"""The least radius at which a falling mass is within the risk."""

import math
from collections.abc import Callable

#: A Gaussian tail of a few per cent falls as about this power of the radius. Only the first step rests on it.
USUAL_SLOPE = -4.0
#: No step changes the logarithm of the radius by more than this, until the answer is bracketed.
LONGEST_STEP = 1.0
#: After this many secant steps, every other step is a bisection, so that a mass with jumps cannot stall the search.
SECANT_STEPS = 6
#: Enough for the longest steps to cross 260 decades.
MOST_STEPS = 600


def least_enough(mass: Callable[[float], float], risk: float, guess: float, tolerance: float) -> float:
    """A radius at which `mass` was found to be at most the risk, within a relative tolerance of the least such one.

    Tails are nearly straight in the logarithms of both, so secant steps there take only a few evaluations.
    """
    short = -math.inf
    enough = math.inf
    slope = USUAL_SLOPE
    last = None
    x = math.log(guess)
    for step in range(MOST_STEPS):
        found = mass(math.exp(x))
        excess = math.log(found / risk) if found > 0 else -math.inf
        if excess > 0:
            short = x
        else:
            enough = x
        secant = math.nan if last is None else (excess - last[1]) / (x - last[0])
        measured = -math.inf < secant < 0
        if measured:
            slope = secant
        if enough - short <= tolerance or (measured and tolerance * slope <= excess <= 0):
            break

        last = x, excess
        x += min(max(tolerance / 2 - excess / slope, -LONGEST_STEP), LONGEST_STEP)
        bracketed = math.isfinite(enough - short)
        if bracketed and (not short < x < enough or (step >= SECANT_STEPS and step % 2)):
            x = (short + enough) / 2
        elif not bracketed and (x >= enough or (step and not measured)):
            x = last[0] + math.copysign(tolerance if step == 0 else LONGEST_STEP, excess or -1.0)
    return math.exp(enough)
