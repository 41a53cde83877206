"""Printing never makes a limit tighter. The reference is exact rational arithmetic."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tightfit.reporting import digits

DOUBLES = st.floats(-1e150, 1e150)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(DOUBLES, DOUBLES)
def test_printed_limits_hold_the_limits_and_are_hardly_wider(first, second):
    lower, upper = sorted([first, second])
    printed_lower, printed_upper = digits.outward(lower, upper)
    assert float(printed_lower) <= lower <= upper <= float(printed_upper)
    if lower < upper:
        width = Fraction(repr(upper)) - Fraction(repr(lower))
        assert Fraction(printed_upper) - Fraction(printed_lower) <= Fraction("1.003") * width


def test_rounding_is_outward_where_the_nearest_digit_is_inward():
    assert digits.outward(0.10009, 1.20001) == ("0.100", "1.201")
    assert digits.outward(-1.20001, -0.10009) == ("-1.201", "-0.100")


@pytest.mark.parametrize(("risk", "text"), [(0.05, "95 %"), (0.0455, "95.45 %"), (1e-12, "99.9999999999 %")])
def test_a_coverage_probability_is_never_rounded_up(risk, text):
    assert digits.percent(risk) == text
