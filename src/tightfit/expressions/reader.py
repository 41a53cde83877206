"""From a syntax tree to a graph. What is not listed here is refused."""

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.expressions.graph import PI, Node, apply, named, number
from tightfit.expressions.operations import FUNCTIONS, SPELLINGS, floor_divide, interpolated, joined, remainder, where
from tightfit.expressions.syntax import DecimalLiteral, called, dotted, name_of, shortened

_ARITHMETIC: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.FloorDiv: floor_divide,
    ast.Mod: remainder,
}
_COMPARISONS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Lt: lambda x, y: apply("less", x, y),
    ast.LtE: lambda x, y: apply("less_equal", x, y),
    ast.Gt: lambda x, y: apply("less", y, x),
    ast.GtE: lambda x, y: apply("less_equal", y, x),
    ast.Eq: lambda x, y: apply("equal", x, y),
    ast.NotEq: lambda x, y: _negation(apply("equal", x, y)),
}
#: A condition is 1 or 0, so "and" is the smaller of two and "or" the larger.
_LOGIC = {ast.And: "min", ast.BitAnd: "min", ast.Or: "max", ast.BitOr: "max"}
_NUMPY_CONSTANTS = {"pi": PI, "e": number(math.e)}
_OF_WHOLE_COLUMNS = (
    *("mean", "median", "average", "std", "var", "sum", "prod", "min", "max", "ptp", "len", "quantile", "rank"),
    *("cumsum", "cumprod", "diff", "gradient", "shift", "lag", "roll", "rolling", "unwrap", "iloc"),
)


def _negation(condition: Node) -> Node:
    return apply("equal", condition, 0)


def is_condition(tree: ast.expr) -> bool:
    """Whether an expression is true or false by its form."""
    match tree:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not() | ast.Invert()):
            return True
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return True
    return False


class Reader:
    """Makes graphs from syntax trees. `what` is how a message begins, such as "The model"."""

    def __init__(self, what: str) -> None:
        self.what = what

    def read(self, tree: ast.expr) -> Node:
        """The graph of an expression whose value is a number or a truth."""
        match tree:
            case ast.Constant(value=DecimalLiteral() as value):
                return number(value.exact)
            case ast.Constant(value=int() as value):
                return number(int(value))
            case ast.Name(id="pi"):
                return PI
            case ast.Name():
                return named(name_of(tree))
            case ast.Attribute() if dotted(tree) in _NUMPY_CONSTANTS:
                return _NUMPY_CONSTANTS[dotted(tree)]
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.read(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.read(operand)
            case ast.UnaryOp(operand=operand):
                return _negation(self._condition(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.read(left), self.read(right))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _LOGIC:
                return apply(_LOGIC[type(op)], self._condition(left), self._condition(right))
            case ast.BoolOp(op=op, values=operands):
                return joined(_LOGIC[type(op)], [self._condition(operand) for operand in operands])
            case ast.Compare(left=first, ops=ops, comparators=others):
                links = [
                    self._comparison(op, *sides) for op, sides in zip(ops, pairwise([first, *others]), strict=True)
                ]
                return joined("min", links)
            case ast.IfExp(test=test, body=chosen, orelse=otherwise):
                return where(self._condition(test), self.read(chosen), self.read(otherwise))
            case ast.Call():
                return self.call(tree)
        raise self.refusal(tree)

    def call(self, tree: ast.Call) -> Node:
        """The graph of a function's call. Formulas have further functions, which they add here."""
        name = SPELLINGS.get(called(tree), called(tree))
        if name == "interp":
            return self._table(tree)
        function = FUNCTIONS.get(name)
        if function is None or tree.keywords or (len(tree.args) == 1 and name in ("min", "max")):
            raise self.refusal(tree)
        if called(tree) in ("min", "max") and isinstance(tree.func, ast.Attribute):
            raise self.refusal(tree, f"In NumPy its second argument is an axis. Within a row, write {name}(a, b).")
        if not function.least <= len(tree.args) <= function.most:
            wanted = function.least if function.least == function.most else f"{function.least} to {function.most}"
            raise self.refusal(tree, f"The number of arguments of {name} is {wanted}.")
        return function.build(*map(self.read, tree.args))

    def _table(self, tree: ast.Call) -> Node:
        match tree:
            case ast.Call(
                args=[x, ast.List(elts=xs) | ast.Tuple(elts=xs), ast.List(elts=ys) | ast.Tuple(elts=ys)], keywords=[]
            ):
                knots = [leaf for item in xs if isinstance(leaf := self.read(item).leaf, Fraction)]
                if len(xs) != len(ys) or len(xs) < 2:
                    raise self.refusal(
                        tree, f"Its lists have {len(xs)} and {len(ys)} entries, and need the same, from 2 up."
                    )
                if len(knots) < len(xs) or any(left >= right for left, right in pairwise(knots)):
                    raise self.refusal(tree, "Its first list must be of numbers that increase.")
                return interpolated(self.read(x), knots, [self.read(item) for item in ys])
        raise self.refusal(tree, "Write a value and two lists, as in interp(x, [0, 0.5, 1], [3.0, 3.7, 4.2]).")

    def refusal(self, tree: ast.expr, advice: str = "") -> InputError:
        """The error for a part of an expression."""
        return InputError(f"{self.what} cannot use {shortened(ast.unparse(tree))}. {advice or _advice(tree)}")

    def _condition(self, tree: ast.expr) -> Node:
        graph = self.read(tree)
        if not is_condition(tree):
            raise self.refusal(tree, "A condition is needed there, as in flag == 1 or (x > 1) & (x < 3).")
        return graph

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Node:
        if type(op) in _COMPARISONS:
            return _COMPARISONS[type(op)](self._compared(left), self._compared(right))
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set) and right.elts:
            value = self._compared(left)
            matches = [apply("equal", value, self._compared(item)) for item in right.elts]
            found = joined("max", matches)
            return found if isinstance(op, ast.In) else _negation(found)
        raise self.refusal(ast.Compare(left, [op], [right]), "Write == or !=, or a list, as in unit in ['A', 'B'].")

    def _compared(self, tree: ast.expr) -> Node:
        """A side of a comparison, which is the one place for quoted text."""
        if isinstance(tree, ast.Constant) and isinstance(tree.value, str):
            return Node("text", leaf=tree.value)
        return self.read(tree)


def _advice(tree: ast.expr) -> str:
    used = tree.func if isinstance(tree, ast.Call) else tree
    name = used.attr if isinstance(used, ast.Attribute) else dotted(used)
    if name in _OF_WHOLE_COLUMNS or isinstance(tree, ast.Subscript):
        return (
            "A row's value cannot depend on the other rows, or predictions would be wrong. Write the number itself, "
            "or make that a column of the data. A formula can also have center(x) and scale(x)."
        )
    if isinstance(tree, ast.Constant) and isinstance(tree.value, str):
        return "Quoted text can only be compared, as in unit == 'A'. A column's name goes in `backticks`."
    functions = checks.listed(sorted([*FUNCTIONS, "interp"]), len(FUNCTIONS) + 1)
    return f"It may have numbers, names, + - * / ** %, comparisons, and these functions: {functions}."
