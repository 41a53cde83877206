"""Boxes that cover all the parameters for which a tape's values lie within limits.

This is interval branch and prune; see Jaulin, Kieffer, Didrit and Walter, Applied Interval Analysis (2001).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._kernels.pruning import contract, ranges
from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import in_parallel, slices
from tightfit.solvers.outcomes import EmptySet

#: The search ends once each face is within this share of the width from a point that fits.
TOLERANCE = 0.002
#: The most numbers in the boxes that are kept.
MOST_NUMBERS = 2**22
#: A side that is under this share of its ends cannot be halved to any purpose.
RESOLUTION = 1e-13
#: A box on which the model jumps may never be pruned, so it is not split below this share of the hull.
SMALLEST_AT_JUMP = 1e-5
_TINY = 1e-300
#: A round splits the boxes that stick out the most: at least so many, or this share of them all.
FEWEST_SPLIT = 64
SHARE_SPLIT = 0.25
#: In choosing the side to halve, its width counts this much beside its effect on the model.
WIDTH_WEIGHT = 0.3

# Work is counted in seconds on a typical processor, and not timed, so that results repeat.
BOX_SECONDS = 2e-6
OPERATION_SECONDS = 1.2e-8
PROGRAMME_SECONDS = 5e-9  # for each row, times the cube of the number of parameters
TAPE_SECONDS = 4e-5  # for a box that has a tape of its own, beside the operations
ROUND_SECONDS = 3e-4
KEEPING_SECONDS = 1e-7  # for each number in the boxes, in each round
TASK_SECONDS = 0.01  # of the work that a thread takes at a time

# Refining makes the boxes follow the set: each nearly linear, and small beside the hull.
REFINED_BOXES = 4000
REFINING_SPLITS = 12_000
REFINING_SHARE = 0.05  # of the budget, for making tapes, which every later question has to do again
REFINED_GAP = 0.01
REFINED_WIDTH = 1 / 16


class LocalTapes(Protocol):
    """A model, such as the solution of differential equations, whose tape has other columns on each box."""

    @property
    def blank(self) -> Tape:
        """A tape that holds everywhere."""

    def on(self, box: Floats, limits: Floats, outliers: int) -> tuple[Tape, int]:
        """A tape that holds on a box, and the operations that it took to make.

        The rows after more than `outliers` have broken the `limits` may stay blank. Limits with no columns are none.
        """

    def values(self, points: Floats) -> Floats:
        """The model's rows (across) at each point (down)."""


def _blank(tape: Tape | LocalTapes) -> Tape:
    return tape if isinstance(tape, Tape) else tape.blank


@dataclass(frozen=True)
class Paving:
    """The set where limits[0] <= tape <= limits[1] in all but `outliers` rows. It lies within the boxes.

    Attributes:
        bounds: the box that the search began with.
        budget: about the seconds that one search may take.
        boxes: the lower and the upper corner of each.
        gaps, scores: for each box, as `contract` gives them.
        found: points that fit, by the side and the parameter in which they reach farthest; NaN until there are any.
        making: the seconds that the tape of each of the latest boxes took to make.
    """

    tape: Tape | LocalTapes
    limits: Floats
    outliers: int
    bounds: Floats
    budget: float
    boxes: Floats
    gaps: Floats
    scores: Floats
    found: Floats
    making: float = 0.0

    @classmethod
    def searched(cls, tape: Tape | LocalTapes, limits: Floats, outliers: int, bounds: Floats, budget: float) -> Self:
        """Split the boxes that stick out the most, until none does or the budget ends. Raises EmptySet."""
        size = bounds.shape[1]
        no_boxes = (np.empty((0, 2, size)), np.empty(0), np.empty((0, size)))
        paving = cls(tape, limits, outliers, bounds, budget, *no_boxes, np.full((2, size, size), np.nan))
        paving = paving.with_boxes(np.empty(0, bool), bounds[None].copy())
        left = budget
        with progress.task("Pruning boxes", budget) as advance:
            while left > 0 and paving.boxes.size < MOST_NUMBERS:
                chosen = paving.outermost(int(left / paving.cost / 2) + 1)
                if not chosen.any():
                    break
                spent = ROUND_SECONDS + KEEPING_SECONDS * paving.boxes.size
                paving = paving.split(chosen)
                spent += 2 * int(chosen.sum()) * paving.cost
                left -= spent
                advance(spent)
        return paving

    @cached_property
    def hull(self) -> Floats:
        """The guaranteed lower and upper limits."""
        return np.array([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

    @property
    def points_that_fit(self) -> Floats:
        """Those that the search came across, in rows. There may be none."""
        points = self.found.reshape(-1, self.bounds.shape[1])
        return points[~np.isnan(points).any(axis=1)]

    def middles(self, count: int) -> Floats:
        """The centres of up to `count` of the boxes, whatever their sizes."""
        return self.boxes[:: -(-len(self.boxes) // count)].mean(axis=1).clip(*self.bounds)

    @property
    def cost(self) -> float:
        """The seconds for one box."""
        programmes = PROGRAMME_SECONDS * self.bounds.shape[1] ** 3 * (1 + self.outliers)
        tape = _blank(self.tape)
        return BOX_SECONDS + len(tape.columns) * (OPERATION_SECONDS * len(tape.code) + programmes) + self.making

    @cached_property
    def shares(self) -> Floats:
        """Each side of each box over that of the hull; 0 for one that is not to be halved."""
        widths = self.boxes[:, 1] - self.boxes[:, 0]
        shares = widths / (self.hull[1] - self.hull[0] + _TINY)
        shares[widths <= RESOLUTION * np.abs(self.boxes).max(axis=1) + 1e10 * _TINY] = 0.0
        shares[np.isinf(self.gaps) & (shares.max(axis=1) < SMALLEST_AT_JUMP)] = 0.0
        return shares

    def outermost(self, affordable: int) -> Bools:
        """The boxes to split next."""
        lower, upper = self.hull
        width = np.maximum(upper - lower, RESOLUTION * np.maximum(-lower, upper) + _TINY)
        reached = self.found.diagonal(axis1=1, axis2=2)
        known = np.where(np.isnan(reached), (lower + upper) / 2, reached)
        beyond = (np.maximum(known[0] - self.boxes[:, 0], self.boxes[:, 1] - known[1]) / width).max(axis=1)
        beyond[~self.shares.any(axis=1)] = 0.0
        chosen = beyond > (0.0 if np.isnan(reached).any() else TOLERANCE)
        most = max(FEWEST_SPLIT, min(int(SHARE_SPLIT * len(beyond)), affordable))
        if chosen.sum() > most:
            chosen[np.argpartition(-beyond, most)[most:]] = False
        return chosen

    def split(self, chosen: Bools) -> Self:
        """Halve each chosen box across the parameter that moves the model most, if every row has a derivative."""
        boxes = self.boxes[chosen]
        shares = self.shares[chosen]
        effects = _normalised(self.scores[chosen]) * np.isfinite(self.gaps[chosen, None])
        axis = ((effects + WIDTH_WEIGHT * _normalised(shares)) * (shares > 0)).argmax(axis=1)
        each = np.arange(len(boxes))
        halves = np.stack([boxes, boxes])
        lower, upper = boxes[each, :, axis].T
        # A pole is most often at 0, and no box that straddles one can be pruned.
        at_zero = np.isinf(self.gaps[chosen]) & (lower < 0) & (upper > 0)
        halves[0, each, 1, axis] = halves[1, each, 0, axis] = np.where(at_zero, 0.0, (lower + upper) / 2)
        return self.with_boxes(~chosen, halves.reshape(-1, *boxes.shape[1:]))

    def with_boxes(self, kept: Bools, fresh: Floats) -> Self:
        """Some of the boxes, and others once they are contracted."""
        size = fresh.shape[2]
        gaps = np.empty(len(fresh))
        scores = np.empty((len(fresh), size))
        making = np.zeros(len(fresh))

        def shrink(part: slice) -> Floats:
            if not isinstance(self.tape, Tape):
                return self._contracted_singly(self.tape, fresh[part], scores[part], gaps[part], making[part])
            found = self.found.copy()
            contract(self.tape, self.limits, self.outliers, fresh[part], found, scores[part], gaps[part])
            return found

        parts = slices(len(fresh), 1 + int(TASK_SECONDS / self.cost))
        found = np.array(in_parallel(shrink, parts, seconds=len(fresh) * self.cost))
        alive = ~np.isnan(gaps)
        if not (alive.any() or kept.any()):
            raise EmptySet
        return replace(
            self,
            boxes=np.concatenate([self.boxes[kept], fresh[alive]]),
            gaps=np.concatenate([self.gaps[kept], gaps[alive]]),
            scores=np.concatenate([self.scores[kept], scores[alive]]),
            found=_farthest(found),
            making=float(making.mean()),
        )

    def _contracted_singly(
        self, tapes: LocalTapes, boxes: Floats, scores: Floats, gaps: Floats, making: Floats
    ) -> Floats:
        """As `contract`, with a tape for each box. Returns the points that fit."""
        found = np.repeat(self.found[None], len(boxes) + 1, axis=0)
        for k, box in enumerate(boxes):
            tape, operations = tapes.on(box, self.limits, self.outliers)
            making[k] = TAPE_SECONDS + OPERATION_SECONDS * operations
            one = slice(k, k + 1)
            contract(tape, self.limits, self.outliers, boxes[one], found[k], scores[one], gaps[one])
        # Such a tape is an interval even at a point, so the points that seemed to fit are checked.
        is_new = (found != self.found).any(axis=3) & ~np.isnan(found).any(axis=3)
        if is_new.any():
            points, places = np.unique(found[is_new], axis=0, return_inverse=True)
            values = tapes.values(points)
            misses = (~((self.limits[0] <= values) & (values <= self.limits[1]))).sum(axis=1)
            found[is_new] = np.where((misses <= self.outliers)[:, None], points, np.nan)[places.ravel()]
        return _farthest(found)

    @cached_property
    def refined(self) -> Self:
        """With the boxes inside the hull split too, so that they follow the set's shape."""
        paving = self
        left = min(self.budget / 4 / self.cost, REFINING_SPLITS)
        if self.making:
            left = min(left, REFINING_SHARE * self.budget / self.making)
        while len(paving.boxes) < REFINED_BOXES:
            widest = paving.shares.max(axis=1)
            chosen = ((paving.gaps > REFINED_GAP) | (widest > REFINED_WIDTH)) & (widest > 0)
            if not 0 < 2 * chosen.sum() <= left:
                break
            left -= 2 * chosen.sum()
            try:
                paving = paving.split(chosen)
            except EmptySet:  # the boxes so far are valid too
                break
        return paving

    def ranges(self, other: Tape | LocalTapes) -> Floats:
        """Guaranteed lower and upper limits on each row of another tape."""
        count = len(_blank(other).columns)
        # In random order, the limits so far soon spare most of the programmes.
        boxes = np.random.default_rng(0).permutation(self.refined.boxes)
        cost = self.cost + count * OPERATION_SECONDS * (len(_blank(other).code) + 8)
        result = np.array([np.full(count, np.inf), np.full(count, -np.inf)])

        def widen(part: slice) -> Floats:
            own = result.copy()
            is_global = isinstance(self.tape, Tape) and isinstance(other, Tape)
            for some in [boxes[part]] if is_global else boxes[part, None]:
                tape = tape_on(self.tape, some[0], self.limits, self.outliers)
                ranges(tape, self.limits, self.outliers, some, tape_on(other, some[0], np.empty((2, 0)), 0), own)
            return own

        parts = slices(len(boxes), 1 + int(2 * TASK_SECONDS / cost))
        with progress.task("Bounding the model", len(parts)) as advance:
            for some in slices(len(parts), 4):
                found = np.array(in_parallel(widen, parts[some], seconds=len(boxes) * cost))
                result[:] = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
                advance(len(found))
        everything = np.array([[-np.inf], [np.inf]])
        return np.where(result[0] <= result[1], np.nextafter(result, everything), everything)

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Points that are uniform on the boxes. A parameter that its bounds fix takes no part in their volume."""
        lower = self.boxes[:, 0]
        widths = self.boxes[:, 1] - lower
        log_volumes = np.log(widths[:, self.bounds[1] > self.bounds[0]] + _TINY).sum(axis=1)
        edges = np.cumsum(np.exp(log_volumes - log_volumes.max()))
        chosen = np.searchsorted(edges, rng.random(count) * edges[-1])
        return lower[chosen] + widths[chosen] * rng.random((count, widths.shape[1]))


def tape_on(tape: Tape | LocalTapes, box: Floats, limits: Floats, outliers: int) -> Tape:
    """One that holds on a box."""
    return tape if isinstance(tape, Tape) else tape.on(box, limits, outliers)[0]


def _farthest(found: Floats) -> Floats:
    """From several arrays like `Paving.found`, the point that reaches farthest on each side."""
    outward = found.diagonal(axis1=2, axis2=3) * [[-1], [1]]
    farthest = np.nan_to_num(outward, nan=-np.inf).argmax(axis=0)
    return found[farthest, np.arange(2)[:, None], np.arange(found.shape[2])]


def _normalised(rows: Floats) -> Floats:
    return rows / (rows.sum(axis=1, keepdims=True) + _TINY)
