"""What the first rows of a file tell of its first table: its header, its columns and its rows of units."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from statistics import mode
from typing import NamedTuple

from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.tables.cells import ROW_LABEL, Dialect, Wanted
from tightfit.tables.names import matches, positions
from tightfit.tables.numerals import marks_shown
from tightfit.tables.rows import (
    MARKED_LABEL,
    Row,
    cell_at,
    content_rows,
    filled,
    first_readings,
    is_comment,
    is_measure,
    is_reading,
    is_word,
    measured_columns,
    starts_with_labels,
)
from tightfit.tables.splitting import SPACED

MOST_UNIT_ROWS = 8  # loggers write up to four: units, processing, channel and serial number
_SAMPLED_ROWS = 200  # enough readings to show the decimal mark
_SURE_RUN = 5  # rows of one form, which settings seldom have
_SHOWN_LINES = 6
_SHOWN_WIDTH = 100
_ROWS_UNDER = 30  # a header's readings stand this near to it
_GUESSED_ROWS = 30  # further down, a row with none of the names is not even offered in a message
_LABEL = re.compile(r"\w+:(\s+|$)")  # as in "Data:  y  x"


class Merit(NamedTuple):
    """How good a header is. Earlier fields count before later ones."""

    names_found: int
    rows_fit: bool = True
    numbers_under: bool = True
    has_several_cells: bool = True


class Header(NamedTuple):
    """The names of the columns, and where the readings start.

    Attributes:
        line: the last line above the readings.
        cells: a name for each column. There are none if no header was found.
        merit: decides between separators, and between sheets.
    """

    line: int
    cells: list[str]
    merit: Merit


_NO_HEADER = Header(0, [], Merit(-1))


def first_header(rows: list[Row], wanted: Wanted) -> Header:
    """The header that the option `columns` gives, or else the row that has the wanted names."""
    if wanted.options.columns is None:
        return _by_name(wanted.sought, rows)
    return _by_position(wanted.options.columns, rows)


def spellings(cells: list[str]) -> Iterator[list[str]]:
    """A row as it is written, and without a comment's mark or a label in front of it."""
    yield cells
    if is_comment(cells) or cells[0].startswith("%"):
        first = cells[0].lstrip("#%/!;*'- ")
    elif label := _LABEL.match(cells[0]):
        first = cells[0][label.end() :]
    else:
        return
    yield [first, *cells[1:]] if first else cells[1:]


def _by_name(names: Sequence[str], rows: list[Row]) -> Header:
    """The row that has most of the names, and that the readings fit best. The search ends at the first whole table."""
    best = _NO_HEADER
    readings: list[Row] = []
    for position, row in enumerate(rows):
        if best.merit.names_found == len(names) and best.merit.numbers_under and row.line >= readings[0].line:
            break
        near_top = position <= _GUESSED_ROWS
        if not any(row.cells) or (not near_top and all(map(is_measure, row.cells))):
            continue
        for cells in spellings(row.cells):
            found = {column for name in names for column in matches(name, cells)[:1]}
            if len(found) < best.merit.names_found or not (found or near_top):
                continue
            below = content_rows(rows[position + 1 : position + 1 + _ROWS_UNDER])
            under = first_readings(below) or below
            measured = measured_columns(*under)
            fitting = sum(len(filled(cells)) <= len(r.cells) and len(filled(r.cells)) <= len(cells) for r in under)
            has_numbers = bool(measured & found if found else measured)
            merit = Merit(len(found), 2 * fitting > len(under), has_numbers, len(filled(cells)) > 1)
            # A title may have the names too. Of two such rows over the same readings, the lower is the header.
            is_better = merit > best.merit or (merit == best.merit and found and under[:1] == readings[:1])
            if is_better and (found or merit.rows_fit or not under) and not _is_reading(cells, found, under or [row]):
                best = Header(row.line, cells, merit)
                readings = under
    return best


def _is_reading(cells: list[str], found: set[int], under: list[Row]) -> bool:
    """Whether a row has numbers wherever the rows under it do, so that it is one of them."""
    measured = measured_columns(*under)
    if found:
        measured &= measured_columns(under[-1])  # the first rows may have settings beside them
    if not measured or any(not is_measure(cell_at(cells, column)) for column in measured):
        return False
    # Channels may be named 1, 2 and so on. Readings with decimals under them tell those from a reading.
    numbered = all(cells[column].isdigit() for column in measured)
    decimals_under = not any(cell_at(under[0].cells, column).lstrip("+-").isdigit() for column in found & measured)
    return not (found and numbered and decimals_under)


def _by_position(columns: Sequence[str], rows: list[Row]) -> Header:
    """The given names, above the first of the rows that have numbers under most of them."""
    named = frozenset(position for position, name in enumerate(columns) if name)
    content = content_rows(rows)
    forms = [measured_columns(row) if len(row.cells) > max(named) else frozenset() for row in content]
    counts = Counter(form for form in forms if form & named)
    if not counts:
        return _NO_HEADER
    bulk = max(counts, key=lambda form: (counts[form] > 1, len(form & named), counts[form]))

    def may_be_reading(position: int) -> bool:
        """A damaged reading must not pass for a title. A setting such as "Interval,0.1" starts with a word."""
        return bool(forms[position] & bulk) and not is_word(cell_at(content[position].cells, min(bulk)))

    start = forms.index(bulk)
    while start and may_be_reading(start - 1):
        start -= 1
    # A shorter table may stand above the bulk, and apart from it.
    above = [at for at in range(start) if counts[forms[at]] > 1 and forms[at] >= bulk & named]
    above = [at for at in above if len(bulk & named) > 1 or may_be_reading(at)]
    if above:
        between = [row for row in rows if content[above[-1]].line < row.line < content[start].line]
        if not all(is_comment(row.cells) for row in between):
            return _by_position(columns, [row for row in rows if row.line <= content[above[-1]].line])
    length = mode(len(row.cells) for row in first_readings(content[start:]))
    return Header(
        content[start].line - 1, [*columns, *[""] * length][: max(length, max(named) + 1)], Merit(len(bulk & named))
    )


class Layout:
    """The table under a header. If that lacks a name, the error shows some of `first_lines`.

    Attributes:
        header: the names of the columns.
        width: how many there are.
        positions: the column of each wanted name that the file has.
        above: the rows that are not blank, down to the header.
        units: the rows between the header and the readings.
        readings: the first of those.
        dialect: the separator, and the decimal marks that the first readings show.
        is_spaced: blanks part the cells, so nothing shows which one a short row lacks.
        has_comments: False if every row starts like a comment, as "#A" does.
    """

    def __init__(
        self, header: Header, head: list[Row], wanted: Wanted, first_lines: dict[int, str], separator: str = ""
    ) -> None:
        written = [row for row in head if any(row.cells)]
        if not written:
            raise InputError("The file has nothing on those lines." if wanted.options.lines else "The file is empty.")
        try:
            self.positions = _positions(header, wanted)
        except InputError as error:
            raise InputError(f"{error}\n{_advice(written, first_lines)}") from None
        under = [row for row in written if row.line > header.line]
        content = content_rows(under)
        self.header = header
        self.width = len(header.cells)
        self.above = [row for row in written if row.line <= header.line]
        self.units = [] if wanted.options.columns else _rows_of_units(content)
        self.readings = first_readings(content[len(self.units) :] or under)
        self.dialect = Dialect(separator, marks_shown(cell for row in content[:_SAMPLED_ROWS] for cell in row.cells))
        self.is_spaced = separator in SPACED
        self.has_comments = bool(content) or not self.readings
        self._has_labels = starts_with_labels(under)

    def is_comment(self, cells: list[str]) -> bool:
        """Whether a row under the header is a comment. One with a label such as "#1" and every cell is not."""
        if not self.has_comments or not is_comment(cells, has_labels=self._has_labels):
            return False
        return not (self._has_labels and len(cells) == self.width and MARKED_LABEL.match(cells[0]))


def _positions(header: Header, wanted: Wanted) -> dict[str, int]:
    columns = wanted.options.columns
    if columns is not None and not header.cells:
        raise InputError(f"No line has numbers in the {len(columns)} columns that were named.")
    if not header.cells:
        missing = f"There is no column {wanted.sought[0]!r}" if wanted.sought else "There is no header"
        raise InputError(f"{missing}: no line names the columns.")
    names = [name for name in wanted.names if name != ROW_LABEL or matches(name, header.cells)]
    return positions(names, header.cells, " that were named" if columns else f" in line {header.line}")


def _advice(rows: list[Row], first_lines: dict[int, str]) -> str:
    """The start of the file, and the form that `--columns` would take for its first readings."""
    shown = [(line, text) for line, text in first_lines.items() if text.strip()][:_SHOWN_LINES]
    lines = [f"{line:>4} | {printable(text[:_SHOWN_WIDTH].expandtabs())}" for line, text in shown]
    runs = [(form, len(list(run))) for form, run in groupby(map(measured_columns, content_rows(rows) or rows))]
    columns, _ = max(runs, key=lambda run: (len(run[0]) > 1, min(run[1], _SURE_RUN)))
    measured = sorted(columns)[:2] or [0, 1]
    form = ",".join("NAME" if position in measured else "" for position in range(measured[-1] + 1))
    option = f"To name the columns by position, use --columns {form} (columns= in Python). An empty name skips one."
    return "\n".join(["The file begins:", *lines, option])


def _rows_of_units(rows: list[Row]) -> list[Row]:
    """The rows at the top that are no readings, judged by the last of the first readings."""
    readings = first_readings(rows[: MOST_UNIT_ROWS + 1])
    return list(takewhile(lambda row: _are_units(row.cells, readings[-1]), rows[:MOST_UNIT_ROWS])) if readings else []


def _are_units(cells: list[str], reading: Row) -> bool:
    """Whether a row has words or dashes where a reading has numbers. Other columns may hold settings."""
    if set(cells) <= {"", "-"}:
        return True
    measured = measured_columns(reading)
    over_numbers = [cell_at(cells, position) for position in measured]
    others = {position: cell for position, cell in enumerate(cells) if cell and position not in measured}
    shares_a_label = any(cell == cell_at(reading.cells, position) for position, cell in others.items())
    return any(map(is_word, over_numbers)) and not any(map(is_reading, over_numbers)) and not shares_a_label
