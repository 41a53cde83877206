"""`tightfit budget`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.options import parsed_sides
from tightfit.cli.output import check_paths, write_table
from tightfit.cli.questions import QUANTITY_HELP, asked_budget


def command(
    saved: Annotated[Path, typer.Argument(metavar="SAVED", help="A result that --save wrote.")],
    quantity: Annotated[str, typer.Argument(metavar="QUANTITY", help=QUANTITY_HELP)],
    new_reading: Annotated[bool, typer.Option("--new-reading", help="For a further reading at those inputs.")] = False,
    exact: Annotated[bool, typer.Option("--exact", help="The inverse reading has no error.")] = False,
    within: Annotated[
        str | None, typer.Option("--within", metavar="LOW,HIGH", help="The inputs to look among, for an inverse.")
    ] = None,
    noise: Annotated[
        str | None, typer.Option("--noise", metavar="KIND[:SIZE]", help="The reading's errors, if not the fit's.")
    ] = None,
    mean_of: Annotated[int, typer.Option("--mean-of", help="The reading is the mean of so many.")] = 1,
    shared: Annotated[bool, typer.Option("--shared", help="It has the very shared errors that the fit had.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")] = False,
    output: Annotated[Path | None, typer.Option("--output", help="Also write the table here, as CSV.")] = None,
) -> None:
    """Print the uncertainty budget of a parameter, a prediction or an inverse reading of a saved fit."""
    from tightfit.loading import load

    check_paths((saved,), (output,))
    budget = asked_budget(
        load(saved),
        quantity,
        new_reading=new_reading,
        exact=exact,
        within=None if within is None else parsed_sides(within, "--within must have the form LOW,HIGH."),
        noise=None if noise is None else parsed_noise(noise),
        mean_of=mean_of,
        shared=shared,
    )
    print(json.dumps(budget.record(), indent=2, allow_nan=False) if as_json else budget)
    if output is not None:
        write_table(budget, output)
