"""How a case is described and timed."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

#: If this variable is set, times are the processor's and not the wall clock's. Other processes inherit it.
PROCESSOR_TIME = "BENCHMARKS_PROCESSOR_TIME"


@dataclass(frozen=True)
class Measured:
    """Seconds that a case measures in its own way (per step, say, or in another process), if they are asked for."""

    measure: Callable[[], float]


#: A call to time, a measurement to make, or seconds that have been measured.
Timed = Callable[[], object] | Measured | float


@dataclass(frozen=True)
class Case:
    """Our way and the best peer's way to do one piece of work. `note` says how the results compare."""

    work: str
    ours: Timed
    peer: str = ""
    theirs: Timed | None = None
    note: str = ""


def use_one_thread() -> None:
    """This must come before NumPy is imported."""
    for name in ("TIGHTFIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"


def clock() -> float:
    """The wall clock, or the processor time of this process and of those that it has waited for."""
    if PROCESSOR_TIME not in os.environ:
        return time.perf_counter()
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


def once(call: Callable[[], object]) -> float:
    """The seconds of one call."""
    start = clock()
    call()
    return clock() - start


def seconds(call: Timed, budget: float = 1.0, long: float = 20.0) -> float:
    """The median time of the calls that fit in the budget, after one to warm up unless that one was long."""
    if isinstance(call, Measured):
        return call.measure()
    if not callable(call):
        return call
    if (first := once(call)) > long:
        return first
    times = []
    while sum(times) < budget and len(times) < 200:
        times.append(once(call))
    return statistics.median(times)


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


def ratio(theirs: float, ours: float) -> str:
    """How many times as quick we are."""
    return f"{float(f'{theirs / ours:.3g}'):g}×"


def line(*cells: str) -> str:
    """One line of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def row(case: Case) -> str:
    """Time a case beside its peer, and give its line of the table."""
    ours = seconds(case.ours)
    if case.theirs is None:
        return line(case.work, duration(ours), case.peer, "", "", case.note)
    theirs = seconds(case.theirs)
    return line(case.work, duration(ours), case.peer, duration(theirs), ratio(theirs, ours), case.note)
