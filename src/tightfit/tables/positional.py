"""Finding where the readings start, when the user has named the columns by position."""

from collections import Counter
from collections.abc import Sequence

from tightfit.tables.header import NO_HEADER, Header, Merit
from tightfit.tables.numerals import MISSING
from tightfit.tables.rows import Row, cell_at, content_rows, filled_width, measured_columns

#: What a row looks like: how many cells it has, and which of them are numbers or times.
Pattern = tuple[int, frozenset[int]]


def header_by_position(columns: Sequence[str], rows: list[Row]) -> Header:
    """The given names, above the first row that looks like the bulk of the rows."""
    named = {position for position, name in enumerate(columns) if name}
    rows = content_rows(rows)
    patterns = [(len(row.cells), measured_columns(row.cells)) for row in rows]
    counts = Counter(
        (length, measured) for length, measured in patterns if length >= filled_width(columns) and measured & named
    )
    if not counts:
        return NO_HEADER

    def likeness_to_readings(pattern: Pattern) -> tuple[bool, int, int]:
        return counts[pattern] > 1, len(pattern[1] & named), counts[pattern]

    bulk = max(counts, key=likeness_to_readings)
    length, measured = bulk
    start = patterns.index(bulk)
    while start and _may_be_reading(rows[start - 1].cells, measured, filled_width(columns)):
        start -= 1
    merit = Merit(len(measured & named), counts[bulk] / len(rows), len(measured) / length, length > 1)
    return Header(rows[start].line - 1, [*columns, *[""] * length][:length], merit)


def _may_be_reading(cells: list[str], measured: frozenset[int], width: int) -> bool:
    """Whether a row just above the bulk is a reading, perhaps a damaged one, which must not pass for a title.

    A setting such as "Interval,0.1" starts with a word where the readings have their first number.
    """
    own = measured_columns(cells) & measured
    first = min(measured)
    starts_well = first in own or cell_at(cells, first).lower() in MISSING
    return len(cells) >= width and bool(own) and starts_well
