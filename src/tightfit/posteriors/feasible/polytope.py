"""The consistency set: all the parameters that the readings, their limits and the prior limits allow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.threads import one_blas_thread
from tightfit.observations.conflict import conflict, half_widths, least_factor
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.facets import halfspaces, irredundant_halfspaces
from tightfit.sets.polytope import Polytope, coordinates
from tightfit.sets.screening import screened
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import box_support
from tightfit.solvers.strips import Strips


class LinearSet(ParameterSet):
    """Parameters within the prior limits of `readings` that agree with the strips of `record`."""

    def __init__(self, readings: Readings, record: Strips) -> None:
        super().__init__(readings.size)
        self.readings = readings
        self.record = record

    def clipped(self, points: Floats) -> Floats:
        return points.clip(*self.readings.parameters.bounds)

    def retracted(self, points: Floats) -> Floats:
        polytope = self.as_polytope
        if polytope is None:
            return self.clipped(points)
        inside = polytope.strips.hold(np.atleast_2d(points)).reshape(*points.shape[:-1], 1)
        return self.clipped(points if inside.all() else np.where(inside, points, polytope.retracted(points)))

    def deciding(self) -> Ints:
        polytope = self.as_polytope
        if polytope is None or polytope.region is None:
            return super().deciding()
        # The polytope holds only some of the rows, in fewer columns, so they are found again by their values.
        active = polytope.region.deciding
        X = self.readings.X[:, polytope.reduction.columns]
        y = self.readings.y
        known = {(*row, value) for row, value in zip(active.rows.tolist(), active.y.tolist(), strict=True)}
        candidates = np.flatnonzero(np.isin(y, active.y))
        return np.array([row for row in candidates if (*X[row], y[row]) in known], int)

    def rounding_bound(self, target: Floats) -> Floats:
        polytope = self.as_polytope
        if polytope is None or polytope.region is None or not polytope.region.flat:
            return super().rounding_bound(target)
        # Draws fill the flat body, and the proved limits reach a little past it.
        body = polytope.body
        lower, upper = self.limits(target)
        level = target @ body.origin
        goals = np.concatenate([target, -target]) @ body.basis
        reach = np.zeros(len(goals))
        if goals.shape[1]:
            found = body.slabs.maximise(goals)
            reach = np.where(found.solved, np.einsum("ij,ij->i", goals, found.vertices), 0.0)
        above, below = np.split(reach, 2)
        return np.maximum(upper - level - above, level - lower - below).clip(0)

    def _two_sided(self, target: Floats, upper_limits: Floats) -> tuple[Floats, Floats]:
        """The limits of the target, from the upper limits of the target and then of its negative."""
        return self._within_bounds(target, -upper_limits[len(target) :], upper_limits[: len(target)])

    def _within_bounds(self, target: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A prior bound is exact, so a limit on that parameter need not be rounded past it."""
        axis, plain = coordinates(target)
        least, most = self.readings.parameters.bounds[:, axis]
        return np.where(plain, lower.clip(least, most), lower), np.where(plain, upper.clip(least, most), upper)

    def _wider_record(self, factor: float) -> Strips:
        record = self.record
        growth = (factor - 1) * half_widths(record)
        return Strips(record.rows, record.y, record.low - growth, record.high + growth)


class ConsistencySet(LinearSet):
    """The parameters that agree with every reading and every prior limit. It is a problem's `set`.

    Example:
        >>> import tightfit as tf
        >>> region = tf.Problem([[1, 0], [0, 1]], [0, 0], noise=tf.Bounded(bound=1)).set
        >>> region.contains([0.5, -0.5])
        True
    """

    @one_blas_thread
    def halfspaces(self, *, irredundant: bool = False) -> tuple[Floats, Floats]:
        """The set as linear inequalities. Rows of a long record that cannot matter are left out.

        Args:
            irredundant: leave out every half-space that the others imply. The set must then be bounded.

        Returns:
            G and h such that the set is G @ x <= h, with h rounded outward.

        Example:
            >>> import tightfit as tf
            >>> G, h = tf.Problem([1, 1], [4.9, 5.1], noise=tf.Bounded(bound=0.5)).set.halfspaces(irredundant=True)
            >>> G.shape
            (2, 1)
        """
        with self._explained():
            if irredundant:
                return irredundant_halfspaces(self.polytope)
            return halfspaces(self.polytope.strips)

    @one_blas_thread
    def vertices(self) -> Floats:
        """The corners of the set, for up to 8 dimensions and 60,000 vertices.

        Returns:
            One vertex a row.

        Example:
            >>> import tightfit as tf
            >>> tf.Problem([[1, 0], [0, 1]], [0, 0], noise=tf.Bounded(bound=1)).set.vertices().shape
            (4, 2)
        """
        return self._bounded_polytope().vertices()

    @one_blas_thread
    def volume(self) -> float:
        """The volume of the set. The limits of `vertices` apply.

        Returns:
            The volume, which is 0 if the set is flat.

        Example:
            >>> import tightfit as tf
            >>> round(tf.Problem([[1, 0], [0, 1]], [0, 0], noise=tf.Bounded(bound=1)).set.volume(), 6)
            4.0
        """
        return self._bounded_polytope().volume()

    def _bounded_polytope(self) -> Polytope:
        self._closed_limits(np.eye(self.size))  # refuses a set with no end
        return self.polytope

    @cached_property
    def polytope(self) -> Polytope:
        """The set, from the rows that may be its facets."""
        self.readings.require_distinct_terms()
        prior = self.readings.prior
        with self._explained():
            kept = screened(self.record, prior)
            record = self.record if len(kept) == len(self.record) else self.record[kept]
            return Polytope(record + prior)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Put the solvers' complaints in the user's own names."""
        try:
            yield
        except EmptySet:
            raise conflict(self.readings, self.record) from None
        except UnboundedSet as endless:
            raise self.readings.undetermined(endless.directions) from None

    def holds(self, points: Floats) -> Bools:
        return self.record.hold(points) & self.readings.prior.hold(points)

    def upper_limits(self, goals: Floats) -> Floats:
        with self._explained():
            return self.polytope.support(goals)

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self._closed_limits(target)

    def _closed_limits(self, target: Floats) -> tuple[Floats, Floats]:
        with self._explained():
            return self._within_bounds(target, *self.polytope.limits(target))

    @property
    def as_polytope(self) -> Polytope | None:
        return self.polytope

    def inner_point(self) -> Floats:
        return self.clipped(self.polytope.body.origin)

    def with_wider_errors(self, factor: float) -> "ConsistencySet":
        return ConsistencySet(self.readings, self._wider_record(factor))

    def least_error_factor(self) -> tuple[float, str]:
        factor, _ = least_factor(self.record, self.readings.prior)
        return factor, "" if self.readings.dropped is None else "at most"


class OpenSet(ConsistencySet):
    """The same for errors whose density has a tail. A limit that is missing is then infinite, and no error."""

    @classmethod
    def of_prior(cls, readings: Readings) -> "OpenSet":
        """The set of the prior limits alone."""
        endless = np.full(len(readings.y), np.inf)
        return cls(readings, Strips(readings.X, readings.y, -endless, endless))

    @property
    def as_polytope(self) -> None:
        return None

    def holds(self, points: Floats) -> Bools:
        return super().holds(points) if self.record.limited.any() else self.readings.prior.hold(points)

    def require_determined(self, target: Floats) -> None:
        self.readings.require_determined(target)

    def require_not_empty(self) -> None:
        if len(self.readings.parameters.constraints) or self.record.limited.any():
            _ = self.polytope

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self.require_determined(target)
        bounds = self.readings.parameters.bounds
        limited = len(self.readings.parameters.constraints) or self.record.limited.any()
        if not limited and np.isinf(bounds).all():
            # The set is the whole space, which is the usual case and may be asked about a million rows.
            reach = np.where(np.abs(target) @ np.ones(target.shape[1]) > 0, np.inf, 0.0)
            return -reach, reach
        goals = np.concatenate([target, -target])
        if limited:
            return self._two_sided(target, self.upper_limits(goals))
        return self._two_sided(target, box_support(goals, *bounds))
