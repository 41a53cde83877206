"""A fit as text."""

import textwrap
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import printable
from tightfit.estimation.estimate import Estimate
from tightfit.reporting import digits


def printed_params(params: Floats, estimate: Estimate, region: Any) -> list[str]:
    """The parameters, with enough digits that as printed they still agree with every reading."""
    widths = estimate.upper - estimate.lower
    # Errors with no bound allow any parameters, and then only the estimate's own digits are safe.
    confined = np.isfinite(estimate.worst_case.radius) and region.contains(params)
    for shown in range(4 if confined else 8, 18):
        places = [digits.last_place(width, value, shown) for width, value in zip(widths, params, strict=True)]
        texts = [digits.nearest(value, place) for value, place in zip(params, places, strict=True)]
        if not confined or region.contains([float(text) for text in texts]):
            return texts
    return [repr(float(value)) for value in params]


def parameter_rows(params: Floats, estimate: Estimate, region: Any) -> list[list[str]]:
    """A header, and a row for each parameter."""
    boxes = {f"joint {digits.percent(estimate.risk)}": (estimate.lower, estimate.upper)} if estimate.risk else {}
    if np.isfinite(worst := (estimate.worst_case.lower, estimate.worst_case.upper)).any():
        boxes["guaranteed"] = worst
    return digits.limit_rows(estimate.names, printed_params(params, estimate, region), boxes)


def summary(heading: str, rows: list[list[str]], sentences: list[str]) -> str:
    """The heading, the table and the notes."""
    lines = [*heading.split("\n"), "", *digits.aligned([[printable(cell) for cell in row] for row in rows]), ""]
    return "\n".join([*map(printable, lines), *(textwrap.fill(printable(text), 100) for text in sentences)])
