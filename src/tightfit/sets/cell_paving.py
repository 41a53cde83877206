"""Boxes that cover a set whose rows fall into cells, each of which uses only a few of the parameters.

Each cell is paved in its own few dimensions, and passes its hull on to the others. Then only the parameters that the
cells have in common are split, and each cell contracts each piece. Every step drops only what some cell rules out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._kernels.pruning import contract
from tightfit._utils import progress
from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.sets.paving import LocalTapes, Paving, tape_on
from tightfit.solvers.outcomes import EmptySet

#: The shares of the budget for the passes over the cells. What is left is for splitting.
PASS_SHARES = (0.4, 0.2, 0.1, 0.05, 0.05)
#: A further pass is made, or a further round of splits, while the last took this share off some width.
LEAST_GAIN = 0.02
#: Splitting ends after so many rounds in a row, for each parameter that is split, that gained less.
PATIENCE = 2
MOST_BOXES = 1024


@dataclass(frozen=True)
class CellLimits:
    """limits[0] <= tape <= limits[1] in all but `outliers` rows. The tape's parameters are at these `positions`."""

    tape: Tape | LocalTapes
    limits: Floats
    outliers: int
    positions: Ints

    def paving(self, box: Floats, budget: float) -> Paving:
        """Within a box of all the parameters. Raises EmptySet."""
        return Paving.searched(self.tape, self.limits, self.outliers, box[:, self.positions].copy(), budget)

    def contracted(self, boxes: Floats) -> Floats:
        """Those of some boxes of all the parameters that it does not rule out, shrunk."""
        own = np.ascontiguousarray(boxes[:, :, self.positions])
        size = len(self.positions)
        gaps = np.empty(len(own))
        # Points that seem to reach infinitely far spare the search for any that fit.
        found = np.tile([[[-np.inf]], [[np.inf]]], (1, size, size))
        scores = np.empty((len(own), size))
        for part in [slice(0, len(own))] if isinstance(self.tape, Tape) else slices(len(own), 1):
            tape = tape_on(self.tape, own[part.start], self.limits, self.outliers)
            contract(tape, self.limits, self.outliers, own[part], found, scores[part], gaps[part])
        boxes[:, :, self.positions] = own
        return boxes[~np.isnan(gaps)] if np.isnan(gaps).any() else boxes


@dataclass(frozen=True)
class CellPaving:
    """`boxes` has the lower and the upper corner of each."""

    boxes: Floats

    @classmethod
    def searched(cls, cells: Sequence[CellLimits], common: Ints, bounds: Floats, budget: float) -> Self:
        """`common` are the parameters that several cells use. Raises EmptySet."""
        paving = cls(bounds[None].copy())
        common = common[bounds[0, common] < bounds[1, common]]
        # The first cells start from the widest box, so they get the most.
        shares = 1 / np.arange(1, len(cells) + 1) + 1 / len(cells) ** 0.5
        with progress.task("Pruning boxes", len(PASS_SHARES)) as advance:
            for number, share in enumerate(PASS_SHARES):
                box = paving.hull
                cost = 0.0
                for cell, own_share in zip(cells, shares / shares.sum(), strict=True):
                    own = cell.paving(box, own_share * share * budget)
                    box[:, cell.positions] = own.hull.clip(*box[:, cell.positions])
                    cost += own.cost
                gain = _gain(paving.hull, box)
                paving = cls(box[None])
                advance(1)
                if number and gain < LEAST_GAIN:
                    break
                affordable = (1 - sum(PASS_SHARES)) * budget / cost * share / sum(PASS_SHARES)
                paving = paving.split(cells, common, affordable)
        return paving

    @property
    def hull(self) -> Floats:
        """The guaranteed lower and upper limits."""
        return np.array([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

    def split(self, cells: Sequence[CellLimits], common: Ints, affordable: float) -> Self:
        """Halve every box across the common parameters in turn, until that gains nothing or so many have been made."""
        paving = self
        idle = 0
        while idle < PATIENCE * len(common) and 2 * len(paving.boxes) <= min(affordable, MOST_BOXES):
            boxes, hull = paving.boxes, paving.hull
            shares = (boxes[:, 1, common] - boxes[:, 0, common]) / (hull[1, common] - hull[0, common] + TINY)
            axis = common[shares.argmax(axis=1)]
            each = np.arange(len(boxes))
            halves = np.stack([boxes, boxes])
            halves[0, each, 1, axis] = halves[1, each, 0, axis] = boxes[each, :, axis].mean(axis=1)
            boxes = halves.reshape(-1, *boxes.shape[1:])
            affordable -= len(boxes)
            for cell in cells:
                boxes = cell.contracted(boxes)
                if not len(boxes):
                    raise EmptySet
            paving = type(self)(boxes)
            idle = idle + 1 if _gain(hull, paving.hull) < LEAST_GAIN else 0
        return paving


def _gain(before: Floats, after: Floats) -> float:
    """The largest share that was taken off a width."""
    widths = before[1] - before[0]
    return float(((widths - (after[1] - after[0])) / (widths + TINY)).max())
