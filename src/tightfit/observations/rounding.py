"""Allowing for the last place of numbers that were given in less than double precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, is_narrow_float, storage_error
from tightfit.solvers.recession import null_space

#: Covers the rounding of the bound's own arithmetic many times over, and costs nothing that shows.
SAFETY = 1.001
#: The bound is given up if the rounding of X feeds back on the parameters by more than this. At 1, X may be singular.
MAX_FEEDBACK = 0.9
#: Where the last place is this fine, rounding makes a whole number of only one value in a thousand.
WHOLE_BY_CHANCE = 2.0**-11
#: A row is weighted as if its limits were at least this share of the widest. Any weights give a valid enclosure.
_LEAST_REACH_SHARE = 1e-8
#: Stands in for a size of 0, so that nothing is divided by it.
_LEAST_SIZE = 1e-150


def last_place(values: Any) -> Floats | None:
    """How far each number may be from the value that it was rounded from, going by its type.

    None for doubles and integers. An integer beyond 2⁵³ loses less in becoming a double than every guarantee allows
    for. The columns of a DataFrame may differ in type.
    """
    types = float_types(values)
    if not any(map(is_narrow_float, types)):
        return None
    if len(set(types)) == 1:
        return storage_error(in_types(values, types))
    columns = zip(np.asarray(values, float).T, types, strict=True)
    return np.column_stack([storage_error(column.astype(kind)) * is_narrow_float(kind) for column, kind in columns])


def float_types(values: Any) -> list[np.dtype]:
    """The float that says how exact an array is, or one for each column of a frame. Nothing lazy is computed."""
    if hasattr(values, "column_names"):  # an Arrow table
        types = values.schema.types
    elif hasattr(values, "dtypes") and len(values.shape) == 2:  # a Series has dtypes too
        types = values.dtypes
    else:
        types = [values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype]
    return [_float_type(kind) for kind in types]


def _float_type(kind: Any) -> np.dtype:
    """Each library has types of its own, which only their names have in common."""
    kind = getattr(getattr(kind, "categories", None), "dtype", kind)
    if isinstance(kind, np.dtype):
        return np.dtype(kind.type if is_narrow_float(kind) else float)
    name = str(kind).lower().removesuffix("[pyarrow]")
    if "float16" in name or name == "halffloat":
        return np.dtype(np.float16)
    return np.dtype(np.float32 if "float32" in name or name == "float" else float)


def in_types(values: Any, types: Sequence[np.dtype]) -> Any:
    """Numbers that were widened to one type, in their `float_types` again. Columns that differ need a frame."""
    if not any(map(is_narrow_float, types)):
        return values
    if len(set(types)) == 1:
        return np.asarray(values).astype(types[0], copy=False)
    import pandas as pd

    return pd.DataFrame(np.asarray(values)).astype(dict(enumerate(types)))


def regressor_rounding(given: Any, X: Floats) -> Floats | None:
    """`last_place` of the X that was given. A column of small whole numbers is a count or a code, and exact."""
    rounding = last_place(given)
    if rounding is None:
        return None
    rounding = rounding.reshape(X.shape)
    exact = ((np.round(X) == X) & (rounding <= WHOLE_BY_CHANCE)).all(axis=0)
    return None if exact.all() else np.where(exact, 0.0, rounding)


def parameter_sizes(X: Floats, X_rounding: Floats, y: Floats, reach: Floats, outliers: int = 0) -> Floats:
    """An upper limit on each |x|, if |y − X x| <= reach + X_rounding @ |x| in all but `outliers` of the rows.

    It is infinite if none can be proved. Columns that depend on others are taken to do so exactly, and get 0.
    """
    sizes = np.zeros(X.shape[1])
    columns = null_space(X)[0]
    if not len(columns):
        return sizes
    # Of 2k + 1 separate sets of rows at most k hold an outlier, and at most k can give a limit that is too small.
    count = 2 * outliers + 1 if len(y) >= (2 * outliers + 1) * 2 * len(columns) else outliers + 1
    limits = [
        _enclosure(X[k::count, columns], X_rounding[k::count, columns], y[k::count], reach[k::count])
        for k in range(count)
    ]
    sizes[columns] = np.sort(limits, axis=0)[outliers]
    return sizes


def _enclosure(X: Floats, X_rounding: Floats, y: Floats, reach: Floats) -> Floats:
    """With any left inverse P, |x| <= |P y| + |P| reach + (|P| X_rounding + |I − P X|) |x|, which can be solved.

    This is the enclosure of Bauer and Skeel; see Neumaier (1990), Interval Methods for Systems of Equations.
    """
    size = X.shape[1]
    if len(y) < size:
        return np.full(size, np.inf)
    weights = 1 / np.maximum(reach, _LEAST_REACH_SHARE * reach.max() + _LEAST_SIZE)
    scales = np.abs(X * weights[:, None]).max(axis=0, initial=_LEAST_SIZE)
    inverse = np.linalg.pinv(X * weights[:, None] / scales) * weights
    feedback = np.abs(inverse) @ (X_rounding / scales) + np.abs(np.eye(size) - inverse @ (X / scales))
    if not np.abs(np.linalg.eigvals(feedback)).max() < MAX_FEEDBACK:
        return np.full(size, np.inf)
    direct = np.abs(inverse @ y) + np.abs(inverse) @ reach
    return SAFETY * np.linalg.solve(np.eye(size) - feedback, direct) / scales
