"""The mass outside an intersection of strips, by importance sampling on the union of their outsides.

The mass beyond each face is known exactly, and their total counts a point once for each face that it is beyond. So
draws are made beyond the faces, in proportion to those masses, only to measure the overlap. The weights stay bounded
however small the mass is (Owen, Maximov and Chertkov, 2019). Each draw comes with its mirror image in the face's
normal. Where one of the two crosses a neighbouring face the other tends not to, which cancels much of the variance.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.estimation.certify.budget import LOWEST_SCORE
from tightfit.estimation.cloud import MAX_KEPT_NUMBERS
from tightfit.estimation.roots import least_enough
from tightfit.sampling.spherical import Spherical

#: The signs of a strip's two faces, along a first axis.
SIGNS = np.array([1.0, -1.0])[:, None, None]
#: Quantiles are costly, so they are interpolated between this many, to about 1e-5.
LEVEL_NODES = 96
#: Draws are made in blocks of this many numbers.
BLOCK_NUMBERS = 2**16
#: The draws that show the overlap roughly, and how many the certificate needs.
PILOT_DRAWS = 400
MOST_DRAWS = 2**21
MOST_ROUNDS = 20
#: A batch will do if it has this share of the draws that it shows to be needed, and a new one gets a share more.
NEARLY_ENOUGH = 0.8
SPARE = 1.1
#: A batch will do if it holds at least this share of the intended surplus of mass over the risk.
LEAST_SURPLUS = 0.4
#: Fewer draws than this beyond a radius say nothing about the overlap there.
FEWEST_BEYOND = 50
#: The relative tolerances of a radius that only steers the search, and of one that is certified.
ROUGH = 0.01
FINE = 2e-4


@dataclass(frozen=True)
class CubeFaces:
    """The strips |z| <= radius. With probability weights[k], z is centers[k] + faces[k] @ w, for a spherical w."""

    distribution: Spherical
    weights: Floats
    centers: Floats
    faces: Floats

    @cached_property
    def lengths(self) -> Floats:
        """The spread across each strip, by component. One too small to square can have no mass outside."""
        return np.sqrt(np.einsum("kij,kij->ki", self.faces, self.faces) + TINY)

    @property
    def most_draws(self) -> int:
        """The largest batch that is affordable."""
        return min(MOST_DRAWS, MAX_KEPT_NUMBERS // (2 * self.faces.shape[1]))

    def tails(self, radius: float) -> Floats:
        """The mass beyond each face within each component, by side, component and strip."""
        if self.centers.any():
            return self.distribution.tail((radius - SIGNS * self.centers) / self.lengths)
        return np.stack([self.distribution.tail(radius / self.lengths)] * 2)

    def total(self, radius: float) -> float:
        """The sum of the masses beyond the faces: Bonferroni's bound on the mass outside."""
        return float((self.weights @ self.tails(radius)).sum())

    def beyond(self, radius: float, count: int, rng: np.random.Generator) -> "TailDraws":
        """Independent pairs of draws, each beyond a face that is chosen by its mass."""
        components, strips, size = self.faces.shape
        tails = self.tails(radius).transpose(1, 2, 0)
        masses = tails * self.weights[:, None, None]
        counts = rng.multinomial(count, masses.ravel() / masses.sum())
        face = np.repeat(np.arange(components * strips), counts.reshape(-1, 2).sum(axis=1))
        sign = np.tile(SIGNS.ravel(), components * strips).repeat(counts)
        levels = _levels(self.distribution, tails.ravel().repeat(counts) * (1 - rng.random(count)))
        own = sign * self.centers.take(face) + levels * self.lengths.take(face)

        z = np.empty((strips, 2, count), np.float32)
        for part in slices(count, max(1, BLOCK_NUMBERS // max(strips, size))):
            along, across = self._split_draws(face[part], sign[part] * levels[part], rng)
            edges = np.searchsorted(face[part], strips * np.arange(components + 1))
            for k in np.flatnonzero(np.diff(edges)):
                run = slice(edges[k], edges[k + 1])
                middle = self.faces[k] @ along[:, run] + self.centers[k, :, None]
                aside = self.faces[k] @ across[:, run]
                z[:, 0, part][:, run] = middle + aside
                z[:, 1, part][:, run] = middle - aside
        return TailDraws(self, radius, z, own.astype(np.float32))

    def _split_draws(self, face: Ints, first: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of w, one a column, with given components along some faces' normals: that part, and the rest."""
        normals = self._normals.take(face, axis=1)
        rest = rng.standard_normal(normals.shape)
        rest -= normals * np.einsum("ij,ij->j", rest, normals)
        rest *= self.distribution.stretch(first, np.einsum("ij,ij->j", rest, rest), len(normals), rng)
        return normals * first, rest

    @cached_property
    def _normals(self) -> Floats:
        """Of unit length: a column for each component and strip."""
        return (self.faces / self.lengths[:, :, None]).reshape(self.lengths.size, -1).T.copy()


def _levels(distribution: Spherical, tails: Floats) -> Floats:
    """`distribution.level`, interpolated in coordinates where both light and heavy tails are nearly straight."""
    log_odds = np.log(tails / (1 - tails + 1e-16) + TINY)
    least = log_odds.min()
    step = (log_odds.max() - least) / (LEVEL_NODES - 1) + 1e-12
    nodes = np.arcsinh(distribution.level(special.expit(least + step * np.arange(LEVEL_NODES))))
    places = (log_odds - least) / step
    cells = places.astype(np.intp)
    return np.sinh(nodes[cells] + (places - cells) * np.diff(nodes)[cells])


class Overlap(NamedTuple):
    """The mass outside as a share of the faces' total: the mean of one over the number of faces that a draw is beyond.

    Attributes:
        mean, sd, largest: of those reciprocals, averaged over each pair.
        pairs: how many pairs that they are from.
    """

    mean: float
    sd: float
    largest: float
    pairs: int

    def error(self, score: float) -> float:
        """So many standard errors, with the further term of Bernstein's inequality."""
        return score * self.sd / self.pairs**0.5 + score**2 / 3 * self.largest / self.pairs


@dataclass(frozen=True)
class TailDraws:
    """Draws beyond the faces at the radius `start`. Those that pass a larger radius are just such draws for that one.

    Attributes:
        z: the draws, by strip, member of the pair, and pair.
        own: how far out each pair is, across the face that it was drawn beyond.
    """

    strips: CubeFaces
    start: float
    z: Floats
    own: Floats

    def shares(self, radius: float) -> Floats:
        """For each draw, one over the number of faces that it is beyond."""
        return np.float32(1) / np.maximum((np.abs(self.z) > radius).sum(axis=0, dtype=np.int16), 1)

    def overlap(self, radius: float) -> Overlap:
        """At a radius from `start` on."""
        shares = self.shares(radius).sum(axis=0).compress(self.own > radius).astype(float) / 2
        if len(shares) < FEWEST_BEYOND:
            return Overlap(1.0, np.inf, 1.0, 1)
        mean = float(shares.sum()) / len(shares)
        variance = float(shares @ shares) / len(shares) - mean**2
        return Overlap(mean, max(variance, 0.0) ** 0.5, float(shares.max()), len(shares))

    def mass(self, score: float, radius: float) -> float:
        """The mass outside, and so many standard errors more; or less, for a negative score."""
        if radius < self.start:
            return np.inf
        overlap = self.overlap(radius)
        share = overlap.mean + math.copysign(overlap.error(abs(score)), score)
        return self.strips.total(radius) * min(max(share, 0.0), 1.0)


class Plan(NamedTuple):
    """Where a batch should start, and how large it should be. This bears on size and time, not on coverage.

    Attributes:
        margin: the share of the radius that the allowance for chance should cost.
        reach: the batch starts at a radius that leaves about this many times the risk outside.
        guess: about that radius.
        lowest: a radius that is too small, inside which no batch starts.
    """

    margin: float
    reach: float
    guess: float
    lowest: float


def certified(
    strips: CubeFaces, risk: float, score: float, plan: Plan, rng: np.random.Generator
) -> tuple[TailDraws, float]:
    """A batch of draws, and the least radius that it certifies.

    Args:
        strips: the ball's shape, and the distribution.
        risk: the most mass that may lie outside.
        score: the standard errors to allow.
        plan: where the draws start, and how many to make.
        rng: the source of the draws.
    """
    margin, reach, start, lowest = plan
    most = strips.most_draws
    largest_total = strips.total(lowest)

    def radius_at(total: float) -> float:
        if largest_total <= total:
            return lowest
        return max(least_enough(strips.total, total, start, ROUGH), lowest)

    count = PILOT_DRAWS
    for _ in range(MOST_ROUNDS):
        batch = strips.beyond(start, count, rng)
        overlap = batch.overlap(start)
        if count <= PILOT_DRAWS:  # the overlap changes only slowly with the radius
            radius = radius_at(risk / overlap.mean)
            sensitivity = _sensitivity(strips, radius)
        wanted = _draws_wanted(overlap, max(score, LOWEST_SCORE), margin / sensitivity)
        held = strips.total(start) * overlap.mean / risk
        far_enough_in = start == lowest or held > 1 + LEAST_SURPLUS * (reach - 1)
        if far_enough_in and count >= min(NEARLY_ENOUGH * wanted * held, most):
            break
        start = max(radius_at(reach * risk / overlap.mean) * (1 - ROUGH / 2), lowest)
        if held > 1 / reach or far_enough_in:  # otherwise the overlap may yet change much
            count = int(min(max(SPARE * wanted * reach, PILOT_DRAWS), most))
    if batch.start > lowest:  # the last batch tells more than the pilot
        radius = batch.start * held ** min(sensitivity, 1.0)
    return batch, least_enough(partial(batch.mass, score), risk, max(radius, batch.start), FINE)


def _sensitivity(strips: CubeFaces, radius: float) -> float:
    """How fast the logarithm of the radius grows as that of the mass outside falls."""
    fall = math.log(strips.total(radius * (1 - ROUGH)) / (strips.total(radius) + TINY) + TINY)
    return ROUGH / max(fall, ROUGH**2)


def _draws_wanted(overlap: Overlap, score: float, share: float) -> float:
    """The draws at which the error of the overlap is this share of it: the root of a quadratic in their square root."""
    allowed = share * overlap.mean
    spread = score * overlap.sd
    root = (spread + (spread**2 + 4 * allowed * score**2 / 3 * overlap.largest) ** 0.5) / (2 * allowed)
    return root**2
