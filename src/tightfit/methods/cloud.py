"""Draws of the target, in the units of the ball, and a first batch of them to choose a centre from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tightfit.arrays import EPS, Floats, Ints
from tightfit.geometry.draws import Draws, Sampler
from tightfit.kernels.balls import distances
from tightfit.methods import mixing
from tightfit.methods.question import Question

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


class Cloud:
    """z = (target @ x − anchor) / step, where step is the scale times a unit that makes z about one."""

    def __init__(
        self, sampler: Sampler, question: Question, limits: tuple[Floats, Floats], blur: Floats, count: int
    ) -> None:
        target, self.sampler, self.norm = question.target, sampler, question.norm
        self.widest = max(*target.shape, 8)
        draws = agreed_draws(sampler, min(count, _MOST_KEPT // self.widest))
        self.points, self.anchor = draws.points, target @ sampler.origin
        self.blur = blur + EPS * (target.shape[1] + 2) * (np.abs(target) @ np.abs(sampler.origin))

        matrix, middle = (
            target @ sampler.basis,
            np.ones(len(self.points), f32) @ self.points / len(self.points),
        )
        covariance = self.points.T @ self.points / len(self.points) - np.outer(middle, middle)
        sizes = np.abs(matrix).max(axis=1, initial=1e-300)
        unit_rows = matrix / sizes[:, None]
        spread = sizes * np.sqrt(np.einsum("ij,ij->i", unit_rows @ covariance, unit_rows).clip(0))
        # A coordinate that is fixed to within rounding gets a scale at which it hardly counts.
        own = np.where(spread > self.blur, spread, np.where(self.blur > 1e-290, 1e3 * self.blur, 1.0))
        self.scale = own if question.scale is None else question.scale
        self.unit = float((spread / self.scale).max()) or 1.0
        self.step = self.scale * self.unit
        self.matrix = matrix / self.step[:, None]
        self._single = np.where(np.abs(self.matrix) > 1e-20, self.matrix, 0.0).astype(f32)
        self.mean = self.matrix @ middle
        self.lower, self.upper = (self.inward(limit) for limit in limits)
        self.z, self.chain = self.project(self.points), draws.chain

    def inward(self, values: Floats) -> Floats:
        """Values of the target, as z."""
        with np.errstate(over="ignore"):
            return (values - self.anchor) / self.step

    def outward(self, z: Floats) -> Floats:
        """z, as values of the target."""
        return self.anchor + z * self.step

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
