"""How a case is described and timed."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

#: A call to time, or seconds that the case has measured in its own way (per step, say, or in another process).
Timed = Callable[[], object] | float


@dataclass(frozen=True)
class Case:
    """Our way and the best peer's way to do one piece of work. `note` says how the results compare."""

    work: str
    ours: Timed
    peer: str = ""
    theirs: Timed | None = None
    note: str = ""


def seconds(call: Timed, budget: float = 1.0) -> float:
    """The median time of the calls that fit in the budget, after one to warm up unless that one was long."""
    if not callable(call):
        return call
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 200):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if times[0] > 20:
            return times[0]
    return statistics.median(times[1:])


def python(*arguments, interpreter=sys.executable, **environment) -> Callable[[], str]:
    """A call that runs a fresh interpreter and returns what it printed."""
    command = [interpreter, *map(str, arguments)]
    return lambda: (
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout
    )


def duration(value: float) -> str:
    """Seconds to three digits, in a unit that suits them."""
    unit, size = next((pair for pair in (("s", 1), ("ms", 1e-3)) if value >= pair[1]), ("µs", 1e-6))
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def row(case: Case) -> str:
    """Time a case, and give its line of a Markdown table."""
    ours, theirs = seconds(case.ours), None if case.theirs is None else seconds(case.theirs)
    beside = ["", ""] if theirs is None else [duration(theirs), f"{float(f'{theirs / ours:.3g}'):g}×"]
    return f"| {' | '.join([case.work, duration(ours), case.peer, *beside, case.note])} |"
