"""Point fits: least squares, and the smallest largest residual."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_multiply, solve_triangular

from tightfit._utils.arrays import Floats, Ints
from tightfit.solvers.frames import Frame, column_sizes
from tightfit.solvers.interior import deepest, natural_widths, rough_fit
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import null_space
from tightfit.solvers.strips import Strips, accurate_residuals


def require_independent(rows: Floats) -> None:
    """Raise UnboundedSet if the columns are dependent."""
    directions = null_space(rows)[1]
    if len(directions):
        raise UnboundedSet(directions)


def least_squares(rows: Floats, y: Floats) -> tuple[Floats, Frame]:
    """The x that minimises ‖y − rows @ x‖, and the frame in which that norm is round."""
    scale = 2.0 ** np.round(np.log2(column_sizes(rows)))
    scaled = rows / scale
    if len(rows) < len(scale):
        require_independent(rows)
    rotated, triangle, order = qr_multiply(scaled, y, mode="right", pivoting=True)
    frame = Frame(np.asfortranarray(triangle), order, scale)
    if frame.conditioning < 1e-12:
        require_independent(rows)
        if frame.conditioning < 1e-16:
            raise UnboundedSet(null_space(rows, exact=False)[1])
    x = np.empty(len(scale))
    x[order] = solve_triangular(triangle, rotated) / scale[order]
    x += frame.vectors(accurate_residuals(rows, y, x)[0] @ frame.rows(rows))
    for _ in range(3 if frame.conditioning < 1e-5 else 0):  # large residuals leak into x unless this sum is exact too
        slope = accurate_residuals(rows.T, np.zeros(len(x)), accurate_residuals(rows, y, x)[0])[0]
        x -= frame.vectors(frame.rows(slope[None])[0])
    return x, frame


@dataclass(frozen=True)
class Stretch:
    """The least `growth` of the strips for which they meet, a point where they do, and the rows that decide."""

    growth: float
    point: Floats
    support: Ints


def minimax_fit(strips: Strips, margins: Floats) -> Stretch | None:
    """Move both sides of each strip out by growth · margins, for the least growth. It may be negative.

    None if the rows that have no margin conflict.
    """
    limited = np.flatnonzero(np.isfinite(strips.low) | np.isfinite(strips.high))
    strips, margins = strips[limited], margins[limited]
    point, columns = np.zeros(strips.size), null_space(strips.rows)[0]
    strips = strips.with_rows(strips.rows[:, columns])
    if not margins.any():
        return None
    if not len(columns):
        excess = np.maximum(strips.low - strips.y, strips.y - strips.high)
        needed = np.divide(excess, margins, out=np.where(excess > 0, np.inf, -np.inf), where=margins > 0)
        return Stretch(float(needed.max()), point, limited[[needed.argmax()]])
    grown = Strips(strips.rows, strips.y, strips.low - margins, strips.high + margins)
    widths = natural_widths(grown)
    frame = Frame.whitening(strips.rows / widths[:, None])
    rows = frame.rows(strips.rows)
    origin = rough_fit(strips, widths, frame, rows)
    for _ in range(2):
        offsets = strips.around(origin)
        best = deepest(rows, offsets.low, offsets.high, margins)
        if best is None:
            return None
        origin = origin + frame.vectors(best.point)
    assert best is not None
    point[columns] = origin
    # The widening for rounding is taken back twice over, so that the strips do meet after this growth.
    growth = -best.depth + 2 * float(best.duals @ offsets.rounding[best.support])
    return Stretch(growth, point, np.unique(limited[best.support]))
