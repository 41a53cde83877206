"""From a file's bytes to its lines. Nothing is replaced: a byte that does not fit the encoding is an error."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO

from tightfit.errors import InputError
from tightfit.tables.cells import Notes
from tightfit.tables.options import FileOptions

PIECE_BYTES = 2**18
LONGEST_LINE = 2**20  # characters; far past any table, and it bounds the memory for a file that has no lines
#: What is read unasked. UTF-16 and UTF-32 under these names need a byte-order mark.
_CANDIDATES = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_BYTE_ORDER_MARK = "\ufeff"  # files that were joined have one at each seam
_DOS_END_OF_FILE = "\x1a"
_ADVICE = "Name its encoding with --encoding (encoding= in Python)"
_NOT_TEXT = (
    "The file is damaged, or is not a workbook, Parquet, MATLAB, or text in Unicode or Windows-1252. "
    f"{_ADVICE}, such as cp1252 or shift_jis, or utf-16-le if it holds zero bytes."
)


class Lines:
    """The wanted lines of a file, in pieces that end with a line. Every kind of line ending becomes a newline."""

    def __init__(self, raw: BinaryIO, options: FileOptions, notes: Notes) -> None:
        pieces = _decoded(raw, options.encoding, notes)
        self._pieces = pieces if options.lines is None else _within(pieces, options.lines)
        self._text = ""
        self._start = 0

    def head(self, count: int, size: int) -> str:
        """The first `count` lines, or fewer if they have more than `size` characters."""
        text = self.read()
        if "\0" in text:  # further down, a zero byte spoils only its cell
            raise InputError(_NOT_TEXT)
        for _ in range(count - 1):
            if len(text) > size or not (line := self.read()):
                break
            text += line
        return text

    def read(self, size: int = 0) -> str:
        """About `size` characters, and at least one line. At the end of the file it is empty."""
        while not (end := self._text.find("\n", self._start + size, self._start + size + LONGEST_LINE) + 1):
            if len(self._text) >= self._start + size + LONGEST_LINE:
                raise InputError(f"A line is longer than the limit of {LONGEST_LINE:,} characters. Is this a table?")
            if (piece := next(self._pieces, None)) is None:
                break
            self._text = self._text[self._start :] + piece
            self._start = 0
        text = self._text[self._start : end or None]
        self._start += len(text)
        return text.replace(_BYTE_ORDER_MARK, "").removesuffix(_DOS_END_OF_FILE)


def _decoded(raw: BinaryIO, encoding: str | None, notes: Notes) -> Iterator[str]:
    """The text, piece by piece. ASCII is the same in UTF-8 and Windows-1252, so it leaves the encoding open."""
    decoder = codecs.getincrementaldecoder(encoding or "ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        while piece := raw.read(PIECE_BYTES) + raw.readline(LONGEST_LINE):
            if encoding is None and not piece.isascii():
                encoding = _encoding_of(piece, notes)
                decoder = codecs.getincrementaldecoder(encoding)()
            yield newlines.decode(decoder.decode(piece))
        yield newlines.decode(decoder.decode(b"", final=True), final=True)
    except UnicodeError as error:
        raise InputError(f"The file is not all in {encoding}{_near(error)}. {_ADVICE}.") from None


def _encoding_of(piece: bytes, notes: Notes) -> str:
    from chardet import detect

    encoding = detect(piece, max_bytes=len(piece), include_encodings=_CANDIDATES)["encoding"]
    if encoding is None:
        raise InputError(_NOT_TEXT)
    if not encoding.lower().startswith("utf"):
        notes.add(f"The file is not Unicode, and was read as {encoding.lower()}. If that is wrong, give --encoding.")
    return encoding


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    line_start = error.object.rfind(b"\n", 0, error.start) + 1
    return f": it holds {error.object[line_start : error.end][-60:]!r}"


def _within(pieces: Iterator[str], lines: range) -> Iterator[str]:
    """The part of each piece that lies on these lines."""
    line = 1
    while line < lines.stop and (piece := next(pieces, None)) is not None:
        yield "".join(io.StringIO(piece).readlines()[max(lines.start - line, 0) : lines.stop - line])
        line += piece.count("\n")
