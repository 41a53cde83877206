"""`tf.load`."""

import os
from importlib import import_module
from typing import Any

from tightfit.errors import InputError
from tightfit.results.storage.file import read_saved

#: For each kind of saved result, the module and the function that restore it from its `Fields`. A file only ever
#: chooses among these, and only the module that it needs is imported.
RESTORERS: dict[str, tuple[str, str]] = {}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that was saved. It answers every question as before, without its data file.

    Nothing in the file is run as code.

    Args:
        path: a file that `save`, or the option `--save`, wrote.

    Returns:
        The `Fit`, `Fits` or `Filter`.

    Raises:
        InputError: the file is damaged, or was written in a newer format.
    """
    with read_saved(path) as (kind, content):
        if kind in RESTORERS:
            module, function = RESTORERS[kind]
            return getattr(import_module(f"tightfit.{module}"), function)(content)
    raise InputError(f"{os.fspath(path)!r} holds a result of the kind {kind!r}, which this release does not know.")
