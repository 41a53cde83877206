"""Running many small jobs on all cores. They are mostly Python, so they need processes and not threads."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pickle import PicklingError
from typing import Generic, TypeVar

from tightfit._utils import progress
from tightfit._utils.threads import alone, slices, take_next, thread_count

T = TypeVar("T")
R = TypeVar("R")

#: A worker takes this long to start, so each needs at least as much work to be worth starting.
_START_SECONDS = 1.5
#: Work is handed out in batches of this length: long beside the cost of sending one, and short beside the whole.
_BATCH_SECONDS = 0.1


def in_processes(job: Callable[[T], R], items: Sequence[T], description: str, *, seconds: float) -> list[R]:
    """`[job(item) for item in items]`, which is expected to take `seconds` on one core.

    This process works too, and takes over from any worker that dies, or that a job cannot be sent to.
    """
    batch_size = 1 + int(_BATCH_SECONDS * len(items) / max(seconds, _BATCH_SECONDS))
    may_have_children = not multiprocessing.current_process().daemon
    workers = min(thread_count() - 1, int(seconds / _START_SECONDS)) if may_have_children else 0
    with progress.task(description, len(items)) as advance:
        batches = _Batches[T, R](items, batch_size, advance)
        if workers:
            _with_workers(job, batches, workers)
            batches.pending.extend(batches.lost)
        batches.work(lambda batch: _run_batch(job, batch))
    return batches.results()


def _run_batch(job: Callable[[T], R], batch: Sequence[T]) -> list[R]:
    with alone():
        return [job(item) for item in batch]


class _Batches(Generic[T, R]):
    """A queue of batches, which several threads work through."""

    def __init__(self, items: Sequence[T], size: int, advance: Callable[[float], None]) -> None:
        self.pending = deque(slices(len(items), size))
        self.lost: list[slice] = []
        self._items = items
        self._advance = advance
        self._results: dict[int, list[R]] = {}

    def work(self, run: Callable[[Sequence[T]], list[R]]) -> None:
        """Run batches until none is left, or until the process behind `run` fails."""
        while (batch := take_next(self.pending)) is not None:
            try:
                self._results[batch.start] = run(self._items[batch])
            except (BrokenExecutor, PicklingError):
                self.lost.append(batch)
                return
            self._advance(batch.stop - batch.start)

    def results(self) -> list[R]:
        """In the order of the items."""
        return [result for start in sorted(self._results) for result in self._results[start]]


def _with_workers(job: Callable[[T], R], batches: _Batches[T, R], workers: int) -> None:
    """Each worker is fed by a thread of its own, so that this thread is free to work."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers)

    def in_worker(batch: Sequence[T]) -> list[R]:
        return pool.submit(_run_batch, job, batch).result()

    with ThreadPoolExecutor(workers) as threads:
        try:
            feeders = [threads.submit(batches.work, in_worker) for _ in range(workers)]
            batches.work(lambda batch: _run_batch(job, batch))
            for feeder in feeders:
                feeder.result()
        finally:
            batches.pending.clear()
            pool.shutdown(kill_workers=True)
