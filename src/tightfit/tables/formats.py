"""A workbook's stored numbers under their formats (ECMA-376, part 1, section 18.8.31): in full, and as displayed."""

import datetime
import operator
import re
from functools import cache

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER
from tightfit.tables.numerals import DOUBLE_DIGITS

SECONDS_A_DAY = 86_400
#: Day 0 of a workbook, by whether it counts from 1904.
EPOCHS = (datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1))
_LAST_DAY = 2_950_000  # near the year 9999
#: Fewer days than this, which reach to 1927, are a duration. If the format shows a year, only those of 1900 are.
FIRST_DATE = 10_000
_FIRST_DATE_WITH_YEAR = 367
_GENERAL_DIGITS = 10  # the most that the format General displays
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![<=>]|h+\]|m+\]|s+\])[^\]]*\]')  # with colours and currencies
_DECORATION = re.compile(r"\[.*\]|[-+() $€£]")
_DIGITS = re.compile(r"(?P<whole>[#,?0]*[0#])(?:\.(?P<fixed>0*)(?P<optional>[#?]*))?(?P<exponent>e0+)?(?P<percent>%)?")
_CONDITION = re.compile(r"\[([<=>]+) *([-+]?[\d.]+(?:e[-+]?\d+)?)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, "<>": operator.ne, ">=": operator.ge, ">": operator.gt}
#: By the number of sections, when each applies if it does not say.
_DEFAULT_CONDITIONS = {1: [""], 2: ["[>=0]", ""], 3: ["[>0]", "[<0]", ""]}


def written(value: float, number_format: str, epoch: datetime.datetime) -> tuple[str, str]:
    """A number or a time in full, and with the digits that its format displays, or "" if those tell nothing."""
    sections = _sections(number_format)
    if re.search("[dhmsy]", sections[0]):
        return _time(value, sections[0], epoch), ""
    is_whole = value % 1 == 0 and abs(value) < LARGEST_EXACT_INTEGER
    return str(int(value) if is_whole else value), _displayed(value, _section_for(value, sections))


@cache
def _sections(number_format: str) -> list[str]:
    """The sections for numbers, without their literal text. A fourth, or a last one with @, is for text."""
    sections = _LITERAL.sub("", number_format.lower()).split(";")[:3]
    return (sections[:-1] or ["general"]) if "@" in sections[-1] else sections


def _section_for(value: float, sections: list[str]) -> str:
    for section, default in zip(sections, _DEFAULT_CONDITIONS[len(sections)], strict=True):
        condition = _CONDITION.search(section + default)
        if condition is None or (condition[1] in _TESTS and _TESTS[condition[1]](value, float(condition[2]))):
            return _DECORATION.sub("", section)
    return ""


def _displayed(value: float, section: str) -> str:
    if section == "general":
        # Digits past those that a double holds are left over from arithmetic, as in 1.4000000000000001.
        general = f"{value:.{DOUBLE_DIGITS}g}"
        return general if float(general) == float(f"{value:.{_GENERAL_DIGITS}g}") else ""
    form = _DIGITS.fullmatch(section)
    if form is None:
        return ""
    fixed = len(form["fixed"] or "")
    if form["exponent"]:  # under ##0.0E+0 the exponent is a multiple of 3, and more digits stand before the point
        power = int(f"{value:e}".partition("e")[2])
        return f"{value:.{fixed + power % len(form['whole'])}e}"
    fixed += 2 if form["percent"] else 0
    whole, _, decimals = f"{value:.{fixed + len(form['optional'] or '')}f}".partition(".")
    return f"{whole}.{decimals[:fixed]}{decimals[fixed:].rstrip('0')}"


def _time(days: float, section: str, epoch: datetime.datetime) -> str:
    """A count of days as a date or a duration, with the fewest decimals of a second that give the stored number."""
    if not abs(days) < _LAST_DAY:
        return "#NUM!"
    whole, share = divmod(abs(days), 1)
    for decimals in range(10):
        seconds = round(share * SECONDS_A_DAY, decimals)
        again = whole + seconds / SECONDS_A_DAY
        if any(float(f"{again:.{digits}g}") == abs(days) for digits in (15, 16, 17)):  # as writers store a double
            break
    count = int(whole) * SECONDS_A_DAY + int(seconds)
    fraction = f"{seconds % 1:.{decimals}f}"[1:]
    if days < (_FIRST_DATE_WITH_YEAR if "y" in section else FIRST_DATE) or re.search(r"\[[hms]", section):
        return f"{'-' * (days < 0)}{count // 3600}:{count // 60 % 60:02}:{count % 60:02}{fraction}"
    return f"{epoch + datetime.timedelta(seconds=count)}{fraction}"
