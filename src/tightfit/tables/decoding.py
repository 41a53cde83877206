"""From a file's bytes to its lines. Nothing is replaced: a byte that does not fit the encoding is an error."""

import io
import logging
from typing import BinaryIO

from tightfit.errors import InputError
from tightfit.tables.cells import Notes

SAMPLE_BYTES = 2**20
LONGEST_LINE = 2**20  # characters; far past any table, and it bounds the memory for a file that has no lines
_NOT_ASCII = bytes(range(128, 256))
_BYTE_ORDER_MARK = "\ufeff"
_DOS_END_OF_FILE = "\x1a"
#: What is read unasked, without a byte-order mark and with one. Any other verdict is a guess by a detector that happens
#: to be installed, and may garble the text.
_UNMARKED = ["utf-8", "windows-1252"]
_MARKED = ["utf-16le", "utf-16be", "utf-32le", "utf-32be"]
_SILENT = logging.NullHandler()
_ADVICE = "Name its encoding with --encoding (encoding= in Python)"


class Lines:
    """The text of a file, in pieces that end with a line. Every kind of line ending becomes a newline."""

    def __init__(self, raw: BinaryIO, encoding: str | None, notes: Notes) -> None:
        self._encoding = encoding or _encoding_of(raw)
        if encoding is None and not self._encoding.startswith("utf"):
            notes.add(f"The file is not Unicode, and was read as {self._encoding}. If that is wrong, give --encoding.")
        raw.seek(0)
        self._stream = io.TextIOWrapper(raw, self._encoding)

    def close(self) -> None:
        """Close the file."""
        self._stream.close()

    def head(self, count: int, size: int) -> str:
        """The first `count` lines, or fewer if they have more than `size` characters."""
        text = self.read()
        if "\0" in text:  # further down, a zero byte spoils only its cell
            raise InputError(
                "The file holds zero bytes, so it is damaged, or it is not text, a workbook, Parquet or MATLAB. "
                f"It may be UTF-16 with no byte-order mark. {_ADVICE}, such as utf-16-le."
            )
        for _ in range(count - 1):
            if len(text) > size or not (line := self.read()):
                break
            text += line
        return text

    def read(self, size: int = 0) -> str:
        """About `size` characters, and at least one line. At the end of the file it is empty."""
        try:
            text = self._stream.read(size)
            rest = self._stream.readline(LONGEST_LINE)
        except UnicodeError as error:
            raise InputError(f"The file is not all in {self._encoding}{_near(error)}. {_ADVICE}.") from None
        if len(rest) == LONGEST_LINE:
            raise InputError(f"A line is longer than the limit of {LONGEST_LINE:,} characters. Is this a table?")
        return (text + rest).replace(_BYTE_ORDER_MARK, "").removesuffix(_DOS_END_OF_FILE)


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    line_start = error.object.rfind(b"\n", 0, error.start) + 1
    return f": it holds {error.object[line_start : error.end][-60:]!r}"


def _encoding_of(raw: BinaryIO) -> str:
    """The encoding of the first stretch that is not plain ASCII, however far into the file that lies."""
    while sample := raw.read(SAMPLE_BYTES):
        if not sample.isascii():
            from bs4 import UnicodeDammit

            # Only its verdict is used, so its warning that it replaced some characters would be false.
            logging.getLogger("bs4.dammit").addHandler(_SILENT)
            sample += raw.read(SAMPLE_BYTES)
            if raw.read(1):  # the sample may end within a character
                sample = sample.rstrip(_NOT_ASCII).ljust(len(sample))
            verdict = UnicodeDammit(sample, user_encodings=_UNMARKED).original_encoding
            return verdict if verdict in [*_UNMARKED, *_MARKED] else "utf-8"
    return "utf-8"
