"""Results on standard output."""

import json
from pathlib import Path
from typing import Any


def for_terminal(text: str) -> str:
    """Lines in which nothing from a file can act as a control code."""
    from tightfit.labels import printable

    return "\n".join(map(printable, text.split("\n")))


def show(fit: Any, as_json: bool, report: Path | None) -> None:
    """Print a result, and write its report if one was asked for."""
    if report is not None:
        fit.report(report)
    print(json.dumps(fit.to_dict(), indent=2, allow_nan=False) if as_json else for_terminal(fit.summary()))
