"""A nonlinear model as the user stated it: which names are parameters, and what is known of those."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import FEW_ROUNDINGS, Floats
from tightfit._utils.quantities import magnitudes
from tightfit.errors import InputError
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.nonlinear.equations import Equations, StatedEquations
from tightfit.nonlinear.groups import Grouping, read_model
from tightfit.observations.parameters import Parameters
from tightfit.tables.options import column_names, is_path

MAX_PARAMETERS = 20
PRIORS = ("invariant", "uniform")


def is_array(data: Any) -> bool:
    """Whether the data are SciPy's x: one input, or a row for each."""
    return column_names(data) is None and not is_path(data)


def plain_inputs(array: Any) -> Floats:
    """SciPy's x as doubles. In a list of inputs each may have a unit of its own."""
    has_rows = isinstance(array, list | tuple) and all(getattr(row, "shape", ()) for row in array)
    return checks.numeric([magnitudes(row, "data") for row in array] if has_rows else magnitudes(array, "data"), "data")


@dataclass(frozen=True)
class CurveStatement:
    """The model's title, the model, and the names of its parameters and of its inputs.

    With `equations`, the model is what is read of their states.
    """

    title: str
    form: Curve | Callable[..., Any]
    names: tuple[str, ...]
    inputs: tuple[str, ...]
    equations: Equations | None = None
    grouping: Grouping = field(default_factory=Grouping)

    @classmethod
    def of(
        cls, model: Any, data: Any, start: Any, bounds: Any, taken: list[str | None], stated: StatedEquations | None
    ) -> Self:
        """A function's inputs are all the columns but those that are `taken` for the readings and their noise."""
        if isinstance(model, str) or stated:
            expression, _ = read_model(model)
            used = expression.names
            if stated:
                stated.require_own_names(_named(start, bounds))
                used = stated.names(expression)
            return cls.written(expression, _expression_parameters(used, data, start, bounds), stated)
        if not callable(model) or is_path(data):
            raise InputError(
                "model must be an expression, or a function f(x, *params) with data as an array or a frame."
            )
        names = _function_parameters(model, start, bounds)
        if not is_array(data):
            inputs = tuple(name for name in column_names(data) or () if name not in taken)
        elif plain_inputs(data).ndim < 2:
            inputs = ("x",)
        else:
            inputs = tuple(f"x{j}" for j in range(len(data)))
        return cls(f"{getattr(model, '__name__', 'f')}(x, {', '.join(names)})", model, names, inputs)

    @classmethod
    def written(cls, expression: Expression, names: tuple[str, ...], stated: StatedEquations | None) -> Self:
        """An expression with these parameters."""
        if stated:
            equations = Equations(stated, expression, names)
            readout = Curve(expression, [*names, *stated.derivatives])
            return cls(expression.text, readout, names, equations.inputs, equations)
        curve = Curve(expression, names)
        return cls(expression.text, curve, names, curve.inputs)

    def with_groups(self, grouping: Grouping) -> Self:
        """The columns of their labels are inputs too."""
        grouping.require_parameters(self.names)
        return replace(self, grouping=grouping, inputs=tuple(dict.fromkeys([*self.inputs, *grouping.columns.values()])))

    @property
    def labels(self) -> list[str]:
        """The inputs that only name groups."""
        used = self.equations or cast(Curve, self.form)
        return [name for name in self.grouping.columns.values() if name not in used.inputs]


def _is_mapping(given: Any) -> bool:
    return hasattr(given, "keys")


def _named(start: Any, bounds: Any) -> list[str]:
    """The names that `start` and `bounds` give, if they are mappings."""
    return list(dict.fromkeys(name for given in (start, bounds) if _is_mapping(given) for name in given.keys()))  # noqa: SIM118 (a Series iterates over its values)


def _expression_parameters(used: tuple[str, ...], data: Any, start: Any, bounds: Any) -> tuple[str, ...]:
    columns = column_names(data)
    names = _named(start, bounds)
    unused = [name for name in names if name not in used]
    if unused:
        raise InputError(
            f"There is a start or a bound for {checks.listed(unused)}, which the model does not use. It uses "
            f"{checks.listed(used) or 'no names'}."
        )
    both = [name for name in names if name in (columns or ())]
    if both:
        raise InputError(f"{checks.listed(both)} is both a column and a parameter. Rename one.")
    is_by_position = any(given is not None and not _is_mapping(given) for given in (start, bounds))
    if names and not is_by_position:
        return tuple(names)
    if columns is not None:
        return tuple(name for name in used if name not in columns)
    if not names:
        raise InputError('Name each parameter with a start value or with bounds, as in start={"a": 1, "b": 0.5}.')
    return tuple(names)


def _function_parameters(model: Callable[..., Any], start: Any, bounds: Any) -> tuple[str, ...]:
    """Its arguments after x. One with a default counts only if the start or the bounds reach it."""
    try:
        arguments = list(inspect.signature(model).parameters.values())[1:]
    except ValueError:
        raise InputError("The function's arguments cannot be seen. Wrap it: lambda x, a, b: f(x, a, b).") from None
    positional = [argument for argument in arguments if argument.kind <= argument.POSITIONAL_OR_KEYWORD]
    takes_any = any(argument.kind == argument.VAR_POSITIONAL for argument in arguments)
    named = _named(start, bounds)
    count = _count(start, bounds)
    if count is None:
        names = [one.name for one in positional if one.default is one.empty or one.name in named or not named]
        extra = [name for name in named if name not in names]
    else:
        names = [one.name for k, one in enumerate(positional) if one.default is one.empty or k < count]
        extra = [f"x{j}" for j in range(len(names), count)]
    if names != [argument.name for argument in positional[: len(names)]]:
        raise InputError("The parameters must be the function's first arguments after x.")
    return tuple(names + extra if takes_any else names)


def _count(start: Any, bounds: Any) -> int | None:
    """How many parameters a start or bounds by position are for, if they say."""
    if start is not None and not _is_mapping(start):
        return checks.numeric(start, "start").size
    if bounds is None or _is_mapping(bounds):
        return None
    given = [side for side in checks.pair(bounds, "bounds", "(lower, upper)") if side is not None]
    return max((len(side) for side in given if checks.numeric(side, "bounds").ndim), default=None)


def checked_parameters(names: tuple[str, ...], start: Any, bounds: Any, prior: Any, constraints: Any) -> Parameters:
    """What the user says of the parameters."""
    if not 1 <= len(names) <= MAX_PARAMETERS:
        raise InputError(
            f"A curve has from 1 to {MAX_PARAMETERS} parameters, each with a start or bounds; there are {len(names)}."
        )
    if not isinstance(prior, str) or prior not in PRIORS:
        raise InputError(f"The prior must be 'invariant' or 'uniform', not {prior!r}.")
    stated = Parameters.checked(names, bounds, constraints)
    parameters = replace(stated, start=_checked_start(start, names), flat_share=float(prior == "uniform"))
    limits = parameters.bounds
    unknown = np.isnan(parameters.start) & np.isinf(limits).all(axis=0)
    if unknown.any():
        missing = [name for name, is_unknown in zip(names, unknown, strict=True) if is_unknown]
        raise InputError(
            f"Give a rough value or limits for {checks.listed(missing)}, with start= or bounds= (--start or --bounds)."
        )
    if not len(parameters.free):
        raise InputError("The bounds fix every parameter, so there is nothing to fit.")
    for name, value, (lower, upper) in zip(names, parameters.start, limits.T, strict=True):
        if value < lower or value > upper:
            raise InputError(f"The start of {name}, {value:g}, is outside its bounds of {lower:g} to {upper:g}.")
    if parameters.is_uniform and not parameters.is_boxed:
        missing = parameters.named(np.isinf(parameters.widths))
        raise InputError(
            f"A uniform prior needs finite lower and upper limits for {checks.listed(missing)} (--bounds)."
        )
    if len(parameters.constraints):
        _require_room(parameters)
    return parameters


def _require_room(parameters: Parameters) -> None:
    """Refuse constraints that leave no volume. A curve is searched and drawn from in all its free parameters."""
    parameters.require_possible()
    constraints = parameters.constraints
    sides = np.column_stack([constraints.rows, constraints.low])
    sides = sides[constraints.rows.any(axis=1)]
    sides /= np.abs(sides[:, :-1]).max(axis=1, keepdims=True)
    if np.isclose(sides[:, None], -sides, rtol=FEW_ROUNDINGS, atol=0.0).all(axis=2).any():
        raise InputError(
            "Two of the constraints make an equality. Use it to write one of the curve's parameters by the others."
        )


def _checked_start(start: Any, names: tuple[str, ...]) -> Floats:
    """NaN for a parameter that has none."""
    if start is None:
        return np.full(len(names), np.nan)
    if not _is_mapping(start):
        return checks.vector(start, "start", len(names), f"of {checks.listed(names)}")
    values = np.full(len(names), np.nan)
    for name in _named(start, None):
        if name not in names:
            raise InputError(f"There is a start for {name}, but the parameters are {checks.listed(names)}.")
        values[names.index(name)] = checks.vector(start[name], f"The start of {name}", 1, "parameter")[0]
    return values
