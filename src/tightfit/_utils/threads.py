"""Running work on all cores, with results that do not depend on how many there are."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from tightfit.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

WORTH_SHARING = 3e-4  # seconds of work under which handing it to threads costs more than it saves


class _Shared:
    """The process's thread pools and its hold on BLAS. A forked child starts afresh."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        #: By the number of threads, the caller's included.
        self.pools: dict[int, ThreadPoolExecutor] = {}
        #: How many calls are holding BLAS to one thread, and how many threads each library had before them.
        self.blas_holders = 0
        self.blas_threads_before: list[int] = []
        self.local = threading.local()

    @property
    def is_alone(self) -> bool:
        """Whether this thread must keep its work to itself."""
        return getattr(self.local, "is_alone", False)

    def pool(self, threads: int) -> ThreadPoolExecutor:
        """The helpers that make up so many threads with the caller."""
        with self.lock:
            if threads not in self.pools:
                self.pools[threads] = ThreadPoolExecutor(threads - 1, "tightfit")
            return self.pools[threads]


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


def thread_count() -> int:
    """`TIGHTFIT_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that this process may use."""
    for name in ("TIGHTFIT_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "").split(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            return int(value)
        if value and name == "TIGHTFIT_THREADS":
            raise InputError(f"TIGHTFIT_THREADS must be a positive whole number, not {value!r}.")
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(job: Callable[[T], R], items: Sequence[T], *, seconds: float) -> list[R]:
    """`[job(item) for item in items]`, on threads if the whole is expected to take long enough.

    Keep each job short: Ctrl-C waits for those that have started.
    """
    is_worth_sharing = seconds >= WORTH_SHARING and len(items) > 1 and not _shared.is_alone
    threads = thread_count() if is_worth_sharing else 1
    if threads == 1:
        return [job(item) for item in items]
    pending = deque(range(len(items)))
    results: dict[int, R] = {}

    def work() -> None:
        with alone():
            try:
                while (position := take_next(pending)) is not None:
                    results[position] = job(items[position])
            finally:
                pending.clear()  # after an error, the other threads start nothing more

    pool = _shared.pool(threads)
    helpers = [pool.submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()  # this thread is awake already, and never waits for a helper that has not started
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(items))]


def take_next(pending: deque[T]) -> T | None:
    """The first item of a queue that several threads share, or None once it is empty."""
    try:
        return pending.popleft()
    except IndexError:
        return None


@contextmanager
def alone() -> Iterator[None]:
    """Keep the work within to this thread, as the other cores are taken."""
    before = _shared.is_alone
    _shared.local.is_alone = True
    try:
        yield
    finally:
        _shared.local.is_alone = before


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@functools.cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(counts: list[int]) -> None:
    """threadpoolctl lets only the thread that last set OpenBLAS set it again, unless that thread lets go."""
    for library, count in zip(_blas_libraries(), counts, strict=False):
        library.set_num_threads(count)
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


def one_blas_thread(function: Callable[P, R]) -> Callable[P, R]:
    """Hold BLAS to one thread during a call.

    Its threads would compete with ours, and would let the last bits depend on their number.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with _shared.lock:
            if _shared.blas_holders == 0:
                _shared.blas_threads_before = [library.get_num_threads() for library in _blas_libraries()]
                _set_blas([1] * len(_shared.blas_threads_before))
            _shared.blas_holders += 1
        try:
            return function(*args, **kwargs)
        finally:
            with _shared.lock:
                _shared.blas_holders = max(_shared.blas_holders - 1, 0)
                if _shared.blas_holders == 0:
                    _set_blas(_shared.blas_threads_before)

    return wrapper
