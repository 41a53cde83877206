"""Adapting a proposal to a density by importance sampling, and drawing from the density with it.

The adaptation is population Monte Carlo (Cappé, Guillin, Marin and Robert, 2004), with the largest weights cut to one
size (Koblents and Míguez, 2015), which lets it close in on a density that is far narrower than the proposal.

A proposal is adapted in *parts*, one for each mode. Each is a mixture whose weights add up to its share of the whole.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.sampling.chains import DRAWS_IN_TIME, LogDensity, chains_beyond
from tightfit.sampling.draws import Draws, Sampler, by_rejection
from tightfit.sampling.proposals import HalfSpaces, within
from tightfit.sampling.student_mixture import StudentMixture, fitted_mixture, log_sum
from tightfit.sampling.tempering import resampled
from tightfit.sampling.whitening import WhiteningMap, squared_lengths

#: At points in rows: the log density up to a constant, and what to hand out for each point.
Evaluate = Callable[[Floats], tuple[Floats, Floats]]

#: A first proposal's tails are at least as heavy as with so many degrees of freedom.
FREEDOM = 5.0
#: The draws of the first round, at least, and for each part of the proposal and each dimension.
FIRST_DRAWS = 2048
DRAWS_PER_PART = 60
MOST_ROUNDS = 12
#: The efficiency is the effective sample size over the number of draws. A proposal is used at once if it has the
#: first of these. With the second it will do, once so many rounds have not improved it by this factor.
GOOD_EFFICIENCY = 0.55
LEAST_EFFICIENCY = 0.1
STALLED_ROUNDS = 2
IMPROVEMENT = 1.1
#: A weight counts as at most this many times the mean. Such a draw would otherwise crowd out all the others.
LARGEST_WEIGHT = 40.0
#: A part is fitted to at least so many effective draws for each dimension and one more, and so is each component.
ELITE = 10
MOST_COMPONENTS = 16
#: A part keeps its share for so many rounds while it has yet to find its mass.
PATIENT_ROUNDS = 5
#: Every part keeps some of this share, so that one which was thought negligible can prove otherwise.
SPARE_SHARE = 0.08
#: The first proposal keeps this share (Hesterberg, 1995).
DEFENSIVE_SHARE = 0.1
#: This share of the draws comes from a Cauchy companion of the proposal, which is so many times as wide.
#: A parameter that can run off to infinity has such tails.
WIDE_SHARE = 0.1
WIDENING = 2.5
#: The centre and the spread of a part's whole cloud are reweighted so many times, to discount its far points.
REWEIGHTINGS = 3
#: The draws that are made of each effective proposal. A good proposal has about twice the density's mass in the tails,
#: so there each of these is worth nearly one independent draw. Thinned draws are so few that most are different.
COPIES = 1.8
THINNED_COPIES = 0.5
#: Whoever asks for fewer draws than this gets so many thinned ones, as the tests of a noise model need.
FEWEST_COPIED = 128
#: Proposals are made in batches of about this many, which bounds the memory.
PROPOSALS_AT_ONCE = 2**16
#: Their density is found in blocks of this many numbers, which stay in the cache, and of at least this many points.
BLOCK = 2**16
LEAST_IN_BLOCK = 128


def _shares(log_weights: Floats) -> Floats:
    """The weights, which add up to 1 unless all are 0."""
    if not np.isfinite(log_weights).any():
        return np.zeros(len(log_weights))
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _effective_count(log_weights: Floats) -> float:
    squares = float((_shares(log_weights) ** 2).sum())
    return 1 / squares if squares else 0.0


@dataclass(frozen=True)
class WeightedDraws:
    """What to hand out for some independent draws from a proposal, and the log of the density over the proposal's."""

    results: Floats
    log_weights: Floats

    @property
    def shares(self) -> Floats:
        """The weights, which add up to 1 unless all are 0."""
        return _shares(self.log_weights)

    @cached_property
    def log_cap(self) -> float:
        """The log of the most that a weight counts as: `LARGEST_WEIGHT` times the mean of the weights so truncated."""
        ascending = np.sort(self.log_weights)
        totals = np.logaddexp.accumulate(ascending)
        # If all but the smallest k are truncated, then cap · (count / LARGEST_WEIGHT − truncated) is the sum of those.
        room = len(ascending) / LARGEST_WEIGHT - np.arange(len(ascending))[::-1]
        caps = totals[room > 0] - np.log(room[room > 0])
        is_consistent = caps >= ascending[room > 0]
        return float(caps[is_consistent][-1]) if is_consistent.any() else -np.inf

    @cached_property
    def efficiency(self) -> float:
        """The effective sample size of the truncated weights, over the number of draws."""
        return _effective_count(np.minimum(self.log_weights, self.log_cap)) / len(self.log_weights)

    def excess(self, log_cap: float) -> Floats:
        """The share of the density that each draw loses by being truncated there."""
        is_heavy = self.log_weights > log_cap
        excess = np.zeros(len(is_heavy))
        excess[is_heavy] = -self.shares[is_heavy] * np.expm1(log_cap - self.log_weights[is_heavy])
        return excess

    @cached_property
    def merit(self) -> float:
        """The efficiency, less for what truncation loses."""
        return self.efficiency * (1 - float(self.excess(self.log_cap).sum())) ** 2

    @property
    def is_good(self) -> bool:
        """Whether the proposal follows the density closely, and no draw shows a tail that it misses."""
        return self.efficiency >= GOOD_EFFICIENCY and self.log_weights.max() <= self.log_cap

    def picked(self, rng: np.random.Generator) -> Ints:
        """As many draws again, chosen by their truncated weights."""
        return resampled(np.minimum(self.log_weights, self.log_cap), rng)


def defensive_draws(proposal: StudentMixture, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Independent points from a proposal and its wide companion, in rows, and the component that made each."""
    wide_count = rng.binomial(count, WIDE_SHARE)
    companion = replace(proposal, roots=WIDENING * proposal.roots, freedom=1.0)
    near, near_counts = proposal.draws_by_component(count - wide_count, rng, float)
    wide, wide_counts = companion.draws_by_component(wide_count, rng, float)
    components = np.tile(np.arange(len(proposal.weights)), 2).repeat(np.append(near_counts, wide_counts))
    order = rng.permutation(count)
    return np.concatenate([near, wide]).take(order, axis=0), components[order]


@np.errstate(all="ignore")
def defensive_log_density(proposal: StudentMixture, points: Floats) -> Floats:
    """That of `defensive_draws`, up to a constant."""
    size = proposal.size

    def log_share(squares: Floats, share: float, freedom: float, scale: float) -> Floats:
        height = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom * scale**2)
        return log_sum(proposal.log_terms(squares / scale**2, freedom)) + (height + math.log(share))

    logs = np.empty(len(points))
    for block in slices(len(points), max(LEAST_IN_BLOCK, BLOCK // proposal.centers.size)):
        squares = proposal.squares(points[block])
        near = log_share(squares, 1 - WIDE_SHARE, proposal.freedom, 1.0)
        logs[block] = np.logaddexp(near, log_share(squares, WIDE_SHARE, 1.0, WIDENING))
    return np.where(np.isnan(logs), -np.inf, logs)


def weighted(evaluate: Evaluate, proposal: StudentMixture, count: int, rng: np.random.Generator) -> WeightedDraws:
    """Defensive draws from a proposal."""
    points, _ = defensive_draws(proposal, count, rng)
    logs, results = evaluate(points)
    return WeightedDraws(results, logs - defensive_log_density(proposal, points))


def shared_out(parts: list[StudentMixture], weights: Floats) -> list[StudentMixture]:
    """The parts, with shares that follow the weights, but of which none is tiny."""
    return _with_shares(parts, (1 - SPARE_SHARE) * weights / weights.sum() + SPARE_SHARE / len(parts))


def _with_shares(parts: list[StudentMixture], shares: Floats) -> list[StudentMixture]:
    return [part.with_total(share) for part, share in zip(parts, shares, strict=True)]


def _shares_of(parts: list[StudentMixture]) -> Floats:
    return np.array([part.weights.sum() for part in parts])


def adapted(
    evaluate: Evaluate, first: list[StudentMixture], later_draws: int, rng: np.random.Generator
) -> tuple[StudentMixture, WeightedDraws]:
    """The best proposal that a few rounds find from some first parts, and its draws.

    Rounds after the first make `later_draws`.
    """
    count = max(FIRST_DRAWS, DRAWS_PER_PART * len(first) * (first[0].size + 1))
    parts = first
    proposal = StudentMixture.joined(first)
    modes = _modes_of(first)
    rounds: list[tuple[StudentMixture, WeightedDraws]] = []
    for number in range(MOST_ROUNDS):
        points, components = defensive_draws(proposal, max(count, later_draws) if number else count, rng)
        logs, results = evaluate(points)
        found = WeightedDraws(results, logs - defensive_log_density(proposal, points))
        if found.is_good:
            return proposal, found
        rounds.append((proposal, found))
        # The first round has too few draws to be trusted unless it is good.
        merits = [draws.merit for _, draws in rounds[1:]]
        earlier = max(merits[:-STALLED_ROUNDS], default=0.0)
        if earlier >= LEAST_EFFICIENCY and max(merits) < IMPROVEMENT * earlier:
            break
        parts = _refitted(parts, points, found, modes[components], rng, patient=number < PATIENT_ROUNDS)
        defensive = StudentMixture.joined(_with_shares(first, _shares_of(parts)))
        proposal = StudentMixture.joined(parts).beside(defensive, DEFENSIVE_SHARE)
        modes = np.append(_modes_of(parts), _modes_of(first))
    return max(reversed(rounds[1:]), key=lambda entry: entry[1].merit)


def _modes_of(parts: list[StudentMixture]) -> Ints:
    """The part that each of their components is in."""
    return np.repeat(np.arange(len(parts)), [len(part.weights) for part in parts])


def _refitted(
    old: list[StudentMixture],
    points: Floats,
    found: WeightedDraws,
    modes: Ints,
    rng: np.random.Generator,
    *,
    patient: bool,
) -> list[StudentMixture]:
    """Each part, fitted to its own draws."""
    elite = ELITE * (points.shape[1] + 1)
    parts = list(old)
    has_found_mass = np.zeros(len(parts), bool)
    log_masses = np.full(len(parts), -np.inf)
    for k, part in enumerate(old):
        own = np.flatnonzero((modes == k) & np.isfinite(found.log_weights))
        if len(own) < elite:
            continue
        log_weights = found.log_weights[own]
        has_found_mass[k] = _effective_count(log_weights) >= elite
        log_masses[k] = np.logaddexp.reduce(log_weights)
        log_weights = np.minimum(log_weights, np.sort(log_weights)[-elite])
        components = int(np.clip(_effective_count(log_weights) / elite, 1, max(MOST_COMPONENTS // len(parts), 2)))
        shares = _shares(log_weights)
        matter = shares > shares.max() / len(own)
        parts[k] = _fitted_part(
            points[own][matter], shares[matter] / shares[matter].sum(), components, part.freedom, rng
        )
    if not has_found_mass.any() and (patient or not np.isfinite(log_masses).any()):
        return _with_shares(parts, _shares_of(old))
    masses = _shares(log_masses)
    if patient:
        masses = np.where(has_found_mass, masses, np.maximum(masses, _shares_of(old) - SPARE_SHARE / len(parts)))
    return shared_out(parts, masses)


def _fitted_part(
    points: Floats, shares: Floats, count: int, freedom: float, rng: np.random.Generator
) -> StudentMixture:
    """Up to `count` components for points whose `shares` add up to 1. Each starts around a point that is drawn."""
    centre, root = _robust_frame(points, shares, freedom)
    if count == 1:
        return StudentMixture.single(centre, root, freedom)
    w = np.linalg.solve(root, (points - centre).T).T
    seeds = w[rng.choice(len(w), count, replace=False, p=shares)]
    nearest = (squared_lengths(seeds) - 2 * w @ seeds.T).argmin(axis=1)
    return fitted_mixture(w, shares, nearest, freedom).mapped(centre, root)


def _robust_frame(points: Floats, shares: Floats, freedom: float) -> tuple[Floats, Floats]:
    """The centre and the root of one Student distribution that fits the points."""
    weights = shares
    for _ in range(REWEIGHTINGS):
        centre = weights @ points / weights.sum()
        deviations = (points - centre) * np.sqrt(weights * len(points))[:, None]
        # WhiteningMap keeps thin directions. Mirrored, the deviations have the mean of 0 that it takes off.
        spread = WhiteningMap.of(np.concatenate([deviations, -deviations]))
        weights = shares * (freedom + len(centre)) / (freedom + squared_lengths(spread.standard(points - centre)))
    return centre, spread.root + np.diag(np.copysign(np.spacing(centre), spread.root.diagonal()))


@dataclass(frozen=True)
class CopiedDraws:
    """Draws from a density: each proposal is repeated in proportion to its weight (Sahu and Zhigljavsky, 2003).

    That keeps what a proposal with heavy tails has learned of the density's, which Metropolis's rule would throw away.
    Weights are truncated (Ionides, 2008), so the draws understate any part that the proposal all but misses.

    Attributes:
        propose: makes about so many weighted draws.
        pilot: some such draws, which set the scale of the weights.
        copies: the draws that are made of each effective proposal.
    """

    propose: Callable[[int], WeightedDraws]
    pilot: WeightedDraws
    rng: np.random.Generator
    copies: float = COPIES

    def __call__(self, count: int, thinned: bool) -> Draws:
        """So many draws, of which few are repeats if they are `thinned`."""
        is_thinned = thinned or count <= FEWEST_COPIED
        mean_copies = self.pilot.efficiency * (THINNED_COPIES if is_thinned else self.copies)
        copied = partial(self._copied, mean_copies)
        draws = by_rejection(copied, max(count, FEWEST_COPIED), mean_copies, PROPOSALS_AT_ONCE)
        # Chains are independent only if all the copies of a proposal are in the same one.
        is_repeat = np.append(False, (draws.points[1:] == draws.points[:-1]).all(axis=1))
        return Draws(draws.points, np.maximum.accumulate(np.where(is_repeat, 0, draws.chain)))

    def _copied(self, mean_copies: float, tries: int) -> Floats:
        found = self.propose(tries)
        weights = LARGEST_WEIGHT * np.exp(np.minimum(found.log_weights - self.pilot.log_cap, 0.0))
        counts = mean_copies * weights + self.rng.random(len(weights))
        return found.results.repeat(counts.astype(int), axis=0)


class ImportanceSampler(Sampler):
    """Copied draws from a density of v, for x = origin + basis @ v, within some facets. `tried` makes one."""

    confinable = True
    effort = 1

    def __init__(
        self, log_density: LogDensity, frame: tuple[Floats, Floats], facets: HalfSpaces, source: CopiedDraws
    ) -> None:
        self._log_density = log_density
        self._source = source
        self._whitening = whitening = WhiteningMap.of(source.pilot.results[source.pilot.picked(source.rng)])
        normals, offsets = facets
        self._facets = normals @ whitening.root, offsets - normals @ whitening.mean
        origin, basis = frame
        self.origin = origin + basis @ whitening.mean
        self.basis = basis @ whitening.root

    @classmethod
    def tried(
        cls, log_density: LogDensity, frame: tuple[Floats, Floats], facets: HalfSpaces, rng: np.random.Generator
    ) -> Self | None:
        """For a log-concave density that is about standard normal. None if no proposal comes to follow it.

        Such a density has one mode and light tails, so a proposal that fits its bulk misses nothing. The draws stand in
        for those of Markov chains, and are as much alike as those.
        """

        def evaluate(points: Floats) -> tuple[Floats, Floats]:
            return np.where(within(facets, points), log_density(points), -np.inf), points

        size = frame[1].shape[1]
        first = StudentMixture.single(np.zeros(size), np.eye(size), FREEDOM)
        proposal, pilot = adapted(evaluate, [first], 0, rng)
        if pilot.efficiency < LEAST_EFFICIENCY or pilot.log_weights.max() > pilot.log_cap:
            return None
        propose = partial(weighted, evaluate, proposal, rng=rng)
        return cls(log_density, frame, facets, CopiedDraws(propose, pilot, rng, copies=DRAWS_IN_TIME))

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        draws = self._source(count, thinned)
        return Draws(self._whitening.standard(draws.points), draws.chain)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        def log_density(points: Floats) -> Floats:
            return self._log_density(self._whitening.placed(points))

        return chains_beyond(log_density, self._facets, normal, level, starts, self._source.rng)
