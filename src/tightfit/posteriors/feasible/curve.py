"""The consistency set of a nonlinear model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Bools, Floats
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import Bounded
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.feasible.ball import MEMBERSHIP_TOLERANCE
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.paving import Paving
from tightfit.sets.polytope import coordinates
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import box_support


class CurveSet(ParameterSet):
    """The parameters, within the prior limits, for which the model is defined and agrees with the readings."""

    shape = "curved"

    def __init__(self, setup: Setup) -> None:
        super().__init__(len(setup.names))
        self._setup = setup
        low, high = setup.likelihood.reach()
        rounding = 4 * EPS * (np.abs(setup.y) + np.abs([high, low])) + TINY
        if setup.y_rounding is not None:
            rounding += setup.y_rounding
        #: The least and the greatest value that the model may have in each row.
        self.value_limits = np.array([setup.y - high, setup.y - low]) + [[-1], [1]] * rounding

    @cached_property
    def paving(self) -> Paving | None:
        """Boxes that cover the set. None if nothing but the prior limits can be guaranteed."""
        setup = self._setup
        tape = setup.model.tape
        if tape is None or not np.isfinite(self.value_limits).any():
            return None
        try:
            return Paving.searched(tape, self.value_limits, setup.outliers, setup.prior, setup.budget)
        except EmptySet:
            raise setup.conflict() from None

    def _agree(self, values: Floats) -> Bools:
        setup = self._setup
        radius = setup.likelihood.radius
        if radius is not None:
            return np.linalg.norm(setup.standardised(values), axis=1) <= radius * (1 + MEMBERSHIP_TOLERANCE)
        slack = 8 * EPS * np.abs(np.nan_to_num(values))
        agree = (self.value_limits[0] <= values + slack) & (values - slack <= self.value_limits[1])
        return np.asarray((~agree).sum(axis=1) <= setup.outliers)

    def holds(self, points: Floats) -> Bools:
        lower, upper = self._setup.prior
        inside = np.asarray(((lower <= points) & (points <= upper)).all(axis=1))
        if inside.any():
            inside[inside] = self._setup.model.reduced(points[inside], self._agree)
        return inside

    def upper_limits(self, goals: Floats) -> Floats:
        return self.limits(goals)[1]

    def limits(self, target: Floats) -> Floats:
        """Guaranteed limits on target @ x: the lower ones, and under them the upper."""
        paving = self.paving
        axis, plain = coordinates(target)
        box = self._setup.prior if paving is None else paving.hull
        limits = np.where(plain, box[:, axis], [-box_support(-target, *box), box_support(target, *box)])
        if paving is not None and not plain.all():
            names = [f"x{j}" for j in range(target.shape[1])]
            line = Curve(Expression.parse("+".join(f"c{name}*{name}" for name in names)), names)
            limits[:, ~plain] = paving.ranges(line.tape(target[~plain]))
        return limits

    def ranges(self, model: Model) -> Floats:
        """Guaranteed limits on a model's values."""
        tape = model.tape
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
        return self._setup.closest_fit()[0], "at least"
