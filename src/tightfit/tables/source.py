"""The one way in for tabular data: frames, mappings, files and standard input."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import TINY, Bools, Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.cells import SKIP_ADVICE, BlankRows, Block, Notes, Wanted
from tightfit.tables.censoring import CENSORED, MAX_CENSORED_ROWS, side_columns, without_signs
from tightfit.tables.columns import Column, Kind, Parsed
from tightfit.tables.files import file_blocks
from tightfit.tables.frames import frame_block
from tightfit.tables.names import matches
from tightfit.tables.numerals import printed_steps
from tightfit.tables.options import FileOptions, as_source, is_path
from tightfit.tables.selection import Selection

_GAPS = "Taken as gaps, since they cannot be read"
#: A column that counts the rows of a block, under a name that no user's column has.
_PLACE = "\0"

#: A glance at a column's digits takes this many rows of each block.
GLANCED_ROWS = 200


@dataclass(frozen=True)
class Request:
    """What is wanted of a table.

    Attributes:
        columns: names to find. Each is read as numbers, times or labels, as its cells suggest.
        numbers: further names, which must hold numbers.
        labels: further names, whose cells are kept as they are.
        printed: the names whose last printed digit is wanted.
        glanced: the names whose finest printed digit is wanted, roughly, if the source shows one.
        where: a condition on the rows.
        blank_rows: "skip" them and refuse blank cells; or keep both as a "gap"; or "refuse" only an empty line.
        lenient: a cell that is blank or unreadable becomes NaN, for the caller to report.
        every_row: as `lenient`, for a row that cannot be split too. The tables then have `own` and `unreadable`.
        readings: the names that are to be fitted, whose values no source may repeat.
        units: by name, the unit that a quantity is to be converted to.
        marks_rows: the tables are to have `kept`.
        censorable: the name whose cells may be such as <0.5. The table then has the column `CENSORED`.
        gaps: the names whose cells may be blank, as those of several outputs may. Any of them among the `readings` may
            be censored too, and the table then has the column `CENSORED` + its name.
        mixes_records: the rows belong to many records, so the `glanced` names get each row's own digit.
    """

    columns: Collection[str] = ()
    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    printed: Collection[str] = ()
    where: str | None = None
    blank_rows: BlankRows = "skip"
    lenient: bool = False
    every_row: bool = False
    glanced: Collection[str] = ()
    readings: Collection[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    marks_rows: bool = False
    mixes_records: bool = False
    censorable: str | None = None
    gaps: Collection[str] = ()

    def kinds(self) -> dict[str, Kind]:
        """Each name with the kind of its column."""
        kinds: dict[str, Kind] = dict.fromkeys(self.columns, "any")
        kinds.update(dict.fromkeys(self.labels, "label"))
        kinds.update(dict.fromkeys([*self.numbers, *self.printed], "number"))
        return kinds


@dataclass(frozen=True)
class Table:
    """Some rows of the columns that were asked for.

    Attributes:
        frame: the columns under the requested names, each in its own type: 64-bit integers, floats of the precision
            that was given, times or labels. A file's rows are labelled by line.
        steps: for each `printed` name, the value of the last printed digit in each row.
        notes: what was skipped or assumed. All the blocks of a table share one list, which is filled at the end.
        own: all the source's columns as it stores them, if every row was asked for. Joined blocks have none.
        unreadable: likewise, the rows with a cell that is missing although it is not blank.
        progress: the share of the source that has been read.
        units: those of the columns that came as pint's quantities.
        kept: for each block of the source, which of its rows were kept. The blocks share this list too.
    """

    frame: pd.DataFrame
    steps: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    own: pd.DataFrame | None = None
    unreadable: Bools | None = None
    progress: float = 1.0
    units: dict[str, str] = field(default_factory=dict)
    kept: list[Bools] = field(default_factory=list)

    def of_rows(self, rows: Ints | slice) -> "Table":
        """Some of the rows, by position. The notes are about the whole, and are left out."""
        return Table(
            self.frame.iloc[rows],
            {name: steps[rows] for name, steps in self.steps.items()},
            own=None if self.own is None else self.own.iloc[rows],
            unreadable=None if self.unreadable is None else self.unreadable[rows],
            units=self.units,
        )


def finest_step(steps: Floats) -> float:
    """What a glance makes of the last printed digits of one record's rows. `TINY` if each has all a double's."""
    finest = np.fmin.reduce(steps[:GLANCED_ROWS], initial=np.nan)
    return TINY if np.isnan(finest) else min(finest, 1.0)


def blocks(data: Any, request: Request, *, may_be_empty: bool = False) -> Iterator[Table]:
    """The table in blocks of bounded size, none of them empty. A `Table` has been read already, and is passed on."""
    if isinstance(data, Table):
        yield data
        return
    source = as_source(data)
    reader = _Reader(request, source.options)
    if is_path(data):
        stored = file_blocks(source.data, reader.wanted, reader.notes)
    else:
        stored = iter([(frame_block(source.data, reader.wanted), 1.0)])
    for block, progress in stored:
        table = reader.table(block, progress)
        if table is not None:
            yield table
    reader.finish(may_be_empty)


def has_column(data: Any, name: str) -> bool:
    """Whether a table has a column of exactly this name. A pipe can be read only once, so it is not asked."""
    stored = as_source(data).data
    if not is_path(data):
        return name in (stored if isinstance(stored, Mapping) else getattr(stored, "columns", ()))
    if not os.path.isfile(stored):
        return False
    try:
        own = next(blocks(data, Request(labels=[name], every_row=True))).own
    except InputError:
        return False
    return own is not None and name in own.columns


def joined(parts: list[Table]) -> Table:
    """Blocks as one table."""
    if len(parts) == 1:
        return parts[0]
    steps = {name: np.concatenate([part.steps[name] for part in parts]) for name in parts[0].steps}
    flags = [part.unreadable for part in parts if part.unreadable is not None]
    unreadable = np.concatenate(flags) if flags else None
    frame = pd.concat([part.frame for part in parts])
    if sides := side_columns(frame):
        frame = frame.fillna(dict.fromkeys(sides, 0.0))
    return Table(frame, steps, parts[0].notes, None, unreadable, units=parts[0].units, kept=parts[0].kept)


def read(data: Any, request: Request) -> Table:
    """The whole table."""
    return joined(list(blocks(data, request)))


class _Reader:
    """Turns blocks of cells into tables, and decides what becomes of each bad row."""

    def __init__(self, request: Request, options: FileOptions) -> None:
        self.notes = Notes()
        self._request = request
        self._skips = options.skip_bad_rows
        self._selection = None if request.where is None else Selection(request.where)
        self._columns = [self._column(name, kind) for name, kind in request.kinds().items()]
        self._deciding = []
        if self._selection is not None:
            worded = self._selection.worded
            self._deciding = [
                self._column(name, "label" if name in worded else "any") for name in self._selection.columns
            ]
        names = dict.fromkeys(column.name for column in [*self._columns, *self._deciding])
        self.wanted = Wanted(
            list(names), options, request.blank_rows, request.every_row, request.readings, request.units
        )
        self._marks: list[Bools] = []
        self._sentences: list[str] = []
        self._is_censored = False
        self._seen = 0
        self._chosen = 0
        self._kept = 0

    def _column(self, name: str, kind: Kind) -> Column:
        every_row = self._request.every_row
        return Column(name, kind, self.notes, tolerant=self._skips or every_row, keeps_spellings=every_row)

    def table(self, block: Block, progress: float) -> Table | None:
        """The rows of a block that are wanted, or None if there are none."""
        if self._request.marks_rows:
            self._marks.append(np.zeros(len(block.cells), bool))
            block = replace(block, cells=block.cells.assign(**{_PLACE: range(len(block.cells))}))
        cells = self._without_faults(block)
        self._seen += len(cells)
        if self._selection is not None and len(cells):
            cells = self._selected(self._selection, cells, block)
        self._chosen += len(cells)
        if not len(cells):
            return None
        cells, parsed = self._parsed(self._uncensored(cells), block)
        self._kept += len(cells)
        if not len(cells):
            return None
        if self._request.marks_rows:
            self._marks[-1][cells[_PLACE]] = True
        frame = _frame(parsed, cells.index)
        for name in side_columns(cells):
            frame[name] = cells[name].to_numpy()
        steps = self._steps(parsed, block, cells.index)
        if not self._request.every_row:
            return Table(frame, steps, self._sentences, progress=progress, units=block.units, kept=self._marks)
        assert block.own is not None
        own = block.own if len(block.own) == len(cells) else block.own[block.own.index.isin(cells.index)]
        unreadable = _any_of([each.unreadable for each in parsed.values()], len(cells))
        unreadable |= cells.index.isin(block.faults)
        return Table(frame, steps, self._sentences, own, unreadable, progress, block.units)

    def _uncensored(self, cells: pd.DataFrame) -> pd.DataFrame:
        """With the signs of any censored readings in a column of their own."""
        request = self._request
        for name in (name for name in request.gaps if name in request.readings):
            cells = self._without_signs(cells, name, CENSORED + name)
        return cells if request.censorable is None else self._without_signs(cells, request.censorable, CENSORED)

    def _without_signs(self, cells: pd.DataFrame, name: str, column: str) -> pd.DataFrame:
        numbers, sides = without_signs(cells[name])
        self._is_censored |= sides is not None
        if self._is_censored and self._chosen > MAX_CENSORED_ROWS:
            raise InputError(f"{name!r} has censored readings, and a fit of those takes {MAX_CENSORED_ROWS:,} rows.")
        return cells if sides is None else cells.assign(**{name: numbers, column: sides})

    def _steps(self, parsed: dict[str, Parsed], block: Block, rows: pd.Index) -> dict[str, Floats]:
        steps = {}
        for column in self._columns:
            own = parsed[column.name]
            if column.name in self._request.printed:
                shown = None if block.shown is None else block.shown[column.name].loc[rows]
                may_be_blank = self._request.every_row or column.name in self._request.gaps
                steps[column.name] = column.steps(own, shown, may_be_unknown=may_be_blank)
            elif column.name in self._request.glanced and own.digits is not None and block.shown is None:
                if self._request.mixes_records:
                    steps[column.name] = printed_steps(own.digits)
                else:
                    steps[column.name] = np.full(len(rows), finest_step(printed_steps(own.digits.head(GLANCED_ROWS))))
        return steps

    def _without_faults(self, block: Block) -> pd.DataFrame:
        """The cells, less the rows that could not be split. Where rows count as steps, those become gaps."""
        if not block.faults:
            return block.cells
        if not self._skips and not self._request.every_row:
            raise InputError(f"{block.faults[min(block.faults)]} Mend or remove it, or {SKIP_ADVICE}.")
        faulty = block.cells.index.isin(block.faults)
        if self._drops_rows:
            return self._dropped(block.cells, faulty)
        if not self._request.every_row:
            self.notes.add_rows(_GAPS, block.cells.index[faulty])
        return block.cells.mask(np.broadcast_to(faulty[:, None], block.cells.shape), "")

    @property
    def _drops_rows(self) -> bool:
        return self._skips and self._request.blank_rows != "refuse"

    def _dropped(self, cells: pd.DataFrame, bad: Bools) -> pd.DataFrame:
        self.notes.add_rows("Skipped as blank or unreadable", cells.index[bad])
        return cells[~bad]

    def _selected(self, selection: Selection, cells: pd.DataFrame, block: Block) -> pd.DataFrame:
        """The rows that meet the condition. A cell that it tests may be blank."""
        parsed = _read(self._deciding, cells, block)
        unreadable = _any_of([each.unreadable for each in parsed.values()], len(cells))
        if self._skips and unreadable.any():
            _refuse_headers(cells, parsed)
            cells = self._dropped(cells, unreadable)
            return self._selected(selection, cells, block) if len(cells) else cells
        for column in self._deciding:
            column.refuse_unreadable(cells[column.name], parsed[column.name])
        return cells[selection.chosen(_frame(parsed, cells.index))]

    def _parsed(self, cells: pd.DataFrame, block: Block) -> tuple[pd.DataFrame, dict[str, Parsed]]:
        """The rows that are kept, and their values."""
        parsed = _read(self._columns, cells, block)
        unreadable = _any_of([each.unreadable for each in parsed.values()], len(cells))
        gaps = self._request.gaps
        bad = unreadable | _any_of([each.blank for name, each in parsed.items() if name not in gaps], len(cells))
        if not bad.any():
            return cells, parsed
        if self._skips:
            _refuse_headers(cells, parsed)
        if self._drops_rows:
            # Read the rest again: with no value missing, integers can be kept exactly.
            cells = self._dropped(cells, bad)
            return self._parsed(cells, block) if len(cells) else (cells, {})
        if self._skips:
            self.notes.add_rows(_GAPS, cells.index[unreadable])
        elif not self._request.every_row:
            # Where a blank is a gap, no caller could tell an unreadable cell from one.
            strict = [column for column in self._columns if column.name in gaps or not self._request.lenient]
            for column in strict:
                column.refuse_unreadable(cells[column.name], parsed[column.name])
            for column in strict:
                if self._request.blank_rows == "skip" and column.name not in gaps:
                    column.refuse_blank(parsed[column.name])
        if self._request.every_row:
            for column in self._columns:
                parsed[column.name] = column.with_exact_integers(cells[column.name], parsed[column.name], block)
        return cells, parsed

    def finish(self, may_be_empty: bool) -> None:
        """Complete the notes, and refuse a table that gave no rows."""
        self._sentences += self.notes.sentences()
        if self._selection is not None and self._seen:
            unmet = self._selection.unmet_notes()
            if not may_be_empty:  # a part of a table need not have every label
                self._sentences += unmet
            self._sentences.append(
                f"{self._chosen:,} of {self._seen:,} rows meet the condition {self._selection.text}."
            )
        if self._kept or may_be_empty:
            return
        if self._seen and not self._chosen and self._selection is not None:
            raise InputError(" ".join([self._sentences[-1], *self._selection.unmet_notes()]))
        raise InputError(" ".join(["The table has no rows.", *self._sentences]))


def _read(columns: list[Column], cells: pd.DataFrame, block: Block) -> dict[str, Parsed]:
    return {column.name: column.read(cells[column.name], block) for column in columns}


def _refuse_headers(cells: pd.DataFrame, parsed: dict[str, Parsed]) -> None:
    """A row with a column's name and no number is never skipped as bad. A frame has no other sign of a second table."""
    measured = [~(each.blank | each.unreadable) for each in parsed.values() if each.values.dtype.kind != "O"]
    for name, each in parsed.items():
        words = cells[name][each.unreadable & ~_any_of(measured, len(cells))].drop_duplicates()
        for position, word in enumerate(words):
            if any(matches(wanted, [str(word)]) for wanted in cells.columns):
                where = phrase(words.index, [position])
                raise InputError(f"Another table seems to start in {where}, with a header of its own. Split it there.")


def _frame(parsed: dict[str, Parsed], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: each.values.array for name, each in parsed.items()}, index)


def _any_of(flags: list[Bools], count: int) -> Bools:
    return np.logical_or.reduce([np.zeros(count, bool), *flags])
