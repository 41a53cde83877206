"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tightfit.errors import InputError

#: The signals that ask a process to end. Unlike Ctrl-C they raise nothing, so no `finally` would run.
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
#: Shells report the end by a signal as this plus its number.
_SIGNAL_EXIT_CODE = 128


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Names that differ in letter case may be one file, so the file system is asked where it can be."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A new file beside `path`, which takes its place and its permissions once the block has ended well."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{path!r} is not the name of a file.")
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {os.fspath(path)!r}: it is not a regular file.")
        with _ending_in_order(), _draft_of(target) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """A signal that would end the process does so once the block has cleaned up. A program's own handler stays."""
    received: list[int] = []

    def unwind(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not break off the cleaning
            raise SystemExit(_SIGNAL_EXIT_CODE + number)

    may_handle = threading.current_thread() is threading.main_thread()
    handled = [number for number in _ENDING_SIGNALS if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, unwind)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _draft_of(target: Path) -> Iterator[TextIO]:
    draft = target.with_name(f".tightfit-{secrets.token_hex(6)}")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            # Without this a power cut just after the renaming could leave an empty file in place of both.
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
