"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tightfit.errors import InputError


@contextmanager
def replacing(path: Any) -> Iterator[TextIO]:
    """A new file beside `path`, which takes its place and its permissions once the block has ended well."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {os.fspath(path)!r}: it is not a regular file.")
    draft = target.with_name(f".tightfit-{secrets.token_hex(6)}")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
