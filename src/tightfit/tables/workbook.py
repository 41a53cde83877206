"""Excel workbooks."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import pandas as pd

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.tables.grid import HEAD, BlankRows, Grid, Row, best_header


def _text(cell: Any) -> str:
    """The stored value in full, with the trailing zeros that its format shows."""
    value = cell.value
    if isinstance(value, bool | datetime.date | datetime.time) or not isinstance(value, int | float):
        return "" if value is None else str(value).strip()
    shown = re.fullmatch(r"[#,0]*\.(0+)(E[+-]0+)?", cell.number_format or "")
    padded = f"{value:.{len(shown[1])}{'e' if shown[2] else 'f'}}" if shown else ""
    return padded if padded and float(padded) == value else repr(value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
    return ((line, [_text(cell) for cell in cells]) for line, cells in enumerate(sheet.iter_rows(), 1))


def read_workbook(raw: BinaryIO, names: Collection[str], blank_rows: BlankRows) -> tuple[Grid, Iterator[pd.DataFrame]]:
    """The layout and the cells of the one sheet that has the named columns."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(raw, read_only=True, data_only=True).worksheets
    except (zipfile.BadZipFile, KeyError, OSError, ValueError) as error:
        raise InputError(f"The file is not an xlsx workbook ({error}). Save it as xlsx or CSV.") from None
    rows = [_rows(sheet) for sheet in sheets]
    heads = [list(islice(some, HEAD)) for some in rows]
    headers = [best_header(head, names) for head in heads]
    complete = [
        repr(sheet.title) for sheet, header in zip(sheets, headers, strict=True) if header.merit[0] == len(names)
    ]
    if len(complete) > 1:
        raise InputError(
            f"The sheets {checks.listed(complete)} all have these columns. Save the one you mean by itself."
        )
    k = max(range(len(sheets)), key=lambda k: headers[k].merit)
    # Cells beside the table, such as a remark, are no part of it.
    width = len(headers[k].cells)
    grid = Grid(headers[k], names, blank_rows, ",", heads[k])
    grid.marks = {"."}
    return grid, iter([grid.block((line, cells[:width]) for line, cells in chain(heads[k], rows[k]))])
