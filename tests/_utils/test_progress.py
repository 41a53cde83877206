"""The progress bar of a long call."""

import io
import sys
import time

from tightfit._utils import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_task_without_a_total_shows_the_measured_one_within(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.task("Estimating"), progress.task("Solving", 4) as advance:
        advance(3)
        deadline = time.monotonic() + 20
        while "75%" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert "Solving" in terminal.getvalue()
    assert "75%" in terminal.getvalue()
