"""The one way in for tabular data: frames, mappings, files and standard input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit._utils.arrays import Floats
from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.tables.columns import Column
from tightfit.tables.grid import BlankRows, Grid
from tightfit.tables.names import positions
from tightfit.tables.options import as_source, is_path
from tightfit.tables.selection import Selection
from tightfit.tables.text import read_text
from tightfit.tables.workbook import read_workbook

_BATCH = 2**19  # rows of a Parquet file that are read together


@dataclass(frozen=True)
class Request:
    """What is wanted of a table.

    Attributes:
        columns: names to find. Each is read as numbers, times or labels, as its cells suggest.
        numbers: further names, which must hold numbers.
        labels: further names, whose cells are kept as they are.
        printed: the names whose last printed digit is wanted.
        where: a condition on the rows.
        blank_rows: "skip" them and refuse blank cells; or keep both as a "gap"; or "refuse" only an empty line.
        lenient: a cell that is blank or unreadable becomes NaN, for the caller to report.
    """

    columns: Collection[str] = ()
    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    printed: Collection[str] = ()
    where: str | None = None
    blank_rows: BlankRows = "skip"
    lenient: bool = False

    def kinds(self) -> dict[str, str]:
        """Each name with the kind of its column."""
        kinds = dict.fromkeys(self.columns, "") | dict.fromkeys(self.labels, "label")
        return kinds | dict.fromkeys([*self.numbers, *self.printed], "number")


@dataclass(frozen=True)
class Table:
    """The columns under the names that were asked for. A file's rows are labelled by line."""

    frame: pd.DataFrame
    steps: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@contextmanager
def _opened(path: Any) -> Iterator[BinaryIO]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as raw:
            if raw.seekable():
                yield raw
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(raw, copy)
                copy.seek(0)
                yield cast(BinaryIO, copy)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {getattr(error, 'strerror', None) or error}.") from None


def _picked(data: Any, names: Collection[str]) -> pd.DataFrame:
    if is_dask(data):
        raise InputError("This needs every row in memory at once. Compute the Dask frame, or a sample of it, first.")
    try:
        if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series):
            data = pa.table(data).to_pandas(date_as_object=False)
        if hasattr(data, "keys") and not isinstance(data, pd.DataFrame):
            keys = list(data.keys())
            found = positions(names, [str(key) for key in keys])
            columns = {name: data[keys[j]] for name, j in found.items()}
            return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])
        frame = pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"data must be a frame, a dict of equally long columns or a path ({error}).") from None
    found = positions(names, [str(name) for name in frame.columns])
    return frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)


def _parquet(raw: BinaryIO, names: Collection[str]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    file, first = parquet.ParquetFile(raw, pre_buffer=False, buffer_size=2**20), 0
    header = file.schema_arrow.names
    used = {name: header[j] for name, j in positions(names, header).items()}
    for batch in file.iter_batches(_BATCH, columns=list(used.values())):
        frame = pd.DataFrame({name: batch[column].to_pandas(date_as_object=False) for name, column in used.items()})
        yield frame.set_axis(pd.RangeIndex(first, first + len(frame)))
        first += len(frame)


@contextmanager
def _cells(data: Any, names: Collection[str], blank_rows: BlankRows) -> Iterator[tuple[Grid | None, Any]]:
    data = as_source(data).data
    if not is_path(data):
        yield None, [_picked(data, names)]
        return
    with _opened(data) as raw:
        magic = raw.read(4)
        raw.seek(0)
        if magic == b"PAR1":
            yield None, _parquet(raw, names)
        else:
            yield (read_workbook if magic == b"PK\3\4" else read_text)(raw, names, blank_rows)


def blocks(data: Any, request: Request, *, may_be_empty: bool = False) -> Iterator[Table]:
    """The table in blocks of bounded size, none of them empty. The notes are complete once all are read."""
    selection = None if request.where is None else Selection(request.where)
    kinds, deciding = request.kinds(), selection.columns if selection else []
    notes: list[str] = []
    with _cells(data, list(dict.fromkeys([*kinds, *deciding])), request.blank_rows) as (grid, frames):
        layout = (grid.marks, grid.separator) if grid else (set(), "")
        columns = [
            Column(name, kind, request.blank_rows != "skip", *layout, request.lenient) for name, kind in kinds.items()
        ]
        tests = [Column(name, "label" * (name in selection.worded), True, *layout) for name in deciding if selection]
        seen = kept = 0
        for cells in frames:
            seen += len(cells)
            if selection and len(cells):
                cells = cells[selection.chosen(_read(tests, cells))]
            if len(cells):
                kept += len(cells)
                frame = _read(columns, cells)
                yield Table(frame, {c.name: c.steps() for c in columns if c.name in request.printed}, notes)
        notes += grid.notes() if grid else []
    if selection:
        notes.append(f"{kept:,} of {seen:,} rows meet the condition {selection.text}.")
    notes += [f"{c.name!r} was read with thousands separators." for c in columns if c.numerals.grouped]
    if not kept and not may_be_empty:
        raise InputError(notes[-1] if selection and seen else "The table has no rows.")


def _read(columns: list[Column], cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({column.name: column.read(cells[column.name]).array for column in columns}, cells.index)


def joined(parts: list[Table]) -> Table:
    """Blocks as one table."""
    if len(parts) == 1:
        return parts[0]
    steps = {name: np.concatenate([part.steps[name] for part in parts]) for name in parts[0].steps}
    return Table(pd.concat([part.frame for part in parts]), steps, parts[0].notes)


def read(data: Any, request: Request) -> Table:
    """The whole table."""
    return joined(list(blocks(data, request)))
