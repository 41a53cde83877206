"""The elementary operations, each with its values and its derivatives, and the functions that are made from them.

To add an elementary operation, give it a row here and its range in `_kernels/interval_rules.py`.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.expressions.graph import PI, Node, apply, number

#: Takes the operands and the result. Gives a partial derivative for each operand.
Partials = Callable[..., list[Node | int]]


class Operation(NamedTuple):
    """The values of an operation on arrays, and its derivatives. Those of a function that only jumps are None."""

    values: Callable[..., Floats]
    partials: Partials | None


def _gate(x: Floats, y: Floats) -> Floats:
    """A product that is 0 wherever either factor is 0, even if the other is infinite or undefined."""
    product = x * y
    if np.isnan(product).any():
        return np.where((x == 0) | (y == 0), 0.0, product)
    return product


def _angle(y: Floats, x: Floats) -> Floats:
    """In (−π, π]. Adding 0 turns −0 into 0, for which NumPy would give −π."""
    return np.arctan2(y + 0.0, x)


def _comparison(compare: np.ufunc) -> Operation:
    """1 where it holds and 0 where it does not. It is undefined where an operand is."""
    return Operation(lambda x, y: np.where(np.isnan(x) | np.isnan(y), np.nan, compare(x, y)), None)


def _special(name: str, x: Floats) -> Any:
    from scipy import special

    return getattr(special, name)(x)


def _power_partials(x: Node, y: Node, f: Node) -> list[Node | int]:
    by_exponent = apply("gate", f, apply("log", x))
    if not isinstance(y.leaf, Fraction):
        return [apply("gate", y, x ** (y - 1)), by_exponent]
    lowered = x if y.leaf == 2 else x ** number(y.leaf - 1)
    return [apply("gate", y, lowered), by_exponent]


def _chosen(first_wins: Node) -> list[Node | int]:
    return [first_wins, apply("equal", first_wins, 0)]


def _cosine(side: Node, length: Node) -> Node:
    """side / length, which intervals would not otherwise show to be within ±1."""
    return clip(apply("gate", side, 1 / length), number(-1), number(1))


def _bell(x: Node) -> Node:
    return 2 / apply("sqrt", PI) * apply("exp", -(x**2))


OPERATIONS = {
    "add": Operation(np.add, lambda x, y, f: [1, 1]),
    "subtract": Operation(np.subtract, lambda x, y, f: [1, -1]),
    "multiply": Operation(np.multiply, lambda x, y, f: [y, x]),
    "gate": Operation(_gate, lambda x, y, f: [y, x]),
    "divide": Operation(np.divide, lambda x, y, f: [1 / y, -f / y]),
    "power": Operation(np.power, _power_partials),
    "min": Operation(np.minimum, lambda x, y, f: _chosen(apply("less", x, y))),
    "max": Operation(np.maximum, lambda x, y, f: _chosen(apply("less", y, x))),
    "hypot": Operation(np.hypot, lambda x, y, f: [_cosine(x, f), _cosine(y, f)]),
    "arctan2": Operation(_angle, lambda y, x, f: [x / (x**2 + y**2), -y / (x**2 + y**2)]),
    "less": _comparison(np.less),
    "less_equal": _comparison(np.less_equal),
    "equal": _comparison(np.equal),
    "negative": Operation(np.negative, lambda x, f: [-1]),
    "abs": Operation(np.abs, lambda x, f: [1 - 2 * apply("less", x, 0)]),
    "sign": Operation(np.sign, None),
    "floor": Operation(np.floor, None),
    "round": Operation(np.rint, None),
    "sqrt": Operation(np.sqrt, lambda x, f: [1 / (2 * f)]),
    "exp": Operation(np.exp, lambda x, f: [f]),
    "expm1": Operation(np.expm1, lambda x, f: [apply("exp", x)]),
    "log": Operation(np.log, lambda x, f: [1 / x]),
    "log1p": Operation(np.log1p, lambda x, f: [1 / (1 + x)]),
    "log2": Operation(np.log2, lambda x, f: [1 / (x * apply("log", 2))]),
    "log10": Operation(np.log10, lambda x, f: [1 / (x * apply("log", 10))]),
    "sin": Operation(np.sin, lambda x, f: [apply("cos", x)]),
    "cos": Operation(np.cos, lambda x, f: [-apply("sin", x)]),
    "tan": Operation(np.tan, lambda x, f: [1 + f**2]),
    "arcsin": Operation(np.arcsin, lambda x, f: [1 / apply("sqrt", 1 - x**2)]),
    "arccos": Operation(np.arccos, lambda x, f: [-1 / apply("sqrt", 1 - x**2)]),
    "arctan": Operation(np.arctan, lambda x, f: [1 / (1 + x**2)]),
    "sinh": Operation(np.sinh, lambda x, f: [apply("cosh", x)]),
    "cosh": Operation(np.cosh, lambda x, f: [apply("sinh", x)]),
    "tanh": Operation(np.tanh, lambda x, f: [1 / apply("cosh", x) ** 2]),
    "arcsinh": Operation(np.arcsinh, lambda x, f: [1 / apply("sqrt", 1 + x**2)]),
    "arccosh": Operation(np.arccosh, lambda x, f: [1 / apply("sqrt", x**2 - 1)]),
    "arctanh": Operation(np.arctanh, lambda x, f: [1 / (1 - x**2)]),
    "erf": Operation(partial(_special, "erf"), lambda x, f: [_bell(x)]),
    "erfc": Operation(partial(_special, "erfc"), lambda x, f: [-_bell(x)]),
}
COMPARISONS = ("less", "less_equal", "equal")


def clip(x: Node, lower: Node, upper: Node) -> Node:
    """x, held within limits."""
    return apply("min", apply("max", x, lower), upper)


def where(condition: Node, chosen: Node, otherwise: Node) -> Node:
    """One of two values. The other may be undefined."""
    fails = apply("equal", condition, 0)
    return apply("gate", apply("equal", fails, 0), chosen) + apply("gate", fails, otherwise)


def interpolated(x: Node, knots: Sequence[Fraction], values: Sequence[Node]) -> Node:
    """The broken line through a table, which is level beyond its ends.

    It is a sum of hinges, so that on an interval about a knot its slope is known to lie between those on either side.
    """
    x = clip(x, number(knots[0]), number(knots[-1]))
    are_numbers = all(isinstance(value.leaf, Fraction) for value in values)
    heights: list[Any] = [value.leaf if are_numbers else value for value in values]
    node: Callable[[Any], Node] = number if are_numbers else lambda value: value
    widths = [right - left if are_numbers else number(right - left) for left, right in pairwise(knots)]
    slopes = [(right - left) / width for (left, right), width in zip(pairwise(heights), widths, strict=True)]
    terms = [values[0], node(slopes[0]) * (x - number(knots[0]))]
    for knot, (before, after) in zip(knots[1:], pairwise(slopes), strict=False):
        terms.append(node(after - before) * apply("max", x - number(knot), 0))
    return joined("add", terms)


def joined(operation: str, nodes: list[Node]) -> Node:
    """The sum, the least or the greatest of many. A balanced tree stays shallow enough to be pickled."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    return apply(operation, joined(operation, nodes[:half]), joined(operation, nodes[half:]))


def floor_divide(x: Node, y: Node) -> Node:
    """x // y."""
    return apply("floor", x / y)


def remainder(x: Node, y: Node) -> Node:
    """x % y, which has the sign of y."""
    return x - y * floor_divide(x, y)


def _rounded(x: Node, digits: Node | None = None) -> Node:
    if digits is None:
        return apply("round", x)
    scale = apply("power", 10, digits)
    return apply("round", x * scale) / scale


def _extreme(operation: str, *operands: Node) -> Node:
    return reduce(partial(apply, operation), operands)


def _heaviside(x: Node, at_zero: Node) -> Node:
    return apply("less", 0, x) + apply("gate", apply("equal", x, 0), at_zero)


class Builtin(NamedTuple):
    """What users can call: how it builds its node, and the least and the most arguments that it takes."""

    build: Callable[..., Node]
    least: int = 1
    most: int = 1


_OF_ONE_ARGUMENT = (
    *("abs", "sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfc"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
_MOST_ARGUMENTS = 50

FUNCTIONS = {name: Builtin(partial(apply, name)) for name in _OF_ONE_ARGUMENT} | {
    "exp2": Builtin(lambda x: apply("power", 2, x)),
    "exp10": Builtin(lambda x: apply("power", 10, x)),
    "square": Builtin(lambda x: x**2),
    "cbrt": Builtin(lambda x: apply("sign", x) * apply("abs", x) ** number(Fraction(1, 3))),
    "reciprocal": Builtin(lambda x: 1 / x),
    "radians": Builtin(lambda x: x * (PI / 180)),
    "degrees": Builtin(lambda x: x * (180 / PI)),
    "ceil": Builtin(lambda x: -apply("floor", -x)),
    "trunc": Builtin(lambda x: apply("sign", x) * apply("floor", apply("abs", x))),
    "round": Builtin(_rounded, 1, 2),
    "min": Builtin(partial(_extreme, "min"), 2, _MOST_ARGUMENTS),
    "max": Builtin(partial(_extreme, "max"), 2, _MOST_ARGUMENTS),
    "hypot": Builtin(partial(_extreme, "hypot"), 2, _MOST_ARGUMENTS),
    "arctan2": Builtin(partial(apply, "arctan2"), 2, 2),
    "power": Builtin(partial(apply, "power"), 2, 2),
    "mod": Builtin(remainder, 2, 2),
    "heaviside": Builtin(_heaviside, 2, 2),
    "clip": Builtin(clip, 3, 3),
    "where": Builtin(where, 3, 3),
}

#: Other names for the same functions, as NumPy and C have them.
SPELLINGS = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")} | {
    "ln": "log",
    "absolute": "abs",
    "fabs": "abs",
    "minimum": "min",
    "maximum": "max",
    "pow": "power",
    "float_power": "power",
    "remainder": "mod",
    "rint": "round",
    "around": "round",
    "deg2rad": "radians",
    "rad2deg": "degrees",
}
