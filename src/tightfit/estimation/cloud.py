"""Draws of the target, in the units of the ball, and a first batch of them to choose a centre from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tightfit._kernels.balls import distances
from tightfit._utils.arrays import Floats, Ints, safe_lengths
from tightfit.estimation.certify import mixing
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Scaling, rounding_of
from tightfit.posteriors.base import Posterior
from tightfit.sampling.draws import Draws, Sampler

f32 = np.float32
_BATCH = 2**21  # numbers in one batch of draws
_MOST_KEPT = 2**25  # numbers in the first batch


def quantiles(values: Floats, outside: list[float]) -> list[float]:
    """The values that leave each of these shares above them."""
    ranks = [min(len(values) - 1, int(len(values) * (1 - share))) for share in outside]
    return [float(value) for value in np.sort(values)[ranks]]


def agreed_draws(sampler: Sampler, count: int) -> Draws:
    """At least `count` draws from chains that agree on every coordinate's mean. Those before are burn-in."""
    spent = 0
    while True:
        draws = sampler.draw(count)
        total, size = draws.points.shape
        if sampler.independent or not size:
            return draws
        counts = np.bincount(draws.chain, minlength=sampler.chains)
        effective = 0.0
        if counts.all():
            totals = np.add.reduceat(draws.points, np.cumsum(counts) - counts).T.astype(float)
            squares = np.einsum("ij,ij->j", draws.points, draws.points).astype(float)
            variance = squares / total - (totals.sum(axis=1) / total) ** 2
            effective = total / mixing.design_effect(totals, counts, variance).max()
        if effective >= mixing.ENOUGH_PER_CHAIN * sampler.chains:
            return draws
        spent, count = spent + total, 3 * count
        if count * size > _MOST_KEPT or count > 4e6:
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
    """A sampler, the matrix with z = matrix @ its points, and a first batch of z, one coordinate a row."""

    def __init__(
        self,
        posterior: Posterior,
        question: Question,
        limits: tuple[Floats, Floats],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        target, sampler = question.target, posterior.sampler(rng)
        self.posterior, self.sampler, self.widest = posterior, sampler, max(*target.shape, 8)
        draws = agreed_draws(sampler, min(count, _MOST_KEPT // self.widest))
        self.points = points = draws.points
        matrix, middle = target @ sampler.basis, np.ones(len(points), f32) @ points / len(points)
        covariance = points.T @ points / len(points) - np.outer(middle, middle)
        sizes = np.abs(matrix).max(axis=1, initial=1e-300)
        unit_rows = matrix / sizes[:, None]
        spread = sizes * np.sqrt(np.einsum("ij,ij->i", unit_rows @ covariance, unit_rows).clip(0))
        if (law := posterior.elliptical) is not None:
            spread = safe_lengths(target @ law.root) * law.law.variance**0.5
        rounding_bound = posterior.rounding_bound(target) + rounding_of(target, sampler.origin)
        super().__init__(question, target @ sampler.origin, spread, rounding_bound)
        self.matrix = matrix / self.step[:, None]
        self._single = np.where(np.abs(self.matrix) > 1e-20, self.matrix, 0.0).astype(f32)
        self.mean = self.matrix @ middle
        self.lower, self.upper = (self.inward(limit) for limit in limits)
        self.z, self.chain = self.project(self.points), draws.chain

    def project(self, points: Floats) -> Floats:
        """z for the sampler's points: one coordinate a row."""
        return self._single @ points.astype(f32, copy=False).T

    def lengths(self, center: Center, z: Floats | None = None) -> Floats:
        """For each draw, the least radius that holds it."""
        z = self.z if z is None else z
        if center.drift is None:
            return distances(z, center.point, self.norm)
        offsets, drift = z - center.point[:, None].astype(f32), center.drift[:, None].astype(f32)
        return np.maximum(offsets / (1 + drift), offsets / (drift - 1)).max(axis=0)

    def radius(self, center: Center, risk: float) -> float:
        """About the radius that this centre needs, as far as the first batch can tell."""
        return quantiles(self.lengths(center), [max(risk, 10 / len(self.chain))])[0]

    def fresh(self, count: int) -> Iterator[tuple[Floats, Ints]]:
        """About `count` further draws, in batches of bounded size: z, and the chain of each."""
        batches = -(-count * self.widest // _BATCH)
        for _ in range(batches):
            draws = self.sampler.draw(-(-count // batches))
            yield self.project(draws.points), draws.chain

    def enlarge(self, count: int) -> None:
        """Bring the first batch up to `count` draws, as far as memory allows."""
        missing = min(count, _MOST_KEPT // self.widest) - len(self.chain)
        if missing > 0:
            more = list(self.fresh(missing))
            self.z = np.concatenate([self.z, *(z for z, _ in more)], axis=1)
            self.chain = np.concatenate([self.chain, *(chain for _, chain in more)])
