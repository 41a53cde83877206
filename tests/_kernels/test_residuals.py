"""Compensated residuals, against exact rationals."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from references import rational

from tightfit._kernels.residuals import residuals


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_residuals_that_cancel_keep_their_digits(seed, size):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((3, size)) * 10.0 ** rng.integers(-8, 9, size)
    x = rng.standard_normal(size)
    y = rows @ x
    exact = rational.exact(y) - rational.exact(rows) @ rational.exact(x)
    for ours, term_sizes, right in zip(*residuals(rows, y, x), exact, strict=True):
        assert abs(Fraction(ours) - right) <= 2.0**-53 * abs(right) + (size * 2.0**-52) ** 2 * term_sizes
