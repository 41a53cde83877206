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
from tightfit.cli.exits import ExitCode
from tightfit.cli.groups import with_groups
from tightfit.cli.output import for_terminal
from tightfit.errors import InputError, TightfitError, UnboundedError

#: New objects before the first garbage collection. The imports make nearly so many, all of which last.
_FIRST_COLLECTION = 1_000_000
#: And between later ones. Python's 700 would have it look through those that last again and again.
_LATER_COLLECTIONS = 200_000

app = typer.Typer(
    help="Guaranteed and probabilistically optimal estimates when errors are bounded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    command = import_module(f"{commands.__name__}.{module.name}").command
    app.command(module.name)(with_groups(command))


@app.callback(invoke_without_command=True)
def _group(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"tightfit {tightfit.__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command, by default that of this process, and exit with 0 or an `ExitCode`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may have letters that the terminal lacks
    if arguments is None:
        gc.set_threshold(_FIRST_COLLECTION)
        gc.callbacks.append(lambda phase, details: gc.set_threshold(_LATER_COLLECTIONS))
        atexit.register(gc.freeze)  # so that Python does not collect them on its way out either
    try:
        app(arguments, prog_name="tightfit")
    except (TightfitError, OSError) as error:
        print(f"tightfit: {for_terminal(str(error))}", file=sys.stderr)
        is_bad_input = isinstance(error, InputError | UnboundedError | OSError)
        sys.exit(ExitCode.BAD_INPUT if is_bad_input else ExitCode.NO_RESULT)
