"""Probable limits for many quantities, from one batch of draws."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import in_parallel, slices
from tightfit.estimation.bands.new_errors import NewErrors
from tightfit.estimation.bands.quantities import Evaluator, Limits
from tightfit.estimation.certify import mixing
from tightfit.estimation.certify.evidence import RiskBound
from tightfit.estimation.cloud import MAX_KEPT_NUMBERS, agreed_draws
from tightfit.sampling.draws import WINSORISED, Draws, Sampler

#: The batch has about this many draws outside the limits, which widens them by 2 % or so.
TAIL_DRAWS = 1000
FEWEST_DRAWS = 20_000
MOST_DRAWS = 400_000
#: The values that are worked on at once: few enough to stay in the processor's cache.
BLOCK_NUMBERS = 2**19
#: About what it takes to evaluate and sort one value.
SECONDS_PER_VALUE = 5e-9
#: So many blocks are handed to the threads together.
BLOCKS_PER_ROUND = 16
#: The first so many draws of each chain shape a simultaneous band, and the others size it.
SHAPING_DRAWS = 64
#: The evidence is that of all the draws. This share of it is granted to those that size the band.
SIZING_SHARE = 0.99
#: Stands for the spread of a quantity that does not vary.
NO_SPREAD = 1e-30


class MonteCarloLimits(NamedTuple):
    """A sampler, and a batch of its draws."""

    sampler: Sampler
    draws: Draws

    @classmethod
    def for_risk(cls, sampler: Sampler, risk: float) -> Self:
        """With enough draws for a risk, as far as memory allows."""
        count = int(max(FEWEST_DRAWS, min(TAIL_DRAWS / risk, MOST_DRAWS)))
        most = MAX_KEPT_NUMBERS // max(sampler.basis.shape[1], 1)
        return cls(sampler, agreed_draws(sampler, min(count, most)))

    def each(self, evaluator: Evaluator, errors: NewErrors | None, risk: float, confidence: float) -> Limits:
        """Central limits for each quantity on its own; with `errors`, for a new reading of it."""
        count = len(evaluator.level)
        level = evaluator.level
        unit = evaluator.size
        if errors is not None:
            level = level + errors.center
            unit = unit + errors.scales.sum(axis=1)
        lower = np.empty(count)
        upper = np.empty(count)

        evidence = partial(self._evidence, confidence=confidence)

        def work(part: slice) -> None:
            values = evaluator.offsets(self.draws.points, part)
            if errors is not None:
                values = (values * evaluator.size[part, None] + errors.scales[part] @ errors.draws) / unit[part, None]
            lower[part], upper[part] = central_limits(values, values, evidence, risk)
            advance(len(values))

        seconds = 0 if evaluator.in_order else count * len(self.draws.chain) * SECONDS_PER_VALUE
        with progress.task("Finding limits", count) as advance:
            in_parallel(work, self._blocks(count), seconds=seconds)
        return level + lower * unit - evaluator.rounding_bound, level + upper * unit + evaluator.rounding_bound

    def together(self, evaluator: Evaluator, risk: float, confidence: float) -> Limits:
        """Limits that hold all the quantities at once: one multiple of each one's spread."""
        chain = self.draws.chain
        shaping = np.arange(len(chain)) - np.searchsorted(chain, chain) < SHAPING_DRAWS
        middle = np.empty(len(evaluator.level))
        spread = np.empty(len(evaluator.level))

        def farthest(part: slice) -> Floats:
            values = evaluator.offsets(self.draws.points, part)
            middle[part], spread[part] = self._middle_and_spread(values[:, shaping])
            return (np.abs(values - middle[part, None]) / spread[part, None]).max(axis=0)

        distances = np.zeros(len(chain))
        blocks = self._blocks(len(middle))
        for some in slices(len(blocks), BLOCKS_PER_ROUND):
            found = in_parallel(farthest, blocks[some], seconds=0 if evaluator.in_order else np.inf)
            distances = np.max([distances, *found], axis=0)

        sizing = np.sort(distances[~shaping])
        outside = distances[None] > np.quantile(sizing, 1 - risk)
        allowed = _most_outside(self._evidence(outside, confidence), 1, risk)[0]
        multiple = sizing[-1 - int(allowed * SIZING_SHARE * len(sizing) / len(chain))]
        level = evaluator.level + middle * evaluator.size
        half = multiple * spread * evaluator.size
        return level - half - evaluator.rounding_bound, level + half + evaluator.rounding_bound

    def _middle_and_spread(self, values: Floats) -> tuple[Floats, Floats]:
        if self.sampler.is_standardised:  # with heavy tails the mean and the standard deviation would be erratic
            tail = self.sampler.shaping_tail
            low, middle, high = np.quantile(values, [tail, 0.5, 1 - tail], axis=1)
            return middle, high - low + NO_SPREAD
        return values.mean(axis=1), values.std(axis=1) + NO_SPREAD

    def chance_within(self, evaluator: Evaluator, tolerance: Limits, confidence: float) -> tuple[float, float]:
        """Lower and upper limits on the probability that all the quantities lie within their tolerances."""
        lower, upper = tolerance
        outside = np.zeros(len(self.draws.chain), bool)
        for part in self._blocks(len(lower)):
            offsets = evaluator.offsets(self.draws.points, part)
            values = evaluator.level[part, None] + evaluator.size[part, None] * offsets
            outside |= ~((lower[part, None] <= values) & (values <= upper[part, None])).all(axis=0)
        evidence = self._evidence(outside[None], confidence)
        share = float(outside.mean())
        return 1 - evidence.upper_rate(share).item(), evidence.upper_rate(1 - share).item()

    def moments(self, weights: Floats | None) -> tuple[Floats, Floats]:
        """The mean of the parameters, and a root of their covariance, with any `weights` on the draws."""
        if self.sampler.is_standardised and weights is None:
            return self.sampler.origin, self.sampler.basis
        points = self.draws.points.astype(float)
        if self.sampler.is_standardised:
            points = points.clip(*np.quantile(points, [WINSORISED, 1 - WINSORISED], axis=0))
        mean = np.average(points, axis=0, weights=weights)
        deviations = (points - mean) * (1.0 if weights is None else np.sqrt(weights / weights.mean())[:, None])
        variances, axes = np.linalg.eigh(deviations.T @ deviations / (len(points) - 1))
        return self.sampler.parameters(mean), self.sampler.basis @ (axes * np.sqrt(variances.clip(0)))

    def _blocks(self, count: int) -> list[slice]:
        return slices(count, max(1, BLOCK_NUMBERS // len(self.draws.chain)))

    def _evidence(self, events: Bools, confidence: float) -> RiskBound:
        """What the draws can prove about each row of events. For independent draws, one answer serves all."""
        total = len(self.draws.chain)
        if self.sampler.independent:
            return RiskBound(total, total, confidence)
        counts = np.bincount(self.draws.chain, minlength=self.sampler.chains)
        by_chain = np.add.reduceat(events, np.cumsum(counts) - counts, axis=1, dtype=np.int32)
        return RiskBound.of_chains(by_chain, counts, confidence)


def central_limits(lows: Floats, highs: Floats, evidence: Callable[[Bools], RiskBound], risk: float) -> Limits:
    """An order statistic of each row of `lows`, and one of `highs`. Those may be one array, or each draw's two ends.

    The mass outside the two is distributed as that of one tail. `evidence` is what rows of such events can prove.
    """
    pilot = int(risk / 2 * lows.shape[1])
    # No limit leaves out more than its share of the risk, so only that much of each tail needs sorting.
    lowest = np.sort(np.partition(lows, pilot, axis=1)[:, : pilot + 1], axis=1)
    highest = np.sort(np.partition(highs, -1 - pilot, axis=1)[:, -1 - pilot :], axis=1)
    outside = (lows < lowest[:, pilot, None]) | (highs > highest[:, -1 - pilot, None])
    ranks = np.minimum(_most_outside(evidence(outside), len(lows), risk) // 2, pilot)
    rows = np.arange(len(lows))
    return lowest[rows, ranks], highest[rows, -1 - ranks]


def _most_outside(evidence: RiskBound, count: int, risk: float) -> Ints:
    """How many draws each of `count` limits may leave out, given the evidence of events about as rare as the risk."""
    # A second limit is a second order statistic, which costs one independent draw.
    allowed = evidence.most_outside(risk, reserve=1 / evidence.trials)
    if allowed.min() < 0:
        raise mixing.disagreement(evidence.draws, float(np.min(evidence.trials)))
    return np.broadcast_to(allowed, count)
