"""Dates and times in cells, and as regressors."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.dates import CLOCK, DATE, Dates, extracted, hours_of_day

_DURATION = rf"(?i)(?:(?P<days>-?\d{{1,5}}) days?,? \+?)?(?P<sign>-?){CLOCK}"
_DURATION_PATTERN = re.compile(_DURATION, re.ASCII)
_DATE_PATTERN = re.compile(DATE, re.ASCII)
#: A year and a clock with little else. Such cells are never to be fitted as the names of groups.
_TIMESTAMP = re.compile(
    r"(?=.*\d{4})(?:\w{3} \w{3} +)?\d\S{0,9}(?: \w{3,9}\.? \d{4})?[T_ ]\d\d?:\d\d:\d\d[\w.: +-]{0,12}"
    r"|(?:19|20)\d{6}[T_ ]\d{6}(?:\.\d+)?Z?"
)
_SECONDS_A_MINUTE = 60
_MINUTES_AN_HOUR = 60
_SECONDS_A_DAY = 86_400
_DECIMALS = 9  # of a second
_NANOSECONDS = 10**_DECIMALS  # in a second
_LONGEST_SECONDS = 2**63 // _NANOSECONDS - 1  # what 64 bits of nanoseconds hold: 292 years
_HOUR = pd.Timedelta(hours=1)
_NOON = 12
_MIDNIGHT_DROP = _NOON * _HOUR  # a clock that goes back by more has passed midnight


def looks_like_time(cell: str) -> bool:
    """Whether a cell is a date, a time of day or a duration, even if its spelling cannot be read."""
    return any(pattern.fullmatch(cell) for pattern in (_DATE_PATTERN, _DURATION_PATTERN, _TIMESTAMP))


class Times:
    """Reads the dates or the durations of one column, block after block."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._dates = Dates(name)
        self._has_dates: bool | None = None
        self._last = pd.NaT

    def read(self, cells: pd.Series) -> pd.Series:
        """Timestamps in UTC, or durations; NaT where a cell is not like the first."""
        if self._has_dates is None:
            first = next((cell for cell in cells if looks_like_time(cell)), "")
            self._has_dates = not _DURATION_PATTERN.fullmatch(first)
        return self._dates.read(cells) if self._has_dates else self._durations(cells)

    def _durations(self, cells: pd.Series) -> pd.Series:
        parts = extracted(cells, _DURATION)
        is_short = (parts["hour"] != "") & (parts["second"] == "") & (parts["half"] == "")
        if is_short.any() and not (parts["second"] != "").any():
            short = cells[is_short]
            raise InputError(
                f"{short.iloc[0]!r}, in {phrase(short.index, [0])} of {self._name!r}, may be hours and "
                "minutes, or minutes and seconds. Write times as HH:MM:SS."
            )
        days, minutes, seconds = (_integers(parts[name]) for name in ("days", "minute", "second"))
        hours, is_hour = hours_of_day(parts)
        whole = _SECONDS_A_MINUTE * (_MINUTES_AN_HOUR * hours + minutes) + seconds
        valid = is_hour & ~is_short.to_numpy(bool) & (minutes < _MINUTES_AN_HOUR) & (seconds < _SECONDS_A_MINUTE)
        valid &= whole + _SECONDS_A_DAY * np.abs(days) < _LONGEST_SECONDS
        fraction = parts["fraction"].str.pad(_DECIMALS, "right", "0").str.slice(0, _DECIMALS)
        clock = _NANOSECONDS * whole + _integers(fraction)
        nanoseconds = _SECONDS_A_DAY * _NANOSECONDS * days + np.where(parts["sign"] == "-", -clock, clock)
        times = pd.Series(nanoseconds.astype("timedelta64[ns]"), cells.index).where(valid)
        self._refuse_midnight(times.dropna())
        return times

    def _refuse_midnight(self, times: pd.Series) -> None:
        """Times of day that start again need their dates. Elapsed times of a day or more may start again."""
        if not len(times) or times.max() >= pd.Timedelta(days=1):
            return
        earlier = times.shift(fill_value=self._last)
        self._last = times.iloc[-1]
        drops = np.flatnonzero(earlier - times > _MIDNIGHT_DROP)
        if len(drops):
            where = phrase(times.index, drops[:1])
            raise InputError(f"{self._name!r} seems to pass midnight in {where}. Add the date.")
        passes_one = (earlier // _HOUR == _NOON) & (times // _HOUR == 1)
        if passes_one.any() and times.max() < (_NOON + 1) * _HOUR:
            where = phrase(times.index, [passes_one.argmax()])
            raise InputError(f"{self._name!r} goes back from 12 to 1 o'clock in {where}. Add AM and PM.")


def _integers(digits: pd.Series) -> np.ndarray:
    return digits.where(digits != "", "0").astype("int64[pyarrow]").to_numpy("int64")


def is_time(column: pd.Series) -> bool:
    """Whether a column holds timestamps or durations."""
    return column.dtype.kind in "mM"


def origins_of(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Any]:
    """For each of these columns that holds times, the one that counts as 0 seconds: its first, or for durations, 0."""
    timed = [name for name in names if is_time(frame[name])]
    return {name: frame[name].iloc[0] if frame[name].dtype.kind == "M" else pd.Timedelta(0) for name in timed}


def with_one_origin(origins: dict[str, Any]) -> dict[str, Any]:
    """The origins, with that of the first column of timestamps for all of them, so that they can be subtracted."""
    stamped = [name for name, origin in origins.items() if isinstance(origin, pd.Timestamp)]
    return origins | dict.fromkeys(stamped, origins[stamped[0]]) if stamped else origins


def origin_notes(origins: dict[str, Any]) -> list[str]:
    """How times became numbers."""
    return [f"{name} counts seconds from {origin or '00:00:00'}." for name, origin in origins.items()]


def seconds_since(column: pd.Series, origin: Any) -> Floats:
    """A column of times as seconds from `origin`. A timestamp with no zone counts as UTC."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True)
        origin = pd.to_datetime(origin, utc=True)
    return ((column - origin) / pd.Timedelta(seconds=1)).to_numpy(float)
