"""How a guarantee depends on the stated limits of the errors. It shows a box that is narrow by luck."""

import numpy as np

from tightfit.errors import ConvergenceError, UnboundedError
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.reporting import digits

#: The limits are tried this much wider.
WIDENING = 0.01
#: Less room than this share of the limits is called none.
NO_ROOM = 1e-6
#: A box that grows more than this many times was of rounding size.
FROM_NOTHING = 1e5


def bound_notes(region: ParameterSet) -> list[str]:
    """A sentence on how much narrower the limits could be, and what wider ones would do to the box."""
    try:
        wider = region.with_wider_errors(1 + WIDENING)
        if wider is None:
            return []
        return [f"{_room(region)} {_growth(region, wider)}"]
    except (ConvergenceError, UnboundedError):  # the set has no box, or its search is past its budget
        return []


def _room(region: ParameterSet) -> str:
    factor, qualifier = region.least_error_factor()
    errors = region.errors_named
    room = 1 - max(factor, 0.0)
    if room < NO_ROOM:
        if qualifier == "at least":
            return f"No parameters were found that would fit narrower limits on {errors}."
        return f"With any narrower limits on {errors} the rows would conflict."
    if factor < NO_ROOM:
        return f"The rows would not conflict however narrow the limits on {errors} were, so they do not check them."
    amount = " ".join(filter(None, [qualifier, f"{float(f'{100 * room:.2g}'):g} %"]))
    return f"The limits on {errors} could be {amount} narrower before the rows conflict."


def _growth(region: ParameterSet, wider: ParameterSet) -> str:
    before = region.widths()
    after = wider.widths()
    opening = f"If they were {100 * WIDENING:g} % wider, the guaranteed box would be"
    ratios = np.divide(after, before, out=np.ones(len(before)), where=(before > 0) & np.isfinite(before))
    ratio = max(float(ratios.max()), 1.0)
    if ratio > FROM_NOTHING:
        return f"{opening} up to {digits.at_least(float(after.max()), 2)} wide, where now it has next to no width."
    return f"{opening} up to {digits.at_least(ratio * (1 - NO_ROOM), 3)} times as wide."
