"""A table's rows as columns of cells, with the rows that would do harm if they were used."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit.errors import InputError
from tightfit.tables.cells import ROW_LABEL, Block, Notes, Wanted
from tightfit.tables.layout import Layout
from tightfit.tables.numerals import is_number
from tightfit.tables.rows import Row, cell_at, filled, is_measure

SUMMARY = re.compile(
    r"(?i)(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|sd|st\.?d\.?\s?(?:dev|ev)?)\b:?"
)
_SUMMARY_ROWS = 6  # a summary stands this near the end
#: A last line is judged by this many above it. Numbers without trailing zeros rarely keep one length so long.
_FIXED_FORMAT_ROWS = 30
_BEFORE_DECIMALS = re.compile(r"^[^.,]*")


class Grid:
    """Takes a table's rows piece by piece, and gives them back in blocks of columns."""

    def __init__(self, layout: Layout, wanted: Wanted, notes: Notes) -> None:
        self.layout = layout
        #: The positions of the columns that are kept.
        self.kept = list(range(layout.width)) if wanted.every_row else sorted(layout.positions.values())
        self._wanted = wanted
        self._notes = notes
        self._has_begun = False
        self._blank_rows: list[Row] = []  # they count only if a reading follows
        self._pieces: list[pa.Table] = []
        self._faults: dict[int, str] = {}
        self._shown: list[list[str]] = []

    def add_rows(self, rows: Iterable[Row], *, unended_line: int | None = None) -> None:
        """Keep the readings among some rows. `unended_line` is the file's last, if no line ending follows it."""
        is_top = not self._has_begun
        readings = list(self._readings(rows))
        self._find_summaries(readings, is_top)
        if readings and readings[-1].line == unended_line:
            self._check_ending(readings[-1], readings[-1 - _FIXED_FORMAT_ROWS : -1])
        columns = [pa.array([cell_at(row.cells, position) for row in readings], pa.string()) for position in self.kept]
        self.add_columns(np.array([row.line for row in readings], int), columns)
        if any(row.shown for row in readings):
            wanted = self.layout.positions.values()
            self._shown += [[cell_at(row.shown, position) for position in wanted] for row in readings]

    def add_columns(self, lines: np.ndarray, columns: list[pa.Array]) -> None:
        """Keep rows that are known to be readings, given as the columns at the positions `kept`."""
        self._pieces.append(pa.table([lines, *columns], names=[ROW_LABEL, *map(str, self.kept)]))

    def take_block(self) -> Block:
        """The readings that were added since the last block."""
        table = pa.concat_tables(self._pieces)
        index = pd.Index(table[ROW_LABEL].to_numpy(), name=ROW_LABEL)
        columns = {position: pd.array(table[str(position)], "string[pyarrow]") for position in self.kept}
        cells = pd.DataFrame({name: columns[position] for name, position in self.layout.positions.items()}, index)
        shown = pd.DataFrame(self._shown, index, cells.columns, "string[pyarrow]") if self._shown else None
        if ROW_LABEL in self._wanted.names and ROW_LABEL not in cells:
            cells = cells.assign(**{ROW_LABEL: pd.array(table[ROW_LABEL].cast(pa.string()), "string[pyarrow]")})
            self._notes.add(f"{ROW_LABEL} is the number of each row's line in the file.")
        own = None
        if self._wanted.every_row:
            own = pd.DataFrame(columns, index).set_axis(self.layout.header.cells, axis=1)
        block = Block(cells, self.layout.dialect, self._faults, shown, own)
        self._pieces = []
        self._faults = {}
        self._shown = []
        return block

    def _readings(self, rows: Iterable[Row]) -> Iterator[Row]:
        skips = self._wanted.options.skip_bad_rows
        for row in rows:
            if not any(row.cells):
                if self._has_begun and self._wanted.blank_rows != "skip":
                    self._blank_rows.append(row)
            elif skips and len(row.cells) < self.layout.width and not any(map(is_measure, row.cells)):
                self._notes.add_rows("Skipped as messages", [row.line])
            else:
                if self._blank_rows:
                    yield from self._gaps()
                self._has_begun = True
                yield row if len(row.cells) == self.layout.width and not row.fault else self._checked(row)

    def _gaps(self) -> Iterator[Row]:
        """The blank rows between two readings. An empty line among several columns may or may not be a row."""
        for row in self._blank_rows:
            lines = range(row.line, row.line + row.repeats)
            if len(row.cells) > 1 or self.layout.width == 1:
                yield from (Row(line, row.cells, row.fault, row.shown) for line in lines)
            elif self._wanted.options.skip_bad_rows:
                self._notes.add_rows("Skipped as empty", lines)
            elif self._wanted.blank_rows == "refuse":
                raise InputError(f"Line {row.line} is empty. Delete it, or if it is a step, write NaN in it.")
        self._blank_rows = []

    def _checked(self, row: Row) -> Row:
        """The row, with a fault recorded if its cells may not be under their names."""
        cells = row.cells
        width = self.layout.width
        if row.fault:
            self._faults[row.line] = f"Line {row.line} cannot be read: {row.fault}."
        elif self._is_misaligned(cells):
            self._faults[row.line] = (
                f"Line {row.line} has {len(cells)} cells, but the table has {width} columns. "
                "Look for a missing cell, or a separator within a cell."
            )
        if self._wanted.every_row and len(filled(cells)) > width:  # the last column takes the rest
            separator = " " if self.layout.is_spaced else self.layout.dialect.separator
            return row._replace(cells=[*cells[: width - 1], separator.join(cells[width - 1 :])])
        return row

    def _is_misaligned(self, cells: list[str]) -> bool:
        if len(cells) < self.layout.width:
            return self.layout.is_spaced
        if self._wanted.options.columns is not None and not self.layout.is_spaced:
            return is_number(cells[self.layout.width])  # anything else is a remark beside the table
        return len(filled(cells)) > self.layout.width

    def _find_summaries(self, readings: list[Row], is_top: bool) -> None:
        """Record a fault for each summary that stands near the end, or between the header and the readings."""
        if self._wanted.every_row:
            return
        leading = takewhile(lambda row: _summary_word(row, readings), readings[:_SUMMARY_ROWS] if is_top else [])
        for row in [*leading, *readings[-_SUMMARY_ROWS:]]:
            if word := _summary_word(row, readings):
                self._faults[row.line] = f"Line {row.line} says {word!r}, so it seems to be a summary."

    def _check_ending(self, last: Row, above: list[Row]) -> None:
        """A logger that was stopped, or is still writing, leaves a part of a number, which reads as another number."""
        position = len(last.cells) - 1
        if position not in self.layout.positions.values() or not above or not is_number(last.cells[position]):
            return
        *lengths, own = (len(_BEFORE_DECIMALS.sub("", cell_at(row.cells, position))) for row in [*above, last])
        has_fewer_decimals = len(set(lengths)) == 1 and own < lengths[0]
        if has_fewer_decimals or all(len(row.cells) > len(last.cells) for row in above):
            warning = f"Line {last.line} ends the file with {last.cells[position]!r}, which seems to be cut short."
            if len(above) == _FIXED_FORMAT_ROWS:
                self._faults[last.line] = f"{warning} If it is whole, put a line ending after it."
            else:
                self._notes.add(warning)


def _summary_word(row: Row, readings: list[Row]) -> str:
    """A word such as "Total" that a row has and no other does, or ""."""
    for word in filter(SUMMARY.fullmatch, [*row.cells, row.label]):
        if sum(word in other.cells or word == other.label for other in readings) == 1:
            return word
    return ""
