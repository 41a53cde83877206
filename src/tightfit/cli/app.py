"""The commands, and how errors become exit codes."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

import tightfit
from tightfit.cli import commands
from tightfit.cli.groups import with_groups
from tightfit.cli.output import for_terminal
from tightfit.errors import InputError, TightfitError, UnboundedError

app = typer.Typer(
    help="Guaranteed and probabilistically optimal estimates when errors are bounded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(with_groups(import_module(f"{commands.__name__}.{module.name}").command))


@app.callback(invoke_without_command=True)
def _group(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"tightfit {tightfit.__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 1 if the data contradict the model, and with 2 on bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:  # the imports make a million objects that last, and collecting them is wasted time
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="tightfit")
    except (TightfitError, OSError) as error:
        print(f"tightfit: {for_terminal(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | UnboundedError | OSError) else 1)
