"""Boxes that cover all the parameters for which a tape's values lie within limits: interval branch and prune."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._kernels.pruning import contract, ranges
from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import in_parallel, slices
from tightfit.solvers.outcomes import EmptySet

#: The search ends once each face is within this share of the width from a point that fits.
TOLERANCE = 0.002
_MOST_BOXES = 2**22  # numbers in the boxes that are kept


@dataclass(frozen=True)
class Paving:
    """The set where limits[0] <= tape <= limits[1] in all but `outliers` rows. It lies within the boxes.

    Attributes:
        boxes: lower and upper corners, with `gaps` and `scores` for each as `contract` gives them.
        found: points that fit, by side and parameter; NaN until there are any.
        budget: about the seconds that one search may take, counted in work so that results repeat.
    """

    tape: Tape
    limits: Floats
    outliers: int
    prior: Floats
    budget: float
    boxes: Floats
    gaps: Floats
    scores: Floats
    found: Floats

    @classmethod
    def searched(cls, tape: Tape, limits: Floats, outliers: int, prior: Floats, budget: float) -> Self:
        """Split the boxes that stick out the most, until none does or the budget ends. Raises EmptySet."""
        n = prior.shape[1]
        paving = cls(
            tape,
            limits,
            outliers,
            prior,
            budget,
            np.empty((0, 2, n)),
            np.empty(0),
            np.empty((0, n)),
            np.full((2, n, n), np.nan),
        )
        paving, left = paving._with(np.empty(0, bool), prior[None].copy()), budget / paving._cost
        with progress.task("Pruning boxes", left) as advance:
            while left > 0 and paving.boxes.size < _MOST_BOXES:
                (lower, upper), inner = paving.hull, paving.inner
                width = np.maximum(upper - lower, 1e-13 * np.maximum(-lower, upper) + 1e-300)
                known = np.where(np.isnan(inner), (lower + upper) / 2, inner)
                beyond = np.maximum(known[0] - paving.boxes[:, 0], paving.boxes[:, 1] - known[1]) / width
                beyond = np.where(paving._divisible, beyond.max(axis=1), 0.0)
                chosen = beyond > (TOLERANCE if not np.isnan(inner).any() else 0.0)
                if (most := max(64, min(len(beyond) // 4, int(left / 2) + 1))) < chosen.sum():
                    chosen &= np.isin(np.arange(len(beyond)), np.argpartition(-beyond, most)[:most])
                if not chosen.any():
                    break
                paving, left = paving._split(chosen), left - 2 * chosen.sum()
                advance(2 * chosen.sum())
        return paving

    @property
    def _cost(self) -> float:
        """The seconds for one box."""
        m, n = len(self.tape.columns), self.prior.shape[1]
        return 2e-6 + m * (1.2e-8 * len(self.tape.code) + 5e-9 * n**3 * (1 + self.outliers))

    @cached_property
    def hull(self) -> Floats:
        """The guaranteed lower and upper limits."""
        return np.array([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

    @property
    def inner(self) -> Floats:
        """Limits that the set is known to reach."""
        return self.found.diagonal(axis1=1, axis2=2)

    @property
    def _divisible(self) -> Bools:
        return np.asarray(
            (self.boxes[:, 1] - self.boxes[:, 0] > 1e-13 * np.abs(self.boxes).max(axis=1) + 1e-290).any(axis=1)
        )

    def _split(self, chosen: Bools) -> Self:
        boxes, scores, rows = self.boxes[chosen], self.scores[chosen], np.arange(chosen.sum())
        widths = (boxes[:, 1] - boxes[:, 0]) / (self.hull[1] - self.hull[0] + 1e-300)
        widths *= boxes[:, 1] - boxes[:, 0] > 1e-13 * np.abs(boxes).max(axis=1)
        # The parameter that moves the model the most, unless some reading has no derivative to judge by.
        merit = scores / (scores.sum(axis=1, keepdims=True) + 1e-300) * (self.gaps[chosen, None] < np.inf)
        axis = ((merit + 0.3 * widths / (widths.sum(axis=1, keepdims=True) + 1e-300)) * (widths > 0)).argmax(axis=1)
        halves = np.stack([boxes, boxes])
        halves[0, rows, 1, axis] = halves[1, rows, 0, axis] = boxes[rows, :, axis].mean(axis=1)
        return self._with(~chosen, halves.reshape(-1, *boxes.shape[1:]))

    def _with(self, kept: Bools, fresh: Floats) -> Self:
        """Some of the boxes, and others once they are contracted."""
        gaps, scores = np.empty(len(fresh)), np.empty((len(fresh), fresh.shape[2]))

        def shrink(part: slice) -> Floats:
            found = self.found.copy()
            contract(
                self.tape.code,
                self.tape.outputs,
                self.tape.columns,
                self.limits,
                self.outliers,
                fresh[part],
                found,
                scores[part],
                gaps[part],
            )
            return found

        parts = slices(len(fresh), 1 + int(0.01 / self._cost))
        found, n = np.array(in_parallel(shrink, parts, seconds=len(fresh) * self._cost)), fresh.shape[2]
        best = np.nan_to_num(found.diagonal(axis1=2, axis2=3) * [[-1], [1]], nan=-np.inf).argmax(axis=0)
        alive = ~np.isnan(gaps)
        if not (alive.any() or kept.any()):
            raise EmptySet
        boxes, all_gaps, all_scores = (
            np.concatenate([old[kept], new[alive]])
            for old, new in ((self.boxes, fresh), (self.gaps, gaps), (self.scores, scores))
        )
        return replace(
            self, boxes=boxes, gaps=all_gaps, scores=all_scores, found=found[best, np.arange(2)[:, None], np.arange(n)]
        )

    @cached_property
    def refined(self) -> Self:
        """With the boxes inside the hull split too, so that they follow the set's shape."""
        paving, left = self, min(self.budget / 4 / self._cost, 12_000)
        while len(paving.boxes) < 4000:
            widths = ((paving.boxes[:, 1] - paving.boxes[:, 0]) / (self.hull[1] - self.hull[0] + 1e-300)).max(axis=1)
            chosen = ((paving.gaps > 0.01) | (widths > 1 / 16)) & paving._divisible
            if not 0 < 2 * chosen.sum() <= left:
                break
            paving, left = paving._split(chosen), left - 2 * chosen.sum()
        return paving

    def ranges(self, other: Tape) -> Floats:
        """Guaranteed lower and upper limits on each row of another tape."""
        boxes, count = self.refined.boxes, len(other.columns)
        cost = self._cost + count * (1e-8 * len(other.code) + 1e-7)
        result = np.array([np.full(count, np.inf), np.full(count, -np.inf)])
        boxes = boxes[np.random.default_rng(0).permutation(len(boxes))]  # so that the limits soon spare most programmes

        def widen(part: slice) -> Floats:
            own = result.copy()
            ranges(
                self.tape.code,
                self.tape.outputs,
                self.tape.columns,
                self.limits,
                self.outliers,
                boxes[part],
                other.code,
                other.outputs,
                other.columns,
                own,
            )
            return own

        parts = slices(len(boxes), 1 + int(0.02 / cost))
        with progress.task("Bounding the model", len(parts)) as advance:
            for some in slices(len(parts), 4):
                found = np.array(in_parallel(widen, parts[some], seconds=len(boxes) * cost))
                result[:] = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
                advance(4)
        return np.where(result[0] <= result[1], np.nextafter(result, [[-np.inf], [np.inf]]), [[-np.inf], [np.inf]])

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Points that are uniform on the boxes. A parameter that its prior limits fix takes no part in their volume."""
        lower, widths = self.boxes[:, 0], self.boxes[:, 1] - self.boxes[:, 0]
        logs = np.log(widths[:, self.prior[1] > self.prior[0]] + 1e-300).sum(axis=1)
        edges = np.cumsum(np.exp(logs - logs.max()))
        chosen = np.searchsorted(edges, rng.random(count) * edges[-1])
        return lower[chosen] + widths[chosen] * rng.random((count, widths.shape[1]))
