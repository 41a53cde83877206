"""Columns out of the containers that users keep them in: lists, pint's quantities, and xarray's arrays and datasets."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER
from tightfit._utils.checks import listed
from tightfit._utils.quantities import magnitudes, unit_of
from tightfit.errors import InputError


def framed(
    columns: Mapping[str, Any], units: Mapping[str, str], index: pd.Index | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A frame of plain values, and the units of those that had any. Quantities are converted to the given `units`."""
    found = {name: units.get(name, own) for name, column in columns.items() if (own := unit_of(column))}
    plain = {name: _plain(magnitudes(column, repr(name), found.get(name))) for name, column in columns.items()}
    if index is None and not any(map(np.ndim, plain.values())):  # single values make one row
        index = pd.RangeIndex(1)
    frame = pd.DataFrame(plain, index, copy=False)
    if all(getattr(column, "dtype", None) is np.dtype(float) for column in plain.values()):  # nothing to mend
        return frame, found
    frame = in_native_order(frame)
    for name, column in frame.items():
        if column.dtype == object and not {list, np.ndarray}.isdisjoint(map(type, column.to_numpy())):
            raise InputError(f"{name!r} holds lists, but a column needs one value in each row.")
    return frame, found


def _plain(column: Any) -> Any:
    if _is_long_integers(column):
        return np.array(column, object)
    return column.to_numpy() if hasattr(type(column), "coords") else column


def _is_long_integers(column: Any) -> bool:
    """Whether a list has None among integers that pandas would then round to doubles."""
    if not isinstance(column, list | tuple) or pd.api.types.infer_dtype(column) != "integer" or None not in column:
        return False
    return any(cell is not None and abs(cell) > LARGEST_EXACT_INTEGER for cell in column)


def in_native_order(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas cannot pick rows of big-endian numbers, which FITS, netCDF and many instruments store."""
    native = {
        name: dtype.newbyteorder("=")
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, np.dtype) and not dtype.isnative
    }
    return frame.astype(native) if native else frame


def variable_names(dataset: Any) -> list[Any]:
    """A dataset's dimensions, and then its other coordinates and variables."""
    return list(dict.fromkeys([*dataset.sizes, *dataset.variables]))


def flattened(dataset: Any, used: Mapping[str, Any], readings: Collection[str]) -> dict[str, Any]:
    """A column for each variable that is `used` under some name, with a row for each point of their dimensions.

    An input is repeated along the dimensions that it lacks. A reading is not, since each row counts as evidence.
    """
    variables = {name: dataset[key].variable for name, key in used.items()}
    spanned = {dimension for variable in variables.values() for dimension in variable.dims}
    sizes = {dimension: size for dimension, size in dataset.sizes.items() if dimension in spanned}
    measured = {dimension for name in readings for dimension in variables[name].dims}
    repeating = [dimension for dimension, size in sizes.items() if size > 1 and dimension not in measured]
    if readings and repeating:
        others = [repr(name) for name, variable in variables.items() if repeating[0] in variable.dims]
        raise InputError(
            f"The dimension {repeating[0]!r} belongs to {listed(others)} and not to the readings, so each reading "
            f"would count {sizes[repeating[0]]} times. Choose one entry of it, with the dataset's sel or isel."
        )
    return {name: _flat(variable, sizes) for name, variable in variables.items()}


def _flat(variable: Any, sizes: dict[Any, int]) -> Any:
    """A column keeps its own kind of array, which may have a unit, a time zone or categories."""
    variable = variable.compute()
    if variable.ndim == len(sizes) == 1:
        return variable.data
    return np.ravel(variable.set_dims(sizes).data)
