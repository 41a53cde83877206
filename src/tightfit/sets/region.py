"""A bounded polytope in a frame where it is round, with limits that are proved."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.solvers.frames import Frame
from tightfit.solvers.interior import FLAT, analytic_center, deepest, find_interior, natural_widths
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.programmes import Optima, Slabs
from tightfit.solvers.proof import Proof
from tightfit.solvers.recession import null_space
from tightfit.solvers.strips import Offsets, Strips


@dataclass(frozen=True)
class Body:
    """A polytope with an interior, slabs on u for x = origin + basis @ u, where u = 0 is well inside.

    `walls` are rows that enclose it by themselves, as far as is known, and `corners` are some vertices.
    """

    origin: Floats
    basis: Floats
    slabs: Slabs
    walls: Ints
    corners: Floats


class Region:
    """Strips whose intersection is bounded. Raises EmptySet if it is empty."""

    def __init__(self, strips: Strips) -> None:
        self.strips = strips
        widths = natural_widths(strips)
        frame = Frame.whitening(strips.rows / widths[:, None])
        if not frame.conditioning > 0:
            raise UnboundedSet(null_space(strips.rows, exact=False)[1])
        rows = frame.rows(strips.rows)
        interior = find_interior(strips, widths, frame, rows)
        if interior.support is not None:
            raise EmptySet
        offsets, self.flat = interior.offsets, interior.flat
        if not self.flat:
            centered = strips.around(
                offsets.origin + frame.vectors(analytic_center(Slabs.of(rows, offsets.low, offsets.high)))
            )
            offsets = centered if (centered.slack > 0).all() else offsets
            frame = Frame.whitening(strips.rows / offsets.slack[:, None])
            rows = frame.rows(strips.rows)
        self.offsets, self.frame = offsets, frame
        self.slabs = Slabs.of(rows, offsets.low, offsets.high)

    @cached_property
    def _box(self) -> tuple[Optima, Floats, Floats]:
        """The programmes of the box, a bound on |x − origin|, and the upper limits of x and −x."""
        goals = np.concatenate([np.eye(self.strips.size), -np.eye(self.strips.size)])
        optima = self.slabs.maximise(self.frame.rows(goals))
        proof = Proof.of(self.strips.rows, self.offsets, goals, optima.bases, optima.duals)
        extent = proof.extent()
        if extent is None:
            raise UnboundedSet(null_space(self.strips.rows, exact=False)[1])
        return optima, extent, proof.upper(extent)

    @property
    def box(self) -> tuple[Floats, Floats]:
        """Proved lower and upper limits of x."""
        limits = self._box[2]
        return -limits[self.strips.size :], limits[: self.strips.size].copy()

    @property
    def deciding(self) -> Strips:
        """The strips that the box rests on."""
        return self.strips[self._box[0].deciding]

    def support(self, goals: Floats, cut: Strips | None = None) -> Floats:
        """A proved upper limit on each goal @ x, over the set or over its part within `cut`."""
        optima, extent, _ = self._box
        rows, offsets, slabs, likely = self.strips.rows, self.offsets, self.slabs, optima.deciding
        if cut is not None:
            more = cut.around(offsets.origin)
            likely = np.concatenate([likely, len(rows) + np.arange(len(cut))])
            rows, slabs = (
                (self.strips + cut).rows,
                slabs + Slabs.of(self.frame.rows(cut.rows), more.low, more.high),
            )
            sides = [np.concatenate([getattr(offsets, name), getattr(more, name)]) for name in _SIDES]
            offsets = Offsets(offsets.origin, *sides)
        limits = np.empty(len(goals))
        for part in slices(len(goals), 1024):
            found = slabs.maximise(self.frame.rows(goals[part]), likely)
            limits[part] = Proof.of(rows, offsets, goals[part], found.bases, found.duals).upper(extent)
        return limits

    def parallelotope(self) -> tuple[Floats, Floats]:
        """A centre and axes (as rows) such that the set lies in centre + [−1, 1]ⁿ @ axes. Not proved."""
        n = self.strips.size
        optima = self.slabs.maximise(np.concatenate([np.eye(n), -np.eye(n)]), self._box[0].deciding)
        upper, lower = optima.vertices[:n].diagonal(), optima.vertices[n:].diagonal()
        half = np.where(optima.solved[:n] & optima.solved[n:], 0.51 * (upper - lower), 1e100)
        return self.offsets.origin + self.frame.vectors((upper + lower) / 2), self.frame.vectors(np.diag(half)).T

    def rows_near(self) -> Bools:
        """The rows that may cut the set: the others hold the whole of its box."""
        lower, upper = self.box
        middle = self.strips.rows @ ((lower + upper) / 2 - self.offsets.origin)
        reach = np.abs(self.strips.rows) @ (0.51 * (upper - lower))
        return (middle + reach >= self.offsets.high) | (middle - reach <= self.offsets.low)

    @property
    def plain_body(self) -> Body:
        """A set that is not flat, without the hints that cost the programmes of its box."""
        n = self.strips.size
        return Body(self.offsets.origin, self.frame.vectors(np.eye(n)), self.slabs, np.empty(0, int), np.empty((0, n)))

    @cached_property
    def body(self) -> Body:
        """The set within its own affine hull, which has fewer dimensions if the set is flat."""
        plain = self.plain_body
        if self.flat:
            return _unflattened(plain.origin, plain.basis, self.slabs, self.offsets.rounding / self.slabs.lengths)
        optima = self._box[0]
        return replace(plain, walls=optima.deciding, corners=optima.vertices[optima.solved])


_SIDES = ("low", "high", "rounding")


def _unflattened(origin: Floats, basis: Floats, slabs: Slabs, rounding: Floats) -> Body:
    """Hold the rows that leave no room as equalities, until what remains has an interior."""
    while basis.shape[1] and len(slabs):
        best = deepest(slabs.rows, slabs.low, slabs.high, np.ones(len(slabs)))
        if best is None:
            break
        moved = slabs.rows @ best.point
        low, high = slabs.low - moved, slabs.high - moved
        room = FLAT * float(best.duals @ rounding[best.support]) + 1e-10 * float(np.linalg.norm(best.point))
        if np.minimum(high, -low).min() > room:
            inner = Region(Strips.between(slabs.rows, low, high))
            if not inner.flat:
                body = inner.body
                start = origin + basis @ (best.point + body.origin)
                return Body(start, basis @ body.basis, body.slabs, body.walls, body.corners)
        _, singular, axes = np.linalg.svd(slabs.rows[best.support])
        free = axes[(singular > 1e-9).sum() :].T
        rows = slabs.rows @ free
        left = np.linalg.norm(rows, axis=1) > 1e-9
        slabs = Slabs.of(rows[left], slabs.low[left], slabs.high[left])
        basis, rounding = basis @ free, rounding[left] / slabs.lengths
    nothing = Slabs(np.empty((0, 0)), np.empty(0), np.empty(0), np.empty(0))
    return Body(origin, basis[:, :0], nothing, np.empty(0, int), np.empty((0, 0)))
