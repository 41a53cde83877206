"""A row whose inputs are known only within intervals, as two rows at exact inputs.

If the residual only rises or only falls across the intervals, some true inputs fit exactly when it is not too high at
its lowest corner and not too low at its highest. Where its slope may have the other sign, the mean value theorem says
how far the corner can be from the extreme, and the limit is widened by that.
"""

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InconsistentDataError
from tightfit.likelihoods.shared import shared_sources
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Bounded, Noise
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.inputs.model import NoGuarantee, NoisyInputs

#: Limits on the slope of each row's residual (down) by each input (across), over its intervals and all that can fit.
Slopes = tuple[Floats, Floats]
#: Covers the rounding of a sum of products of widths and slopes.
SUM_ROUNDING = 1 + 1000 * EPS


def directions(slopes: Slopes) -> Floats:
    """1 where the residual is taken to rise with the input, and −1 where it is taken to fall."""
    lower, upper = slopes
    return np.where(upper >= -lower, 1.0, -1.0)


def has_sign(slopes: Slopes) -> np.ndarray:
    """Where the slope's sign is proved."""
    return (slopes[0] >= 0) | (slopes[1] <= 0)


def intersected(first: Slopes, second: Slopes) -> Slopes:
    """What two pairs of limits prove together."""
    return np.maximum(first[0], second[0]), np.minimum(first[1], second[1])


def allowances(model: NoisyInputs, slopes: Slopes) -> tuple[Floats, Floats]:
    """For each row, how far the residual can pass its value at a corner, and how much it can change at all."""
    lower, upper = slopes
    least, greatest = model.intervals
    widths = (greatest - least) * SUM_ROUNDING
    against = np.where(directions(slopes) > 0, -lower, upper).clip(0)
    return (widths * against).sum(axis=1), (widths * np.maximum(-lower, upper)).sum(axis=1)


def at_ends(model: NoisyInputs, slopes: Slopes) -> Posterior:
    """The posterior of the doubled rows, which has no distribution. A row with no limit on its slope is left out."""
    beyond, change = allowances(model, slopes)
    kept = np.flatnonzero(np.isfinite(beyond))
    if not len(kept):
        raise NoGuarantee("the model's slope could not be bounded")
    least, greatest = model.intervals
    rises = directions(slopes) > 0
    corners = np.concatenate([np.where(rises, least, greatest)[kept], np.where(rises, greatest, least)[kept]])
    rows = np.tile(kept, 2)

    own, shared = _own_limits_and_shared(model)
    at_lowest = summed_limits([own, (-change, beyond)])
    at_highest = summed_limits([own, (-beyond, change)])
    low, high = (np.concatenate([first[kept], last[kept]]) for first, last in zip(at_lowest, at_highest, strict=True))
    noise = sum((part.of_rows(rows, model.count) for part in shared), Bounded(low=low, high=high))
    return model.posterior(model.frame_at(corners, rows), rows, None, noise)


def _own_limits_and_shared(model: NoisyInputs) -> tuple[tuple[Floats, Floats], list[Noise]]:
    limits: list[tuple[Floats, Floats]] = [(np.zeros(model.count), np.zeros(model.count))]
    shared = []
    for part in model.noise.parts:
        source = part.likelihood(model.count)
        if not source.is_shared or not source.is_bounded:
            limits.append(source.reach())
        elif not shared_sources(source)[0].within_limits:
            shared.append(part)
    return summed_limits(limits), shared


def conflict(model: NoisyInputs, labels: list) -> InconsistentDataError:
    """The error for an empty set, with the labels of rows that cannot all hold, if any are known."""
    labels = list(dict.fromkeys(labels))
    among = f" The conflict is in {phrase(labels, np.arange(len(labels)))}." if labels else ""
    return InconsistentDataError(
        f"No parameters agree with every reading, even with the stated errors in {' and '.join(model.names)}.{among} "
        "Check the model, and the limits of both kinds of error.",
        labels,
    )
