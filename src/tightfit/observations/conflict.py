"""Explaining an empty set: which rows conflict, and how much wider the limits must be."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InconsistentDataError
from tightfit.observations.readings import Readings
from tightfit.reporting import digits
from tightfit.sets.dropping import fewest
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import DATA_ROUNDING, Strips

#: Past this many rows, the search for the fewest to drop would delay the message.
MAX_SEARCHED_ROWS = 20_000
#: The least factor of a long record starts from this many rows and adds as many at a time, up to a limit that only
#: rounding errors could reach. It stops once no row needs a factor that is larger by `SOLVED_WITHIN`.
WORKING_ROWS = 5000
MAX_WORKING_ROWS = 100_000
SOLVED_WITHIN = 1e-9


def half_widths(record: Strips) -> Floats:
    """Half the width of each strip; 0 where a side is missing, since such a strip cannot be scaled."""
    return np.where(record.two_sided, record.high - record.low, 0.0) / 2


def least_factor(record: Strips, prior: Strips) -> tuple[float, Ints]:
    """The least factor on the widths of the strips, about their middles, for which they meet within the prior.

    Also the rows of record + prior that decide it. The factor is infinite if scaling cannot help.
    """
    if len(record) <= WORKING_ROWS:
        return _least_factor(record, prior)[:2]
    # Few rows decide, so a long record is solved on some, to which those that the solution breaks most are added.
    working = np.arange(0, len(record), len(record) // WORKING_ROWS + 1)
    widths = half_widths(record)
    while True:
        factor, support, point = _least_factor(record[working], prior)
        support = np.r_[working, len(record) + np.arange(len(prior))][support]
        if point is None:
            return factor, support
        residuals = record.y - record.rows @ point
        excess = np.maximum(record.low - residuals, residuals - record.high) - (factor - 1 + SOLVED_WITHIN) * widths
        excess[working] = 0.0
        broken = np.flatnonzero(excess > 2 * DATA_ROUNDING * np.abs(record.y))
        if not len(broken) or len(working) > MAX_WORKING_ROWS:
            return factor, support
        worst = broken[np.argsort(-excess[broken])[:WORKING_ROWS]]
        working = np.union1d(working, worst)


def _least_factor(record: Strips, prior: Strips) -> tuple[float, Ints, Floats | None]:
    """The same from all these rows at once, and if the factor is finite, parameters that fit with it."""
    strips = record + prior
    fixed = np.zeros(len(prior))
    fit = minimax_fit(strips, np.r_[half_widths(record), fixed])
    if fit is not None and np.isfinite(fit.growth):
        return 1 + fit.growth, fit.support, fit.point
    fit = minimax_fit(strips, np.r_[np.ones(len(record)), fixed])
    return np.inf, np.empty(0, int) if fit is None else fit.support, None


def conflict(readings: Readings, record: Strips) -> InconsistentDataError:
    """The error for a `record` of readings that cannot all hold."""
    readings.parameters.require_possible()
    factor, support = least_factor(record, readings.prior)
    factor = max(factor, 1.0)
    rows = support[support < len(record)]
    verb = "conflict" if len(rows) > 1 else "conflicts"
    others = " with the prior limits" if len(rows) < len(support) else ""
    return InconsistentDataError(
        f"No parameters fit every reading within its error limits: {readings.phrase(rows)} {verb}{others}. "
        f"{_widening_advice(readings, record, factor)}. {_dropping_advice(readings, record)}"
        "Check those readings, and whether the model misses a term. If the errors are larger than you stated, "
        "Learned(bound=...) with a safely wider bound (--noise learned:BOUND) needs no guess at their distribution.",
        readings.labelled(rows),
        factor,
    )


def _widening_advice(readings: Readings, record: Strips, factor: float) -> str:
    if factor == np.inf:
        return "Scaling the limits cannot help, since those that conflict have no width"
    advice = f"The limits must be {digits.at_least(factor)} times as wide"
    if readings.dropped is not None:
        return f"{advice} or more, as not every row was looked at"
    bounds = half_widths(record)
    if (bounds == bounds[0]).all() and (record.low == -record.high).all():
        return f"{advice}: the smallest bound that fits is {digits.at_least(factor * bounds[0])}"
    return advice


def _dropping_advice(readings: Readings, record: Strips) -> str:
    if readings.dropped is not None or len(record) >= MAX_SEARCHED_ROWS:
        return ""
    wrong = fewest(record + readings.prior, len(record))
    if wrong is None or not len(wrong):
        return ""
    return f"Without {readings.phrase(wrong)} the rest agree: outliers={len(wrong)} allows for that. "
