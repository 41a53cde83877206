"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from tightfit.errors import InputError


@contextmanager
def replacing(path: Any) -> Iterator[TextIO]:
    """A new file beside `path`, which takes its place and its permissions once the block has ended well."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"Cannot write {path!r}: that is not the name of a file.")
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"Cannot write {os.fspath(path)!r}: it is not a regular file.")
    draft = target.parent / f".tightfit-{secrets.token_hex(6)}"
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file under the old name
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):  # it has been moved, or could never be made
            draft.unlink()
