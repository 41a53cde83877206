"""A model written as text. It is checked against a list of operations and becomes a tape; it is never run as Python."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.intervals import COLUMN, EXP, OPERATIONS, PARAMETER, POWER
from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.expressions.syntax import parsed
from tightfit.sets.paving import Tape

_BINARY = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_SHORT = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")} | {"ln": "log"}
FUNCTIONS = ("abs", "sqrt", *OPERATIONS[EXP:], "arccos", "log10", "log2")
CONSTANTS = {"pi": math.pi}
_LONGEST = 2000

#: An operation with its two operands, or a leaf with a name or a number.
Node = tuple[str, int | str | float, int]


class _Reader:
    def __init__(self, quoted: dict[str, str]) -> None:
        self.quoted, self.nodes = quoted, dict[Node, int]()

    def add(self, operation: str, first: int | str | float, second: int = 0) -> int:
        return self.nodes.setdefault((operation, first, second), len(self.nodes))

    def read(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool) and abs(value) <= 1e150:
                return self.add("number", float(value))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)) if value > 0:
                return self.read(ast.Constant(-value))
            case ast.Name(id=name):
                return self.add("name", self.quoted.get(name, name))
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return self.add("negative", self.read(operand)) if isinstance(sign, ast.USub) else self.read(operand)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _BINARY:
                return self.add(_BINARY[type(operator)], self.read(left), self.read(right))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if _SHORT.get(name, name) in FUNCTIONS:
                return self.call(_SHORT.get(name, name), self.read(argument))
        raise InputError(
            f"The model cannot use {ast.unparse(node)[:80]!r}. It may have numbers, names, + - * / **, and these "
            f"functions of one argument: {checks.listed(FUNCTIONS, 30)}."
        )

    def call(self, name: str, argument: int) -> int:
        if name == "arccos":
            return self.add("subtract", self.add("number", math.pi / 2), self.add("arcsin", argument))
        if name in ("log10", "log2"):
            return self.add("divide", self.add("log", argument), self.add("number", math.log(int(name[3:]))))
        return self.add(name, argument)


def read_nodes(text: str) -> list[Node]:
    """The distinct parts of an expression, each after its operands. ^ is a power."""
    if len(text) > _LONGEST:
        raise InputError(f"The model is past the limit of {_LONGEST:,} characters.")
    pieces = text.split("`")
    pieces[::2] = [piece.replace("^", "**") for piece in pieces[::2]]
    tree, quoted = parsed("`".join(pieces), "The model")
    try:
        (reader := _Reader(quoted)).read(tree)
    except RecursionError:
        raise InputError("The model is nested too deeply.") from None
    return list(reader.nodes)


def names_in(nodes: list[Node]) -> list[str]:
    """In the order of their first use."""
    return [str(name) for operation, name, _ in nodes if operation == "name"]


@dataclass(frozen=True)
class Expression:
    """The code of a tape. Its columns are the `inputs`, and then the `numbers`."""

    code: Ints
    inputs: tuple[str, ...]
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, nodes: list[Node], parameters: Sequence[str]) -> Self:
        """Every name that is no parameter and no constant is a column."""
        inputs = [name for name in names_in(nodes) if name not in parameters and name not in CONSTANTS]
        numbers, code = list[float](), list[tuple[int, int, int, int]]()
        for operation, first, second in nodes:
            if operation == "name" and first in parameters:
                code.append((PARAMETER, parameters.index(first), 0, 1))
            elif operation == "name" and first in inputs:
                code.append((COLUMN, inputs.index(first), 0, 0))
            elif operation in ("name", "number"):
                code.append((COLUMN, len(inputs) + len(numbers), 0, 0))
                numbers.append(CONSTANTS[first] if isinstance(first, str) else first)
            else:
                index, first = OPERATIONS.index(operation), int(first)
                code.append((index, first, second, code[first][3] | (code[second][3] if index <= POWER else 0)))
        return cls(np.array(code, np.int64), tuple(inputs), tuple(numbers))

    def tape(self, inputs: Floats) -> Tape:
        """For rows of inputs. A number that is not whole stands for a decimal, which may be an ulp or two away."""
        columns = np.c_[inputs, np.tile(self.numbers, (len(inputs), 1))]
        doubt = np.where((columns == columns.round()) & (np.abs(columns) < 2**53), 0.0, 2 * EPS * np.abs(columns))
        return Tape(self.code, np.stack([columns - doubt, columns + doubt], axis=2))

    def values(self, params: Floats, inputs: Floats) -> Floats:
        """For each row of `params` (down), at each row of `inputs` (across). NaN where the model is undefined."""
        columns, nodes = [*inputs.T, *map(np.float64, self.numbers)], list[Floats]()
        with np.errstate(all="ignore"):
            for operation, first, second, _ in self.code.tolist():
                if operation <= COLUMN:
                    nodes.append(params[:, first, None] if operation == PARAMETER else columns[first])
                else:
                    nodes.append(
                        getattr(np, OPERATIONS[operation])(*(nodes[first], nodes[second])[: 1 + (operation <= POWER)])
                    )
        return np.broadcast_to(nodes[-1], (len(params), len(inputs)))
