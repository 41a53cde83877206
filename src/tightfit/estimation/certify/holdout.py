"""The radius for a given centre, certified on draws that had no part in choosing that centre."""

import math

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools, Floats
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.floor import radius_floor
from tightfit.estimation.cloud import Center, Cloud, quantiles
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.scaling import Ball

#: The share of the radius that the allowance for chance should cost.
MARGIN = 0.007
_SINGLE_PRECISION = 2e-6


def neighbours(risk: float) -> list[float]:
    """The risks at twice, once and half the odds."""
    return [2 * risk / (1 + risk), risk, risk / (2 - risk)]


def draws_wanted(lengths: Floats, risk: float, confidence: float) -> int:
    """The independent draws that keep the margin, given how fast the radius grows as the risk falls."""
    inner, radius, outer = quantiles(lengths, neighbours(max(risk, 40 / len(lengths))))
    sensitivity = (outer - inner) / (radius * math.log(4)) if radius > 0 else 0.0
    score = max(float(special.ndtri(confidence)), 2.0)
    events = score**2 * min(max((sensitivity / MARGIN) ** 2, 30), 8000)
    return int(max(min(events / (1 - risk), 2e6 * risk + events) / risk, 4000))


class Tail:
    """Fresh draws, of which only those farther than `threshold` from the centre are kept."""

    def __init__(self, cloud: Cloud, center: Center, threshold: float) -> None:
        self.cloud, self.center, self.threshold = cloud, center, threshold
        self.counts = np.zeros(cloud.sampler.chains, int)
        self.z, self.lengths, self.chain = cloud.z[:, :0], cloud.z[0, :0], cloud.chain[:0]

    @property
    def count(self) -> int:
        """How many draws have been made."""
        return int(self.counts.sum())

    def extend(self, count: int) -> None:
        """Make about `count` more draws."""
        parts = [(self.z, self.lengths, self.chain)]
        for z, chain in self.cloud.fresh(count):
            lengths = self.cloud.lengths(self.center, z)
            outer = np.flatnonzero(lengths > self.threshold)
            parts.append((z.take(outer, axis=1), lengths[outer], chain[outer]))
            self.counts += np.diff(np.searchsorted(chain, np.arange(len(self.counts) + 1)))
        self.z, self.lengths, self.chain = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

    def radius(self, outside: int) -> float:
        """The least radius, from the threshold up, that leaves at most `outside` draws out."""
        rank = len(self.lengths) - 1 - outside
        return float(np.partition(self.lengths, rank)[rank]) if rank >= 0 else self.threshold

    def effect(self, radius: float) -> float:
        """The design effect of lying beyond `radius`."""
        if self.cloud.sampler.independent:
            return 1.0
        events = np.bincount(self.chain[self.lengths > radius], minlength=len(self.counts))
        return float(mixing.count_effect(events, self.counts))


def certify(cloud: Cloud, center: Center, risk: float, confidence: float) -> Ball:
    """Draw until the chains are worth the draws wanted, and take the order statistic that the binomial allows."""
    sampler, first = cloud.sampler, cloud.lengths(center)
    wanted = draws_wanted(first, risk, confidence)
    threshold, pilot = quantiles(first, [min(1.0, max(5 * risk, 100 / len(first))), max(risk, 40 / len(first))])
    tail = Tail(cloud, center, threshold if risk < 0.2 else 0.0)
    effect = 1.0
    if not sampler.independent:
        events, counts = (
            np.bincount(chain, minlength=sampler.chains) for chain in (cloud.chain[first > pilot], cloud.chain)
        )
        effect = float(mixing.count_effect(events, counts))
        sampler.draw(2 * sampler.chains, thinned=True)  # a gap after the draws that chose the centre
    ideal = wanted
    while True:
        # Where draws are dear, up to three times the margin is worth the time that it saves.
        wanted = int(
            max(ideal / min(max(effect * sampler.effort / 3, 2.2 if sampler.effort else 1), 9), min(ideal, 400 / risk))
        )
        tail.extend(
            max(int(min(wanted * min(effect, mixing.PATIENCE) - tail.count, 8 * max(wanted, tail.count))), 0) + 1
        )
        effect = tail.effect(tail.radius(int(risk * tail.count)))
        if tail.count / effect >= 0.6 * wanted or tail.count >= 0.9 * mixing.PATIENCE * wanted:
            break
    trials = tail.count / effect / (1.0 if sampler.independent else mixing.allowance(sampler.chains, confidence))
    outside = math.floor(float(mixing.allowed_rate(risk, trials, confidence)) * tail.count)
    if outside < 0 or trials * min(risk, 1 - risk) < min(
        mixing.ENOUGH_PER_CHAIN * sampler.chains, 0.2 * wanted * risk * (1 - risk)
    ):
        raise mixing.disagreement(tail.count, trials)

    radius = tail.radius(outside)
    point = center.at(radius)
    bound = min(risk, float(mixing.upper_rate(outside / tail.count * trials, trials, confidence)))
    most_missed = (special.bdtrik(confidence, trials, risk) + 1) / trials * tail.count
    certificate = Certificate(
        "independent draws" if sampler.independent else "Markov chains",
        bound,
        confidence,
        radius_floor(tail.z, point, most_missed, radius),
        tail.count,
        int(tail.count / effect),
    )
    rounding = _SINGLE_PRECISION * (radius + np.abs(point).max()) if radius else 0.0
    return Ball(point, radius + rounding, certificate, _reached(tail, radius))


def _reached(tail: Tail, radius: float) -> Bools:
    """The faces that some draw crosses alone. In a convex set, there is then a point on that face."""
    offsets = tail.z.compress(tail.lengths > radius, axis=1) - tail.center.at(radius)[:, None].astype(np.float32)
    crossed = np.stack([offsets < -radius, offsets > radius])
    return np.asarray(crossed[:, :, crossed.sum(axis=(0, 1)) == 1].any(axis=2))


def mass_outside(cloud: Cloud, center: Center, radius: float, most: int) -> tuple[float, float]:
    """The share of draws outside a ball, to about 1 % if `most` draws allow, and the events that it rests on."""
    tail, count = Tail(cloud, center, radius), 20_000
    while True:
        tail.extend(count)
        share, effect = len(tail.lengths) / tail.count, tail.effect(radius)
        events = len(tail.lengths) / effect
        if events >= 10_000 * (1 - share) or tail.count >= most:
            if tail.count / effect < mixing.ENOUGH_PER_CHAIN * cloud.sampler.chains:
                raise mixing.disagreement(tail.count, tail.count / effect)
            return share, events
        count = int(min(most - tail.count, tail.count * (11_000 / max(events, 100) - 1))) + 1000
