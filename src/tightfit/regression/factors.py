"""The factors of a formula as they are written: an expression, perhaps inside C(...), poly(...) or a spline."""

import ast
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tightfit.errors import InputError
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, named
from tightfit.expressions.reader import Reader, is_condition
from tightfit.expressions.syntax import called, dotted, name_of, parsed, shortened

_CUBIC = ("df", "knots", "lower_bound", "upper_bound", "constraints", "extrapolation")
#: The functions that make several columns of X from an expression, each with the names of its further arguments.
EXPANSIONS = {
    "C": ("contrasts", "levels"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation"),
    "cr": _CUBIC,
    "cs": _CUBIC,
    "cc": _CUBIC,
}
#: The functions that learn a number or two from the fitted rows, with their further arguments and the defaults.
_SCALINGS: dict[str, dict[str, Any]] = {
    "center": {},
    "scale": {"center": True, "scale": True, "ddof": 1},
    "standardize": {"center": True, "rescale": True, "ddof": 0},
}


@dataclass(frozen=True)
class Statistic:
    """A number that center or scale learns. Without `ddof` it is the mean, and with it the root mean square."""

    name: str
    of: Expression
    ddof: float | None = None

    def learned(self, scope: Scope) -> float:
        """Its value on the fitted rows."""
        values = scope.doubles(self.of).values
        with np.errstate(all="ignore"):
            value = values.mean() if self.ddof is None else np.sqrt(np.sum(values**2) / (len(values) - self.ddof))
        # Whatever is not finite is reported later, with the rows that it comes from.
        return float(value) if np.isfinite(value) else 0.0


@dataclass(frozen=True)
class Call:
    """A call among a factor's options, such as contr.treatment(base="A")."""

    name: str
    arguments: list[Any]
    keywords: dict[str, Any]


@dataclass(frozen=True)
class Factor:
    """Two factors are the same if they are written alike, but for spaces.

    Attributes:
        label: its part of a parameter's name.
        expansion: a key of `EXPANSIONS`, or empty.
        options: the further arguments of that, by name.
        expression: its first argument, or the whole factor.
        tree: the syntax tree of that.
        statistics: those that the expression needs, each after any that it uses.
    """

    label: str
    expansion: str
    options: dict[str, Any] = field(compare=False)
    expression: Expression = field(compare=False)
    tree: ast.expr = field(compare=False)
    statistics: tuple[Statistic, ...] = field(compare=False)

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        learned = {statistic.name for statistic in self.statistics}
        return [name for name in self.expression.names if name not in learned]

    @property
    def column(self) -> str | None:
        """The column, if the expression is just one."""
        root = self.expression.root
        return str(root.leaf) if root.operation == "name" else None

    @property
    def is_condition(self) -> bool:
        """Whether the expression is true or false."""
        return is_condition(self.tree)


def read_factor(text: str) -> Factor:
    """The factor that a formula has as a name, a `quoted name`, a call or an {expression}."""
    if re.fullmatch(r"[\w.]+|`[^`]*`", text):
        name = text.strip("`")
        return Factor(name, "", {}, Expression(name, named(name)), ast.Name(f"`{name}`"), ())
    tree = parsed(text[1:-1] if text.startswith("{") and text.endswith("}") else text, "The term")
    label = ast.unparse(tree)
    reader = _TermReader()
    expansion = called(tree) if called(tree) in EXPANSIONS else ""
    options: dict[str, Any] = {}
    if expansion:
        tree, options = reader.arguments(tree, EXPANSIONS[expansion])
    root = reader.read(tree)
    while isinstance(tree, ast.Call) and called(tree) == "I":
        tree = tree.args[0]
    return Factor(label, expansion, options, Expression(label, root), tree, tuple(reader.statistics))


class _TermReader(Reader):
    """Reads the functions that only formulas have, and their options."""

    def __init__(self) -> None:
        super().__init__("A formula")
        self.statistics: list[Statistic] = []

    def call(self, tree: ast.Call) -> Node:
        name = called(tree)
        if name == "I":
            return self.read(self.arguments(tree, ())[0])
        if name == "Q":
            quoted = self.arguments(tree, ())[0]
            if not (isinstance(quoted, ast.Constant) and isinstance(quoted.value, str)):
                raise self.refusal(tree, "Q takes the name of a column in quotes.")
            return named(quoted.value)
        if name in _SCALINGS:
            return self._scaled(tree, _SCALINGS[name])
        if name in EXPANSIONS:
            raise self.refusal(tree, f"{name} gives several columns, so it cannot be part of an expression.")
        return super().call(tree)

    def arguments(self, tree: Any, names: tuple[str, ...]) -> tuple[ast.expr, dict[str, Any]]:
        """The first argument of a call, and the values of the others by name."""
        given = [*zip(names, tree.args[1:], strict=False), *((key.arg, key.value) for key in tree.keywords)]
        options = {name: self._option(value) for name, value in given}
        if not 1 <= len(tree.args) <= 1 + len(names) or len(options) < len(given) or not options.keys() <= set(names):
            raise self.refusal(tree, f"Its form is {called(tree)}({', '.join(['x', *(f'{n}=' for n in names)])}).")
        return tree.args[0], options

    def _scaled(self, tree: ast.Call, defaults: dict[str, Any]) -> Node:
        argument, given = self.arguments(tree, tuple(defaults))
        options = defaults | given
        if not all(isinstance(value, int | float) for value in options.values()):
            raise self.refusal(tree, "Its options are True, False or numbers.")
        centre = options.get("center", True)
        spread = options.get("scale", options.get("rescale", False))
        node = self.read(argument)
        # A backtick cannot be part of a column's name, so these names are free.
        text = ast.unparse(tree)
        if centre is not False:
            node = node - self._constant(centre, Statistic(f"mean in `{text}`", Expression(text, node)))
        if spread is not False:
            node = node / self._constant(
                spread, Statistic(f"size in `{text}`", Expression(text, node), options["ddof"])
            )
        return node

    def _constant(self, given: Any, statistic: Statistic) -> Node:
        if given is not True:
            return self.read(parsed(repr(given), "The term"))
        self.statistics.append(statistic)
        return named(statistic.name)

    def _option(self, tree: ast.expr) -> Any:
        """A plain value, or a `Call` for a name or a call."""
        match tree:
            case ast.Constant(value=str() | int() | None as value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._option(item) for item in items]
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
                return {key.value: self._option(value) for key, value in zip(keys, values, strict=True)}  # type: ignore[union-attr]
            case ast.Call(args=arguments, keywords=keywords) if _names_contrasts(called(tree)):
                by_name = {str(key.arg): self._option(key.value) for key in keywords}
                return Call(called(tree), [self._option(argument) for argument in arguments], by_name)
            case ast.Name() | ast.Attribute() if _names_contrasts(dotted(tree)):
                return Call(dotted(tree), [], {})
        return self._number(tree)

    def _number(self, tree: ast.expr) -> int | float:
        expression = Expression(ast.unparse(tree), Reader(self.what).read(tree))
        if expression.names:
            raise self.refusal(tree, "An option must be written out, and cannot be a column or a variable.")
        value = float(Scope(pd.DataFrame(index=[0]), {}).doubles(expression).values[0])
        if not math.isfinite(value):
            raise InputError(f"The option {shortened(expression.text)} is not a finite number.")
        has_decimals = any(isinstance(getattr(node, "value", 0), float) for node in ast.walk(tree))
        return int(value) if value.is_integer() and not has_decimals else value


def _names_contrasts(name: str) -> bool:
    return name.startswith("contr.") or name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")


def reading_of(factor: Factor) -> str | None:
    """The column that a left side is, perhaps with something else added or subtracted. Otherwise None."""
    tree = factor.tree
    others: list[ast.expr] = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
        others.append(tree.right)
        tree = tree.left
    if not others:
        return factor.column
    if not isinstance(tree, ast.Name) or name_of(tree) not in factor.columns:
        return None
    uses = [node for other in others for node in ast.walk(other) if isinstance(node, ast.Name)]
    return None if name_of(tree) in map(name_of, uses) else name_of(tree)
