"""`tf.load`."""

import os
from importlib import import_module
from operator import attrgetter
from typing import Any

from tightfit.errors import InputError
from tightfit.results.storage.file import read_saved

#: For each kind of saved result, the module and the function that restore it from its `Fields`. A file only ever
#: chooses among these, and only the module that it needs is imported.
RESTORERS = {
    "formula": ("regression.result", "FormulaFit.from_plain"),
    "matrix": ("regression.matrix", "restored"),
    "units": ("regression.result", "restored_run"),
    "curve_units": ("nonlinear.result", "restored_run"),
    "filter": ("filtering.api", "Filter.from_plain"),
    "curve": ("nonlinear.result", "CurveFit.from_plain"),
    "system": ("identification.result", "SystemFit.from_plain"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that was saved. It answers every question as before, without its data file.

    Nothing in the file is run as code.

    Args:
        path: a file that `save`, or the option `--save`, wrote.

    Returns:
        The `Fit`, `Fits` or `Filter`.

    Raises:
        InputError: the file is damaged, or was written in a newer format.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.1, 4.9, 7.0]}, noise=tf.Bounded(bound=0.2))
        >>> fit.save("probe.json")
        >>> tf.load("probe.json").table().equals(fit.table())
        True
    """
    with read_saved(path) as (kind, content):
        if kind in RESTORERS:
            module, function = RESTORERS[kind]
            return attrgetter(function)(import_module(f"tightfit.{module}"))(content)
    raise InputError(f"{os.fspath(path)!r} holds a result of the kind {kind!r}, which this release does not know.")
