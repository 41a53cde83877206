"""Interval arithmetic against 50-digit values and derivatives, and the parser against arbitrary text."""

from contextlib import suppress

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tightfit as tf
from tightfit.expressions.curve import Curve
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.sets.paving import Paving
from tightfit.solvers.outcomes import EmptySet

FUNCTIONS = [
    "abs",
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "log10",
    "log2",
    "erf",
    "erfc",
]
EXACT = {name: getattr(mpmath, name.replace("arc", "a"), None) for name in FUNCTIONS}
EXACT |= {"abs": abs, "log2": lambda x: mpmath.log(x, 2)}
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "a", "b", "t", "2", "3", "0.5", "-1", "-2"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(FUNCTIONS), inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner)
        | st.builds("-({})".format, inner)
    ),
    max_leaves=5,
)


def check(text, seed):
    """No point may be pruned by limits that hold its own value, however narrow they are."""
    rng, expression = np.random.default_rng(seed), Curve(Expression.parse(text), ("a", "b"))
    middle, half = rng.uniform(-2.5, 2.5, 2), 10 ** rng.uniform(-3, 0.5, 2)
    prior, t = np.array([middle - half, middle + half]), np.array([0.0, 1.0, -2.0, 0.7])[[seed % 4]]
    terms = expression.terms_in(Scope(pd.DataFrame({"t": t}), {}))
    tested = 0
    for point in rng.uniform(*prior, (4, 2)):
        value = float(expression.program.values([*point, *t][: 2 + len(expression.inputs)])[0])
        with suppress(ArithmeticError, TypeError, ValueError), mpmath.workdps(50):
            names = dict(zip("abt", map(mpmath.mpf, (*point, *t)), strict=True))
            exact = eval(text, EXACT | names) if abs(value) < 1e8 else None
            if isinstance(exact, mpmath.mpf) and abs(exact - value) < 1e-6:
                limits = np.nextafter(float(exact), [[-np.inf], [np.inf]])
                try:
                    paving = Paving.searched(expression.tape(terms), limits, 0, prior, 2e-4)
                except EmptySet:
                    pytest.fail(f"{text} lost {point}")
                assert ((paving.boxes[:, 0] <= point) & (point <= paving.boxes[:, 1])).all(axis=1).any()
                tested += 1
    return tested


@pytest.mark.parametrize(
    "text", [*(f"{name}(a) + b / 9" for name in FUNCTIONS), "a**b", "a**t * b", "t**a", "a**-3 / b"]
)
def test_each_operation(text):
    assert sum(check(text, seed) for seed in range(40)) > 10


@settings(max_examples=400)
@given(EXPRESSIONS, st.integers(0, 10**6))
def test_compound_expressions(text, seed):
    check(text, seed)


@settings(max_examples=300)
@given(st.text("ab t01.e+-*/^()[],`'\"_=<:@\\\n\0") | st.text())
def test_the_parser_accepts_only_arithmetic(text):
    with suppress(tf.InputError):
        expression = Curve(Expression.parse(text), ("a", "b"))
        assert expression.program.jacobian(np.ones((2 + len(expression.inputs), 3))).shape == (3, 1, 2)


@pytest.mark.parametrize(
    "text", ["open('made', 'w')", "a.real", "[a][0]", "a if a else a", "exp(a, a)", "a @ a", "1j * a", "-" * 1900 + "a"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(tf.InputError):
        Expression.parse(text)
