"""`tf.curve_fit`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Seed
from tightfit.errors import InputError
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import DEFAULT_NOISE, Noise, checked_noise
from tightfit.nonlinear.data import Columns, is_array
from tightfit.nonlinear.result import CurveFit, CurveModel, CurveProblem
from tightfit.observations.curve_models import Function, Model
from tightfit.observations.curve_setup import Setup
from tightfit.observations.priors import checked_bounds
from tightfit.posteriors.curves.posterior import CurvePosterior
from tightfit.results.settings import Settings
from tightfit.tables.options import column_names, is_path, with_options
from tightfit.tables.source import Table

MOST_PARAMETERS, MOST_ROWS = 20, 100_000


def curve_fit(
    model: str | Callable[..., Any],
    data: Any,
    y: Any,
    *,
    noise: Noise = DEFAULT_NOISE,
    bounds: Any = None,
    risk: float = 0.05,
    where: str | None = None,
    outliers: int = 0,
    budget: float = 15.0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip_bad_rows: bool = False,
) -> CurveFit:
    """Fit a model that is not linear in its parameters.

    Args:
        model: an expression such as "a * exp(-b * t)", which gets guaranteed limits; or a function
            `f(x, *params)`, whose guaranteed limits are the prior's.
        data: a frame, a dict, a file's path or an array. A function gets the one column as x, or a row for each.
        y: the readings, or the name of their column.
        bounds: finite prior limits on every parameter, as `{"a": (0, 5)}` or `(lower, upper)`.
        where: a condition that chooses rows. `y` must then be a name.
        budget: about the seconds that the guaranteed limits may take. When it ends they are still valid, only wider.
        columns: names for the columns by position, such as "t,,y". An empty name passes a column over.
        encoding: that of a text file, if it is not Unicode or Windows-1252.
        sheet: a workbook's sheet, by name or by number from 1.
        skip_bad_rows: leave out, and list, the rows in which a cell that is needed is blank or unreadable.

    The other options are those of `Problem` and its `estimate`.
    """
    data = with_options(data, columns=columns, encoding=encoding, sheet=sheet, skip_bad_rows=skip_bad_rows)
    given = {"data": data, "where": where, "bounds": bounds, "outliers": outliers, "budget": budget}
    settings, outliers = (
        Settings.checked(risk, confidence, rng, scale, method, given),
        checks.whole(outliers, "outliers"),
    )
    if not checks.vector(budget, "budget", 1, "search")[0] > 0:
        raise InputError(f"budget must be above 0, not {budget!r}.")
    response, noise = y if isinstance(y, str) else None, checked_noise(noise)
    if isinstance(model, str):
        form, names = _expression(model, data, bounds)
        inputs = form.inputs
    else:
        names, inputs = _signature(model, data, bounds, [response, *noise.columns, *noise.label_columns])
    prior, used = checked_prior(bounds, names), Columns(inputs, response)
    table, y = _table(used, data, y, noise, where, isinstance(model, str))
    title = model if isinstance(model, str) else f"{getattr(model, '__name__', 'f')}(x, {', '.join(names)})"
    stated = form if isinstance(model, str) else model
    return CurveFit(curve_model(title, stated, names, prior, used, table, y, noise, outliers, budget), settings)


def curve_model(
    title: str,
    form: Curve | Callable[..., Any],
    names: tuple[str, ...],
    prior: np.ndarray,
    columns: Columns,
    table: Table,
    y: np.ndarray,
    noise: Noise,
    outliers: int,
    budget: float,
) -> CurveModel:
    """A checked model, joined to its rows."""
    frame = table.frame
    columns = columns.settled(frame)
    resolved = noise.resolved(y, frame, table.steps.get(columns.response or ""))
    rows = columns.numbers(frame)
    at = Model(form if isinstance(form, Curve) else Function.tried(form, rows, prior), rows)
    problem = CurveProblem(CurvePosterior(Setup(at, y, resolved, prior, names, frame.index, outliers, budget)), names)
    return CurveModel(problem, title, columns, table, noise)


def _expression(text: str, data: Any, bounds: Any) -> tuple[Curve, tuple[str, ...]]:
    expression, known = Expression.parse(text, "The model"), column_names(data)
    used = expression.names
    if hasattr(bounds, "keys"):
        names = tuple(bounds)
    elif known is not None:
        names = tuple(name for name in used if name not in known)
    else:
        raise InputError('bounds must name every parameter with its limits, as in {"a": (0, 5)}.')
    if unused := [name for name in names if name not in used]:
        raise InputError(f"bounds names {checks.listed(unused)}, which the model does not use.")
    if both := [name for name in names if name in (known or ())]:
        raise InputError(f"{checks.listed(both)} is both a column and a parameter. Rename one.")
    return Curve(expression, names), names


def _signature(model: Any, data: Any, bounds: Any, taken: list[str | None]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a function's parameters and of its inputs."""
    if not callable(model) or is_path(data):
        raise InputError("model must be an expression, or a function f(x, *params) with data as an array or a frame.")
    arguments = list(inspect.signature(model).parameters.values())[1:]
    names = [
        a.name
        for a in arguments
        if a.kind <= a.POSITIONAL_OR_KEYWORD
        and (a.default is a.empty or a.name in (bounds if hasattr(bounds, "keys") else [a.name]))
    ]
    if any(a.kind == a.VAR_POSITIONAL for a in arguments) and bounds is not None:
        count = 0 if hasattr(bounds, "keys") else max(map(np.size, checks.pair(bounds, "bounds", "(lower, upper)")))
        names += (
            [name for name in bounds if name not in names] if not count else [f"x{j}" for j in range(len(names), count)]
        )
    elif names != [a.name for a in arguments[: len(names)]]:
        raise InputError("The parameters must be the function's first arguments after x.")
    if is_array(data):
        return tuple(names), ("x",) if np.ndim(data) < 2 else tuple(f"x{j}" for j in range(len(data)))
    return tuple(names), tuple(name for name in column_names(data) or () if name not in taken)


def checked_prior(bounds: Any, names: tuple[str, ...]) -> np.ndarray:
    """The lower and the upper bounds, in two rows."""
    if not 1 <= len(names) <= MOST_PARAMETERS:
        raise InputError(
            f"curve_fit takes from 1 to {MOST_PARAMETERS} parameters, named in bounds; there are {len(names)}."
        )
    prior = np.array(checked_bounds(bounds, names))
    if missing := [name for name, sides in zip(names, prior.T, strict=True) if not np.isfinite(sides).all()]:
        raise InputError(f"bounds must give finite lower and upper limits for {checks.listed(missing)}.")
    if (prior[0] == prior[1]).all():
        raise InputError("The bounds fix every parameter, so there is nothing to fit.")
    return prior


def _table(
    columns: Columns, data: Any, y: Any, noise: Noise, where: str | None, written: bool
) -> tuple[Table, np.ndarray]:
    if where is not None and columns.response is None:
        raise InputError("With where, give y as the name of a column, so that its rows are chosen too.")
    if not columns.inputs and columns.response is None:
        table = Table(pd.DataFrame(index=range(np.size(y))))
    else:
        try:
            table = columns.read(data, noise, columns.response, where)
        except InputError as error:
            hint = " If that is a parameter, give its limits in bounds." * (written and "no column" in str(error))
            raise InputError(f"{error}{hint}") from None
    if len(table.frame) > MOST_ROWS:
        raise InputError(f"curve_fit takes up to {MOST_ROWS:,} rows, and there are {len(table.frame):,}.")
    if hasattr(y, "iloc") and hasattr(data, "iloc") and not y.index.equals(data.index):
        raise InputError("data and y have different indexes. Align them, or pass plain arrays.")
    return table, checks.vector(table.frame[y] if isinstance(y, str) else y, "y", len(table.frame), "row of data")
