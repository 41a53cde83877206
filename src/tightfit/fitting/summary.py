"""A fit as text."""

import textwrap
from typing import Any

import numpy as np

from tightfit import digits
from tightfit.arrays import Floats
from tightfit.labels import printable
from tightfit.results import Estimate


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
    boxes = [(f"joint {digits.percent(estimate.risk)}", estimate)] if estimate.risk else []
    worst = estimate.worst_case
    if np.isfinite([worst.lower, worst.upper]).any():
        boxes.append(("guaranteed", worst))
    rows = [["", "value", *(f"{title} {side}" for title, _ in boxes for side in ("lower", "upper"))]]
    for j, value in enumerate(printed_params(params, estimate, region)):
        limits = [text for _, box in boxes for text in digits.outward(box.lower[j], box.upper[j])]
        rows.append([estimate.names[j], value, *limits])
    return rows


def summary(heading: str, rows: list[list[str]], sentences: list[str]) -> str:
    """The heading, the table and the notes."""
    lines = [*heading.split("\n"), "", *digits.aligned([[printable(cell) for cell in row] for row in rows]), ""]
    return "\n".join([*map(printable, lines), *(textwrap.fill(printable(text), 100) for text in sentences)])
