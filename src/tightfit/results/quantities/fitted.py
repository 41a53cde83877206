"""From a fit to an equation: for its parameters, its predictions, new readings and inverse readings."""

import ast
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.curves import OnCurve
from tightfit.estimation.bands.quantities import Quantities
from tightfit.expressions.curve import Curve
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, apply, named
from tightfit.expressions.reader import Reader
from tightfit.expressions.syntax import name_of, parsed
from tightfit.noise import Noise
from tightfit.noise.further import Further, NewReadings
from tightfit.noise.source import Source, sources_of
from tightfit.observations.forward import CurveAtRows
from tightfit.posteriors.further import may_be_steady
from tightfit.results.budget.questions import as_rows
from tightfit.results.inversion import Inversion
from tightfit.results.linearised import jacobian, sized
from tightfit.results.points import Points
from tightfit.results.quantities.curves import InvertedCurve, given_names
from tightfit.results.quantities.equation import Combination, Equation, Known, Secant, names_in
from tightfit.results.quantities.stating import error_of, key_of, repeat_label, rounding_repeats
from tightfit.results.quantities.variables import Calibration, Variable, new_key
from tightfit.results.quantity import chosen_points
from tightfit.results.table_model import TableModel


class _ParameterReader(Reader):
    """Reads a[2] as the name of one group's parameter."""

    def expression(self, text: str) -> Expression:
        return Expression(text, self.read(parsed(text, self.what)))

    def read(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Subscript(value=ast.Name() as name, slice=ast.Constant(value=str() as label)):
                return named(f"{name_of(name)}[{label}]")
            case ast.Subscript(value=ast.Name() as name, slice=label):
                return named(f"{name_of(name)}[{ast.unparse(label)}]")
        return super().read(tree)


def of_value(fit: Calibration, quantity: Any) -> Equation:
    """For an expression of the parameters, a list of their names, weights on them, or the model at new data."""
    names = fit.fit.model.problem.names
    if isinstance(quantity, str) and quantity in names:
        return _parameters(fit)[quantity]
    if isinstance(quantity, str) and not os.path.isfile(quantity):
        return _of_expression(fit, _ParameterReader("The quantity").expression(quantity))
    equation = at_points(fit, chosen_points(fit.fit.model, fit.params, as_rows(quantity)))
    return replace(equation, count=None) if is_single(quantity) else equation


def of_reading(fit: Calibration, new: Any, asked: NewReadings) -> Equation:
    """For a further reading at each row."""
    if isinstance(new, list | tuple | np.ndarray) or (isinstance(new, str) and not os.path.isfile(new)):
        raise InputError("A new reading needs its inputs, such as {'x': 5.0}. A parameter has no error of its own.")
    points, _ = fit.fit.model.further_limits(fit.fit.solution, as_rows(new), asked)
    assert points.noise is not None
    equation = at_points(fit, points) + errors_of(fit, points.noise, asked.noise, points.quantities)
    return replace(equation, count=None) if is_single(new) else equation


def is_single(quantity: Any) -> bool:
    """Whether one row was given as a number for each input, or as one weight for each parameter."""
    if isinstance(quantity, dict):
        return not any(isinstance(value, list | tuple) or np.ndim(value) for value in quantity.values())
    return (
        isinstance(quantity, list | tuple | np.ndarray) and np.ndim(quantity) == 1 and not isinstance(quantity[0], str)
    )


def _parameters(fit: Calibration) -> dict[str, Equation]:
    names = fit.fit.model.problem.names
    return {name: Equation.of(Combination(fit, row[None])) for name, row in zip(names, np.eye(len(names)), strict=True)}


def _of_expression(fit: Calibration, expression: Expression) -> Equation:
    parameters = _parameters(fit)
    unknown = [name for name in expression.names if name not in parameters]
    if unknown or expression.has_text:
        raise InputError(
            f"There is no parameter {checks.listed(list(map(repr, unknown))) or 'that is text'}. The parameters are "
            f"{checks.listed(list(parameters))}. In an expression, a name with other signs goes in `backticks`."
        )
    equation = Equation.substituted(expression.root, parameters)
    if len(expression.names) < 2 or fit.posterior.set.cheap_limits:
        return equation
    curve = Curve(expression, list(parameters))
    model = CurveAtRows(curve, curve.terms_in(Scope(pd.DataFrame(index=[0]), {})))
    return equation.within(model.values(fit.params), *fit.posterior.set.ranges(model))


def at_points(fit: Calibration, points: Points) -> Equation:
    """The model's true value at each."""
    model = fit.fit.model
    equation = _of_quantities(fit, points.quantities)
    if points.frame is not None and isinstance(model, TableModel):
        return replace(equation, outside=model.outside(points.frame))
    return equation


def _of_quantities(fit: Calibration, quantities: Quantities) -> Equation:
    plain = quantities.points if isinstance(quantities, OnCurve) else quantities
    values = plain.at(fit.params)
    count = len(values)
    if not count:
        raise InputError("A quantity needs at least one row.")
    if plain.target is not None:
        equation = Equation.of(Combination(fit, plain.target), count)
        allowance = plain.allowance + np.zeros(count)
        return equation + Equation.of(Known.between(0 * values, -allowance, allowance)) if allowance.any() else equation
    model = getattr(plain, "model", None)
    if isinstance(model, CurveAtRows):
        lower, upper = model.terms.interval()
        terms = [Equation.of(Known.between(*term)) for term in zip(model.terms.values.T, lower.T, upper.T, strict=True)]
        operands = [*_parameters(fit).values(), *terms]
        root, names = model.curve.of_terms
        equation = Equation.substituted(root, dict(zip(names, operands, strict=True)))
    else:
        equation = Equation.of(Combination(fit, jacobian(plain, fit.fit.solution), np.arange(count), plain))
    return replace(equation, count=count).within(values, *quantities.guaranteed())


def errors_of(fit: Calibration, noise: Noise, given: Noise | None, at: Quantities) -> Equation:
    """The errors of later readings of these quantities. `given` is their noise as the user stated it, if at all."""
    values = at.at(fit.params)
    model = fit.fit.model
    assert isinstance(model, TableModel)
    grouped = {part.budget_name for part in (given or model.stated).parts if part.ungrouped() is not part}
    total = Equation.constant(np.array(0.0))
    sources = sources_of(noise, len(values))
    for source in sources:
        if source.error.couples_rows and source.shared is None:
            raise InputError(f"{source.noise} describes a whole record, so later readings need noise=.")
        variable = _later_variable(fit, source, noise, source.name in grouped)
        growth: Floats | float = 1.0
        if not (source.is_stated or source.shared):
            growth = fit.fit.solution.bands.further.growth(values, at.target)
        numbers = np.arange(len(values)) if variable.lacks_groups else None
        repeats = rounding_repeats(source, (sized(one, at, fit.fit.solution) for one in sources), values, fit.key)
        if variable.fit and not source.shared and may_be_steady(source.error, fit.posterior.density):
            repeats = repeat_label(source, fit.key), np.ones(1)
        total += error_of(source, variable, -source.error.center, growth, numbers, repeats)
    return total


def _later_variable(fit: Calibration, source: Source, noise: Noise, is_grouped: bool) -> Variable:
    """A shared error of the fit's is the very draw that it had, or else another that all later readings share."""
    name = source.noise.source_name
    if source.shared and source.name in noise.same_draws:
        for move in fit.moves:
            if move.variable.name == name:
                return move.variable
        raise InputError(f"For a quantity to share the {name} with the fit, that needs a stated size and an id.")
    variable = Variable.of(source, key_of(source), fit=None if source.is_stated else fit)
    variable = replace(variable, label=f"new reading: {variable.label}")
    if source.shared is None:
        # Repeats may have one rounding error, and limits alone do not shrink in a mean.
        is_averaged = source.error.has_distribution and not source.error.has_rounding
        return replace(variable, mean_of=noise.mean_of if is_averaged else 1)
    if is_grouped:
        return replace(variable, key=new_key(), is_shared=False, lacks_groups=True)
    if any(own.noise.source_name == name for own in fit.posterior.stated.sources):
        return replace(variable, key=f"later:{fit.key_of(source)}", is_shared=False)
    return variable


def require_inputs(limits: pd.DataFrame) -> None:
    """Refuse a table of `inverse` in which some reading has no input."""
    if not len(limits):
        raise InputError("A quantity needs at least one reading.")
    for position in np.flatnonzero(limits["value"].isna())[:1]:
        raise InputError(
            f"The reading {limits.index[position]} is {limits['status'].iloc[position]}, so it has no input. Leave it "
            "out, or to look further along the curve, give within=."
        )


def of_inverse(
    fit: Calibration,
    inversion: Inversion,
    limits: pd.DataFrame,
    others: pd.DataFrame | None,
    errors: Further | None,
    stated: Noise | None,
) -> Equation:
    """For a table of `inverse` in which every reading has an input. `others` has the further inputs of each.

    The readings have these `errors`, which the user `stated` so, if at all.

    The true input is x − residual / slope, for the residual of the true curve at the estimate x, and its secant.
    """
    model = inversion.model
    if any(name in model.origins or name not in model.ranges for name in model.inputs):
        raise InputError(
            "A quantity or a standard uncertainty of an inverse reading needs inputs that are numbers, and not times "
            "or groups. With groups, ask for its budget."
        )
    inputs = limits["value"].to_numpy()
    readings = limits.index.to_numpy(float)
    frame = inversion.frame(inputs, others, np.arange(len(inputs)))
    columns = frame if inversion.deviation is None else frame.assign(**{inversion.reading: readings})
    names = given_names(model, inversion.name)
    sought, given = (inversion.name, columns[names].to_numpy(float)) if names else (None, None)
    curve = InvertedCurve(model, fit.params, inversion.name, given)

    responses = Known.exactly(readings)
    if inversion.deviation is not None:
        assert model.left_side is not None
        left = model.scope(columns).doubles(model.left_side)
        responses = Known.between(left.values, *left.interval())
    at = model.quantities(frame, fit.params)
    residual = _of_quantities(fit, at) - Equation.of(responses, len(inputs))
    noise = errors and errors.at_inputs(inputs, readings, responses.value)
    if noise is not None:
        residual += errors_of(fit, noise, stated, at)
    if (
        noise is not errors
    ):  # their sizes may be larger at the true input, which only the guarantee of `inverse` allows for
        residual += Equation.of(Known.between(0 * inputs, inputs - np.inf, inputs + np.inf))

    worst = limits[["worst_lower", "worst_upper"]].to_numpy().T
    slope_graph = None if curve.graph is None else gradient(curve.graph, [curve.input])[0]
    if slope_graph is not None and curve.input not in names_in(slope_graph):
        operands = dict(zip(curve.parameters, _parameters(fit).values(), strict=True))
        operands |= {name: Equation.constant(column) for name, column in curve.given.items()}
        slope = Equation.substituted(slope_graph, operands)
    else:
        box = fit.fit.solution.estimate.worst_case
        slopes = curve.slope_limits(np.minimum(worst[0], inputs), np.maximum(worst[1], inputs), box.lower, box.upper)
        secant = Secant(curve.slopes(inputs), slopes, new_key(), np.arange(len(inputs)), inputs, fit, sought, given)
        slope = Equation.joined(lambda *roots: apply("secant", *roots), [residual, Equation.of(secant)])
    equation = (Equation.constant(inputs) - residual / slope).within(inputs, *worst)
    return replace(equation, outside=model.outside(frame))
