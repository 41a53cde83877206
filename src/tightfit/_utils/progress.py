"""A progress bar for work that has gone on for a second, on terminals only."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_DELAY = 1.0
_display = threading.Lock()  # the outermost task holds it, and the tasks within show nothing


class _Bar:
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.finished = threading.Event()

    def advance(self, amount: float = 1.0) -> None:
        self.done += amount

    def show(self) -> None:
        if self.finished.wait(_DELAY):
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        options: dict[str, Any] = {"transient": True, "auto_refresh": False, "redirect_stdout": False}
        with Progress(console=Console(stderr=True), redirect_stderr=False, **options) as bar:
            row = bar.add_task(escape(self.description), total=self.total)
            while not self.finished.wait(0.1):
                bar.update(row, completed=self.done, refresh=True)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yields a function to call with each amount of `total` that is done. Without a total the bar pulses."""
    bar = _Bar(description, total)
    if not (sys.stderr and sys.stderr.isatty() and _display.acquire(blocking=False)):
        yield bar.advance
        return
    thread = threading.Thread(target=bar.show, daemon=True)
    try:
        thread.start()
        yield bar.advance
    finally:
        bar.finished.set()
        thread.join()
        _display.release()
