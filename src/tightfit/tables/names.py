"""Finding the columns that the user named, however the header spells them."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence

from tightfit._utils import checks
from tightfit._utils.checks import listed
from tightfit.errors import InputError
from tightfit.tables.numerals import is_number

#: What may follow a name: "x (mm)", "x [mm]", "x/mm", "x in mm", "x, mm".
_UNIT = re.compile(r"(\(.*\)|\[.*\]|/.*|\sin\s.*|,\s.*)$", re.DOTALL)
_LONGEST_NAME = 200  # characters; a longer cell is prose, and matches only as it is written


def _without_unit(cell: str) -> str:
    return _UNIT.sub("", cell).strip() if len(cell) <= _LONGEST_NAME else cell


def _letters(name: str) -> str:
    """A name without its letter case, blanks and punctuation. In a number the punctuation matters."""
    if is_number(name):
        return name
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).replace("°", "deg").casefold())


def matches(name: str, header: Sequence[str]) -> list[int]:
    """The columns that `name` may mean: as written, or else without a unit, or else but for case and punctuation."""
    if name in header:
        return [position for position, cell in enumerate(header) if cell == name]
    bare = [_without_unit(cell) for cell in header]
    for cells, spelled in ((bare, str), (header, _letters), (bare, _letters)):
        key = spelled(name)
        found = [position for position, cell in enumerate(cells) if key and spelled(cell) == key]
        if found:
            return found
    return []


def positions(names: Collection[str], header: Sequence[str], where: str = "") -> dict[str, int]:
    """The one column that each name means. `where` says where the header is."""
    names_at: dict[int, str] = {}
    for name in names:
        position = _position(name, header, where)
        if position in names_at:
            other = names_at[position]
            raise InputError(f"{other!r} and {name!r} both match the column {header[position]!r}. Spell it one way.")
        names_at[position] = name
    return {name: position for position, name in names_at.items()}


def _position(name: str, header: Sequence[str], where: str) -> int:
    candidates = matches(name, header)
    if not candidates:
        close = difflib.get_close_matches(name, header, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        columns = listed([repr(cell[:40]) for cell in header if cell], 20) or "unnamed"
        raise InputError(f"There is no column {name!r}. The columns{where} are {columns}.{hint}")
    if len(candidates) > 1:
        rivals = listed([f"{header[position]!r} (column {position + 1})" for position in candidates])
        raise InputError(f"{name!r} could be any of {rivals}{where}. Give them different names.")
    return candidates[0]


def named_by_position(columns: Sequence[str], count: int) -> list[str]:
    """The header that the option `columns` gives a table of `count` columns."""
    if any(columns[count:]):
        raise InputError(f"columns names {checks.counted(len(columns), 'column')}, but the table has {count}.")
    return [*columns[:count], *[""] * (count - len(columns))]
