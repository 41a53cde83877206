"""What a user may say about a table that the table itself leaves open."""

import codecs
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from tightfit._utils.checks import is_dask
from tightfit.errors import InputError


class FileKeywords(TypedDict, total=False):
    """The keywords of `with_options`, for a method that passes them on."""

    columns: str | Sequence[str] | None
    encoding: str | None
    sheet: str | int | None
    lines: str | tuple[int | None, int | None] | None
    skip_bad_rows: bool


@dataclass(frozen=True)
class FileOptions:
    """The checked options. `with_options` describes them."""

    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    lines: range | None = None
    skip_bad_rows: bool = False


@dataclass(frozen=True)
class FileSource:
    """A file or a frame with its options. It goes wherever `data` goes, and only the reader looks inside."""

    data: Any
    options: FileOptions


def with_options(
    data: Any,
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    lines: str | tuple[int | None, int | None] | None = None,
    skip_bad_rows: bool = False,
) -> Any:
    """Attach options to a file or a frame. Without any, `data` comes back as it is.

    Args:
        data: a path, a frame or a dict.
        columns: names for the columns by position, as a list or as "t,,y". An empty name passes a column over.
        encoding: that of a text file, such as "shift_jis".
        sheet: the name of a workbook's sheet, or its number counted from 1.
        lines: the first and the last line to read, as (12, 840) or "12:840". Either may be left out.
        skip_bad_rows: leave out, and list, the rows in which a cell that is needed is blank or unreadable.
    """
    names = _checked_columns(columns)
    options = FileOptions(names, _checked_encoding(encoding), sheet, _checked_lines(lines), bool(skip_bad_rows))
    if options == FileOptions():
        return data
    if isinstance(sheet, bool) or not isinstance(sheet, str | int | None):
        raise InputError(f"sheet must be a sheet's name or its number, not {sheet!r}.")
    if data is None:
        raise InputError("columns, encoding, sheet, lines and skip_bad_rows describe a table, but none was given.")
    if is_dask(data):
        raise InputError("Options such as columns and skip_bad_rows do not apply to a Dask frame. Prepare it in Dask.")
    if not is_path(data) and (encoding, sheet, options.lines) != (None, None, None):
        raise InputError("lines, encoding and sheet apply to a file, but the data are in memory already.")
    return FileSource(data, options)


def as_source(data: Any) -> FileSource:
    """The data with their options, which are the defaults if none were attached."""
    return data if isinstance(data, FileSource) else FileSource(data, FileOptions())


def is_path(data: Any) -> bool:
    """Whether `data` names a file, or with "-", standard input."""
    return isinstance(as_source(data).data, str | os.PathLike)


def file_name(data: Any) -> str | None:
    """The name of the file without its folder, or None for data in memory."""
    return os.path.basename(as_source(data).data) if is_path(data) else None


def column_names(data: Any) -> list[str] | None:
    """The names of the columns, where they are known without reading a file. An array has none."""
    source = as_source(data)
    if source.options.columns is not None:
        return [name for name in source.options.columns if name]
    if hasattr(source.data, "column_names"):
        return list(source.data.column_names)
    if hasattr(source.data, "columns"):
        return [str(name) for name in source.data.columns]
    if hasattr(source.data, "variables"):  # an xarray Dataset, whose coordinates are columns too
        return [str(name) for name in source.data.variables]
    if isinstance(source.data, dict):
        return [str(name) for name in source.data]
    return None


def _checked_columns(columns: Any) -> tuple[str, ...] | None:
    if columns is None:
        return None
    given = columns.split(",") if isinstance(columns, str) else columns
    if not isinstance(given, list | tuple) or not all(isinstance(name, str | None) for name in given):
        raise InputError(f'columns must be names in their order, such as "t,y" or ["t", "", "y"], not {columns!r}.')
    names = tuple((name or "").strip() for name in given)
    used = [name for name in names if name]
    if not used:
        raise InputError("columns names no column.")
    if len(set(used)) < len(used):
        raise InputError(f"columns gives one name to two columns: {', '.join(names)}.")
    return names


def _checked_lines(lines: Any) -> range | None:
    if lines is None:
        return None
    try:
        first, last = (side.strip() or None for side in lines.split(":")) if isinstance(lines, str) else lines
        checked = range(1 if first is None else int(str(first)), sys.maxsize if last is None else int(str(last)) + 1)
    except (TypeError, ValueError):
        checked = range(0)
    if not checked or checked.start < 1:
        raise InputError(
            f"lines must be a first and a last line from 1 on, such as 12:840 or (12, 840), not {lines!r}."
        )
    return checked


def _checked_encoding(encoding: Any) -> str | None:
    if encoding is None:
        return None
    try:
        "a".encode(encoding)  # `lookup` alone would let through codecs such as "zip", which are not for text
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise InputError(f'{encoding!r} is not a known encoding. Try "utf-8", "utf-16" or "cp1252".') from None
