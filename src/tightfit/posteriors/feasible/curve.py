"""The consistency set of a nonlinear model."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils import checks
from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, TINY, Bools, Floats, Ints
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import Bounded
from tightfit.observations.forward import Forward
from tightfit.posteriors.curves.minimax import ClosestFit, closest_fit, conflict, minimax_point
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.feasible.ball import MEMBERSHIP_TOLERANCE
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.projection import padded
from tightfit.posteriors.measurement import Measurement
from tightfit.reporting import digits
from tightfit.sets.paving import TOLERANCE, LocalTapes, Paving
from tightfit.sets.polytope import coordinates
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import box_support
from tightfit.solvers.strips import Strips

#: The search for modes is told of so many points of the boxes, which cover every piece of the set.
HINTS = 256
#: Limits are called close if the points that fit span all but this share of them.
CLOSE = 5 * TOLERANCE


def value_limits(measurement: Measurement) -> Floats:
    """The least and the greatest value that the model may have in each row."""
    low, high = measurement.likelihood.reach()
    rounding = 4 * EPS * (np.abs(measurement.y) + np.abs([high, low])) + TINY
    if measurement.readings.y_rounding is not None:
        rounding += measurement.readings.y_rounding
    return np.array([measurement.y - high, measurement.y - low]) + [[-1], [1]] * rounding


def enclosed(model: Forward, limits: Floats, constraints: Strips, outliers: int) -> tuple[Tape | LocalTapes, Floats]:
    """A tape and the limits of its rows. A constraint is a row that comes so often that no outliers could excuse it."""
    repeated = constraints[np.arange(len(constraints)).repeat(outliers + 1)]
    return model.enclosure(repeated.rows), np.hstack([limits, [-repeated.high, -repeated.low]])


class CurveSet(ParameterSet):
    """The parameters, within the prior limits, for which the model is defined and agrees with the readings."""

    shape = "curved"
    cheap_limits = False

    def __init__(self, measurement: Measurement) -> None:
        super().__init__(len(measurement.parameters.names))
        self.measurement = measurement
        self._bounds = measurement.parameters.bounds
        self.value_limits = value_limits(measurement)

    @cached_property
    def paving(self) -> Paving | None:
        """Boxes that cover the set. None if nothing but the bounds can be guaranteed."""
        if self._is_proved_empty:
            raise conflict(self.measurement, self.closest)
        return self._boxes

    @cached_property
    def _boxes(self) -> Paving | None:
        """The same, or None if the set is empty."""
        measurement = self.measurement
        if self.why_no_guarantee:
            return None
        constraints = measurement.parameters.constraints
        tape, limits = enclosed(measurement.model, self.value_limits, constraints, measurement.outliers)
        try:
            return Paving.searched(tape, limits, measurement.outliers, self._bounds, measurement.budget)
        except EmptySet:
            return None

    @property
    def _is_proved_empty(self) -> bool:
        return self._boxes is None and not self.why_no_guarantee

    @cached_property
    def why_no_guarantee(self) -> str:  # type: ignore[override]
        measurement = self.measurement
        if not np.isfinite(self.value_limits).any():
            return "the errors have no bound"
        reasons = []
        if measurement.model.why_not_enclosed:
            reasons.append(measurement.model.why_not_enclosed)
        unbounded = measurement.parameters.named(np.isinf(measurement.parameters.widths))
        if unbounded:
            reasons.append(f"a guarantee needs finite bounds for {checks.listed(unbounded)}")
        return ", and ".join(reasons)

    @cached_property
    def solution(self) -> LeastSquaresSolution:
        """The least-squares fits."""
        return LeastSquaresSolution.searched(self.measurement, self.guesses()[:, self.measurement.parameters.free])

    def guesses(self) -> Floats:
        """Parameters that a search should try, one a row."""
        given = self.measurement.parameters.guesses
        if given is not None:
            return given
        if self._boxes is None:
            return np.empty((0, self.size))
        return np.concatenate([self._boxes.points_that_fit, self._boxes.middles(HINTS)])

    @cached_property
    def closest(self) -> ClosestFit:
        """The point that needs the least of the errors' limits."""
        return closest_fit(self.solution)

    def minimax(self) -> Floats:
        """The parameters whose largest standardised residual is the smallest that a search can find."""
        count = len(self.measurement.y)
        point, _ = minimax_point(self.solution, np.arange(count), np.zeros(count), np.ones(count))
        return self.measurement.parameters.filled(point)

    @cached_property
    def fitting_point(self) -> Floats | None:
        """Parameters in the set, and near its middle if it is in one piece. None if none are found."""
        paving = self.paving
        if paving is not None and len(found := paving.points_that_fit):
            middle = found.mean(axis=0, keepdims=True).clip(*self._bounds)
            if self.holds(middle)[0]:
                return middle[0]
        candidates = self.measurement.parameters.filled(self.closest.point[None])
        if paving is not None:
            candidates = np.concatenate([candidates, paving.points_that_fit, paving.middles(HINTS)])
        inside = self.holds(candidates)
        return candidates[inside.argmax()] if inside.any() else None

    @cached_property
    def central_fit(self) -> Floats | None:
        """The best fit, or if a stated density is 0 there, the `fitting_point`."""
        parameters = self.measurement.parameters
        likelihood = self.measurement.likelihood
        params = parameters.filled(self.solution.point) if parameters.fit is None else parameters.fit
        if likelihood.is_stated and self._is_bounded and not self.holds(params[None])[0]:
            return self.fitting_point
        return params

    def inner_point(self) -> Floats:
        """Or if none are found, those of the closest fit."""
        point = self.fitting_point
        return self.measurement.parameters.filled(self.closest.point) if point is None else point

    def require_not_empty(self) -> None:
        _ = self.paving

    def clipped(self, points: Floats) -> Floats:
        return points.clip(*self._bounds)

    def retracted(self, points: Floats) -> Floats:
        return super().retracted(points) if self._is_bounded else self.clipped(points)

    @cached_property
    def _is_bounded(self) -> bool:
        """Whether the errors are. A censored reading leaves one side open all the same."""
        measurement = self.measurement
        is_confined = np.isfinite(self.value_limits[:, measurement.readings.uncensored]).all()
        return measurement.likelihood.is_bounded or bool(is_confined)

    def suspects(self) -> Ints:
        if not self.measurement.outliers or not np.isfinite(self.value_limits).any():
            return super().suspects()
        broken = np.flatnonzero(~self._rows_that_agree(self.measurement.model.values(self.inner_point())))
        return broken if len(broken) <= self.measurement.outliers else super().suspects()

    def _rows_that_agree(self, values: Floats) -> Bools:
        slack = FEW_ROUNDINGS * np.abs(np.nan_to_num(values, posinf=0.0, neginf=0.0))
        return (self.value_limits[0] - slack <= values) & (values <= self.value_limits[1] + slack)

    def _agree(self, values: Floats) -> Bools:
        measurement = self.measurement
        radius = measurement.likelihood.radius
        if radius is not None:
            return np.linalg.norm(measurement.standardised(values), axis=1) <= radius * (1 + MEMBERSHIP_TOLERANCE)
        return np.asarray((~self._rows_that_agree(values)).sum(axis=1) <= measurement.outliers)

    def holds(self, points: Floats) -> Bools:
        lower, upper = self._bounds
        inside = np.asarray(((lower <= points) & (points <= upper)).all(axis=1))
        inside[inside] = self.measurement.parameters.constraints.hold(points[inside])
        if inside.any():
            inside[inside] = self.measurement.model.reduced(points[inside], self._agree)
        return inside

    def upper_limits(self, goals: Floats) -> Floats:
        return self.limits(goals)[1]

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        paving = self.paving
        axis, is_plain = coordinates(target)
        box = self._bounds if paving is None else paving.hull
        limits = np.where(is_plain, box[:, axis], [-box_support(-target, *box), box_support(target, *box)])
        if paving is not None and not is_plain.all():
            names = [f"x{j}" for j in range(target.shape[1])]
            line = Curve(Expression.parse("+".join(f"c{name}*{name}" for name in names)), names)
            limits[:, ~is_plain] = paving.ranges(line.tape(Approximate.stored(target[~is_plain])))
        return limits[0], limits[1]

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Limits on target @ x that the set is known to reach. They have no width if none are known."""
        paving = self.paving
        # The paving of a ball is that of the box around it, whose points need not fit.
        if paving is None or self.measurement.likelihood.radius is not None or not len(paving.points_that_fit):
            return np.zeros(len(target)), np.zeros(len(target))
        values = paving.points_that_fit @ target.T
        return values.min(axis=0), values.max(axis=0)

    def ranges(self, model: Forward) -> Floats:
        return super().ranges(model) if self.paving is None else self.paving.ranges(model.enclosure())

    def widths(self) -> Floats:
        lower, upper = self.limits(np.eye(self.size))
        return upper - lower

    def with_wider_errors(self, factor: float) -> "CurveSet | None":
        if self.paving is None:
            return None
        low, high = self.measurement.likelihood.reach()
        return CurveSet(_widened(self.measurement, (factor - 1) * (high - low) / 2))

    def least_error_factor(self) -> tuple[float, str]:
        return self.closest.factor, "at least"

    def _unfitted_notes(self) -> list[str]:
        if self._is_bounded and self.fitting_point is None:
            return ["No parameters that fit every reading were found, so the values are those of the closest fit."]
        return []

    def notes(self) -> list[str]:
        notes = self._unfitted_notes()
        if not self._is_bounded and np.isinf(self._bounds).all():
            return notes
        if self.paving is None:
            lead = "There are no guaranteed limits"
            if np.isfinite(self._bounds).any():
                lead = "The guaranteed limits are only the bounds"
            return [*notes, f"{lead}: {self.why_no_guarantee}."]
        widths = self.widths()
        lower, upper = self.inner_limits(np.eye(self.size))
        spanned = float(np.divide(upper - lower, widths, out=np.ones(len(widths)), where=widths > 0).min())
        if spanned > 1 - CLOSE:
            gap = digits.at_least(100 * (1 - spanned) + 1e-3, 1)
            return [*notes, f"The guaranteed limits are within {gap} % of points that fit."]
        return [
            *notes,
            f"The guaranteed limits may be wider than need be: the points found to fit span {int(100 * spanned)} % "
            "or more of each. A larger budget may narrow them.",
        ]


class ProjectedCurveSet(CurveSet):
    """Its limits are those of a whole set, in which each draw of a shared error is a further parameter.

    Membership is judged more cheaply: each row may use the sum of all its limits, within the box of the whole set.

    Args:
        measurement: the rows, with the sum of all their limits.
        with_draws: gives the whole set's measurement, from the fits to that one.
    """

    errors_named = "each reading's own error"

    def __init__(self, measurement: Measurement, with_draws: Callable[[LeastSquaresSolution], Measurement]) -> None:
        super().__init__(measurement)
        self._with_draws = with_draws

    @cached_property
    def _whole(self) -> CurveSet:
        whole = self._with_draws(self.solution)
        assert self.paving is not None
        return CurveSet(whole.within(np.hstack([self.paving.hull, whole.parameters.bounds[:, self.size :]])))

    def holds(self, points: Floats) -> Bools:
        lower, upper = self._box
        return super().holds(points) & ((lower <= points) & (points <= upper)).all(axis=1)

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        return self.limits(np.eye(self.size))

    @cached_property
    def fitting_point(self) -> Floats | None:  # type: ignore[override]
        point = self._whole.fitting_point
        return None if point is None else point[: self.size]

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self._whole.limits(padded(target, self._whole.size))

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self._whole.inner_limits(padded(target, self._whole.size))

    def ranges(self, model: Forward) -> Floats:
        return self._whole.ranges(model.plus_linear(np.zeros((len(model.inputs), self._whole.size - self.size))))

    def suspects(self) -> Ints:
        return self._whole.suspects()

    def with_wider_errors(self, factor: float) -> CurveSet:
        whole = self._whole.measurement
        half_widths = (whole.likelihood.high - whole.likelihood.low) / 2
        wider = _widened(self._with_draws(self.solution), (factor - 1) * half_widths)
        return ProjectedCurveSet(_widened(self.measurement, (factor - 1) * half_widths), lambda _: wider)

    def least_error_factor(self) -> tuple[float, str]:
        return self._whole.least_error_factor()


def _widened(measurement: Measurement, growth: Floats) -> Measurement:
    """The same rows, with limits on their errors that are so much further out."""
    low, high = measurement.likelihood.reach()
    return measurement.with_noise(Bounded(low=low - growth, high=high + growth))
