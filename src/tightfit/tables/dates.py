"""Dates in the usual orders and spellings. Each is rewritten as in ISO 8601, which pandas then reads."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tightfit._utils.arrays import Bools, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
_ZONE = r"z|utc|gmt|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?"
CLOCK = r"(?P<hour>\d{1,7}):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:[.,](?P<fraction>\d+))? ?(?P<half>[ap]m)?"
DATE = (
    rf"(?i)(?:{_WEEKDAY})?(?P<first>\d{{4}}|\d\d?|{_MONTH})(?P<mark>[-/. ]) ?(?P<middle>\d\d?|{_MONTH})[-/., ] ?"
    rf"(?P<last>\d{{4}}|\d\d?)(?:(?:t|_|,? +){CLOCK} ?(?P<zone>{_ZONE})?)?"
)
_ISO_CLOCK = r"[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?"
#: pandas reads a column in either form. In a mixture, pandas 2 gives a time with no zone that of the row above.
_ISO_FORMS = (rf"\d{{4}}-\d\d-\d\d(?:{_ISO_CLOCK})?", rf"\d{{4}}-\d\d-\d\d{_ISO_CLOCK}(?:Z|[-+]\d\d:\d\d)")
#: Spellings that `DATE` reads once they are rewritten, such as "Mon Mar 25 13:00:00 2024" and "20240325T130000".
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


def extracted(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of a pattern, in lower case. They are all blank for a cell that does not match."""
    groups = compute.extract_regex(pa.array(cells.str.lower()), f"^(?:{pattern})$")
    parts = {field.name: compute.struct_field(groups, field.name).fill_null("") for field in groups.type}
    return pd.DataFrame({name: pd.array(part, "string[pyarrow]") for name, part in parts.items()}, cells.index)


def hours_of_day(parts: pd.DataFrame) -> tuple[Ints, Bools]:
    """The hours of `CLOCK`, counted to 24 where there is AM or PM, and whether each is a possible one."""
    is_given = (parts["hour"] != "").to_numpy(bool)
    hours = parts["hour"].where(is_given, "0").astype("int64[pyarrow]").to_numpy("int64")
    has_half = (parts["half"] != "").to_numpy(bool)
    afternoon = 12 * (parts["half"] == "pm").to_numpy(bool)
    return np.where(has_half, hours % 12 + afternoon, hours), is_given & ~(has_half & (hours > 12))


class Dates:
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
        parts = extracted(usual, DATE)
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
    hours, is_possible = hours_of_day(parts)
    hour = pd.Series(np.where(is_possible, hours, 99), parts.index).astype("string[pyarrow]").str.pad(2, fillchar="0")
    second = parts["second"].str.pad(2, fillchar="0") + "." + parts["fraction"].str.pad(1, fillchar="0")
    zone = parts["zone"].str.replace("^(?:z|utc|gmt)", "", regex=True)
    clock = "T" + hour + ":" + parts["minute"] + ":" + second + zone.mask(zone == "", "Z")
    has_split_minute = (parts["second"] == "") & (parts["fraction"] != "")
    return clock.mask(has_split_minute, "?").mask(parts["hour"] == "", "T00:00:00Z")
