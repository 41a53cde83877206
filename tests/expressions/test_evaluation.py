"""Expressions on columns of any type, against exact rationals and 60-digit values."""

from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression

EXACT = {name: getattr(mpmath, name) for name in ("exp", "log", "sqrt", "sin", "tan", "erf", "hypot", "log10")}
EXACT |= {"max": max, "min": min, "abs": abs, "number": mpmath.mpf}
LEAVES = st.sampled_from(["a", "b", "c", "k", "n", "number('2')", "number('0.1')", "number('300.25')"])
EXPRESSIONS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["exp", "log", "sqrt", "sin", "tan", "erf", "abs", "log10"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["max", "min", "hypot"]), inner, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from("+--*/"), inner)
        | st.builds("({})**{}".format, inner, st.sampled_from(["2", "3", "-1", "7"]))
    ),
    max_leaves=5,
)
#: The decimals that were meant, which are close enough to cancel.
MEANT = {
    "a": ["300.123456789012345678", "0.2", "1.0000001"],
    "b": ["300.123756789", "0.3", "0.99999"],
    "c": ["300.25000000000001", "0.1", "1.000000000001"],
    "k": ["300", "-3", "1"],
    "n": ["1800000000000000037", "9007199254740993", "2"],
}
TYPES = {"a": np.float64, "b": np.float32, "c": np.float64, "k": np.int16, "n": np.int64}
FRAME = pd.DataFrame({name: np.array(texts).astype(TYPES[name]) for name, texts in MEANT.items()})


@settings(max_examples=400)
@given(EXPRESSIONS)
def test_the_rounding_error_bound_holds(text):
    found = Scope(FRAME, {}).doubles(Expression.parse(text.replace("number('", "(").replace("')", ")")))
    for row in np.flatnonzero(np.abs(found.values) < 1e100):
        with mpmath.workdps(60):
            try:
                exact = eval(text, EXACT | {name: mpmath.mpf(texts[row]) for name, texts in MEANT.items()})
            except (ArithmeticError, TypeError, MemoryError):
                continue
            if isinstance(exact, mpmath.mpf):
                assert not abs(exact - found.values[row]) > found.error[row] + 1e-40


def test_the_bound_is_close():
    errors = {text: Scope(FRAME, {}).doubles(Expression.parse(text)).error[0] for text in ("a - b", "a - c", "n - k")}
    assert 1.5e-5 < errors["a - b"] < 1.6e-5
    assert errors["a - c"] < 7e-14
    assert errors["n - k"] < 256


INTEGERS = st.sampled_from([np.int8, np.uint8, np.int32, np.int64, np.uint64]).flatmap(
    lambda kind: st.lists(
        st.integers(np.iinfo(kind).min, np.iinfo(kind).max) | st.sampled_from([np.iinfo(kind).min, np.iinfo(kind).max]),
        min_size=2,
        max_size=2,
    ).map(lambda values: np.array(values, kind))
)


@settings(max_examples=100)
@given(
    INTEGERS, INTEGERS, st.sampled_from(["a - b", "-a - abs(b) + a", "(a - b) - (a + 1)", "a % 7 - b // 3", "a < b"])
)
def test_integers_neither_overflow_nor_lose_digits(a, b, text):
    found = Scope(pd.DataFrame({"a": a, "b": b}), {}).value(Expression.parse(text))
    expected = [eval(text, {"a": int(first), "b": int(second)}) for first, second in zip(a, b, strict=True)]
    assert [Fraction(int(count), found.denominator) for count in found.counts] == expected
