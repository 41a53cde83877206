"""Opening a file, a pipe or a compressed file, and choosing its reader by its first bytes."""

import gzip
import os
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO, cast

import pyarrow as pa

from tightfit.errors import InputError
from tightfit.tables.cells import Block, Notes, Wanted

# The first bytes of each format.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_MATLAB = b"MATLAB "
_NOT_READ = {
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"\x89HDF": "in HDF5",
    b"\x93NUMPY": "a NumPy array",
    b"TDSm": "in TDMS",
    b"%PDF-": "a PDF document",
}
_SIGNATURE_BYTES = 128  # the length of a MATLAB file's header, which is the longest


def file_blocks(path: Any, wanted: Wanted, notes: Notes) -> Iterator[tuple[Block, float]]:
    """The blocks of a file, each with the share of the file that has been read."""
    try:
        with ExitStack() as stack:
            stored = _seekable(path, stack)
            size = os.fstat(stored.fileno()).st_size
            for block in _blocks(_decompressed(stored, stack), os.fsdecode(path), wanted, notes):
                yield block, stored.tell() / size
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {getattr(error, 'strerror', None) or error}.") from None


def _seekable(path: Any, stack: ExitStack) -> BinaryIO:
    """The file, or for a pipe, a copy on disk. On Windows a pipe claims to be seekable, so its type decides."""
    if "\0" in os.fsdecode(path):
        raise InputError(f"{path!r} is not the name of a file.")
    target = sys.stdin.fileno() if path == "-" else path
    raw = stack.enter_context(open(target, "rb", closefd=path != "-"))  # noqa: SIM115
    if stat.S_ISREG(os.fstat(raw.fileno()).st_mode) and raw.tell() == 0:
        return raw
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(raw, copy)
    copy.seek(0)
    return copy


def _signature(raw: BinaryIO) -> bytes:
    start = raw.read(_SIGNATURE_BYTES)
    raw.seek(0)
    return start


def _decompressed(raw: BinaryIO, stack: ExitStack) -> BinaryIO:
    if _signature(raw).startswith(_GZIP):
        return cast(BinaryIO, stack.enter_context(gzip.GzipFile(fileobj=raw, mode="rb")))
    return raw


def _blocks(raw: BinaryIO, name: str, wanted: Wanted, notes: Notes) -> Iterator[Block]:
    """Each format's library is imported only for a file of that format."""
    start = _signature(raw)
    for signature, description in _NOT_READ.items():
        if start.startswith(signature):
            raise InputError(
                f"The file is {description}, which tightfit does not read. Unpack it or export it as text, "
                "or in Python, load it and pass its columns."
            )
    # A MATLAB file of version 4 has no signature, and a text file may start with the word.
    is_matlab = (start.startswith(_MATLAB) or name.lower().endswith(".mat")) and b"\0" in start
    is_parquet = start.startswith(_PARQUET) and b"\0" in start
    if wanted.options.lines is not None and (is_matlab or is_parquet):
        raise InputError("Only text and workbooks have lines. Choose the rows with --where (where= in Python).")
    if start.startswith(_WORKBOOKS):
        from tightfit.tables.workbook import read_workbook

        yield from read_workbook(raw, wanted, notes)
    elif is_matlab:
        from tightfit.tables.matlab import read_matlab

        yield read_matlab(raw, wanted)
    elif wanted.options.sheet is not None:
        raise InputError("A sheet was named, but the file is not a workbook.")
    elif is_parquet:
        from tightfit.tables.parquet import read_parquet

        yield from read_parquet(raw, wanted)
    else:
        from tightfit.tables.text import read_text

        yield from read_text(raw, wanted, notes)
