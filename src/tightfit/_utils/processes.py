"""Running many small jobs on all cores. They are mostly Python, so they need processes and not threads."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

from tightfit._utils import progress
from tightfit._utils.threads import alone, slices, take_next, thread_count

T = TypeVar("T")
R = TypeVar("R")

_START = 1.5  # seconds that a worker takes to start


def _each(job: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with alone():
        return [job(item) for item in items]


def in_processes(job: Callable[[T], R], items: Sequence[T], description: str, *, seconds: float) -> list[R]:
    """`[job(item) for item in items]`. This process works too, and takes over from any worker that dies."""
    pending, results = deque(slices(len(items), 1 + int(0.1 * len(items) / (seconds + 1e-9)))), dict[int, list[R]]()
    helpers = 0 if multiprocessing.current_process().daemon else min(thread_count() - 1, int(seconds / _START))
    lost = list[slice]()

    def work(run: Callable[..., list[R]]) -> None:
        while (part := take_next(pending)) is not None:
            try:
                results[part.start] = run(job, items[part])
            except BrokenExecutor:
                lost.append(part)
                break
            advance(part.stop - part.start)

    with progress.task(description, len(items)) as advance:
        if helpers:
            _shared(work, helpers, pending)
            pending.extend(lost)
        work(_each)
    return [result for start in sorted(results) for result in results[start]]


def _shared(work: Callable[[Any], None], helpers: int, pending: deque[slice]) -> None:
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(helpers)
    with ThreadPoolExecutor(helpers) as feeders:
        try:
            fed = [feeders.submit(work, lambda *call: pool.submit(_each, *call).result()) for _ in range(helpers)]
            work(_each)
            for feeder in fed:
                feeder.result()
        finally:
            pending.clear()
            pool.shutdown(kill_workers=True)
