"""The rows of a table as plain values, with the types of their columns and their labels."""

from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.fields import Fields, Since
from tightfit.errors import InputError
from tightfit.results.storage.values import encoded
from tightfit.tables.censoring import CENSORED
from tightfit.tables.source import Table


def label_to_plain(label: Any) -> Any:
    """A label that only names something. One of a type that cannot be stored becomes its text."""
    try:
        encoded(label)
    except InputError:
        return str(label)
    return label


def label_from_plain(plain: Any) -> Any:
    """A label again: a list was a tuple."""
    return tuple(map(label_from_plain, plain)) if isinstance(plain, list) else plain


def _column_to_plain(column: pd.Series | pd.Index, *, names_rows: bool = False) -> dict[str, Any]:
    """Numbers and times are an array. Labels are their distinct values, and each row's position among those."""
    name = {"name": label_to_plain(column.name)}
    dtype = column.dtype
    if isinstance(dtype, pd.DatetimeTZDtype):
        return name | {"values": column.array.tz_convert(None).to_numpy(), "zone": str(dtype.tz)}
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return name | {"values": column.to_numpy()}
    if isinstance(dtype, pd.CategoricalDtype):
        codes = column.array.codes
        labels = dtype.categories.tolist()
        name["ordered"] = bool(dtype.ordered)
    else:
        codes, distinct = pd.factorize(column)
        labels = distinct.tolist()
    if names_rows:
        labels = [label_to_plain(label) for label in labels]
    return name | {"labels": labels, "codes": codes.astype(np.min_scalar_type(-1 - len(labels)))}


def _column_from_plain(fields: Fields) -> pd.Series:
    name = label_from_plain(fields["name"])
    if "values" in fields:
        values = fields["values"]
        if not isinstance(values, np.ndarray) or values.ndim != 1:
            raise fields.wrong("values", "an array with one entry for each row")
        column = pd.Series(values, name=name)
        return _in_zone(column, fields.text("zone")) if "zone" in fields else column
    labels = pd.Index([label_from_plain(label) for label in fields.items_of("labels")], tupleize_cols=False)
    column = pd.Series(pd.Categorical.from_codes(fields["codes"], labels, bool(fields.get("ordered"))), name=name)
    return column if "ordered" in fields else column.astype(object).infer_objects()


def _in_zone(utc: pd.Series, zone: str) -> pd.Series:
    """The same instants in a zone; in UTC, if this machine does not know that zone."""
    instants = utc.dt.tz_localize("UTC")
    if zone.startswith("dateutil/"):  # pandas would take the rest for the path of a file
        return instants
    try:
        return instants.dt.tz_convert(zone)
    except (LookupError, ValueError, OSError):
        return instants


def index_to_plain(index: pd.Index) -> dict[str, Any]:
    """The labels of some rows. A run of whole numbers, such as the lines of a file, is stored as its first."""
    if index.nlevels == 1 and index.dtype.kind == "i" and len(index):
        first = int(index[0])
        if index.equals(pd.RangeIndex(first, first + len(index))):
            return {"name": label_to_plain(index.name), "first": first}
    return {"levels": [_column_to_plain(index.get_level_values(k), names_rows=True) for k in range(index.nlevels)]}


def index_from_plain(fields: Fields, count: int) -> pd.Index:
    """The labels of `count` rows."""
    if "first" in fields:
        return pd.RangeIndex(fields["first"], fields["first"] + count, name=label_from_plain(fields["name"]))
    levels = [_column_from_plain(level) for level in fields.parts("levels")]
    index = pd.Index(levels[0]) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    if len(index) != count:
        raise fields.wrong("levels", f"labels for {count} rows")
    return index


def table_to_plain(table: Table) -> dict[str, Any]:
    """The columns, the rows' labels, the last printed digits, and the notes on how the table was read."""
    frame = table.frame
    return {
        "columns": [_column_to_plain(frame[name]) for name in frame],
        "rows": index_to_plain(frame.index),
        "steps": {name: steps if np.ptp(steps) else steps[0] for name, steps in table.steps.items()},
        "notes": table.notes,
        **({"censored": Since(2, True)} if CENSORED in frame else {}),
        **({"units": Since(2, table.units)} if table.units else {}),
    }


def table_from_plain(fields: Fields, count: int | None = None) -> Table:
    """The table again. One with no columns needs its `count` of rows."""
    columns = [_column_from_plain(column) for column in fields.parts("columns")]
    count = len(columns[0]) if count is None else count
    if any(len(column) != count for column in columns):
        raise fields.wrong("columns", "equally long")
    frame = pd.DataFrame(
        {column.name: column.array for column in columns}, index_from_plain(fields.part("rows"), count)
    )
    stored = fields.part("steps")
    steps = {
        name: stored.array(name, None) if np.ndim(stored[name]) else np.full(count, stored.number(name))
        for name in stored
    }
    units = {name: fields.part("units").text(name) for name in fields.get("units", ())}
    return Table(frame, steps, fields.texts("notes"), units=units)
