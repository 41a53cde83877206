"""Tables in memory: frames of pandas, Polars and Arrow, xarray's datasets, dicts and arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.tables.cells import Block, Wanted
from tightfit.tables.names import named_by_position, positions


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
        cells = _from_mapping(data, wanted)
        return Block(cells, own=cells)
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    found = wanted_positions(frame.columns, wanted)
    return Block(frame.iloc[:, list(found.values())].set_axis(list(found), axis=1), own=frame)


def _from_mapping(data: Mapping[Any, Any], wanted: Wanted) -> pd.DataFrame:
    """Only the wanted entries need be columns. Single values make one row."""
    keys = list(data.keys())
    columns = {name: _plain(data[keys[position]]) for name, position in wanted_positions(keys, wanted).items()}
    return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])


def _plain(column: Any) -> Any:
    """The array within one of pint's quantities or of xarray's arrays."""
    if hasattr(column, "magnitude"):
        return column.magnitude
    return column.to_numpy() if hasattr(column, "coords") else column
