"""A nonlinear model that has met its data."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import Noise, noise_from_plain, noise_to_plain
from tightfit.nonlinear.data import Columns
from tightfit.nonlinear.inputs import CurveInputs
from tightfit.nonlinear.problem import CurveProblem
from tightfit.nonlinear.statement import Statement, checked_parameters
from tightfit.observations.forward import CurveAtRows, Forward, PythonFunction
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.observations.rounding import last_place
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.posterior import Posterior
from tightfit.results.input_noise import InputNoise
from tightfit.results.points import Points
from tightfit.results.storage.tables import table_from_plain, table_to_plain
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import Sampler
from tightfit.tables.source import Table
from tightfit.tables.times import origin_notes

#: A Python function is given all the rows at once, since it may integrate along them, and every draw's are kept.
MAX_FUNCTION_ROWS = 5000


class CurveValues(Quantities):
    """The model's values at some rows. `params` are parameters that fit."""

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
                    all_rows.append(self.at(sampler.parameters(points)))
                values = all_rows[0][:, part]
            return (tamed(values) - level[part]).T

        return Evaluator(level, np.ones(len(level)), 8 * np.spacing(np.abs(level)), offsets, in_order=is_function)


class CurveModel(TableModel):
    """`response` names the column of readings, if `y` came from one. The type of `y` says how exact it is."""

    kind = "curve"
    problem: CurveProblem

    def __init__(
        self,
        statement: Statement,
        parameters: Parameters,
        response: str | None,
        data: Table,
        y: Floats,
        stated: Noise,
        outliers: int,
        budget: float,
        input_noise: InputNoise | None,
    ) -> None:
        self.columns = Columns(statement, response, units=data.units)
        self.title = statement.title
        self.inputs = statement.inputs
        self.response = response or "y"
        self.data = data
        self.stated = stated
        self.origins = self.columns.origins(data.frame)
        self.y = y.astype(float)
        self._y_type = y.dtype.name
        self.noise = stated.resolved(self.y, data.frame, data.steps.get(response or ""))

        terms = self.columns.terms(data.frame, self.origins)
        self.columns.require_precise(data.frame, terms)
        self._fitted: Forward
        if isinstance(statement.form, Curve):
            self._fitted = CurveAtRows(statement.form, terms)
        else:
            self._fitted = PythonFunction.tried(statement.form, terms.values, parameters)
        readings = Readings(self._fitted, self.y, parameters, data.frame.index, last_place(y))
        measurement = replace(Measurement.of(readings, self.noise, outliers, stated), budget=budget)
        self.input_noise = input_noise
        if input_noise is not None:
            inputs = CurveInputs(data.frame, tuple(input_noise.stated), self.origins, self._model_at)
            measurement = measurement.with_inputs(inputs, input_noise.sources(data))
        self.problem = CurveProblem.from_measurement(measurement, self.noise, stated)

    def to_plain(self) -> dict[str, Any]:
        measurement = self.problem.measurement
        parameters = measurement.parameters
        if self.expression is None:
            raise InputError(
                "A Python function cannot be saved, because loading a file never runs code. "
                'Write the model as an expression, such as "a * exp(-b * x)".'
            )
        constraints = parameters.constraints
        starts = zip(parameters.names, parameters.start.tolist(), strict=True)
        return {
            "expression": self.title,
            "parameters": parameters.names,
            "response": self.columns.response,
            "range": self.ranges,
            "start": {name: value for name, value in starts if not np.isnan(value)},
            "bounds": parameters.bounds.tolist(),
            **({"constraints": [constraints.rows, -constraints.low]} if len(constraints) else {}),
            "prior": "uniform" if parameters.is_uniform else "invariant",
            "outliers": measurement.outliers,
            "budget": measurement.budget,
            "noise": noise_to_plain(self.stated),
            **(self.input_noise.to_plain() if self.input_noise else {}),
            "data": table_to_plain(self.data),
            "y": self.y,
            "y_type": self._y_type,
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The model that `to_plain` described."""
        names = tuple(fields.texts("parameters"))
        if fields["y_type"] not in ("float16", "float32", "float64"):
            raise fields.wrong("y_type", "float16, float32 or float64")
        y = checks.finite(fields.array("y", None), "y").astype(fields["y_type"])
        constraints = fields.get("constraints")
        statement = Statement.written(Expression.parse(fields.text("expression"), "The model"), names)
        return cls(
            statement,
            checked_parameters(names, fields.part("start"), fields["bounds"], fields["prior"], constraints),
            None if fields["response"] is None else fields.text("response"),
            table_from_plain(fields.part("data"), len(y)),
            y,
            noise_from_plain(fields["noise"]),
            fields.whole("outliers"),
            fields.number("budget"),
            InputNoise.from_plain(fields, statement.inputs),
        )

    def _model_at(self, frame: pd.DataFrame) -> Forward:
        fitted = self._fitted
        if frame is self.data.frame:
            return fitted
        terms = self.columns.terms(frame, self.origins)
        if isinstance(fitted, PythonFunction):
            return replace(fitted, arguments=terms.values)
        return CurveAtRows(cast(CurveAtRows, fitted).curve, terms)

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        model = self._model_at(frame)
        if frame is not self.data.frame:
            undefined = np.flatnonzero(~np.isfinite(model.values(params)))
            if len(undefined):
                raise InputError(f"The model is undefined or infinite in {phrase(frame.index, undefined)}.")
        return CurveValues(self.problem.posterior, model, params)

    def defined(self, frame: pd.DataFrame, params: Floats) -> Bools:
        return np.isfinite(self._model_at(frame).values(params))

    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        return self.columns.read(new, noise, None)

    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        table = self.columns.read(new, noise, self.response)
        y = table.frame[self.response].to_numpy(float)
        if noise is not None:
            noise = noise.resolved(y, table.frame, table.steps.get(self.response))
        return table, y, noise

    def at_rows(self, points: Points, rows: Ints) -> Quantities:
        values = points.quantities
        assert isinstance(values, CurveValues)
        return CurveValues(values.posterior, values.model.of_rows(rows), values.params)

    @property
    def expression(self) -> Curve | None:
        form = self.columns.statement.form
        return form if isinstance(form, Curve) else None

    @property
    def is_pointwise(self) -> bool:
        return self.expression is not None

    def notes(self, params: Floats) -> list[str]:
        return [*origin_notes(self.origins), *super().notes(params)]
