"""A bounded polytope in a frame where it is round, with limits that are proved."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.solvers.frames import Frame
from tightfit.solvers.interior import FLAT, analytic_center, deepest, find_interior, natural_widths
from tightfit.solvers.optima import Optima, box_goals
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.proof import Proof
from tightfit.solvers.recession import nearly_unbounded
from tightfit.solvers.strips import Strips

#: The share of a width that is taken as the half-width, where 2 % of room stands in for a proof.
ROOMY_HALF = 0.51

_NO_LIMIT = 1e100  # a half-width whose products with the rows stay finite
_GOALS_IN_BATCH = 1024  # bounds the memory of the bases
_DEPTH_TOLERANCE = 1e-10  # of the deepest point's length: ten times that of the simplex
_PARALLEL = 1e-9  # the sine of an angle between unit rows that is put down to rounding


@dataclass(frozen=True)
class Body:
    """A polytope with an interior, for x = origin + basis @ u.

    Attributes:
        origin: a point well inside.
        basis: one column for each dimension of the set.
        slabs: the set, on u.
        deciding: rows that enclose it by themselves, as far as is known.
        corners: some of its vertices.
    """

    origin: Floats
    basis: Floats
    slabs: Slabs
    deciding: Ints
    corners: Floats


@dataclass(frozen=True)
class _BoundingBox:
    """The programmes of the box, a proved bound on |x − origin|, and the upper limits of x and then of −x."""

    optima: Optima
    extent: Floats
    supports: Floats


class Region:
    """Strips whose intersection is bounded.

    Attributes:
        strips: as given.
        flat: whether the set is no thicker than rounding in some direction.
        offsets: the strips as seen from a point inside.
        frame: coordinates u, about that point, in which the set is round.
        slabs: the set, on u.

    Raises:
        EmptySet: the strips have no common point.

    >>> import numpy as np
    >>> from tightfit.sets.region import Region
    >>> from tightfit.solvers.strips import Strips
    >>> lower, upper = Region(Strips.between(np.array([[2.0]]), np.array([2.0]), np.array([6.0]))).box
    >>> lower.round(9).tolist(), upper.round(9).tolist()
    ([1.0], [3.0])
    """

    def __init__(self, strips: Strips) -> None:
        self.strips = strips
        widths = natural_widths(strips)
        self.frame = Frame.whitening(strips.rows / widths[:, None])
        if not self.frame.conditioning > 0:
            raise nearly_unbounded(strips.rows)
        rows = self.frame.rows(strips.rows)
        interior = find_interior(strips, widths, self.frame, rows)
        if interior.support is not None:
            raise EmptySet
        self.flat = interior.flat
        self.offsets = interior.offsets
        if not self.flat:
            self._make_round(rows)
            rows = self.frame.rows(strips.rows)
        self.slabs = Slabs.of(rows, self.offsets.low, self.offsets.high)

    def _make_round(self, rows: Floats) -> None:
        """Move to the analytic centre, and to the frame of Dikin's ellipsoid there. `rows` are in the present frame."""
        step = self.frame.vectors(analytic_center(rows, self.offsets.low, self.offsets.high))
        centered = self.strips.around(self.offsets.origin + step)
        if (centered.slack > 0).all():
            self.offsets = centered
        self.frame = Frame.whitening(self.strips.rows / self.offsets.slack[:, None])

    @cached_property
    def _box(self) -> _BoundingBox:
        goals = box_goals(self.strips.size)
        optima = self.slabs.maximise(self.frame.rows(goals))
        proof = Proof.of(self.strips.rows, self.offsets, goals, optima.bases, optima.duals)
        extent = proof.extent()
        if extent is None:
            raise nearly_unbounded(self.strips.rows)
        return _BoundingBox(optima, extent, proof.upper(extent))

    @property
    def box(self) -> tuple[Floats, Floats]:
        """Proved lower and upper limits of x. Raises UnboundedSet if rounding defeats the proof."""
        size = self.strips.size
        supports = self._box.supports
        return -supports[size:], supports[:size].copy()

    @property
    def deciding(self) -> Strips:
        """The strips that the box rests on."""
        return self.strips[self._box.optima.deciding]

    def support(self, goals: Floats, cut: Strips | None = None) -> Floats:
        """A proved upper limit on each goal @ x, over the set or over its part within `cut`."""
        rows = self.strips.rows
        offsets = self.offsets
        slabs = self.slabs
        likely = self._box.optima.deciding
        if cut is not None:
            cut_offsets = cut.around(offsets.origin)
            likely = np.concatenate([likely, len(rows) + np.arange(len(cut))])
            rows = np.concatenate([rows, cut.rows])
            offsets = offsets + cut_offsets
            slabs = slabs + Slabs.of(self.frame.rows(cut.rows), cut_offsets.low, cut_offsets.high)

        limits = np.empty(len(goals))
        for part in slices(len(goals), _GOALS_IN_BATCH):
            found = slabs.maximise(self.frame.rows(goals[part]), likely)
            limits[part] = Proof.of(rows, offsets, goals[part], found.bases, found.duals).upper(self._box.extent)
        return limits

    def parallelotope(self) -> tuple[Floats, Floats]:
        """A centre and axes (as rows) such that the set lies in centre + [−1, 1]ⁿ @ axes. Not proved."""
        size = self.strips.size
        optima = self.slabs.maximise(box_goals(size), self._box.optima.deciding)
        upper = optima.vertices[:size].diagonal()
        lower = optima.vertices[size:].diagonal()
        solved = optima.solved[:size] & optima.solved[size:]
        half_widths = np.where(solved, ROOMY_HALF * (upper - lower), _NO_LIMIT)
        center = self.offsets.origin + self.frame.vectors((upper + lower) / 2)
        return center, self.frame.vectors(np.diag(half_widths)).T

    def rows_near(self) -> Bools:
        """The rows that may cut the set: the others hold the whole of its box."""
        lower, upper = self.box
        middle = self.strips.rows @ ((lower + upper) / 2 - self.offsets.origin)
        reach = np.abs(self.strips.rows) @ (ROOMY_HALF * (upper - lower))
        return (middle + reach >= self.offsets.high) | (middle - reach <= self.offsets.low)

    @property
    def plain_body(self) -> Body:
        """A set that is not flat, without the hints that cost the programmes of its box."""
        size = self.strips.size
        basis = self.frame.vectors(np.eye(size))
        return Body(self.offsets.origin, basis, self.slabs, np.empty(0, int), np.empty((0, size)))

    @cached_property
    def body(self) -> Body:
        """The set within its own affine hull, which has fewer dimensions if the set is flat."""
        if self.flat:
            return _within_affine_hull(self.plain_body, self.offsets.rounding / self.slabs.lengths)
        optima = self._box.optima
        return replace(self.plain_body, deciding=optima.deciding, corners=optima.vertices[optima.solved])


def _within_affine_hull(flat: Body, rounding: Floats) -> Body:
    """Hold the rows that leave no room as equalities, until what remains has an interior (facial reduction)."""
    basis = flat.basis
    slabs = flat.slabs
    while basis.shape[1] and len(slabs):
        best = deepest(slabs.rows, slabs.low, slabs.high, np.ones(len(slabs)))
        if best is None:
            break
        moved = slabs.rows @ best.point
        low = slabs.low - moved
        high = slabs.high - moved
        needed = FLAT * float(best.duals @ rounding[best.support])
        needed += _DEPTH_TOLERANCE * float(np.linalg.norm(best.point))
        if np.minimum(high, -low).min() > needed:
            inner = Region(Strips.between(slabs.rows, low, high))
            if not inner.flat:
                origin = flat.origin + basis @ (best.point + inner.body.origin)
                return replace(inner.body, origin=origin, basis=basis @ inner.body.basis)

        _, singular_values, axes = np.linalg.svd(slabs.rows[best.support])
        free = axes[(singular_values > _PARALLEL).sum() :].T
        rows = slabs.rows @ free
        varying = np.linalg.norm(rows, axis=1) > _PARALLEL
        basis = basis @ free
        slabs = Slabs.of(rows[varying], slabs.low[varying], slabs.high[varying])
        rounding = rounding[varying] / slabs.lengths

    no_slabs = Slabs.below(np.empty((0, 0)), np.empty(0))
    return Body(flat.origin, basis[:, :0], no_slabs, np.empty(0, int), np.empty((0, 0)))
