"""`tightfit evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.exits import ExitCode
from tightfit.cli.output import check_paths, for_terminal, write_table
from tightfit.errors import InputError

_INPUT = "A stated input, such as flow=0.52:uniform:0.005. With --log, the value may be a column. Repeatable."
_FROM = (
    "A quantity of a saved result: an expression of its parameters, inputs such as x=5, or the response, as in "
    "mV=25.18, for its inverse. With --log, a value may be a column. A saved quantity needs only its file. Repeatable."
)


def command(
    equation: Annotated[str, typer.Argument(metavar="EQUATION", help='Such as "power = 4180 * flow * (hot - cold)".')],
    stated: Annotated[list[str] | None, typer.Option("--input", metavar="NAME=VALUE[:NOISE]", help=_INPUT)] = None,
    fitted: Annotated[list[str] | None, typer.Option("--from", metavar="NAME=SAVED[:QUANTITY]", help=_FROM)] = None,
    log: Annotated[
        str | None, typer.Option("--log", metavar="FILE", help="Evaluate every row of this table, into --output.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", help="Write the table here, as CSV.")] = None,
    risk: Annotated[float | None, typer.Option("--risk", help="The probability that the limits miss.")] = None,
    seed: options.SeedNumber = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")] = False,
    save: Annotated[Path | None, typer.Option("--save", help="Keep the quantity, for a later equation.")] = None,
    *,
    reading: options.Reading,
) -> None:
    """Evaluate a measurement equation over saved calibrations and stated inputs, once or for every row of a log."""
    if log is not None and (output is None or as_json or save):
        raise InputError("--log needs --output, and takes neither --json nor --save.")

    from tightfit.cli.equations import StatedEquation, saved_files

    check_paths((log, *saved_files(fitted or [])), (output, save))
    parsed = StatedEquation.parse(equation, stated or [], fitted or [], risk, seed)
    if log is not None and output is not None:
        from tightfit.cli.applying import written

        tally = written(parsed.answers, parsed.request(), reading.source(log), output)
        print(for_terminal(tally.summary(output)))
        if not tally.answered:
            raise typer.Exit(ExitCode.NO_RESULT)
        return

    from tightfit.reporting import export

    quantity = parsed.once()
    table = quantity.table(risk=risk, rng=seed)
    budget = parsed.budget_of(quantity)
    if as_json:
        record = {"limits": export.as_records(table), "budget": None if budget is None else budget.record()}
        print(json.dumps(record, indent=2, allow_nan=False))
    else:
        print(for_terminal(export.as_text(table)), *([] if budget is None else [budget]), sep="\n\n")
    if output is not None:
        write_table(table, output)
    if save is not None:
        quantity.save(save)
