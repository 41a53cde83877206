"""Results on standard output and in files."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tightfit.cli.exits import ExitCode
from tightfit.cli.options import parsed_bounds
from tightfit.cli.questions import QUANTITY_HELP, Judgement, asked_budget, judged
from tightfit.errors import InputError

#: Further tables by their names, which are their keys in JSON.
Tables = dict[str, Any]

#: Text under such a name would not open in the program that the name promises.
_OTHER_FORMATS = (".xlsx", ".xls", ".xlsb", ".ods", ".parquet", ".mat", ".gz", ".zip", ".pdf")


def for_terminal(text: str) -> str:
    """Lines in which nothing from a file can act as a control code."""
    from tightfit._utils.labels import printable

    return "\n".join(map(printable, text.split("\n")))


def check_paths(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace another file in use."""
    from tightfit._utils.files import is_same_file

    inputs = [path for path in inputs if path is not None]
    if inputs.count("-") > 1:
        raise InputError("Standard input can stand for only one file.")
    taken = [path for path in inputs if path != "-"]
    for path in filter(None, outputs):
        if any(is_same_file(path, other) for other in taken):
            raise InputError(f"Writing {str(path)!r} would overwrite another file of this command. Choose another.")
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"Cannot write {str(path)!r}: the output is text, not {path.suffix}. A table is CSV.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {str(path)!r}: it is not a regular file.")
        taken.append(path)


@dataclass(frozen=True)
class Destinations:
    """The options of every command that makes a result: where the result goes."""

    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")] = False
    table: Annotated[Path | None, typer.Option("--output", help="Also write the last table here, as CSV.")] = None
    save: Annotated[Path | None, typer.Option("--save", help="Also keep the result here, for later use.")] = None
    report: Annotated[Path | None, typer.Option("--report", help="Also write a self-contained HTML page here.")] = None

    def protect(self, *inputs: str | Path | None) -> None:
        """Check the paths against the files that the command reads."""
        check_paths(inputs, (self.table, self.save, self.report))

    def show(self, result: Any, tables: Tables | None = None, *, saved: Any = None) -> None:
        """Print a result and further tables, and write the files. `--save` keeps `saved`, or else the result."""
        self._deliver(result, tables or {}, None, result if saved is None else saved, {})

    def _deliver(
        self, result: Any, tables: Tables, judgement: Judgement | None, saved: Any, report_options: dict[str, Any]
    ) -> None:
        show = _as_json if self.as_json else _as_text
        text = show(result, tables, judgement, report_options.get("budget", []))
        try:
            # The table is put in place last, so that a failure leaves the old one.
            with ExitStack() as stack:
                if self.table is not None:
                    _write_table(_last_table(result, tables, judgement), self.table, stack)
                if self.save is not None:
                    is_one_fit = hasattr(saved, "covariance")
                    saved.save(self.save, **({"units": report_options.get("units")} if is_one_fit else {}))
                if self.report is not None:
                    result.report(self.report, **report_options)
        finally:
            print(text)  # a file that cannot be written does not lose the result


@dataclass(frozen=True)
class Output(Destinations):
    """The options of every command that makes a fit: also its tolerances, and the fields of its report."""

    instrument: Annotated[str | None, typer.Option("--instrument", help="For the report: what was calibrated.")] = None
    reference: Annotated[str | None, typer.Option("--reference", help="For the report: the standard used.")] = None
    date: Annotated[str | None, typer.Option("--date", help="For the report: the date of calibration.")] = None
    operator: Annotated[str | None, typer.Option("--operator", help="For the report: who calibrated.")] = None
    units: Annotated[
        list[str] | None, typer.Option("--unit", metavar="NAME=UNIT", help="For --report and --save. Repeatable.")
    ] = None
    tolerances: Annotated[
        list[str] | None,
        typer.Option(
            "--tolerance",
            metavar="NAME=LOW,HIGH",
            help="Decide whether a parameter is within these limits, and exit with 3 unless it passes. Repeatable.",
        ),
    ] = None
    budgets: Annotated[
        list[str] | None,
        typer.Option("--budget-for", metavar="QUANTITY", help=f"Also give an uncertainty budget. {QUANTITY_HELP}"),
    ] = None

    def __post_init__(self) -> None:
        parsed_bounds(self.tolerances, "--tolerance")  # a typing mistake is found before the fit, not after it
        needs_report = self._fields().keys() - ({"units"} if self.save else set())
        if needs_report and self.report is None:
            raise InputError("--instrument, --reference, --date, --operator and --unit are for a report. Add --report.")

    def show(self, result: Any, tables: Tables | None = None, *, saved: Any = None) -> None:
        """As for `Destinations`, with the decision. Exits unless every unit was fitted and passes."""
        tables = tables or {}
        judgement = judged(result, parsed_bounds(self.tolerances, "--tolerance"))
        options = self._fields()
        if tables:
            options["tables"] = {name.capitalize(): table for name, table in tables.items()}
        if self.budgets:
            options["budget"] = [asked_budget(result, text) for text in self.budgets]
        if judgement is not None:
            options["conformity"] = judgement.conformity
        self._deliver(result, tables, judgement, result if saved is None else saved, options)
        if getattr(result, "errors", None):
            raise typer.Exit(ExitCode.NO_RESULT)
        if judgement is not None and not judgement.passes:
            raise typer.Exit(ExitCode.NOT_PASSED)

    def _fields(self) -> dict[str, Any]:
        """Those of the report's fields that were given."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in ("instrument", "reference", "date", "operator")}
        fields["units"] = dict(map(_name_and_unit, self.units or []))
        return {name: value for name, value in fields.items() if value}


def _name_and_unit(text: str) -> tuple[str, str]:
    name, _, unit = (part.strip() for part in text.rpartition("="))
    if not name or not unit:
        raise InputError(f"--unit must have the form NAME=UNIT, not {text!r}.")
    return name, unit


def _as_json(result: Any, tables: Tables, judgement: Judgement | None, budgets: list[Any]) -> str:
    from tightfit.reporting import export

    content = result.to_dict() | {name: export.as_records(table) for name, table in tables.items()}
    if budgets:
        content["budgets"] = [budget.record() for budget in budgets]
    if judgement is not None:
        content["conformity"] = judgement.plain
    return json.dumps(content, indent=2, allow_nan=False)


def _as_text(result: Any, tables: Tables, judgement: Judgement | None, budgets: list[Any]) -> str:
    from tightfit.reporting import export

    parts = [result.summary()]
    parts += [f"{name.capitalize()}:\n\n{export.as_text(table)}" for name, table in tables.items()]
    parts += map(repr, budgets)
    if judgement is not None:
        parts.append(judgement.text)
    return for_terminal("\n\n".join(parts))


def _last_table(result: Any, tables: Tables, judgement: Judgement | None) -> Any:
    if judgement is not None:
        return judgement.table
    return list(tables.values())[-1] if tables else result.table()


def write_table(table: Any, path: Path) -> None:
    """Write a table as CSV. If that fails, an existing file is left as it was."""
    with ExitStack() as stack:
        _write_table(table, path, stack)


def _write_table(table: Any, path: Path, stack: ExitStack) -> None:
    from tightfit._utils.files import replacing
    from tightfit.reporting import export
    from tightfit.tables.writing import write_csv

    write_csv(export.flat(table), stack.enter_context(replacing(path)))
