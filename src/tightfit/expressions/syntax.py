"""Reading the text of an expression."""

import ast
import re

from tightfit.errors import InputError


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
