"""Dates and times in cells, and as regressors."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError

_CLOCK = r"\d+:\d\d:\d\d(?:\.\d+)?"
_CLOCK_OR_SHORT = r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"
_DATE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|\d[- ][A-Z][a-z]{2,8}[- ]\d|[a-z] \d\d?, \d{4}"
)


def looks_like_time(cell: str) -> bool:
    """Whether a cell is a date, a time of day or a duration."""
    return bool(_DATE.search(cell) or re.fullmatch(_CLOCK_OR_SHORT, cell))


class Times:
    """Reads the dates or the durations of one column, block after block, in one format."""

    def __init__(self, name: str) -> None:
        self.name, self.format = name, ""

    def read(self, cells: pd.Series) -> pd.Series:
        """Timestamps in UTC, or durations; NaT where a cell is neither."""
        first = next((cell for cell in cells if looks_like_time(cell)), "")
        if re.fullmatch(_CLOCK_OR_SHORT, first):
            return self._durations(cells)
        candidates = [self.format] if self.format else self._formats(first)
        readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in candidates]
        best = min(range(len(readings)), key=lambda k: readings[k].isna().sum())
        for other in readings:
            differ = np.flatnonzero((other != readings[best]) & other.notna())
            if len(differ) and other.isna().sum() == readings[best].isna().sum():
                raise InputError(
                    f"{cells.iloc[differ[0]]!r}, in {phrase(cells.index, differ[:1])} of {self.name!r}, may have the "
                    "day or the month first. Write dates as YYYY-MM-DD."
                )
        self.format = candidates[best]
        return readings[best]

    @staticmethod
    def _formats(cell: str) -> list[str]:
        if re.match(r"\d{4}\D", cell):
            return ["ISO8601"]
        dotted = re.match(r"\d\d?\.\d\d?\.", cell)  # nobody who writes dots puts the month first
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(cell, dayfirst=first) for first in ((True,) if dotted else (True, False))]
        return list(dict.fromkeys(guess for guess in guesses if guess)) or ["ISO8601"]

    def _durations(self, cells: pd.Series) -> pd.Series:
        short = np.flatnonzero(cells.str.fullmatch(r"\d+:\d\d"))
        if len(short):
            raise InputError(
                f"{cells.iloc[short[0]]!r}, in {phrase(cells.index, short[:1])} of {self.name!r}, may be hours and "
                "minutes, or minutes and seconds. Write times as HH:MM:SS."
            )
        times = pd.to_timedelta(cells.where(cells.str.fullmatch(_CLOCK)), errors="coerce")
        back = np.flatnonzero(times.diff() < pd.Timedelta(hours=-12))
        if len(back):
            raise InputError(f"{self.name!r} seems to pass midnight in {phrase(cells.index, back[:1])}. Add the date.")
        return times


def is_time(column: pd.Series) -> bool:
    """Whether a column holds timestamps or durations."""
    return column.dtype.kind in "mM"


def origins_of(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Any]:
    """For each of these columns that holds times, the one that counts as 0 seconds: its first, or for durations, 0."""
    timed = [name for name in names if is_time(frame[name])]
    return {name: frame[name].iloc[0] if frame[name].dtype.kind == "M" else pd.Timedelta(0) for name in timed}


def origin_notes(origins: dict[str, Any]) -> list[str]:
    """How times became numbers."""
    return [f"{name} counts seconds from {origin or '00:00:00'}." for name, origin in origins.items()]


def seconds_since(column: pd.Series, origin: Any) -> Floats:
    """A column of times as seconds from `origin`. A timestamp with no zone counts as UTC."""
    if column.dtype.kind == "M":
        column, origin = pd.to_datetime(column, utc=True), pd.to_datetime(origin, utc=True)
    return ((column - origin) / pd.Timedelta(seconds=1)).to_numpy(float)
