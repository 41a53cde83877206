"""Results on standard output and in files."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tightfit.errors import InputError


def for_terminal(text: str) -> str:
    """Lines in which nothing from a file can act as a control code."""
    from tightfit._utils.labels import printable

    return "\n".join(map(printable, text.split("\n")))


@dataclass(frozen=True)
class Output:
    """The options of every command that makes a result: where the result goes."""

    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")] = False
    report: Annotated[Path | None, typer.Option("--report", help="Also write a self-contained HTML page here.")] = None
    table: Annotated[Path | None, typer.Option("--output", help="Also write the last table here, as CSV.")] = None

    def protect(self, *inputs: str | Path | None) -> None:
        """Refuse, before any work is done, to write over the files that the command reads."""
        if inputs.count("-") > 1:
            raise InputError("Standard input can stand for only one file.")
        taken = [os.path.realpath(path) for path in inputs if path is not None]
        for path in filter(None, (self.report, self.table)):
            if os.path.realpath(path) in taken:
                raise InputError(f"Writing {str(path)!r} would overwrite another file of this command. Choose another.")
            if not path.resolve().parent.is_dir():
                raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
            taken.append(os.path.realpath(path))

    def show(self, result: Any, tables: dict[str, Any] | None = None) -> None:
        """Print a result and further tables. The last table, or else the result's own, is the one that is saved."""
        from tightfit.reporting import export

        tables = tables or {}
        if self.as_json:
            records = {name: export.as_records(table) for name, table in tables.items()}
            text = json.dumps(result.to_dict() | records, indent=2, allow_nan=False)
        else:
            shown = (f"{name.capitalize()}:\n\n{export.as_text(table)}" for name, table in tables.items())
            text = for_terminal("\n\n".join([result.summary(), *shown]))
        with export.saved(list(tables.values())[-1] if tables else result.table(), self.table):
            if self.report is not None:
                result.report(self.report)
        print(text)


def asked(fit: Any, predict: str | None, inverse: list[float] | None) -> dict[str, Any]:
    """The tables that `--predict` and `--inverse` ask for."""
    tables = {}
    if predict is not None:
        frame = fit.model.read_inputs(predict, None).frame
        tables["predictions"] = fit.predict(frame).set_index([frame.index, *(frame[name] for name in frame)])
    return tables | ({"inverse": fit.inverse(inverse)} if inverse else {})
