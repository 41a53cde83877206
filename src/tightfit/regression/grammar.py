"""Reading a formula, and refusing those that would silently mean something else."""

import ast
import re
from dataclasses import dataclass
from typing import Any, Self

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.tables.selection import columns_in, parsed

_ARITHMETIC = "In a formula, operators combine terms; arithmetic goes inside I(...)"


@dataclass(frozen=True)
class Grammar:
    """A formula before it meets its data.

    Attributes:
        text: as the user wrote it.
        left, right: formulaic's two sides.
        inputs: the columns that the right side uses.
        outputs: those that the left side uses.
        groups: those inside C(...), which name groups.
        reading: the column that the left side is, perhaps with something added or subtracted; otherwise None.
    """

    text: str
    left: Any
    right: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    groups: tuple[str, ...]
    reading: str | None

    @property
    def calls_out(self) -> bool:
        """Whether it may use a method or a function that looks at whole columns."""
        calls = re.findall(r"([\w.]+)\s*\(|\[", self.text)
        return not set(calls) <= {"I", "C", "Q", "poly", "log", "exp", "sqrt", "sin", "cos"}

    @classmethod
    def of(cls, text: Any) -> Self:
        """Check a formula."""
        if not isinstance(text, str) or text.count("~") != 1:
            raise InputError(f'The formula must have the form "y ~ x", with one ~, not {text!r}.')
        try:
            _check_operators(DefaultFormulaParser().get_ast(text))
            formula = Formula(text)
            left, right = formula.lhs, formula.rhs
        except (FormulaicError, SyntaxError, AttributeError) as error:
            raise InputError(f"The formula {text!r} cannot be read: {str(error).splitlines()[0]}") from None
        if len(left) != 1 or len(left[0].factors) != 1 or not _columns(left):
            raise InputError(f"The left side of {text!r} must be one column or one expression. {_ARITHMETIC}.")
        checks.parameter_count(len(right))
        trees = [parsed(factor.expr, "The term") for factor in _factors(right, "python")]
        calls = [(node, quoted) for tree, quoted in trees for node in _calls(tree, "C")]
        groups = [name for call, quoted in calls if call.args for name in _plain(call.args[0], quoted)]
        return cls(text, left, right, _columns(right), _columns(left), tuple(groups), _reading(left[0].factors[0]))


def _factors(side: Any, kind: str) -> list[Any]:
    return [factor for term in side for factor in term.factors if factor.eval_method.value == kind]


def _calls(tree: ast.AST, name: str) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name]


def _plain(node: ast.expr, quoted: dict[str, str]) -> list[str]:
    return [quoted.get(node.id, node.id)] if isinstance(node, ast.Name) else []


def _columns(side: Any) -> tuple[str, ...]:
    names = [factor.expr for factor in _factors(side, "lookup")]
    for factor in _factors(side, "python"):
        tree, quoted = parsed(factor.expr, "The term")
        _check_python(tree, factor.expr)
        names += [name for name in columns_in(tree, quoted) if name != "pi"]
    return tuple(dict.fromkeys(names))


def _reading(factor: Any) -> str | None:
    if factor.eval_method.value == "lookup":
        return str(factor.expr)
    tree, quoted = parsed(factor.expr, "The term")
    node = tree.args[0] if isinstance(tree, ast.Call) and tree in _calls(tree, "I") and tree.args else tree
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        node = node.left
    return next(iter(_plain(node, quoted)), None)


def _check_python(tree: ast.expr, text: str) -> None:
    if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        raise InputError(f"In {text}, ^ would be Python's exclusive or. Write ** for a power.")
    for call in _calls(tree, "poly"):
        if len(call.args) < 3 and not any(keyword.arg == "raw" for keyword in call.keywords):
            raise InputError(
                f"{text} would give coefficients of orthogonal polynomials, not of powers. "
                "Add raw=True for powers, or raw=False if you mean that."
            )
        for degree in [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "degree")]:
            if isinstance(degree, ast.Constant):
                checks.parameter_count(checks.whole(degree.value, "The degree of poly", 1))


def _check_operators(node: Any) -> set[str]:
    """Returns the factors under a node of formulaic's tree."""
    if not hasattr(node, "operator"):
        return set() if node is None or node.kind.value == "value" else {node.token}
    symbol, sides = node.operator.symbol, [_check_operators(side) for side in node.args]
    first = min(sides[0], default="x") if sides else "x"
    if symbol in ("^", "**"):
        raise InputError(f"{first}{symbol}2 and the like are not powers. {_ARITHMETIC}: write I({first}**2).")
    if symbol in ("*", ":") and sides[0] & sides[1]:
        raise InputError(f"{first}{symbol}{first} would mean just {first}. {_ARITHMETIC}: write I({first}**2).")
    if symbol == "-" and not sides[-1] <= (sides[0] if len(sides) == 2 else set()):
        raise InputError(f"- {min(sides[-1])} would remove a term that is not there. {_ARITHMETIC}, as in I(a - b).")
    if symbol in ("/", "|", ".", "in"):
        raise InputError(f"The operator {symbol} is not supported. {_ARITHMETIC}, as in I(a / b).")
    return set().union(*sides)
