"""A workbook's sheets as rows of text.

openpyxl reads xlsx, since it streams and knows how each cell is displayed. calamine reads xls, xlsb and ods.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, BinaryIO

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER
from tightfit.tables.cells import TEXT_CELL
from tightfit.tables.numerals import DOUBLE_DIGITS
from tightfit.tables.rows import Row
from tightfit.tables.unseen import Unseen, unseen_in_ods, unseen_in_xlsx

_WIDEST_GAP = 256  # empty columns; what stands beyond so many is a remark, and no part of a table
_GENERAL_DIGITS = 10  # the most that the format General displays
_NUMBER_FORMAT = re.compile(r"[#,?0]*[0#](?:\.(?P<fixed>0*)(?P<optional>[#?]*))?(?P<exponent>[eE]0+)?(?P<percent>%)?")
_DECORATION = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|[-+() $€£]')
#: A sheet counts days from here. It shows a time of 24 hours or more as a date in the year that follows.
_DAY_ZERO = datetime.datetime(1899, 12, 31)


@dataclass(frozen=True)
class Sheet:
    """One sheet.

    Attributes:
        name: as on its tab.
        is_visible: False if it has no tab.
        rows: gives its rows, cut to a number of columns, or whole for None.
        unseen: finds what its values do not show.
    """

    name: str
    is_visible: bool
    rows: Callable[[int | None], Iterator[Row]]
    unseen: Callable[[], Unseen]


def xlsx_sheets(raw: BinaryIO) -> list[Sheet]:
    """The sheets of an xlsx workbook."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(raw, read_only=True, data_only=True, keep_links=False)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        reader.read()
    parts: dict[str, str] = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    return [
        Sheet(
            sheet.title,
            sheet.sheet_state == "visible",
            partial(_xlsx_rows, sheet),
            partial(unseen_in_xlsx, reader.archive, parts[sheet.title], reader.parser.workbook_part_name),
        )
        for sheet in reader.wb.worksheets
    ]


def calamine_sheets(raw: BinaryIO) -> list[Sheet]:
    """The sheets of an xls, xlsb or ods workbook."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(raw)

    def rows(name: str, width: int | None) -> Iterator[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        stored: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for line, row in enumerate(stored, 1):
            values = row[:width]
            shown = [TEXT_CELL if isinstance(value, str) else "" for value in values]  # the formats are not known
            yield Row(line, [_text(getattr(value, "value", value)) for value in values], shown=shown)

    def unseen(name: str) -> Unseen:
        is_ods = zipfile.is_zipfile(raw) and "content.xml" in zipfile.ZipFile(raw).namelist()
        return unseen_in_ods(zipfile.ZipFile(raw), name) if is_ods else Unseen()

    return [
        Sheet(each.name, each.visible == SheetVisibleEnum.Visible, partial(rows, each.name), partial(unseen, each.name))
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet
    ]


def _xlsx_rows(sheet: Any, width: int | None) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
    blank = [""] * (width or 0)
    previous = None
    for line, cells in enumerate(sheet.iter_rows(max_col=width), 1):
        if cells is previous:  # one object stands for all the rows that are not stored, which may be a million
            yield Row(line, blank)
            continue
        previous = cells
        texts: list[str] = []
        shown: list[str] = []
        for position, cell in enumerate(cells):
            if position > len(texts) + _WIDEST_GAP and width is None:
                break
            if cell.value is not None:
                gap = [""] * (position - len(texts))
                texts += [*gap, _text(cell.value)]
                shown += [*gap, _shown(cell.value, cell.number_format or "General")]
        yield Row(line, texts + [""] * ((width or 0) - len(texts)), shown=shown)


def _text(value: Any) -> str:
    """A stored value in full."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < LARGEST_EXACT_INTEGER:
            return str(int(value))
        return repr(value)
    if isinstance(value, datetime.date) and value.year == _DAY_ZERO.year + 1:
        leap_day = datetime.timedelta(days=value.month > 2)  # spreadsheets count a 29 February 1900
        value = datetime.datetime.fromisoformat(value.isoformat()) - _DAY_ZERO + leap_day
    return str(value).strip()


def _shown(value: Any, number_format: str) -> str:
    """A number with the digits that its format displays, or "" if those do not tell how it was rounded."""
    if isinstance(value, str):
        return TEXT_CELL
    if not isinstance(value, int | float):
        return ""
    # Digits past those that a double holds are left over from arithmetic, as in 1.4000000000000001.
    general = f"{value:.{DOUBLE_DIGITS}g}"
    if float(general) != float(f"{value:.{_GENERAL_DIGITS}g}"):
        general = ""
    if number_format.lower() in ("general", "@"):
        return general
    form = _parsed_format(number_format)
    if form is None:
        return ""
    fixed = len(form["fixed"] or "") + (2 if form["percent"] else 0)
    optional = len(form["optional"] or "")
    if form["exponent"]:
        return f"{value:.{fixed}e}"
    whole, _, decimals = f"{value:.{fixed + optional}f}".partition(".")
    return f"{whole}.{decimals[:fixed]}{decimals[fixed:].rstrip('0')}"


@cache
def _parsed_format(number_format: str) -> re.Match[str] | None:
    """The digits of a format such as `0.00" V";[Red]-0.00" V"`."""
    return _NUMBER_FORMAT.fullmatch(_DECORATION.sub("", number_format).partition(";")[0])
