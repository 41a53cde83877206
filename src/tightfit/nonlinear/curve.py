"""A nonlinear model as it was stated, and when it has met its data."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields, Since
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.estimation.bands.curves import OnCurve
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.expressions.curve import Curve
from tightfit.noise import Noise, noise_from_plain, noise_to_plain
from tightfit.nonlinear.data import CurveColumns
from tightfit.nonlinear.equations import StatedEquations
from tightfit.nonlinear.groups import GroupedParameters, Grouping, read_model
from tightfit.nonlinear.inputs import CurveInputs
from tightfit.nonlinear.problem import CurveProblem
from tightfit.nonlinear.statement import CurveStatement, checked_parameters
from tightfit.observations.forward import CurveAtRows, Forward, PythonFunction
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.observations.rounding import last_place
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.posterior import Posterior
from tightfit.results.input_noise import InputNoise
from tightfit.results.points import Points
from tightfit.results.recipe import Recipe
from tightfit.results.stated_sizes import at_fitted_values
from tightfit.results.storage.tables import table_from_plain, table_to_plain
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import Sampler
from tightfit.tables.censoring import sides_in
from tightfit.tables.source import Request, Table
from tightfit.tables.times import origin_notes

#: A Python function is given all the rows at once, since it may integrate along them, and every draw's are kept.
MAX_FUNCTION_ROWS = 5000

#: A model hands its reading back if its slope by the reading is this near to 1 in every row, over a step of this share
#: of the readings' range.
ECHO_TOLERANCE = 1e-3
ECHO_STEP = 1e-4


class CurveValues(Quantities):
    """The model's values at some rows. `params` are parameters that fit."""

    is_function_of_parameters = True

    def __init__(self, posterior: Posterior, model: Forward, params: Floats) -> None:
        self.posterior = posterior
        self.model = model
        self.params = params

    def at(self, params: Floats) -> Floats:
        return self.model.values(params)

    def guaranteed(self) -> Limits:
        lower, upper = self.posterior.set.ranges(self.model)
        return lower, upper

    def evaluator(self, sampler: Sampler) -> Evaluator:
        level = tamed(self.at(self.params))
        is_function = not self.model.is_pointwise
        if is_function and len(level) > MAX_FUNCTION_ROWS:
            raise InputError(f"Limits from this Python function are limited to {MAX_FUNCTION_ROWS:,} rows at a time.")
        all_rows: list[Floats] = []

        def offsets(points: Floats, part: slice) -> Floats:
            if not is_function:
                values = self.model.of_rows(part).values(sampler.parameters(points))
            else:
                if not all_rows:
                    all_rows.append(self.at(self.posterior.set.clipped(sampler.parameters(points))))
                values = all_rows[0][:, part]
            return (tamed(values) - level[part]).T

        return Evaluator(level, np.ones(len(level)), 8 * np.spacing(np.abs(level)), offsets, in_order=is_function)


@dataclass(frozen=True, kw_only=True)
class CurveRecipe(Recipe):
    """A curve, with what is known of its parameters and of the errors.

    `response` names the column of readings, if they come from one. `budget` is that of `curve_fit`.
    """

    statement: CurveStatement
    parameters: Parameters
    response: str | None
    budget: float

    run_kind = Since(2, "curve_units")
    seconds = 0.1

    @property
    def title(self) -> str:
        return self.statement.title

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.statement.inputs

    @property
    def columns(self) -> CurveColumns:
        """How the rows to fit are read."""
        return CurveColumns(self.statement, self.response)

    def request(self, where: str | None) -> Request:
        """What a fit needs of a table."""
        request = self.columns.request(self.noise, self.response, where)
        if self.response not in self.inputs:
            request = replace(request, censorable=self.response)
        return self.input_noise.added_to(request) if self.input_noise else request

    def require_matching_units(self, table: Table) -> None:
        self.columns.require_matching_units(self.noise, table)

    def model(self, table: Table) -> "CurveModel":
        recipe, table = self.settled(table, self.response)
        return CurveModel(recipe, *self.columns.apart(table))

    def to_plain(self) -> dict[str, Any]:
        parameters = self.parameters
        if not isinstance(self.statement.form, Curve):
            raise InputError(
                "A Python function cannot be saved, because loading a file never runs code. "
                'Write the model as an expression, such as "a * exp(-b * x)".'
            )
        constraints = parameters.constraints
        starts = zip(parameters.names, parameters.start.tolist(), strict=True)
        return {
            "expression": self.title,
            **(self.statement.equations.stated.to_plain() if self.statement.equations else {}),
            "parameters": parameters.names,
            **self.statement.grouping.to_plain(),
            "response": self.response,
            "start": {name: value for name, value in starts if not np.isnan(value)},
            "bounds": parameters.bounds.tolist(),
            **({"constraints": Since(2, [constraints.rows, -constraints.low])} if len(constraints) else {}),
            "prior": "uniform" if parameters.is_uniform else "invariant",
            "outliers": self.outliers,
            "budget": self.budget,
            "noise": noise_to_plain(self.noise),
            **({"input_noise": self.input_noise.to_plain()} if self.input_noise else {}),
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """That of a saved fit or run."""
        names = tuple(fields.texts("parameters"))
        constraints = fields.get("constraints")
        expression, _ = read_model(fields.text("expression"))
        equations = StatedEquations.from_plain(fields)
        statement = CurveStatement.written(expression, names, equations)
        return cls(
            statement=statement.with_groups(Grouping.from_plain(fields, equations.brackets if equations else None)),
            parameters=checked_parameters(names, fields.part("start"), fields["bounds"], fields["prior"], constraints),
            response=None if fields["response"] is None else fields.text("response"),
            budget=fields.number("budget"),
            noise=noise_from_plain(fields["noise"]),
            input_noise=InputNoise.from_plain(fields, statement.inputs),
            outliers=fields.whole("outliers"),
        )


def _echoes(model: Forward, shifted: Forward, step: float, size: int, params: Floats) -> Bools:
    """Where a model that has the reading as an input only hands it back, and so would fit any readings exactly.

    `shifted` is the model at readings that are greater by `step`, and `size` is the number of its parameters.
    """
    echoes = np.zeros(len(params), bool)
    for block in model.blocks(len(params)):
        with np.errstate(all="ignore"):
            slopes = (shifted.values(params[block, :size]) - model.values(params[block, :size])) / step
        echoes[block] = (np.abs(slopes - 1) < ECHO_TOLERANCE).all(axis=1)
    return echoes


class CurveModel(TableModel):
    """A curve that has met its data. The type of `y` says how exact it is.

    If the data are `some_of` a longer record, that and their rows in it give the origins, groups and recorded inputs.
    """

    kind = "curve"
    problem: CurveProblem

    def __init__(
        self, recipe: CurveRecipe, data: Table, y: Floats, some_of: tuple[pd.DataFrame, Ints] | None = None
    ) -> None:
        self.recipe = recipe
        self.columns = replace(recipe.columns, units=data.units)
        self.title = recipe.title
        self.inputs = recipe.inputs
        self.response = recipe.response or "y"
        self.data = data
        self.stated = recipe.noise
        self.input_noise = recipe.input_noise
        self._record = record = data.frame if some_of is None else some_of[0]
        self.origins = self.columns.origins(record)
        self.y = y.astype(float)
        self._y_type = y.dtype.name

        terms = self.columns.terms(data.frame, self.origins)
        self.columns.require_precise(data.frame, terms)
        form = recipe.statement.form
        grouping = recipe.statement.grouping
        self._grouped = GroupedParameters(grouping, recipe.parameters, record) if grouping.columns else None
        self._fitted: Forward
        self._equations = recipe.statement.equations
        if self._equations:
            whole = self._equations.at(record, self.origins, record)
            self._fitted = whole if some_of is None else whole.of_rows(some_of[1])
        elif isinstance(form, Curve):
            self._fitted = CurveAtRows(form, terms)
        else:
            self._fitted = PythonFunction.tried(form, terms.values, recipe.parameters)
        self._fitted = self._in_groups(self._fitted, data.frame)
        parameters = self._grouped.parameters if self._grouped else recipe.parameters
        if recipe.response in self.inputs and np.ptp(self.y):
            step = ECHO_STEP * float(np.ptp(self.y))
            shifted = self._model_at(data.frame.assign(**{self.response: self.y + step}))
            parameters = replace(
                parameters, is_void=partial(_echoes, self._fitted, shifted, step, len(parameters.names))
            )
        readings = Readings(
            self._fitted, self.y, parameters, data.frame.index, last_place(y), sides=sides_in(data.frame)
        )
        weighted = at_fitted_values(self.stated, readings, self.response, data.frame, recipe.outliers)
        self.noise = weighted.resolved(self.y, data.frame, data.steps.get(recipe.response or ""))
        measurement = replace(Measurement.of(readings, self.noise, recipe.outliers, self.stated), budget=recipe.budget)
        if self.input_noise is not None:
            inputs = CurveInputs(data.frame, tuple(self.input_noise.stated), self.origins, self._model_at)
            measurement = measurement.with_inputs(inputs, self.input_noise.sources(data))
        self.problem = CurveProblem.from_measurement(measurement, self.noise, self.stated)

    def to_plain(self) -> dict[str, Any]:
        rows = {"range": self.ranges, "data": table_to_plain(self.data), "y": self.y, "y_type": self._y_type}
        return self.recipe.to_plain() | rows

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The model that `to_plain` described."""
        if fields["y_type"] not in ("float16", "float32", "float64"):
            raise fields.wrong("y_type", "float16, float32 or float64")
        y = checks.finite(fields.array("y", None), "y").astype(fields["y_type"])
        return cls(CurveRecipe.from_plain(fields), table_from_plain(fields.part("data"), len(y)), y)

    def _model_at(self, frame: pd.DataFrame) -> Forward:
        fitted = self._fitted
        if frame is self.data.frame:
            return fitted
        if self._equations:
            return self._in_groups(self._equations.at(frame, self.origins, self._record), frame)
        terms = self.columns.terms(frame, self.origins)
        if isinstance(fitted, PythonFunction):
            return replace(fitted, arguments=terms.values)
        return self._in_groups(CurveAtRows(cast(Curve, self.columns.statement.form), terms), frame)

    def _in_groups(self, curve: Forward, frame: pd.DataFrame) -> Forward:
        return self._grouped.model(curve, frame) if self._grouped else curve

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        model = self._model_at(frame)
        if frame is not self.data.frame:
            if self._grouped:
                self._grouped.require_known(frame)
            undefined = np.flatnonzero(~np.isfinite(model.values(params)))
            if len(undefined):
                raise InputError(
                    f"The model is undefined or infinite in {phrase(frame.index, undefined)}.{model.why_undefined}"
                )
        return CurveValues(self.problem.posterior, model, params)

    def defined(self, frame: pd.DataFrame, params: Floats) -> Bools:
        if self._equations and self._equations.recorded:
            raise InputError(
                "These equations follow a record of inputs, so they need it whole. Use predict, not apply."
            )
        is_known = self._grouped.known(frame) if self._grouped else True
        return np.isfinite(self._model_at(frame).values(params)) & is_known

    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        return self.columns.read(new, self.columns.request(noise, None))

    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        table = self.columns.read(new, self.columns.request(noise, self.response))
        y = table.frame[self.response].to_numpy(float)
        if noise is not None:
            noise = noise.resolved(y, table.frame, table.steps.get(self.response))
        return table, y, noise

    def at_rows(self, points: Points, rows: Ints) -> Quantities:
        values = points.quantities.points if isinstance(points.quantities, OnCurve) else points.quantities
        assert isinstance(values, CurveValues)
        return CurveValues(values.posterior, values.model.of_rows(rows), values.params)

    @property
    def groups(self) -> Collection[str]:
        return list(self.columns.statement.grouping.columns.values())

    def abscissa(self) -> pd.Series | None:
        """The time of differential equations, or the one input beside the groups."""
        names = [name for name in self.inputs if name not in self.groups]
        if self._equations:
            names = [self._equations.stated.time]
        return self.data.frame[names[0]] if len(names) == 1 and names[0] in self.ranges else None

    @property
    def expression(self) -> Curve | None:
        form = self.columns.statement.form
        return form if isinstance(form, Curve) and not (self._equations or self._grouped) else None

    @property
    def is_pointwise(self) -> bool:
        return not self._equations.recorded if self._equations else isinstance(self.columns.statement.form, Curve)

    def notes(self, params: Floats) -> list[str]:
        return [
            *(self._equations.notes() if self._equations else ()),
            *origin_notes(self.origins),
            *super().notes(params),
        ]
