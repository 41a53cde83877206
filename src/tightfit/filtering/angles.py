"""Angles: finding them in a model's expressions, and comparing them up to whole turns."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit.expressions.graph import PI, Node, apply, in_order, number, rebuilt
from tightfit.expressions.operations import OPERATIONS

TURN = 2 * math.pi
#: The turns that a sensor may wrap at, in radians and in degrees, and how near a number must be to count as one.
_TURNS = {"(2 * pi)": TURN, "360": 360.0}
TURN_TOLERANCE = 1e-3
#: An error within this share of a turn may be a wrap, since the angle also moves in a step.
_LIKE_A_WRAP = 0.05
#: Two periods that agree to within this share are one period, but for rounding.
_PERIOD_ROUNDING = 8 * EPS
_WAVES = ("sin", "cos", "tan")


def nearest_turn(angles: Floats, center: float | Floats, period: float = TURN) -> Floats:
    """The angles, each moved by whole turns to within half a turn of the centre."""
    return angles - period * np.rint((angles - center) / period)


def turn_among(errors: Floats) -> str | None:
    """A whole turn, as an expression, if some error is about that large."""
    near = [text for text, turn in _TURNS.items() if (np.abs(np.abs(errors) / turn - 1) < _LIKE_A_WRAP).any()]
    return near[0] if near else None


def possible_turns(allowed: Floats, lower: Floats, upper: Floats, periods: Floats) -> tuple[Floats, Floats]:
    """Limits that hold every value from `lower` to `upper` that is within `allowed`, give or take whole periods.

    If there is no such value, they miss that range. Sensors lie along the last axis, and a period of 0 is none.
    """
    low, high = allowed
    with np.errstate(all="ignore"):
        rounding = 4 * _PERIOD_ROUNDING * (np.abs(lower) + np.abs(upper) + np.abs(low) + np.abs(high) + periods)
        last = np.floor((upper - low + rounding) / periods)
        first = np.minimum(np.ceil((lower - high - rounding) / periods), last)
        least = np.fmax(low + first * periods - rounding, -np.inf)
        most = np.fmin(high + last * periods + rounding, np.inf)
    return np.where(periods > 0, least, low), np.where(periods > 0, most, high)


def _constants(root: Node) -> dict[Node, float]:
    """The value of each node that uses no name."""
    values: dict[Node, float] = {}
    for node in in_order([root]):
        if isinstance(node.leaf, Fraction | float):
            values[node] = float(node.leaf)
        elif node.operands and all(operand in values for operand in node.operands):
            with np.errstate(all="ignore"):
                operands = [np.float64(values[operand]) for operand in node.operands]
                values[node] = float(OPERATIONS[node.operation].values(*operands))
    return values


def _wrapped_angle(node: Node) -> Node | None:
    """The a in arctan2(sin(a), cos(a)), if the node is that."""
    if node.operation != "arctan2":
        return None
    sine, cosine = node.operands
    if (sine.operation, cosine.operation) == ("sin", "cos") and sine.operands == cosine.operands:
        return sine.operands[0]
    return None


def unwrapped(root: Node, angles: Sequence[str] = (), *, other_cut: bool = False) -> tuple[Node, float]:
    """An expression without the terms that only take off whole turns, and its turn; 0 if it is no angle.

    It is an angle if it is a sum with a term that is an arctan2, a remainder after whole turns, or one of `angles`.
    With `other_cut`, such an arctan2 has its jump on the positive x axis, and not on the negative one.
    """
    root = rebuilt(root, lambda node: node)  # parts that are alike become one node
    constants = _constants(root)
    found: dict[Node, tuple[Node, list[float]]] = {}
    for node in in_order([root]):
        parts = [found[operand] for operand in node.operands]
        inner = _wrapped_angle(node)
        factors = [abs(constants[operand]) for operand in node.operands if operand in constants]
        periods = [period for _, own in parts for period in own]
        if node in constants:
            found[node] = node, []
        elif inner is not None:
            found[node] = inner, [TURN]
        elif node.operation == "arctan2" and other_cut:
            found[node] = apply("arctan2", -node.operands[0], -node.operands[1]) + PI, [TURN]
        elif node.operation == "arctan2" or (node.operation == "name" and node.leaf in angles):
            found[node] = node, [TURN]
        elif node.operation in ("floor", "round"):
            found[node] = number(0), [1.0]
        elif node.operation in ("add", "subtract", "negative"):
            found[node] = apply(node.operation, *[part for part, _ in parts]), periods
        elif node.operation == "multiply" and factors:
            found[node] = apply("multiply", *[part for part, _ in parts]), [factors[0] * each for each in periods]
        elif node.operation == "divide" and constants.get(node.operands[1]):
            found[node] = parts[0][0] / node.operands[1], [each / factors[0] for each in periods]
        else:
            found[node] = node, []
        found[node] = found[node][0], sorted(set(found[node][1]))
    plain, periods = found[root]
    is_one_period = periods and periods[-1] - periods[0] <= _PERIOD_ROUNDING * periods[0]
    if is_one_period and any(abs(periods[0] / turn - 1) < TURN_TOLERANCE for turn in _TURNS.values()):
        return plain, periods[0]
    return root, 0.0


def turns_gained(root: Node, name: str) -> float | None:
    """How many times 2π an expression gains when a name gains 2π. None if that is not the same everywhere."""
    constants = _constants(root)
    gained: dict[Node, float | None] = {}
    for node in in_order([root]):
        gains = [gain for operand in node.operands if (gain := gained[operand]) is not None]
        factors = [constants[operand] for operand in node.operands if operand in constants]
        if len(gains) < len(node.operands):
            gained[node] = None
        elif node.operation == "name":
            gained[node] = float(node.leaf == name)
        elif not any(gains) or (node.operation in _WAVES and gains[0].is_integer()):
            gained[node] = 0.0
        elif node.operation == "add":
            gained[node] = gains[0] + gains[1]
        elif node.operation == "subtract":
            gained[node] = gains[0] - gains[1]
        elif node.operation == "negative":
            gained[node] = -gains[0]
        elif node.operation == "multiply" and factors:
            gained[node] = factors[0] * sum(gains)
        elif node.operation == "divide" and constants.get(node.operands[1]):
            gained[node] = gains[0] / factors[0]
        else:
            gained[node] = None
    return gained[root]


def is_whole_periods(gain: float | None, period: float) -> bool:
    """Whether a gain from `turns_gained` is lost on a sensor with this period, which is 0 if it has none."""
    if not gain or not period:
        return gain == 0
    periods = gain * TURN / period
    return bool(abs(periods - np.rint(periods)) <= _PERIOD_ROUNDING * abs(periods))


def is_under_sine(roots: Sequence[Node], name: str) -> bool:
    """Whether some expression takes a sine, cosine or tangent that turns with this name."""
    waves = [node for node in in_order(roots) if node.operation in _WAVES]
    return any(turns_gained(wave.operands[0], name) for wave in waves)
