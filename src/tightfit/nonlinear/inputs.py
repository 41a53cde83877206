"""A nonlinear model whose inputs have errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from tightfit._kernels.intervals import Tape
from tightfit.errors import InconsistentDataError
from tightfit.expressions.curve import Curve
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import named
from tightfit.expressions.program import Code, Program
from tightfit.observations.forward import CurveAtRows, Forward
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.curve import CurveSet, value_limits
from tightfit.posteriors.feasible.union import Case, UnionSet
from tightfit.posteriors.inputs.ends import Slopes, allowances, at_ends, conflict, has_sign, intersected, intervals
from tightfit.posteriors.measurement import Inputs, Measurement, NoGuarantee
from tightfit.sets.paving import Paving
from tightfit.solvers.outcomes import EmptySet

#: The first search only has to show which way the curve slopes. It gets these shares of the budget in turn.
FIRST_SEARCHES = (0.005, 0.25)
#: It is enough once the slopes of this share of the rows have a sign.
ENOUGH_SIGNS = 0.5
#: The slopes are limited anew at most so often, and only while that takes this share off the allowances.
MAX_ROUNDS = 3
LEAST_GAIN = 0.2


@dataclass(frozen=True)
class CurveInputs(Inputs):
    """`model_at` gives the model at the rows of any frame, whose times count from the `origins`."""

    origins: dict[str, Time]
    model_at: Callable[[pd.DataFrame], Forward]

    def readings_in(self, frame: pd.DataFrame, readings: Readings, *, strict: bool) -> Readings:
        return replace(readings, model=self.model_at(frame))

    def guaranteed_set(self, measurement: Measurement) -> UnionSet:
        model = measurement.model
        if not isinstance(model, CurveAtRows) or model.curve.expression.has_text:
            raise NoGuarantee("only an expression in numbers, without groups, can be bounded")
        if not measurement.parameters.is_boxed:
            raise NoGuarantee("they need finite bounds for every parameter")
        try:
            return UnionSet([_contracted(measurement, _Enclosures(model.curve, measurement, self.origins))])
        except EmptySet:
            raise conflict(measurement, []) from None
        except InconsistentDataError as error:
            raise conflict(measurement, error.rows) from None


def _contracted(measurement: Measurement, enclosures: "_Enclosures") -> Case:
    """A first paving takes each input as an interval. That limits the slopes, and they give the doubled rows."""
    limits = value_limits(measurement)
    for share in FIRST_SEARCHES:
        bounds = measurement.parameters.bounds
        paving = Paving.searched(enclosures.tape, limits, measurement.outliers, bounds, share * measurement.budget)
        measurement = measurement.within(paving.hull)
        slopes = enclosures.slopes(paving)
        if has_sign(slopes).mean() >= ENOUGH_SIGNS:
            break
    case = at_ends(measurement, slopes)
    for _ in range(MAX_ROUNDS):
        paving = cast(Paving, cast(CurveSet, case.set).paving)
        if has_sign(slopes).all():
            break
        before = allowances(measurement, slopes)[0]
        slopes = intersected(slopes, enclosures.slopes(paving))
        if not (allowances(measurement, slopes)[0] < (1 - LEAST_GAIN) * before).any():
            break
        measurement = measurement.within(paving.hull)
        case = at_ends(measurement, slopes)
    case.set.limits(np.eye(1, case.set.size))  # finds a conflict while it can still be explained
    return case


class _Enclosures:
    """Interval arithmetic on a curve, with each row's inputs anywhere within their errors."""

    def __init__(self, curve: Curve, measurement: Measurement, origins: dict[str, Time]) -> None:
        inputs = measurement.noisy_inputs
        scope = Scope(inputs.frame, origins)
        exact = [name for name in curve.inputs if name not in inputs.names]
        ends = [scope.doubles(Expression(name, named(name))).interval() for name in exact]
        corners = np.reshape(ends, (len(exact), 2, len(inputs.frame))).transpose(1, 2, 0)
        self._corners = np.concatenate([intervals(measurement), corners], axis=2)
        self._curve = curve
        self._inputs = [*inputs.names, *exact]
        self._noisy = inputs.names
        self.tape = self._tape_of(curve.expression)

    def _tape_of(self, expression: Expression) -> Tape:
        parameters = self._curve.parameters
        program = Program([expression], [*parameters, *self._inputs], by=parameters)
        code = Code.of(program.slope_schedule, parameters, self._inputs)
        columns = self._corners.transpose(1, 2, 0)
        constants = np.broadcast_to(code.constants, (len(columns), *code.constants.shape))
        return Tape(code.rows, code.outputs, np.ascontiguousarray(np.concatenate([columns, constants], axis=1)))

    def slopes(self, paving: Paving) -> Slopes:
        """Those of the residuals, over the boxes. They have no limits where the curve may jump or be undefined."""
        expression = self._curve.expression
        hull = np.broadcast_to(paving.hull[:, None], (2, self._corners.shape[1], paving.hull.shape[1]))
        program = Program([expression], [*self._curve.parameters, *self._inputs], by=self._noisy)
        found = program.enclose(*np.concatenate([hull, self._corners], axis=2))
        rises = found.slope_lower[:, 0], found.slope_upper[:, 0]
        if not has_sign(rises).all():
            tapes = [
                self._tape_of(Expression(expression.text, root)) for root in gradient(expression.root, self._noisy)
            ]
            least, most = np.stack([paving.ranges(tape) for tape in tapes], axis=2)
            rises = intersected(rises, (least, most))
        return np.where(found.continuous, -rises[1], -np.inf), np.where(found.continuous, -rises[0], np.inf)
