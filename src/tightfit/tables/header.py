"""Finding the row that names the columns, among titles, settings and comments."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tightfit.tables.names import matches
from tightfit.tables.rows import Row, cell_at, filled_width, has_content, is_comment, is_measure, measured_columns

_ROWS_UNDER = 20  # how many rows under a candidate must fit it
_GUESSED_ROWS = 30  # further down, a row with none of the names is not even offered in a message
_LABEL = re.compile(r"\w+:(\s+|$)")  # as in "Data:  y  x"


class Merit(NamedTuple):
    """How good a header is. Earlier fields count before later ones."""

    names_found: int
    rows_fitting: float
    numbers_under: float
    has_several_cells: bool


@dataclass(frozen=True)
class Header:
    """The names of the columns, and where the readings start.

    Attributes:
        line: the last line above the readings.
        cells: a name for each column. There are none if no header was found.
        merit: decides between separators, and between sheets.
    """

    line: int
    cells: list[str]
    merit: Merit

    def is_perfect(self, names: Collection[str]) -> bool:
        """Whether no other row could be better."""
        return self.merit >= Merit(len(names), 1, 1, True)


NO_HEADER = Header(0, [], Merit(-1, 0, 0, False))


def header_with(names: Collection[str], rows: list[Row]) -> Header:
    """The first row that has most of the names, and that the rows under it fit best."""
    best = NO_HEADER
    for position, row in enumerate(rows):
        near_top = position <= _GUESSED_ROWS
        if not any(row.cells) or (not near_top and all(map(is_measure, row.cells))):
            continue
        for cells in _spellings(row.cells):
            found = {column for name in names for column in matches(name, cells)[:1]}
            if len(found) < best.merit.names_found or not (found or near_top):
                continue
            under = [below.cells for below in rows[position + 1 : position + 1 + _ROWS_UNDER] if has_content(below)]
            merit = _merit(cells, found, under)
            is_plausible = found or merit.rows_fitting or not under
            if merit > best.merit and is_plausible and not _is_reading(cells, found, under):
                best = Header(row.line, cells, merit)
        if best.is_perfect(names):
            break
    return best


def _spellings(cells: list[str]) -> Iterator[list[str]]:
    """A row as it is written, and without a comment's mark or a label in front of it."""
    yield cells
    if is_comment(cells) or cells[0].startswith("%"):
        first = cells[0].lstrip("#%/ ")
    elif label := _LABEL.match(cells[0]):
        first = cells[0][label.end() :]
    else:
        return
    yield [first, *cells[1:]] if first else cells[1:]


def _merit(cells: list[str], found: set[int], under: list[list[str]]) -> Merit:
    width = filled_width(cells)
    fitting = [row for row in under if width <= len(row) and filled_width(row) <= len(cells)]
    mostly_fit = 2 * len(fitting) > len(under)
    measured = measured_columns(under[0]) if under else frozenset()
    numbers_under = measured & found if found else measured
    return Merit(len(found), mostly_fit, bool(numbers_under), width > 1)


def _is_reading(cells: list[str], found: set[int], under: list[list[str]]) -> bool:
    """Whether a row has numbers wherever the rows under it do, so that it is one of them."""
    below = next((row for row in under if any(map(is_measure, row))), cells)
    measured = measured_columns(below)
    if not measured or not measured <= measured_columns(cells):
        return False
    # Channels may be named 1, 2 and so on. Readings with decimals under them tell those from a reading.
    numbered = all(cell_at(cells, column).isdigit() for column in measured)
    decimals_under = not any(below[column].lstrip("+-").isdigit() for column in found & measured)
    return not (found and numbered and decimals_under)
