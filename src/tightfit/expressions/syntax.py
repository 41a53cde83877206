"""From text to a syntax tree, within limits of length and depth. Python's parser is used, and nothing is run."""

import ast
import re
from decimal import Decimal
from fractions import Fraction
from typing import Self

from tightfit._utils.checks import MAX_MAGNITUDE
from tightfit._utils.labels import printable
from tightfit.errors import InputError

MAX_LENGTH = 10_000
#: Each operator of a long sum is a level too. Reading takes several Python frames a level, of the 1,000 that there are.
MAX_DEPTH = 100
#: Smaller numbers lose digits as doubles.
MIN_MAGNITUDE = 1e-300
_QUOTED_LENGTH = 80  # of a user's text in a message

#: Any other word is a name, so that a column or a parameter can be called `lambda`.
_KEYWORDS = ("and", "or", "not", "in", "if", "else", "is", "True", "False", "None")
_TOKENS = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")"""
    r"|(?P<name>`[^`]*`|[^\W\d]\w*)"
    r"|(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<space>\s+)"
    r"|(?P<symbol>[-+*/%^<>=!&|~(),:\[\]{}]+|\.)"
    r"|(?P<other>.)"
)
#: Habits from mathematics and from other languages.
_COMMON_MISTAKES = {
    r"&&|\|\||\b(AND|OR|NOT)\b": "Join conditions with and, or and not, in lower case.",
    r"<>|~=|=<|=>": "The comparisons are <, <=, >, >=, == and !=.",
    r"^[^(]*[^<>=!(]=[^=]": "In a condition, write ==. In a model, leave out the left side.",
    r"[\w)]\s*~": "In a model, leave out the left side: the readings are given apart from it.",
    r"\b\d+(?![eE][-+]?\d)[^\W\d]": "A product needs its sign, as in 2*t, and a number takes no unit.",
}


class DecimalLiteral(float):
    """A number that was written with a point or an exponent. It is the nearest double, and keeps the `exact` value."""

    exact: Fraction

    def __new__(cls, text: str) -> Self:
        literal = super().__new__(cls, text)
        literal.exact = Fraction(Decimal(text))
        return literal


def shortened(text: str) -> str:
    """A user's text as a message quotes it."""
    return repr(text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "…")


def parsed(text: str, what: str) -> ast.expr:
    """The syntax tree of an expression, in which ^ is a power. The `id` of a `quoted name` keeps its backticks.

    Args:
        text: the expression.
        what: how a message begins that speaks of it, such as "The model".
    """
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise InputError(f"{what} is past the limit of {MAX_LENGTH:,} characters.")
    try:
        source, leaves = _with_stand_ins(text)
        tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError) as error:
        reason = str(getattr(error, "msg", error)).partition(". Perhaps")[0]  # Python's guess is about Python
        advice = _advice(text) if isinstance(error, SyntaxError) else ""
        raise InputError(f"{what} {shortened(text)} cannot be read: {reason}.{advice}") from None
    except (RecursionError, MemoryError):
        tree = None
    if tree is None or _depth(tree) > MAX_DEPTH:
        raise InputError(f"{what} is past the limit of {MAX_DEPTH} levels of nested or chained operations.")
    return _Restorer(leaves).visit(tree).body


def _advice(text: str) -> str:
    """What to write in place of the first common mistake that the text has outside its quotes, if it has one."""
    unquoted = _TOKENS.sub(lambda token: "x" if token[0][0] in "'\"`" else token[0], text)
    return next((f" {advice}" for mistake, advice in _COMMON_MISTAKES.items() if re.search(mistake, unquoted)), "")


def name_of(node: ast.Name) -> str:
    """A name without its backticks."""
    return node.id.strip("`")


def called(node: ast.AST) -> str:
    """The function that a node calls, without NumPy's prefix: "log" for np.log(x). Empty if it is no such call."""
    return dotted(node.func) if isinstance(node, ast.Call) else ""


def dotted(node: ast.AST) -> str:
    """A name such as `contr.sum`, without NumPy's prefix. Empty if the node is anything else."""
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name):
            return name
        case ast.Attribute(value=ast.Name(id="contr"), attr=name):
            return f"contr.{name}"
    return ""


def _with_stand_ins(text: str) -> tuple[str, dict[str, str | ast.Constant]]:
    """Source in which each name, number and text is a plain identifier, and what each of those stands for.

    Python would otherwise change some letters in names, such as the micro sign, and round long decimals.
    """
    leaves: dict[str, str | ast.Constant] = {}
    pieces = []
    for token in _TOKENS.finditer(text):
        kind = token.lastgroup
        word = token[0]
        if kind == "other":
            raise ValueError(f"{printable(word)} has no meaning here. Put a name with such a character in `backticks`")
        if kind == "symbol" or word in _KEYWORDS:
            pieces.append(word.replace("^", "**"))
        elif kind != "space":
            stand_in = f"_{len(leaves)}"
            leaves[stand_in] = _leaf(kind, word)
            pieces.append(stand_in)
    return " ".join(pieces), leaves


def _leaf(kind: str | None, word: str) -> str | ast.Constant:
    if kind == "name":
        return word
    if kind == "text":
        return ast.Constant(word[1:-1])
    return ast.Constant(_number(word))


def _number(word: str) -> int | DecimalLiteral:
    size = float(word)
    digits = re.split("[eE]", word)[0]
    if not digits.strip("0._"):
        return 0 if word.isdigit() else DecimalLiteral("0.0")
    if not MIN_MAGNITUDE <= size <= MAX_MAGNITUDE:
        raise ValueError(f"{shortened(word)} is outside the limits of {MIN_MAGNITUDE:g} and {MAX_MAGNITUDE:g}")
    return int(word) if word.replace("_", "").isdigit() else DecimalLiteral(word)


def _depth(tree: ast.AST) -> int:
    depth = 0
    level = [tree]
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


class _Restorer(ast.NodeTransformer):
    """Puts back what the stand-ins stand for."""

    def __init__(self, leaves: dict[str, str | ast.Constant]) -> None:
        self.leaves = leaves

    def visit_Name(self, node: ast.Name) -> ast.expr:
        leaf = self.leaves[node.id]
        return ast.Name(leaf, ast.Load()) if isinstance(leaf, str) else leaf

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = self._word(node.attr)
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        node.arg = node.arg and self._word(node.arg)
        return self.generic_visit(node)

    def _word(self, stand_in: str) -> str:
        leaf = self.leaves[stand_in]
        return leaf if isinstance(leaf, str) else repr(leaf.value)
