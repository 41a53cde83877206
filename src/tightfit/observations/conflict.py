"""Explaining an empty set: which rows conflict, and how much wider the limits must be."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InconsistentDataError, InputError, TightfitError
from tightfit.observations.readings import Readings
from tightfit.reporting import digits
from tightfit.sets.dropping import fewest
from tightfit.sets.polytope import Polytope
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips


def require_possible_prior(readings: Readings) -> None:
    """Raise InputError if the bounds and constraints conflict by themselves."""
    if len(readings.constraints):
        try:
            Polytope(readings.prior)
        except EmptySet:
            raise InputError("No parameters meet all the bounds and constraints. Loosen or drop some.") from None


def conflict(readings: Readings, record: Strips) -> TightfitError:
    """The error for a `record` of readings that cannot all hold."""
    require_possible_prior(readings)
    m, strips = len(record), record + readings.prior
    half: Floats = np.zeros(len(strips))
    half[:m][record.two_sided] = ((record.high - record.low) / 2)[record.two_sided]
    stretch = minimax_fit(strips, half)
    if stretch is not None and np.isfinite(stretch.growth):
        factor = 1 + max(stretch.growth, 0.0)
        advice = f"The limits must be {digits.at_least(factor)} times as wide"
        if readings.dropped is not None:
            advice += " or more, as not every row was looked at"
        elif (half[:m] == half[0]).all() and (record.low == -record.high).all():
            advice += f": the smallest bound that fits is {digits.at_least(factor * half[0])}"
    else:
        factor, advice = np.inf, "Scaling the limits cannot help, since those that conflict have no width"
        stretch = minimax_fit(strips, (np.arange(len(strips)) < m) * 1.0)
    support = np.empty(0, int) if stretch is None else stretch.support
    rows = support[support < m]
    others = " with the prior limits" if len(rows) < len(support) else ""
    if readings.dropped is None and m < 20_000 and (wrong := fewest(strips, m)) is not None and len(wrong):
        advice += f". Without {readings.phrase(wrong)} the rest agree: outliers={len(wrong)} allows for that"
    return InconsistentDataError(
        f"No parameters fit every reading within its error limits: {readings.phrase(rows)} "
        f"{'conflict' if len(rows) > 1 else 'conflicts'}{others}. {advice}. "
        "Check those readings, and whether the model misses a term. If the errors are larger than you stated, "
        "Learned(bound=...) with a safely wider bound (--noise learned:BOUND) needs no guess at their law.",
        readings.labelled(rows),
        factor,
    )
