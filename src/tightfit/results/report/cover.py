"""What a user adds to a report: its title, the fields of a certificate, and the units."""

import datetime
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack

from tightfit._utils import checks
from tightfit.errors import InputError

FIELDS = ("instrument", "reference", "date", "operator")


class CoverKeywords(TypedDict, total=False):
    """The keywords that every report takes. `Fit.report` describes them."""

    title: str | None
    instrument: str | None
    reference: str | None
    date: str | datetime.date | None
    operator: str | None
    fields: Mapping[str, Any] | None
    units: Mapping[str, str] | None


def texts(given: Any, name: str) -> dict[str, str]:
    """A mapping that a user gave, as text, without its empty entries."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict from names to text, not a {type(given).__name__}.")
    return {str(key): str(value) for key, value in (given or {}).items() if value is not None and str(value)}


def checked_units(given: Any, names: Collection[str]) -> dict[str, str]:
    """The units that a user gave. `names` are those that can have one."""
    units = texts(given, "units")
    strangers = [repr(name) for name in units if name not in names]
    if strangers:
        raise InputError(f"units names {checks.listed(strangers)}, but the names are {checks.listed([*names])}.")
    return units


@dataclass(frozen=True)
class Cover:
    """The title, the fields under it by their captions, and the units by the names of columns and parameters."""

    title: str
    fields: dict[str, str]
    units: dict[str, str]

    @classmethod
    def checked(cls, default_title: str, names: Collection[str], **given: Unpack[CoverKeywords]) -> Self:
        """Check what the user gave. `names` are those that can have a unit."""
        known = list(CoverKeywords.__annotations__)
        unknown = [key for key in given if key not in known]
        if unknown:
            raise InputError(f"A report has no option {unknown[0]!r}. For a field of your own, use fields={{...}}.")
        units = checked_units(given.get("units"), names)
        fields = texts({name.capitalize(): given.get(name) for name in FIELDS}, "fields")
        return cls(str(given.get("title") or default_title), fields | texts(given.get("fields"), "fields"), units)

    def label(self, text: str, name: str | None = None) -> str:
        """A caption with the unit of `name`, as in "t / °C". The text itself is the name by default."""
        return with_unit(text, self.units.get(text if name is None else name))

    @property
    def identifier(self) -> str:
        """What marks each printed page as part of this report."""
        number = next((text for name, text in self.fields.items() if name.lower().startswith("certificate")), "")
        return f"{self.title} {number}".strip()


def with_unit(text: str, unit: str | None) -> str:
    """A caption with a unit, if there is one."""
    if unit is None:
        return text
    unit = f"({unit})" if "/" in unit else unit
    return f"{text} /\N{NO-BREAK SPACE}{unit}"
