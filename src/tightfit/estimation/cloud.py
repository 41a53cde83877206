"""Draws of the target, in the units of the ball, and a first batch of them to choose a centre from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tightfit._kernels.balls import distances
from tightfit._utils.arrays import TINY, Floats, Ints, column_means, safe_lengths
from tightfit.estimation.certify import mixing
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Scaling, rounding_of
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Draws, Sampler

#: No batch is smaller: it gives each of 32 chains enough draws to show whether they agree.
FEWEST_DRAWS = 4000
#: The most numbers that are kept at once, which is 128 MB in single precision.
MAX_KEPT_NUMBERS = 2**25
#: Fresh draws pass through in batches of this many numbers.
BATCH_NUMBERS = 2**20
#: A draw takes the memory of at least this many numbers, with its chain, its distance and their copies.
MIN_NUMBERS_PER_DRAW = 8
#: Chains that disagree get a batch this many times as long, and are given up on past the longest.
RETRY_GROWTH = 3
LONGEST_RETRY = 4e6
#: Chains are compared on draws that are cut off at so many spreads, since heavy tails leave no mean to agree on.
AGREED_SPREADS = 5
#: A quantile that rests on fewer draws than this is too rough to steer by.
FEWEST_OUTSIDE = 10
#: Smaller entries are set to zero, as their products would be subnormal in single precision, which is slow.
SINGLE_NEGLIGIBLE = 1e-20


def quantiles(values: Floats, outside: list[float]) -> list[float]:
    """The values that leave each of these shares above them."""
    ranks = [min(len(values) - 1, int(len(values) * (1 - share))) for share in outside]
    return [float(value) for value in np.sort(values)[ranks]]


def agreed_draws(sampler: Sampler, count: int) -> Draws:
    """At least `count` draws from chains that agree on every coordinate's mean. Those before are burn-in."""
    spent = 0
    while True:
        draws = sampler.draw(count)
        size = draws.points.shape[1]
        if sampler.independent or not size:
            return draws
        # Evenly spaced draws show the chains' agreement as well as all of them would.
        some = slice(None, None, max(len(draws.chain) // FEWEST_DRAWS, 1))
        tamed = draws.points[some].clip(-AGREED_SPREADS, AGREED_SPREADS)
        effective = mixing.effective_size(tamed, np.bincount(draws.chain[some], minlength=sampler.chains))
        if effective >= mixing.ENOUGH_PER_CHAIN * sampler.chains:
            return draws
        spent += len(draws.points)
        count *= RETRY_GROWTH
        if count * size > MAX_KEPT_NUMBERS or count > LONGEST_RETRY:
            raise mixing.disagreement(spent, effective)


@dataclass(frozen=True)
class Center:
    """Where to put a ball of each radius r: at point + drift · r.

    A drift near ±1 holds one face of a cube still, at an edge of the density, while the other moves.
    Each cube still holds all smaller ones, which is all that certification needs.
    """

    point: Floats
    drift: Floats | None = None

    def at(self, radius: float) -> Floats:
        """The centre for this radius."""
        return self.point if self.drift is None else self.point + self.drift * radius


class Cloud(Scaling):
    """A sampler, and a first batch of its draws as values of the target.

    Attributes:
        points: the first batch in the sampler's own coordinates, one draw a row.
        matrix: what turns those into z.
        z, chain: the batch as z, one coordinate a row, and the chain that made each draw.
        mean: of z.
        lower, upper: the guaranteed limits, as z.
    """

    def __init__(
        self, posterior: Posterior, question: Question, limits: tuple[Floats, Floats], sampler: Sampler, count: int
    ) -> None:
        target = question.target
        self.sampler = sampler
        self._numbers_per_draw = max(*target.shape, MIN_NUMBERS_PER_DRAW)
        self._most_kept = MAX_KEPT_NUMBERS // self._numbers_per_draw
        draws = agreed_draws(sampler, min(count, self._most_kept))
        self.points = draws.points
        self.chain = draws.chain

        matrix = target @ sampler.basis
        middle = column_means(self.points)
        elliptical = posterior.density.elliptical
        if sampler.is_standardised:
            middle = np.zeros_like(middle)
            spread = safe_lengths(matrix)
        elif elliptical is None:
            spread = _spread(matrix, self.points, middle)
        else:
            spread = safe_lengths(target @ elliptical.root) * elliptical.spherical.variance**0.5
        rounding_bound = posterior.set.rounding_bound(target) + rounding_of(target, sampler.origin)
        super().__init__(question, target @ sampler.origin, spread, rounding_bound)

        self.matrix = matrix / self.step[:, None]
        self._single = np.where(np.abs(self.matrix) > SINGLE_NEGLIGIBLE, self.matrix, 0.0).astype(np.float32)
        self.mean = self.matrix @ middle
        self.lower = self.inward(limits[0])
        self.upper = self.inward(limits[1])
        self.z = self.project(self.points)

    def project(self, points: Floats) -> Floats:
        """z for the sampler's points: one coordinate a row."""
        return self._single @ points.astype(np.float32, copy=False).T

    def distances(self, center: Center, z: Floats | None = None) -> Floats:
        """For each draw, of the first batch by default, the least radius that holds it."""
        z = self.z if z is None else z
        if center.drift is None:
            return distances(z, center.point, self.norm)
        offsets = z - center.point[:, None].astype(np.float32)
        drift = center.drift[:, None].astype(np.float32)
        return np.maximum(offsets / (1 + drift), offsets / (drift - 1)).max(axis=0)

    def radius(self, center: Center, risk: float) -> float:
        """About the radius that this centre needs, as far as the first batch can tell."""
        return quantiles(self.distances(center), [max(risk, FEWEST_OUTSIDE / len(self.chain))])[0]

    def fresh_draws(self, count: int) -> Iterator[Draws]:
        """About `count` further draws, in batches of bounded size."""
        batches = math.ceil(count * self._numbers_per_draw / BATCH_NUMBERS)
        for _ in range(batches):
            yield self.sampler.draw(math.ceil(count / batches))

    def fresh(self, count: int) -> Iterator[tuple[Floats, Ints]]:
        """The same as z, and the chain of each."""
        for draws in self.fresh_draws(count):
            yield self.project(draws.points), draws.chain

    def enlarge(self, count: int) -> None:
        """Bring the first batch up to `count` draws, as far as memory allows."""
        missing = min(count, self._most_kept) - len(self.chain)
        if missing > 0:
            more = list(self.fresh(missing))
            self.z = np.concatenate([self.z, *(z for z, _ in more)], axis=1)
            self.chain = np.concatenate([self.chain, *(chain for _, chain in more)])


def _spread(matrix: Floats, points: Floats, middle: Floats) -> Floats:
    """The standard deviation of each row of matrix @ points, without squaring numbers that may be tiny or huge."""
    covariance = points.T @ points / len(points) - np.outer(middle, middle)
    sizes = np.abs(matrix).max(axis=1, initial=TINY)
    unit_rows = matrix / sizes[:, None]
    return sizes * np.sqrt(np.einsum("ij,ij->i", unit_rows @ covariance, unit_rows).clip(0))
