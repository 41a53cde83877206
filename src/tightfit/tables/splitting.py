"""From lines of text to rows of cells. Quoted cells follow RFC 4180."""

import csv
import re
from collections.abc import Callable, Iterator

from tightfit.tables.rows import MARKED_LABEL, WEAK_MARK, Row, measured_columns

_QUOTED = r'"([^"]*)"'
_REMARK = re.compile(WEAK_MARK)
ALIGNED = "two blanks"
#: The ways in which blanks part cells. Each pattern finds one cell, quoted or bare.
SPACED = {
    "blanks": re.compile(rf"{_QUOTED}|(\S+(?:\s+[(\[][^)\]]{{0,40}}[)\]])?)"),  # "x (mm)" is one name
    ALIGNED: re.compile(rf"{_QUOTED}|(\S+(?: \S+)*)"),  # names may hold single blanks
    "blanks and timestamps": re.compile(rf"{_QUOTED}|(\S+(?: \d\d?:\d\d\S*(?: [AP]M)?)?)"),
}
#: Where two separators suit a file equally well, the earlier is taken.
SEPARATORS = (",", ";", "\t", "|", *SPACED)
_UNCLOSED = "a quotation mark is not closed, and would swallow the rows under it"


def split_rows(text: str, first_line: int, separator: str, next_line: Callable[[], str] = str) -> list[Row]:
    """The rows of some whole lines. If they end within a quoted cell, `next_line` supplies the rest of it.

    The last row is an empty one, which tells on which line the following text starts.
    """
    lines = text.removesuffix("\n").split("\n")
    rows = []
    start = 0
    while start < len(lines):
        line = lines[start]
        if not line.strip(" "):
            length = _empty_run(lines, start)
            rows.append(Row(first_line + start, [] if separator in SPACED else [""], repeats=length))
            start += length
            continue
        length = 1
        fault = ""
        if separator in SPACED:
            cells = [bare or quoted.strip() for quoted, bare in SPACED[separator].findall(line)]
            if _REMARK.match(line) and " " not in cells[0]:  # alone, its mark would not show a comment
                cells[:2] = [" ".join(cells[:2])]
        elif '"' not in line or _is_remark(line):
            cells = _split_plainly(line, separator)
        elif record := _quoted_record(lines, start, separator, next_line):
            cells, length = record
        else:
            cells = _split_plainly(line, separator)
            fault = _UNCLOSED
        rows.append(Row(first_line + start, cells, fault, (), "", length))
        start += length
    return [*rows, Row(first_line + len(lines), [])]


def stand_under(names: str, line: str, separator: str) -> bool:
    """Whether each cell of a line that blanks part shares a column of characters with its name."""
    above, below = (list(SPACED[separator].finditer(text.expandtabs())) for text in (names, line))
    pairs = zip(reversed(above), reversed(below), strict=False)  # a comment's mark may stand before the names
    return all(name.start() < cell.end() and cell.start() < name.end() for name, cell in pairs)


def _empty_run(lines: list[str], start: int) -> int:
    """How many lines from this empty one on are the same as it."""
    stop = start + 1
    while stop < len(lines) and lines[stop] == lines[start]:
        stop += 1
    return stop - start


def _is_remark(line: str) -> bool:
    """A quotation mark in a comment opens nothing. A line that starts with "#1" may be a reading."""
    return line.startswith(("#", "! ")) and not MARKED_LABEL.match(line)


def _split_plainly(line: str, separator: str) -> list[str]:
    return list(map(str.strip, line.replace('"', "").split(separator)))


def _lines_from(lines: list[str], start: int, next_line: Callable[[], str]) -> Iterator[str]:
    """The lines from `start` on. Those that come from `next_line` are added to the list."""
    for position in range(start, len(lines)):
        yield lines[position] + "\n"
    while line := next_line():
        lines.append(line.removesuffix("\n"))
        yield line


def _quoted_record(
    lines: list[str], start: int, separator: str, next_line: Callable[[], str]
) -> tuple[list[str], int] | None:
    """The cells of a row that has quotation marks, and how many lines it takes. None if one is left open."""
    reader = csv.reader(_lines_from(lines, start, next_line), delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
        taken = [line + "\n" for line in lines[start : start + reader.line_num]]
        if any("\n" in cell for cell in cells):
            # Text after a closing mark is forgiven within a line. Across lines it shows that the mark was a stray one.
            next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    cells = [cell.strip() for cell in cells]
    if len(taken) > 1 and sum(_is_like(_split_plainly(line, separator), cells) for line in taken) > 1:
        return None
    return cells, len(taken)


def _is_like(cells: list[str], record: list[str]) -> bool:
    """Whether a line of a record looks like a reading by itself, as each does between two ditto marks."""
    measured = measured_columns(Row(0, record))
    return len(cells) == len(record) and bool(measured) and measured <= measured_columns(Row(0, cells))
