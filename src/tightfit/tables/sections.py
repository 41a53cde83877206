"""Where one table of a file ends and another starts. This alone decides it, for text and for sheets."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from tightfit._utils.checks import MOST_LISTED
from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.tables.cells import Notes, Wanted
from tightfit.tables.layout import MOST_UNIT_ROWS, Layout, spellings
from tightfit.tables.names import matches
from tightfit.tables.rows import Row, cell_at, filled, is_measure, is_word, measured_columns

_MOST_HELD = 200  # rows; it bounds the memory, and half as many are more than any heading needs
_SHOWN_WIDTH = 50
_JOINED = (
    "Read as one table; to read a part, use --lines (lines= in Python). "
    "After a comment or a blank line, the first column of numbers starts again"
)
_DIGITS = re.compile(r"[-+]?\d[-+.,:/ \dTZeE]*")  # a quick test that most numbers and times pass


class TableSection:
    """A stretch of readings with its heading.

    Attributes:
        start, end: its first line and that of its last reading, which is 0 until it has one.
        key: a column of numbers, which tells most readings from other rows at a glance.
        has_header, has_names: whether some row names its columns, and whether by the wanted names.
        could_be_meant: it has the names, or readings that could pass for those of the first table.
    """

    def __init__(self, heading: list[Row], readings: list[Row], *, has_header: bool, has_names: bool) -> None:
        self.start = heading[0].line
        self.end = 0
        self.title = " ".join(filter(None, heading[0].cells))[:_SHOWN_WIDTH]
        self.has_header = has_header
        self.has_names = self.could_be_meant = has_names
        self.measured = measured_columns(*readings)
        keys = [column for column in self.measured if not cell_at(readings[0].cells, column)[:1].isalpha()]
        self.key = min(keys, default=0)
        self._first_count, self._second_count_line = _start_of_count(readings, self.key)
        self._last_column = max(self.measured, default=0)

    def has_key(self, cells: list[str]) -> bool:
        """Whether a row has a number in the key column."""
        cell = cells[self.key] if self.key < len(cells) else ""
        return cell[:1] not in "#!" and bool(_DIGITS.fullmatch(cell) or is_measure(cell))

    def is_like(self, cells: list[str]) -> bool:
        """Whether a reading's numbers start and end where those of this section do."""
        last, *beyond = cells[self._last_column :] or [""]
        ends_alike = bool(last) and not (beyond and is_measure(beyond[0]))
        return ends_alike and (not self.key or is_measure(cells[0]) == (0 in self.measured))

    def starts_again(self, row: Row) -> bool:
        """Whether a reading goes back to the time, or the count, with which this section began."""
        return row.line > self._second_count_line and cell_at(row.cells, self.key) == self._first_count


def _start_of_count(readings: list[Row], key: int) -> tuple[str | None, int]:
    """The key column's first value and the line of its second, if it never goes back to a value that it has left."""
    # A title with a number in it, such as "Sensor,2", passes for a reading. What follows it may be another table.
    own = [*readings[:2], *takewhile(lambda row: not is_word(cell_at(row.cells, key)), readings[2:])]
    runs = [(count, next(rows).line) for count, rows in groupby(own, lambda row: cell_at(row.cells, key))]
    return (runs[0][0], runs[1][1]) if len(dict(runs)) == len(runs) > 1 else (None, 0)


class Sections:
    """Passes on the rows of a file's first table, and refuses the file if another could be meant.

    A row that is no plain reading is held back, until the rows under it show whether it starts another table.
    """

    def __init__(self, layout: Layout, wanted: Wanted, notes: Notes) -> None:
        self._layout = layout
        self._wanted = wanted
        self._notes = notes
        self._is_by_name = wanted.options.columns is None
        top = layout.above[-1:] if self._is_by_name else layout.readings
        self.first = self._current = TableSection(top, layout.readings, has_header=True, has_names=True)
        self._meant: list[TableSection] = []
        self._held: list[Row] = []
        self._needed = self.first.measured & set(layout.positions.values())
        self._headings = {tuple(filled(row.cells)) for row in [*layout.above, *layout.units]}
        self._header = layout.above[-1].cells if self._is_by_name else None
        self._key_may_be_word = self.first.key in layout.positions.values()
        if not self._is_by_name:
            notes.add_rows("Skipped as the header", [row.line for row in layout.above])

    @property
    def is_amid_readings(self) -> bool:
        """Whether plain readings that follow need no closer look."""
        return not self._held and self._current.end > 0 and self._current.could_be_meant

    def extend_to(self, line: int) -> bool:
        """Count the lines down to this one as plain readings, and say whether they are the first table's."""
        self._current.end = line
        return self._current is self.first

    def first_table(self, rows: Iterable[Row], *, is_last: bool = False) -> Iterator[Row]:
        """Those of some further rows that are the first table's, less its comments and headings."""
        for row in rows:
            if row.line <= self._layout.header.line:
                continue
            section = self._current
            resumes = self._is_plain(row.cells) and (not self._held or section.is_like(row.cells))
            if resumes and section is self.first and (not self._held or self._is_pause(self._held, row)):
                if self._held and section.starts_again(row):
                    self._notes.add_rows(_JOINED, [row.line])
                while self._held:
                    if any((above := self._held.pop(0)).cells):
                        self._notes.add_rows("Skipped as comments", [above.line])
                    else:
                        yield above
                section.end = row.line + row.repeats - 1
                yield row
                continue
            self._held.append(row)
            if resumes:
                yield from self._settled(len(self._held), resumes=True)
            elif len(self._held) >= _MOST_HELD:
                yield from self._settled(_MOST_HELD // 2)
        while is_last and self._held:
            yield from self._settled(len(self._held), ends=True)
        if is_last:
            self._close_section(is_last=True)

    def _is_pause(self, gap: list[Row], reading: Row) -> bool:
        """Whether some rows are only blanks and comments. Many files have such between every two readings."""
        for row in gap:
            if any(row.cells) and (not self._layout.is_comment(row.cells) or self._is_header(row, reading)):
                return False
        return True

    def _settled(self, count: int, *, resumes: bool = False, ends: bool = False) -> Iterator[Row]:
        """Start a section among the held rows if one starts there. Otherwise let `count` of them go."""
        held = self._held
        gap: list[Row] = []
        for position, row in enumerate(held if self._current.end else []):
            is_aside = not any(row.cells) or self._aside(row)
            if gap and not is_aside and self._parts(gap, row, resumes):
                yield from self._released(held[: held.index(gap[0])], ends=True)
                self._open_section(gap, row)
                self._held = []
                yield from self.first_table(held[position + 1 :])
                return
            if is_aside or not (self._current.has_key(row.cells) or self._is_usable(row)):
                gap.append(row)
        self._held = held[count:]
        yield from self._released(held[:count], ends=ends)

    def _parts(self, gap: list[Row], row: Row, resumes: bool) -> bool:
        """Whether a row is the first reading of another table, given the rows above it that are no readings."""
        written = [above for above in gap if any(above.cells)]
        is_repeated = self._current.has_names and all(tuple(filled(above.cells)) in self._headings for above in gap)
        if is_repeated or not any(map(is_measure, row.cells)):
            return False  # a logger that starts again, or a new page, repeats the heading word for word
        if any(self._is_header(above, row) for above in written[-MOST_UNIT_ROWS:]):
            return True
        texts = [" ".join(above.cells) for above in written if not self._layout.is_comment(above.cells)]
        has_title = any(is_word(word) for text in texts for word in text.split())
        is_set_off = len(written) < len(gap)
        if has_title and (is_set_off or self._current.starts_again(row)):
            return True
        return (has_title or is_set_off) and not resumes and self._current.has_key(row.cells) and self._is_usable(row)

    def _is_header(self, above: Row, reading: Row) -> bool:
        """Whether a row has the wanted names, or different words over a reading's numbers."""
        if self._layout.is_spaced and all(len(cells) != len(reading.cells) for cells in spellings(above.cells)):
            return False  # a sentence
        if self._layout.is_comment(above.cells):
            return len(above.cells) > 1 and not is_measure(above.cells[-1]) and self._has_names(above)
        measured = measured_columns(reading)
        over_numbers = {cell_at(above.cells, column) for column in measured}
        has_words = sum(map(is_word, over_numbers)) > 1 and not any(map(is_measure, over_numbers))
        return self._has_names(above) or (has_words and len(above.cells) > max(measured))

    def _has_names(self, row: Row) -> bool:
        names = self._wanted.sought
        return bool(names) and any(all(matches(name, cells) for name in names) for cells in spellings(row.cells))

    def _is_usable(self, row: Row) -> bool:
        """Whether a row has numbers in the wanted columns, so that it could pass for a reading."""
        return all(is_measure(cell_at(row.cells, column)) for column in self._needed)

    def _aside(self, row: Row) -> str:
        """What a row is, if it stands in a table and is no part of it."""
        if self._layout.is_comment(row.cells):
            return "comments"
        if self._is_plain(row.cells) or tuple(filled(row.cells)) not in self._headings:
            return ""
        return "repeated headers" if self.first.end else "units"

    def _is_plain(self, cells: list[str]) -> bool:
        """Whether a row is a reading at a glance. A header may have numbers for names."""
        if not self._current.has_key(cells) or cells == self._header:
            return False
        return self._current.key == 0 or not self._layout.is_comment(cells)

    def _released(self, rows: list[Row], *, ends: bool) -> Iterator[Row]:
        """Count rows to the current section, and pass them on if that is the first. `ends` says they are its last."""
        section = self._current
        for row in rows:
            if section is not self.first:
                self._add_to_later(row)
            elif not any(row.cells):
                yield row
            elif (kind := self._aside(row)) and not (kind == "units" and self._wanted.every_row):
                self._notes.add_rows(f"Skipped as {kind}", [row.line])
            elif not section.has_key(row.cells) and not self._is_usable(row):
                yield row
            elif ends and not self._key_may_be_word and is_word(word := cell_at(row.cells, section.key)):
                yield row._replace(
                    fault=f"it has {word!r} where the readings have a number, so it seems to be a footer"
                )
            else:
                self._key_may_be_word |= is_word(cell_at(row.cells, section.key))
                section.end = row.line + row.repeats - 1
                yield row

    def _add_to_later(self, row: Row) -> None:
        """A table with other names could be meant only if it has the first one's form: its header may be a message."""
        section = self._current
        if not self._layout.is_comment(row.cells) and (measured := measured_columns(row)):
            section.end = row.line + row.repeats - 1
            is_named = self._is_by_name and section.has_header
            section.could_be_meant |= measured == self.first.measured if is_named else measured >= self._needed

    def _open_section(self, gap: list[Row], reading: Row) -> None:
        self._close_section(is_last=False)
        heading = [row for row in gap if any(row.cells)]
        has_header = any(self._is_header(row, reading) for row in heading)
        has_names = self._is_by_name and any(map(self._has_names, heading))
        self._current = TableSection(heading or [reading], [reading], has_header=has_header, has_names=has_names)
        self._add_to_later(reading)

    def _close_section(self, *, is_last: bool) -> None:
        section = self._current
        if section.could_be_meant:
            self._meant.append(section)
        else:
            self._notes.add_rows("Skipped as another table or a footer", range(section.start, section.end + 1))
        if len(self._meant) > (1 if is_last else MOST_LISTED):
            advice = "Choose one with --lines (lines= in Python). To join them, delete what stands between them."
            tables = [*map(self._described, self._meant), *([] if is_last else ["  and more"])]
            raise InputError("\n".join(["The file has several tables that could be meant:", *tables, advice]))

    def _described(self, section: TableSection) -> str:
        can_be_read = section.has_names or not self._is_by_name
        option = f"--lines {section.start}:{section.end}" if can_be_read else "it has no header with these names"
        return f"  lines {section.start} to {section.end}, from '{printable(section.title)}': {option}"
