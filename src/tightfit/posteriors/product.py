"""Several posteriors that share no parameter, as one."""

import numpy as np
from scipy.linalg import block_diag

from tightfit._utils.arrays import EPS, Bools, Floats, Ints
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sampling.draws import Draws, Sampler

#: Keeps the allowance for rounding finite, so that it cannot cancel an infinite limit.
LARGEST_SUM = 1e300


class _Together(Sampler):
    """Each chain of the whole is one chain of every part."""

    def __init__(self, parts: list[Sampler]) -> None:
        self.parts = parts
        self.effort = max(part.effort for part in parts)
        self.independent = all(part.independent for part in parts)
        self.is_standardised = all(part.is_standardised for part in parts)
        self.origin = np.concatenate([part.origin for part in parts])
        self.basis = block_diag(*(part.basis for part in parts))

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = [part.draw(max(count, self.chains), thinned=thinned) for part in self.parts]
        lengths = np.min([np.bincount(draws.chain, minlength=self.chains) for draws in drawn], axis=0)
        points = np.hstack([_first_of_each_chain(draws, lengths) for draws in drawn])
        return Draws(points, np.repeat(np.arange(self.chains), lengths))


def _first_of_each_chain(draws: Draws, lengths: Ints) -> Floats:
    """The points, with each chain cut to its length."""
    place_in_chain = np.arange(len(draws.chain)) - np.searchsorted(draws.chain, draws.chain)
    return draws.points[place_in_chain < lengths[draws.chain]]


class ProductSet(ParameterSet):
    """The parameters whose every block is in that block's set."""

    def __init__(self, sets: list[ParameterSet], size: int) -> None:
        super().__init__(size)
        self._sets = sets

    def _blocks(self, rows: Floats) -> list[tuple[ParameterSet, Floats]]:
        return list(zip(self._sets, np.hsplit(rows, len(self._sets)), strict=True))

    def holds(self, points: Floats) -> Bools:
        return np.all([part.holds(block) for part, block in self._blocks(points)], axis=0)

    def upper_limits(self, goals: Floats) -> Floats:
        return _sum_above([part.upper_limits(block) for part, block in self._blocks(goals)])

    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """G and h such that the set is G @ x <= h."""
        G, h = zip(*(part.halfspaces(irredundant=irredundant) for part in self._sets), strict=True)
        return block_diag(*G), np.concatenate(h)


def _sum_above(terms: list[Floats] | Floats) -> Floats:
    """An upper bound on the exact sum. A single term that is not zero needs no allowance."""
    is_rounded = np.count_nonzero(terms, axis=0) > 1
    sizes = np.abs(terms).sum(axis=0).clip(max=LARGEST_SUM)
    return np.sum(terms, axis=0) + np.where(is_rounded, EPS * len(terms) * sizes, 0.0)


class Product(Posterior):
    """Each part has `size` parameters."""

    def __init__(self, parts: list[Posterior], size: int) -> None:
        self.parts = parts
        self.set = ProductSet([part.set for part in parts], size * len(parts))
        self.convex = all(part.convex for part in parts)
        self.has_distribution = all(part.has_distribution for part in parts)
        self.cheap_limits = all(part.cheap_limits for part in parts)

    def for_risk(self, risk: float) -> "Product":
        parts = [part.for_risk(risk) for part in self.parts]
        return self if parts == self.parts else Product(parts, self.set.size // len(parts))

    def _blocks(self, values: Floats) -> list[tuple[Posterior, Floats]]:
        return list(zip(self.parts, np.split(values, len(self.parts), axis=-1), strict=True))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower = np.zeros((len(self.parts), len(target)))
        upper = np.zeros((len(self.parts), len(target)))
        for k, (part, block) in enumerate(self._blocks(target)):
            used = block.any(axis=1)
            if used.any():
                lower[k, used], upper[k, used] = part.limits(block[used])
        return -_sum_above(-lower), _sum_above(upper)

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
