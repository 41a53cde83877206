"""What the posteriors of a linear model share: the set, and what the readings determine."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.noise import Noise
from tightfit.observations.conflict import require_possible_prior
from tightfit.observations.readings import Readings
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.sampling.draws import Sampler
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import Reduction, reduce
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips


class LinearPosterior(Posterior):
    """A density on the parameters that keep each error within the noise's limits, which may be infinite."""

    def __init__(self, readings: Readings, noise: Noise) -> None:
        self.readings, self.noise = readings, noise
        self.record = Strips(readings.X, readings.y, *noise.limits(len(readings.y)))
        self.set = ConsistencySet(readings, self.record)

    @cached_property
    def closed(self) -> bool:
        """Whether only the set limits the parameters, and not the tails of a density."""
        return bool(self.record.two_sided.all())

    @property
    def polytope(self) -> Polytope | None:
        return self.set._polytope if self.closed else None

    @cached_property
    def reduction(self) -> Reduction:
        """The directions that neither the readings nor the prior limits hold."""
        require_possible_prior(self.readings)
        ones = np.ones(len(self.record))
        return reduce(Strips.between(self.readings.X, -ones, ones) + self.readings.prior)

    @cached_property
    def squares(self) -> Squares:
        """Least squares on the standardised rows."""
        try:
            return Squares.of(*self.readings.standardised(self.noise))
        except UnboundedSet as endless:
            raise self.readings.undetermined(endless.directions) from None

    def classical(self) -> tuple[Floats, Floats, int]:
        return self.squares.classical(self.readings.count)

    def deciding(self) -> Ints:
        polytope = self.polytope
        if polytope is None or polytope.region is None:
            return super().deciding()
        # The polytope holds only some of the rows, in fewer columns, so they are found again by their values.
        rests, X, y = polytope.region.deciding, self.readings.X, self.readings.y
        known = {(*row, value) for row, value in zip(rests.rows.tolist(), rests.y.tolist(), strict=True)}
        near = np.flatnonzero(np.isin(y, rests.y))
        return np.array([k for k in near if (*X[k, polytope.reduction.columns], y[k]) in known], int)

    def require_determined(self, target: Floats) -> None:
        if self.closed:
            self.limits(target)
        elif (moving := self.reduction.moves(target).any(axis=0)).any():
            raise self.readings.undetermined(self.reduction.directions[moving])

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self.closed:
            return self.set._limits(target)
        self.require_determined(target)
        return self.set._open_limits(target)

    def inner_point(self) -> Floats:
        return self.set._polytope.body.origin.clip(self.readings.lower, self.readings.upper)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points)).clip(self.readings.lower, self.readings.upper)

    def tightened(self, target: Floats, lower: Floats, upper: Floats, reached: Bools) -> tuple[Floats, Floats]:
        if reached.all():
            return lower, upper
        limits = np.stack([-lower, upper])
        found = self._support_within(np.stack([-target, target])[~reached], Strips.between(target, lower, upper))
        limits[~reached] = np.minimum(limits[~reached], found)
        return -limits[0], limits[1]

    def _support_within(self, goals: Floats, cut: Strips) -> Floats:
        """An upper limit on each goal @ x over the part of the set within `cut`; infinite if none is known."""
        return np.full(len(goals), np.inf) if self.polytope is None else self.polytope.support(goals, cut)

    def rounding_bound(self, target: Floats) -> Floats:
        polytope = self.polytope
        if polytope is None or polytope.region is None or not polytope.region.flat:
            return super().rounding_bound(target)
        body, (lower, upper) = polytope.body, self.limits(target)
        level, goals = target @ body.origin, np.concatenate([target, -target]) @ body.basis
        reach = np.zeros(len(goals))
        if goals.shape[1]:
            found = body.slabs.maximise(goals)
            reach = np.where(found.solved, np.einsum("ij,ij->i", goals, found.vertices), 0.0)
        return np.maximum(upper - level - reach[: len(level)], level - lower - reach[len(level) :]).clip(0)
