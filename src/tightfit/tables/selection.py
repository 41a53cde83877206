"""Choosing rows by a condition such as "t <= 760 and unit == 'A'"."""

import ast
import operator
import re
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools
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


_OPERATORS: dict[type, Any] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda column, values: column.isin(values),
    ast.NotIn: lambda column, values: ~column.isin(values),
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.USub: operator.neg,
    ast.Not: np.logical_not,
}


class Selection:
    """A parsed condition. `line` stands for a row's label, and `x == x` is false where x is blank."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f'where must be a condition such as "t <= 760", not {type(text).__name__}.')
        self.text = text
        self._tree, self._quoted = parsed(text, "The condition")
        self.columns = [name for name in columns_in(self._tree, self._quoted) if name not in ("line", "abs")]
        # A column that is compared with quoted text is read as text, so that '007' stays apart from '7'.
        self.worded = {
            self._quoted.get(node.left.id, node.left.id)
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Compare)
            and isinstance(node.left, ast.Name)
            and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn)
            and any(isinstance(getattr(part, "value", 0), str) for part in ast.walk(node.comparators[0]))
        }

    def chosen(self, frame: pd.DataFrame) -> Bools:
        """Which rows meet the condition."""
        try:
            result = np.asarray(self._value(self._tree, frame))
        except (TypeError, KeyError, AttributeError, ZeroDivisionError, ValueError) as error:
            raise InputError(
                f"The condition {self.text!r} cannot be applied ({error}). Use comparisons, in, and, or and not."
            ) from None
        if result.dtype != bool or result.shape != (len(frame),):
            raise InputError(f'{self.text!r} is not true or false for each row. Write a condition such as "t <= 760".')
        return result

    def _value(self, node: ast.expr, frame: pd.DataFrame) -> Any:
        def value(part: ast.expr) -> Any:
            return self._value(part, frame)

        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return frame.index.to_series() if node.id == "line" else frame[self._quoted.get(node.id, node.id)]
            case ast.List() | ast.Tuple():
                return [value(item) for item in node.elts]
            case ast.Call(func=ast.Name(id="abs"), args=[inner]):
                return abs(value(inner))
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](value(node.operand))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.BoolOp():
                return reduce(_OPERATORS[type(node.op)], map(value, node.values))
            case ast.Compare():
                sides = [value(side) for side in (node.left, *node.comparators)]
                steps = zip(node.ops, sides, sides[1:], strict=False)
                return reduce(operator.and_, (_OPERATORS[type(op)](a, b) for op, a, b in steps))
        raise TypeError(f"{ast.unparse(node)} is not allowed")
