"""Tables of limits as text and as JSON."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.labels import printable
from tightfit.reporting import digits
from tightfit.reporting.columns import COLUMNS, json_number


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The labels as columns, under names that no other column has."""
    names = [name if name is not None else "row" for name in table.index.names]
    return table.reset_index(names=[f"{name}_" if name in table.columns else name for name in names])


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) is True else printable(str(cell))


def _has_limit(limits: pd.DataFrame) -> bool:
    """An open limit is infinite, or for a time, NaT."""
    return bool((limits.notna() & ~limits.isin([-np.inf, np.inf])).any(axis=None))


def as_rows(table: pd.DataFrame, shown: int = 3) -> Iterator[list[str]]:
    """A header and the rows, with the limits rounded outward. A value has `shown` digits of its limits' width.

    Limits that are all infinite are left out, and so is a status that is "ok" throughout.
    """
    levels = table.index.nlevels
    table = flat(table)
    labels = list(table.columns[:levels])
    pairs = [pair for pair in (COLUMNS[1:3], COLUMNS[3:]) if _has_limit(table[list(pair)])]
    others = [name for name in table.columns if name not in (*COLUMNS, *labels)]
    if "status" in others and (table["status"] == "ok").all():
        others.remove("status")
    numbers = ["value", *chain(*pairs)]
    yield [printable(str(name)) for name in (*labels, *numbers, *others)]
    holds_times = table["value"].dtype.kind in "mM"
    for row in table.to_dict("records"):
        cells = [""] * len(numbers)
        if holds_times:
            cells = [_text(row[name]) for name in numbers]
        elif not math.isnan(row["value"]):
            value = digits.beside(row["value"], row["lower"], row["upper"], shown)
            cells = [value, *chain(*(digits.outward(row[lower], row[upper], 3) for lower, upper in pairs))]
        yield [*(_text(row[name]) for name in labels), *cells, *(_text(row[name]) for name in others)]


def as_text(table: pd.DataFrame, shown: int = 3) -> str:
    """Aligned for a terminal."""
    return "\n".join(digits.aligned(list(as_rows(table, shown))))


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """For strict JSON."""

    def plain(cell: Any) -> Any:
        if cell is pd.NaT:
            return None
        if isinstance(cell, float):
            return json_number(cell)
        return cell if isinstance(cell, int | str) else str(cell)

    return [{str(name): plain(cell) for name, cell in row.items()} for row in flat(table).to_dict("records")]
