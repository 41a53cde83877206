"""A nonlinear model whose inputs have errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import Floats
from tightfit.errors import InconsistentDataError
from tightfit.expressions.curve import Curve
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import named
from tightfit.expressions.program import Code, Program
from tightfit.noise import Gaussian, Noise
from tightfit.nonlinear.problem import CurveProblem
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.curves.posterior import CurvePosterior
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.inputs.ends import Slopes, allowances, at_ends, conflict, has_sign, intersected
from tightfit.posteriors.inputs.model import NoGuarantee, NoisyInputs
from tightfit.posteriors.inputs.posterior import InputPosterior
from tightfit.results.input_noise import InputNoise
from tightfit.results.input_problem import InputProblem
from tightfit.sets.paving import Paving
from tightfit.solvers.outcomes import EmptySet
from tightfit.tables.source import Table

#: The first search only has to show which way the curve slopes. It gets these shares of the budget in turn.
FIRST_SEARCHES = (0.005, 0.25)
#: It is enough once the slopes of this share of the rows have a sign.
ENOUGH_SIGNS = 0.5
#: The slopes are limited anew at most so often, and only while that takes this share off the allowances.
MAX_ROUNDS = 3
LEAST_GAIN = 0.2
#: The boxes of the fit that stands in for the density only guide its draws, so they get this share of the budget.
STAND_IN_SHARE = 0.05


class CurveInputs(NoisyInputs):
    """`setup` has the rows as they were read. `model_at` gives the model at the rows of any frame."""

    def __init__(
        self,
        setup: Setup,
        table: Table,
        origins: dict[str, Time],
        stated: InputNoise,
        model_at: Callable[[pd.DataFrame], Model],
    ) -> None:
        sources = stated.sources(table)
        super().__init__(table.frame, list(stated.stated), sources, setup.noise, setup.y, setup.parameters.bounds)
        self._setup = setup
        self._origins = origins
        self._model_at = model_at
        self._hull = self.bounds

    def linearised(self, frame: pd.DataFrame, params: Floats) -> tuple[Floats, Floats, Floats]:
        model = self._model_at(frame)
        free = self._setup.parameters.free
        values, *slopes = model.form.slopes(params[None], model.inputs, tuple(free.tolist()))
        jacobian = np.zeros((self.count, len(params)))
        for position, slope in zip(free, slopes, strict=True):
            jacobian[:, position] = np.broadcast_to(slope, (1, self.count))[0]
        return self.readings, np.broadcast_to(values, (1, self.count))[0], jacobian

    def posterior(self, frame: pd.DataFrame, rows: np.ndarray, shifts: Floats | None, noise: Noise) -> CurvePosterior:
        setup = self._setup
        rounding = None if setup.y_rounding is None else setup.y_rounding[rows]
        setup = replace(
            setup, model=self._model_at(frame), y=setup.y[rows], noise=noise, labels=frame.index, y_rounding=rounding
        )
        if shifts is not None:
            return CurvePosterior(replace(setup, y=setup.y + shifts, budget=STAND_IN_SHARE * setup.budget))
        parameters = replace(setup.parameters, bounds=self._hull, start=setup.parameters.start.clip(*self._hull))
        return CurvePosterior(replace(setup, parameters=parameters))

    def start(self) -> Floats:
        plain = CurvePosterior(replace(self._setup, noise=Gaussian()))
        return plain.parameters.filled(plain.solution.point)

    def cases(self) -> list[Posterior]:
        curve = self._setup.model.form
        if not isinstance(curve, Curve) or curve.expression.has_text:
            raise NoGuarantee("only an expression in numbers can be bounded")
        if not self._setup.parameters.is_boxed:
            raise NoGuarantee("they need finite bounds for every parameter")
        try:
            return [self._contracted(_Enclosures(curve, self, self._origins))]
        except EmptySet:
            raise conflict(self, []) from None
        except InconsistentDataError as error:
            raise conflict(self, error.rows) from None

    def _contracted(self, enclosures: "_Enclosures") -> Posterior:
        """A first paving takes each input as an interval. That limits the slopes, and they give the doubled rows."""
        limits = CurveSet(self._setup).value_limits
        for share in FIRST_SEARCHES:
            paving = Paving.searched(enclosures.tape, limits, 0, self._hull, share * self._setup.budget)
            self._hull = paving.hull.clip(*self.bounds)
            slopes = enclosures.slopes(paving)
            if has_sign(slopes).mean() >= ENOUGH_SIGNS:
                break
        case = cast(CurvePosterior, at_ends(self, slopes))
        for _ in range(MAX_ROUNDS):
            assert case.set.paving is not None
            if has_sign(slopes).all():
                break
            before = allowances(self, slopes)[0]
            slopes = intersected(slopes, enclosures.slopes(case.set.paving))
            if not (allowances(self, slopes)[0] < (1 - LEAST_GAIN) * before).any():
                break
            self._hull = case.set.paving.hull.clip(*self.bounds)
            case = cast(CurvePosterior, at_ends(self, slopes))
        case.limits(np.eye(1, len(self._hull.T)))  # finds a conflict while it can still be explained
        return case


class _Enclosures:
    """Interval arithmetic on a curve, with each row's inputs anywhere within their errors."""

    def __init__(self, curve: Curve, model: NoisyInputs, origins: dict[str, Time]) -> None:
        scope = Scope(model.frame, origins)
        exact = [name for name in curve.inputs if name not in model.names]
        ends = [scope.doubles(Expression(name, named(name))).interval() for name in exact]
        corners = np.reshape(ends, (len(exact), 2, model.count)).transpose(1, 2, 0)
        self._corners = np.concatenate([model.intervals, corners], axis=2)
        self._curve = curve
        self._inputs = [*model.names, *exact]
        self._noisy = model.names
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


class CurveInputPosterior(InputPosterior):
    """Its notes also say how close the boxes came."""

    set: CurveSet

    def notes(self) -> list[str]:
        if self.set.paving is None:
            return super().notes()
        return [*super().notes(), *self.set.notes()]


class CurveInputProblem(InputProblem, CurveProblem):  # type: ignore[misc]
    """The `problem` of such a fit."""

    def __init__(self, setup: Setup, model: CurveInputs) -> None:
        super(CurveProblem, self).__init__(CurveInputPosterior(model), setup.parameters.names)
        self.setup = setup

    @property
    def noise(self) -> Noise:
        """The noise model of the readings."""
        return self.setup.noise

    @property
    def ordinary(self) -> CurvePosterior:
        return cast(CurvePosterior, self.posterior.density)
