"""A row of cells from a text file or a sheet, and what it looks like."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tightfit.tables.numerals import MISSING, is_number
from tightfit.tables.times import looks_like_time

#: How many rows at the top are searched for the header.
HEAD_ROWS = 1000
#: These marks start a comment only before a blank and a word, since "*" may be a missing value and "%" a unit.
WEAK_MARK = r"(?:[%*']+|--|REM) +[^\W\d]"
#: "#N/A", "#DIV/0!" and "####" are a spreadsheet's errors, and no comments.
_COMMENT = re.compile(rf"//|%\s|[!;]|#(?!#+$|[A-Z/0]+[!?]$|N/A$|NV$)|{WEAK_MARK}")
#: The start of a label such as "#1" or "!", or of a number that was commented out.
MARKED_LABEL = re.compile(r"#\d|[!;](?!\s)")
#: A cell that is a reading, sound or not, and so no name or unit. "1/s" and "10^3 Pa" are units.
_READING = re.compile(r"(?i)[-+−.,]*\d(?!/[a-z]|0?\^)|[-+]?(inf|over|ovl|ol$|under|err|fail|#[a-z])")
_FEWEST_READINGS = 3  # that show the form of a table
_ENOUGH_READINGS = 20


class Row(NamedTuple):
    """One row.

    Attributes:
        line: where it starts, as an editor counts lines.
        cells: its text, stripped of blanks.
        fault: why it cannot be used, if so.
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


def is_comment(cells: list[str], *, has_labels: bool = False) -> bool:
    """Whether a row starts with one of the usual marks of a comment. In a column of labels, "#1" is a label."""
    if not (cells and _COMMENT.match(cells[0])):
        return False
    return not (has_labels and MARKED_LABEL.match(cells[0]) and any(map(is_measure, cells)))


def starts_with_labels(rows: list[Row]) -> bool:
    """Whether no reading among these rows starts with a number, so that "#1" cannot be one that was commented out."""
    firsts = (row.cells[0] for row in rows if not is_comment(row.cells) and any(map(is_measure, row.cells)))
    return not any(cell[:1].isdigit() or is_measure(cell) for cell in firsts)


def content_rows(rows: list[Row]) -> list[Row]:
    """The rows that are neither blank nor comments."""
    has_labels = starts_with_labels(rows)
    return [row for row in rows if any(row.cells) and not is_comment(row.cells, has_labels=has_labels)]


def first_readings(rows: Iterable[Row]) -> list[Row]:
    """The first rows with numbers. They end at a line that is left out or has none, where another table may start."""
    readings: list[Row] = []
    for row in rows:
        if len(readings) == _ENOUGH_READINGS or (
            len(readings) >= _FEWEST_READINGS and row.line > readings[-1].line + 1
        ):
            break
        if any(map(is_measure, row.cells)):
            readings.append(row)
    return readings


def filled(cells: list[str]) -> list[str]:
    """The cells without the blank ones at the end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells[:width]


def is_measure(cell: str) -> bool:
    """Whether a cell is a number or a time."""
    return is_number(cell) or looks_like_time(cell)


def is_reading(cell: str) -> bool:
    """Whether a cell is a number, a time, or what an instrument writes when it fails to give one."""
    return bool(_READING.match(cell)) or is_measure(cell)


def is_word(cell: str) -> bool:
    """Whether a cell could be a name or a unit."""
    return cell.lower() not in MISSING and not is_reading(cell)


def measured_columns(*rows: Row) -> frozenset[int]:
    """The columns in which most of these rows have a number or a time."""
    counts = Counter(position for row in rows for position, cell in enumerate(row.cells) if cell and is_measure(cell))
    return frozenset(position for position, count in counts.items() if 2 * count > len(rows))


def cell_at(cells: Sequence[str], position: int) -> str:
    """A cell, which is blank if the row ends before it."""
    return cells[position] if position < len(cells) else ""
