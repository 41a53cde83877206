"""The cells of each kind of workbook, as it stores them.

Times are taken as counts of days, since the libraries' own conversions round them to milliseconds.
"""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, iterparse, parse

from tightfit.errors import InputError
from tightfit.tables.formats import EPOCHS, FIRST_DATE, SECONDS_A_DAY

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_ISO_DURATION = re.compile(r"(-?)P(?:0Y0M)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_ODS_ERROR = re.compile(r"#[A-Z]|Err:")
_MOST_COLUMNS = 2**14  # of any spreadsheet


class StoredCell(NamedTuple):
    """One cell. Its value is None if it has none, and its format is "" if that is not known."""

    column: int
    value: float | str | None
    number_format: str = ""
    is_formula: bool = False


class StoredRow(NamedTuple):
    """The cells of one line, counted from 1."""

    line: int
    cells: list[StoredCell]
    is_hidden: bool = False


class Sheet(NamedTuple):
    """One sheet. It `asks_for_calculation` if its writer says that the values of its formulas are not to be trusted."""

    name: str
    is_visible: bool
    rows: Callable[[], Iterator[StoredRow]]
    epoch: datetime.datetime = EPOCHS[0]
    asks_for_calculation: bool = False


def sheets_of(raw: BinaryIO) -> list[Sheet]:
    """The sheets of an xlsx, xls, xlsb or ods workbook."""
    is_archive = raw.read(2) == b"PK"
    raw.seek(0)
    if not is_archive:
        return _xls_sheets(raw)
    archive = zipfile.ZipFile(raw)
    if "content.xml" in archive.namelist():
        return _ods_sheets(archive)
    if "[Content_Types].xml" not in archive.namelist():
        raise InputError("The file is a ZIP archive, but is not an xlsx, xls, xlsb or ods workbook. Unpack it first.")
    return _xlsb_sheets(archive) if "xl/workbook.bin" in archive.namelist() else _xlsx_sheets(raw)


def _xlsx_sheets(raw: BinaryIO) -> list[Sheet]:
    """openpyxl reads all but the cells (ECMA-376, part 1, section 18.3), of which it gives a value or a formula."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils.cell import coordinate_to_tuple

    reader = ExcelReader(raw, read_only=True, keep_links=False)
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        reader.read()
    parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    format_of = cache(lambda style: ReadOnlyCell(reader.wb.worksheets[0], 1, 1, None, "n", style).number_format)

    def cells(row: Element, space: str) -> Iterator[StoredCell]:
        column = -1
        for cell in row.findall(f"{space}c"):
            column = coordinate_to_tuple(cell.attrib["r"])[1] - 1 if "r" in cell.attrib else column + 1
            kind = cell.get("t", "n")
            value: Any = cell.findtext(f"{space}v") or ("" if kind == "str" else None)  # a formula may give no text
            if kind == "inlineStr":
                value = "".join(text.text or "" for text in cell.iter(f"{space}t"))
            elif value and kind == "n":
                value = int(value) if value.isdigit() else float(value)
            elif value and kind in ("s", "b"):
                value = str(reader.shared_strings[int(value)] if kind == "s" else value != "0")
            yield StoredCell(column, value, format_of(int(cell.get("s", 0))), cell.find(f"{space}f") is not None)

    def rows(part: str) -> Iterator[StoredRow]:
        line = 0
        with reader.archive.open(part) as xml:
            for _, row in iterparse(xml):
                if row.tag.endswith("}row"):
                    line = int(row.get("r", line + 1))
                    yield StoredRow(line, list(cells(row, row.tag[:-3])), row.get("hidden") in ("1", "true"))
                    row.clear()

    asks = bool(re.search(rb'fullCalcOnLoad="(1|true)"', reader.archive.read(reader.parser.workbook_part_name)))
    return [
        Sheet(each.title, each.sheet_state == "visible", partial(rows, parts[each.title]), reader.wb.epoch, asks)
        for each in reader.wb.worksheets
    ]


def _xls_sheets(raw: BinaryIO) -> list[Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=raw.read(), logfile=io.StringIO(), formatting_info=True, ignore_workbook_corruption=True
    )

    def stored(column: int, cell: Any) -> StoredCell:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            number_format = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
            return StoredCell(column, cell.value, number_format or "h" * (cell.ctype == xlrd.XL_CELL_DATE))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return StoredCell(column, xlrd.error_text_from_code[cell.value])
        return StoredCell(column, str(bool(cell.value)) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value)

    def rows(sheet: Any) -> Iterator[StoredRow]:
        for at, row in enumerate(sheet.get_rows()):
            is_hidden = at in sheet.rowinfo_map and sheet.rowinfo_map[at].hidden
            yield StoredRow(at + 1, [stored(column, cell) for column, cell in enumerate(row)], is_hidden)

    return [Sheet(each.name, not each.visibility, partial(rows, each), EPOCHS[book.datemode]) for each in book.sheets()]


def _xlsb_sheets(archive: zipfile.ZipFile) -> list[Sheet]:
    """calamine reads it twice: with its styles, to tell the times, and without them, for their counts of days."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def opened(left_out: str) -> Any:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
            for part in set(archive.namelist()) - {left_out}:
                copy.writestr(part, archive.read(part))
        return CalamineWorkbook.from_filelike(io.BytesIO(content.getvalue()))

    def stored(column: int, styled: Any, bare: Any) -> StoredCell:
        if (
            isinstance(styled, datetime.date)
            and bare >= FIRST_DATE
            and styled.toordinal() - bare > EPOCHS[1].toordinal() - 1
        ):
            bare += (EPOCHS[1] - EPOCHS[0]).days  # the workbook counts from 1904
        if isinstance(styled, datetime.date | datetime.time | datetime.timedelta):
            return StoredCell(column, bare, "[h]" if isinstance(styled, datetime.timedelta) else "h")
        return StoredCell(column, bare if type(bare) in (int, float) else str(getattr(bare, "value", bare)))

    def rows(name: str) -> Iterator[StoredRow]:
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for book in books)
        tables = (sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in sheets)
        for line, (styled, bare) in enumerate(zip(*tables, strict=True), 1):
            yield StoredRow(line, list(map(stored, range(len(bare)), styled, bare)))

    books = [opened(""), opened("xl/styles.bin")]
    return [
        Sheet(each.name, each.visible == SheetVisibleEnum.Visible, partial(rows, each.name))
        for each in books[0].sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet
    ]


def _ods_sheets(archive: zipfile.ZipFile) -> list[Sheet]:
    """The sheets of an OpenDocument workbook (OpenDocument 1.3, part 3, section 9.1)."""
    content = parse(io.BytesIO(archive.read("content.xml"))).getroot()
    hidden = {each.get(f"{_STYLE}name") for each in content.iterfind(f".//*[@{_TABLE}display='false']/..")}
    return [
        Sheet(
            table.get(f"{_TABLE}name", ""),
            table.get(f"{_TABLE}style-name", "") not in hidden,
            partial(_ods_rows, table),
        )
        for table in content.iterfind(f"*/*/{_TABLE}table")
    ]


def _ods_rows(table: Element) -> Iterator[StoredRow]:
    line = 1
    for row in table.iter(f"{_TABLE}table-row"):
        cells = []
        column = 0
        for cell in row:
            stop = min(column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)), _MOST_COLUMNS)
            value, number_format = _ods_value(cell)
            if (is_formula := f"{_TABLE}formula" in cell.attrib) or value is not None:
                cells += [StoredCell(each, value, number_format, is_formula) for each in range(column, stop)]
            column = stop
        lines = range(line, line + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
        is_hidden = row.get(f"{_TABLE}visibility", "visible") != "visible"
        yield from (StoredRow(each, cells, is_hidden) for each in (lines if cells else ()))
        line = lines.stop


def _ods_value(cell: Element) -> tuple[float | str | None, str]:
    """A cell's value, and for a time, a format that tells its kind. An error may be stored as the number 0."""
    paragraphs = ["".join(child.itertext()) for child in cell if child.tag.endswith("}p")]
    shown = "\n".join(paragraphs)
    if _ODS_ERROR.match(shown) or "error" in (kind for name, kind in cell.items() if name.endswith("value-type")):
        return shown or "#VALUE!", ""
    if duration := _ISO_DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", "")):
        days, hours, minutes, seconds = (float(part or 0) for part in duration.groups()[1:])
        return (days + (3600 * hours + 60 * minutes + seconds) / SECONDS_A_DAY) * (-1 if duration[1] else 1), "[h]"
    if date := cell.get(f"{_OFFICE}date-value"):
        if date[:4] in shown or not "1899" < date < "1927":  # otherwise it is a duration, displayed with its days
            return date, ""
        return (datetime.datetime.fromisoformat(date) - EPOCHS[0]) / datetime.timedelta(days=1), "[h]"
    if number := cell.get(f"{_OFFICE}value"):
        return float(number), ""
    return cell.get(f"{_OFFICE}string-value") or (shown if paragraphs else None), ""
