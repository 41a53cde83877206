"""The commands, and how errors become exit codes."""

import atexit
import dataclasses
import functools
import gc
import inspect
import io
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

import tightfit
from tightfit.cli import commands
from tightfit.cli.exits import ExitCode
from tightfit.cli.output import for_terminal
from tightfit.errors import InputError, TightfitError, UnboundedError

#: New objects before the first garbage collection. The imports make nearly so many, all of which last.
_FIRST_COLLECTION = 1_000_000
#: And between later ones. Python's 700 would have it look through those that last again and again.
_LATER_COLLECTIONS = 200_000


def _with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: a parameter whose type is a dataclass gives way to that class's fields.

    That lets the options that several commands share be declared once.
    """
    own = inspect.signature(command).parameters
    groups = {name: own[name].annotation for name in own if dataclasses.is_dataclass(own[name].annotation)}
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        parameters.extend(inspect.signature(group).parameters.values())

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        for name, group in groups.items():
            fields = {field: arguments.pop(field) for field in inspect.signature(group).parameters}
            arguments[name] = group(**fields)
        command(**arguments)

    by_keyword = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    expanded.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


app = typer.Typer(
    help="Guaranteed and probabilistically optimal estimates when errors are bounded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    command = import_module(f"{commands.__name__}.{module.name}").command
    app.command(module.name)(_with_groups(command))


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
