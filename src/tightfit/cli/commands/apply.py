"""`tightfit apply`."""

from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.exits import ExitCode
from tightfit.cli.output import check_paths, for_terminal


def command(
    saved: Annotated[Path, typer.Argument(metavar="SAVED", help="A result that --save wrote.")],
    readings: Annotated[str, typer.Argument(metavar="READINGS", help="A table of any length; - for standard input.")],
    output: Annotated[Path, typer.Option("--output", help="Where to write the table with its results, as CSV.")],
    inverse: Annotated[
        str | None, typer.Option("--inverse", metavar="COLUMN", help="Find the input behind each reading in it.")
    ] = None,
    uncertainty: Annotated[bool, typer.Option("--uncertainty", help="Add a column of standard uncertainties.")] = False,
    *,
    later: options.InverseOptions,
    reading: options.Reading,
) -> None:
    """Run a saved calibration on every row of a table, forwards or inverse. A bad row gets a status."""
    check_paths((saved, readings), (output,))
    question = {"inverse": inverse, "uncertainty": uncertainty, **later.keywords(is_inverse=inverse is not None)}

    from tightfit.cli.applying import applied
    from tightfit.loading import load

    tally = applied(load(saved), reading.source(readings), output, question)
    print(for_terminal(tally.summary(output)))
    if not tally.answered:
        raise typer.Exit(ExitCode.NO_RESULT)
