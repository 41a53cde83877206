"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tightfit.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A new file beside `path`, which takes its place and its permissions once the block has ended well."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{path!r} is not the name of a file.")
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {os.fspath(path)!r}: it is not a regular file.")
        with _draft_of(target) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[TextIO]:
    draft = target.with_name(f".tightfit-{secrets.token_hex(6)}")
    file = draft.open("x", encoding="utf-8", errors="backslashreplace", newline="")
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            # Without this a power cut just after the renaming could leave an empty file in place of both.
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
