"""Which of the rows under a header are readings, and their cells as columns."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit.errors import InputError
from tightfit.tables.cells import Block, Dialect, Notes, Wanted
from tightfit.tables.layout import Layout
from tightfit.tables.numerals import is_number
from tightfit.tables.oddities import is_cut_short, refuse_other_header, summary_word
from tightfit.tables.rows import Row, cell_at, filled_width, is_measure

_SUMMARY_ROWS = 6  # a summary stands this near the end
#: A last line is judged by this many above it. Numbers without trailing zeros rarely keep one length so long.
_FIXED_FORMAT_ROWS = 30


class Grid:
    """Takes a file's rows piece by piece, and gives them back in blocks of columns.

    With `needs_every_cell` a short row is a fault: where blanks part the cells, nothing shows which one is missing.
    """

    def __init__(
        self, layout: Layout, wanted: Wanted, separator: str, notes: Notes, *, needs_every_cell: bool = False
    ) -> None:
        self.layout = layout
        self.width = len(layout.header.cells)
        #: The positions of the columns that are kept.
        self.kept = list(range(self.width)) if wanted.every_row else sorted(layout.positions.values())
        self._wanted = wanted
        self._dialect = Dialect(separator, layout.marks)
        self._notes = notes
        self._needs_every_cell = needs_every_cell
        self._unit_lines = {row.line for row in layout.units}
        self._headings = [row.cells for row in [*layout.above, *layout.units]]
        if wanted.options.columns is None:
            self._headings.append(layout.header.cells)
        self._repeated_header_line: int | None = None
        #: The words of the header and of the rows that go with it.
        self.heading_cells = {cell for cells in self._headings for cell in cells if cell and not is_measure(cell)}
        self._has_begun = False
        self._blank_rows: list[Row] = []  # they count only if a reading follows
        self._pieces: list[pa.Table] = []
        self._faults: dict[int, str] = {}
        self._shown: list[list[str]] = []
        notes.add_lines("Skipped as the header", [row.line for row in layout.above])

    @property
    def is_amid_readings(self) -> bool:
        """Whether the last row was a reading, so that the next needs no look at those above it."""
        return self._has_begun and not self._blank_rows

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
        self._pieces.append(pa.table([lines, *columns], names=["line", *map(str, self.kept)]))

    def take_block(self) -> Block:
        """The readings that were added since the last block."""
        table = pa.concat_tables(self._pieces)
        index = pd.Index(table["line"].to_numpy(), name="line")
        columns = {position: pd.array(table[str(position)], "string[pyarrow]") for position in self.kept}
        cells = pd.DataFrame({name: columns[position] for name, position in self.layout.positions.items()}, index)
        shown = pd.DataFrame(self._shown, index, cells.columns, "string[pyarrow]") if self._shown else None
        own = None
        if self._wanted.every_row:
            own = pd.DataFrame(columns, index).set_axis(self.layout.header.cells, axis=1)
        block = Block(cells, self._dialect, self._faults, shown, own)
        self._pieces = []
        self._faults = {}
        self._shown = []
        return block

    def _readings(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.line <= self.layout.header.line:
                continue
            if not any(row.cells):
                if self._has_begun and self._wanted.blank_rows != "skip":
                    self._blank_rows.append(row)
            elif kind := self._other_than_reading(row):
                self._notes.add_lines(f"Skipped as {kind}", [row.line])
            else:
                if self._blank_rows:
                    yield from self._gaps()
                self._has_begun = True
                yield self._checked(row)

    def _other_than_reading(self, row: Row) -> str:
        """What a row is, if it is no reading."""
        cells = row.cells
        if self.layout.is_comment(cells):
            return "comments"
        if row.line in self._unit_lines:
            return "units"
        if not self.heading_cells.isdisjoint(cells):
            if cells in self._headings:
                self._repeated_header_line = row.line if cells == self.layout.header.cells else None
                return "repeated headers"
            if self._wanted.options.columns is None and sorted(cells) == sorted(self.layout.header.cells):
                raise InputError(
                    f"Line {row.line} is a header with the columns in another order. Split the file there."
                )
        if row.line - 1 == self._repeated_header_line and self.layout.units and not any(map(is_measure, cells)):
            raise InputError(f"Line {row.line} gives other units than the first header has. Split the file there.")
        if self._wanted.options.skip_bad_rows and len(cells) < self.width and not any(map(is_measure, cells)):
            if not self._needs_every_cell and filled_width(cells) > 1:  # a sentence may use a column's name
                refuse_other_header(self._wanted.names, cells, f"line {row.line}")
            return "messages"
        return ""

    def _gaps(self) -> Iterator[Row]:
        """The blank rows between two readings. An empty line among several columns may or may not be a row."""
        for row in self._blank_rows:
            lines = range(row.line, row.line + row.repeats)
            if len(row.cells) > 1 or self.width == 1:
                yield from (Row(line, row.cells, row.fault, row.shown) for line in lines)
            elif self._wanted.options.skip_bad_rows:
                self._notes.add_lines("Skipped as empty", lines)
            elif self._wanted.blank_rows == "refuse":
                raise InputError(f"Line {row.line} is empty. Delete it, or if it is a step, write NaN in it.")
        self._blank_rows = []

    def _checked(self, row: Row) -> Row:
        """The row, with a fault recorded if its cells may not be under their names."""
        cells = row.cells
        if row.fault:
            self._faults[row.line] = f"Line {row.line} cannot be read: {row.fault}."
        elif len(cells) != self.width and self._is_misaligned(cells):
            self._faults[row.line] = (
                f"Line {row.line} has {len(cells)} cells, but the table has {self.width} columns. "
                "Look for a missing cell, or a separator within a cell."
            )
        if self._wanted.every_row and filled_width(cells) > self.width:  # the last column takes the rest
            rest = (self._dialect.separator or " ").join(cells[self.width - 1 :])
            return Row(row.line, [*cells[: self.width - 1], rest], row.fault, row.shown)
        return row

    def _is_misaligned(self, cells: list[str]) -> bool:
        if len(cells) < self.width:
            return self._needs_every_cell
        if self._wanted.options.columns is not None and not self._needs_every_cell:
            return is_number(cells[self.width])  # anything else is a remark beside the table
        return filled_width(cells) > self.width

    def _find_summaries(self, readings: list[Row], is_top: bool) -> None:
        """Record a fault for each summary that stands near the end, or between the header and the readings."""
        if self._wanted.every_row:
            return
        leading = takewhile(lambda row: summary_word(row, readings), readings[:_SUMMARY_ROWS] if is_top else [])
        for row in [*leading, *readings[-_SUMMARY_ROWS:]]:
            if word := summary_word(row, readings):
                self._faults[row.line] = f"Line {row.line} says {word!r}, so it seems to be a summary."

    def _check_ending(self, last: Row, above: list[Row]) -> None:
        """A logger that was stopped, or is still writing, leaves a part of a number, which reads as another number."""
        position = len(last.cells) - 1
        if position not in self.layout.positions.values() or not above or not is_cut_short(last, above):
            return
        warning = f"Line {last.line} ends the file with {last.cells[position]!r}, which seems to be cut short."
        if len(above) == _FIXED_FORMAT_ROWS:
            self._faults[last.line] = f"{warning} If it is whole, put a line ending after it."
        else:
            self._notes.add(warning)
