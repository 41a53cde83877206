"""Finding the columns that the user named, however the header spells them."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence

from tightfit._utils import checks
from tightfit.errors import InputError

_UNIT = re.compile(r"\s*(\(.*\)|\[.*\]|/.*|\sin\s.*)\s*$", re.DOTALL)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).replace("°", "deg").casefold())


def matches(name: str, header: Sequence[str]) -> list[int]:
    """The columns that `name` may mean: as written, or else without a unit, or else but for case and punctuation."""
    bare = [_UNIT.sub("", cell).strip() for cell in header]
    for cells, spell in ((header, str), (bare, str), (header, _key), (bare, _key)):
        found = [j for j, cell in enumerate(cells) if spell(cell) == spell(name) != ""]
        if found:
            return found
    return []


def positions(names: Collection[str], header: Sequence[str], where: str = "") -> dict[str, int]:
    """The one column that each name means. `where` says where the header is."""
    found: dict[str, int] = {}
    for name in names:
        candidates = matches(name, header)
        if not candidates:
            close = difflib.get_close_matches(name, header, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            columns = checks.listed([repr(cell[:40]) for cell in header if cell], 20)
            raise InputError(f"There is no column {name!r}. The columns{where} are {columns}.{hint}")
        if len(candidates) > 1:
            both = checks.listed([f"{header[j]!r} (column {j + 1})" for j in candidates])
            raise InputError(f"{name!r} could be any of {both}{where}. Give them different names.")
        for other, j in found.items():
            if j == candidates[0]:
                raise InputError(f"{other!r} and {name!r} both match the column {header[j]!r}. Spell it one way.")
        found[name] = candidates[0]
    return found
