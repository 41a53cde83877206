"""Text files with any of the usual separators, read in blocks of bounded size."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from typing import BinaryIO, TextIO

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from tightfit.errors import InputError
from tightfit.tables.grid import HEAD, SUMMARY, BlankRows, Grid, Row, best_header

_FIRST, _BLOCK = 2**18, 2**23  # characters
_LONGEST_LINE = 2**20
# Two blanks or more part the cells of a table whose header has single blanks within its names.
_SPACED = {" ": re.compile(r'"([^"]*)"|(\S+(?:\s+[(\[][^)\]]*[)\]])?)'), "  ": re.compile(r'"([^"]*)"|(\S+(?: \S+)*)')}
_SEPARATORS = (",", ";", "\t", "|", *_SPACED)


def _rows(text: str, first: int, separator: str, *, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text)
    if separator in _SPACED:
        for line, words in enumerate(lines, first):
            yield line, [quoted or bare for quoted, bare in _SPACED[separator].findall(words)]
        return
    # A quotation mark in a comment opens nothing.
    tidied = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    reader, line = csv.reader(tidied, delimiter=separator, skipinitialspace=True), first
    try:
        for cells in reader:
            if strict and any(cell.count("\n") > 1 and cell.count(separator) >= cell.count("\n") for cell in cells):
                raise csv.Error("a quotation mark is not closed, and would swallow the rows under it")
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        if strict:
            raise InputError(f"Line {line} cannot be read: {error}.") from None


def _block(stream: TextIO, size: int) -> str:
    """Whole lines, and not half of a quoted cell."""
    text = stream.read(size)
    odd = text.count('"')
    for _ in range(100):
        rest = stream.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters. Is this a table?")
        text, odd = text + rest, odd + rest.count('"')
        if not odd % 2:
            break
    return text


def _regular(text: str, first: int, grid: Grid) -> pd.DataFrame | None:
    """A block in which every line is one reading, split by Arrow. None for any other."""
    from pyarrow import csv as arrow

    if not grid.plain() or grid.separator in _SPACED or any(mark in text for mark in ("#", "//", "%")):
        return None
    if SUMMARY.search(text[-1000:]):
        return None
    used = {name: str(j) for name, j in grid.positions.items()}
    try:
        table = arrow.read_csv(
            pa.BufferReader(text.encode()),
            arrow.ReadOptions(column_names=[str(j) for j in range(len(grid.header.cells))]),
            arrow.ParseOptions(delimiter=grid.separator),
            arrow.ConvertOptions(
                include_columns=[*used.values()], column_types=dict.fromkeys(used.values(), pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") + (not text.endswith("\n")):
        return None
    frame = pd.DataFrame({name: pd.array(table[j], "string[pyarrow]") for name, j in used.items()})
    name, j = next(iter(grid.positions.items()))
    if frame[name].str.strip().isin(["", grid.header.cells[j]]).any():
        return None
    return frame.set_axis(pd.RangeIndex(first, first + len(frame), name="line"))


def read_text(raw: BinaryIO, names: Collection[str], blank_rows: BlankRows) -> tuple[Grid, Iterator[pd.DataFrame]]:
    """The file's layout, and its blocks of cells."""
    guess = from_bytes(raw.read(_FIRST), cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=1.0).best()
    if guess is None or "\0" in str(guess):
        raise InputError("The file is not text, xlsx or Parquet. Save it as one of those.")
    raw.seek(0)
    stream = io.TextIOWrapper(raw, guess.encoding, "backslashreplace")
    start = _block(stream, _FIRST).removeprefix("\ufeff")
    top = "\n".join(start.split("\n", HEAD)[:HEAD])
    heads = {separator: list(_rows(top, 1, separator, strict=False)) for separator in _SEPARATORS if separator in top}
    heads = heads | {";": list(_rows(top, 1, ";", strict=False))}  # a lone column may have decimal commas
    headers = {separator: best_header(head, names) for separator, head in heads.items()}
    separator = max(headers, key=lambda separator: headers[separator].merit)
    grid = Grid(headers[separator], names, blank_rows, separator if separator in top else "", heads[separator])

    def blocks() -> Iterator[pd.DataFrame]:
        text, first = start, 1
        while text:
            frame = _regular(text, first, grid) if grid.separator else None
            yield grid.block(_rows(text, first, separator, strict=True)) if frame is None else frame
            first, text = first + text.count("\n"), _block(stream, _BLOCK)

    return grid, blocks()
