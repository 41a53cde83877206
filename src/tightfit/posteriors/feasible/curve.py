"""The consistency set of a nonlinear model."""

from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Bools, Floats
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression, read_nodes
from tightfit.noise import UniformBall
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sets.paving import Paving
from tightfit.sets.polytope import coordinates
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import box_support


class CurveSet(ParameterSet):
    """The parameters, within the prior limits, for which the model is defined and agrees with the readings."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(len(setup.names))
        self._setup, noise, y = setup, setup.noise, setup.y
        low, high = noise.limits(len(y))
        if isinstance(noise, UniformBall):
            high = noise.reach(len(y))
            low = -high
        self._limits = np.array([y - high, y - low])
        self._limits += [[-1], [1]] * (4 * EPS * (np.abs(y) + np.abs([high, low])) + TINY)

    @cached_property
    def _paving(self) -> Paving | None:
        """None if nothing but the prior limits can be guaranteed."""
        setup = self._setup
        if (tape := setup.model.tape) is None or not np.isfinite(self._limits).any():
            return None
        try:
            return Paving.searched(tape, self._limits, setup.outliers, setup.prior, setup.budget)
        except EmptySet:
            raise setup.conflict() from None

    def _agree(self, values: Floats) -> Bools:
        setup, slack = self._setup, 8 * EPS * np.abs(np.nan_to_num(values))
        agree = (self._limits[0] <= values + slack) & (values - slack <= self._limits[1])
        if isinstance(setup.noise, UniformBall):
            return np.linalg.norm(setup.standardised(values), axis=1) <= setup.noise.radius * (1 + 1e-12)
        return np.asarray((~agree).sum(axis=1) <= setup.outliers)

    def holds(self, points: Floats) -> Bools:
        prior = self._setup.prior
        inside = np.asarray(((prior[0] <= points) & (points <= prior[1])).all(axis=1))
        if inside.any():
            inside[inside] = self._setup.model.reduced(points[inside], self._agree)
        return inside

    def _support(self, goals: Floats) -> Floats:
        return self._linear(goals)[1]

    def halfspaces(self, *, irredundant: bool = False) -> Any:
        """Refused: the set is no polytope."""
        raise InputError("The set of a nonlinear model is curved. Use contains() or support().")

    vertices = volume = halfspaces

    def _linear(self, target: Floats) -> Floats:
        paving, (axis, plain) = self._paving, coordinates(target)
        box = self._setup.prior if paving is None else paving.hull
        limits = np.where(plain, box[:, axis], [-box_support(-target, *box), box_support(target, *box)])
        if paving is not None and not plain.all():
            names = [f"x{j}" for j in range(target.shape[1])]
            line = Expression.of(read_nodes("+".join(f"c{name}*{name}" for name in names)), names)
            limits[:, ~plain] = paving.ranges(line.tape(target[~plain]))
        return limits

    def _ranges(self, model: Model) -> Floats:
        """Guaranteed limits on a model's values."""
        tape = model.tape
        if tape is None or self._paving is None:
            return np.outer([-np.inf, np.inf], np.ones(len(model.inputs)))
        return self._paving.ranges(tape)
