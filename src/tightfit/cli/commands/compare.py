"""`tightfit compare`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_input_noise, parsed_noise
from tightfit.cli.output import check_paths, write_table
from tightfit.errors import InconsistentDataError, InputError, NoiseModelError

#: The columns of numbers that are printed, with their captions.
CAPTIONS = {
    "parameters": "parameters",
    "residual_sd": "residual sd",
    "chi_square": "chi-square",
    "p_value": "p",
    "smallest_bound": "smallest bound",
    "band_width": "band width",
}


def command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table; or the first of several saved fits.")],
    models: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="Formulas; or the other saved fits.")],
    noise: options.NoiseText = "learned",
    input_noise: options.InputNoiseTexts = None,
    risk: options.Risk = 0.05,
    where: options.Where = None,
    outliers: options.Outliers = 0,
    seed: options.SeedNumber = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")] = False,
    output: Annotated[Path | None, typer.Option("--output", help="Also write the table here, as CSV.")] = None,
    *,
    reading: options.Reading,
) -> None:
    """Fit several formulas to one table, or open several saved fits, and say which the readings call for."""
    import tightfit
    from tightfit.reporting import export

    if not any("~" in model for model in models):
        check_paths((file, *models), (output,))
        table = tightfit.compare([tightfit.load(path, tightfit.Fit) for path in (file, *models)])
    elif file == "-":
        raise InputError("compare reads the table once for each formula, so it needs a file and not standard input.")
    else:
        check_paths((file,), (output,))
        settings: dict[str, Any] = {
            "noise": parsed_noise(noise),
            "risk": risk,
            "where": where,
            "outliers": outliers,
            "rng": seed,
        }
        settings["input_noise"] = parsed_input_noise(input_noise)
        table = _compared(models, lambda formula: tightfit.fit(formula, reading.source(file), **settings))
    table = table.set_index("model")
    print(json.dumps(export.as_records(table), indent=2, allow_nan=False) if as_json else _as_text(table))
    if output is not None:
        write_table(table, output)


def _compared(formulas: list[str], fitted: Callable[[str], Any]) -> Any:
    """A formula that the stated errors refute keeps its row, with that as the reason."""
    import pandas as pd

    from tightfit.results.comparison import compare

    fits = {}
    refused = {}
    for k, formula in enumerate(formulas):
        try:
            fits[k] = fitted(formula)
        except (InconsistentDataError, NoiseModelError) as error:
            if k == len(formulas) - 1 and not fits:
                error.args = (f"The stated errors refute every formula. For {formula}: {error}",)
                raise
            refused[k] = {"model": formula, "preferred": False, "reason": str(error)}
    table = compare(fits.values()).set_axis(list(fits)).astype({"parameters": object})
    return pd.concat([table, pd.DataFrame.from_dict(refused, "index")]).sort_index() if refused else table


def _as_text(table: Any) -> str:
    from tightfit.reporting.summary import Summary

    shown = [name for name in CAPTIONS if table[name].notna().any()]
    rows = [["", *(CAPTIONS[name] for name in shown), ""]]
    for model, row in table.iterrows():
        numbers = [f"{row[name]:.4g}".replace("nan", "") for name in shown]
        rows.append([model, *numbers, "preferred" if row["preferred"] else ""])
    reasons = [f"{model}: {reason}" for model, reason in table["reason"].items()]
    return Summary(["Comparison of models"], rows, reasons).text()
