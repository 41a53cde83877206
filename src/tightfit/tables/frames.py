"""Tables in memory: frames of pandas, Polars and Arrow, xarray's datasets, dicts and arrays."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER
from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.tables.cells import Block, Wanted
from tightfit.tables.names import matches, named_by_position, positions


def wanted_positions(header: Sequence[Any], wanted: Wanted) -> dict[str, int]:
    """The column of each wanted name, by the header or by the option `columns`."""
    if wanted.options.columns is None:
        return positions(wanted.names, [str(name) for name in header])
    return positions(wanted.names, named_by_position(wanted.options.columns, len(header)))


def from_arrow(table: Any) -> pd.DataFrame:
    """An Arrow table as a frame. Integers stay integers even if some are missing."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return table.to_pandas(date_as_object=False, ignore_metadata=True, types_mapper=nullable.get)


def frame_block(data: Any, wanted: Wanted) -> Block:
    """A table in memory as one block."""
    if is_dask(data):
        raise InputError("This needs every row in memory at once. Compute the Dask frame, or a sample of it, first.")
    if isinstance(data, io.IOBase):
        raise InputError("data must be a frame, a dict of columns or a path, not an open file. Pass the file's name.")
    try:
        return _block(data, wanted)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"data must be a frame, a dict of equally long columns or a path ({error}).") from None


def _block(data: Any, wanted: Wanted) -> Block:
    if hasattr(data, "data_vars"):  # an xarray Dataset
        data = data.to_dataframe().reset_index()
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series):
        data = from_arrow(pa.table(data))
    if hasattr(data, "keys") and not isinstance(data, pd.DataFrame):
        cells = _in_native_order(_from_mapping(data, wanted))
        return Block(cells, own=cells)
    frame = _in_native_order(data if isinstance(data, pd.DataFrame) else pd.DataFrame(data))
    named = _with_wanted_index(frame, wanted)
    found = wanted_positions(named.columns, wanted)
    return Block(named.iloc[:, list(found.values())].set_axis(list(found), axis=1), own=frame)


def _with_wanted_index(frame: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    """The frame with a column for each level of its index that is wanted by name, as the times of a log often are."""
    levels = [name for name in wanted.names if name in frame.index.names]
    header = [str(name) for name in frame.columns] if levels else []
    missing = {name: frame.index.get_level_values(name) for name in levels if not matches(name, header)}
    return frame.assign(**missing) if missing else frame


def _in_native_order(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas cannot pick rows of big-endian numbers, which FITS, netCDF and many instruments store."""
    native = {
        name: dtype.newbyteorder("=")
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, np.dtype) and not dtype.isnative
    }
    return frame.astype(native) if native else frame


def _from_mapping(data: Mapping[Any, Any], wanted: Wanted) -> pd.DataFrame:
    """Only the wanted entries need be columns. Single values make one row."""
    keys = list(data.keys())
    columns = {name: _plain(data[keys[position]]) for name, position in wanted_positions(keys, wanted).items()}
    return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])


def _is_long_integers(column: Any) -> bool:
    """Whether a list has None among integers that pandas would then round to doubles."""
    if not isinstance(column, list | tuple) or pd.api.types.infer_dtype(column) != "integer" or None not in column:
        return False
    return any(cell is not None and abs(cell) > LARGEST_EXACT_INTEGER for cell in column)


def _plain(column: Any) -> Any:
    """The array within one of pint's quantities or of xarray's arrays."""
    if _is_long_integers(column):
        return np.array(column, object)
    if hasattr(column, "magnitude"):
        return column.magnitude
    return column.to_numpy() if hasattr(column, "coords") else column
