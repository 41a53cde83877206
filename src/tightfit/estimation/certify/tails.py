"""Small risks in the ∞-norm. The outside of a cube is a union of caps, and each cap is followed by itself.

A draw that lies in several caps counts as a share in each, so that overlaps count once (Karp and Luby, 1983).
"""

from collections.abc import Callable

import numpy as np

from tightfit._kernels.balls import farthest
from tightfit._utils.arrays import Floats
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.caps import Cap, Depth
from tightfit.estimation.certify.floor import grouped_floor
from tightfit.estimation.certify.following import follow_all
from tightfit.estimation.cloud import Cloud
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.question import Question
from tightfit.estimation.roots import least_enough
from tightfit.estimation.scaling import Ball
from tightfit.sampling.draws import Sampler

#: Under this risk, following the tails is quicker than plain draws.
BELOW = 2e-4
#: Each side of the bulk leaves out ten times that, so no cube of a smaller risk can be narrower than the bulk.
BULK = (0.002, 0.998)
#: About so many draws find the bulk.
BULK_DRAWS = 16_000
#: The last level may hide a part that weighs as much as this many of its draws, which are correlated.
UNSEEN_DRAWS = 20
#: Radii are found to this relative tolerance. A level within twice that of a guaranteed limit is the last.
TOLERANCE = 1e-4
#: The search starts from a radius that the curves give to this tolerance.
ROUGH = 0.01
#: A bound on the relative error of a radius in single precision.
RADIUS_ROUNDING = 4e-6
#: The chains of a level start from those of the last, which the jackknife does not see. On simplices, whose tails are
#: known, the true error was up to 1.2 times its estimate.
SHARED_ANCESTRY = 1.25
#: An allowance for chance of more than this factor shows that the chains did not agree.
MAX_ALLOWANCE = 30
#: Keeps the logarithm of an empty tail finite.
NO_MASS = 1e-300

#: `mass_outside` takes so many draws a level, and its share of so many more, and goes no deeper than this mass.
MASS_DRAWS_PER_CAP = 3000
MASS_SHARED_DRAWS = 30_000
SMALLEST_MASS = 1e-16


def can_follow(sampler: Sampler, question: Question) -> bool:
    """Whether the ball is a cube, and the sampler can be confined to its caps."""
    return question.norm == np.inf and sampler.confinable


def _caps_of(cloud: Cloud) -> list[Cap]:
    """The caps of all the faces: the lower and then the upper, for each coordinate."""
    caps = []
    for axis in range(len(cloud.mean)):
        caps.append(Cap(axis, -1.0, -cloud.lower[axis]))
        caps.append(Cap(axis, 1.0, cloud.upper[axis]))
    return caps


class Tails:
    """The far tails of a cloud, followed deep enough for a risk.

    Args:
        center: the cube's centre, if that is fixed already.

    Attributes:
        least: no smaller radius can reach the risk.
    """

    def __init__(self, cloud: Cloud, risk: float, center: Floats | None) -> None:
        self.cloud = cloud
        self.risk = risk
        self.caps = _caps_of(cloud)
        self._bulk = np.quantile(cloud.z[:, :: 1 + len(cloud.chain) // BULK_DRAWS], BULK, axis=1)
        self.least = float(np.ptp(self._bulk, axis=0).max()) / 2

        needed = self.caps
        if center is None and cloud.question.subspace is None:
            # A free cube holds the whole of a coordinate that is narrower than it.
            needed = [cap for cap in self.caps if (cloud.upper - cloud.lower)[cap.axis] >= 2 * self.least]
        self._followed, self._draws = follow_all(cloud, needed, risk, close=2 * TOLERANCE * self.least)

    def rough_radius(self, center_at: Callable[[float], Floats], tolerance: float) -> float:
        """The radius at which the caps' curves add up to the risk. No fresh draw has a part in it."""

        def mass(radius: float) -> float:
            center = center_at(radius)
            return float(sum(cap.curve(cap.face(center, radius)) for cap in self.caps))

        return least_enough(mass, self.risk, self.least or 1.0, tolerance)

    def certified(self, center_at: Callable[[float], Floats], confidence: float) -> Ball:
        """The smallest cube that the fresh draws certify, of those with the given centre for each radius."""
        guess = self.rough_radius(center_at, ROUGH)
        radius = least_enough(lambda r: self._bound(center_at(r), r, confidence)[0], self.risk, guess, TOLERANCE)
        center = center_at(radius)
        bound, allowance = self._bound(center, radius, confidence)
        if bound > self.risk or allowance > MAX_ALLOWANCE:
            raise mixing.disagreement(self._draws, 0)
        floor = self._floor(center, self.risk * allowance, radius)
        certificate = Certificate("Markov chains", bound, confidence, floor, self._draws)
        return Ball(center, radius * (1 + RADIUS_ROUNDING), certificate)

    def _bound(self, center: Floats, radius: float, confidence: float) -> tuple[float, float]:
        """An upper limit on the mass outside a cube, and its allowance for chance as a factor.

        Leaving out each chain in turn gives the standard error of the logarithm: the jackknife.
        """
        if any(cap.face(center, radius) < min(cap.start, cap.limit) for cap in self.caps):
            return np.inf, 1.0  # no draws were kept so far in
        chains = self.cloud.sampler.chains
        masses = np.zeros(chains + 1)
        unseen = 0.0
        single = center[:, None].astype(np.float32)
        for cap, z, cell, weights in self._followed:
            if cap.face(center, radius) < cap.limit:
                crossing = cap.sign * (z[cap.axis] - center[cap.axis]) > radius
                shared = (np.abs(z.compress(crossing, axis=1) - single) > float(radius)).sum(axis=0)
                masses += weights @ np.bincount(cell[crossing], 1 / np.maximum(shared, 1), weights.shape[1])
                unseen += UNSEEN_DRAWS * weights[0, -1]
        left_out = np.log(masses + unseen + NO_MASS)[1:]
        standard_error = SHARED_ANCESTRY * left_out.std() * (chains - 1) ** 0.5
        allowance = float(np.exp(mixing.student_score(chains, confidence) * standard_error))
        return float(masses[0] + unseen) * allowance, allowance

    def _floor(self, center: Floats, most_missed: float, radius: float) -> float:
        """Each draw counts only in the cap that it is farthest out in, so that overlaps count once.

        No draws were kept from the bulk. Points at its ends stand for it, each too heavy for any cube to miss.
        """
        offsets = [(self._bulk - center).ravel()]
        axes = [np.tile(np.arange(len(center)), 2)]
        masses = [np.full(2 * len(center), 2 * most_missed)]
        for cap, z, cell, weights in self._followed:
            farthest_offsets, farthest_axes = farthest(z, self.cloud.mean)
            own = np.flatnonzero((farthest_axes == cap.axis) & (cap.sign * farthest_offsets > 0))
            offsets.append(z[cap.axis, own] - center[cap.axis])
            axes.append(np.full(len(own), cap.axis))
            masses.append(weights[0, cell[own]])
        floor = grouped_floor(
            np.concatenate(offsets), np.concatenate(axes), most_missed, radius, np.concatenate(masses)
        )
        return min(max(floor, self.least), radius)


def mass_outside(cloud: Cloud, center: Floats, radius: float) -> float:
    """The mass outside a given cube, where that is too small for plain draws. Masses under 1e-16 are overstated."""
    depth = Depth(MASS_DRAWS_PER_CAP + MASS_SHARED_DRAWS // len(center), 0.0, SMALLEST_MASS, 0.0)
    total = 0.0
    for cap in _caps_of(cloud):
        face = cap.face(center, radius)
        if face >= cap.limit:
            continue
        cap.limit = face  # following stops at the level that passes the face
        cap.follow(cloud.sampler, cloud.matrix, depth)
        offsets = cap.z[-1] - center[:, None]
        crossing = cap.sign * offsets[cap.axis] > radius
        shares = 1 / (np.abs(offsets[:, crossing]) > radius).sum(axis=0)
        total += cap.weights()[0, -1] * max(float(shares.sum()), 1.0)
    return total
