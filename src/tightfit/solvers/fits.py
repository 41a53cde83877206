"""Point fits: least squares, and the smallest largest residual."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tightfit._utils.arrays import Floats, Ints
from tightfit.solvers.frames import LAPACK_BLOCK, Frame, column_sizes
from tightfit.solvers.interior import deepest, natural_widths, rough_fit
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import nearly_unbounded, null_space
from tightfit.solvers.strips import Strips, accurate_residuals

# Reciprocals of the condition number.
_NEEDS_REFINEMENT = 1e-5  # the error grows as its square, and would pass the sixth digit
_MAY_BE_DEPENDENT = 1e-12
_NO_DIGITS_LEFT = 1e-16
_REFINEMENTS = 3


def require_independent(rows: Floats) -> None:
    """Raise UnboundedSet if the columns are dependent."""
    _, directions = null_space(rows)
    if len(directions):
        raise UnboundedSet(directions)


def least_squares(rows: Floats, y: Floats) -> tuple[Floats, Frame]:
    """Minimise ‖y − rows @ x‖, by pivoted QR with iterative refinement (Björck, 1996).

    Returns:
        The best x, and the frame in which that norm is round.

    Raises:
        UnboundedSet: the columns are dependent, or nearly so.

    >>> import numpy as np
    >>> from tightfit.solvers.fits import least_squares
    >>> least_squares(np.ones((2, 1)), np.array([1.0, 3.0]))[0].tolist()
    [2.0]
    """
    rows, y = np.asarray_chkfinite(rows), np.asarray_chkfinite(y)
    count, size = rows.shape
    if count < size:
        require_independent(rows)
    scale = 2.0 ** np.round(np.log2(column_sizes(rows)))  # powers of two divide exactly
    packed, order, reflectors, *_ = lapack.dgeqp3(rows / scale, lwork=2 * size + (size + 1) * LAPACK_BLOCK)
    rotated, *_ = lapack.dormqr("L", "T", packed, reflectors, y[:, None], LAPACK_BLOCK)
    frame = Frame(np.asfortranarray(np.triu(packed[:size])), order - 1, scale)
    conditioning = frame.conditioning
    if conditioning < _MAY_BE_DEPENDENT:
        require_independent(rows)
    if conditioning < _NO_DIGITS_LEFT:
        raise nearly_unbounded(rows)

    x = frame.vectors(rotated[:size, 0])
    residuals, _ = accurate_residuals(rows, y, x)
    x += frame.vectors(residuals @ frame.rows(rows))
    if conditioning < _NEEDS_REFINEMENT:
        for _ in range(_REFINEMENTS):
            # Large residuals leak into x unless their products with the columns are exact too.
            residuals, _ = accurate_residuals(rows, y, x)
            gradient, _ = accurate_residuals(rows.T, np.zeros(size), residuals)
            x -= frame.vectors(frame.rows(gradient[None])[0])
    return x, frame


@dataclass(frozen=True)
class MinimaxFit:
    """The least `growth` of the strips for which they meet, a point where they do, and the rows that decide."""

    growth: float
    point: Floats
    support: Ints


def minimax_fit(strips: Strips, margins: Floats) -> MinimaxFit | None:
    """Move both sides of each strip out by growth · margins, for the least growth. It may be negative.

    Returns:
        The fit, or None if the rows that have no margin conflict.

    >>> import numpy as np
    >>> from tightfit.solvers.fits import minimax_fit
    >>> from tightfit.solvers.strips import Strips
    >>> readings = Strips(np.ones((2, 1)), np.array([1.0, 5.0]), np.zeros(2), np.zeros(2))
    >>> round(minimax_fit(readings, np.ones(2)).growth, 9)
    2.0
    """
    limited = np.flatnonzero(strips.limited)
    strips = strips[limited]
    margins = margins[limited]
    if not margins.any():
        return None
    point = np.zeros(strips.size)
    columns, _ = null_space(strips.rows)
    if not len(columns):
        needed = _growth_to_hold_zero(strips, margins)
        return MinimaxFit(float(needed.max()), point, limited[[needed.argmax()]])

    found = _minimax_of_independent(strips.with_rows(strips.rows[:, columns]), margins)
    if found is None:
        return None
    point[columns] = found.point
    return MinimaxFit(found.growth, point, np.unique(limited[found.support]))


def _growth_to_hold_zero(strips: Strips, margins: Floats) -> Floats:
    """The growth that each strip needs if its row is zero."""
    excess = np.maximum(strips.low - strips.y, strips.y - strips.high)
    without_margin = np.where(excess > 0, np.inf, -np.inf)
    return np.divide(excess, margins, out=without_margin, where=margins > 0)


def _minimax_of_independent(strips: Strips, margins: Floats) -> MinimaxFit | None:
    """`minimax_fit` for independent columns. A second programme, from the first one's answer, refines it."""
    widths = natural_widths(Strips(strips.rows, strips.y, strips.low - margins, strips.high + margins))
    frame = Frame.whitening(strips.rows / widths[:, None])
    rows = frame.rows(strips.rows)
    point = rough_fit(strips, widths, frame, rows)
    for _ in range(2):
        offsets = strips.around(point)
        best = deepest(rows, offsets.low, offsets.high, margins)
        if best is None:
            return None
        point = point + frame.vectors(best.point)
        # The widening for rounding is taken back twice over, so that the strips do meet after this growth.
        growth = -best.depth + 2 * float(best.duals @ offsets.rounding[best.support])
        found = MinimaxFit(growth, point, best.support)
    return found
