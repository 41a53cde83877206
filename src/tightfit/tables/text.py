"""Text files with any of the usual separators, read in blocks of bounded size."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from tightfit.errors import InputError
from tightfit.tables.cells import Block, Notes, Wanted
from tightfit.tables.decoding import Lines
from tightfit.tables.grid import Grid
from tightfit.tables.header import Header
from tightfit.tables.layout import Layout, best_header
from tightfit.tables.numerals import is_number
from tightfit.tables.oddities import SUMMARY
from tightfit.tables.rows import HEAD_ROWS, Row
from tightfit.tables.splitting import SEPARATORS, SPACED, split_rows

#: Characters that are split together. One odd row sends a whole piece the slow way, so pieces are small.
PIECE = 2**18
#: Characters in a block that is handed on.
BLOCK = 2**23
_SUMMARY_REACH = 1000  # characters at the end of a piece in which a summary may stand


def read_text(raw: BinaryIO, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    """The blocks of a text file."""
    with closing(Lines(raw, wanted.options.encoding, notes)) as lines:
        yield from _blocks(lines, wanted, notes)


def _blocks(lines: Lines, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    text = lines.head(HEAD_ROWS, PIECE)
    try:
        separator, grid = _grid(text, wanted, notes)
    except InputError as error:  # a name may be missing because the encoding is another
        raise InputError("\n".join([str(error), *notes.sentences()])) from None
    first_line = 1
    gathered = 0
    while text:
        is_ended = text.endswith("\n")
        columns = _regular_columns(text, separator, grid) if is_ended else None
        if columns is None:
            *rows, end = split_rows(text, first_line, separator, lines.read)
            grid.add_rows(rows, unended_line=None if is_ended else end.line - 1)
            first_line = end.line
        else:
            count = len(columns[0])
            grid.add_columns(np.arange(first_line, first_line + count), columns)
            first_line += count
        gathered += len(text)
        text = lines.read(PIECE)
        if gathered >= BLOCK or not text:
            yield grid.take_block()
            gathered = 0


def _grid(top: str, wanted: Wanted, notes: Notes) -> tuple[str, Grid]:
    """The separator that gives the best header, and the grid under that header."""
    first_lines = dict(enumerate(top.split("\n"), 1))
    candidates: list[tuple[str, list[Row], Header]] = []
    for separator in SEPARATORS:
        # The semicolon also stands for no separator at all, as a lone column may have decimal commas.
        if separator in top or separator == ";" or (separator in SPACED and " " in top):
            head = split_rows(top, 1, separator)
            header = best_header(head, wanted)
            candidates.append((separator, head, header))
            if wanted.options.columns is None and header.is_perfect(wanted.names):
                break
    separator, head, header = max(candidates, key=lambda candidate: _rank(*candidate))
    layout = Layout.of(header, head, wanted, first_lines)
    if separator == "," and wanted.options.columns is not None and len(wanted.options.columns) == 1:
        _refuse_decimal_commas([text for line, text in first_lines.items() if line > header.line and text.strip()])
    written = separator if separator in top else ""
    return separator, Grid(layout, wanted, written, notes, needs_every_cell=separator in SPACED)


def _rank(separator: str, head: list[Row], header: Header) -> tuple[float, ...]:
    """A header's merit. If no row has a wanted name, the message shows the split that gives the most numbers."""
    if header.merit.names_found > 0:
        return header.merit
    last_rows = islice((row for row in reversed(head) if any(row.cells)), 3)
    return (0, sum(is_number(cell) for row in last_rows for cell in row.cells), *header.merit)


def _refuse_decimal_commas(lines: list[str]) -> None:
    if all(is_number(line.strip()) for line in lines):
        raise InputError(
            f"{lines[0].strip()!r} may be one number or two. If it is two, name both columns, as in --columns y, "
            "with a comma at the end. If it is one, put its name in a line above it, in place of --columns."
        )


def _regular_columns(text: str, separator: str, grid: Grid) -> list[pa.Array] | None:
    """The kept columns of a piece in which every line is one reading, split by Arrow. None for any other piece."""
    if not grid.is_amid_readings or separator in SPACED or not grid.kept or SUMMARY.search(text[-_SUMMARY_REACH:]):
        return None
    has_odd_quotes = '"' in text and (text.count('"') % 2 or f'{separator} "' in text or '\n "' in text)
    count = len(split_rows(text[: text.find("\n")], 1, separator)[0].cells)
    if has_odd_quotes or count <= max(grid.layout.positions.values(), default=0):
        return None
    beyond_header = range(grid.width, count)
    present = sorted({0, *beyond_header, *(position for position in grid.kept if position < count)})
    columns = _split_by_arrow(text, separator, count, present)
    if columns is None or not _are_readings(columns, grid):
        return None
    blank = pa.repeat("", len(columns[0]))
    return [columns.get(position, blank) for position in grid.kept]


def _split_by_arrow(text: str, separator: str, count: int, positions: list[int]) -> dict[int, pa.Array] | None:
    """Some of the columns, if each line is one row of `count` cells."""
    from pyarrow import csv

    names = [str(position) for position in positions]
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=[str(position) for position in range(count)], use_threads=False),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n"):
        return None
    return {position: compute.utf8_trim_whitespace(table[str(position)]) for position in positions}


def _are_readings(columns: dict[int, pa.Array], grid: Grid) -> bool:
    """Whether no row can be a comment, a heading, a blank row or one that is too long."""
    lengths = {position: np.asarray(compute.binary_length(cells)) for position, cells in columns.items()}
    has_blank_row = not np.any(list(lengths.values()), axis=0).all()
    has_long_row = any(lengths[position].any() for position in columns if position >= grid.width)
    if has_blank_row or has_long_row:
        return False
    if grid.layout.has_comments and any(_any(compute.starts_with(columns[0], mark)) for mark in ("#", "%", "//")):
        return False
    words = pa.array(grid.heading_cells, pa.string())
    return not any(_any(compute.is_in(columns[position], words)) for position in {0, *grid.layout.positions.values()})


def _any(flags: pa.Array) -> bool:
    return bool(compute.any(flags).as_py())
