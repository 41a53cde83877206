"""Tables in memory: frames of pandas, Polars and Arrow, xarray's datasets, dicts and arrays."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from tightfit._utils.checks import is_dask
from tightfit._utils.containers import flattened, framed, in_native_order, variable_names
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
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series):
        data = from_arrow(pa.table(data))
    own = None
    if hasattr(data, "data_vars"):  # an xarray Dataset
        columns = flattened(data, _wanted_keys(variable_names(data), wanted), wanted.readings)
    elif hasattr(data, "keys") and not isinstance(data, pd.DataFrame):  # only the wanted entries need be columns
        columns = {name: data[key] for name, key in _wanted_keys(list(data.keys()), wanted).items()}
    else:
        own = in_native_order(data if isinstance(data, pd.DataFrame) else pd.DataFrame(data))
        named = _with_wanted_index(own, wanted)
        columns = {name: named.iloc[:, place] for name, place in wanted_positions(named.columns, wanted).items()}
    cells, units = framed(columns, wanted.units, None if own is None else own.index)
    return Block(cells, own=cells if own is None else own, units=units)


def _wanted_keys(keys: list[Any], wanted: Wanted) -> dict[str, Any]:
    return {name: keys[position] for name, position in wanted_positions(keys, wanted).items()}


def _with_wanted_index(frame: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    """The frame with a column for each level of its index that is wanted by name, as the times of a log often are."""
    levels = [name for name in wanted.names if name in frame.index.names]
    header = [str(name) for name in frame.columns] if levels else []
    missing = {name: frame.index.get_level_values(name) for name in levels if not matches(name, header)}
    return frame.assign(**missing) if missing else frame
