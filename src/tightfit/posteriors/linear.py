"""What the posteriors of a linear model share: the set, and what the readings determine."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.likelihoods.base import ALL_ROWS, Linearisation, Rows
from tightfit.likelihoods.goodness import require_prior_fit
from tightfit.noise import Noise
from tightfit.observations.conflict import require_possible_prior
from tightfit.observations.magnitudes import require_workable_sizes
from tightfit.observations.readings import Readings
from tightfit.observations.repeats import require_repeatable
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.posteriors.joined import JoinedPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import Reduction, reduce
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips

#: A residual says something of the distribution only if the error is this many times the data's own rounding.
RESOLVED_ERROR = 20


class LinearPosterior(JoinedPosterior):
    """A density on the parameters that keep each error within the likelihood's limits, which may be infinite."""

    def __init__(self, readings: Readings, noise: Noise, outliers: int = 0) -> None:
        super().__init__(noise, readings.labels, outliers)
        self.readings = readings
        bounds = (readings.lower, readings.upper)
        require_workable_sizes(readings.X, readings.y, self.likelihood, readings.names, bounds)
        require_repeatable(readings.X, readings.y, readings.y_rounding, self.likelihood, readings.labels)
        self.record = readings.record(self.likelihood, outliers)
        #: The parameters that agree with every row. Unless a subclass has a set of its own, users see this one.
        self.consistent = ConsistencySet(readings, self.record)
        self.set = self.consistent

    @cached_property
    def closed(self) -> bool:
        """Whether only the set limits the parameters, and not the tails of a density."""
        return not self.has_distribution or bool(self.record.two_sided.all())

    @property
    def polytope(self) -> Polytope | None:
        return self.consistent.polytope if self.closed else None

    @cached_property
    def reduction(self) -> Reduction:
        """The directions that neither the readings nor the prior limits hold."""
        require_possible_prior(self.readings)
        self.readings.require_distinct_terms()
        ones = np.ones(len(self.record))
        return reduce(Strips.between(self.readings.X, -ones, ones) + self.readings.prior)

    @cached_property
    def squares(self) -> Squares:
        """Least squares on the standardised rows."""
        try:
            return Squares.of(*self.readings.standardised(self.likelihood))
        except UnboundedSet as endless:
            raise self.readings.undetermined(endless.directions) from None

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.likelihood.standardise(self.readings.y[rows] - params @ self.readings.X[rows].T, rows)

    def linearisation(self) -> Linearisation:
        squares = self.squares
        readings = self.readings
        return Linearisation(
            squares,
            squares.residuals,
            readings.count,
            readings.X,
            readings.y,
            readings.X @ squares.center,
            rounding=squares.rounding,
            floor=squares.rounding,
        )

    def chi_square(self, params: Floats) -> tuple[float, int]:
        squares = self.squares
        return float(squares.residuals @ squares.residuals), self.readings.count - squares.rank

    def require_fit(self, params: Floats, rng: np.random.Generator) -> None:
        if self._is_strained():
            # The noise model is judged first, and without the prior limits, so that neither is blamed for the other.
            squares = self.squares
            free = squares.center + rng.standard_normal((len(params), squares.rank)) @ squares.root.T
            super().require_fit(free, rng)
            sums = ((squares.y - params @ squares.X.T) ** 2).sum(axis=1)
            require_prior_fit(float(np.median(sums)), self.readings.count)
        else:
            super().require_fit(params, rng)

    def _is_strained(self) -> bool:
        """Whether the errors are normal and stated, and the prior limits exclude the least-squares fit."""
        prior = self.readings.prior
        if not (len(prior) and self.likelihood.is_normal and self.likelihood.is_stated) or self.outliers:
            return False
        return self.squares.rounding < 1 / RESOLVED_ERROR and not prior.hold(self.squares.center[None])[0]

    def rows_to_test(self, params: Floats, rng: np.random.Generator) -> Ints:
        readings = self.readings
        rows = super().rows_to_test(params, rng) if readings.dropped is None else readings.dropped.witnesses
        resolved = self.likelihood.size[rows] > RESOLVED_ERROR * readings.residual_rounding(params, rows)
        if self.likelihood.couples_rows and not resolved.all():
            return rows[:0]
        return rows[resolved]

    def classical(self) -> tuple[Floats, Floats, int]:
        return self.squares.classical(self.readings.count)

    def deciding(self) -> Ints:
        polytope = self.polytope
        if polytope is None or polytope.region is None:
            return super().deciding()
        # The polytope holds only some of the rows, in fewer columns, so they are found again by their values.
        active = polytope.region.deciding
        X = self.readings.X[:, polytope.reduction.columns]
        y = self.readings.y
        known = {(*row, value) for row, value in zip(active.rows.tolist(), active.y.tolist(), strict=True)}
        candidates = np.flatnonzero(np.isin(y, active.y))
        return np.array([row for row in candidates if (*X[row], y[row]) in known], int)

    def require_determined(self, target: Floats) -> None:
        if self.closed:
            self.limits(target)
            return
        moving = self.reduction.moves(target).any(axis=0)
        if moving.any():
            raise self.readings.undetermined(self.reduction.directions[moving])

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self.closed:
            return self.consistent.limits(target)
        self.require_determined(target)
        return self.consistent.open_limits(target)

    def inner_point(self) -> Floats:
        return self.consistent.polytope.body.origin.clip(self.readings.lower, self.readings.upper)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points)).clip(self.readings.lower, self.readings.upper)

    def tightened(self, target: Floats, lower: Floats, upper: Floats, reached: Bools) -> tuple[Floats, Floats]:
        if reached.all():
            return lower, upper
        limits = np.stack([-lower, upper])
        goals = np.stack([-target, target])[~reached]
        found = self._support_within(goals, Strips.between(target, lower, upper))
        limits[~reached] = np.minimum(limits[~reached], found)
        return -limits[0], limits[1]

    def _support_within(self, goals: Floats, cut: Strips) -> Floats:
        """An upper limit on each goal @ x over the part of the set within `cut`; infinite if none is known."""
        if self.polytope is None:
            return np.full(len(goals), np.inf)
        return self.polytope.support(goals, cut)

    def rounding_bound(self, target: Floats) -> Floats:
        polytope = self.polytope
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
