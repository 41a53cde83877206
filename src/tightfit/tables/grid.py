"""From rows of cells to columns: which row is the header, and which of the others hold readings."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.columns import MISSING
from tightfit.tables.names import matches, positions
from tightfit.tables.numerals import is_number, marks_shown

#: A row's line as an editor counts it, and its cells.
Row = tuple[int, list[str]]
BlankRows = Literal["skip", "gap", "refuse"]
HEAD = 1000  # rows in which the header is looked for
SUMMARY = re.compile(
    r"(?i)(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|min|max|st\.?d\.?\s?(?:dev|ev)?)\b:?"
)
_COMMENT = re.compile(r"(//|%\s|#(?!#+$|[A-Z/0]+[!?]$|N/A$|NV$))")  # #N/A and #DIV/0! are a spreadsheet's errors


def _uncommented(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#% ") if cells else ""
    return cells[1:] if cells and cells[0] in ("#", "%") else [first, *cells[1:]]


def _is_comment(cells: list[str]) -> bool:
    return bool(cells) and bool(_COMMENT.match(cells[0]))


def _width(cells: list[str]) -> int:
    return max((j + 1 for j, cell in enumerate(cells) if cell), default=0)


@dataclass(frozen=True)
class Header:
    """A row that may be the header. Of several, the one with the greatest `merit` is."""

    line: int
    cells: list[str]
    merit: tuple[float, ...]


def best_header(rows: list[Row], names: Collection[str]) -> Header:
    """The row that has most of the names, and of those the one that the rows under it fit best."""
    best = Header(0, [], (-1,))
    for k, (line, written) in enumerate(rows):
        if not any(cell and not is_number(cell) for cell in written):
            continue
        for cells in (written, _uncommented(written)) if _is_comment(written) else (written,):
            found = {j for name in names for j in matches(name, cells)[:1]}
            if len(found) < best.merit[0] or (not found and k > 30):
                continue
            under = [row for _, row in rows[k + 1 : k + 21] if any(row) and not _is_comment(row)]
            fitting = sum(_width(cells) <= len(row) and _width(row) <= len(cells) for row in under) / (len(under) or 1)
            numeric = sum(is_number(row[j]) for row in under[:1] for j in found or range(len(row)) if j < len(row))
            merit = (len(found), round(fitting), numeric > 0, _width(cells) > 1)
            best = max(best, Header(line, cells, merit), key=lambda header: header.merit)
    return best


@dataclass
class Grid:
    """Picks the named columns out of the rows under a header."""

    header: Header
    names: Collection[str]
    blank_rows: BlankRows
    separator: str
    head: list[Row]
    skipped: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.header.cells:
            raise InputError("There is no header: no row names the columns." if self.head else "The file is empty.")
        self.positions = positions(self.names, self.header.cells, f" in line {self.header.line}")
        under = [row for row in self.head if row[0] > self.header.line and any(row[1]) and not _is_comment(row[1])]
        self.marks = marks_shown(cell for _, cells in under[:200] for cell in cells)
        self._units = under[0][0] if len(under) > 1 and self._are_units(under[0][1], under[1][1]) else 0
        self._blanks: list[int] = []
        self._begun = False

    def _are_units(self, cells: list[str], below: list[str]) -> bool:
        measured = [j for j, cell in enumerate(below[: len(cells)]) if is_number(cell)]
        worded = any(cells[j].lower() not in MISSING for j in measured)
        return worded and not any(re.match(r"[-+−.,]*\d(?!/)", cell) for cell in cells)

    def plain(self) -> bool:
        """Whether the header is behind and no blank rows are pending, so that a regular block needs no looking at."""
        return self._begun and not self._blanks

    def _readings(self, rows: Iterable[Row]) -> Iterator[Row]:
        width = len(self.header.cells)
        for line, cells in rows:
            if line <= self.header.line:
                continue
            if not any(cells):
                if self._begun and self.blank_rows == "refuse" and len(cells) < 2 <= width:
                    self._blanks.append(-line)
                elif self._begun and self.blank_rows != "skip":
                    self._blanks.append(line)
            elif _is_comment(cells) or line == self._units or cells == self.header.cells:
                kind = "comments" if _is_comment(cells) else "units" if line == self._units else "repeated headers"
                self.skipped.setdefault(kind, []).append(line)
            else:
                if _width(cells) > width or (
                    self.separator.isspace() and self.separator != "\t" and len(cells) < width
                ):
                    raise InputError(
                        f"Line {line} has {len(cells)} cells, but the header in line {self.header.line} has {width}. "
                        "Look for a missing cell, or a separator within a cell."
                    )
                for blank in self._blanks:
                    if blank < 0:
                        raise InputError(f"Line {-blank} is empty. Delete it, or if it is a step, write NaN in it.")
                    yield blank, [""] * width
                self._blanks, self._begun = [], True
                yield line, cells + [""] * (width - len(cells))

    def block(self, rows: Iterable[Row]) -> pd.DataFrame:
        """The cells of the named columns, labelled by line."""
        kept = list(self._readings(rows))
        for line, row in kept[-6:]:
            for j, cell in enumerate(row):
                if SUMMARY.fullmatch(cell) and sum(other[j] == cell for _, other in kept) == 1:
                    raise InputError(
                        f"Line {line} says {cell!r}, so it seems to be a summary and no reading. Remove it."
                    )
        cells = {name: [row[j] for _, row in kept] for name, j in self.positions.items()}
        return pd.DataFrame(
            cells, pd.Index([line for line, _ in kept], dtype=int, name="line"), dtype="string[pyarrow]"
        )

    def notes(self) -> list[str]:
        """Which lines were not taken as readings."""
        return [
            f"Skipped as {kind}: {phrase(pd.Index(lines, name='line'), range(len(lines)))}."
            for kind, lines in self.skipped.items()
        ]
