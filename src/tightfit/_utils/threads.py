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
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.callers = 0
        self.before: list[int] = []
        self.local = threading.local()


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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(job: Callable[[T], R], items: Sequence[T], *, seconds: float) -> list[R]:
    """`[job(item) for item in items]`, on threads if the whole is expected to take long enough.

    Keep each job short: Ctrl-C waits for those that have started.
    """
    if seconds < WORTH_SHARING or len(items) < 2 or getattr(_shared.local, "in_pool", False):
        return [job(item) for item in items]
    count = thread_count()
    if count == 1:
        return [job(item) for item in items]
    with _shared.lock:
        if count not in _shared.pools:
            _shared.pools[count] = ThreadPoolExecutor(count - 1, "tightfit")
    pending, results = deque(range(len(items))), dict[int, R]()

    def work() -> None:
        with alone():
            try:
                while (k := take_next(pending)) is not None:
                    results[k] = job(items[k])
            finally:
                pending.clear()

    helpers = [_shared.pools[count].submit(work) for _ in range(min(count, len(items)) - 1)]
    work()  # this thread is awake already, and never waits for a helper that has not started
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[k] for k in range(len(items))]


def take_next(pending: deque[T]) -> T | None:
    """The first item of a queue that several threads share, or None once it is empty."""
    try:
        return pending.popleft()
    except IndexError:
        return None


@contextmanager
def alone() -> Iterator[None]:
    """Keep the work within to this thread, as the other cores are taken."""
    before, _shared.local.in_pool = getattr(_shared.local, "in_pool", False), True
    try:
        yield
    finally:
        _shared.local.in_pool = before


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(counts: list[int]) -> None:
    """threadpoolctl lets only the thread that last set OpenBLAS set it again, unless that thread lets go."""
    for library, count in zip(_blas(), counts, strict=False):
        library.set_num_threads(count)
        getattr(library, "clear_controlling_thread", lambda: None)()


def one_blas_thread(function: Callable[P, R]) -> Callable[P, R]:
    """Hold BLAS to one thread during a call.

    Its threads would compete with ours, and would let the last bits depend on their number.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with _shared.lock:
            if _shared.callers == 0:
                _shared.before = [library.get_num_threads() for library in _blas()]
                _set_blas([1] * len(_shared.before))
            _shared.callers += 1
        try:
            return function(*args, **kwargs)
        finally:
            with _shared.lock:
                _shared.callers = max(_shared.callers - 1, 0)
                if _shared.callers == 0:
                    _set_blas(_shared.before)

    return wrapper
