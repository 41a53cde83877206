"""Results on standard output."""

import json
from pathlib import Path
from typing import Any


def show(fit: Any, as_json: bool, report: Path | None) -> None:
    """Print a result, and write its report if one was asked for."""
    if report is not None:
        fit.report(report)
    print(json.dumps(fit.to_dict(), indent=2, allow_nan=False) if as_json else fit.summary())
