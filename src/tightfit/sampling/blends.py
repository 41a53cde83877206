"""Mixtures of Student distributions as proposals, and fitting them to weighted points."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import SMALLEST_SCALE, Floats, Ints
from tightfit.sampling.proposals import Proposal, squared_lengths
from tightfit.sampling.student_mixture import StudentMixture

#: Every part keeps some of this share, so that one which was thought negligible can prove otherwise.
SPARE_SHARE = 0.08
#: The scale of a part's Cauchy companion, over its own.
WIDENING = 2.5
#: The steps of the EM algorithm. A proposal need not be fitted closely.
EM_STEPS = 6
#: A component's scale matrix is drawn towards a small share of the whole cloud's, as by so many points a dimension.
PRIOR_POINTS = 0.5
PRIOR_SHARE = 0.02
#: Keeps a component that has lost all its points from having a logarithm of 0.
LEAST_MASS = 1e-12
#: This share of its trace is added to a matrix's diagonal, so that rounding cannot make it indefinite.
RIDGE = 1e-12


def student(centre: Floats, root: Floats, freedom: float) -> StudentMixture:
    """One Student distribution, as a mixture."""
    return StudentMixture(np.ones(1), centre[None], root[None], freedom)


@dataclass(frozen=True)
class Blend:
    """A mixture of `parts`, each of which is for one mode, with their `shares`."""

    parts: list[StudentMixture]
    shares: Floats

    @classmethod
    def of(cls, parts: list[StudentMixture], weights: Floats) -> Self:
        """With shares that follow the weights, but of which none is tiny."""
        return cls(parts, (1 - SPARE_SHARE) * weights / weights.sum() + SPARE_SHARE / len(parts))

    @property
    def size(self) -> int:
        """The number of dimensions."""
        return self.parts[0].centers.shape[1]

    def beside(self, other: "Blend", share: float) -> "Blend":
        """This, and with a share of the draws, another."""
        return Blend([*self.parts, *other.parts], np.concatenate([(1 - share) * self.shares, share * other.shares]))

    def widened(self) -> "Blend":
        """A wider Cauchy distribution for each part. A parameter that can run off to infinity has such tails."""
        parts = [StudentMixture(part.weights, part.centers, WIDENING * part.roots, 1.0) for part in self.parts]
        return Blend(parts, self.shares)

    def draws(self, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Independent points in rows, in double precision, and the part that made each."""
        sources = rng.choice(len(self.parts), count, p=self.shares)
        points = np.empty((count, self.size))
        for k, part in enumerate(self.parts):
            own = np.flatnonzero(sources == k)
            components = rng.choice(len(part.weights), len(own), p=part.weights / part.weights.sum())
            variates = rng.standard_normal((len(own), self.size))
            variates *= np.sqrt(part.freedom / rng.chisquare(part.freedom, (len(own), 1)))
            points[own] = part.centers[components] + np.einsum("ijk,ik->ij", part.roots[components], variates)
        return points, sources

    def log_density(self, points: Floats) -> Floats:
        """At points in rows, up to a constant."""
        total = np.full(len(points), -np.inf)
        for part, share in zip(self.parts, self.shares, strict=True):
            half = part.freedom / 2
            height = math.lgamma(half + self.size / 2) - math.lgamma(half) - self.size / 2 * math.log(part.freedom)
            with np.errstate(all="ignore"):
                logs = part.log_density(points) + (height + math.log(share / part.weights.sum()))
            total = np.logaddexp(total, np.where(np.isnan(logs), -np.inf, logs))
        return total


def fitted_part(points: Floats, shares: Floats, count: int, freedom: float, rng: np.random.Generator) -> StudentMixture:
    """A mixture of up to `count` Student distributions for points whose `shares` add up to 1.

    This is the EM algorithm of Peel and McLachlan (2000). It works in coordinates where the whole cloud is round, so
    that a very thin cloud loses no digits.
    """
    centre, root = _robust_frame(points, shares, freedom)
    w = np.linalg.solve(root, (points - centre).T).T
    size = w.shape[1]
    if count == 1:
        return student(centre, root, freedom)

    seeds = w[rng.choice(len(w), count, replace=False, p=shares)]
    nearest = (squared_lengths(seeds) - 2 * w @ seeds.T).argmin(axis=1)
    memberships = (nearest == np.arange(count)[:, None]).astype(float)
    pulls = np.broadcast_to((freedom + size) / (freedom + squared_lengths(w)), memberships.shape)
    prior_mass = PRIOR_POINTS * size * float(shares @ shares)
    for _ in range(EM_STEPS):
        masses = memberships @ shares + LEAST_MASS
        weights = memberships * pulls * shares
        centres = weights @ w / (weights.sum(axis=1, keepdims=True) + SMALLEST_SCALE)
        deviations = w - centres[:, None]
        matrices = (deviations * weights[:, :, None]).transpose(0, 2, 1) @ deviations
        # A component that rests on few points is kept broad, or it would shrink onto them.
        prior = prior_mass * np.maximum(PRIOR_SHARE, prior_mass / (masses + prior_mass))[:, None, None] * np.eye(size)
        matrices += prior + RIDGE * np.einsum("kii->k", matrices)[:, None, None] * np.eye(size)
        roots = np.linalg.cholesky(matrices / (masses + prior_mass)[:, None, None])

        whitened = deviations @ np.linalg.inv(roots).transpose(0, 2, 1)
        squares = np.einsum("kij,kij->ki", whitened, whitened)
        heights = np.log(masses) - np.log(np.einsum("kii->ki", roots)).sum(axis=1)
        logs = heights[:, None] - (freedom + size) / 2 * np.log1p(squares / freedom)
        memberships = np.exp(logs - logs.max(axis=0))
        memberships /= memberships.sum(axis=0)
        pulls = (freedom + size) / (freedom + squares)
    return StudentMixture(masses / masses.sum(), centres, roots, freedom).mapped(centre, root)


def _robust_frame(points: Floats, shares: Floats, freedom: float) -> tuple[Floats, Floats]:
    """The centre and the root of one Student distribution that fits the points."""
    weights = shares
    for _ in range(EM_STEPS // 2):
        centre = weights @ points / weights.sum()
        deviations = (points - centre) * np.sqrt(weights * len(points))[:, None]
        # Proposal.fitted keeps thin directions. Mirrored, the deviations have the mean of 0 that it takes off.
        spread = Proposal.fitted(np.concatenate([deviations, -deviations]))
        weights = shares * (freedom + len(centre)) / (freedom + squared_lengths(spread.standard(points - centre)))
    return centre, spread.root + np.diag(np.copysign(np.spacing(centre), spread.root.diagonal()))
