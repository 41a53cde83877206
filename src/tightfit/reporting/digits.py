"""Printing numbers so that a limit is never made tighter."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

#: Enough digits for any double, so that nothing is rounded unasked.
_EXACT = Context(prec=800)
#: The significant digits that tell all doubles apart, and the power of ten under which there are none.
ALL_DIGITS = 17
SMALLEST_PLACE = -330
#: The digits of a value whose limits have no width to go by.
PLAIN_DIGITS = 6
#: Limits are lopsided if they are this many times as wide as the distance from the value to the nearer one.
LOPSIDED = 100
#: An uncertainty is given to two significant digits (JCGM 100:2008, 7.2.6).
UNCERTAINTY_DIGITS = 2
#: This share of an uncertainty is only the rounding of its computation, which it is not rounded up for.
ONLY_ROUNDING = 1e-8
#: More digits than any instrument shows, and fewer than those that binary arithmetic disturbs.
WRITTEN_DIGITS = 12
#: Numbers with their first digit in this range of powers of ten are printed without an exponent.
POSITIONAL = range(-4, 12)


def last_place(width: float, value: float, digits: int = 4) -> int:
    """The power of ten of the last digit to print, to show `digits` digits of `width` beside `value`."""
    first = Decimal(value).adjusted() if value and math.isfinite(value) else None
    if not 0 < width < math.inf:
        return 0 if first is None else first - PLAIN_DIGITS + 1
    finest = SMALLEST_PLACE if first is None else first - ALL_DIGITS + 1
    return max(Decimal(repr(float(width))).adjusted() - digits + 1, finest)


def nearest(value: float, place: int) -> str:
    """`value` to the nearest multiple of 10**place."""
    return _text(value, place, ROUND_HALF_EVEN)


def in_column(value: float, place: int) -> str:
    """As `nearest`, but a zero too shows its place."""
    text = nearest(value, place)
    return f"{0:.{-place}f}" if text == "0" and place < 0 else text


def below(value: float, place: int) -> str:
    """`value` rounded down to a multiple of 10**place."""
    return _text(value, place, ROUND_FLOOR)


def above(value: float, place: int) -> str:
    """`value` rounded up to a multiple of 10**place."""
    return _text(value, place, ROUND_CEILING)


def beside(value: float, lower: float, upper: float, digits: int = 4) -> str:
    """A value to the last place of its limits. If one of them is very far away, the other sets that place."""
    nearer = min(value - lower, upper - value)
    width = upper - lower
    if 0 < LOPSIDED * nearer < width < math.inf:
        width = nearer
    return nearest(value, last_place(width, value, digits))


def at_least(value: float, digits: int = 4) -> str:
    """`value` rounded up to a few significant digits."""
    return above(value, last_place(abs(value), value, digits))


def significant(value: float, digits: int) -> str:
    """`value` to the nearest number with a few significant digits."""
    rounded = float(nearest(value, last_place(abs(value), value, digits)))
    return nearest(rounded, last_place(abs(rounded), rounded, digits))  # 0.09996 becomes 0.100, and not 0.1000


def with_uncertainty(value: float, half_width: float) -> tuple[str, str]:
    """A value and the ± about it: that to two digits, rounded up to cover the rounding of the value to match."""
    if not 0 < half_width < math.inf:
        return nearest(value, last_place(half_width, value)), at_least(half_width)
    half = half_width
    place = None
    while place != (coarser := last_place(half, value, UNCERTAINTY_DIGITS)):  # 0.0996 becomes 0.10
        place = coarser
        needed = (half_width + abs(float(nearest(value, place)) - value)) * (1 - ONLY_ROUNDING)
        half = max(half, float(above(needed, place)))
    return in_column(value, coarser), above(half * (1 - ONLY_ROUNDING), coarser)


def outward(lower: float, upper: float, digits: int = 4) -> tuple[str, str]:
    """Two limits, rounded away from each other, with enough digits to show their difference."""
    place = last_place(upper - lower, max((abs(x) for x in (lower, upper) if math.isfinite(x)), default=0.0), digits)
    texts = below(lower, place), above(upper, place)
    # Limits that exclude 0 must be seen to, however many decades they span.
    if lower > 0 and texts[0] == "0":
        return below(lower, last_place(lower, lower, digits)), texts[1]
    return texts[0], at_least(upper, digits) if upper < 0 and texts[1] == "0" else texts[1]


def interval(lower: float, upper: float, digits: int = 4) -> str:
    """[lower, upper], rounded outward."""
    return "[{}, {}]".format(*outward(lower, upper, digits))


def percent(risk: float) -> str:
    """The probability 1 − risk in per cent, with every digit that the risk has."""
    level = _EXACT.multiply(_EXACT.subtract(1, Decimal(repr(float(risk)))), 100)
    return f"{level.normalize(_EXACT):f} %"


def shortest(value: Any) -> str:
    """A value as a user would have typed it: a double to at most WRITTEN_DIGITS digits, and anything else as text."""
    return f"{value:.{WRITTEN_DIGITS}g}" if isinstance(value, float) else str(value)


def as_written(values: Iterable[Any], finest: int | None = None) -> list[str]:
    """Numbers down to one common place: the last that any of them needs, but not past 10**finest."""
    # str() gives a float32 its own few digits, where a double would show the error of its conversion.
    numbers = [float(str(value)) for value in values]
    place = min(0, *(int(Decimal(shortest(number)).normalize().as_tuple().exponent) for number in numbers))
    return [nearest(number, place if finest is None else max(place, finest)) for number in numbers]


def span(lower: str, upper: str) -> str:
    """Two printed limits in words, of which one may be infinite."""
    if lower == "-inf":
        return f"at most {upper}"
    return f"at least {lower}" if upper == "inf" else f"{lower} to {upper}"


def limit_rows(names: Sequence[str], values: Any, boxes: Mapping[str, Any]) -> list[list[str]]:
    """A header, and for each name its value, unless that is text already, and its limits in each titled box."""
    rows = [["", "value", *(f"{title} {side}" for title in boxes for side in ("lower", "upper"))]]
    for j, (name, value) in enumerate(zip(names, values, strict=True)):
        limits = [(lower[j], upper[j]) for lower, upper in boxes.values()]
        text = value if isinstance(value, str) else beside(value, *limits[0])
        rows.append([name, text, *(side for pair in limits for side in outward(*pair))])
    return rows


def aligned(rows: list[list[str]]) -> list[str]:
    """Lines of a table, with the first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]


def _text(value: float, place: int, rounding: str) -> str:
    if not math.isfinite(value):
        return str(float(value))
    number = Decimal(repr(float(value))).quantize(Decimal(1).scaleb(place), rounding, _EXACT)
    if not number:
        return "0"
    if number.adjusted() in POSITIONAL and place <= 0:
        return f"{number:f}"
    return f"{number:e}"
