"""`tf.fit`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Unpack, overload

from tightfit._utils import checks
from tightfit._utils.arrays import Seed
from tightfit.errors import InputError
from tightfit.noise import DEFAULT_NOISE, Noise, checked_noise
from tightfit.posteriors.measurement import Measurement
from tightfit.regression.formula import FormulaFit, FormulaRecipe, numeric_columns
from tightfit.regression.grammar import Grammar
from tightfit.regression.outputs import FormulasRecipe
from tightfit.regression.rows import PriorLimits
from tightfit.regression.streaming import loaded_model
from tightfit.results.input_noise import InputNoise
from tightfit.results.outputs.fit import OutputsFit, fitted_outputs
from tightfit.results.outputs.model import noise_by_output, require_outputs
from tightfit.results.production.fits import Fits
from tightfit.results.production.fitting import By, fitted_units
from tightfit.results.quantities.columns import QuantityColumns
from tightfit.results.recipe import FitKeywords
from tightfit.results.settings import Settings
from tightfit.tables.options import with_options


@overload
def fit(formula: str, data: Any, *, by: None = None, **options: Unpack[FitKeywords]) -> FormulaFit: ...
@overload
def fit(formula: str, data: Any, *, by: By, **options: Unpack[FitKeywords]) -> Fits[FormulaFit]: ...
@overload
def fit(formula: list[str], data: Any, *, by: None = None, **options: Unpack[FitKeywords]) -> OutputsFit: ...
@overload
def fit(formula: list[str], data: Any, *, by: By, **options: Unpack[FitKeywords]) -> Fits[OutputsFit]: ...
def fit(
    formula: str | list[str],
    data: Any,
    *,
    noise: Noise | Mapping[str, Noise] = DEFAULT_NOISE,
    input_noise: Mapping[str, Noise] | None = None,
    risk: float = 0.05,
    where: str | None = None,
    by: By | None = None,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    lines: str | tuple[int | None, int | None] | None = None,
    skip_bad_rows: bool = False,
) -> FormulaFit | Fits[FormulaFit] | OutputsFit | Fits[OutputsFit]:
    """Fit a formula such as "y ~ x" to a table, with limits on every parameter.

    Args:
        formula: terms joined by +, with arithmetic inside I(...), such as "y ~ t + I(t**2) + C(channel)". A list
            of formulas fits several outputs together, and a blank reading is then a gap in that output alone.
        data: a frame, a dict of columns, or the path of a text, spreadsheet, Parquet or MATLAB file. A column of a
            dict may be a `Quantity`, which brings its errors with it.
        noise: what is known of the readings' errors. By default their size and shape are learned. For several
            outputs it may be a dict, by their names.
        input_noise: the errors of any columns that are not exact, such as `{"x": Gaussian(sd="ux")}`. A column that
            the left side transforms may be among them.
        risk: the probability that the probable limits miss some parameter.
        where: a condition that chooses rows, such as "t <= 760".
        by: a column that names units, a Series with a label for each row, or a list of those. Each unit is fitted by
            itself, in parallel.
        bounds: prior limits on the parameters, as (lower, upper) or by name, such as `{"x": (0, 5)}`.
        constraints: a pair (G, h), for the prior limits G x ≤ h.
        outliers: how many rows may be wrong by any amount.
        scale: the shape of the box. With "auto", each parameter counts in units of its own spread.
        method: how the centre of the box is found; a name, or settings such as `SPSA()`.
        confidence: the chance that the random draws do not understate the risk.
        rng: the seed of those draws, or a NumPy generator.
        columns: names for the columns by position, such as "t,,y". An empty name passes a column over.
        encoding: that of a text file, if it is not Unicode or Windows-1252.
        sheet: a workbook's sheet, by name or by number from 1.
        lines: the first and the last line of the file to read, such as (12, 840).
        skip_bad_rows: leave out, and list, the rows in which a cell that is needed is blank or unreadable.

    Returns:
        A `TableFit`, for several outputs an `OutputsFit`, or with `by`, a `Fits`.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
        >>> fit.table().loc["x", ["worst_lower", "worst_upper"]].round(6).tolist()
        [1.9, 2.1]
    """
    quantities = QuantityColumns.of(data)
    data = with_options(
        quantities.data, columns=columns, encoding=encoding, sheet=sheet, lines=lines, skip_bad_rows=skip_bad_rows
    )
    prior = PriorLimits(deepcopy(bounds), deepcopy(constraints))
    outliers = checks.whole(outliers, "outliers")
    given = {"data": data, "where": where, "input noise": input_noise, **vars(prior), "outliers": outliers}
    settings = Settings.checked(risk, confidence, rng, scale, method, given)
    if isinstance(formula, list | tuple):
        grammars = list(map(Grammar.of, formula))
        names = [grammar.left.label for grammar in grammars]
        require_outputs(names, input_noise, quantities.unknowns)
        free = PriorLimits(None, None)
        parts = {
            name: FormulaRecipe(grammar=grammar, prior=free, noise=own, input_noise=None, outliers=outliers)
            for name, grammar, own in zip(names, grammars, noise_by_output(noise, names, DEFAULT_NOISE), strict=True)
        }
        return fitted_outputs(FormulasRecipe.of(parts, prior=prior), settings, data, where, by)
    grammar = Grammar.of(formula)
    noise = checked_noise(noise)
    noise, input_noise = quantities.added_to(noise, input_noise, grammar.left.column, numeric_columns(grammar))
    inputs = InputNoise.checked(input_noise, numeric_columns(grammar))
    recipe = FormulaRecipe(grammar=grammar, prior=prior, noise=noise, input_noise=inputs, outliers=outliers)
    recipe = recipe.for_data(data)
    request = recipe.request(where)
    if by is not None:
        return fitted_units(recipe, FormulaFit, settings, data, by, request)
    model = loaded_model(recipe, data, request)
    if grammar.reading is None and inputs is None:
        _require_spare_rows(model.problem.measurement, grammar)
    return FormulaFit(model, settings)


def _require_spare_rows(measurement: Measurement, grammar: Grammar) -> None:
    """For a left side that transforms its reading, where the usual advice would give a size in the wrong unit."""
    readings = measurement.readings
    if readings.count <= readings.size and not measurement.likelihood.is_stated:
        name = grammar.outputs[0]
        raise InputError(
            f"{checks.counted(readings.count, 'reading')} and {checks.counted(readings.size, 'parameter')} leave "
            f"nothing to show the size of the errors. Add readings, or state the errors of {name} in its own unit, "
            f"with input_noise={{{name!r}: Gaussian(sd=...)}} and noise=Uniform(bound=0) "
            f"(--input-noise {name}=gaussian:SD --noise uniform:0)."
        )
