"""The consistency set: all the parameters that the readings, their limits and the prior limits allow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.observations.conflict import conflict
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.facets import halfspaces, walls
from tightfit.sets.polytope import Polytope, coordinates
from tightfit.sets.region import Body
from tightfit.sets.screening import screened
from tightfit.sets.vertices import MAX_DIMENSION, MAX_VERTICES, Skeleton, TooManyVertices
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import box_support
from tightfit.solvers.strips import Strips


class ConsistencySet(ParameterSet):
    """The parameters that agree with every reading and every prior limit."""

    def __init__(self, readings: Readings, record: Strips) -> None:
        super().__init__(readings.size)
        self._readings, self._record = readings, record

    @one_blas_thread
    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """G and h such that the set is G @ x <= h, with h rounded outward.

        Rows of a long record that cannot matter are left out. With `irredundant`, so is every half-space
        that the others imply; the set must then be bounded.
        """
        with self._explained():
            return walls(self._polytope) if irredundant else halfspaces(self._polytope.strips)

    @one_blas_thread
    def vertices(self) -> Floats:
        """The corners of the set, one a row. For up to 8 dimensions and 60,000 vertices."""
        body = self._body()
        return body.origin + (self._skeleton.distinct() @ body.basis.T if body.basis.size else np.zeros((1, 1)))

    @one_blas_thread
    def volume(self) -> float:
        """The volume of the set, which is 0 if it is flat. The limits of `vertices` apply."""
        basis = self._body().basis
        return 0.0 if basis.shape[1] < len(basis) else self._skeleton.measures[0] * abs(float(np.linalg.det(basis)))

    def _body(self) -> Body:
        self._limits(np.eye(self._readings.size))
        return self._polytope.body

    @cached_property
    def _skeleton(self) -> Skeleton:
        try:
            return self._polytope.skeleton
        except TooManyVertices:
            raise InputError(
                f"Vertices and volumes are limited to {MAX_DIMENSION} dimensions and {MAX_VERTICES:,} vertices. "
                "Use support() or halfspaces(), or sample the set."
            ) from None

    @cached_property
    def _polytope(self) -> Polytope:
        prior = self._readings.prior
        with self._explained():
            kept = screened(self._record, prior)
            return Polytope((self._record if len(kept) == len(self._record) else self._record[kept]) + prior)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Put geometry's complaints in the user's own names."""
        try:
            yield
        except EmptySet:
            raise conflict(self._readings, self._record) from None
        except UnboundedSet as endless:
            raise self._readings.undetermined(endless.directions) from None

    def holds(self, points: Floats) -> Bools:
        return self._record.hold(points) & self._readings.prior.hold(points)

    def _support(self, goals: Floats) -> Floats:
        with self._explained():
            return self._polytope.support(goals)

    def _limits(self, target: Floats) -> tuple[Floats, Floats]:
        with self._explained():
            return self._within_bounds(target, *self._polytope.limits(target))

    def _open_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Limits of which some may be infinite."""
        readings, goals = self._readings, np.concatenate([target, -target])
        if len(readings.constraints) or np.isfinite(self._record.low).any() or np.isfinite(self._record.high).any():
            limits = self._support(goals)
        else:
            limits = box_support(goals, readings.lower, readings.upper)
        return self._within_bounds(target, -limits[len(target) :], limits[: len(target)])

    def _within_bounds(self, target: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A prior bound is exact, so a limit on that parameter need not be rounded past it."""
        axis, plain = coordinates(target)
        least, most = self._readings.lower[axis], self._readings.upper[axis]
        return np.where(plain, lower.clip(least, most), lower), np.where(plain, upper.clip(least, most), upper)

    def _refuse(self, what: str, shape: str) -> InputError:
        return InputError(f"The set is {shape}, which has no {what}. Use contains() or support().")
