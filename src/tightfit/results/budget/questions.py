"""The three things that a budget can be for: a parameter or a prediction, a new reading, and an inverse reading."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.noise.further import NewReadings
from tightfit.reporting import digits
from tightfit.results.budget.sources import Contributions
from tightfit.results.budget.table import Budget
from tightfit.results.inversion import Inversion
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.quantity import chosen_points
from tightfit.results.solution import Solution
from tightfit.results.status import Status
from tightfit.results.table_model import TableModel

#: The curve's slope at an inverse reading is taken over this share of the calibrated range.
SLOPE_STEP = 1e-6


def budget_of_value(model: TableModel, solution: Solution, quantity: Any) -> Budget:
    """For a parameter, weights on the parameters, or the model's true value at one row."""
    return _of_points(model, solution, _single(chosen_points(model, solution.params, as_rows(quantity))))


def budget_of_parameters(model: Model, solution: Solution, quantity: Any) -> Budget:
    """For a parameter or weights on the parameters, of any kind of model."""
    points = _single(chosen_points(model, solution.params, quantity))
    return _of_quantity(model, solution, points, _named(points), _named(points), outside=False)


def typical_budget(model: TableModel, solution: Solution) -> Budget:
    """For the model's true value at the fitted row that is in the middle, by its inputs."""
    inputs = model.data.frame[list(model.inputs)]
    frame = inputs.sort_values(list(model.ranges)).iloc[[len(inputs) // 2]]
    return _of_points(model, solution, Points(model.at(frame, solution.params), frame.index, frame=frame))


def _of_points(model: TableModel, solution: Solution, points: Points) -> Budget:
    described = _described(model, points)
    # A formula names a slope after its input, whose unit is not the slope's.
    parameter = None if described in model.inputs else described
    measures = parameter if points.frame is None else model.response
    return _of_quantity(model, solution, points, described, measures, outside=_is_outside(model, points))


def _of_quantity(
    model: Model, solution: Solution, points: Points, described: str, measures: str | None, *, outside: bool
) -> Budget:
    limits = solution.each(points.quantities, None).iloc[0]
    sources = Contributions(model, solution).of(points.quantities, None)
    return Budget.of(described, measures, sources, limits, solution.risk, outside)


def budget_of_reading(model: TableModel, solution: Solution, new: Any, asked: NewReadings) -> Budget:
    """For a further reading at one row."""
    if isinstance(new, list | tuple | np.ndarray) or (isinstance(new, str) and new in model.problem.names):
        raise InputError("A new reading needs its inputs, such as {'x': [5.0]}. A parameter has no error of its own.")
    points, table = model.further_limits(solution, as_rows(new), asked)
    sources = Contributions(model, solution).of(_single(points).quantities, points.noise)
    described = f"a new reading of {_described(model, points)}"
    return Budget.of(described, model.response, sources, table.iloc[0], solution.risk, _is_outside(model, points))


def budget_of_inverse(
    inversion: Inversion, limits: pd.Series, noise: Noise | None, given: pd.DataFrame | None
) -> Budget:
    """For the input that gives a reading, which has these `limits` and is their name."""
    model, solution = inversion.model, inversion.solution
    step = SLOPE_STEP * (inversion.calibrated[1] - inversion.calibrated[0])
    nearby = limits["value"] + step * np.array([-1.0, 0.0, 1.0])
    frame = inversion.frame(nearby, given, np.zeros(3, int))
    shown = inversion.shown(frame)
    defined = np.isfinite(shown)
    slope = float(np.ptp(shown[defined]) / np.ptp(nearby[defined]))
    if inversion.deviation is not None:
        slope /= abs(model.scope(frame).doubles(inversion.deviation.scale).values[1])
    sources = Contributions(model, solution).of(model.at(frame.iloc[[1]], solution.params), noise)
    sources = [replace(source, sensitivity=source.sensitivity / slope) for source in sources]
    quantity = f"{inversion.name} at {inversion.reading} = {digits.shortest(limits.name)}"
    return Budget.of(quantity, inversion.name, sources, limits, solution.risk, limits["status"] == Status.OUTSIDE_RANGE)


def as_rows(quantity: Any) -> Any:
    """One row may be given as a number for each input."""
    if isinstance(quantity, Real):
        raise InputError(f"Say what {quantity} is: an input, as in {{'x': {quantity}}}, or a reading, with inverse=.")
    if not isinstance(quantity, dict):
        return quantity
    return {
        name: value if isinstance(value, list | tuple) or np.ndim(value) else [value]
        for name, value in quantity.items()
    }


def _is_outside(model: TableModel, points: Points) -> bool:
    return points.frame is not None and bool(model.outside(points.frame).any())


def _single(points: Points) -> Points:
    if len(points.index) != 1:
        raise InputError(f"A budget is for one quantity, and these are {len(points.index):,}. Ask for each in turn.")
    return points


def _named(points: Points) -> str:
    return str(points.index[0]) if isinstance(points.index[0], str) else "a combination of the parameters"


def _described(model: TableModel, points: Points) -> str:
    if points.frame is None:
        return _named(points)
    inputs = [f"{name} = {digits.shortest(points.frame[name].iloc[0])}" for name in model.inputs]
    return f"{model.response} at {', '.join(inputs)}" if inputs else model.response
