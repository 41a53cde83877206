"""The cache of compiled kernels.

numba keys a compiled function on its own file alone, although the callees from other files are compiled into it. An
upgrade that mended one of those would never reach users. This cache is keyed on the sources of all the kernels.

numba also ignores a folder that it cannot write to. This cache reads what `tightfit compile` left in the installation.
"""

import functools
import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys

from tightfit._utils import arrays


@functools.cache
def source_digest() -> str:
    """A digest of every kernel's source, and of the constants of rounding that are compiled into them."""
    digest = hashlib.sha256()
    for source in [*sorted(Path(__file__).parent.rglob("*.py")), Path(arrays.__file__)]:
        digest.update(source.read_bytes())
    return digest.hexdigest()


class _CheckedFiles(caching.IndexDataCacheFile):
    """Files that end in a checksum. Damage within the machine code leaves a valid pickle, and would be run.

    Each also holds its key and numba's version. numba writes its index first, so after a crash the index can point
    to a whole file that was compiled for other arguments.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._version, key, data))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        if stored is None:
            return None
        version, stored_key, data = stored
        return data if (version, stored_key) == (self._version, key) else None

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(str(self._source_stamp).encode() + content).digest()

    def _dump(self, value: Any) -> bytes:
        content = super()._dump(value)
        return content + self._checksum(content)

    def _load_data(self, name: str) -> Any:
        stored = Path(self._data_path(name)).read_bytes()
        content = stored[: -hashlib.sha256().digest_size]
        if stored != content + self._checksum(content):
            raise OSError(f"{name} is damaged")
        return pickle.loads(content)


class _Installation(caching.InTreeCacheLocator):
    """The package's own folder, whether or not it can be written to."""

    def ensure_cache_path(self) -> None:
        pass


class _Locators(caching.CompileResultCacheImpl):
    """numba's choice of a folder, and where none can be written to, the installation."""

    _locator_classes = (
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        caching.UserWideCacheLocator,
        _Installation,
    )


class KernelCache(caching.FunctionCache):
    """numba's cache, renewed when any kernel changes and when it is damaged."""

    _impl_class = _Locators

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, source_digest())
        installation = _Installation(function, function.__code__.co_filename).get_cache_path()
        self._installed = None
        if not os.access(installation, os.W_OK):
            self._installed = _CheckedFiles(installation, self._impl.filename_base, source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it must be compiled."""
        # numba would first load all that it needs for compiling, which takes 0.1 s. To run code, its runtime is enough.
        rtsys.initialize(context)
        try:
            key = self._index_key(signature, context.codegen())
            stored = self._cache_file.load(key)
            if stored is None and self._installed is not None:
                stored = self._installed.load(key)
            return None if stored is None else self._impl.rebuild(context, stored)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep a compiled kernel. If the disk is full or read-only, the next run compiles it again."""
        with suppress(Exception):
            super().save_overload(signature, compiled)


def writable_folder() -> str | None:
    """Where newly compiled kernels are kept, or None if they cannot be."""
    locator = _Locators(attach_cache).locator  # numba chooses by the folder of a function's source
    return None if isinstance(locator, _Installation) else locator.get_cache_path()


def attach_cache(kernel: Any) -> None:
    """Give a kernel its cache, unless its source is not in a file."""
    with suppress(RuntimeError):
        kernel._cache = KernelCache(kernel.py_func)
