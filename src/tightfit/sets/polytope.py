"""Any intersection of strips: bounded or not, flat or not."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.sets.region import Body, Region
from tightfit.sets.vertices import Skeleton, TooManyVertices, skeleton
from tightfit.solvers.frames import Frame
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.recession import Reduction, reduce
from tightfit.solvers.strips import Strips


class Polytope:
    """A set of strips, with proved limits on whatever it bounds. Raises EmptySet if it is empty."""

    def __init__(self, strips: Strips) -> None:
        n = strips.size
        self.strips = strips
        constant = np.asarray(~strips.rows.any(axis=1))
        if constant.any() and not strips[constant].hold(np.zeros((1, n)))[0]:
            raise EmptySet
        two_sided = strips.two_sided & ~constant
        telling = (np.isfinite(strips.low) | np.isfinite(strips.high)) & ~constant
        strips = strips if telling.all() else strips[telling]
        if _plainly_independent(self.strips.rows if two_sided.all() else self.strips.rows[two_sided]):
            self.reduction = Reduction(np.arange(len(strips)), np.arange(n), np.empty((0, n)))
        else:
            self.reduction = reduce(strips)
            strips = self._reduced(strips[self.reduction.rows])
        try:
            self.region = Region(strips) if strips.size else None
        except UnboundedSet as endless:
            raise UnboundedSet(self._widened(endless.directions)) from None

    @property
    def bounded(self) -> bool:
        """Whether the set is bounded in every direction."""
        return not len(self.reduction.directions)

    def _reduced(self, strips: Strips) -> Strips:
        return strips.with_rows(strips.rows[:, self.reduction.columns])

    def _widened(self, vectors: Floats) -> Floats:
        full = np.zeros((*vectors.shape[:-1], self.strips.size))
        full[..., self.reduction.columns] = vectors
        return full

    def determines(self, target: Floats) -> Bools:
        """Whether each quantity is bounded on both sides."""
        return np.asarray(~self.reduction.moves(target).any(axis=1))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Proved lower and upper limits of target @ x. Raises UnboundedSet if some limit is missing."""
        moving = self.reduction.moves(target).any(axis=0)
        if moving.any():
            raise UnboundedSet(self.reduction.directions[moving])
        if self.region is None:
            return np.zeros(len(target)), np.zeros(len(target))
        target = target[:, self.reduction.columns]
        try:
            lower, upper = self.region.box
        except UnboundedSet as endless:
            raise UnboundedSet(self._widened(endless.directions)) from None
        axis, plain = coordinates(target)
        lower, upper, others = lower[axis], upper[axis], target[~plain]
        if len(others):
            limits = self.region.support(np.concatenate([others, -others]))
            upper[~plain], lower[~plain] = limits[: len(others)], -limits[len(others) :]
        return lower, upper

    def support(self, goals: Floats, cut: Strips | None = None) -> Floats:
        """A proved upper limit on each goal @ x, which may be infinite. A `cut` must be on bounded quantities."""
        limits, determined = np.zeros(len(goals)), self.determines(goals)
        if self.region is not None and determined.any():
            self.limits(goals[:0])
            chosen = goals[determined][:, self.reduction.columns]
            limits[determined] = self.region.support(chosen, cut and self._reduced(cut))
        for k in np.flatnonzero(~determined):
            limits[k] = self._support_of_endless(goals[k : k + 1])
        return limits

    def _support_of_endless(self, goal: Floats) -> float:
        """A floor under the goal makes it bounded on both sides, if it was bounded above."""
        level = -float(np.abs(self.strips.y).max(initial=0.0) + 1)
        for _ in range(40):
            try:
                floored = Polytope(self.strips + Strips.between(goal, np.array([level]), np.array([np.inf])))
            except EmptySet:
                level *= 1e4
            else:
                return float(floored.limits(goal)[1][0]) if floored.determines(goal)[0] else np.inf
        return np.inf

    def retracted(self, points: Floats) -> Floats:
        """Each point (along the last axis), drawn towards the middle of the set until it is inside."""
        inner = self.body.origin
        offsets, steps = self.strips.around(inner), (points - inner) @ self.strips.rows.T
        with np.errstate(over="ignore"):
            stretch = np.maximum(steps / np.maximum(offsets.high, 1e-300), steps / np.minimum(offsets.low, -1e-300))
        stretch = stretch.max(axis=-1, keepdims=True)
        return np.where(stretch > 1, inner + (points - inner) / (1.01 * stretch.clip(1)), points)

    @cached_property
    def body(self) -> Body:
        """The set in coordinates that suit a walk. The parameters that it leaves free stay at zero."""
        assert self.region is not None
        body = self.region.body
        return replace(body, origin=self._widened(body.origin), basis=self._widened(body.basis.T).T)

    @cached_property
    def skeleton(self) -> Skeleton:
        """The vertices of `body`. Raises TooManyVertices."""
        found = skeleton(*self.body.slabs.halfspaces()[:2])
        if found is None:
            raise TooManyVertices
        return found


def coordinates(target: Floats) -> tuple[np.ndarray, Bools]:
    """For each row, the parameter that it picks out, and whether it does just that."""
    return target.argmax(axis=1), (np.count_nonzero(target, axis=1) == 1) & (target.max(axis=1) == 1)


def _plainly_independent(rows: Floats) -> bool:
    """A quick yes, from rows taken all over the record. A no decides nothing."""
    m, n = rows.shape
    return m >= n and Frame.whitening(rows[:: max(1, m // (8 * n))]).conditioning > 1e-9
