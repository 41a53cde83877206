"""Dates and times in cells, and as regressors. A date is rewritten as in ISO 8601, which pandas then reads."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
_ZONE = r"z|utc|gmt|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?"
_CLOCK = r"(?P<hour>\d{1,7}):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:[.,](?P<fraction>\d+))? ?(?P<half>[ap]m)?"
_DATE = (
    rf"(?i)(?:{_WEEKDAY})?(?P<first>\d{{4}}|\d\d?|{_MONTH})(?P<mark>[-/. ]) ?(?P<middle>\d\d?|{_MONTH})[-/., ] ?"
    rf"(?P<last>\d{{4}}|\d\d?)(?:(?:t|_|,? +){_CLOCK} ?(?P<zone>{_ZONE})?)?"
)
_ISO_CLOCK = r"[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?"
#: pandas reads a column in either form. In a mixture, pandas 2 gives a time with no zone that of the row above.
_ISO_FORMS = (rf"\d{{4}}-\d\d-\d\d(?:{_ISO_CLOCK})?", rf"\d{{4}}-\d\d-\d\d{_ISO_CLOCK}(?:Z|[-+]\d\d:\d\d)")
#: Spellings that `_DATE` reads once they are rewritten, such as "Mon Mar 25 13:00:00 2024" and "20240325T130000".
_REARRANGED = {
    r"^(\w{3} \w{3}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})$": r"\1 \2 \4 \3",
    r"^(\d{4})(\d\d)(\d\d)[T_ ](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3T\4:\5:\6",
    r"(\d:\d\d:\d\d):(\d{3})$": r"\1.\2",  # milliseconds after a colon
}
#: The parts that hold the year, the month and the day, in each order.
_ORDERS = {
    "year first": ("first", "middle", "last"),
    "day first": ("last", "middle", "first"),
    "month first": ("last", "first", "middle"),
}
_FIRST_OF_LAST_CENTURY = "69"  # as in POSIX, a year of two digits is from 1969 to 2068
_DURATION = rf"(?i)(?:(?P<days>-?\d{{1,5}}) days?,? \+?)?(?P<sign>-?){_CLOCK}"
_DURATION_PATTERN = re.compile(_DURATION, re.ASCII)
_DATE_PATTERN = re.compile(_DATE, re.ASCII)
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
        self._dates = _Dates(name)
        self._has_dates: bool | None = None
        self._last = pd.NaT

    def read(self, cells: pd.Series) -> pd.Series:
        """Timestamps in UTC, or durations; NaT where a cell is not like the first."""
        if self._has_dates is None:
            first = next((cell for cell in cells if looks_like_time(cell)), "")
            self._has_dates = not _DURATION_PATTERN.fullmatch(first)
        return self._dates.read(cells) if self._has_dates else self._durations(cells)

    def _durations(self, cells: pd.Series) -> pd.Series:
        parts = _extracted(cells, _DURATION)
        is_short = (parts["hour"] != "") & (parts["second"] == "") & (parts["half"] == "")
        if is_short.any() and not (parts["second"] != "").any():
            short = cells[is_short]
            raise InputError(
                f"{short.iloc[0]!r}, in {phrase(short.index, [0])} of {self._name!r}, may be hours and "
                "minutes, or minutes and seconds. Write times as HH:MM:SS."
            )
        days, minutes, seconds = (_integers(parts[name]) for name in ("days", "minute", "second"))
        hours, is_hour = _hours_of_day(parts)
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


def _extracted(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of a pattern, in lower case. They are all blank for a cell that does not match."""
    groups = compute.extract_regex(pa.array(cells.str.lower()), f"^(?:{pattern})$")
    parts = {field.name: compute.struct_field(groups, field.name).fill_null("") for field in groups.type}
    return pd.DataFrame({name: pd.array(part, "string[pyarrow]") for name, part in parts.items()}, cells.index)


def _hours_of_day(parts: pd.DataFrame) -> tuple[Ints, Bools]:
    """The hours of `_CLOCK`, counted to 24 where there is AM or PM, and whether each is a possible one."""
    is_given = (parts["hour"] != "").to_numpy(bool)
    hours = parts["hour"].where(is_given, "0").astype("int64[pyarrow]").to_numpy("int64")
    has_half = (parts["half"] != "").to_numpy(bool)
    afternoon = 12 * (parts["half"] == "pm").to_numpy(bool)
    return np.where(has_half, hours % 12 + afternoon, hours), is_given & ~(has_half & (hours > 12))


class _Dates:
    """Reads the dates of one column, block after block, in one order of year, month and day."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._order = ""

    def read(self, cells: pd.Series) -> pd.Series:
        """Timestamps in UTC, with NaT where a cell is none."""
        if any(cells.str.fullmatch(form).all() for form in _ISO_FORMS):
            return _from_iso(cells)
        usual = cells
        for pattern, replacement in _REARRANGED.items():
            usual = usual.str.replace(pattern, replacement, regex=True)
        parts = _extracted(usual, _DATE)
        ends_day = ((parts["hour"] == "24") & (parts["half"] == "")).to_numpy(bool)  # ISO 8601 allows 24:00
        clock = _iso_clock(parts.assign(hour=parts["hour"].mask(ends_day, "0")))
        orders = [self._order] if self._order else _possible_orders(parts)
        readings = {order: _from_iso(_iso_date(parts, order) + clock) for order in orders}
        self._order = self._chosen(readings, cells)
        return readings[self._order] + ends_day.astype("timedelta64[D]")

    def _chosen(self, readings: dict[str, pd.Series], cells: pd.Series) -> str:
        """The order that reads the most cells. If another reads as many and differently, the dates are ambiguous."""
        best = max(readings, key=lambda order: readings[order].count())
        for order, other in readings.items():
            differing = np.flatnonzero((other != readings[best]) & other.notna())
            if not len(differing) or other.count() < readings[best].count():
                continue
            # A short year seldom comes first, so that order is a rival only if it brings the rows closer together.
            if order != "year first" or _span(other) < _span(readings[best]):
                raise InputError(
                    f"{cells.iloc[differing[0]]!r}, in {phrase(cells.index, differing[:1])} of {self._name!r}, "
                    f"may have the {best.removesuffix(' first')} or the {order}. Write dates as YYYY-MM-DD."
                )
        return best


def _span(times: pd.Series) -> pd.Timedelta:
    return times.max() - times.min()


def _from_iso(cells: pd.Series) -> pd.Series:
    return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)


def _possible_orders(parts: pd.DataFrame) -> list[str]:
    """The orders that the first date's spelling allows, the most usual first."""
    dates = parts[parts["first"] != ""]
    if not len(dates) or (dates["first"].iloc[0].isdigit() and len(dates["first"].iloc[0]) == 4):
        return ["year first"]
    date = dates.iloc[0]
    if date["first"].isalpha():
        return ["month first"]
    # Nobody who writes dots puts the month first.
    orders = ["day first"] if date["middle"].isalpha() or date["mark"] == "." else ["day first", "month first"]
    if len(date["last"]) == 4 or date["middle"].isalpha():
        return orders
    return [*orders, "year first"]


def _iso_date(parts: pd.DataFrame, order: str) -> pd.Series:
    """YYYY-MM-DD. A date that starts with a full year is read so in any column."""
    has_year_first = parts["first"].str.fullmatch(r"\d{4}")
    year, month, day = (
        parts[name].mask(has_year_first, parts[usual])
        for name, usual in zip(_ORDERS[order], _ORDERS["year first"], strict=True)
    )
    is_short = year.str.len() == 2
    year = year.mask(is_short, ("20" + year).where(year < _FIRST_OF_LAST_CENTURY, "19" + year))
    for number, name in enumerate(_MONTHS, 1):
        month = month.mask(month.str.startswith(name), str(number))
    return year + "-" + month.str.pad(2, fillchar="0") + "-" + day.str.pad(2, fillchar="0")


def _iso_clock(parts: pd.DataFrame) -> pd.Series:
    """THH:MM:SS.F with its zone, or nothing for a date alone."""
    hours, is_possible = _hours_of_day(parts)
    hour = pd.Series(np.where(is_possible, hours, 99), parts.index).astype("string[pyarrow]").str.pad(2, fillchar="0")
    second = parts["second"].str.pad(2, fillchar="0") + "." + parts["fraction"].str.pad(1, fillchar="0")
    zone = parts["zone"].str.replace("^(?:z|utc|gmt)", "", regex=True)
    clock = "T" + hour + ":" + parts["minute"] + ":" + second + zone.mask(zone == "", "Z")
    has_split_minute = (parts["second"] == "") & (parts["fraction"] != "")
    return clock.mask(has_split_minute, "?").mask(parts["hour"] == "", "T00:00:00Z")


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
