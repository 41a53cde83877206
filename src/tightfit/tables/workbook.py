"""Workbooks: choosing the sheet, and reading its rows in blocks."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import BinaryIO

from tightfit._utils.checks import listed
from tightfit.errors import InputError, TightfitError
from tightfit.tables.cells import TEXT_CELL, Block, Notes, Wanted
from tightfit.tables.formats import written
from tightfit.tables.grid import Grid
from tightfit.tables.layout import Header, Layout, first_header
from tightfit.tables.rows import HEAD_ROWS, Row, is_measure
from tightfit.tables.sections import Sections
from tightfit.tables.sheets import Sheet, StoredRow, sheets_of

BLOCK_ROWS = 2**17
_LABEL_COLUMNS = 4  # a row's label stands this near the table
_WIDEST_GAP = 256  # empty columns; what stands beyond so many is a remark, and no part of a table


def read_workbook(raw: BinaryIO, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    """The blocks of the sheet that was named, or else of the one visible sheet that has the wanted columns."""
    try:
        sheets = sheets_of(raw)
        sheet, head, header = _chosen(sheets, wanted)
        if len(sheets) > 1:
            notes.add(f"The sheet {sheet.name!r} was read.")
        layout = Layout(header, head, wanted, {row.line: " | ".join(row.cells) for row in head})
        grid = Grid(layout, wanted, notes)
        rows = _as_text(_checked(sheet, wanted, layout, notes), sheet, layout.width)
        rows = _cut(Sections(layout, wanted, notes).first_table(rows, is_last=True), layout.width)
        while some := list(islice(rows, BLOCK_ROWS)):
            grid.add_rows(some)
            yield grid.take_block()
    except TightfitError:
        raise
    except Exception as error:  # the libraries pass on whatever their ZIP and XML parsers raise
        raise InputError(f"The file is damaged, or is not an xlsx, xls, xlsb or ods workbook ({error}).") from None


def _stored_rows(sheet: Sheet, wanted: Wanted) -> Iterator[StoredRow]:
    return (row for row in sheet.rows() if wanted.options.lines is None or row.line in wanted.options.lines)


def _as_text(rows: Iterable[StoredRow], sheet: Sheet, width: int = 0) -> Iterator[Row]:
    """Rows of at least `width` cells, with one for each run of lines that are not stored."""
    next_line = 0
    for line, cells, _ in rows:
        if line > next_line > 0:
            yield Row(next_line, [""] * width, repeats=line - next_line)
        next_line = line + 1
        texts: list[str] = []
        shown: list[str] = []
        for column, value, form, _ in cells:
            if value is not None and column <= max(len(texts), width) + _WIDEST_GAP:
                text, display = (
                    (value.strip(), TEXT_CELL) if isinstance(value, str) else written(value, form, sheet.epoch)
                )
                gap = [""] * (column - len(texts))
                texts += [*gap, text]
                shown += [*gap, display]
        yield Row(line, texts + [""] * (width - len(texts)), shown=shown)


def _cut(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """The rows without the cells beside the table. A word there labels its row, unless it has a number of its own."""
    for row, below in pairwise(chain(rows, [Row(0, [])])):
        beside = row.cells[width : width + _LABEL_COLUMNS]
        is_label = any(beside) and not any(map(is_measure, [*beside, *below.cells[width : width + _LABEL_COLUMNS]]))
        yield row._replace(cells=row.cells[:width], label=next(filter(None, beside)) if is_label else "")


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
        head = list(islice(_as_text(_stored_rows(sheet, wanted), sheet), HEAD_ROWS))
        found.append((sheet, head, first_header(head, wanted)))
    sheet, head, header = max(found, key=lambda each: (each[2].merit, any(any(row.cells) for row in each[1])))
    most = header.merit.names_found
    is_complete = most > 0 if wanted.options.columns else most == len(wanted.sought)
    rivals = [other for other, _, its_header in found if its_header.merit.names_found == most]
    if is_complete and len(rivals) > 1:
        raise InputError(
            f"The sheets {_names(rivals)} all have these columns. Choose one with --sheet (sheet= in Python)."
        )
    return sheet, head, header


def _checked(sheet: Sheet, wanted: Wanted, layout: Layout, notes: Notes) -> Iterator[StoredRow]:
    """The rows. Hidden ones are mentioned, and formulas that were never calculated are refused.

    A writer that cannot calculate stores nothing for each formula, or 0. Zeros count if no formula has any other
    value, unless there is only one and the file trusts it.
    """
    names = {position: name for name, position in layout.positions.items()}
    first_places: dict[float | str | None, str] = {}
    zeros = int(sheet.asks_for_calculation)
    is_calculated = False
    for row in _stored_rows(sheet, wanted):
        is_under = row.line > layout.header.line
        if is_under and row.is_hidden and any(cell.value not in (None, "") for cell in row.cells):
            notes.add_rows("Hidden or filtered out in the sheet, but used", [row.line])
        for column, value, _, is_formula in row.cells:
            zeros += is_formula and value == 0
            is_calculated |= is_formula and value not in (None, 0)
            if is_formula and value in (None, 0) and is_under and column in names:
                first_places.setdefault(value, f"In line {row.line}, {names[column]!r}")
        yield row
    if place := first_places.get(None) or (zeros > 1 and not is_calculated and first_places.get(0)):
        raise InputError(
            f"{place} is a formula whose value was never calculated: the program that wrote the file stored nothing "
            "or 0. Open the file in a spreadsheet, recalculate it and save it, or paste the formulas as values."
        )
