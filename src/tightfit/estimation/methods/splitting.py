"""Small risks in the ∞-norm. The outside of a cube is a union of caps, and each cap is followed by itself."""

from collections.abc import Callable

import numpy as np
from scipy import special

from tightfit._utils import progress
from tightfit._utils.arrays import Floats
from tightfit.estimation.certify import mixing
from tightfit.estimation.cloud import Cloud
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.methods.caps import Cap
from tightfit.estimation.scaling import Ball

#: Splitting takes over under this risk.
BELOW = 2e-4
SMALLEST_RISK = 1e-12


def _least(enough: Callable[[float], bool], least: float, most: float) -> float:
    """The least radius that is enough, or `most`."""
    while most - least > 1e-4 * most:
        middle = (least + most) / 2
        least, most = (least, middle) if enough(middle) else (middle, most)
    return most


class _Tails:
    """The caps of all 2s faces, lower then upper for each coordinate."""

    def __init__(self, cloud: Cloud, risk: float, center: Floats | None) -> None:
        self.cloud, self.risk, size = cloud, risk, len(cloud.mean)
        self.caps = [
            Cap(j, sign, sign * (cloud.upper if sign > 0 else cloud.lower)[j])
            for j in range(size)
            for sign in (-1.0, 1.0)
        ]
        # No cube of a smaller risk can be narrower than the bulk of the draws.
        self.least = float(np.ptp(np.quantile(cloud.z, [0.002, 0.998], axis=1), axis=0).max()) / 2
        free = center is None and cloud.question.subspace is None
        self.followed = [
            cap for cap in self.caps if not (free and (cloud.upper - cloud.lower)[cap.axis] < 2 * self.least)
        ]
        count = int((1500 + 50_000 / max(len(self.followed), 2)) * max(1.0, 16 / -np.log(risk)))
        with progress.task("Following the tails", len(self.followed)) as advance:
            for cap in self.followed:
                cap.follow(cloud.sampler, cloud.matrix, count, (6 * risk, risk / (15 * size)), 2e-4 * self.least)
                advance()
        self.parts = [(np.concatenate(cap.z, axis=1), np.concatenate(cap.cell), cap.weights()) for cap in self.followed]
        ends = np.array([min(cap.limit, 4 * max(map(abs, cap.levels), default=np.inf)) for cap in self.caps])
        self.most = float(np.abs(ends).max() + np.abs(cloud.centers(cloud.mean)[0] if center is None else center).max())

    def rough(self, center: Floats, radius: float) -> float:
        """The sum of the caps' masses, from the draws that chose the levels."""
        return float(sum(cap.curve(cap.sign * center[cap.axis] + radius) for cap in self.caps))

    def center(self, radius: float) -> Floats:
        """The centre that leaves the least outside at this radius: coordinate by coordinate, if it is free."""
        center = self.cloud.mean.copy()
        for j, (lower, upper) in enumerate(zip(self.caps[::2], self.caps[1::2], strict=True)):
            flush = np.array([radius * (1 - 1e-6) - lower.limit, upper.limit - radius * (1 - 1e-6)])
            if flush[0] >= flush[1]:
                center[j] = center[j].clip(flush[1], flush[0])
                continue
            places = np.r_[
                flush[np.isfinite(flush)], center[j], radius - np.array(lower.levels), np.array(upper.levels) - radius
            ]
            center[j] = places[(lower.curve(radius - places) + upper.curve(places + radius)).argmin()]
        return center

    def confined_center(self, start: Floats) -> Floats:
        """The best centre on the flat, by the rough masses."""
        from scipy import optimize

        origin, M = self.cloud.centers(start)

        def radius(t: Floats) -> float:
            return _least(lambda r: self.rough(origin + M @ t, r) <= self.risk, 0.0, 2 * self.most)

        k = M.shape[1]
        options = {"initial_simplex": 0.3 * np.eye(k + 1, k, -1), "maxfev": 30 * k, "xatol": 1e-2, "fatol": 1e-2}
        return (
            origin + M @ optimize.minimize(radius, np.zeros(k), method="Nelder-Mead", options=options).x
            if k
            else origin
        )

    def bound(self, center: Floats, radius: float, confidence: float) -> tuple[float, float]:
        """An upper limit on the mass outside the cube, and its allowance for chance as a factor.

        A draw that is beyond several faces counts as a share in each. Leaving out each chain in turn gives
        the error of the logarithm.
        """
        chains = self.cloud.sampler.chains
        faces = [(cap, cap.sign * center[cap.axis] + radius) for cap in self.caps]
        if any(face < min(cap.start, cap.limit) for cap, face in faces):
            return np.inf, 1.0
        masses, unseen = np.zeros(chains + 1), 0.0
        for cap, (z, cell, weights) in zip(self.followed, self.parts, strict=True):
            if cap.sign * center[cap.axis] + radius < cap.limit:
                crossing = np.flatnonzero(cap.sign * (z[cap.axis] - center[cap.axis]) > radius)
                shared = (np.abs(z[:, crossing] - center[:, None]) > radius).sum(axis=0)
                masses += weights @ np.bincount(cell[crossing], 1 / np.maximum(shared, 1), weights.shape[1])
                unseen += 20 * weights[0, -1]  # what the last level's draws may all have missed
        logs = np.log(masses + unseen + 1e-300)
        factor = float(np.exp(special.stdtrit(chains - 1, max(confidence, 0.6)) * logs[1:].std() * (chains - 1) ** 0.5))
        return float(masses[0] + unseen) * factor, factor

    def floor(self, center: Floats, most_missed: float, radius: float) -> float:
        """Each draw goes to the face that it is farthest beyond; no cube misses less than the best windows do."""
        curves = {}
        for cap, (z, cell, weights) in zip(self.followed, self.parts, strict=True):
            offsets = z - center[:, None]
            own = np.flatnonzero(cap.sign * offsets[cap.axis] >= np.abs(offsets).max(axis=0))
            own = own[np.argsort(cap.sign * offsets[cap.axis, own])]
            curves[cap.axis, cap.sign] = (
                cap.sign * offsets[cap.axis, own],
                np.r_[np.cumsum(weights[0, cell[own]][::-1])[::-1], 0],
            )

        def missed(r: float) -> float:
            total = 0.0
            for j in {axis for axis, _ in curves}:
                (below, under), (above, over) = curves[j, -1.0], curves[j, 1.0]
                shifts = np.r_[0.0, above - r, r - below]
                lost = (
                    under[np.searchsorted(below, r - shifts + 1e-6)] + over[np.searchsorted(above, r + shifts + 1e-6)]
                )
                total += lost.min()
            return total

        return min(radius, _least(lambda r: missed(r) <= most_missed, self.least, radius)) * (1 - 2e-4)


def certify(cloud: Cloud, center: Floats, risk: float, confidence: float, *, movable: bool) -> Ball:
    """The smallest cube that the fresh draws certify. A `movable` centre is moved to suit the far tails."""
    tails = _Tails(cloud, risk, None if movable else center)
    if movable and cloud.question.subspace is not None:
        center, movable = tails.confined_center(center), False

    def middle(radius: float) -> Floats:
        return tails.center(radius) if movable else center

    radius = _least(lambda r: tails.bound(middle(r), r, confidence)[0] <= risk, 0.0, 2 * tails.most)
    center = middle(radius)
    bound, factor = tails.bound(center, radius, confidence)
    draws = int(sum(np.sum(cap.counts) for cap in tails.followed))
    if bound > risk or factor > 30:
        raise mixing.disagreement(draws, 0)
    floor = tails.floor(center, risk * factor, radius)
    certificate = Certificate("Markov chains", bound, confidence, floor, draws)
    return Ball(center, radius * (1 + 4e-6), certificate, np.zeros((2, len(center)), bool))


def mass_outside(cloud: Cloud, center: Floats, radius: float) -> float:
    """The mass outside a given cube, where that is too small for plain draws. Masses under 1e-16 are overstated."""
    total, count = 0.0, 3000 + 30_000 // len(center)
    for j, sign in ((j, sign) for j in range(len(center)) for sign in (-1.0, 1.0)):
        face = sign * center[j] + radius
        if face < (cloud.upper[j] if sign > 0 else -cloud.lower[j]):
            cap = Cap(j, sign, face)  # following stops at the level that passes the face
            cap.follow(cloud.sampler, cloud.matrix, count, (0.0, 1e-16), 0.0)
            offsets, weight = cap.z[-1] - center[:, None], cap.weights()[0, -1]
            crossing = sign * offsets[j] > radius
            total += weight * max(float((1 / (np.abs(offsets[:, crossing]) > radius).sum(axis=0)).sum()), 1.0)
    return total
