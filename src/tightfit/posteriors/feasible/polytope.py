"""The consistency set: all the parameters that the readings, their limits and the prior limits allow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.observations.conflict import conflict, least_factor
from tightfit.posteriors.feasible.linear import LinearSet
from tightfit.sets.facets import halfspaces, irredundant_halfspaces
from tightfit.sets.polytope import Polytope
from tightfit.sets.screening import screened
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import box_support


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
        self.limits(np.eye(self.size))  # refuses a set with no end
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
        with self._explained():
            return self._within_bounds(target, *self.polytope.limits(target))

    def open_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """As `limits`, but where one is missing it is infinite and no error."""
        limited = len(self.readings.constraints) or self.record.limited.any()
        if not limited and np.isinf([self.readings.lower, self.readings.upper]).all():
            # The set is the whole space, which is the usual case and may be asked about a million rows.
            reach = np.where(np.abs(target) @ np.ones(target.shape[1]) > 0, np.inf, 0.0)
            return -reach, reach
        goals = np.concatenate([target, -target])
        if limited:
            return self._two_sided(target, self.upper_limits(goals))
        return self._two_sided(target, box_support(goals, self.readings.lower, self.readings.upper))

    def with_wider_errors(self, factor: float) -> "ConsistencySet":
        return ConsistencySet(self.readings, self._wider_record(factor))

    def least_error_factor(self) -> tuple[float, str]:
        factor, _ = least_factor(self.record, self.readings.prior)
        return factor, "" if self.readings.dropped is None else "at most"
