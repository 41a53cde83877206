"""Limits for many quantities, each on its own: a band along a curve."""

from collections.abc import Callable

import numpy as np

from tightfit.arrays import Floats
from tightfit.geometry.draws import Sampler
from tightfit.methods import mixing, pipeline
from tightfit.methods.cloud import agreed_draws
from tightfit.methods.question import Question
from tightfit.methods.units import rounding_of
from tightfit.posteriors.base import Posterior
from tightfit.threads import in_parallel, slices

#: Under this risk the draws would not fit in memory.
SMALLEST_RISK = 5e-4


def pointwise(
    sampler: Sampler, evaluate: Callable[[Floats, slice], Floats], count: int, risk: float, confidence: float
) -> tuple[Floats, Floats]:
    """Central limits that hold each of `count` quantities with probability 1 − risk.

    `evaluate(points, part)` gives the quantities of a slice (down) at the sampler's points (across).
    The limits are order statistics, so the mass between them has the same law as for one tail.
    """
    wanted = int(max(4000, min(1000 / risk, 4e5)))
    draws = agreed_draws(sampler, wanted)
    total = len(draws.chain)
    counts = np.bincount(draws.chain, minlength=sampler.chains)
    lower, upper = np.empty(count), np.empty(count)

    def band(part: slice) -> None:
        values = evaluate(draws.points, part)
        ordered, trials = np.sort(values, axis=1), np.full(len(values), float(total))
        if not sampler.independent:
            k = int(risk / 2 * total)
            outside = (values < ordered[:, k, None]) | (values > ordered[:, -1 - k, None])
            events = np.add.reduceat(outside, np.cumsum(counts) - counts, axis=1, dtype=np.int32)
            trials /= mixing.count_effect(events, counts) * mixing.allowance(sampler.chains, confidence)
        ranks = np.floor((mixing.allowed_rate(risk, trials, confidence) - 1 / trials) * total / 2).astype(int)
        if ranks.min() < 0:
            raise mixing.disagreement(total, trials.min())
        rows = np.arange(len(values))
        lower[part], upper[part] = ordered[rows, ranks], ordered[rows, -1 - ranks]

    in_parallel(band, slices(count, max(1, 2**19 // total)), seconds=count * total * 5e-9)
    return lower, upper


def band(
    posterior: Posterior, target: Floats, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row of the target on its own: limits at the risk, and guaranteed limits."""
    least, most = posterior.limits(target)
    if not risk or not len(target):
        return least, most, least, most
    if (law := posterior.elliptical) is not None:
        from tightfit.methods import closed_form

        return within(*closed_form.band(law, target, risk), least, most)
    if risk < SMALLEST_RISK:
        questions = [Question(row[None], ("",), np.inf, None) for row in target]
        each = [pipeline.probable(posterior, question, risk, confidence, rng)[0] for question in questions]
        return np.concatenate([e.lower for e in each]), np.concatenate([e.upper for e in each]), least, most
    sampler = posterior.sampler(rng)
    level, matrix = target @ sampler.origin, target @ sampler.basis
    sizes = np.abs(matrix).max(axis=1, initial=1e-300)
    single = (matrix / sizes[:, None]).astype(np.float32)
    low, high = pointwise(sampler, lambda points, part: single[part] @ points.T, len(target), risk, confidence)
    blur = posterior.blur(target) + rounding_of(target, sampler.origin) + 2e-6 * sizes
    return within(level + low * sizes - blur, level + high * sizes + blur, least, most)


def within(lower: Floats, upper: Floats, least: Floats, most: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Probable limits cut to the guaranteed ones, and those. Where the two do not meet, the guarantee stands."""
    apart = (lower > most) | (upper < least)
    return np.where(apart, least, np.maximum(lower, least)), np.where(apart, most, np.minimum(upper, most)), least, most
