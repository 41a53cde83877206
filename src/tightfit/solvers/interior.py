"""A point deep inside a set of strips, or the rows that show that there is none."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints, row_lengths
from tightfit.solvers.frames import Frame, column_sizes
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import Offsets, Strips

#: A set no thicker than this many times its rounding is flat.
FLAT = 4


@dataclass(frozen=True)
class Deepest:
    """The point that stays `depth` margins inside every row; `duals` on the `support` rows prove it."""

    point: Floats
    depth: float
    support: Ints
    duals: Floats


def deepest(rows: Floats, low: Floats, high: Floats, margins: Floats) -> Deepest | None:
    """Maximise depth in low + depth · margins <= rows @ u <= high − depth · margins.

    None if the rows that have no margin conflict.
    """
    n = rows.shape[1]
    movable = margins > 0
    unit = float(np.mean(row_lengths(rows)[movable] / margins[movable])) or 1.0
    upper, lower = np.flatnonzero(high < np.inf), np.flatnonzero(low > -np.inf)
    source = np.concatenate([upper, lower])
    lifted = np.empty((len(source), n + 1))
    lifted[:, :n], lifted[:, n] = rows[source], unit * margins[source]
    lifted[len(upper) :, :n] *= -1
    limits = np.concatenate([high[upper], -low[lower]])
    best = Slabs.of(lifted, np.full(len(source), -np.inf), limits).maximise(np.eye(1, n + 1, n))
    if not best.solved[0]:
        return None
    bases, duals = best.bases[0], best.duals[0]
    shares = duals * row_lengths(lifted[bases])
    used = shares > 1e-11 * shares.max()
    depth = unit * float(duals[used] @ limits[bases[used]])
    return Deepest(best.vertices[0, :n], depth, source[bases[used]], unit * duals[used])


def natural_widths(strips: Strips) -> Floats:
    """Each strip's half-width; for a half-space or an equality, the width that the other rows suggest."""
    with np.errstate(all="ignore"):
        widths = strips.high / 2 - strips.low / 2
        proper = (widths > 0) & (widths < np.inf)
        if proper.all():
            return widths
        sizes = np.abs(strips.rows)
        steps = (widths[proper, None] / sizes[proper]).min(axis=0, initial=np.inf)
        level = np.abs(strips.y - np.where(np.isfinite(strips.low), strips.low, strips.high))
        fallback = (level[np.isfinite(level)].max(initial=0.0) or 1.0) / column_sizes(strips.rows)
        guess = sizes @ np.where(np.isfinite(steps), steps, fallback)
        return np.where(proper, widths, np.where(guess > 0, guess, 1.0))


def rough_fit(strips: Strips, widths: Floats, frame: Frame, rows: Floats) -> Floats:
    """Least squares on the middle of each strip, or on a half-space's only side."""
    low = np.where(np.isfinite(strips.low), strips.low, strips.high)
    high = np.where(np.isfinite(strips.high), strips.high, low)
    return frame.vectors(((strips.y - (low / 2 + high / 2)) / widths / widths) @ rows)


@dataclass(frozen=True)
class Interior:
    """Strips as seen from a point in them. `support` is empty unless there is no such point."""

    offsets: Offsets
    flat: bool = False
    support: Ints | None = None


def find_interior(strips: Strips, widths: Floats, frame: Frame, rows: Floats) -> Interior:
    """Move to the deepest point, again and again until rounding no longer decides the matter.

    `frame` whitens the strips' rows over their `widths`, and `rows` are those rows in it.
    """
    offsets = strips.around(rough_fit(strips, widths, frame, rows))
    for attempt in range(4):
        best = deepest(rows, offsets.low, offsets.high, widths)
        if best is None:
            break
        step = frame.vectors(best.point)
        # What the frame's own rounding can do to the depth over such a step.
        doubt = 4 * EPS * strips.size * float(best.duals @ (np.abs(strips.rows[best.support]) @ np.abs(step)))
        offsets = strips.around(offsets.origin + step)
        if (offsets.slack > FLAT * offsets.rounding).all():
            return Interior(offsets)
        rounding = float(best.duals @ offsets.rounding[best.support])
        if best.depth < -doubt - (0 if attempt else 1e3 * (doubt + rounding)):
            return Interior(offsets, support=best.support)
        if attempt and (offsets.slack >= 0).all():
            break
    low, high = np.minimum(offsets.low, 0.0), np.maximum(offsets.high, 0.0)
    return Interior(Offsets(offsets.origin, low, high, offsets.rounding), flat=True)


def analytic_center(slabs: Slabs) -> Floats:
    """Roughly the point that maximises the product of the slacks, from an origin strictly inside."""
    point = np.zeros(slabs.rows.shape[1])
    above, below = slabs.high.copy(), -slabs.low
    for _ in range(60):
        push, pull = 1 / above, 1 / below
        weights = np.sqrt(push * push + pull * pull)
        near = np.flatnonzero(weights > 0.02 * np.partition(weights, -len(point))[-len(point)])
        frame = Frame.whitening(slabs.rows[near] * weights[near, None])
        if not frame.conditioning > 1e-15:
            break
        newton = frame.rows(((pull - push) @ slabs.rows)[None])[0]
        if newton @ newton < 0.5:
            break
        direction = frame.vectors(newton)
        change = slabs.rows @ direction
        rates = np.concatenate([change * push, -change * pull])
        step, short, long = 0.0, 0.0, 0.9 / rates.max()
        for _ in range(5):
            step = (short + long) / 2
            short, long = (step, long) if (rates / (1 - step * rates)).sum() < 0 else (short, step)
        point += step * direction
        above -= step * change
        below += step * change
    return point
