"""Rows that would do harm if they were used or passed over: summaries, a line cut short, another table's header."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.columns import Parsed
from tightfit.tables.names import matches
from tightfit.tables.numerals import is_number
from tightfit.tables.rows import Row, cell_at

SUMMARY = re.compile(
    r"(?i)(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|sd|st\.?d\.?\s?(?:dev|ev)?)\b:?"
)
_DECIMALS = re.compile(r"[.,].*")


def summary_word(row: Row, readings: list[Row]) -> str:
    """A word such as "Total" that a row has and no other does, or ""."""
    for position, cell in enumerate(row.cells):
        if SUMMARY.fullmatch(cell) and sum(cell_at(other.cells, position) == cell for other in readings) == 1:
            return cell
    if SUMMARY.fullmatch(row.label) and sum(other.label == row.label for other in readings) == 1:
        return row.label
    return ""


def refuse_other_header(names: Collection[str], words: list[str], where: str) -> None:
    """Raise an error if the words of a row without numbers name a wanted column."""
    if any(matches(name, words) for name in names):
        raise InputError(f"Another table seems to start in {where}, with a header of its own. Split the data there.")


def refuse_headers_among(cells: pd.DataFrame, parsed: dict[str, Parsed]) -> None:
    """`refuse_other_header` for the unreadable cells of a block, in the rows that have no number or time."""
    measured = [~(each.blank | each.unreadable) for each in parsed.values() if each.values.dtype.kind != "O"]
    has_no_measure = ~np.any(measured, axis=0)
    for name, each in parsed.items():
        words = cells[name][has_no_measure & each.unreadable].drop_duplicates()
        for position, word in enumerate(words):
            refuse_other_header(cells.columns, [str(word)], phrase(words.index, [position]))


def is_cut_short(last: Row, above: list[Row]) -> bool:
    """Whether a row ends in a number, and has fewer cells than all those above, or fewer than their fixed decimals."""
    position = len(last.cells) - 1
    if not is_number(last.cells[position]):
        return False
    if all(len(row.cells) > len(last.cells) for row in above):
        return True
    lengths = {_decimals_length(cell_at(row.cells, position)) for row in above}
    return len(lengths) == 1 and _decimals_length(last.cells[position]) < min(lengths)


def _decimals_length(cell: str) -> int:
    """The characters from the decimal mark on, with any exponent."""
    decimals = _DECIMALS.search(cell)
    return len(decimals[0]) if decimals else 0
