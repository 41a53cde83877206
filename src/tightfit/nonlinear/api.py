"""`tf.curve_fit`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Seed
from tightfit.errors import InputError
from tightfit.noise import DEFAULT_NOISE, Noise, checked_noise
from tightfit.nonlinear.curve import CurveRecipe
from tightfit.nonlinear.data import GIVEN_READINGS
from tightfit.nonlinear.equations import StatedEquations
from tightfit.nonlinear.groups import Grouping
from tightfit.nonlinear.outputs import CurvesRecipe, all_in_one
from tightfit.nonlinear.result import CurveFit
from tightfit.nonlinear.statement import CurveStatement, checked_parameters
from tightfit.results.input_noise import InputNoise, size_columns
from tightfit.results.outputs.fit import OutputsFit, fitted_outputs
from tightfit.results.outputs.model import noise_by_output, require_outputs
from tightfit.results.production.fits import Fits
from tightfit.results.production.fitting import By, fitted_units, label_columns
from tightfit.results.quantities.columns import QuantityColumns
from tightfit.results.recipe import FitKeywords
from tightfit.results.settings import Settings
from tightfit.tables.options import as_source, with_options


class CurveKeywords(FitKeywords, total=False):
    """The keywords of `curve_fit`, apart from `by`, for its overloads."""

    start: Any
    derivatives: Mapping[str, str | float] | None
    initial: Mapping[str, str | float] | None
    time: str | None
    t0: float | None
    experiments: str | None
    prior: str
    budget: float


@overload
def curve_fit(
    model: str | Callable[..., Any], data: Any, y: Any, *, by: None = None, **options: Unpack[CurveKeywords]
) -> CurveFit: ...
@overload
def curve_fit(
    model: str | Callable[..., Any], data: Any, y: Any, *, by: By, **options: Unpack[CurveKeywords]
) -> Fits[CurveFit]: ...
@overload
def curve_fit(
    model: Mapping[str, str], data: Any, *, by: None = None, **options: Unpack[CurveKeywords]
) -> OutputsFit: ...
@overload
def curve_fit(model: Mapping[str, str], data: Any, *, by: By, **options: Unpack[CurveKeywords]) -> Fits[OutputsFit]: ...
def curve_fit(
    model: str | Callable[..., Any] | Mapping[str, str],
    data: Any,
    y: Any = None,
    *,
    start: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    derivatives: Mapping[str, str | float] | None = None,
    initial: Mapping[str, str | float] | None = None,
    time: str | None = None,
    t0: float | None = None,
    experiments: str | None = None,
    noise: Noise | Mapping[str, Noise] = DEFAULT_NOISE,
    input_noise: Mapping[str, Noise] | None = None,
    prior: str = "invariant",
    risk: float = 0.05,
    where: str | None = None,
    by: By | None = None,
    outliers: int = 0,
    budget: float = 15.0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    lines: str | tuple[int | None, int | None] | None = None,
    skip_bad_rows: bool = False,
) -> CurveFit | Fits[CurveFit] | OutputsFit | Fits[OutputsFit]:
    """Fit a model that is not linear in its parameters. Give `start`, `bounds` or both.

    Args:
        model: an expression such as "a * exp(-b * t)", or a function `f(x, *params)`. Only an expression can have
            guaranteed limits. In one, `a[run]` is a parameter for each label in the column run. A dict of
            expressions, by their columns of readings, fits several outputs together and needs no `y`.
        data: a frame, a dict, a file's path or an array. A function gets the one column as x, or a row for each.
            A column of a dict may be a `Quantity`, which brings its errors with it.
        y: the readings, or the name of their column. One number stands for the same reading in every row.
        start: rough values of the parameters, as `{"a": 2, "b": 0.5}` or a list. Here and in `bounds`, "a" serves
            all the groups of `a[run]`, and "a[2]" one of them.
        bounds: limits that the parameters are known to keep, as `{"a": (0, 5)}` or `(lower, upper)`. Any may be
            left out or infinite, but guaranteed limits need them all finite.
        constraints: a pair (G, h), for the prior limits G x ≤ h on the parameters in the order of their table.
        derivatives: differential equations, as an expression for each state's derivative by time, such as
            `{"level": "inflow - k * level"}`. The model is then what is read of the states. A column in them is held
            from each row to the next, and `delayed(u, L)` is the column u as it was L earlier.
        initial: each state's value at `t0`: a number, or an expression of parameters and columns.
        time: the equations' column of times, which is "t" by default.
        t0: the time of the initial values. It is 0 by default, and for dates the first of each experiment.
        experiments: a column that tells runs apart. Each starts from the initial values. By default it is the column in
            the brackets of the equations' parameters, as in `k[run]`, if they have one.
        noise: what is known about the errors, as for `Problem`. For several outputs it may be a dict, by their names.
        input_noise: the errors of any inputs that are not exact, such as `{"t": Uniform(bound=0.01)}`. An array of
            inputs is named "x", or with several rows "x0", "x1" and so on.
        prior: "invariant", for limits that do not depend on how the model is written; or "uniform", if every value
            within finite bounds is meant to be as likely as any other.
        where: a condition that chooses rows. `y` must then be a name.
        by: a column that names units, a Series with a label for each row, or a list of those. Each unit is fitted by
            itself, in parallel.
        outliers: how many rows may be wrong by any amount.
        budget: about the seconds that the guaranteed limits may take. When it ends they are still valid, only wider.
        risk, scale, method, confidence, rng: as for `Problem.estimate`.
        columns: names for the columns by position, such as "t,,y". An empty name passes a column over.
        encoding: that of a text file, if it is not Unicode or Windows-1252.
        sheet: a workbook's sheet, by name or by number from 1.
        lines: the first and the last line of the file to read, such as (12, 840).
        skip_bad_rows: leave out, and list, the rows in which a cell that is needed is blank or unreadable.

    Returns:
        A `CurveFit`, which answers the same questions as the result of `fit`; for several outputs an `OutputsFit`;
        or with `by`, a `Fits`.

    >>> import tightfit as tf
    >>> data = {"t": [0, 1, 2, 3, 4, 5], "y": [8.0, 4.1, 1.9, 1.0, 0.5, 0.3]}
    >>> fit = tf.curve_fit("a * exp(-t / tau)", data, "y", start={"a": 10, "tau": 1}, noise=tf.Gaussian())
    >>> fit.params.round(1).to_dict()
    {'a': 8.0, 'tau': 1.4}
    """
    quantities = QuantityColumns.of(data)
    data = with_options(
        quantities.data, columns=columns, encoding=encoding, sheet=sheet, lines=lines, skip_bad_rows=skip_bad_rows
    )
    given = {"start": start, "bounds": bounds, "prior": prior, "outliers": outliers, "budget": budget}
    given |= {"constraints": constraints, "input noise": input_noise}
    settings = Settings.checked(risk, confidence, rng, scale, method, {"data": data, "where": where} | given)
    outliers = checks.whole(outliers, "outliers")
    if not checks.vector(budget, "budget", 1, "search")[0] > 0:
        raise InputError(f"budget must be above 0, not {budget!r}.")
    models = model if isinstance(model, Mapping) else None
    if isinstance(model, Mapping):
        require_outputs(list(model), input_noise, quantities.unknowns)
        noises = noise_by_output(noise, list(model), DEFAULT_NOISE)
        model, noise = all_in_one(model, y), DEFAULT_NOISE
    elif y is None:
        raise InputError("Give y: the readings, or the name of their column.")
    noise = checked_noise(noise)

    response = y if isinstance(y, str) else None
    taken = [response, *noise.columns, *noise.label_columns, *size_columns(input_noise), *label_columns(by)]
    equations = StatedEquations.checked(derivatives, initial, time, t0, experiments)
    grouping, start, bounds = Grouping.set_apart(model, start, bounds, equations.brackets if equations else None)
    statement = CurveStatement.of(model, data, start, bounds, taken, equations).with_groups(grouping)
    parameters = checked_parameters(statement.names, start, bounds, prior, constraints)
    if equations:
        parameters = equations.limited(parameters)
    noise, input_noise = quantities.added_to(noise, input_noise, response, statement.inputs)
    inputs = InputNoise.checked(input_noise, [name for name in statement.inputs if name not in statement.labels])
    if statement.equations:
        for name in models or [response]:
            statement.equations.require_usable(name, input_noise or (), where, as_source(data).options.skip_bad_rows)
    recipe = CurveRecipe(
        statement=statement,
        parameters=parameters,
        response=response,
        budget=budget,
        noise=noise,
        input_noise=inputs,
        outliers=outliers,
    ).for_data(data)
    if models is not None:
        return fitted_outputs(CurvesRecipe.of_models(recipe, models, noises), settings, data, where, by)
    request = recipe.request(where)
    reader = partial(recipe.columns.read_to_fit, y)
    if by is None:
        table = reader(data, request)
        return CurveFit(recipe.for_table(table).model(table), settings)
    if checks.is_dask(data) and response is None:
        if not (hasattr(data, "divisions") and (np.isscalar(y) or hasattr(y, "divisions"))):
            raise InputError("With by on Dask, give a frame, and y as a column's name, a Dask Series or one number.")
        data = data.assign(**{GIVEN_READINGS: y})
        request = replace(request, numbers=[*request.numbers, GIVEN_READINGS])
    return fitted_units(recipe, CurveFit, settings, data, by, request, reader)
