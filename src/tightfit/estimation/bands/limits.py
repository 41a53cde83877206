"""Limits for many quantities from one batch of draws: each on its own, all at once, or with a new reading's error."""

from functools import cached_property

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats, down, safe_lengths, up
from tightfit._utils.threads import in_parallel, slices
from tightfit.errors import InputError
from tightfit.estimation import pipeline
from tightfit.estimation.bands.quantities import FAR, Limits, Quantities
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.evidence import Evidence
from tightfit.estimation.certify.spherical import euclidean_radius
from tightfit.estimation.cloud import agreed_draws
from tightfit.estimation.job import Job, require_distribution
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import rounding_of
from tightfit.noise import Noise
from tightfit.posteriors.base import Posterior
from tightfit.sampling.draws import Draws, Sampler

#: Under this risk the draws would not fit in memory.
SMALLEST_RISK = 5e-4


def within(probable: Limits, guaranteed: Limits) -> Limits:
    """Probable limits cut to the guaranteed ones. Where the two do not meet, the guarantee stands."""
    (lower, upper), (least, most) = probable, guaranteed
    blown = np.maximum(-lower, upper) > FAR / 10
    lower, upper = np.where(blown, least, lower), np.where(blown, most, upper)
    apart = ~((lower <= most) & (upper >= least))
    return np.where(apart, least, np.maximum(lower, least)), np.where(apart, most, np.minimum(upper, most))


def with_errors(limits: Limits, noise: Noise) -> Limits:
    """Limits on some values, widened by the limits of their errors."""
    low, high = noise.limits(len(limits[0]))
    return down(limits[0] + low), up(limits[1] + high)


class Bands:
    """Limits at one risk, before they are cut to the guaranteed ones. The draws are made once, when first needed."""

    def __init__(self, posterior: Posterior, risk: float, confidence: float, seed: int) -> None:
        self.posterior, self.risk, self.confidence, self.seed = posterior, risk, confidence, seed
        if risk:
            self.posterior = posterior.for_risk(risk)

    def sharing(self, count: int) -> "Bands":
        """For one of `count` bands that must all hold."""
        return self if count == 1 else Bands(self.posterior, self.risk / count, self.confidence, self.seed)

    def with_errors_of(self, part: Posterior, columns: slice) -> "Bands":
        """For readings whose errors are those of one part of the posterior, which has these parameters."""
        bands = Bands(self.posterior, self.risk, self.confidence, self.seed)
        if self.risk:
            bands.drawn = self.drawn
            bands._errors = self._errors_of(part, columns)
        return bands

    def __reduce__(self) -> tuple[type, tuple[Posterior, float, float, int]]:
        return Bands, (self.posterior, self.risk, self.confidence, self.seed)

    @cached_property
    def drawn(self) -> tuple[Sampler, Draws]:
        """A sampler, and enough of its draws for this risk."""
        require_distribution(self.posterior)
        sampler = self.posterior.sampler(np.random.default_rng(self.seed))
        count = int(max(20_000, min(1000 / max(self.risk, SMALLEST_RISK), 4e5)))
        return sampler, agreed_draws(sampler, min(count, 2**25 // max(sampler.basis.shape[1], 1)))

    def _evidence(self, events: Bools) -> Evidence:
        sampler, draws = self.drawn
        total = len(draws.chain)
        if sampler.independent:
            return Evidence(total, np.full(len(events), float(total)), self.confidence)
        counts = np.bincount(draws.chain, minlength=sampler.chains)
        totals = np.add.reduceat(events, np.cumsum(counts) - counts, axis=1, dtype=np.int32)
        return Evidence.of_chains(totals, counts, self.confidence)

    def _spared(self, events: Bools) -> np.ndarray:
        """How many draws the limits may leave out, given rows of events about as rare as the risk."""
        evidence = self._evidence(events)
        spared = evidence.most_outside(self.risk, reserve=1 / evidence.trials)
        if spared.min() < 0:
            raise mixing.disagreement(evidence.draws, float(np.min(evidence.trials)))
        return spared

    def _parts(self, count: int) -> list[slice]:
        return slices(count, max(1, 2**19 // len(self.drawn[1].chain)))

    def each(self, quantities: Quantities, noise: Noise | None = None) -> Limits:
        """Central limits for each quantity on its own; with `noise`, for a new reading of it."""
        target, law = quantities.target, self.posterior.elliptical
        if noise is None and target is not None and law is not None:
            reach = safe_lengths(target @ law.root) * law.law.level(self.risk / 2) * (1 + 1e-9)
            reach += rounding_of(target, law.center)
            return target @ law.center - reach, target @ law.center + reach
        if self.risk < SMALLEST_RISK:
            return self._rare(quantities, noise)
        sampler, draws = self.drawn
        evaluator, total = quantities.evaluator(sampler), len(draws.chain)
        count, size = len(evaluator.level), evaluator.size
        middle, spread = np.zeros((2, count)) if noise is None else noise.placement(count)
        if noise is not None:
            spread = spread * self.posterior.relative_sizes(evaluator.level, target)
        unit, errors = size + spread, None if noise is None else self._errors
        lower, upper, k = np.empty(count), np.empty(count), int(self.risk / 2 * total)

        def band(part: slice) -> None:
            values = evaluator.offsets(draws.points, part)
            if errors is not None:
                values = (values * size[part, None] + spread[part, None] * errors) / unit[part, None]
            ordered, rows = np.sort(values, axis=1), np.arange(len(values))
            # The limits are order statistics, so the mass between them has the same law as for one tail.
            ranks = self._spared((values < ordered[:, k, None]) | (values > ordered[:, -1 - k, None])) // 2
            lower[part], upper[part] = ordered[rows, ranks], ordered[rows, -1 - ranks]
            advance(len(values))

        with progress.task("Finding limits", count) as advance:
            in_parallel(band, self._parts(count), seconds=0 if evaluator.in_order else count * total * 5e-9)
        level = evaluator.level + middle
        return level + lower * unit - evaluator.rounding_bound, level + upper * unit + evaluator.rounding_bound

    @cached_property
    def _errors(self) -> Floats:
        return self._errors_of(self.posterior, slice(None))

    def _errors_of(self, part: Posterior, columns: slice) -> Floats:
        sampler, draws = self.drawn
        return part.new_errors(sampler.parameters(draws.points)[:, columns], np.random.default_rng([self.seed, 1]))

    def _rare(self, quantities: Quantities, noise: Noise | None) -> Limits:
        """One estimate for each quantity, or else the guarantee; and the whole range of any error."""
        limits = quantities.guaranteed()
        if quantities.target is not None and len(quantities.target):
            rng = np.random.default_rng(self.seed)
            questions = [Question(row[None], ("",), np.inf, None) for row in quantities.target]
            each = [
                pipeline.probable(Job(self.posterior, asked, self.risk, self.confidence, rng))[0] for asked in questions
            ]
            limits = np.concatenate([one.lower for one in each]), np.concatenate([one.upper for one in each])
        return _finite(limits if noise is None else with_errors(limits, noise))

    def together(self, quantities: Quantities) -> Limits:
        """Limits that hold all the quantities at once: one multiple of each one's spread."""
        if self.risk < SMALLEST_RISK:
            return self._rare_together(quantities)
        sampler, draws = self.drawn
        evaluator = quantities.evaluator(sampler)
        # The first few draws of each chain shape the band, and the others size it.
        early = np.arange(len(draws.chain)) - np.searchsorted(draws.chain, draws.chain) < 64
        middle, spread = np.empty((2, len(evaluator.level)))

        def reach(part: slice) -> Floats:
            values = evaluator.offsets(draws.points, part)
            middle[part], spread[part] = values[:, early].mean(axis=1), values[:, early].std(axis=1) + 1e-30
            if sampler.is_standardised:  # heavy tails would make the mean and the standard deviation erratic
                low, middle[part], high = np.quantile(values[:, early], [0.05, 0.5, 0.95], axis=1)
                spread[part] = high - low + 1e-30
            return (np.abs(values - middle[part, None]) / spread[part, None]).max(axis=0)

        reaches = np.zeros(len(early))
        for parts in slices(len(all_parts := self._parts(len(middle))), 16):
            reaches = np.max([reaches, *in_parallel(reach, all_parts[parts], seconds=not evaluator.in_order)], axis=0)
        later = np.sort(reaches[~early])
        spared = int(
            self._spared(reaches[None] > np.quantile(later, 1 - self.risk))[0] * 0.99 * len(later) / len(early)
        )
        level, half = evaluator.level + middle * evaluator.size, later[-1 - spared] * spread * evaluator.size
        return level - half - evaluator.rounding_bound, level + half + evaluator.rounding_bound

    def _rare_together(self, quantities: Quantities) -> Limits:
        """From a ball of parameters if the law is elliptical (Scheffé), or else the guarantee."""
        law, target = self.posterior.elliptical, quantities.target
        if law is None or target is None:
            return _finite(quantities.guaranteed())
        half = euclidean_radius(law.law, np.ones(law.root.shape[1]), self.risk) * safe_lengths(target @ law.root)
        return down(target @ law.center - half), up(target @ law.center + half)

    def chance_within(self, quantities: Quantities, lower: Floats, upper: Floats) -> tuple[float, float]:
        """Lower and upper limits, at the confidence, on the probability that all lie within their tolerances."""
        target, law = quantities.target, self.posterior.elliptical
        if law is not None and target is not None and len(target) == 1:
            level, spread = target @ law.center, safe_lengths(target @ law.root)
            beyond = float((law.law.tail((level - lower) / spread) + law.law.tail((upper - level) / spread))[0])
            return max(1 - beyond * (1 + 1e-9) - 2**-53, 0.0), min(1 - beyond * (1 - 1e-9), 1.0)
        sampler, draws = self.drawn
        evaluator, outside = quantities.evaluator(sampler), np.zeros(len(draws.chain), bool)
        for part in self._parts(len(lower)):
            values = evaluator.level[part, None] + evaluator.size[part, None] * evaluator.offsets(draws.points, part)
            outside |= ~((lower[part, None] <= values) & (values <= upper[part, None])).all(axis=0)
        evidence, rate = self._evidence(outside[None]), float(outside.mean())
        most_out, most_in = (float(evidence.upper_rate(r)[0]) for r in (rate, 1 - rate))
        return 1 - most_out, most_in

    def moments(self) -> tuple[Floats, Floats]:
        """The mean of the parameters, and a matrix whose product with its transpose is their covariance."""
        if (law := self.posterior.elliptical) is not None:
            return law.center, law.root * law.law.variance**0.5
        sampler, draws = self.drawn
        if sampler.is_standardised:
            return sampler.origin, sampler.basis
        points = draws.points.astype(float)
        mean = points.mean(axis=0)
        values, axes = np.linalg.eigh((points - mean).T @ (points - mean) / (len(points) - 1))
        return sampler.parameters(mean), sampler.basis @ (axes * np.sqrt(values.clip(0)))


def _finite(limits: Limits) -> Limits:
    if not np.isfinite(limits).all():
        raise InputError(f"Without a bound on the errors, the smallest risk for this question is {SMALLEST_RISK:g}.")
    return limits
