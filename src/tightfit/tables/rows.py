"""A row of cells from a text file or a sheet, and what it looks like."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tightfit.tables.numerals import is_number
from tightfit.tables.times import looks_like_time

#: How many rows at the top are searched for the header.
HEAD_ROWS = 1000
#: "#N/A", "#DIV/0!" and "####" are a spreadsheet's errors, and no comments.
_COMMENT = re.compile(r"//|%\s|#(?!#+$|[A-Z/0]+[!?]$|N/A$|NV$)")
#: The start of a label such as "#1", or of a number that was commented out.
NUMBERED = re.compile(r"#\d")


class Row(NamedTuple):
    """One row.

    Attributes:
        line: where it starts, as an editor counts lines.
        cells: its text, stripped of blanks.
        fault: why it could not be split into cells, if so.
        shown: the cells as a spreadsheet displays them.
        label: a word that stands beside it in a sheet, outside the table's columns.
        repeats: how many lines it stands for. A run of empty lines is one row.
    """

    line: int
    cells: list[str]
    fault: str = ""
    shown: Sequence[str] = ()
    label: str = ""
    repeats: int = 1


def is_comment(cells: list[str]) -> bool:
    """Whether a row starts with one of the usual marks of a comment."""
    return bool(cells and _COMMENT.match(cells[0]))


def has_content(row: Row) -> bool:
    """Whether a row is neither blank nor a comment."""
    return any(row.cells) and not is_comment(row.cells)


def starts_with_labels(rows: list[Row]) -> bool:
    """Whether no reading among these rows starts with a number, so that "#1" cannot be one that was commented out."""
    firsts = [row.cells[0] for row in rows if has_content(row) and any(map(is_measure, row.cells))]
    return not any(cell[:1].isdigit() or is_measure(cell) for cell in firsts)


def is_numbered_reading(cells: list[str], width: int | None = None) -> bool:
    """Whether a row has a label such as "#1", and then some number, or the `width` of its table."""
    return bool(cells and NUMBERED.match(cells[0])) and (len(cells) == width or any(map(is_measure, cells)))


def content_rows(rows: list[Row]) -> list[Row]:
    """The rows that are neither blank nor comments. In a column of labels, "#1" is a label."""
    has_labels = starts_with_labels(rows)
    return [row for row in rows if has_content(row) or (has_labels and is_numbered_reading(row.cells))]


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, not counting blank ones at the end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def is_measure(cell: str) -> bool:
    """Whether a cell is a number or a time."""
    return is_number(cell) or looks_like_time(cell)


def measured_columns(cells: list[str]) -> frozenset[int]:
    """The positions of the cells that are numbers or times."""
    return frozenset(position for position, cell in enumerate(cells) if is_measure(cell))


def cell_at(cells: Sequence[str], position: int) -> str:
    """A cell, which is blank if the row ends before it."""
    return cells[position] if position < len(cells) else ""
