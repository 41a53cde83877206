"""The consistency set for errors in a ball: an ellipsoid, cut by the prior limits."""

from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools, Floats, row_lengths
from tightfit.errors import InconsistentDataError, InputError
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.polytope import OpenSet
from tightfit.reporting import digits
from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips

#: A point counts as inside if its residuals are within this share past the radius.
MEMBERSHIP_TOLERANCE = 1e-12
#: The radius that a conflict recommends is this much more than the least, so that it does fit.
ADVICE_MARGIN = 1e-6
#: How many of the largest residuals a conflict names.
NAMED_ROWS = 5


class BallSet(ParameterSet):
    """The parameters whose standardised residuals, those of `squares`, have a norm of at most `radius`.

    `weighting_error` is as a likelihood has it.
    """

    shape = "an ellipsoid"

    def __init__(self, readings: Readings, squares: Squares, radius: float, weighting_error: float) -> None:
        super().__init__(readings.size)
        self._readings = readings
        self._squares = squares
        self._reduction = readings.reduction
        self._radius = radius
        self._weighting_error = weighting_error

    @cached_property
    def ellipsoid(self) -> Ellipsoid:
        """The set without the prior limits. Raises InconsistentDataError if with them it is empty."""
        squares = self._squares
        prior = self._readings.prior
        if squares.rank < len(self._reduction.columns) or not squares.rank:
            raise InputError("With UniformBall, prior limits cannot stand in for readings. Drop the dependent terms.")
        try:
            found = Ellipsoid.around(
                squares.X, squares.y, self._radius, squares.center, squares.root, self._weighting_error
            )
        except UnboundedSet as endless:
            raise self._readings.undetermined(endless.directions) from None
        except EmptySet:
            raise self._conflict() from None
        if len(prior) and found.nearest(prior) > 1:
            raise self._conflict()
        return found

    def _least_radius(self) -> float:
        squares = self._squares
        prior = self._readings.prior
        away = Ellipsoid(squares.center, squares.root).nearest(prior) if len(prior) else 0.0
        return float(np.hypot(squares.length, away))

    def _conflict(self) -> InconsistentDataError:
        needed = self._least_radius() * (1 + ADVICE_MARGIN)
        rows = np.sort(np.argsort(-np.abs(self._squares.residuals))[:NAMED_ROWS])
        return InconsistentDataError(
            f"No parameters keep the errors within the ball: the smallest radius that fits is "
            f"{digits.at_least(needed)}. The largest residuals are in {self._readings.phrase(rows)}.",
            self._readings.labelled(rows),
            needed / self._radius,
        )

    @cached_property
    def cuts(self) -> Strips:
        """The prior limits on what the readings determine."""
        prior = self._readings.prior
        return prior[np.flatnonzero(~self._reduction.moves(prior.rows).any(axis=1))]

    def holds(self, points: Floats) -> Bools:
        squares = self._squares
        lengths = np.hypot(row_lengths((points - squares.center) @ squares.compressed[0].T), squares.length)
        inside = lengths <= self._radius * (1 + MEMBERSHIP_TOLERANCE) + 4 * squares.rounding
        return inside & self._readings.prior.hold(points)

    def upper_limits(self, goals: Floats) -> Floats:
        free = self._reduction.moves(goals).any(axis=1)
        return np.where(free, np.inf, self.ellipsoid.support(goals, self.cuts))

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self.require_determined(target)
        lower, upper = super().limits(target)
        least, most = OpenSet.of_prior(self._readings).limits(target)
        return np.maximum(lower, least), np.minimum(upper, most)

    def require_determined(self, target: Floats) -> None:
        self._readings.require_determined(target)

    @property
    def as_ellipsoid(self) -> Ellipsoid:
        return self.ellipsoid

    def support_within(self, goals: Floats, cut: Strips) -> Floats:
        return self.ellipsoid.support(goals, self.cuts + cut)

    def clipped(self, points: Floats) -> Floats:
        return points.clip(*self._readings.parameters.bounds)

    def volume(self) -> float:
        """The volume of the ellipsoid, if there are no prior limits."""
        if len(self._readings.prior):
            raise self._lacks("formula for its volume once prior limits cut it")
        if len(self._reduction.directions):
            raise self._readings.undetermined(self._reduction.directions)
        log_ball = self.size / 2 * np.log(np.pi) - special.gammaln(self.size / 2 + 1)
        return float(np.exp(log_ball + np.linalg.slogdet(self.ellipsoid.root)[1]))

    def with_wider_errors(self, factor: float) -> "BallSet":
        return BallSet(self._readings, self._squares, factor * self._radius, self._weighting_error)

    def least_error_factor(self) -> tuple[float, str]:
        return self._least_radius() / self._radius, ""
