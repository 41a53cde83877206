"""Interval arithmetic, rounded outward, on a tape of operations.

A row of a tape is an operation and two earlier nodes. The leaves name a parameter or a column instead. The system's
elementary functions are taken to be right to within 8 units in the last place.
"""

import math

import numpy as np

from tightfit._kernels.jit import exact_helper
from tightfit._utils.arrays import EPS, Floats, Ints

OPERATIONS = (
    *("parameter", "column", "add", "subtract", "multiply", "divide", "power", "negative", "abs", "sqrt"),
    *("exp", "log", "sin", "cos", "tan", "arcsin", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
PARAMETER, COLUMN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, NEGATIVE, ABS, SQRT = range(10)
EXP, LOG, SIN, COS, TAN, ARCSIN, ARCTAN, SINH, COSH, TANH, ARCSINH, ARCCOSH, ARCTANH = range(10, 23)
#: On a box, a function is defined and smooth all over, or defined in part or rough, or defined nowhere.
SMOOTH, ROUGH, NOWHERE = range(3)
_ONCE, _LIBRARY, _INF = 1.5 * EPS, 10 * EPS, np.inf

Interval = tuple[float, float]


@exact_helper
def _out(low: float, high: float, share: float) -> Interval:
    low, high = min(low, 1e308) if low == low else -_INF, max(high, -1e308) if high == high else _INF
    return low - abs(low) * share - 1e-300, high + abs(high) * share + 1e-300


@exact_helper
def _times(a: float, b: float, c: float, d: float) -> Interval:
    if (a == 0 and b == 0) or (c == 0 and d == 0):
        return 0.0, 0.0
    p, q, r, s = (
        a * c if a and c else 0.0,
        a * d if a and d else 0.0,
        b * c if b and c else 0.0,
        b * d if b and d else 0.0,
    )
    low, high = _out(min(min(p, q), min(r, s)), max(max(p, q), max(r, s)), _ONCE)
    return max(low, 0.0) if a >= 0 and c >= 0 else low, high


@exact_helper
def _inverse(a: float, b: float) -> Interval:
    if a < 0 < b or (a == 0 and b == 0):
        return -_INF, _INF
    return _out(1 / b if b else -_INF, 1 / a if a else _INF, _ONCE)


@exact_helper
def _sizes(a: float, b: float) -> Interval:
    return max(max(a, -b), 0.0), max(-a, b)


@exact_helper
def _power(a: float, b: float, c: float, d: float) -> Interval:
    """A negative base is defined only for whole exponents."""
    small, large = _sizes(a, b) if np.ceil(c) <= d else (max(a, 0.0), max(b, 0.0))
    if c == d and c % 2 == 1:
        return _out(a**c, b**c, _LIBRARY) if c > 0 else ((-_INF, _INF) if a <= 0 <= b else _out(b**c, a**c, _LIBRARY))
    p, q = (small * small, large * large) if c == 2 else (small**c, large**c)
    r, s = (p, q) if c == d else (small**d, large**d)
    low, high = _out(min(min(p, q), min(r, s)), max(max(p, q), max(r, s)), _LIBRARY)
    return -high if a < 0 and c < d and np.ceil(c) <= d else max(low, 0.0), high


@exact_helper
def _wave(a: float, b: float, at_a: float, at_b: float, peak: float) -> Interval:
    """Of a sine that has these values at the ends, and a peak at `peak` half turns."""
    first, last = _out(a / np.pi - peak, b / np.pi - peak, 4 * EPS)
    first, last = first - 4 * EPS, last + 4 * EPS
    low, high = _out(min(at_a, at_b), max(at_a, at_b), _LIBRARY)
    if not last - first < 2:
        return -1.0, 1.0
    return -1.0 if np.ceil((first - 1) / 2) <= (last - 1) / 2 else low, 1.0 if np.ceil(first / 2) <= last / 2 else high


@exact_helper
def _rising(operation: int, x: float) -> float:
    if operation == EXP:
        return math.exp(x)
    if operation == LOG:
        return math.log(x)
    if operation == SQRT:
        return math.sqrt(x)
    if operation == TAN:
        return math.tan(x)
    if operation == ARCSIN:
        return math.asin(x)
    if operation == ARCTAN:
        return math.atan(x)
    if operation == SINH:
        return math.sinh(x)
    if operation == COSH:
        return math.cosh(x)
    if operation == TANH:
        return math.tanh(x)
    if operation == ARCSINH:
        return math.asinh(x)
    return math.acosh(x) if operation == ARCCOSH else math.atanh(x)


@exact_helper
def _function(operation: int, a: float, b: float) -> tuple[float, float, int]:
    """The range of a function of one argument, and how smooth it is there."""
    if operation == SIN:
        low, high = _wave(a, b, math.sin(a), math.sin(b), 0.5)
        return low, high, SMOOTH
    if operation == COS:
        low, high = _wave(a, b, math.cos(a), math.cos(b), 0.0)
        return low, high, SMOOTH
    if operation == TAN:
        low, high = _wave(a, b, math.cos(a), math.cos(b), 0.0)
        if low <= 0 <= high:
            return -_INF, _INF, ROUGH
    if operation in (ABS, COSH):
        a, b = _sizes(a, b)
        if operation == ABS:
            return a, b, SMOOTH
    unit = operation in (ARCSIN, ARCTANH)
    start = -1.0 if unit else 1.0 if operation == ARCCOSH else 0.0 if operation in (LOG, SQRT) else -_INF
    stop = 1.0 if unit else _INF
    if b < start or a > stop:
        return -_INF, _INF, NOWHERE
    low, high = _out(_rising(operation, max(a, start)), _rising(operation, min(b, stop)), _LIBRARY)
    return (
        max(low, 0.0) if operation in (EXP, SQRT) else low,
        high,
        ROUGH if a < start or b > stop else SMOOTH,
    )


@exact_helper
def _slope(operation: int, a: float, b: float, low: float, high: float) -> Interval:
    """The derivative of a function of one argument on [a, b], where its values are [low, high]."""
    if operation == EXP:
        return low, high
    if operation == LOG:
        return _inverse(a, b)
    if operation == SQRT:
        return _inverse(2 * low, 2 * high)
    if operation == ABS:
        return 1.0 if a >= 0 else -1.0, -1.0 if b <= 0 and a < 0 else 1.0
    if operation in (SIN, COS, SINH, COSH):
        other = COS if operation == SIN else SIN if operation == COS else COSH if operation == SINH else SINH
        low, high, _ = _function(other, a, b)
        return (-high, -low) if operation == COS else (low, high)
    p, q = _power(low, high, 2.0, 2.0) if operation in (TAN, TANH) else _power(a, b, 2.0, 2.0)
    if operation in (TAN, ARCTAN, ARCSINH):
        p, q = _out(1 + p, 1 + q, _ONCE)
    else:
        p, q = _out(p - 1, q - 1, _ONCE) if operation == ARCCOSH else _out(1 - q, 1 - p, _ONCE)
    if operation in (ARCSIN, ARCSINH, ARCCOSH):
        p, q, _ = _function(SQRT, p, q)
    return (p, q) if operation in (TAN, TANH) else _inverse(p, q)


@exact_helper
def forward(tape: Ints, columns: Floats, box: Floats, nodes: Floats) -> int:
    """Fill nodes[k, :2] with the range of each node on a box, for one row's `columns`. Returns the smoothness."""
    state = SMOOTH
    for k in range(len(tape)):
        operation, first, second = tape[k, 0], tape[k, 1], tape[k, 2]
        if operation <= COLUMN:
            nodes[k, 0] = box[0, first] if operation == PARAMETER else columns[first, 0]
            nodes[k, 1] = box[1, first] if operation == PARAMETER else columns[first, 1]
            continue
        a, b, c, d = nodes[first, 0], nodes[first, 1], nodes[second, 0], nodes[second, 1]
        if operation <= SUBTRACT:
            low, high = (a + c, b + d) if operation == ADD else (a - d, b - c)
            low, high = (low, high) if low == 0 and high == 0 else _out(low, high, _ONCE)
        elif operation <= DIVIDE:
            if operation == DIVIDE:
                state = max(state, ROUGH if c <= 0 <= d else SMOOTH)
                c, d = _inverse(c, d)
            low, high = _times(a, b, c, d)
        elif operation == POWER:
            whole = c == d and c == np.floor(c)
            if not whole and b < 0 and np.ceil(c) > d:
                return NOWHERE
            state = max(state, ROUGH if (a < 0 and not whole) or (a <= 0 <= b and c <= 0) else SMOOTH)
            low, high = _power(a, b, c, d)
        elif operation == NEGATIVE:
            low, high = -b, -a
        else:
            low, high, here = _function(operation, a, b)
            if here == NOWHERE:
                return NOWHERE
            state = max(state, here)
        nodes[k, 0], nodes[k, 1] = low, high
    return state


@exact_helper
def backward(tape: Ints, nodes: Floats, slopes: Floats) -> None:
    """After `forward` on a smooth box: the range of the last node's derivative by each parameter.

    tape[k, 3] says whether a node depends on any parameter, and nodes[k, 2:] are work space.
    """
    for j in range(slopes.shape[1]):
        slopes[0, j] = slopes[1, j] = 0.0
    for k in range(len(tape)):
        nodes[k, 2] = nodes[k, 3] = 1.0 if k == len(tape) - 1 else 0.0
    for k in range(len(tape) - 1, -1, -1):
        operation, first, second = tape[k, 0], tape[k, 1], tape[k, 2]
        if operation == PARAMETER:
            slopes[0, first], slopes[1, first] = nodes[k, 2], nodes[k, 3]
        for side in range(0 if operation <= COLUMN else 2 if operation <= POWER else 1):
            child, (a, b), (c, d) = (
                second if side else first,
                (nodes[first, 0], nodes[first, 1]),
                (nodes[second, 0], nodes[second, 1]),
            )
            if not tape[child, 3]:
                continue
            if operation <= SUBTRACT or operation == NEGATIVE:
                p = q = -1.0 if operation == NEGATIVE or (side and operation == SUBTRACT) else 1.0
            elif operation == MULTIPLY:
                p, q = (a, b) if side else (c, d)
            elif operation == DIVIDE:
                p, q = _inverse(c, d)
                p, q = _times(-nodes[k, 1], -nodes[k, 0], p, q) if side else (p, q)
            elif operation == POWER and side:
                p, q, _ = _function(LOG, a, b)
                p, q = _times(nodes[k, 0], nodes[k, 1], p, q) if b else (0.0, 0.0)
            elif operation == POWER:
                p, q = (c - 1, d - 1) if c == d and c == np.floor(c) and abs(c) < 1e15 else _out(c - 1, d - 1, _ONCE)
                p, q = _power(a, b, p, q)
                p, q = _times(c, d, p, q)
            else:
                p, q = _slope(operation, a, b, nodes[k, 0], nodes[k, 1])
            p, q = _times(nodes[k, 2], nodes[k, 3], p, q)
            nodes[child, 2], nodes[child, 3] = _out(nodes[child, 2] + p, nodes[child, 3] + q, _ONCE)
