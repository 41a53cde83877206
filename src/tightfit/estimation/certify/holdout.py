"""The radius for a given centre, certified on draws that had no part in choosing that centre."""

import numpy as np

from tightfit._utils.arrays import Bools, Ints
from tightfit.estimation.certify import budget, mixing
from tightfit.estimation.certify.evidence import RiskBound
from tightfit.estimation.certify.floor import radius_floor
from tightfit.estimation.cloud import MAX_KEPT_NUMBERS, Center, Cloud, quantiles
from tightfit.estimation.estimate import Certificate, Kind
from tightfit.estimation.scaling import Ball

#: A bound on the relative error of a distance that was worked out in single precision.
SINGLE_PRECISION = 2e-6
#: Of the fresh draws, this many times the risk are kept: the floor under the radius needs those near the ball too.
KEPT_RISKS = 5
#: The threshold for keeping them leaves at least this many of the first batch outside, so that it is not a fluke.
FEWEST_BEYOND_THRESHOLD = 100
#: How many times the planned number of draws may be spent on chains that mix slowly.
PATIENCE = 200
#: The design effect is only an estimate, so one round multiplies the draws by at most this.
MAX_GROWTH = 8
#: Drawing stops at these shares of the effective draws that were planned, or of the patience.
NEARLY_ENOUGH = 0.6
NEARLY_SPENT = 0.9
#: Chains have failed if they are worth less than this share of the plan, and little by any standard.
FAILED_SHARE = 0.2

#: `mass_outside` starts with the first of these counts of draws, and stops at the second.
FIRST_MASS_DRAWS = 20_000
MOST_MASS_DRAWS = 2_000_000
#: So many draws outside give a mass to 1 %. A tenth more are aimed at, to finish in one round.
MASS_EVENTS = 10_000
AIMED_MASS_EVENTS = 11_000
#: A round is planned as if at least so many events had been seen, and adds at least so many draws.
FEWEST_PLANNING_EVENTS = 100
FEWEST_ADDED_DRAWS = 1000


class Tail:
    """Fresh draws, of which only those farther than `threshold` from the centre are kept.

    Attributes:
        counts: how many draws each chain has made.
        z, distances, chain: the draws that were kept.
    """

    def __init__(self, cloud: Cloud, center: Center, threshold: float) -> None:
        self.cloud = cloud
        self.center = center
        self.threshold = threshold
        self.counts = np.zeros(cloud.sampler.chains, int)
        self.z = cloud.z[:, :0]
        self.distances = cloud.z[0, :0]
        self.chain = cloud.chain[:0]

    @property
    def count(self) -> int:
        """How many draws have been made."""
        return int(self.counts.sum())

    def extend(self, count: int) -> None:
        """Make about `count` more draws."""
        parts = [(self.z, self.distances, self.chain)]
        for z, chain in self.cloud.fresh(count):
            distances = self.cloud.distances(self.center, z)
            outer = np.flatnonzero(distances > self.threshold)
            parts.append((z.take(outer, axis=1), distances[outer], chain[outer]))
            self.counts += np.diff(np.searchsorted(chain, np.arange(len(self.counts) + 1)))
        self.z, self.distances, self.chain = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

    def radius(self, outside: int) -> float:
        """The least radius, from the threshold up, that leaves at most `outside` draws out."""
        rank = len(self.distances) - 1 - outside
        return float(np.partition(self.distances, rank)[rank]) if rank >= 0 else self.threshold

    def events(self, radius: float) -> Ints:
        """How many of each chain's draws lie beyond `radius`."""
        return np.bincount(self.chain[self.distances > radius], minlength=len(self.counts))

    def design_effect(self, radius: float) -> float:
        """That of lying beyond `radius`."""
        if self.cloud.sampler.independent:
            return 1.0
        return float(mixing.count_effect(self.events(radius), self.counts))

    def evidence(self, radius: float, confidence: float) -> RiskBound:
        """What the draws can prove about balls of about this radius."""
        if self.cloud.sampler.independent:
            return RiskBound(self.count, self.count, confidence)
        return RiskBound.of_chains(self.events(radius), self.counts, confidence)

    def touched(self, radius: float) -> Bools:
        """The faces that some draw crosses alone. In a convex set, there is then a point on that face."""
        center = self.center.at(radius)[:, None].astype(np.float32)
        offsets = self.z.compress(self.distances > radius, axis=1) - center
        crossed = np.stack([offsets < -radius, offsets > radius])
        alone = crossed.sum(axis=(0, 1)) == 1
        return np.asarray(crossed[:, :, alone].any(axis=2))


def certify(cloud: Cloud, center: Center, risk: float, confidence: float) -> Ball:
    """The ball about this centre whose radius is the order statistic that the evidence of fresh draws allows."""
    tail, wanted, effect = _enough_draws(cloud, center, risk, confidence)
    evidence = tail.evidence(tail.radius(int(risk * tail.count)), confidence)
    outside = int(evidence.most_outside(risk))
    needed = min(mixing.ENOUGH_PER_CHAIN * cloud.sampler.chains, FAILED_SHARE * wanted * risk * (1 - risk))
    if outside < 0 or evidence.trials * min(risk, 1 - risk) < needed:
        raise mixing.disagreement(tail.count, float(evidence.trials))

    radius = tail.radius(outside)
    point = center.at(radius)
    kind: Kind = "independent draws" if cloud.sampler.independent else "Markov chains"
    certificate = Certificate(
        kind,
        risk_bound=min(risk, float(evidence.upper_rate(outside / tail.count))),
        confidence=confidence,
        radius_floor=radius_floor(tail.z, point, evidence.most_missed(risk), radius),
        draws=tail.count,
        effective_draws=int(tail.count / effect),
    )
    rounding = SINGLE_PRECISION * (radius + np.abs(point).max()) if radius else 0.0
    return Ball(point, float(radius + rounding), certificate, tail.touched(radius))


def _enough_draws(cloud: Cloud, center: Center, risk: float, confidence: float) -> tuple[Tail, int, float]:
    """Fresh draws worth about as many independent ones as the budget wants; that number; their design effect."""
    sampler = cloud.sampler
    first = cloud.distances(center)
    ideal = budget.draws_wanted(first, risk, confidence)
    kept_share = min(1.0, max(KEPT_RISKS * risk, FEWEST_BEYOND_THRESHOLD / len(first)))
    ideal = min(ideal, int(MAX_KEPT_NUMBERS / (kept_share * len(cloud.z))))
    threshold, pilot = quantiles(first, [kept_share, budget.pilot_risk(risk, len(first))])
    tail = Tail(cloud, center, threshold if KEPT_RISKS * risk < 1 else 0.0)

    effect = 1.0
    if not sampler.independent:
        events = np.bincount(cloud.chain[first > pilot], minlength=sampler.chains)
        effect = float(mixing.count_effect(events, np.bincount(cloud.chain, minlength=sampler.chains)))
        sampler.draw(2 * sampler.chains, thinned=True)  # a gap after the draws that chose the centre
    while True:
        wanted = budget.draws_afforded(ideal, sampler, effect, risk)
        missing = wanted * min(effect, PATIENCE) - tail.count
        allowed = MAX_GROWTH * max(wanted, tail.count)
        tail.extend(max(int(min(missing, allowed)), 0) + 1)
        effect = tail.design_effect(tail.radius(int(risk * tail.count)))
        if tail.count / effect >= NEARLY_ENOUGH * wanted or tail.count >= NEARLY_SPENT * PATIENCE * wanted:
            return tail, wanted, effect


def mass_outside(cloud: Cloud, center: Center, radius: float) -> tuple[float, float]:
    """The share of draws outside a ball, to about 1 % if the budget allows, and the effective events behind it."""
    tail = Tail(cloud, center, radius)
    count = FIRST_MASS_DRAWS
    while True:
        tail.extend(count)
        share = len(tail.distances) / tail.count
        effect = tail.design_effect(radius)
        events = len(tail.distances) / effect
        if events >= MASS_EVENTS * (1 - share) or tail.count >= MOST_MASS_DRAWS:
            break
        missing = tail.count * (AIMED_MASS_EVENTS / max(events, FEWEST_PLANNING_EVENTS) - 1)
        count = int(min(MOST_MASS_DRAWS - tail.count, missing)) + FEWEST_ADDED_DRAWS
    if tail.count / effect < mixing.ENOUGH_PER_CHAIN * cloud.sampler.chains:
        raise mixing.disagreement(tail.count, tail.count / effect)
    return share, events
