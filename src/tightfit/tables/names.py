"""Finding the columns that the user named, however the header spells them."""

import ast
import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence

from tightfit import checks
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


def parsed(expression: str, what: str) -> tuple[ast.expr, dict[str, str]]:
    """Python's tree for an expression, and the column that each stand-in for a `quoted name` means."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        quoted[name := f"_quoted{len(quoted)}_"] = match[1]
        return name

    try:
        return ast.parse(re.sub(r"`([^`]*)`", stand_in, expression).strip(), mode="eval").body, quoted
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{what} {expression[:200]!r} cannot be read: {getattr(error, 'msg', error)}.") from None


def columns_in(tree: ast.AST, quoted: dict[str, str]) -> list[str]:
    """The names that an expression uses as values, and not as functions or modules."""
    nodes = list(ast.walk(tree))
    others = [node.func for node in nodes if isinstance(node, ast.Call)]
    others += [n.value for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") in ("np", "contr")]
    names = [quoted.get(node.id, node.id) for node in nodes if isinstance(node, ast.Name) and node not in others]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Q"]
    names += [str(text.value) for call in calls for text in call.args if isinstance(text, ast.Constant)]
    return list(dict.fromkeys(names))
