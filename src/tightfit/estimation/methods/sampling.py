"""The usual routes: choose the centre on one batch of draws, and certify the radius on another.

For small risks in the ∞-norm, `Splitting` follows each tail, and places the cube to suit the far tails.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from tightfit._utils.arrays import Floats
from tightfit.estimation.center import best_center, first_count
from tightfit.estimation.certify import tails
from tightfit.estimation.certify.caps import Cap
from tightfit.estimation.certify.tails import TOLERANCE, Tails
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import BULK_RISK, DrawingMethod, follows_tails
from tightfit.estimation.scaling import Ball

#: A face that is meant to be flush with a guaranteed limit passes it by this share of the radius, despite rounding.
FLUSH = 1e-6
#: Nelder and Mead's first step and tolerance, in units of the posterior's spread, and its budget for each dimension.
FIRST_STEP = 0.3
SEARCH_TOLERANCE = 1e-2
EVALUATIONS = 30


@dataclass(frozen=True)
class Sampling(DrawingMethod):
    """The centre that needs the smallest radius on a first batch of draws. It takes any question."""

    name = "sampling"

    def propose(self, cloud: Cloud, job: Job) -> Center:
        if job.risk < tails.BELOW:
            cloud.enlarge(first_count(job.risk))
        return best_center(cloud, job.risk)


@dataclass(frozen=True)
class Splitting(DrawingMethod):
    """The centre comes from the draws that chose the levels, and the radius from the fresh ones that counted them."""

    name = "splitting"

    def reaches(self, job: Job) -> bool:
        return follows_tails(job)

    def propose(self, cloud: Cloud, job: Job) -> Center:
        """Where the search for a confined centre starts."""
        return best_center(cloud, job.risk)

    def ball(self, cloud: Cloud, job: Job) -> Ball:
        if job.question.subspace is None:
            tails = Tails(cloud, job.risk, None)
            return tails.certified(partial(_free_center, tails), job.confidence)
        start = self.propose(cloud, job)
        tails = Tails(cloud, job.risk, None)
        center = _confined_center(tails, start.at(cloud.radius(start, BULK_RISK)))
        return tails.certified(lambda radius: center, job.confidence)


def _free_center(tails: Tails, radius: float) -> Floats:
    """The centre that leaves the least outside at this radius, coordinate by coordinate."""
    sides = zip(tails.caps[::2], tails.caps[1::2], tails.cloud.mean, strict=True)
    return np.array([_best_place(lower, upper, mean, radius) for lower, upper, mean in sides])


def _best_place(lower: Cap, upper: Cap, mean: float, radius: float) -> float:
    """The same for one coordinate. The best window has a face at a guaranteed limit or at a node of a curve."""
    flush_below = radius * (1 - FLUSH) - lower.limit
    flush_above = upper.limit - radius * (1 - FLUSH)
    if flush_below >= flush_above:  # the window holds the whole range
        return min(max(mean, flush_above), flush_below)
    flush = np.array([flush_below, flush_above])
    at_nodes = [radius - np.array(lower.levels), np.array(upper.levels) - radius]
    places = np.concatenate([flush[np.isfinite(flush)], [mean], *at_nodes])
    missed = lower.curve(radius - places) + upper.curve(places + radius)
    return places[missed.argmin()]


def _confined_center(tails: Tails, start: Floats) -> Floats:
    """The best centre on the question's flat, by the sum of the caps' rough masses."""
    origin, M = tails.cloud.centers(start)
    size = M.shape[1]
    if not size:
        return origin

    def radius_at(t: Floats) -> float:
        return tails.rough_radius(lambda radius: origin + M @ t, TOLERANCE)

    options = {
        "initial_simplex": FIRST_STEP * np.eye(size + 1, size, -1),
        "maxfev": EVALUATIONS * size,
        "xatol": SEARCH_TOLERANCE,
        "fatol": SEARCH_TOLERANCE,
    }
    return origin + M @ scipy.optimize.minimize(radius_at, np.zeros(size), method="Nelder-Mead", options=options).x
