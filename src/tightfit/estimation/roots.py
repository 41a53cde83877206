"""The one search for a root: secant steps within a bracket, for one number or for many at once.

A limit needs a place that was tried and found to be past the root, and here a slope is known but often no bracket.
SciPy's `find_root` needs a bracket, and is too slow: importing it takes 0.3 s, and a call 1 to 2 ms, where a default
fit makes seven in its 14 ms. For 100,000 inverse readings it takes 2.4 times as long as this.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import TINY, Bools

#: One NumPy number, or an array with one for each search.
Numbers = Any

#: After this many secant steps, every other step is a bisection, so that a jump cannot stall the search.
SECANT_STEPS = 4
#: Enough for the longest steps to cross 260 decades of a radius.
MOST_STEPS = 600

#: A Gaussian tail of a few per cent falls as about this power of the radius. Only the first step rests on it.
USUAL_POWER = 4.0
#: No step changes the logarithm of the radius by more than this, until the answer is bracketed.
LONGEST_STEP = 1.0


class SecantSearch(NamedTuple):
    """A search for the place at which a rising gap passes zero.

    Attributes:
        place, gap, slope: the last trial, and the slope of the secant to it.
        near, far: the gap is known not to be positive at the first, and to be positive at the second.
            Either is infinite until such a place is found.
    """

    place: Numbers
    gap: Numbers
    slope: Numbers
    near: Numbers
    far: Numbers

    def only(self, kept: Bools) -> Self:
        """Some of many searches."""
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return type(self)(*(values[places] for values in self))

    def after(self, place: Numbers, gap: Numbers) -> Self:
        """Once this place has been tried."""
        with np.errstate(all="ignore"):
            secant = (gap - self.gap) / (place - self.place)
        slope = _where(np.isfinite(secant), secant, self.slope)
        passed = gap > 0
        return type(self)(place, gap, slope, _where(passed, self.near, place), _where(passed, place, self.far))

    @property
    def root(self) -> Numbers:
        """Where the secant passes zero."""
        with np.errstate(all="ignore"):
            return self.place - self.gap / (self.slope + TINY)

    def has_just_passed(self, tolerance: Numbers) -> Numbers:
        """Whether the last trial is past the secant's root by no more than the tolerance."""
        return (self.gap > 0) & (self.gap <= tolerance * self.slope)

    def next_trial(self, aim: Numbers, outward: Numbers, step: int) -> Numbers:
        """The aim if it is in the bracket, and else the middle. An open bracket reaches only as far as `outward`."""
        near = _where(self.near > -np.inf, self.near, outward)
        far = _where(self.far < np.inf, self.far, outward)
        safe = _where(self.far - self.near < np.inf, (near + far) / 2, outward)
        if step >= SECANT_STEPS and step % 2:
            return safe
        return _where((near <= aim) & (aim <= far), aim, safe)


def _where(condition: Numbers, chosen: Numbers, other: Numbers) -> Numbers:
    """`np.where`, without its cost for one number, which would add a twentieth to the time of a fit."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, other)
    return chosen if condition else other


def least_enough(mass: Callable[[float], float], risk: float, guess: float, tolerance: float) -> float:
    """A radius at which `mass` was found to be at most the risk, within a relative tolerance of the least such one.

    Tails are nearly straight in the logarithms of both, so secant steps there take only a few evaluations.
    """
    search = SecantSearch(np.nan, np.nan, USUAL_POWER, -np.inf, np.inf)
    log_radius = np.log(guess)
    for step in range(MOST_STEPS):
        found = mass(math.exp(log_radius))
        # A mass that equals the risk is enough, so its gap must be positive.
        gap = TINY - math.log(found / risk) if found > 0 else math.inf
        is_slope_measured = math.isfinite(search.gap)
        search = search.after(log_radius, np.float64(gap))
        if search.far - search.near <= tolerance or (is_slope_measured and search.has_just_passed(tolerance)):
            break
        aim = min(search.root + tolerance / 2, search.far - tolerance / 2)
        log_radius = search.next_trial(aim, log_radius - math.copysign(LONGEST_STEP, gap), step)
    return math.exp(search.far)
