"""A point deep inside a set of strips, or the rows that show that there is none, and the analytic centre."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints, row_lengths
from tightfit.solvers.frames import SINGULAR, Frame, column_sizes
from tightfit.solvers.programmes import Slabs, finite_sides
from tightfit.solvers.strips import Offsets, Strips

#: A set no thicker than this many times its rounding is flat.
FLAT = 4

_NEGLIGIBLE_SHARE = 1e-11  # of the largest multiplier: the simplex's own tolerance
_NO_WIDTH = 1e-30  # of its reading: such a strip is an equality to within rounding, and its weight could overflow
_TIGHTEST_PER_PARAMETER = 20  # least squares is far from the deepest point, so more rows than the facets are needed
_NUMBERS_WORTH_SIFTING = 20_000
_MOST_REFINEMENTS = 4  # each gains about as many digits as the frame keeps
_FIRST_CONFLICT_MARGIN = 1e3  # times the rounding; a smaller conflict must be seen again from nearer by

_MOST_NEWTON_STEPS = 60
_NEAR_ENOUGH = 0.5  # the squared Newton decrement; under 1 the Hessian is within a small factor of the centre's
_LEAST_WEIGHT = 0.02  # of the rows that decide. A lighter row adds under 0.04 % as much to the Hessian.
_SHARE_OF_WAY = 0.9  # to the boundary, that a step may go
_BISECTIONS = 5


@dataclass(frozen=True)
class DeepestPoint:
    """The point that stays `depth` margins inside every row; `duals` on the `support` rows prove it."""

    point: Floats
    depth: float
    support: Ints
    duals: Floats


def deepest(rows: Floats, low: Floats, high: Floats, margins: Floats) -> DeepestPoint | None:
    """Maximise depth in low + depth · margins <= rows @ u <= high − depth · margins.

    Returns:
        The best point, whose depth is negative if the rows conflict. None if those that have no margin do.

    >>> import numpy as np
    >>> from tightfit.solvers.interior import deepest
    >>> best = deepest(np.ones((2, 1)), np.array([0.0, 1.0]), np.array([3.0, 5.0]), np.ones(2))
    >>> best.point.round(9).tolist(), round(best.depth, 9)
    ([2.0], 1.0)
    """
    count, size = rows.shape
    wanted = _TIGHTEST_PER_PARAMETER * (size + 1)
    if rows.size > _NUMBERS_WORTH_SIFTING and count > 2 * wanted and margins.all():
        # The tightest rows usually decide. Their answer stands if it is no less deep in the others.
        tightest = np.sort(np.argpartition(np.minimum(high, -low) / margins, wanted)[:wanted])
        best = _deepest_in_all(rows[tightest], low[tightest], high[tightest], margins[tightest])
        if best is not None:
            values = rows @ best.point
            depths = np.minimum(high - values, values - low) / margins
            if np.delete(depths, tightest).min() >= best.depth:
                return replace(best, support=tightest[best.support])
    return _deepest_in_all(rows, low, high, margins)


def _deepest_in_all(rows: Floats, low: Floats, high: Floats, margins: Floats) -> DeepestPoint | None:
    size = rows.shape[1]
    movable = margins > 0
    unit = float(np.mean(row_lengths(rows)[movable] / margins[movable])) or 1.0  # makes depth one more round axis
    normals, limits, source = finite_sides(rows, low, high)
    lifted = np.column_stack([normals, unit * margins[source]])
    best = Slabs.of(lifted, np.full(len(limits), -np.inf), limits).maximise(np.eye(1, size + 1, size))
    if not best.solved[0]:
        return None

    shares = best.duals[0] * row_lengths(lifted[best.bases[0]])
    used = shares > _NEGLIGIBLE_SHARE * shares.max()
    basis = best.bases[0, used]
    duals = best.duals[0, used]
    depth = unit * float(duals @ limits[basis])
    return DeepestPoint(best.vertices[0, :size], depth, source[basis], unit * duals)


def natural_widths(strips: Strips) -> Floats:
    """Each strip's half-width; for a half-space or an equality, the width that the other rows suggest."""
    with np.errstate(all="ignore"):
        widths = strips.high / 2 - strips.low / 2
        proper = (widths > _NO_WIDTH * np.abs(strips.y)) & (widths < np.inf)
        if proper.all():
            return widths
        # How far each parameter can move alone, or else how far it must move to matter to the limits.
        sizes = np.abs(strips.rows)
        steps = (widths[proper, None] / sizes[proper]).min(axis=0, initial=np.inf)
        levels = np.abs(strips.y - np.where(np.isfinite(strips.low), strips.low, strips.high))
        largest_level = levels[np.isfinite(levels)].max(initial=0.0) or 1.0
        steps = np.where(np.isfinite(steps), steps, largest_level / column_sizes(strips.rows))
        guesses = sizes @ steps
        guesses = np.where(guesses > 0, guesses, 1.0)
        return np.where(proper, widths, guesses)


def rough_fit(strips: Strips, widths: Floats, frame: Frame, rows: Floats) -> Floats:
    """Least squares on the middle of each strip, or on a half-space's only side. See `find_interior`."""
    low = np.where(np.isfinite(strips.low), strips.low, strips.high)
    high = np.where(np.isfinite(strips.high), strips.high, low)
    middles = strips.y - (low / 2 + high / 2)
    return frame.vectors((middles / widths / widths) @ rows)


@dataclass(frozen=True)
class Interior:
    """The outcome of a search for a point in some strips.

    Attributes:
        offsets: the strips as seen from the best point.
        flat: whether the set is no thicker than rounding.
        support: rows that conflict, or None if the point is in the set.
    """

    offsets: Offsets
    flat: bool = False
    support: Ints | None = None


def find_interior(strips: Strips, widths: Floats, frame: Frame, rows: Floats) -> Interior:
    """Move to the deepest point, again and again until rounding no longer decides the matter.

    Args:
        strips: the set.
        widths: their natural widths.
        frame: one that whitens the strips' rows over their widths.
        rows: the strips' rows in that frame.
    """
    offsets = strips.around(rough_fit(strips, widths, frame, rows))
    for attempt in range(_MOST_REFINEMENTS):
        best = deepest(rows, offsets.low, offsets.high, widths)
        if best is None:
            break
        step = frame.vectors(best.point)
        offsets = strips.around(offsets.origin + step)
        if (offsets.slack > FLAT * offsets.rounding).all():
            return Interior(offsets)

        # What the frame's own rounding can do to the depth over such a step.
        step_sizes = np.abs(strips.rows[best.support]) @ np.abs(step)
        error_bound = 4 * EPS * strips.size * float(best.duals @ step_sizes)
        if attempt == 0:
            error_bound += _FIRST_CONFLICT_MARGIN * (error_bound + float(best.duals @ offsets.rounding[best.support]))
        if best.depth < -error_bound:
            return Interior(offsets, support=best.support)
        if attempt > 0 and (offsets.slack >= 0).all():
            break

    widened = Offsets(offsets.origin, np.minimum(offsets.low, 0.0), np.maximum(offsets.high, 0.0), offsets.rounding)
    return Interior(widened, flat=True)


def analytic_center(rows: Floats, low: Floats, high: Floats) -> Floats:
    """Roughly the point that maximises the product of the slacks of low <= rows @ u <= high, from inside.

    This is Newton's method on the logarithmic barrier (Boyd and Vandenberghe, 2004, section 8.5). The barrier's Hessian
    there gives a frame in which the set is round, whichever rows happen to be its facets.

    >>> import numpy as np
    >>> from tightfit.solvers.interior import analytic_center
    >>> analytic_center(np.ones((1, 1)), np.array([-0.01]), np.array([1.99])).round().tolist()
    [1.0]
    """
    size = rows.shape[1]
    lengths = row_lengths(rows)
    point = np.zeros(size)
    upper_slack = high.copy()
    lower_slack = -low
    for _ in range(_MOST_NEWTON_STEPS):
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
