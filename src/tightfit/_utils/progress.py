"""A progress bar for work that has gone on for a second, on terminals only."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 1.0  # a bar for shorter work would only flicker
_REFRESH_SECONDS = 0.1
_display = threading.Lock()  # the outermost task holds it
_measured: list["_Bar"] = []  # the tasks within that have a total, outermost first


class _Bar:
    """The work only counts. A thread of the bar's own does the drawing."""

    def __init__(self, description: str, total: float | None) -> None:
        self.description = description
        self.total = total
        self.done = 0.0
        self.finished = threading.Event()

    def advance(self, amount: float = 1.0) -> None:
        self.done += amount

    def show(self) -> None:
        if self.finished.wait(_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        console = Console(stderr=True)
        bar = Progress(
            console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        with bar:
            shown = self
            row = bar.add_task(escape(self.description), total=self.total)
            while not self.finished.wait(_REFRESH_SECONDS):
                wanted = next(iter(_measured), self) if self.total is None else self
                if wanted is not shown:
                    shown = wanted
                    bar.remove_task(row)
                    row = bar.add_task(escape(shown.description), total=shown.total)
                bar.update(row, completed=shown.done, refresh=True)


@contextmanager
def _within(bar: _Bar) -> Iterator[None]:
    """Offer a task to the one that holds the display."""
    if bar.total is None:
        yield
        return
    _measured.append(bar)
    try:
        yield
    finally:
        _measured.remove(bar)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yields a function to call with each amount of `total` that is done.

    Without a total the bar pulses, or shows the outermost task within that has one.
    """
    bar = _Bar(description, total)
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not is_terminal:
        yield bar.advance
        return
    if not _display.acquire(blocking=False):
        with _within(bar):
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
