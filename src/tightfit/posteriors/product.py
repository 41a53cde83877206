"""Several posteriors that share no parameter, as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from tightfit._utils.arrays import EPS, Bools, Floats, Ints
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.posterior import Posterior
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

    def __init__(self, sets: list[ParameterSet]) -> None:
        super().__init__(sum(part.size for part in sets))
        self._sets = sets
        self.cheap_limits = all(part.cheap_limits for part in sets)

    def _blocks(self, values: Floats) -> list[tuple[ParameterSet, Floats]]:
        return list(zip(self._sets, np.split(values, len(self._sets), axis=-1), strict=True))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower = np.zeros((len(self._sets), len(target)))
        upper = np.zeros((len(self._sets), len(target)))
        for k, (part, block) in enumerate(self._blocks(target)):
            used = block.any(axis=1)
            if used.any():
                lower[k, used], upper[k, used] = part.limits(block[used])
        return -_sum_above(-lower), _sum_above(upper)

    def inner_point(self) -> Floats:
        return np.concatenate([part.inner_point() for part in self._sets])

    def clipped(self, points: Floats) -> Floats:
        return np.concatenate([part.clipped(block) for part, block in self._blocks(points)], axis=-1)

    def retracted(self, points: Floats) -> Floats:
        return np.concatenate([part.retracted(block) for part, block in self._blocks(points)], axis=-1)

    def rounding_bound(self, target: Floats) -> Floats:
        return np.sum([part.rounding_bound(block) for part, block in self._blocks(target)], axis=0)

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


@dataclass(frozen=True)
class ProductDensity(ParameterDensity):
    """That of independent `parts`."""

    parts: Sequence[ParameterDensity]

    @property
    def is_log_concave(self) -> bool:
        return all(part.is_log_concave for part in self.parts)

    def for_risk(self, risk: float) -> "ProductDensity":
        parts = [part.for_risk(risk) for part in self.parts]
        return self if all(new is old for new, old in zip(parts, self.parts, strict=True)) else ProductDensity(parts)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return _Together([part.sampler(rng) for part in self.parts])

    def without_shared(self) -> tuple[ParameterDensity, Sequence[str]]:
        parts, names = zip(*(part.without_shared() for part in self.parts), strict=True)
        return ProductDensity(parts), [name for own in names for name in own]

    def part(self, position: int, sampler: Sampler, points: Floats) -> tuple[ParameterDensity, Sampler, Floats]:
        """One of the parts, with its own sampler and its share of the points."""
        samplers = cast(_Together, sampler).parts
        ends = np.cumsum([one.basis.shape[1] for one in samplers])
        return self.parts[position], samplers[position], np.split(points, ends, axis=1)[position]


def product_of(parts: Sequence[Posterior]) -> Posterior:
    """The posterior of all the parameters of some parts, each of which has as many."""
    has_distribution = all(part.has_distribution for part in parts)
    return Posterior(ProductSet([part.set for part in parts]), partial(_density, parts) if has_distribution else None)


def _density(parts: Sequence[Posterior], _: Posterior) -> ParameterDensity:
    return ProductDensity([part.density for part in parts])
