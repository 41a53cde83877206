"""Functions of the state at one step. The guarantee sees each as a linear function plus a bounded remainder."""

from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, down, up


@dataclass(frozen=True)
class Affine:
    """On some box, each value of a function is within `remainder` + `slack` of matrix @ x + offset.

    Attributes:
        slack: a bound on rounding errors.
        remainder: what uncertain or nonlinear terms can add. It is None if there are none, and it may be infinite.
        values: lower and upper limits on the values themselves, if any are known.
    """

    matrix: Floats
    offset: Floats
    slack: Floats
    remainder: Floats | None = None
    values: Floats | None = None


class Map(Protocol):
    """A transition or a measurement, with the inputs of one step filled in. A box is a lower and an upper row."""

    def values(self, points: Floats) -> Floats:
        """The values (down) at each state (across)."""

    def linearised(self, box: Floats) -> Affine:
        """The function on a box. Raises EmptySet if it is defined nowhere there."""


class CurvedMap(Map, Protocol):
    """A map that can be far from linear, so that it may pay to look at the parts of a box."""

    def ranges(self, boxes: Floats) -> tuple[Floats, Floats]:
        """Lower and upper limits on the values (across) on each of many boxes (down)."""

    def sensitivities(self, box: Floats) -> Floats:
        """Roughly, the share of each value's range on a box (down) that is due to each state (across)."""


@dataclass(frozen=True)
class LinearMap:
    """matrix @ x + offset, of which any part may be uncertain.

    Attributes:
        slack: a bound on the rounding errors in the offset.
        matrix_slack: the same for each entry of the matrix, if it was computed.
        bounds: how far the true matrix and offset may be from these, entry by entry.
    """

    matrix: Floats
    offset: Floats
    slack: Floats
    matrix_slack: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None

    def values(self, points: Floats) -> Floats:
        values = self.matrix @ points
        values += self.offset[:, None]
        return values

    def linearised(self, box: Floats) -> Affine:
        slack = self.slack
        if self.matrix_slack is not None:
            slack = slack + self.matrix_slack @ magnitudes(box)
        if self.bounds is None:
            return Affine(self.matrix, self.offset, slack)
        matrix_bound, offset_bound = self.bounds
        return Affine(self.matrix, self.offset, slack, matrix_bound @ magnitudes(box) + offset_bound)


@dataclass(frozen=True)
class AugmentedMap:
    """A function of the user's `states`, plus what is `added` by the shared errors, whose states follow theirs.

    In a transition, `added` has further rows that keep those states. A box has only those that the window holds.
    """

    function: Map
    states: int
    added: LinearMap

    def values(self, points: Floats) -> Floats:
        values = self.added.values(points[self.states :])
        own = self.function.values(points[: self.states])
        values[: len(own)] += own
        return values

    def linearised(self, box: Floats) -> Affine:
        own = self.function.linearised(box[:, : self.states])
        shared = box[:, self.states :]
        loads = self.added.matrix[: len(own.matrix) + shared.shape[1], : shared.shape[1]]
        rows = len(loads)
        matrix = np.hstack([padded(own.matrix.T, rows).T, loads])
        slack = padded(own.slack, rows) + self.added.slack[:rows]
        remainder = None if own.remainder is None else padded(own.remainder, rows)
        values = None if own.values is None else _sum_of_limits(padded(own.values, rows), image(shared, loads))
        return Affine(matrix, padded(own.offset, rows), slack, remainder, values)

    def ranges(self, boxes: Floats) -> tuple[Floats, Floats]:
        own = np.array(cast(CurvedMap, self.function).ranges(boxes[:, :, : self.states]))
        shared = hull(boxes[:, :, self.states :])
        lower, upper = _sum_of_limits(own, image(shared, self.added.matrix[:, : shared.shape[1]])[:, None])
        return lower, upper

    def sensitivities(self, box: Floats) -> Floats:
        return padded(cast(CurvedMap, self.function).sensitivities(box[:, : self.states]), box.shape[1])


def _sum_of_limits(limits: Floats, others: Floats) -> Floats:
    """Lower and upper limits on a sum, rounded outward."""
    return np.array([down(limits[0] + others[0]), up(limits[1] + others[1])])


def padded(array: Floats, width: int) -> Floats:
    """An array with zeros after the end of its last axis, up to this width."""
    return np.concatenate([array, np.zeros((*array.shape[:-1], width - array.shape[-1]))], axis=-1)


#: Multiplies a margin so that it moves a lower limit down and an upper limit up.
OUTWARD = np.array([[-1.0], [1.0]])


def middle(box: Floats) -> Floats:
    """The centre of a box."""
    return box[0] / 2 + box[1] / 2


def half_widths(box: Floats) -> Floats:
    """Half of each side of a box."""
    return box[1] / 2 - box[0] / 2


def magnitudes(box: Floats) -> Floats:
    """The largest size that each coordinate has in a box."""
    return np.maximum(-box[0], box[1])


def overlap(box: Floats, other: Floats) -> Floats:
    """The part of a box that is in another. Where they do not meet, its lower limit is above its upper one."""
    return np.array([np.fmax(box[0], other[0]), np.fmin(box[1], other[1])])


def hull(boxes: Floats) -> Floats:
    """The smallest box that holds some boxes, which lie along the first axis."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def image(box: Floats, target: Floats) -> Floats:
    """Limits on target @ x for the points of a box."""
    sizes = np.abs(target)
    center = target @ middle(box)
    half = sizes @ half_widths(box) + (box.shape[1] + 4) * EPS * (sizes @ magnitudes(box)) + TINY
    return np.array([center - half, center + half])


def everywhere(count: int) -> Floats:
    """The box with no limits."""
    return OUTWARD * np.full(count, np.inf)
