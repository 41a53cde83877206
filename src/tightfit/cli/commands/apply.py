"""`tightfit apply`."""

from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.exits import ExitCode
from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.output import check_paths, for_terminal
from tightfit.errors import InputError


def command(
    saved: Annotated[Path, typer.Argument(metavar="SAVED", help="A result that --save wrote.")],
    readings: Annotated[str, typer.Argument(metavar="READINGS", help="A table of any length; - for standard input.")],
    output: Annotated[Path, typer.Option("--output", help="Where to write the table with its results, as CSV.")],
    inverse: Annotated[
        str | None, typer.Option("--inverse", metavar="COLUMN", help="Find the input behind each reading in it.")
    ] = None,
    solve_for: Annotated[
        str | None, typer.Option("--solve-for", metavar="INPUT", help="With --inverse: the input to find, of several.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="With --inverse: the readings have no error.")] = False,
    within: Annotated[
        str | None, typer.Option("--within", metavar="LOW,HIGH", help="With --inverse: the inputs to look among.")
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option("--noise", metavar="KIND[:SIZE]", help="With --inverse: the readings' errors, if not the fit's."),
    ] = None,
    mean_of: Annotated[int, typer.Option("--mean-of", help="With --inverse: each reading is the mean of so many.")] = 1,
    shared: Annotated[
        bool,
        typer.Option("--shared", help="With --inverse: the readings have the very shared errors that the fit had."),
    ] = False,
    *,
    reading: options.Reading,
) -> None:
    """Run a saved calibration on every row of a table, forwards or inverse. A bad row gets a status."""
    check_paths((saved, readings), (output,))
    if inverse is None and (solve_for or exact or within or noise or shared or mean_of != 1):
        raise InputError("--solve-for, --exact, --within, --noise, --mean-of and --shared need a column: --inverse.")
    if exact and noise:
        raise InputError("--exact says that the readings have no error, and --noise that they have. Choose one.")
    question = {
        "inverse": inverse,
        "solve_for": solve_for,
        "exact": exact,
        "within": options.parsed_within(within),
        "mean_of": mean_of,
        "shared": shared,
        "noise": None if noise is None else parsed_noise(noise),
    }

    from tightfit.cli.applying import applied
    from tightfit.loading import load

    tally = applied(load(saved), reading.source(readings), output, question)
    print(for_terminal(tally.summary(output)))
    if not tally.answered:
        raise typer.Exit(ExitCode.NO_RESULT)
