"""The consistency set when some rows may be wrong by any amount: a union of polytopes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import ConvergenceError, InconsistentDataError, UnboundedError
from tightfit.observations.conflict import conflict, least_factor
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.polytope import LinearSet
from tightfit.sampling.staircase import NestedBoxes
from tightfit.sets.dropping import Dropping, OverBudget
from tightfit.sets.polytope import Polytope, coordinates
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import Proof
from tightfit.solvers.strips import Strips


@dataclass(frozen=True)
class _Box:
    """A bound on each |x|, the upper limits of x and then of −x, and whether those are exact."""

    extent: Floats
    upper_limits: Floats
    is_exact: bool


@dataclass(frozen=True)
class Piece:
    """One of the polytopes, and the rows that were dropped for it."""

    polytope: Polytope
    dropped: Ints


class OutlierSet(LinearSet):
    """The parameters that agree with the prior limits and with all but `outliers` of the readings."""

    shape = "a union of polytopes"
    cheap_limits = False

    def __init__(self, readings: Readings, record: Strips, outliers: int) -> None:
        super().__init__(readings, record)
        self._outliers = outliers

    def holds(self, points: Floats) -> Bools:
        return (self.record.broken(points) <= self._outliers) & self.readings.prior.hold(points)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Put the solvers' complaints in the user's own names."""
        try:
            yield
        except EmptySet:
            error = conflict(self.readings, self.record)
            message = f"outliers={self._outliers} is too few. {error}"
            raise InconsistentDataError(message, error.rows, error.factor) from None
        except UnboundedSet as endless:
            reason = self.readings.undetermined(endless.directions)
            message = f"With outliers={self._outliers} too few rows are left. {reason}"
            raise UnboundedError(message, endless.directions) from None
        except OverBudget:
            raise ConvergenceError(
                f"The search for {checks.counted(self._outliers, 'outlier')} is past its work budget, "
                f"so no limits are given. "
                "Allow fewer with a wider bound, or use Learned() with no bound."
            ) from None

    @cached_property
    def _search(self) -> Dropping:
        self.readings.parameters.require_possible()
        self.readings.require_distinct_terms()
        return Dropping(self.record + self.readings.prior, len(self.record), self._outliers)

    def _without(self, rows: Collection[int]) -> Polytope:
        strips = self._search.strips
        return Polytope(strips[np.delete(np.arange(len(strips)), list(rows))])

    @cached_property
    def single(self) -> Polytope | None:
        """The set, if every outlier is known for certain."""
        with self._explained():
            certain = self._search.certain
            if len(certain) > self._outliers:
                raise EmptySet
            return self._without(certain) if len(certain) == self._outliers else None

    @property
    def is_exact(self) -> bool:
        """Whether the limits of the parameters are exact, and not wider ones that cost less."""
        return self.single is not None or self._box.is_exact

    def _proof(self, goals: Floats) -> tuple[Proof, bool]:
        """A proof of upper limits, and whether it is exact."""
        try:
            return self._search.exact(goals), True
        except OverBudget:
            return self._search.outer(goals), False

    @cached_property
    def _box(self) -> _Box:
        axes = np.eye(self.size)
        proof, is_exact = self._proof(np.concatenate([axes, -axes]))
        extent = proof.extent()
        if extent is not None:
            return _Box(extent, proof.upper(extent), is_exact)
        if not is_exact:
            raise OverBudget
        raise UnboundedSet(proof.goals[proof.leak.max(axis=1) >= proof.leak.max() / 2])

    def upper_limits(self, goals: Floats) -> Floats:
        with self._explained():
            if self.single is not None:
                return self.single.support(goals)
            box = self._box
            axis, plain = coordinates(goals)
            negated_axis, negated = coordinates(-goals)
            limits = np.where(plain, box.upper_limits[axis], box.upper_limits[self.size + negated_axis])
            others = ~(plain | negated)
            if others.any():
                limits[others] = self._proof(goals[others])[0].upper(box.extent)
            return limits

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self.single is None:
            return self._two_sided(target, self.upper_limits(np.concatenate([target, -target])))
        with self._explained():
            return self._within_bounds(target, *self.single.limits(target))

    @cached_property
    def piece(self) -> Piece:
        """The polytope for which the fewest rows are dropped."""
        with self._explained():
            rows = self._search.roots[0]
            return Piece(self._without(rows), np.array(sorted(rows), int))

    @property
    def as_polytope(self) -> Polytope | None:
        return self.single

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        if self.is_exact:
            return None
        try:
            return self.piece.polytope.limits(target)
        except ConvergenceError:
            return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        return self.clipped(self.piece.polytope.body.origin)

    def retracted(self, points: Floats) -> Floats:
        inside = self.holds(np.atleast_2d(points)).reshape(*points.shape[:-1], 1)
        return self.clipped(np.where(inside, points, self.piece.polytope.retracted(points)))

    def suspects(self) -> Ints:
        return self.piece.dropped

    def notes(self) -> list[str]:
        return [] if self.is_exact else ["The exact guaranteed limits cost too much, so these are wider ones."]

    def hull(self) -> Polytope:
        """A polytope around the set, close to it whatever the correlation of the parameters."""
        identity = np.eye(self.size)
        axes = np.linalg.inv(self._search.frame.vectors(identity))
        with self._explained():
            limits = self._search.outer(np.concatenate([axes, -axes])).upper(self._box.extent)
        along_axes = Strips.between(axes, -limits[self.size :], limits[: self.size])
        box = Strips.between(identity, *self.limits(identity))
        return Polytope(along_axes + box + self.readings.prior)

    def nested_boxes(self) -> NestedBoxes | None:
        """A box around the parameters that break no row, at most one, and so on. None if that costs too much."""
        if not self._box.is_exact:
            return None
        basis = self._search.frame.vectors(np.eye(self.size))
        axes = np.linalg.inv(basis)
        try:
            proofs = self._search.by_count(np.concatenate([axes, -axes]))
        except OverBudget:
            return None
        supports = np.array([proof.bound + proof.leak @ self._box.extent for proof in proofs])
        return NestedBoxes(proofs[0].origin, basis, -supports[:, self.size :], supports[:, : self.size])

    def with_wider_errors(self, factor: float) -> "OutlierSet":
        return OutlierSet(self.readings, self._wider_record(factor), self._outliers)

    def least_error_factor(self) -> tuple[float, str]:
        kept = np.delete(np.arange(len(self.record)), self.piece.dropped)
        return least_factor(self.record[kept], self.readings.prior)[0], "at least"
