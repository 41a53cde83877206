"""The commands, and how errors become exit codes."""

import pkgutil
import sys
from importlib import import_module

import typer

from tightfit.cli import commands
from tightfit.errors import InputError, TightfitError, UnboundedError

app = typer.Typer(
    help="Guaranteed and probabilistically optimal estimates when errors are bounded.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


@app.callback()
def _group() -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 1 if the data contradict the model, and with 2 on bad input."""
    try:
        app(arguments, prog_name="tightfit")
    except TightfitError as error:
        print(f"tightfit: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | UnboundedError) else 1)
