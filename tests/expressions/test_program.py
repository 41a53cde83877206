"""Values, derivatives and intervals of every function, against 40-digit arithmetic."""

import mpmath
import numpy as np
import pytest

from tightfit.expressions.expression import Expression
from tightfit.expressions.operations import FUNCTIONS
from tightfit.expressions.program import Program

EXACT = {name: getattr(mpmath, name.replace("arc", "a"), None) for name in FUNCTIONS} | {
    "abs": abs,
    "min": min,
    "max": max,
    "log2": lambda x: mpmath.log(x, 2),
    "exp2": lambda x: 2**x,
    "exp10": lambda x: 10**x,
    "square": lambda x: x**2,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "reciprocal": lambda x: 1 / x,
    "trunc": int,
    "round": mpmath.nint,
    "mod": lambda x, y: x % y,
    "heaviside": lambda x, y: 1 * (x > 0),
    "clip": lambda x, low, high: min(max(x, low), high),
    "where": lambda condition, x, y: x if condition else y,
}
CALLS = [f"{name}({', '.join(['a', 'b', 'b + 1'][: function.least])}) * b" for name, function in FUNCTIONS.items()]
OTHERS = ["(a < b) + (a >= 1) * a", "where(a > 0, log(a), b)", "max(a, 0)**0.5 * b", "a**b", "a**3 / b", "a % .7 *.5"]


def exact(text, a, b):
    return mpmath.mpmathify(eval(text, EXACT | {"a": a, "b": b}))


@pytest.mark.parametrize("text", CALLS + OTHERS)
def test_values_and_derivatives_lie_in_their_intervals(text):
    program = Program([Expression.parse(text)], ["a", "b"])
    rng = np.random.default_rng(0)
    points = rng.uniform(-2.5, 2.5, (16, 2))
    reach = 10 ** rng.uniform(-6, 0.5, (2, 16, 2))
    boxes = program.enclose(points - reach[0], points + reach[1])
    values = program.values(points.T)[:, 0]
    slopes = program.jacobian(points.T)[:, 0]
    defined = np.flatnonzero(np.isfinite(values))
    assert len(defined) >= 3
    for k in defined:
        with mpmath.workdps(40):
            point = [mpmath.mpf(value) for value in points[k]]
            value = exact(text, *point)
            gradient = [mpmath.diff(lambda a, b: exact(text, a, b), point, order) for order in ((1, 0), (0, 1))]
        assert [values[k], *slopes[k]] == pytest.approx([float(part) for part in (value, *gradient)], 1e-11, 1e-14)
        assert boxes.lower[k, 0] <= value <= boxes.upper[k, 0]
        assert not boxes.undefined[k, 0]
        for j in range(2):
            assert boxes.slope_lower[k, 0, j] - 1e-30 <= gradient[j] <= boxes.slope_upper[k, 0, j] + 1e-30
    tight = program.enclose(points[defined], points[defined])
    assert np.allclose([tight.lower[:, 0], tight.upper[:, 0]], values[defined], 1e-12, 1e-14)


@pytest.mark.parametrize(
    ("text", "continuous"),
    [("abs(a) + max(a, b)", True), ("sign(a)", False), ("a < 0.5", False), ("arctan2(a, -b)", False), ("1 / a", False)],
)
def test_jumps_are_told_from_kinks(text, continuous):
    program = Program([Expression.parse(text)], ["a", "b"])
    assert program.enclose([[-1, 1], [0.6, 1]], [[1, 2], [1, 2]]).continuous[:, 0].tolist() == [continuous, True]
