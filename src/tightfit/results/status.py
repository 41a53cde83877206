"""The status of each row of an answer, so that one bad row loses no other."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, storage_error
from tightfit.errors import InputError
from tightfit.reporting.columns import COLUMNS
from tightfit.tables.source import Request, read

#: The column that `apply` adds on request.
UNCERTAINTY = "standard_uncertainty"


class Status(StrEnum):
    """The words in a `status` column. The first two come with a result, and the others with NaN."""

    OK = "ok"
    #: An input lies outside those that were fitted, where nothing has checked the model.
    OUTSIDE_RANGE = "outside range"
    BLANK = "blank"
    #: The cell holds something that is no number.
    UNREADABLE = "unreadable"
    #: No input that was looked at gives this reading, or comes within its error of it.
    OFF_THE_CURVE = "off the curve"
    #: The model has no value here: the logarithm of a negative input, say, or a group that was not fitted.
    UNDEFINED = "undefined"
    #: The row names a unit of a production run that is unknown, or that could not be fitted.
    NO_FIT = "no fit"


_ORDER = list(Status)
_STATUS_TYPE = pd.CategoricalDtype([status.value for status in Status])


def statuses(count: int, *reasons: tuple[Status, Bools]) -> pd.Categorical:
    """For each of `count` rows, the first of the reasons that applies to it, or else "ok"."""
    codes = np.zeros(count, np.int8)
    for status, applies in reversed(reasons):
        codes[applies] = _ORDER.index(status)
    return pd.Categorical.from_codes(codes, dtype=_STATUS_TYPE, validate=False)


def with_gaps(table: pd.DataFrame | None, answered: Bools, index: pd.Index) -> pd.DataFrame:
    """The five columns for every row, and any uncertainty, from a table of the `answered` ones. The others are NaN."""
    columns = [*COLUMNS, UNCERTAINTY] if table is not None and UNCERTAINTY in table else list(COLUMNS)
    if table is not None and table["value"].dtype.kind in "mM":  # an inverse reading may be a time
        return table[list(COLUMNS)].set_axis(np.flatnonzero(answered)).reindex(range(len(index))).set_axis(index)
    values = np.full((len(columns), len(index)), np.nan)
    if table is not None:
        values[:, answered] = table[columns].to_numpy().T
    return pd.DataFrame(values.T, index, columns)


class LenientReadings(NamedTuple):
    """Readings of which some may be bad.

    Attributes:
        values: as doubles, with NaN for the bad ones.
        unreadable: which of those held something other than a number. The rest were blank.
        rounding: how far each may have moved when it was stored in a type that is shorter than a double.
        labels: the values, but with its own text for each unreadable one.
    """

    values: Floats
    unreadable: Bools
    rounding: Floats
    labels: np.ndarray


def lenient_readings(readings: Any) -> LenientReadings:
    """One reading or a sequence of them, in which a blank or a word is no error."""
    cells = _cells(readings)
    if cells.dtype.kind in "OUS":
        return _from_text(pd.Series(cells, dtype=object))
    values = checks.numeric(cells, "readings")
    rounding: Floats = np.zeros(len(values))
    if cells.dtype.kind == "f" and cells.dtype.itemsize < values.dtype.itemsize:
        rounding = storage_error(np.nan_to_num(cells, posinf=0, neginf=0))
    return LenientReadings(values, np.zeros(len(values), bool), rounding, values)


def _cells(readings: Any) -> np.ndarray:
    if readings is None or isinstance(readings, str | bytes | dict | set):
        raise InputError(f"readings must be a number or a sequence of them, not a {type(readings).__name__}.")
    if np.ma.is_masked(readings):
        readings = np.where(np.ma.getmaskarray(readings), np.nan, np.ma.getdata(readings))
    try:
        cells = np.atleast_1d(np.asarray(readings))
    except ValueError as error:
        raise InputError(f"readings must be a number or a sequence of them ({error}).") from None
    if cells.shape not in ((cells.size,), (cells.size, 1)):
        raise InputError(f"readings has shape {cells.shape}, but must be one column.")
    return cells.ravel()


def _from_text(cells: pd.Series) -> LenientReadings:
    texts = cells.astype("string").fillna("").str.strip()
    filled = ~texts.str.lower().isin(["", "nan"]).to_numpy(bool)
    values = np.full(len(cells), np.nan)
    if filled.any():
        table = read({"reading": texts[filled]}, Request(numbers=["reading"], lenient=True))
        values[filled] = table.frame["reading"].to_numpy(float)
    unreadable = filled & np.isnan(values)
    labels = np.where(unreadable, texts.to_numpy(object), values) if unreadable.any() else values
    return LenientReadings(values, unreadable, np.zeros(len(values)), labels)
