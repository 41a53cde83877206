"""Adapting a proposal to a density by importance sampling, and drawing from the density with it.

The adaptation is population Monte Carlo (Cappé, Guillin, Marin and Robert, 2004), with the largest weights cut to one
size (Koblents and Míguez, 2015), which lets it close in on a density that is far narrower than the proposal.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.draws import CHAINS
from tightfit.sampling.proposals import Proposal, squared_lengths
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.sampling.tempering import resampled

#: At points in rows: the log density up to a constant, and what to hand out for each point.
Evaluate = Callable[[Floats], tuple[Floats, Floats]]

#: The draws of one round, at least, and for each part of the proposal and each dimension.
ROUND_DRAWS = 2048
DRAWS_PER_PART = 60
MOST_ROUNDS = 10
#: The efficiency is the effective sample size over the number of draws. A proposal is used at once if it has the
#: first of these, and if it has the second once it has stopped improving by the factor.
GOOD_EFFICIENCY = 0.55
LEAST_EFFICIENCY = 0.2
IMPROVEMENT = 1.15
#: One draw with more than this share of the weight shows a tail that the proposal does not follow.
HEAVIEST_SHARE = 0.015
#: A part is fitted to at least so many effective draws for each dimension, and one more.
ELITE = 10
#: A part keeps its share for so many rounds while it has yet to find its mass.
PATIENT_ROUNDS = 5
#: Every part keeps some of this share, so that one which was thought negligible can prove otherwise.
SPARE_SHARE = 0.08
#: The first proposal keeps this share, and a copy so many times as wide the second (Hesterberg, 1995).
DEFENSIVE_SHARE = 0.1
WIDE_SHARE = 0.08
WIDENING = 2.5
_REWEIGHTINGS = 2
#: A weight counts as at most this many times the mean. A walker would otherwise stay on such a draw for good.
LARGEST_WEIGHT = 40.0
#: The walkers of a chain share each call of the density.
WALKERS = 8 * CHAINS


@dataclass(frozen=True)
class Blend:
    """A mixture of `parts`, each of which is for one mode, with their `shares`."""

    parts: list[StudentMixture]
    shares: Floats

    @classmethod
    def of(cls, parts: list[StudentMixture], weights: Floats) -> Self:
        """With shares that follow the weights, but of which none is tiny."""
        return cls(parts, (1 - SPARE_SHARE) * weights / weights.sum() + SPARE_SHARE / len(parts))

    def beside(self, other: "Blend", share: float) -> "Blend":
        """This, and with a share of the draws, another."""
        return Blend([*self.parts, *other.parts], np.concatenate([(1 - share) * self.shares, share * other.shares]))

    def widened(self) -> "Blend":
        """A far wider Cauchy distribution for each part. A parameter that can run off to infinity has such tails."""
        parts = []
        for part in self.parts:
            heaviest = part.weights.argmax()
            parts.append(_student(part.centers[heaviest], WIDENING * part.roots[heaviest], 1.0))
        return Blend(parts, self.shares)

    def draws(self, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Independent points in rows, in double precision, and the part that made each."""
        sources = rng.choice(len(self.parts), count, p=self.shares)
        points = np.empty((count, self.parts[0].centers.shape[1]))
        for k, part in enumerate(self.parts):
            own = np.flatnonzero(sources == k)
            components = rng.choice(len(part.weights), len(own), p=part.weights / part.weights.sum())
            variates = rng.standard_normal((len(own), points.shape[1]))
            variates *= np.sqrt(part.freedom / rng.chisquare(part.freedom, (len(own), 1)))
            points[own] = part.centers[components] + np.einsum("ijk,ik->ij", part.roots[components], variates)
        return points, sources

    def log_density(self, points: Floats) -> Floats:
        """At points in rows, up to a constant."""
        size = points.shape[1]
        total = np.full(len(points), -np.inf)
        for part, share in zip(self.parts, self.shares, strict=True):
            half = part.freedom / 2
            height = math.lgamma(half + size / 2) - math.lgamma(half) - size / 2 * math.log(part.freedom)
            with np.errstate(all="ignore"):
                logs = part.log_density(points) + (height + math.log(share / part.weights.sum()))
            total = np.logaddexp(total, np.nan_to_num(logs, nan=-np.inf))
        return total


def _student(centre: Floats, root: Floats, freedom: float) -> StudentMixture:
    return StudentMixture(np.ones(1), centre[None], root[None], freedom)


@dataclass(frozen=True)
class Weighted:
    """What to hand out for some independent draws from a proposal, and the log of the density over the proposal's."""

    results: Floats
    log_weights: Floats

    @property
    def shares(self) -> Floats:
        """The weights, which add up to 1 unless all are 0."""
        if not np.isfinite(self.log_weights).any():
            return np.zeros(len(self.log_weights))
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def efficiency(self) -> float:
        """The effective sample size over the number of draws."""
        squares = float((self.shares**2).sum())
        return 1 / (squares * len(self.log_weights)) if squares else 0.0

    @property
    def is_usable(self) -> bool:
        """Whether the proposal follows the density well enough to draw from it."""
        return self.efficiency >= LEAST_EFFICIENCY and self.shares.max() <= HEAVIEST_SHARE

    @property
    def log_cap(self) -> float:
        """The log of the most that a weight may count as."""
        return float(special.logsumexp(self.log_weights)) + math.log(LARGEST_WEIGHT / len(self.log_weights))

    def picked(self, rng: np.random.Generator) -> Ints:
        """As many draws again, chosen by their weights."""
        return resampled(self.log_weights, rng)


def weighted(evaluate: Evaluate, proposal: Blend, count: int, rng: np.random.Generator) -> Weighted:
    """Draws from a proposal."""
    points, _ = proposal.draws(count, rng)
    logs, results = evaluate(points)
    return Weighted(results, logs - proposal.log_density(points))


def adapted(evaluate: Evaluate, first: Blend, rng: np.random.Generator) -> tuple[Blend, Weighted]:
    """The best proposal that a few rounds find, and its draws. Ask those whether it is usable."""
    count = max(ROUND_DRAWS, DRAWS_PER_PART * len(first.parts) * (first.parts[0].centers.shape[1] + 1))
    current = first
    proposal = first.beside(first.widened(), WIDE_SHARE)
    before = 0.0
    for number in range(1, MOST_ROUNDS + 1):
        points, sources = proposal.draws(count, rng)
        logs, results = evaluate(points)
        found = Weighted(results, logs - proposal.log_density(points))
        has_stalled = found.efficiency < IMPROVEMENT * before
        if number == MOST_ROUNDS or (found.is_usable and (found.efficiency >= GOOD_EFFICIENCY or has_stalled)):
            break
        before = found.efficiency
        current = _refitted(current, points, found, sources % len(first.parts), patient=number < PATIENT_ROUNDS)
        proposal = current.beside(Blend(first.parts, current.shares), DEFENSIVE_SHARE)
        proposal = proposal.beside(current.widened(), WIDE_SHARE)
    return proposal, found


def _refitted(blend: Blend, points: Floats, found: Weighted, sources: Ints, *, patient: bool) -> Blend:
    """Each part, fitted to its own draws."""
    elite = ELITE * (points.shape[1] + 1)
    parts = []
    has_found_mass = []
    for k, part in enumerate(blend.parts):
        own = np.flatnonzero((sources == k) & np.isfinite(found.log_weights))
        log_weights = found.log_weights[own]
        is_enough = Weighted(points[own], log_weights).efficiency * len(own) >= elite
        if not is_enough and len(own) >= elite:
            log_weights = np.minimum(log_weights, np.sort(log_weights)[-elite])
        parts.append(_fitted(points[own], log_weights, part.freedom) if len(own) >= elite else part)
        has_found_mass.append(is_enough)
    masses = np.bincount(sources, found.shares, len(parts))
    if not any(has_found_mass):
        return Blend(parts, blend.shares)
    if patient:
        masses = np.where(has_found_mass, masses, np.maximum(masses, blend.shares - SPARE_SHARE / len(parts)))
    return Blend.of(parts, masses)


def _fitted(points: Floats, log_weights: Floats, freedom: float) -> StudentMixture:
    """A Student distribution for weighted points, by a few steps of the EM algorithm."""
    shares = Weighted(points, log_weights).shares
    weights = shares
    size = points.shape[1]
    for _ in range(1 + _REWEIGHTINGS):
        centre = weights @ points / weights.sum()
        deviations = (points - centre) * np.sqrt(weights * len(points))[:, None]
        # Proposal.fitted keeps thin directions. Mirrored, the deviations have the mean 0 that it takes off.
        spread = Proposal.fitted(np.concatenate([deviations, -deviations]))
        weights = shares * (freedom + size) / (freedom + squared_lengths(spread.standard(points - centre)))
    return _student(centre, spread.root + np.diag(1e-15 * np.abs(centre) * np.sign(spread.root.diagonal())), freedom)


class IndependenceChains:
    """Metropolis–Hastings walkers whose proposals do not depend on where they are (Tierney, 1994).

    All the proposals of a batch can therefore be evaluated at once. Weights are truncated (Ionides, 2008), so the
    walkers understate any part of the density that the proposal all but misses.

    Args:
        propose: makes so many weighted draws.
        pilot: some such draws, from which the walkers start.
        rng: the source of randomness.
    """

    def __init__(self, propose: Callable[[int], Weighted], pilot: Weighted, rng: np.random.Generator) -> None:
        self._propose = propose
        self._rng = rng
        starts = pilot.picked(rng)[:WALKERS]
        self._results = pilot.results[starts]
        self._log_weights = pilot.log_weights[starts]
        self._log_cap = pilot.log_cap
        #: About the steps that one independent draw takes.
        self.time = 2 / pilot.efficiency - 1

    def draw(self, count: int, spacing: int) -> tuple[Floats, Ints]:
        """About `count` draws that are `spacing` steps apart, and the chain of each."""
        each = math.ceil(count / WALKERS)
        draws = np.empty((WALKERS, each, self._results.shape[1]))
        batch = max(1, 2**16 // (WALKERS * spacing))
        for first in range(0, each, batch):
            steps = min(batch, each - first) * spacing
            offered = self._propose(steps * WALKERS)
            results = offered.results.reshape(steps, WALKERS, -1)
            log_weights = np.minimum(offered.log_weights, self._log_cap).reshape(steps, WALKERS)
            thresholds = log_weights + self._rng.exponential(size=log_weights.shape)
            for step in range(steps):
                accepted = thresholds[step] > self._log_weights
                np.copyto(self._results, results[step], where=accepted[:, None])
                np.copyto(self._log_weights, log_weights[step], where=accepted)
                draws[:, first + step // spacing] = self._results
        return draws.reshape(WALKERS * each, -1), np.repeat(np.arange(CHAINS), WALKERS * each // CHAINS)
