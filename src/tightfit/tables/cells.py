"""What passes between the reader of each format and the code that gives cells their meaning."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

import pandas as pd

from tightfit._utils.checks import MOST_LISTED
from tightfit._utils.labels import phrase
from tightfit.tables.options import FileOptions

BlankRows = Literal["skip", "gap", "refuse"]
SKIP_ADVICE = "pass over such rows with --skip-bad-rows (skip_bad_rows=True in Python)"
#: In `Block.shown`, stands for a cell that a spreadsheet stores as text, and so displays as it is.
TEXT_CELL = "@"
#: The name that stands for a row's label, which in a file is the number of its line.
ROW_LABEL = "line"


@dataclass(frozen=True)
class Wanted:
    """What a format's reader is asked for. `Request` describes all but the names and the options."""

    names: Sequence[str]
    options: FileOptions
    blank_rows: BlankRows
    every_row: bool
    readings: Collection[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def sought(self) -> Sequence[str]:
        """The names by which a header is found. A file needs no column for the numbers of its lines."""
        return [name for name in self.names if name != ROW_LABEL] or self.names


@dataclass(frozen=True)
class Dialect:
    """The clues to a number such as 1,250: what parts the cells, and the decimal marks that other cells show."""

    separator: str = ""
    marks: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Block:
    """Some rows as the source stores them.

    Attributes:
        cells: a column for each wanted name. The index labels the rows.
        dialect: how the source writes numbers.
        faults: by a row's label, why its cells cannot be trusted.
        shown: the same cells as a spreadsheet displays them, or "" where that is not known. Text has no need of it.
        own: all the source's columns under its own names, if every row is wanted.
        units: those of the columns that came as pint's quantities.
    """

    cells: pd.DataFrame
    dialect: Dialect = Dialect()
    faults: dict[int, str] = field(default_factory=dict)
    shown: pd.DataFrame | None = None
    own: pd.DataFrame | None = None
    units: dict[str, str] = field(default_factory=dict)


class Notes:
    """What the user should be told of a reading. The rows that it lists take bounded memory."""

    def __init__(self) -> None:
        self._sentences: list[str] = []
        self._first_rows: dict[str, list[Hashable]] = {}
        self._counts = Counter[str]()
        self._row_name: Hashable = None

    def add(self, sentence: str) -> None:
        """Keep a sentence, once."""
        if sentence not in self._sentences:
            self._sentences.append(sentence)

    def add_rows(self, heading: str, rows: pd.Index | Sequence[int]) -> None:
        """List some rows of a table, or lines of a file, under a heading."""
        self._row_name = getattr(rows, "name", ROW_LABEL)
        if len(rows):
            first = self._first_rows.setdefault(heading, [])
            first.extend(rows[: MOST_LISTED - len(first)])
            self._counts[heading] += len(rows)

    def sentences(self) -> list[str]:
        """All the notes so far."""
        lists = []
        for heading, first in self._first_rows.items():
            in_order = sorted(first, key=lambda row: row if isinstance(row, Integral) else 0)
            rows = pd.Index(in_order, name=self._row_name, tupleize_cols=False)
            lists.append(f"{heading}: {phrase(rows, range(len(rows)), total=self._counts[heading])}.")
        return [*self._sentences, *lists]
