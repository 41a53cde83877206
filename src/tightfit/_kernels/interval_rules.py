"""The range of each elementary operation on intervals, rounded outward.

See Moore, Kearfott and Cloud, Introduction to Interval Analysis (2009). The system's elementary functions are taken to
be right to within 8 units in the last place.
"""

import math

import numpy as np

from tightfit._kernels.jit import exact_helper
from tightfit._utils.arrays import EPS

#: The name of each operation, in the order of its code. Those before `negative` take two operands.
OPERATIONS = (
    *("parameter", "column", "add", "subtract", "multiply", "gate", "divide", "power"),
    *("min", "max", "hypot", "arctan2", "less", "less_equal", "equal"),
    *("negative", "abs", "sign", "floor", "round", "sin", "cos", "tan", "cosh", "arccos", "erfc"),
    *("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "arcsin", "arctan"),
    *("sinh", "tanh", "arcsinh", "arccosh", "arctanh", "erf"),
)
PARAMETER, COLUMN, ADD, SUBTRACT, MULTIPLY, GATE, DIVIDE, POWER = range(8)
MIN, MAX, HYPOT, ARCTAN2, LESS, LESS_EQUAL, EQUAL = range(8, 15)
NEGATIVE, ABS, SIGN, FLOOR, ROUND, SIN, COS, TAN, COSH, ARCCOS, ERFC = range(15, 26)
SQRT, EXP, EXPM1, LOG, LOG1P, LOG2, LOG10, ARCSIN, ARCTAN = range(26, 35)
SINH, TANH, ARCSINH, ARCCOSH, ARCTANH, ERF = range(35, 41)

#: On a box, a function is defined and continuous all over, or has gaps or jumps, or is defined nowhere.
CONTINUOUS, BROKEN, UNDEFINED = range(3)

#: Relative errors: of one rounded operation and of a library function, each with that of the widening itself.
ONE_ROUNDING = 1.5 * EPS
LIBRARY_ROUNDING = 10 * EPS
#: Covers any underflow.
UNDERFLOW = 1e-300
#: A lower end that has overflowed is at least this.
HUGE = 1e308

Interval = tuple[float, float]
#: An interval, and how the function behaves on the operands' intervals.
Range = tuple[float, float, int]


@exact_helper
def outward(low: float, high: float, share: float) -> Interval:
    """Widen an interval by a share of each end. An end that is NaN becomes infinite."""
    low = -np.inf if math.isnan(low) else min(low, HUGE)
    high = np.inf if math.isnan(high) else max(high, -HUGE)
    return low - abs(low) * share - UNDERFLOW, high + abs(high) * share + UNDERFLOW


@exact_helper
def total(a: float, b: float, c: float, d: float) -> Interval:
    """[a, b] + [c, d]. A sum of doubles that comes out as 0 is exact."""
    low = a + c
    high = b + d
    if low == 0 and high == 0:
        return 0.0, 0.0
    return outward(low, high, ONE_ROUNDING)


@exact_helper
def _end_product(a: float, b: float) -> float:
    """An infinite end stands for ever larger numbers, so 0 times it is 0."""
    return a * b if a and b else 0.0


@exact_helper
def _hull(p: float, q: float, r: float, s: float, share: float) -> Interval:
    return outward(min(min(p, q), min(r, s)), max(max(p, q), max(r, s)), share)


@exact_helper
def product(a: float, b: float, c: float, d: float) -> Interval:
    """[a, b] × [c, d]."""
    if (a == 0 and b == 0) or (c == 0 and d == 0):
        return 0.0, 0.0
    low, high = _hull(_end_product(a, c), _end_product(a, d), _end_product(b, c), _end_product(b, d), ONE_ROUNDING)
    # Widening must not take a product across 0, or a quotient by it would have a pole.
    if (a >= 0 and c >= 0) or (b <= 0 and d <= 0):
        low = max(low, 0.0)
    if (a >= 0 and d <= 0) or (b <= 0 and c >= 0):
        high = min(high, 0.0)
    return low, high


@exact_helper
def _quotient(a: float, b: float, c: float, d: float) -> Range:
    if c < 0 < d or (c == 0 and d == 0):
        least, most = -np.inf, np.inf
    else:
        least, most = outward(1 / d if d else -np.inf, 1 / c if c else np.inf, ONE_ROUNDING)
    low, high = product(a, b, least, most)
    return low, high, BROKEN if c <= 0 <= d else CONTINUOUS


@exact_helper
def _magnitudes(a: float, b: float) -> Interval:
    return max(max(a, -b), 0.0), max(-a, b)


@exact_helper
def _odd_power(a: float, b: float, exponent: float) -> Interval:
    if exponent > 0:
        return outward(a**exponent, b**exponent, LIBRARY_ROUNDING)
    if a <= 0 <= b:
        return -np.inf, np.inf
    return outward(b**exponent, a**exponent, LIBRARY_ROUNDING)


@exact_helper
def _power(a: float, b: float, c: float, d: float) -> Range:
    """[a, b] ** [c, d]. A negative base is defined only for whole exponents."""
    some_whole = np.ceil(c) <= d
    one_whole = some_whole and c == d
    if b < 0 and not some_whole:
        return -np.inf, np.inf, UNDEFINED
    if a == 0 and b == 0 and c > 0:
        return 0.0, 0.0, CONTINUOUS
    has_gap = (a < 0 and not one_whole) or (a <= 0 <= b and c <= 0)
    state = BROKEN if has_gap else CONTINUOUS
    if c == d and c % 2 == 1:
        low, high = _odd_power(a, b, c)
        return low, high, state

    small, large = _magnitudes(a, b) if some_whole else (max(a, 0.0), max(b, 0.0))
    if c == 2 and d == 2:
        low, high = outward(small * small, large * large, ONE_ROUNDING)
    elif c == d:
        low, high = _hull(small**c, small**c, large**c, large**c, LIBRARY_ROUNDING)
    else:
        low, high = _hull(small**c, small**d, large**c, large**d, LIBRARY_ROUNDING)
    may_be_negative = a < 0 and some_whole and not one_whole
    return -high if may_be_negative else max(low, 0.0), high, state


@exact_helper
def _angle(a: float, b: float, c: float, d: float) -> Range:
    """arctan2([a, b], [c, d]). Away from the origin and the jump from π to −π, the extremes are at corners."""
    has_origin = a <= 0 <= b and c <= 0 <= d
    if has_origin or (a < 0 <= b and c < 0):
        low, high = outward(-np.pi, np.pi, ONE_ROUNDING)
        return low, high, BROKEN
    a += 0.0  # −0 would count as below the axis
    b += 0.0
    low, high = _hull(math.atan2(a, c), math.atan2(a, d), math.atan2(b, c), math.atan2(b, d), LIBRARY_ROUNDING)
    return low, high, CONTINUOUS


@exact_helper
def _steps(low: float, high: float) -> Range:
    """Of a function that is constant between its jumps."""
    return low, high, CONTINUOUS if low == high else BROKEN


@exact_helper
def _truth(everywhere: bool, somewhere: bool) -> Range:
    return _steps(1.0 if everywhere else 0.0, 1.0 if somewhere else 0.0)


@exact_helper
def binary(operation: int, a: float, b: float, c: float, d: float) -> Range:
    """The range of an operation on [a, b] and [c, d], other than a sum, a difference or a product."""
    if operation == DIVIDE:
        return _quotient(a, b, c, d)
    if operation == POWER:
        return _power(a, b, c, d)
    if operation == MIN:
        return min(a, c), min(b, d), CONTINUOUS
    if operation == MAX:
        return max(a, c), max(b, d), CONTINUOUS
    if operation == HYPOT:
        a, b = _magnitudes(a, b)
        c, d = _magnitudes(c, d)
        low, high = outward(math.hypot(a, c), math.hypot(b, d), LIBRARY_ROUNDING)
        return max(low, 0.0), high, CONTINUOUS
    if operation == ARCTAN2:
        return _angle(a, b, c, d)
    if operation == LESS:
        return _truth(b < c, a < d)
    if operation == LESS_EQUAL:
        return _truth(b <= c, a <= d)
    return _truth(a == b == c == d, a <= d and c <= b)


@exact_helper
def _wave(a: float, b: float, at_a: float, at_b: float, peak: float) -> Interval:
    """Of a sine wave that has these values at the ends of [a, b], and a peak at `peak` half turns."""
    first, last = outward(a / np.pi - peak, b / np.pi - peak, 4 * EPS)
    first -= 4 * EPS
    last += 4 * EPS
    if not last - first < 2:
        return -1.0, 1.0
    low, high = outward(min(at_a, at_b), max(at_a, at_b), LIBRARY_ROUNDING)
    has_trough = np.ceil((first - 1) / 2) <= (last - 1) / 2
    has_peak = np.ceil(first / 2) <= last / 2
    return -1.0 if has_trough else max(low, -1.0), 1.0 if has_peak else min(high, 1.0)


@exact_helper
def monotone(operation: int, x: float) -> float:
    """The value of an operation from TAN on. Each is monotone on a stretch that its callers know."""
    if operation == EXP:
        return math.exp(x)
    if operation == LOG:
        return math.log(x)
    if operation == SQRT:
        return math.sqrt(x)
    if operation == EXPM1:
        return math.expm1(x)
    if operation == LOG1P:
        return math.log1p(x)
    if operation == LOG2:
        return np.log2(x)
    if operation == LOG10:
        return math.log10(x)
    if operation == TAN:
        return math.tan(x)
    if operation == ARCSIN:
        return math.asin(x)
    if operation == ARCCOS:
        return math.acos(x)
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
    if operation == ARCCOSH:
        return math.acosh(x)
    if operation == ARCTANH:
        return math.atanh(x)
    if operation == ERF:
        return math.erf(x)
    return math.erfc(x)


@exact_helper
def _domain(operation: int) -> Interval:
    if operation in (SQRT, LOG, LOG2, LOG10):
        return 0.0, np.inf
    if operation in (ARCSIN, ARCCOS, ARCTANH):
        return -1.0, 1.0
    if operation == LOG1P:
        return -1.0, np.inf
    if operation == ARCCOSH:
        return 1.0, np.inf
    return -np.inf, np.inf


@exact_helper
def _monotone_range(operation: int, a: float, b: float) -> Range:
    start, stop = _domain(operation)
    if b < start or a > stop:
        return -np.inf, np.inf, UNDEFINED
    first = monotone(operation, max(a, start))
    last = monotone(operation, min(b, stop))
    low, high = outward(min(first, last), max(first, last), LIBRARY_ROUNDING)
    if operation in (EXP, SQRT):
        low = max(low, 0.0)
    return low, high, BROKEN if a < start or b > stop else CONTINUOUS


@exact_helper
def unary(operation: int, a: float, b: float) -> Range:
    """The range of a function of one argument on [a, b]."""
    if operation == NEGATIVE:
        return -b, -a, CONTINUOUS
    if operation == SIGN:
        return _steps(np.sign(a), np.sign(b))
    if operation == FLOOR:
        return _steps(np.floor(a), np.floor(b))
    if operation == ROUND:
        return _steps(np.rint(a), np.rint(b))
    if operation == SIN:
        low, high = _wave(a, b, math.sin(a), math.sin(b), 0.5)
        return low, high, CONTINUOUS
    if operation in (COS, TAN):
        low, high = _wave(a, b, math.cos(a), math.cos(b), 0.0)
        if operation == COS:
            return low, high, CONTINUOUS
        if low <= 0 <= high:  # the tangent has a pole where the cosine is 0
            return -np.inf, np.inf, BROKEN
    if operation in (ABS, COSH):
        a, b = _magnitudes(a, b)
        if operation == ABS:
            return a, b, CONTINUOUS
    return _monotone_range(operation, a, b)
