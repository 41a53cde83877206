"""Allowing for the last place of numbers that were given in less than double precision."""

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
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        columns = [last_place(values[name]) for name in values.columns] if _has_narrow_columns(values) else [None]
        if all(column is None for column in columns):
            return None
        return np.column_stack([np.zeros(len(values)) if column is None else column for column in columns])
    array = np.asarray(values)
    if not is_narrow_float(array.dtype):
        return None
    return storage_error(array)


def _has_narrow_columns(frame: Any) -> bool:
    return any(width in str(dtype).lower() for dtype in frame.dtypes for width in ("float32", "float16", "float["))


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
