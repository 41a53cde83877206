"""Text files with any of the usual separators, read in blocks of bounded size."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute

from tightfit.errors import InputError
from tightfit.tables.cells import Block, Notes, Wanted
from tightfit.tables.decoding import Lines
from tightfit.tables.grid import SUMMARY, Grid
from tightfit.tables.layout import Header, Layout, Merit, first_header
from tightfit.tables.names import matches
from tightfit.tables.numerals import is_number
from tightfit.tables.rows import (
    HEAD_ROWS,
    Row,
    cell_at,
    content_rows,
    is_comment,
    is_measure,
    is_word,
    measured_columns,
)
from tightfit.tables.sections import Sections, TableSection
from tightfit.tables.splitting import ALIGNED, SEPARATORS, SPACED, split_rows, stand_under

#: Characters that are split together. One odd row sends a whole piece the slow way, so pieces are small.
PIECE = 2**18
#: Characters in a block that is handed on.
BLOCK = 2**23
_SUMMARY_REACH = 1000  # characters at the end of a piece in which a summary may stand
_JUDGED_ROWS = 100  # at the end of the head, by which a separator is judged


def read_text(raw: BinaryIO, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    """The blocks of a text file."""
    lines = Lines(raw, wanted.options, notes)
    first_line = wanted.options.lines.start if wanted.options.lines else 1
    text = lines.head(HEAD_ROWS, PIECE)
    try:
        separator, layout = _layout(text, first_line, wanted)
    except InputError as error:  # a name may be missing because the encoding is another
        raise InputError("\n".join([str(error), *notes.sentences()])) from None
    sections = Sections(layout, wanted, notes)
    grid = Grid(layout, wanted, notes)
    gathered = 0
    while text:
        is_ended = text.endswith("\n")
        may_be_regular = is_ended and sections.is_amid_readings
        columns = _regular_columns(text, separator, grid, sections.first) if may_be_regular else None
        rows: list[Row] = []
        if columns is None:
            *rows, end = split_rows(text, first_line, separator, lines.read)
            first_line = end.line
        else:
            numbers = first_line + np.arange(len(columns[0]))
            if sections.extend_to(numbers[-1]):
                grid.add_columns(numbers, columns)
            first_line += len(numbers)
        gathered += len(text)
        text = lines.read(PIECE)
        unended_line = None if is_ended else first_line - 1
        grid.add_rows(sections.first_table(rows, is_last=not text), unended_line=unended_line)
        if gathered >= BLOCK or not text:
            yield grid.take_block()
            gathered = 0


def _layout(top: str, first_line: int, wanted: Wanted) -> tuple[str, Layout]:
    """The separator that gives the best header, and the table under that header."""
    first_lines = dict(enumerate(top.split("\n"), first_line))
    heads = {}
    headers = {}
    for separator in SEPARATORS:
        # The semicolon also stands for no separator at all, as a lone column may have decimal commas.
        if separator in top or separator == ";" or (separator in SPACED and " " in top):
            heads[separator] = split_rows(top, first_line, separator)
            headers[separator] = first_header(heads[separator], wanted)
            if wanted.options.columns is None and headers[separator].merit >= Merit(len(wanted.sought)):
                break
    separator = max(headers, key=lambda each: headers[each].merit)
    if wanted.options.columns is not None or headers[separator].merit.names_found <= 0:
        # The names play no part, so that the positions that a message suggests are those that are then read.
        separator = max(heads, key=lambda each: (_numbers_parted(heads[each], each), headers[each].merit))
    header = headers[separator]
    layout = Layout(
        header, heads[separator], wanted, first_lines, separator if separator in SPACED or separator in top else ""
    )
    if separator in SPACED and wanted.options.columns is None and (aligned := _aligned(layout, first_lines, wanted)):
        return ALIGNED, Layout(aligned, split_rows(top, first_line, ALIGNED), wanted, first_lines, ALIGNED)
    if separator == "," and wanted.options.columns is not None and len(wanted.options.columns) == 1:
        _refuse_decimal_commas([text for line, text in first_lines.items() if line > header.line and text.strip()])
    return separator, layout


def _aligned(layout: Layout, lines: dict[int, str], wanted: Wanted) -> Header | None:
    """The header as runs of blanks part it, if single blanks shift the columns. It refuses a file that shows neither.

    The count of cells cannot tell: the blank in a name such as "Bath temp" makes up for one in a cell such as "PRT 1".
    """
    top = layout.header.line
    single = [row for row in layout.readings if len(row.cells) == layout.width]
    names, *rows = (split_rows(lines[line], line, ALIGNED)[0] for line in [top, *(row.line for row in single)])
    header = first_header([names, *rows], wanted)
    if header.line != top or len(header.cells) >= layout.width:
        return None
    if all(stand_under(lines[top], lines[row.line], layout.dialect.separator) for row in single):
        return None
    are_whole = all(len(row.cells) == len(header.cells) for row in rows)
    for name, position in layout.positions.items():
        for other in matches(name, header.cells)[:1]:
            for one_way, row in zip(single, rows, strict=True):
                cell = cell_at(row.cells, other)
                if cell == one_way.cells[position]:
                    continue
                if are_whole and header.merit >= layout.header.merit:
                    return header
                if other != position or is_measure(cell):
                    raise InputError(
                        f"It is unclear which cell of line {row.line} is {name!r}. Line {top} has {layout.width} names "
                        f"if every blank parts them, and {len(header.cells)} if a name may hold a blank. Put such "
                        "names in quotation marks, or name the columns by position with --columns (columns= in Python)."
                    )
    return None


def _numbers_parted(head: list[Row], separator: str) -> float:
    """How well a separator sets numbers free: their count in each row, times their share of its cells.

    Commas and blanks also stand within numbers and times, so the other separators count twice.
    """
    score = 0.0
    for row in content_rows(head)[-_JUDGED_ROWS:]:
        weight = 2 if separator in ";\t|" and len(row.cells) > 1 else 1
        score += weight * len(measured_columns(row)) ** 2 / sum(map(bool, row.cells))
    return score


def _refuse_decimal_commas(lines: list[str]) -> None:
    if all(is_number(line.strip()) for line in lines):
        raise InputError(
            f"{lines[0].strip()!r} may be one number or two. If it is two, name both columns, as in --columns y, "
            "with a comma at the end. If it is one, put its name in a line above it, in place of --columns."
        )


def _regular_columns(text: str, separator: str, grid: Grid, table: TableSection) -> list[pa.Array] | None:
    """The kept columns of a piece in which every line is one reading, split by Arrow. None for any other piece."""
    if separator in SPACED or not grid.kept or SUMMARY.search(text[-_SUMMARY_REACH:]):
        return None
    has_odd_quotes = '"' in text and (text.count('"') % 2 or f'{separator} "' in text or '\n "' in text)
    count = len(split_rows(text[: text.find("\n")], 1, separator)[0].cells)
    if has_odd_quotes or count <= max([table.key, *grid.layout.positions.values()]):
        return None
    beyond_header = range(grid.layout.width, count)
    present = sorted({0, table.key, *beyond_header, *(position for position in grid.kept if position < count)})
    columns = _split_by_arrow(text, separator, count, present)
    if columns is None or not _are_readings(columns, grid.layout, table):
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


def _are_readings(columns: dict[int, pa.Array], layout: Layout, table: TableSection) -> bool:
    """Whether no row can be a comment, a heading, a blank row or one that is too long."""
    lengths = {position: np.asarray(compute.binary_length(cells)) for position, cells in columns.items()}
    has_blank_row = not np.any(list(lengths.values()), axis=0).all()
    has_long_row = any(lengths[position].any() for position in columns if position >= layout.width)
    if has_blank_row or has_long_row:
        return False
    odd = compute.invert(compute.match_substring_regex(columns[table.key], r"^[-+]?\.?\d"))
    looked_at = table.measured & set(columns) if compute.any(odd).as_py() else ()
    words = {cell for position in looked_at for cell in columns[position].filter(odd).unique().to_pylist()}
    firsts = (columns[0] if table.key else columns[0].filter(odd)).unique()
    marked = firsts.filter(compute.match_substring_regex(firsts, "^(?:[-#%/!;*']|REM)")).to_pylist()
    has_comment = layout.has_comments and any(is_comment([cell]) for cell in marked)
    has_header = is_word(layout.header.cells[0]) and compute.index(firsts, layout.header.cells[0]).as_py() >= 0
    return bool(table.measured) and not (has_comment or has_header or any(map(is_word, words)))
