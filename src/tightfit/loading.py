"""`tf.load`."""

import os
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tightfit._utils.fields import Fields
from tightfit.errors import InputError
from tightfit.results.storage.file import read_saved

if TYPE_CHECKING:
    from tightfit.filtering.api import Filter
    from tightfit.identification.result import SystemFit
    from tightfit.nonlinear.result import CurveFit
    from tightfit.results.fit import Fit
    from tightfit.results.outputs.fit import OutputsFit
    from tightfit.results.production.fits import Fits
    from tightfit.results.quantities.quantity import Quantity
    from tightfit.results.table_fit import TableFit

    #: All that a file can hold. The subclasses of `Fit` are named so that an editor offers their methods too.
    Saved = TableFit | CurveFit | OutputsFit | SystemFit | Fit | Fits[TableFit] | Filter | Quantity

Expected = TypeVar("Expected")

#: For each kind of saved result, the module and the function that restore it from its `Fields`. A file only ever
#: chooses among these, and only the module that it needs is imported.
RESTORERS = {
    "formula": ("regression.formula", "FormulaFit.from_plain"),
    "matrix": ("regression.matrix", "restored"),
    "units": ("regression.formula", "restored_run"),
    "curve_units": ("nonlinear.result", "restored_run"),
    "filter": ("filtering.api", "Filter.from_plain"),
    "curve": ("nonlinear.result", "CurveFit.from_plain"),
    "formulas": ("regression.outputs", "restored"),
    "curves": ("nonlinear.outputs", "restored"),
    "quantity": ("loading", "_quantity"),
    "system": ("identification.result", "SystemFit.from_plain"),
}


@overload
def load(path: str | os.PathLike[str], expected: None = None) -> "Saved": ...
@overload
def load(path: str | os.PathLike[str], expected: type[Expected]) -> Expected: ...
def load(path: str | os.PathLike[str], expected: type[Expected] | None = None) -> "Saved | Expected":
    """Read a result that was saved. It answers every question as before, without its data file.

    Nothing in the file is run as code.

    Args:
        path: a file that `save`, or the option `--save`, wrote.
        expected: the class that the result must have, such as `TableFit`. Editors and type checkers then know it too.

    Returns:
        The `Fit`, `Fits`, `Filter` or `Quantity`.

    Raises:
        InputError: the file is damaged, was written in a newer format, or does not hold what was expected.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.1, 4.9, 7.0]}, noise=tf.Bounded(bound=0.2))
        >>> fit.save("probe.json")
        >>> tf.load("probe.json", tf.TableFit).table().equals(fit.table())
        True
    """
    if expected is not None and not isinstance(expected, type):
        raise InputError(f"expected must be a class such as tf.TableFit, not {expected!r}.")
    result = _restored(path)
    if expected is not None and not isinstance(result, expected):
        raise InputError(f"{os.fspath(path)!r} holds a {type(result).__name__}, which is not a {expected.__name__}.")
    return result


def _quantity(content: Fields) -> "Quantity":
    """A quantity holds fits, which only this layer can restore."""
    from tightfit.results.quantities.quantity import Quantity
    from tightfit.results.quantities.saving import equation_from_plain

    name = None if content["name"] is None else content.text("name")
    return Quantity.of(equation_from_plain(content, _of_kind), name)


def _of_kind(kind: str, content: Fields) -> Any:
    module, function = RESTORERS[kind]
    return attrgetter(function)(import_module(f"tightfit.{module}"))(content)


def _restored(path: str | os.PathLike[str]) -> "Saved":
    with read_saved(path) as (kind, content):
        if kind in RESTORERS:
            return _of_kind(kind, content)
    raise InputError(f"{os.fspath(path)!r} holds a result of the kind {kind!r}, which this release does not know.")
