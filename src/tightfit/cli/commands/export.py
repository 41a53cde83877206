"""`tightfit export`."""

from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli.options import InverseOptions
from tightfit.cli.output import check_paths, for_terminal
from tightfit.errors import InputError


def command(
    saved: Annotated[Path, typer.Argument(metavar="SAVED", help="A result that --save wrote.")],
    output: Annotated[Path, typer.Option("--output", help="Where to write the header.")],
    inverse: Annotated[bool, typer.Option("--inverse", help="Give the input behind a reading.")] = False,
    precision: Annotated[str, typer.Option("--precision", metavar="double|single", help="C's type.")] = "double",
    name: Annotated[
        str | None, typer.Option("--name", help="What the functions' names begin with; the file's name by default.")
    ] = None,
    *,
    later: InverseOptions,
) -> None:
    """Write a saved calibration, or its inverse, as a C header with its limits."""
    from tightfit.loading import load
    from tightfit.results.table_fit import TableFit

    check_paths((saved,), (output,))
    keywords = later.keywords(is_inverse=inverse)
    fit = load(saved)
    if not isinstance(fit, TableFit):
        raise InputError(f"export takes one result of fit or curve, and this is a {type(fit).__name__}.")
    fit.to_c(output, inverse=inverse, precision=precision, name=name, **keywords)
    print(for_terminal(f"Wrote {output}."))
