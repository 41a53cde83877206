"""A row whose inputs are known only within intervals, as two rows at exact inputs.

If the residual only rises or only falls across the intervals, some true inputs fit exactly when it is not too high at
its lowest corner and not too low at its highest. Where its slope may have the other sign, the mean value theorem says
how far the corner can be from the extreme, and the limit is widened by that.
"""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import EPS, Floats, down, up
from tightfit._utils.labels import phrase
from tightfit.errors import InconsistentDataError
from tightfit.expressions.approximate import Approximate
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Bounded
from tightfit.noise.source import sources_of
from tightfit.posteriors.feasible.union import Case
from tightfit.posteriors.measurement import Measurement, NoGuarantee
from tightfit.posteriors.planner import set_of

#: Limits on the slope of each row's residual (down) by each input (across), over its intervals and all that can fit.
Slopes = tuple[Floats, Floats]
#: Covers the rounding of a sum of products of widths and slopes.
SUM_ROUNDING = 1 + 1000 * EPS


def intervals(measurement: Measurement) -> tuple[Floats, Floats]:
    """The least and the greatest true inputs. An error that rows share counts as each row's own here."""
    inputs = measurement.noisy_inputs
    stored = [inputs.frame[name].to_numpy() for name in inputs.names]
    read = [Approximate.stored(values if values.dtype.kind == "f" else values.astype(float)) for values in stored]
    lower, upper = np.stack([number.interval() for number in read], axis=2)
    for source in measurement.of_inputs:
        position = inputs.names.index(str(source.input))
        low, high = source.error.reach()
        lower[:, position] = down(lower[:, position] - high - EPS * np.abs(high))
        upper[:, position] = up(upper[:, position] - low + EPS * np.abs(low))
    return lower, upper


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


def allowances(measurement: Measurement, slopes: Slopes) -> tuple[Floats, Floats]:
    """For each row, how far the residual can pass its value at a corner, and how much it can change at all."""
    lower, upper = slopes
    least, greatest = intervals(measurement)
    widths = (greatest - least) * SUM_ROUNDING
    against = np.where(directions(slopes) > 0, -lower, upper).clip(0)
    return (widths * against).sum(axis=1), (widths * np.maximum(-lower, upper)).sum(axis=1)


def at_ends(measurement: Measurement, slopes: Slopes) -> Case:
    """The set of the doubled rows. A row with no limit on its slope is left out."""
    beyond, change = allowances(measurement, slopes)
    kept = np.flatnonzero(np.isfinite(beyond))
    if len(kept) <= measurement.outliers:
        raise NoGuarantee("the model's slope could not be bounded")
    if measurement.outliers:
        # A wrong reading is too high or too low, and not both. With one limit on each of its rows, it breaks only one.
        change = np.full(len(change), np.inf)
    least, greatest = intervals(measurement)
    rises = directions(slopes) > 0
    corners = np.concatenate([np.where(rises, least, greatest)[kept], np.where(rises, greatest, least)[kept]])

    own = [source.error.reach() for source in measurement.of_readings if not source.is_further_parameter]
    at_lowest = summed_limits([*own, (-change, beyond)])
    at_highest = summed_limits([*own, (-beyond, change)])
    low, high = (np.concatenate([first[kept], last[kept]]) for first, last in zip(at_lowest, at_highest, strict=True))

    rows = np.tile(kept, 2)
    doubled = measurement.of_rows(rows)
    shared = [source for source in doubled.of_readings if source.is_further_parameter]
    exact = replace(
        measurement,
        readings=doubled.noisy_inputs.readings_at(corners, doubled.readings),
        sources=(*sources_of(Bounded(low=low, high=high), len(rows)), *shared),
        inputs=None,
    )
    return Case(set_of(exact), rows)


def conflict(measurement: Measurement, labels: list) -> InconsistentDataError:
    """The error for an empty set, with the labels of rows that cannot all hold, if any are known."""
    labels = list(dict.fromkeys(labels))
    among = f" The conflict is in {phrase(labels, np.arange(len(labels)))}." if labels else ""
    readings = f"all but {measurement.outliers} of the readings" if measurement.outliers else "every reading"
    names = " and ".join(measurement.noisy_inputs.names)
    return InconsistentDataError(
        f"No parameters agree with {readings}, even with the stated errors in {names}.{among} "
        "Check the model, and the limits of both kinds of error.",
        labels,
    )
