"""Tables in expressions."""

import numpy as np
import pytest

import tightfit as tf
from tightfit.expressions.expression import Expression
from tightfit.expressions.program import Program


@pytest.mark.parametrize("seed", range(5))
def test_values_slopes_and_ranges_follow_numpy(seed):
    rng = np.random.default_rng(seed)
    knots = np.sort(rng.choice(200, 2 + 5 * seed, replace=False) - 100) / 10
    values = rng.normal(size=len(knots)).round(3)
    program = Program([Expression.parse(f"interp(x, {knots.tolist()}, {values.tolist()})")], ["x"])
    x = rng.uniform(-12, 12, 300)
    expected = np.interp(x, knots, values)
    np.testing.assert_allclose(program.values([x])[:, 0], expected, atol=1e-11)
    np.testing.assert_allclose(
        program.jacobian([x])[:, 0, 0], (np.interp(x + 1e-7, knots, values) - expected) / 1e-7, atol=1e-6
    )
    found = program.enclose(x[:, None] - rng.random((300, 1)), x[:, None] + 0.01)
    assert found.continuous.all()
    assert ((found.lower[:, 0] <= expected + 1e-15) & (expected - 1e-15 <= found.upper[:, 0])).all()


def test_a_table_serves_a_formula_and_its_values_can_be_fitted():
    x = np.linspace(0, 3, 13)
    data = {"x": x, "y": np.interp(x, [0, 1, 2], [1, 4, 2])}
    noise = tf.Bounded(bound=0.01)
    assert tf.fit("y ~ 0 + interp(x, [0, 1, 2], [1, 4, 2])", data, noise=noise).params.iloc[0] == pytest.approx(1)
    fit = tf.curve_fit("interp(x, [0, 1, 2], [1, a, b])", data, "y", bounds=(0, 9), noise=noise)
    np.testing.assert_allclose([fit.estimate.lower, fit.estimate.upper], [[3.99, 1.99], [4.01, 2.01]], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("interp(x, [0, 1], [1, 2, 3])", "2 and 3 entries"),
        ("interp(x, [0], [1])", "from 2 up"),
        ("interp(x, [0, 0], [1, 2])", "numbers that increase"),
        ("interp(x, [0, a], [1, 2])", "numbers that increase"),
        ("interp(x, a, b)", "two lists"),
    ],
)
def test_a_bad_table_is_refused(text, message):
    with pytest.raises(tf.InputError, match=message):
        Expression.parse(text)
