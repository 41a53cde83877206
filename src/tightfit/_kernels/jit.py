"""How kernels are compiled: once, into a cache, and free of the interpreter's lock."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from tightfit._kernels.cache import attach_cache

F = TypeVar("F", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        kernel = numba.njit(nogil=True, error_model="numpy", **options)(function)
        attach_cache(kernel)
        return cast(F, kernel)

    return decorate


# Every operation is rounded as IEEE 754 says. Whatever a guarantee rests on is compiled so.
exact = _compiler(fastmath=False)
# Sums may be reordered and fused. NaN and infinity keep their meaning.
fast = _compiler(fastmath={"reassoc", "contract", "nsz"})
# Parts of the exact kernels, which Python never calls.
exact_helper = _compiler(fastmath=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
# Small helpers of the fast kernels, which Python never calls.
helper = _compiler(
    fastmath={"reassoc", "contract", "nsz"}, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class _Notice(event.Listener):
    """Says once why the first run is slow. Loading from the cache is no compilation, and says nothing."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("tightfit."):
            self.said = True
            print("tightfit: compiling kernels on first use; later runs reuse them.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())
