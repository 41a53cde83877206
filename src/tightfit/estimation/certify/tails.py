"""Small risks in the ∞-norm. The outside of a cube is a union of caps, and each cap is followed by itself.

A draw that lies in several caps counts as a share in each, so that overlaps count once (Karp and Luby, 1983).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tightfit._kernels.balls import farthest
from tightfit._utils import progress
from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.caps import Cap, Depth
from tightfit.estimation.certify.floor import grouped_floor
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
#: Each level takes so many draws, and its share of so many more. The errors of many caps average out.
DRAWS_PER_CAP = 1500
SHARED_DRAWS = 50_000
#: The draws that pass a level must make the next one round. So no level has fewer than this many for each dimension,
#: counting from the first to the second number of dimensions.
DRAWS_PER_DIMENSION = 60
DIMENSIONS = (20, 100)
#: Those suit a risk of exp(−16). A larger one has fewer levels, and gets the same draws in all.
USUAL_LOG_RISK = 16
#: Draws are kept from a mass of so many risks on: one cap may take the whole risk, and the floor looks further in.
KEEP_FROM_RISKS = 4
#: The first levels together keep about this share of their draws, but each at least so many of the first batch.
FIRST_KEEP = 0.2
FEWEST_BEYOND_FIRST = 40
#: The draws that pass a first level, as a share of those that count each later one.
FIRST_PASSING = 0.13
#: No cap gets under this share of the usual draws. The guesses of the caps' masses are raised to the next power, since
#: they are rough, and a cap whose spread is under the last share of the widest holds nothing.
LEAST_EFFORT = 0.5
TEMPERING = 0.6
NEGLIGIBLE_SPREAD = 0.1
#: The last level may hide a part that weighs as much as this many of its draws, which are correlated.
UNSEEN_DRAWS = 20
#: Radii are found to this relative tolerance. A level within twice that of a guaranteed limit is the last.
TOLERANCE = 1e-4
#: The search starts from a radius that the curves give to this tolerance.
ROUGH = 0.01
#: The last level has a mass under this many risks, over the number of coordinates.
LAST_LEVEL_RISKS = 3
#: A bound on the relative error of a radius in single precision.
RADIUS_ROUNDING = 4e-6
#: The chains of a level start from those of the last, which the jackknife does not see. On simplices, whose tails are
#: known, the true error was up to 1.2 times its estimate (benchmarks/studies/certificates.py).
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
        least: no smaller radius can reach the risk.
    """

    def __init__(self, cloud: Cloud, risk: float, center: Floats | None) -> None:
        self.cloud = cloud
        self.risk = risk
        self.caps = _caps_of(cloud)
        self._bulk = np.quantile(cloud.z[:, :: 1 + len(cloud.chain) // BULK_DRAWS], BULK, axis=1)
        self.least = float(np.ptp(self._bulk, axis=0).max()) / 2

        self._fewest_draws = DRAWS_PER_DIMENSION * int(np.clip(cloud.matrix.shape[1] + 2, *DIMENSIONS))

        needed = self.caps
        if center is None and cloud.question.subspace is None:
            # A free cube holds the whole of a coordinate that is narrower than it.
            needed = [cap for cap in self.caps if (cloud.upper - cloud.lower)[cap.axis] >= 2 * self.least]
        self._followed = self._follow(needed)

    def _follow(self, caps: list[Cap]) -> list[_Followed]:
        """Follow those of the caps that do not end within their first level. The cube must hold the others whole."""
        depth = Depth(
            draws=int(
                (DRAWS_PER_CAP + SHARED_DRAWS / max(len(caps), 2)) * max(1.0, USUAL_LOG_RISK / -np.log(self.risk))
            ),
            keep_from=KEEP_FROM_RISKS * self.risk,
            stop_at=LAST_LEVEL_RISKS * self.risk / len(self.cloud.mean),
            close=2 * TOLERANCE * self.least,
        )
        starts = self._first_level(caps, depth)
        followed = []
        with progress.task("Following the tails", len(caps)) as advance:
            for cap, points, effort in zip(caps, starts, self._efforts(caps), strict=True):
                if len(points) < self.cloud.sampler.chains or cap.limit - cap.levels[-1] <= depth.close:
                    cap.levels.clear()
                else:
                    cap.follow(
                        self.cloud.sampler,
                        self.cloud.matrix,
                        replace(depth, draws=max(int(effort * depth.draws), self._fewest_draws)),
                        points,
                    )
                    followed.append(
                        _Followed(cap, np.concatenate(cap.z, axis=1), np.concatenate(cap.cell), cap.weights())
                    )
                advance()
        return followed

    def _first_level(self, caps: list[Cap], depth: Depth) -> list[Floats]:
        """One batch of draws counts the first level of every cap, so that level can lie far out. Returns the starts."""
        cloud = self.cloud
        share = max(FIRST_KEEP / max(len(caps), 2), 2 * depth.keep_from, FEWEST_BEYOND_FIRST / len(cloud.chain))
        axes = [cap.axis for cap in caps]
        signs = np.array([cap.sign for cap in caps], np.float32)
        levels = np.array([cap.next_level(cap.sign * cloud.z[cap.axis], share) for cap in caps], np.float32)

        counts = np.zeros(cloud.sampler.chains, int)
        points: list[list[Floats]] = [[] for _ in caps]
        chains: list[list[Ints]] = [[] for _ in caps]
        for draws in cloud.fresh_draws(int(FIRST_PASSING * max(depth.draws, self._fewest_draws) / share)):
            counts += np.bincount(draws.chain, minlength=len(counts))
            z = cloud.project(draws.points)
            for k, axis in enumerate(axes):
                passing = np.flatnonzero(signs[k] * z[axis] > levels[k])
                points[k].append(draws.points[passing])
                chains[k].append(draws.chain[passing])
        self._first_draws = int(counts.sum())
        for cap, passing_chains in zip(caps, chains, strict=True):
            cap.count(counts, np.concatenate(passing_chains))
        return [np.concatenate(parts) for parts in points]

    def _efforts(self, caps: list[Cap]) -> Floats:
        """Each cap's draws, as a multiple of the usual number. Caps that will hold more of the risk get more.

        Their shares are guessed from the first level, as if the tails were Gaussian. A poor guess only costs size.
        """
        if not caps:
            return np.empty(0)
        spreads = np.array([cap.levels[-1] - cap.sign * self.cloud.mean[cap.axis] for cap in caps]).clip(TINY)
        ratios = (spreads / spreads.max()).clip(NEGLIGIBLE_SPREAD)
        shares = self.risk ** ((1 / ratios**2 - 1) * TEMPERING)
        return LEAST_EFFORT + (1 - LEAST_EFFORT) * shares / shares.mean()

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
        draws = self._first_draws + int(sum(np.sum(followed.cap.counts[1:]) for followed in self._followed))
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
