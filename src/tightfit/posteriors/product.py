"""Several posteriors that share no parameter, as one."""

import numpy as np
from scipy.linalg import block_diag

from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sampling.draws import Draws, Sampler


class _Together(Sampler):
    """Each chain of the whole is one chain of every part."""

    def __init__(self, parts: list[Sampler]) -> None:
        self.parts, self.effort = parts, max(part.effort for part in parts)
        self.independent = all(part.independent for part in parts)
        self.origin, self.basis = np.concatenate([part.origin for part in parts]), block_diag(*(p.basis for p in parts))

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = [part.draw(max(count, self.chains), thinned=thinned) for part in self.parts]
        shortest = np.min([np.bincount(draws.chain, minlength=self.chains) for draws in drawn], axis=0)
        kept = [np.arange(len(d.chain)) - np.searchsorted(d.chain, d.chain) < shortest[d.chain] for d in drawn]
        points = np.hstack([draws.points[keep] for draws, keep in zip(drawn, kept, strict=True)])
        return Draws(points, np.repeat(np.arange(self.chains), shortest))


class ProductSet(ParameterSet):
    """The parameters whose every block is in that block's set."""

    def __init__(self, sets: list, size: int) -> None:
        super().__init__(size)
        self._sets = sets

    def _blocks(self, rows: Floats) -> zip:
        return zip(self._sets, np.hsplit(rows, len(self._sets)), strict=True)

    def holds(self, points: Floats) -> Bools:
        return np.all([part.holds(block) for part, block in self._blocks(points)], axis=0)

    def upper_limits(self, goals: Floats) -> Floats:
        return _sum_above([part.upper_limits(block) for part, block in self._blocks(goals)])

    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """G and h such that the set is G @ x <= h."""
        G, h = zip(*(part.halfspaces(irredundant=irredundant) for part in self._sets), strict=True)
        return block_diag(*G), np.concatenate(h)


def _sum_above(terms: list[Floats] | Floats) -> Floats:
    return np.sum(terms, axis=0) + EPS * (np.count_nonzero(terms, axis=0) > 1) * len(terms) * np.abs(terms).sum(
        axis=0
    ).clip(max=1e300)


class Product(Posterior):
    """Each part has `size` parameters."""

    def __init__(self, parts: list[Posterior], size: int) -> None:
        self.parts = parts
        self.set = ProductSet([part.set for part in parts], size * len(parts))
        self.convex, self.has_distribution, self.cheap_limits = (
            all(getattr(part, name) for part in parts) for name in ("convex", "has_distribution", "cheap_limits")
        )

    def _blocks(self, values: Floats) -> list[tuple[Posterior, Floats]]:
        return list(zip(self.parts, np.split(values, len(self.parts), axis=-1), strict=True))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        limits = np.zeros((2, len(self.parts), len(target)))
        for k, (part, block) in enumerate(self._blocks(target)):
            if (used := block.any(axis=1)).any():
                limits[:, k, used] = part.limits(block[used])
        return -_sum_above(-limits[0]), _sum_above(limits[1])

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return _Together([part.sampler(rng) for part in self.parts])

    def inner_point(self) -> Floats:
        return np.concatenate([part.inner_point() for part in self.parts])

    def within_set(self, params: Floats) -> Floats:
        return np.concatenate([part.within_set(block) for part, block in self._blocks(params)], axis=-1)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        params = self.within_set(sampler.parameters(points))
        return params[self.set.contains(params)]

    def rounding_bound(self, target: Floats) -> Floats:
        return np.sum([part.rounding_bound(block) for part, block in self._blocks(target)], axis=0)
