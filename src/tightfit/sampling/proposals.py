"""Student laws fitted to a cloud of points, and moves that keep them. Chains use them as proposals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats, Ints
from tightfit.sets.vertices import unit_halfspaces
from tightfit.solvers.frames import triangle_of

FREEDOM = 8.0
#: normals and offsets of normals @ u <= offsets.
HalfSpaces = tuple[Floats, Floats]


@dataclass(frozen=True)
class Proposal:
    """The Student law of mean + root @ w."""

    mean: Floats
    root: Floats
    inverse: Floats

    @classmethod
    def fitted(cls, points: Floats) -> Self:
        """With the points' mean and covariance. QR keeps the thin directions that a covariance would lose."""
        mean, n = points.mean(axis=0), points.shape[1]
        floor = np.diag(1e-12 * points.std(axis=0) + 1e-15 * np.abs(mean) + 1e-150)
        root = triangle_of(np.concatenate([(points - mean) * (0.9 / len(points)) ** 0.5, floor])).T
        return cls(mean, root, solve_triangular(root, np.eye(n), lower=True, check_finite=False))

    def standard(self, points: Floats) -> Floats:
        """w for each point."""
        return (points - self.mean) @ self.inverse.T

    def placed(self, w: Floats) -> Floats:
        """The point for each w."""
        return self.mean + w @ self.root.T

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant that all guides of this dimension share."""
        w = self.standard(points)
        squares = np.einsum("ij,ij->i", w, w)
        return -(FREEDOM + w.shape[1]) / 2 * np.log1p(squares / FREEDOM) - np.log(np.abs(self.root.diagonal())).sum()

    def turned(self, points: Floats, angle: float, walls: HalfSpaces | None, rng: np.random.Generator) -> Floats:
        """A reversible move that keeps this law within the walls. At a right angle it nearly forgets its start."""
        w = self.standard(points)
        spread = np.sqrt((FREEDOM + np.einsum("ij,ij->i", w, w)) / rng.chisquare(FREEDOM + w.shape[1], len(w)))
        speeds = rng.standard_normal(w.shape) * spread[:, None]
        # Some short moves free the walkers in corners, where long ones fail.
        angles = np.minimum(angle * np.exp(0.3 - 0.7 * rng.exponential(size=len(w))), np.pi / 2)
        if walls is None or not len(walls[1]):
            return self.placed(w * np.cos(angles)[:, None] + speeds * np.sin(angles)[:, None])
        from tightfit._kernels.orbit import orbit

        normals, offsets, _ = unit_halfspaces(walls[0] @ self.root, walls[1] - walls[0] @ self.mean)
        orbit(normals, offsets.clip(max=1e100), w, speeds, angles)
        return self.placed(w)


@dataclass(frozen=True)
class Mixture:
    """Several guides, with the logarithms of their weights."""

    guides: list[Proposal]
    log_weights: Floats

    @classmethod
    def fitted(cls, points: Floats, groups: Ints, kind: type[Proposal] = Proposal) -> Self:
        """A guide for each group that has enough points to fit one."""
        counts = np.bincount(groups)
        large = np.flatnonzero(counts >= min(counts.max(), 8 * points.shape[1] + 8))
        return cls([kind.fitted(points[groups == k]) for k in large], np.log(counts[large] / counts[large].sum()))

    def parts(self, points: Floats) -> Floats:
        """The log density of each guide (across), weighted, at each point."""
        return np.stack([guide.log_density(points) for guide in self.guides], axis=1) + self.log_weights

    def merit(self, points: Floats) -> float:
        """The mean log density."""
        return float(special.logsumexp(self.parts(points), axis=1).mean())

    def moved(
        self, points: Floats, angle: float, walls: HalfSpaces | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A reversible move that keeps the mixture, and the log of its density before over after.

        A point turns within the guide that it probably belongs to, or jumps to the same place in another.
        """
        if len(self.guides) == 1:
            guide = self.guides[0]
            moved = guide.turned(points, angle, walls, rng)
            return moved, guide.log_density(points) - guide.log_density(moved)
        before, moved = self.parts(points), np.empty(points.shape)
        source = (before + rng.gumbel(size=before.shape)).argmax(axis=1)
        other = (self.log_weights + rng.gumbel(size=before.shape)).argmax(axis=1)
        jumps = (rng.random(len(points)) < 0.4) & (other != source)
        for k, guide in enumerate(self.guides):
            moved[(source == k) & ~jumps] = guide.turned(points[(source == k) & ~jumps], angle, walls, rng)
            moved[(source == k) & jumps] = guide.standard(points[(source == k) & jumps])
        for k, guide in enumerate(self.guides):
            moved[(other == k) & jumps] = guide.placed(moved[(other == k) & jumps])
        ratio = special.logsumexp(before, axis=1) - special.logsumexp(self.parts(moved), axis=1)
        if walls is not None:
            ratio[jumps & (moved @ walls[0].T > walls[1]).any(axis=1)] = -np.inf
        return moved, ratio


def split(points: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Groups for up to `most` guides. A group is halved while that makes its points markedly more likely."""
    groups, n = np.zeros(len(points), int), points.shape[1]
    pending, count = [0], 1
    while pending and count < most:
        k = pending.pop(0)
        members = np.flatnonzero(groups == k)
        if len(members) < 12 * n + 24:
            continue
        own, whole = points[members], Proposal.fitted(points[members])
        w = whole.standard(own)
        # The gap between two clusters shows in the direction of extreme kurtosis, or of most skew.
        weighted = w * np.einsum("ij,ij->i", w, w)[:, None]
        axes = np.linalg.eigh(weighted.T @ w)[1]
        best, halves = 0.25 + n * n / len(own), None
        for axis in (axes[:, 0], axes[:, -1], weighted.sum(axis=0), rng.standard_normal(n)):
            sides = (w @ axis > 0).astype(int)
            for _ in range(6):
                parts = Mixture.fitted(own, sides).parts(own)
                sides = parts.argmax(axis=1)
            gain = float((special.logsumexp(parts, axis=1) - whole.log_density(own)).mean())
            if gain > best and sides.any():
                best, halves = gain, sides
        if halves is not None:
            groups[members[halves == 1]] = count
            pending, count = [*pending, k, count], count + 1
    return groups
