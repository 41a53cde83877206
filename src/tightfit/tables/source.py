"""The one way in for tabular data."""

import os
from collections.abc import Collection
from typing import Any

import pandas as pd

from tightfit import checks
from tightfit.arrays import Floats
from tightfit.errors import InputError


def table_from(data: Any, columns: Collection[str]) -> pd.DataFrame:
    """A frame that has `columns`, from a frame, a mapping or a path. A file's rows are labelled by line."""
    if isinstance(data, str | os.PathLike):
        frame = pd.read_csv(data, float_precision="round_trip")
        frame.index = pd.RangeIndex(2, len(frame) + 2, name="line")
    else:
        frame = pd.DataFrame(data)
    missing = [name for name in columns if name not in frame]
    if missing:
        raise InputError(f"There is no column {checks.listed(missing)}; the columns are {checks.listed(list(frame))}.")
    return frame


def numbers_in(frame: pd.DataFrame, column: str, *, allow_missing: bool = False) -> Floats:
    """A column as doubles. A blank cell is refused, or with `allow_missing` becomes NaN in its place."""
    values = checks.numeric(frame[column], column)
    return values if allow_missing else checks.finite(values, column)
