"""Workbooks: choosing the sheet, and reading its rows in blocks."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from typing import BinaryIO

from tightfit._utils.checks import listed
from tightfit.errors import InputError, TightfitError
from tightfit.tables.cells import Block, Notes, Wanted
from tightfit.tables.grid import Grid
from tightfit.tables.header import Header
from tightfit.tables.layout import Layout, best_header
from tightfit.tables.rows import HEAD_ROWS, Row, is_measure
from tightfit.tables.sheets import Sheet, calamine_sheets, xlsx_sheets

BLOCK_ROWS = 2**17
_LABEL_COLUMNS = 4  # a row's label stands this near the table


def read_workbook(raw: BinaryIO, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    """The blocks of the sheet that was named, or else of the one visible sheet that has the wanted columns."""
    with _damage_reported():
        sheets = xlsx_sheets(raw) if _is_xlsx(raw) else calamine_sheets(raw)
        sheet, head, header = _chosen(sheets, wanted)
        if len(sheets) > 1:
            notes.add(f"The sheet {sheet.name!r} was read.")
        first_lines = {row.line: " | ".join(row.cells) for row in head}
        layout = Layout.of(header, head, wanted, first_lines)
        _check_unseen(sheet, layout, notes)
        grid = Grid(layout, wanted, "", notes)
        rows = _table_rows(sheet, grid.width)
        while some := list(islice(rows, BLOCK_ROWS)):
            grid.add_rows(some)
            yield grid.take_block()


def _table_rows(sheet: Sheet, width: int) -> Iterator[Row]:
    """The rows without the cells beside the table. A word there labels its row, unless it has a number of its own."""
    for row, below in pairwise(chain(sheet.rows(width + _LABEL_COLUMNS), [Row(0, [])])):
        beside = row.cells[width:]
        label = ""
        if any(beside) and not any(map(is_measure, [*beside, *below.cells[width:]])):
            label = next(filter(None, beside))
        yield Row(row.line, row.cells[:width], row.fault, row.shown[:width], label)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except TightfitError:
        raise
    except Exception as error:  # the libraries pass on whatever their ZIP and XML parsers raise
        raise InputError(f"The file is damaged, or is not an xlsx, xls, xlsb or ods workbook ({error}).") from None


def _is_xlsx(raw: BinaryIO) -> bool:
    is_archive = raw.read(2) == b"PK"
    parts = set(zipfile.ZipFile(raw).namelist()) if is_archive else set()
    raw.seek(0)
    if is_archive and parts.isdisjoint({"[Content_Types].xml", "content.xml"}):
        raise InputError("The file is a ZIP archive, but is not an xlsx, xls, xlsb or ods workbook. Unpack it first.")
    return is_archive and parts.isdisjoint({"content.xml", "xl/workbook.bin"})


def _candidates(sheets: list[Sheet], choice: str | int | None) -> list[Sheet]:
    """The sheet with that name, or else with that number among the visible ones. With no choice, all of those."""
    visible = [sheet for sheet in sheets if sheet.is_visible]
    if choice is None:
        return visible
    named = [sheet for sheet in sheets if sheet.name.casefold() == choice.casefold()] if isinstance(choice, str) else []
    numbered = [sheet for number, sheet in enumerate(visible, 1) if str(number) == str(choice)]
    if not named and not numbered:
        raise InputError(f"There is no sheet {choice!r}. The sheets, from 1, are {_names(visible)}.")
    return named or numbered


def _names(sheets: list[Sheet]) -> str:
    return listed([repr(sheet.name) for sheet in sheets])


def _chosen(sheets: list[Sheet], wanted: Wanted) -> tuple[Sheet, list[Row], Header]:
    """The sheet to read, its first rows and its header."""
    found = []
    for sheet in _candidates(sheets, wanted.options.sheet):
        head = list(islice(sheet.rows(None), HEAD_ROWS))
        found.append((sheet, head, best_header(head, wanted)))
    sheet, head, header = max(found, key=lambda each: (each[2].merit, any(any(row.cells) for row in each[1])))
    most = header.merit.names_found
    is_complete = most > 0 if wanted.options.columns else most == len(wanted.names)
    rivals = [other for other, _, its_header in found if its_header.merit.names_found == most]
    if is_complete and len(rivals) > 1:
        raise InputError(
            f"The sheets {_names(rivals)} all have these columns. Choose one with --sheet (sheet= in Python)."
        )
    return sheet, head, header


def _check_unseen(sheet: Sheet, layout: Layout, notes: Notes) -> None:
    """Refuse formulas that were never calculated, and mention hidden rows."""
    unseen = sheet.unseen()
    names = {position: name for name, position in layout.positions.items()}
    for line, position in unseen.uncalculated:
        if line > layout.header.line and position in names:
            raise InputError(
                f"In line {line}, {names[position]!r} is a formula whose value was never calculated: the program that "
                "wrote the file stored nothing or 0. Open the file in a spreadsheet, recalculate it and save it, "
                "or paste the formulas as values."
            )
    hidden = [line for line in unseen.hidden_lines if line > layout.header.line]
    notes.add_lines("Hidden or filtered out in the sheet, but used", hidden)
