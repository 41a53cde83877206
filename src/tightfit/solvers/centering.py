"""The analytic centre, by Newton's method on the logarithmic barrier (Boyd and Vandenberghe, 2004, section 8.5).

The barrier's Hessian there gives a frame in which the set is round, whichever rows happen to be its facets.
"""

import numpy as np

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.solvers.frames import SINGULAR, Frame

_MOST_STEPS = 60
_NEAR_ENOUGH = 0.5  # the squared Newton decrement; under 1 the Hessian is within a small factor of the centre's
_LEAST_WEIGHT = 0.02  # of the rows that decide. A lighter row adds under 0.04 % as much to the Hessian.
_SHARE_OF_WAY = 0.9  # to the boundary, that a step may go
_BISECTIONS = 5


def analytic_center(rows: Floats, low: Floats, high: Floats) -> Floats:
    """Roughly the point that maximises the product of the slacks of low <= rows @ u <= high, from inside.

    >>> import numpy as np
    >>> from tightfit.solvers.centering import analytic_center
    >>> analytic_center(np.ones((1, 1)), np.array([-0.01]), np.array([1.99])).round().tolist()
    [1.0]
    """
    size = rows.shape[1]
    lengths = row_lengths(rows)
    point = np.zeros(size)
    upper_slack = high.copy()
    lower_slack = -low
    for _ in range(_MOST_STEPS):
        from_above = 1 / upper_slack
        from_below = 1 / lower_slack
        weights = np.sqrt(from_above * from_above + from_below * from_below)
        nearness = weights * lengths
        near = np.flatnonzero(nearness > _LEAST_WEIGHT * np.partition(nearness, -size)[-size])
        frame = Frame.whitening(rows[near] * weights[near, None])
        if not frame.conditioning > SINGULAR:
            break
        gradient = (from_below - from_above) @ rows
        newton = frame.rows(gradient[None])[0]
        if newton @ newton < _NEAR_ENOUGH:
            break

        direction = frame.vectors(newton)
        change = rows @ direction
        step = _step_length(np.concatenate([change * from_above, -change * from_below]))
        point += step * direction
        upper_slack -= step * change
        lower_slack += step * change
    return point


def _step_length(rates: Floats) -> float:
    """Roughly the step that maximises Σ log(1 − step · rates)."""
    too_short = 0.0
    too_long = _SHARE_OF_WAY / rates.max()
    for _ in range(_BISECTIONS):
        step = (too_short + too_long) / 2
        if (rates / (1 - step * rates)).sum() < 0:
            too_short = step
        else:
            too_long = step
    return step
