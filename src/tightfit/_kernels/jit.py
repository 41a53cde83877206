"""How kernels are compiled: once, into a cache, and free of the interpreter's lock."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler, event

from tightfit._kernels.cache import attach_cache
from tightfit.errors import TightfitError

if numba.config.DISABLE_JIT:
    raise TightfitError(
        "NUMBA_DISABLE_JIT is set, and tightfit cannot run without compiling: some of its inner loops are vector "
        "instructions that have no form in Python. Unset it, or set it to 0."
    )

F = TypeVar("F", bound=Callable[..., Any])

_FAST_MATH = {"reassoc", "contract", "nsz"}


class _HelperLibrary(codegen.JITCodeLibrary):
    """Code that is optimised only once it is part of a kernel.

    numba would optimise a helper alone, and again within each caller on the way up, which nearly doubles the
    time to compile. If numba renames this step, helpers are only slower to compile.
    """

    def _optimize_final_module(self) -> None:
        pass


class _HelperCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _kernel(**options: Any) -> Callable[[F], F]:
    """A decorator for functions that Python calls."""

    def decorate(function: F) -> F:
        kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        attach_cache(kernel)
        return cast(F, kernel)

    return decorate


def _helper(**options: Any) -> Callable[[F], F]:
    """A decorator for functions that only kernels call. They are cached as part of those."""
    return numba.njit(
        error_model="numpy", pipeline_class=_HelperCompiler, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )


# Every operation is rounded as IEEE 754 says. Whatever a guarantee rests on is compiled so.
exact = _kernel(fastmath=False)
exact_helper = _helper(fastmath=False)
exact_in_place_helper = _helper(fastmath=False, _nrt=False)
# Sums may be reordered and fused. NaN and infinity keep their meaning.
fast = _kernel(fastmath=_FAST_MATH)
helper = _helper(fastmath=_FAST_MATH, forceinline=True)
# The same, for code that makes no arrays. Without reference counts it compiles and runs faster.
in_place = _kernel(fastmath=_FAST_MATH, _nrt=False)
in_place_helper = _helper(fastmath=_FAST_MATH, forceinline=True, _nrt=False)


class _Notice(event.Listener):
    """Says once why the first run is slow. Loading from the cache is no compilation, and says nothing."""

    said = False

    def on_start(self, happening: Any) -> None:
        module = happening.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("tightfit."):
            self.said = True
            print("tightfit: compiling kernels on first use; later runs reuse them.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())
