"""The consistency set of a nonlinear model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, TINY, Bools, Floats
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import Bounded
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.curves.minimax import ClosestFit, closest_fit, conflict
from tightfit.posteriors.curves.solution import Solution
from tightfit.posteriors.feasible.ball import MEMBERSHIP_TOLERANCE
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.reporting import digits
from tightfit.sets.paving import TOLERANCE, Paving
from tightfit.sets.polytope import coordinates
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import box_support

#: The search for modes is told of so many points of the boxes, which cover every piece of the set.
HINTS = 256
#: Limits are called close if the points that fit span all but this share of them.
CLOSE = 5 * TOLERANCE


class CurveSet(ParameterSet):
    """The parameters, within the bounds, for which the model is defined and agrees with the readings."""

    shape = "curved"

    def __init__(self, setup: Setup) -> None:
        super().__init__(len(setup.parameters.names))
        self._setup = setup
        self._bounds = setup.parameters.bounds
        low, high = setup.likelihood.reach()
        rounding = 4 * EPS * (np.abs(setup.y) + np.abs([high, low])) + TINY
        if setup.y_rounding is not None:
            rounding += setup.y_rounding
        #: The least and the greatest value that the model may have in each row.
        self.value_limits = np.array([setup.y - high, setup.y - low]) + [[-1], [1]] * rounding

    @cached_property
    def paving(self) -> Paving | None:
        """Boxes that cover the set. None if nothing but the bounds can be guaranteed."""
        if self._is_proved_empty:
            raise conflict(self._setup, self.closest)
        return self._boxes

    @cached_property
    def _boxes(self) -> Paving | None:
        """The same, or None if the set is empty."""
        setup = self._setup
        if self.why_no_guarantee:
            return None
        tape = setup.model.tape
        assert tape is not None
        try:
            return Paving.searched(tape, self.value_limits, setup.outliers, self._bounds, setup.budget)
        except EmptySet:
            return None

    @property
    def _is_proved_empty(self) -> bool:
        return self._boxes is None and not self.why_no_guarantee

    @cached_property
    def why_no_guarantee(self) -> str:
        """The reason why the guaranteed limits are only the bounds, or nothing if they are more."""
        setup = self._setup
        if not np.isfinite(self.value_limits).any():
            return "the errors have no bound"
        reasons = []
        if not isinstance(setup.model.form, Curve):
            reasons.append("a Python function cannot be bounded")
        unbounded = setup.parameters.named(np.isinf(setup.parameters.widths))
        if unbounded:
            reasons.append(f"a guarantee needs finite bounds for {checks.listed(unbounded)}")
        return ", and ".join(reasons)

    @cached_property
    def solution(self) -> Solution:
        """The least-squares fits."""
        return Solution.searched(self._setup, self._hints())

    def search_again(self, points: Floats) -> None:
        """Find the least-squares fits anew, with these points among the starts."""
        self.solution = Solution.searched(self._setup, np.concatenate([points, self._hints()]))

    def _hints(self) -> Floats:
        free = self._setup.parameters.free
        if self._boxes is None:
            return np.empty((0, len(free)))
        return np.concatenate([self._boxes.points_that_fit, self._boxes.middles(HINTS)])[:, free]

    @cached_property
    def closest(self) -> ClosestFit:
        """The point that needs the least of the errors' limits."""
        return closest_fit(self.solution)

    @cached_property
    def inner_point(self) -> Floats | None:
        """Parameters in the set, and near its middle if it is in one piece. None if none are found."""
        paving = self.paving
        if paving is not None and len(found := paving.points_that_fit):
            middle = found.mean(axis=0, keepdims=True).clip(*self._bounds)
            if self.holds(middle)[0]:
                return middle[0]
        candidates = self._setup.parameters.filled(self.closest.point[None])
        if paving is not None:
            candidates = np.concatenate([candidates, paving.points_that_fit, paving.middles(HINTS)])
        inside = self.holds(candidates)
        return candidates[inside.argmax()] if inside.any() else None

    def _agree(self, values: Floats) -> Bools:
        setup = self._setup
        radius = setup.likelihood.radius
        if radius is not None:
            return np.linalg.norm(setup.standardised(values), axis=1) <= radius * (1 + MEMBERSHIP_TOLERANCE)
        slack = FEW_ROUNDINGS * np.abs(np.nan_to_num(values, posinf=0.0, neginf=0.0))
        agree = (self.value_limits[0] - slack <= values) & (values <= self.value_limits[1] + slack)
        return np.asarray((~agree).sum(axis=1) <= setup.outliers)

    def holds(self, points: Floats) -> Bools:
        lower, upper = self._bounds
        inside = np.asarray(((lower <= points) & (points <= upper)).all(axis=1))
        if inside.any():
            inside[inside] = self._setup.model.reduced(points[inside], self._agree)
        return inside

    def upper_limits(self, goals: Floats) -> Floats:
        return self.limits(goals)[1]

    def limits(self, target: Floats) -> Floats:
        """Guaranteed limits on target @ x: the lower ones, and under them the upper."""
        paving = self.paving
        axis, is_plain = coordinates(target)
        box = self._bounds if paving is None else paving.hull
        limits = np.where(is_plain, box[:, axis], [-box_support(-target, *box), box_support(target, *box)])
        if paving is not None and not is_plain.all():
            names = [f"x{j}" for j in range(target.shape[1])]
            line = Curve(Expression.parse("+".join(f"c{name}*{name}" for name in names)), names)
            limits[:, ~is_plain] = paving.ranges(line.tape(Approximate.stored(target[~is_plain])))
        return limits

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Limits on target @ x that the set is known to reach. They have no width if none are known."""
        paving = self.paving
        # The paving of a ball is that of the box around it, whose points need not fit.
        if paving is None or self._setup.likelihood.radius is not None or not len(paving.points_that_fit):
            return np.zeros(len(target)), np.zeros(len(target))
        values = paving.points_that_fit @ target.T
        return values.min(axis=0), values.max(axis=0)

    def ranges(self, model: Model) -> Floats:
        """Guaranteed limits on a model's values."""
        tape = None if self.paving is None else model.tape
        if tape is None or self.paving is None:
            return np.outer([-np.inf, np.inf], np.ones(len(model.inputs)))
        return self.paving.ranges(tape)

    def widths(self) -> Floats:
        lower, upper = self.limits(np.eye(self.size))
        return upper - lower

    def with_wider_errors(self, factor: float) -> "CurveSet | None":
        if self.paving is None:
            return None
        low, high = self._setup.likelihood.reach()
        growth = (factor - 1) * (high - low) / 2
        return CurveSet(replace(self._setup, noise=Bounded(low=low - growth, high=high + growth)))

    def least_error_factor(self) -> tuple[float, str]:
        return self.closest.factor, "at least"

    def notes(self) -> list[str]:
        """What the guaranteed limits are worth."""
        notes = []
        if self._setup.likelihood.is_bounded and self.inner_point is None:
            notes.append("No parameters that fit every reading were found, so the values are those of the closest fit.")
        if not self._setup.likelihood.is_bounded and np.isinf(self._bounds).all():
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
