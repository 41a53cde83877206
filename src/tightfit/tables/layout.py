"""Where a table lies among the first rows of a file: its header, its columns and its rows of units."""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.tables.cells import Wanted
from tightfit.tables.header import Header, header_with
from tightfit.tables.names import positions
from tightfit.tables.numerals import MISSING, marks_shown
from tightfit.tables.positional import header_by_position
from tightfit.tables.rows import (
    Row,
    cell_at,
    content_rows,
    is_comment,
    is_measure,
    is_numbered_reading,
    measured_columns,
    starts_with_labels,
)

_MOST_UNIT_ROWS = 8  # loggers write up to four: units, processing, channel and serial number
_SAMPLED_ROWS = 200  # enough readings to show the decimal mark
_SHOWN_LINES = 6
_SHOWN_WIDTH = 100
#: A cell that is a reading, sound or not, and so no unit. "1/s" and "10^3 Pa" are units.
_READING = re.compile(r"(?i)[-+−.,]*\d(?!/[a-z]|0?\^)|[-+]?(inf|over|ovl|ol$|under|err|fail|#[a-z])")


def best_header(rows: list[Row], wanted: Wanted) -> Header:
    """The header that the option `columns` gives, or else the row that has the wanted names."""
    if wanted.options.columns is None:
        return header_with(wanted.names, rows)
    return header_by_position(wanted.options.columns, rows)


@dataclass(frozen=True)
class Layout:
    """What the first rows tell of the whole table.

    Attributes:
        header: the names of the columns.
        positions: the column of each wanted name.
        above: the rows above the readings that were passed over unread, when columns are named by position.
        units: the rows between the header and the readings.
        marks: the decimal marks that the first readings show.
        has_comments: False if every row starts like a comment, as "#A" does.
        has_labels: the first column holds labels, among which "#1" is no comment.
    """

    header: Header
    positions: dict[str, int]
    above: list[Row]
    units: list[Row]
    marks: frozenset[str]
    has_comments: bool
    has_labels: bool

    @classmethod
    def of(cls, header: Header, head: list[Row], wanted: Wanted, first_lines: dict[int, str]) -> Self:
        """The layout under a header. If that lacks a name, the error shows some of `first_lines`."""
        filled = [row for row in head if any(row.cells)]
        if not filled:
            raise InputError("The file is empty.")
        try:
            found = _positions(header, wanted)
        except InputError as error:
            raise InputError(f"{error}\n{_advice(filled, first_lines)}") from None
        by_position = wanted.options.columns is not None
        under = [row for row in filled if row.line > header.line]
        readings = content_rows(under)
        return cls(
            header,
            found,
            above=[row for row in filled if by_position and row.line <= header.line],
            units=[] if by_position or wanted.every_row else _rows_of_units(readings),
            marks=marks_shown(cell for row in readings[:_SAMPLED_ROWS] for cell in row.cells),
            has_comments=bool(readings) or not any(measured_columns(row.cells) for row in under),
            has_labels=starts_with_labels(under),
        )

    def is_comment(self, cells: list[str]) -> bool:
        """Whether a row under the header is a comment."""
        if not self.has_comments or not is_comment(cells):
            return False
        return not (self.has_labels and is_numbered_reading(cells, len(self.header.cells)))


def _positions(header: Header, wanted: Wanted) -> dict[str, int]:
    columns = wanted.options.columns
    if columns is not None and not header.cells:
        raise InputError(f"No line has numbers in the {len(columns)} columns that were named.")
    if columns is not None:
        return positions(wanted.names, header.cells, " that were named")
    if not header.cells:
        missing = f"There is no column {wanted.names[0]!r}" if wanted.names else "There is no header"
        raise InputError(f"{missing}: no line names the columns.")
    return positions(wanted.names, header.cells, f" in line {header.line}")


def _advice(rows: list[Row], first_lines: dict[int, str]) -> str:
    """The start of the file, and the form that `--columns` would take for its numbers."""
    shown = [(line, text) for line, text in first_lines.items() if text.strip()][:_SHOWN_LINES]
    lines = [f"{line:>4} | {printable(text[:_SHOWN_WIDTH].expandtabs())}" for line, text in shown]
    measured = sorted(measured_columns(rows[-1].cells))[:2] or [0, 1]
    form = ",".join("NAME" if position in measured else "" for position in range(measured[-1] + 1))
    option = f"To name the columns by position, use --columns {form} (columns= in Python). An empty name skips one."
    return "\n".join(["The file begins:", *lines, option])


def _rows_of_units(rows: list[Row]) -> list[Row]:
    """The rows at the top that are no readings, judged by a reading from below all the rows that could be units."""
    candidates = reversed(rows[: _MOST_UNIT_ROWS + 1])
    reading = next((row.cells for row in candidates if measured_columns(row.cells)), None)
    if reading is None:
        return []
    return list(takewhile(lambda row: _are_units(row.cells, reading), rows[:_MOST_UNIT_ROWS]))


def _are_units(cells: list[str], reading: list[str]) -> bool:
    """Whether a row has words or dashes where a reading has numbers. Other columns may hold settings."""
    if set(cells) <= {"", "-"}:
        return True
    measured = measured_columns(reading)
    over_numbers = [cell_at(cells, position) for position in measured]
    if any(is_measure(cell) or _READING.match(cell) for cell in over_numbers):
        return False
    others = {position: cell for position, cell in enumerate(cells) if cell and position not in measured}
    shares_a_label = any(cell == cell_at(reading, position) for position, cell in others.items())
    has_words = any(cell.lower() not in MISSING for cell in over_numbers)
    return has_words and not shares_a_label
