"""One file of strict JSON: a header that says what it is, the content, and a checksum of the content."""

import datetime
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tightfit._utils.fields import Fields, Since
from tightfit._utils.files import replacing
from tightfit._utils.versions import versions
from tightfit.errors import InputError, TightfitError
from tightfit.results.storage.values import decoded, encoded, lowest_version

FORMAT = "tightfit"
#: The newest version that this release reads. A file gets the lowest that holds its content, which `Since` marks.
VERSION = 2
#: Room for about 25 million numbers. Reading a file takes a few times its size in memory.
MAX_BYTES = 2**28
#: Objects nested this deep or less have a line for each field, so that people can read them and compare two files.
SPREAD_DEPTH = 4
#: What a constructor raises on a value of the wrong type or shape.
MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _laid_out(value: Any, depth: int = 0) -> str:
    if not isinstance(value, dict) or not value or depth >= SPREAD_DEPTH or "$array" in value:
        return _compact(value)
    indent = "  " * depth
    lines = [f"{indent}  {_compact(name)}: {_laid_out(part, depth + 1)}" for name, part in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def write_saved(path: Any, kind: str | Since, content: dict[str, Any]) -> None:
    """Save a result. If that fails, an existing file is left as it was.

    Args:
        path: where to write.
        kind: the name under which `tightfit.loading` knows how to read the content.
        content: values of the types that `Fields` lists.
    """
    stored = encoded(content)
    document = {
        "format": FORMAT,
        "version": lowest_version([kind, content]),
        "kind": encoded(kind),
        "saved": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        "software": versions(),
        "sha256": _checksum(_compact(stored)),
        "content": stored,
    }
    text = _laid_out(document) + "\n"
    if len(text) > MAX_BYTES:
        raise InputError(
            f"The file would take {len(text):,} bytes, past the limit of {MAX_BYTES:,}. A long record saves small if "
            "its noise is Rounded, Uniform, Bounded or Gaussian and it has no outliers, since few rows then matter."
        )
    with replacing(path) as file:
        file.write(text)


def _read_bytes(path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a saved file, not be a {type(path).__name__}.")
    try:
        with open(path, "rb") as file:
            # A pipe has no size, so its length shows only when it is read.
            too_long = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if too_long else file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {getattr(error, 'strerror', None) or error}.") from None
    if too_long or len(data) > MAX_BYTES:
        raise InputError(f"{os.fspath(path)!r} is past the limit of {MAX_BYTES:,} bytes for a saved result.")
    return data


def _document(path: Any) -> Fields:
    """The file's outermost object, once its header shows that this release can read it."""
    data = _read_bytes(path)
    name = os.fspath(path)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name!r} is damaged or is no saved result: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name!r} is no saved result. One is written by a result's save(), or by --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{name!r} has format version {version}, which is newer than the {VERSION} that this release reads. "
            "Upgrade tightfit."
        )
    return Fields(document, "file")


@contextmanager
def read_saved(path: Any) -> Iterator[tuple[str, Fields]]:
    """A saved file's kind and content. Whatever the block then finds wrong is reported as damage to that file."""
    document = _document(path)
    try:
        if document.whole("version") < 1:
            raise document.wrong("version", "at least 1")
        text = _compact(document["content"])
        if _checksum(text) != document.text("sha256"):
            raise InputError("Its content does not match its checksum, so it was changed after it was saved.")
        yield document.text("kind"), Fields(json.loads(text, object_hook=decoded), "content")
    except TightfitError as error:
        raise InputError(f"{os.fspath(path)!r} is damaged. {error}") from None
    except MALFORMED as error:
        raise InputError(f"{os.fspath(path)!r} is damaged. A value has the wrong form ({error!r}).") from None
