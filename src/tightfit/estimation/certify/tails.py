"""Small risks in the ∞-norm. The outside of a cube is a union of caps, and each cap is followed by itself.

A draw that lies in several caps counts as a share in each, so that overlaps count once (Karp and Luby, 1983).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Floats, Ints
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.caps import Cap, Depth
from tightfit.estimation.cloud import Cloud
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball
from tightfit.sampling.draws import Sampler

#: Under this risk, following the tails is quicker than plain draws.
BELOW = 2e-4
#: Each side of the bulk leaves out ten times that, so no cube of a smaller risk can be narrower than the bulk.
BULK = (0.002, 0.998)
#: Each level takes so many draws, and its share of so many more. The errors of many caps average out.
DRAWS_PER_CAP = 1500
SHARED_DRAWS = 50_000
#: Those suit a risk of exp(−16). A larger one has fewer levels, and gets the same draws in all.
USUAL_LOG_RISK = 16
#: Draws are kept from a mass of so many risks on: one cap may take the whole risk, and the floor looks further in.
KEEP_FROM_RISKS = 6
#: The last level has a mass of the risk over this many times the number of coordinates.
LAST_LEVEL_DIVISOR = 15
#: The last level may hide a part that weighs as much as this many of its draws, which are correlated.
UNSEEN_DRAWS = 20
#: Radii are found to this relative tolerance. Floors, and the nearness of a guaranteed limit, take twice it.
TOLERANCE = 1e-4
#: The search for a radius starts from this many times the farthest level.
FARTHEST_LEVELS = 4
#: Bounds on the error of a draw's offset, and on the relative error of a radius, in single precision.
OFFSET_ROUNDING = 1e-6
RADIUS_ROUNDING = 4e-6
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


def least_radius(enough: Callable[[float], bool], least: float, most: float) -> float:
    """The least radius that is enough, by bisection; or else `most`."""
    while most - least > TOLERANCE * most:
        middle = (least + most) / 2
        if enough(middle):
            most = middle
        else:
            least = middle
    return most


def _caps_of(cloud: Cloud) -> list[Cap]:
    """The caps of all the faces: the lower and then the upper, for each coordinate."""
    caps = []
    for axis in range(len(cloud.mean)):
        caps.append(Cap(axis, -1.0, -cloud.lower[axis]))
        caps.append(Cap(axis, 1.0, cloud.upper[axis]))
    return caps


class _Followed(NamedTuple):
    """A cap that was followed, with the draws that it kept, their cells, and the weights of the cells."""

    cap: Cap
    z: Floats
    cell: Ints
    weights: Floats


class Tails:
    """The far tails of a cloud, followed deep enough for a risk.

    Args:
        center: the cube's centre, if that is fixed already.

    Attributes:
        least, most: the radius lies above the first, and is sought under the second.
    """

    def __init__(self, cloud: Cloud, risk: float, center: Floats | None) -> None:
        self.cloud = cloud
        self.risk = risk
        self.caps = _caps_of(cloud)
        self.least = float(np.ptp(np.quantile(cloud.z, BULK, axis=1), axis=0).max()) / 2

        needed = self.caps
        if center is None and cloud.question.subspace is None:
            # A free cube holds the whole of a coordinate that is narrower than it.
            needed = [cap for cap in self.caps if (cloud.upper - cloud.lower)[cap.axis] >= 2 * self.least]
        self._followed = self._follow(needed)

        if center is None:
            center = cloud.centers(cloud.mean)[0]
        ends = [min(cap.limit, FARTHEST_LEVELS * max(map(abs, cap.levels), default=np.inf)) for cap in self.caps]
        self.most = 2 * float(np.abs(ends).max() + np.abs(center).max())

    def _follow(self, caps: list[Cap]) -> list[_Followed]:
        usual_draws = DRAWS_PER_CAP + SHARED_DRAWS / max(len(caps), 2)
        depth = Depth(
            draws=int(usual_draws * max(1.0, USUAL_LOG_RISK / -np.log(self.risk))),
            keep_from=KEEP_FROM_RISKS * self.risk,
            stop_at=self.risk / (LAST_LEVEL_DIVISOR * len(self.cloud.mean)),
            close=2 * TOLERANCE * self.least,
        )
        with progress.task("Following the tails", len(caps)) as advance:
            for cap in caps:
                cap.follow(self.cloud.sampler, self.cloud.matrix, depth)
                advance()
        return [_Followed(cap, np.concatenate(cap.z, axis=1), np.concatenate(cap.cell), cap.weights()) for cap in caps]

    def certified(self, center_at: Callable[[float], Floats], confidence: float) -> Ball:
        """The smallest cube that the fresh draws certify, of those with the given centre for each radius."""
        radius = least_radius(lambda r: self._bound(center_at(r), r, confidence)[0] <= self.risk, 0.0, self.most)
        center = center_at(radius)
        bound, allowance = self._bound(center, radius, confidence)
        draws = int(sum(np.sum(followed.cap.counts) for followed in self._followed))
        if bound > self.risk or allowance > MAX_ALLOWANCE:
            raise mixing.disagreement(draws, 0)
        floor = self._floor(center, self.risk * allowance, radius)
        certificate = Certificate("Markov chains", bound, confidence, floor, draws)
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
        for cap, z, cell, weights in self._followed:
            if cap.face(center, radius) < cap.limit:
                crossing = np.flatnonzero(cap.sign * (z[cap.axis] - center[cap.axis]) > radius)
                shared = (np.abs(z[:, crossing] - center[:, None]) > radius).sum(axis=0)
                masses += weights @ np.bincount(cell[crossing], 1 / np.maximum(shared, 1), weights.shape[1])
                unseen += UNSEEN_DRAWS * weights[0, -1]
        left_out = np.log(masses + unseen + NO_MASS)[1:]
        allowance = float(np.exp(mixing.student_score(chains, confidence) * left_out.std() * (chains - 1) ** 0.5))
        return float(masses[0] + unseen) * allowance, allowance

    def _floor(self, center: Floats, most_missed: float, radius: float) -> float:
        """Each draw goes to the face that it is farthest beyond; no cube misses less than the best windows do."""
        sides = [_own_tail(followed, center) for followed in self._followed]
        windows = [partial(_least_missed, lower, upper) for lower, upper in zip(sides[::2], sides[1::2], strict=True)]
        floor = least_radius(lambda r: sum(missed(r) for missed in windows) <= most_missed, self.least, radius)
        return min(radius, floor) * (1 - 2 * TOLERANCE)


class _Side(NamedTuple):
    """Rising distances from the centre, and the mass from each one on. The masses end with a 0."""

    distances: Floats
    masses: Floats

    def beyond(self, faces: Floats) -> Floats:
        return self.masses[np.searchsorted(self.distances, faces + OFFSET_ROUNDING)]


def _own_tail(followed: _Followed, center: Floats) -> _Side:
    """The draws of a cap that are farther out along it than along any other."""
    cap, z, cell, weights = followed
    offsets = z - center[:, None]
    along = cap.sign * offsets[cap.axis]
    own = np.flatnonzero(along >= np.abs(offsets).max(axis=0))
    own = own[np.argsort(along[own])]
    masses = np.cumsum(weights[0, cell[own]][::-1])[::-1]
    return _Side(along[own], np.append(masses, 0))


def _least_missed(lower: _Side, upper: _Side, radius: float) -> float:
    """The least mass that a window of twice the radius misses in one coordinate. The best one ends at a draw."""
    shifts = np.concatenate([[0.0], upper.distances - radius, radius - lower.distances])
    return float((lower.beyond(radius - shifts) + upper.beyond(radius + shifts)).min())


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
