"""The set of states that a filter cannot rule out, for a controller to work with."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import SCALE_FLOOR, TINY, Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.filtering.belief import PATIENCE, Belief
from tightfit.filtering.horizon import MovingHorizon
from tightfit.filtering.maps import OUTWARD, half_widths, magnitudes
from tightfit.filtering.window import WindowProgramme, anywhere_in, joined
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.facets import irredundant_halfspaces
from tightfit.sets.polytope import Polytope
from tightfit.solvers.strips import Strips

#: The directions in each plane of two states: for two states, for up to six, and for more. Each costs two programmes.
_DIRECTIONS_IN_PLANE = {2: 32, 6: 4}
#: A point counts as inside if it misses by no more than this share of the box and of its own size.
_TOLERANCE = 1e-9
_ROUNDING = 1e-14


class StateSet(ParameterSet):
    """A set that is guaranteed to hold a filter's present state. It does not change when the filter moves on.

    `support` and `contains` use the set itself. `halfspaces`, `vertices` and `volume` describe a polytope that
    encloses it and touches it on every facet.

    Example:
        >>> import tightfit as tf
        >>> noise = tf.Uniform(bound=0.5)
        >>> still = [[1, 0], [0, 1]]
        >>> tracker = tf.Filter(A=still, C=[1, 1], process_noise=noise, measurement_noise=noise, initial=(-5, 5))
        >>> _ = tracker.update(2.0)
        >>> round(tracker.set.support([1, 1]), 6), tracker.set.contains([4, 4])
        (2.5, False)
    """

    def __init__(self, belief: Belief, horizon: MovingHorizon) -> None:
        super().__init__(belief.model.dynamics.states)
        self._belief = belief
        self._horizon = horizon
        self._box = horizon.box[:, : self.size]

    def __repr__(self) -> str:
        return f"StateSet({checks.counted(self.size, 'state')})"

    def upper_limits(self, goals: Floats) -> Floats:
        return self._belief.guaranteed(goals)[1]

    @one_blas_thread
    def holds(self, points: Floats) -> Bools:
        box = self._box
        room = _TOLERANCE * half_widths(box) + _ROUNDING * magnitudes(box) + TINY
        inside = ((points >= box[0] - room) & (points <= box[1] + room)).all(axis=1)
        for k in np.flatnonzero(inside):
            inside[k] = not self._pinned(points[k] + OUTWARD * room).is_empty()
        return inside

    def _pinned(self, box: Floats) -> WindowProgramme:
        """The window, with further stages that stand still and confine each state to a box."""
        stages = self._horizon.stages
        rows, held = stages.C.shape[1:]
        extra = []
        for first in range(0, self.size, rows):
            stage = anywhere_in(np.zeros((2, held)), stages)
            stage.A[0] = np.eye(held)
            stage.box[0] = self._horizon.box
            confined = box[:, first : first + rows]
            stage.C[0] = np.eye(rows, held, first)
            stage.limits[0, :, : confined.shape[1]] = confined
            extra.append(stage)
        window = joined([stages, *extra])
        wrong = self._horizon.may_be_wrong(self._horizon.steps[-1])
        return WindowProgramme(window, len(window.A) - 1, len(window.A), wrong, PATIENCE)

    @one_blas_thread
    def halfspaces(self, directions: Any = None, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """G and h such that G @ x <= h is guaranteed to hold for the state.

        Args:
            directions: the rows of G. By default they are the axes, and for up to six states, further directions in
                the plane of each pair.
            irredundant: leave out the half-spaces that the others imply.

        Returns:
            G and h.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.set.halfspaces([[2.0]])[1].round(6).tolist()
            [18.0]
        """
        if directions is not None:
            normals = checks.matrix(directions, "directions", self.size)
            limits = self.upper_limits(normals)
        else:
            normals = np.concatenate([self._directions, -self._directions])
            limits = np.concatenate([self._limits[1], -self._limits[0]])
        if irredundant:
            return irredundant_halfspaces(Polytope(Strips.between(normals, np.full(len(limits), -np.inf), limits)))
        return normals, limits

    @cached_property
    def _directions(self) -> Floats:
        scales = 1 / (half_widths(self._box) + _ROUNDING * magnitudes(self._box) + SCALE_FLOOR)
        count = next((count for most, count in _DIRECTIONS_IN_PLANE.items() if self.size <= most), 0)
        directions = list(np.eye(self.size))
        for pair in itertools.combinations(range(self.size), 2):
            for angle in (np.pi * k / count for k in range(1, count) if 2 * k != count):
                direction = np.zeros(self.size)
                direction[list(pair)] = np.cos(angle), np.sin(angle)
                directions.append(direction * scales / np.linalg.norm(direction * scales))
        return np.array(directions)

    @cached_property
    def _limits(self) -> Floats:
        return self._belief.guaranteed(self._directions)

    @cached_property
    def _polytope(self) -> Polytope:
        return Polytope(Strips.between(self._directions, *self._limits))

    @one_blas_thread
    def vertices(self) -> Floats:
        """The corners of the polytope that `halfspaces()` gives, for up to 8 states.

        Returns:
            One corner in each row.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> sorted(tracker.set.vertices().round(6).tolist())
            [[-9.0], [9.0]]
        """
        return self._polytope.vertices()

    @one_blas_thread
    def volume(self) -> float:
        """The volume of the polytope that `halfspaces()` gives, for up to 8 states.

        Returns:
            An upper limit on the volume of the set, but for rounding.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> round(tracker.set.volume(), 6)
            18.0
        """
        return self._polytope.volume()
