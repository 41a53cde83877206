"""The consistency set when some rows may be wrong by any amount: a union of polytopes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import ConvergenceError, InconsistentDataError, UnboundedError
from tightfit.observations.conflict import conflict, require_possible_prior
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.sets.dropping import Dropping, OverBudget
from tightfit.sets.polytope import Polytope, coordinates
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.proof import Proof
from tightfit.solvers.strips import Strips


class OutlierSet(ConsistencySet):
    """The parameters that agree with the prior limits and with all but `outliers` of the readings."""

    def __init__(self, readings: Readings, record: Strips, outliers: int) -> None:
        super().__init__(readings, record)
        self._outliers = outliers

    def holds(self, points: Floats) -> Bools:
        return (self._record.broken(points) <= self._outliers) & self._readings.prior.hold(points)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EmptySet:
            error = conflict(self._readings, self._record)
            assert isinstance(error, InconsistentDataError)
            raise InconsistentDataError(
                f"outliers={self._outliers} is too few. {error}", error.rows, error.factor
            ) from None
        except UnboundedSet as endless:
            error = self._readings.undetermined(endless.directions)
            raise UnboundedError(
                f"With outliers={self._outliers} too few rows are left. {error}", endless.directions
            ) from None
        except OverBudget:
            raise ConvergenceError(
                f"The search for {self._outliers} outliers is past its work budget, so no limits are given. "
                "Allow fewer with a wider bound, or use Learned() with no bound."
            ) from None

    @cached_property
    def _search(self) -> Dropping:
        require_possible_prior(self._readings)
        return Dropping(self._record + self._readings.prior, len(self._record), self._outliers)

    def _without(self, rows: Any) -> Polytope:
        return Polytope(self._search.strips[np.delete(np.arange(len(self._search.strips)), list(rows))])

    @cached_property
    def _single(self) -> Polytope | None:
        """The set, if every outlier is known for certain."""
        with self._explained():
            certain = self._search.certain
            if len(certain) > self._outliers:
                raise EmptySet
            return self._without(certain) if len(certain) == self._outliers else None

    def _proof(self, goals: Floats) -> tuple[Proof, bool]:
        """And whether it is exact."""
        try:
            return self._search.exact(goals), True
        except OverBudget:
            return self._search.outer(goals), False

    @cached_property
    def _box(self) -> tuple[Floats, Floats, bool]:
        """A bound on the distance from the origin, the upper limits of x and −x, and whether those are exact."""
        n = self._readings.size
        proof, exact = self._proof(np.concatenate([np.eye(n), -np.eye(n)]))
        if (extent := proof.extent()) is not None:
            return extent, proof.upper(extent), exact
        raise UnboundedSet(proof.goals[proof.leak.max(axis=1) >= proof.leak.max() / 2]) if exact else OverBudget

    def _support(self, goals: Floats) -> Floats:
        with self._explained():
            if self._single is not None:
                return self._single.support(goals)
            (extent, box, _), (axis, plain), (other, negated) = self._box, coordinates(goals), coordinates(-goals)
            limits, rest = np.where(plain, box[axis], box[other + goals.shape[1]]), ~(plain | negated)
            if rest.any():
                limits[rest] = self._proof(goals[rest])[0].upper(extent)
            return limits

    def _limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self._single is not None:
            with self._explained():
                return self._within_bounds(target, *self._single.limits(target))
        limits = self._support(np.concatenate([target, -target]))
        return self._within_bounds(target, -limits[len(target) :], limits[: len(target)])

    @cached_property
    def _piece(self) -> tuple[Polytope, Ints]:
        """One of the polytopes, with as few rows dropped as can be, and those rows."""
        with self._explained():
            rows = self._search.roots[0]
            return self._without(rows), np.array(sorted(rows), int)

    def _hull(self) -> Polytope:
        """A polytope around the set, close to it whatever the correlation of the parameters."""
        axes = np.linalg.inv(self._search.frame.vectors(np.eye(self._readings.size)))
        with self._explained():
            limits = self._search.outer(np.concatenate([axes, -axes])).upper(self._box[0])
        box = Strips.between(np.eye(len(axes)), *self._limits(np.eye(len(axes))))
        return Polytope(Strips.between(axes, -limits[len(axes) :], limits[: len(axes)]) + box + self._readings.prior)

    def halfspaces(self, *, irredundant: bool = False) -> Any:
        raise self._refuse("half-spaces", "a union of polytopes")

    def vertices(self) -> Any:
        raise self._refuse("vertices", "a union of polytopes")

    def volume(self) -> Any:
        raise self._refuse("formula for its volume", "a union of polytopes")
