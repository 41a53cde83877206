"""Any intersection of strips: bounded or not, flat or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.sets.region import Body, Region
from tightfit.sets.vertices import MAX_DIMENSION, MAX_VERTICES, Skeleton, TooManyVertices, skeleton
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.recession import reduce
from tightfit.solvers.strips import Strips

# A floor under a goal is lowered by this factor until it meets the set, which covers 160 decades.
_FLOOR_GROWTH = 1e4
_MOST_FLOORS = 40

_LEAST_SLACK = 1e-300  # for a set whose middle is on its boundary
_RETRACTION = 1.01  # leaves a point clear of the boundary's rounding

_FEWEST_ROWS = 400  # under which the search costs as much as it could save
_MOST_DISTINCT = 0.4  # the share of distinct rows above which keeping two of each saves little


class Polytope:
    """A set of strips, with proved limits on whatever it bounds.

    Attributes:
        strips: as given.
        reduction: the directions in which the set has no end.
        region: the bounded set that is left without them, or None if no parameter is bounded.

    Raises:
        EmptySet: the strips have no common point.

    >>> import numpy as np
    >>> from tightfit.sets.polytope import Polytope
    >>> from tightfit.solvers.strips import Strips
    >>> band = Polytope(Strips.between(np.array([[1.0, 1.0]]), np.zeros(1), np.ones(1)))
    >>> band.support(np.array([[2.0, 2.0], [1.0, 0.0]])).round(9).tolist()
    [2.0, inf]
    """

    def __init__(self, strips: Strips) -> None:
        self.strips = strips
        strips = without_repeats(_informative(strips))
        self.reduction = reduce(strips)
        if not self.bounded:
            strips = self._reduced(strips[self.reduction.rows])
        with self._in_all_columns():
            self.region = Region(strips) if strips.size else None

    @property
    def bounded(self) -> bool:
        """Whether the set is bounded in every direction."""
        return not len(self.reduction.directions)

    def determines(self, target: Floats) -> Bools:
        """Whether each quantity, a row of `target`, is bounded on both sides."""
        return np.asarray(~self.reduction.moves(target).any(axis=1))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Proved lower and upper limits of target @ x. Raises UnboundedSet if some limit is missing."""
        moving = self.reduction.moves(target).any(axis=0)
        if moving.any():
            raise UnboundedSet(self.reduction.directions[moving])
        if self.region is None:
            return np.zeros(len(target)), np.zeros(len(target))
        with self._in_all_columns():
            box_lower, box_upper = self.region.box

        target = target[:, self.reduction.columns]
        parameters, plain = coordinates(target)
        lower = box_lower[parameters]
        upper = box_upper[parameters]
        others = target[~plain]
        if len(others):
            supports = self.region.support(np.concatenate([others, -others]))
            upper[~plain] = supports[: len(others)]
            lower[~plain] = -supports[len(others) :]
        return lower, upper

    def support(self, goals: Floats, cut: Strips | None = None) -> Floats:
        """A proved upper limit on each goal @ x, which may be infinite.

        Args:
            goals: one a row.
            cut: further strips that x must be in. They must be on bounded quantities.
        """
        limits = np.zeros(len(goals))
        determined = self.determines(goals)
        if self.region is not None and determined.any():
            chosen = goals[determined][:, self.reduction.columns]
            with self._in_all_columns():
                limits[determined] = self.region.support(chosen, self._reduced(cut) if cut else None)
        for index in np.flatnonzero(~determined):
            limits[index] = self._support_of_undetermined(goals[index : index + 1])
        return limits

    def retracted(self, points: Floats) -> Floats:
        """Each point (along the last axis), drawn towards the middle of the set until it is inside."""
        middle = self.body.origin
        offsets = self.strips.around(middle)
        steps = (points - middle) @ self.strips.rows.T
        with np.errstate(over="ignore"):
            above = steps / np.maximum(offsets.high, _LEAST_SLACK)
            below = steps / np.minimum(offsets.low, -_LEAST_SLACK)
        gauge = np.maximum(above, below).max(axis=-1, keepdims=True)
        return np.where(gauge > 1, middle + (points - middle) / (_RETRACTION * gauge.clip(1)), points)

    @cached_property
    def body(self) -> Body:
        """The set in coordinates that suit a walk. The parameters that it leaves free stay at zero."""
        assert self.region is not None
        body = self.region.body
        return replace(body, origin=self._padded(body.origin), basis=self._padded(body.basis.T).T)

    @cached_property
    def skeleton(self) -> Skeleton:
        """The vertices of `body`. Raises TooManyVertices."""
        normals, offsets, _ = self.body.slabs.halfspaces()
        found = skeleton(normals, offsets)
        if found is None:
            raise TooManyVertices
        return found

    def vertices(self) -> Floats:
        """The corners of a bounded set, one in each row."""
        if not self.body.basis.size:
            return self.body.origin[None]
        return self.body.origin + self._skeleton_or_refusal().distinct() @ self.body.basis.T

    def volume(self) -> float:
        """The volume of a bounded set, which is 0 if it is flat."""
        basis = self.body.basis
        if basis.shape[1] < len(basis):
            return 0.0
        return float(self._skeleton_or_refusal().measures[0] * abs(np.linalg.det(basis)))

    def _skeleton_or_refusal(self) -> Skeleton:
        try:
            return self.skeleton
        except TooManyVertices:
            raise InputError(
                f"Vertices and volumes are limited to {MAX_DIMENSION} dimensions and {MAX_VERTICES:,} vertices. "
                "Use support() or halfspaces(), or sample the set."
            ) from None

    def _support_of_undetermined(self, goal: Floats) -> float:
        """A floor under the goal makes it bounded on both sides, if it was bounded above."""
        floor = -float(np.abs(self.strips.y).max(initial=0.0) + 1)
        for _ in range(_MOST_FLOORS):
            try:
                floored = Polytope(self.strips + Strips.between(goal, np.array([floor]), np.array([np.inf])))
            except EmptySet:
                floor *= _FLOOR_GROWTH
                continue
            if not floored.determines(goal)[0]:
                break
            _, upper = floored.limits(goal)
            return float(upper[0])
        return np.inf

    def _reduced(self, strips: Strips) -> Strips:
        """The strips in the region's columns."""
        return strips.with_rows(strips.rows[:, self.reduction.columns])

    def _padded(self, vectors: Floats) -> Floats:
        """Vectors in the region's columns, with zeros in the others."""
        padded = np.zeros((*vectors.shape[:-1], self.strips.size))
        padded[..., self.reduction.columns] = vectors
        return padded

    @contextmanager
    def _in_all_columns(self) -> Iterator[None]:
        """Restate the directions of an UnboundedSet that the region raises."""
        try:
            yield
        except UnboundedSet as error:
            raise UnboundedSet(self._padded(error.directions)) from None


def coordinates(target: Floats) -> tuple[Ints, Bools]:
    """For each row, the parameter that it picks out, and whether it does just that."""
    plain = (np.count_nonzero(target, axis=1) == 1) & (target.max(axis=1) == 1)
    return target.argmax(axis=1), plain


def _informative(strips: Strips) -> Strips:
    """The strips that limit some parameter. Raises EmptySet if a row of zeros is broken."""
    constant = np.asarray(~strips.rows.any(axis=1))
    if constant.any() and not strips[constant].hold(np.zeros((1, strips.size)))[0]:
        raise EmptySet
    informative = strips.limited & ~constant
    return strips if informative.all() else strips[informative]


def without_repeats(strips: Strips) -> Strips:
    """The same set, from fewer of its strips if many have the same row, as set-points and groups give.

    Only the two extreme readings of each row can be facets.

    >>> import numpy as np
    >>> from tightfit.sets.polytope import without_repeats
    >>> from tightfit.solvers.strips import Strips
    >>> y = np.linspace(0, 1, 1000)
    >>> without_repeats(Strips(np.ones((1000, 1)), y, -np.ones(1000), np.ones(1000))).y.tolist()
    [0.0, 1.0]
    """
    if len(strips) < _FEWEST_ROWS:
        return strips
    # Equal rows have equal keys. Unequal ones that share a key are found below, and kept.
    keys = np.einsum("ij,j->i", strips.rows, np.sin(np.arange(1, strips.size + 1)))
    if np.count_nonzero(np.diff(np.sort(keys))) > _MOST_DISTINCT * len(keys):
        return strips
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.asarray((strips.rows != strips.rows[first[group]]).any(axis=1))
    repeats = np.flatnonzero(~kept)
    for limits in (strips.y - strips.low, strips.high - strips.y):
        kept[repeats[_least_of_each(group[repeats], limits[repeats])]] = True
    return strips[kept]


def _least_of_each(group: Ints, values: Floats) -> Ints:
    """The place of the least value in each group."""
    order = np.lexsort((values, group))
    return order[np.diff(group[order], prepend=-1) > 0]
