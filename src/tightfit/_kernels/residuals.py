"""Residuals that keep their digits when large terms cancel."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tightfit._kernels.jit import exact
from tightfit._utils.arrays import Floats


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with a single rounding."""
    real = types.float64
    return real(real, real, real), lambda context, builder, signature, args: builder.fma(*args)


@exact
def residuals(rows: Floats, y: Floats, x: Floats) -> tuple[Floats, Floats]:
    """y − rows @ x as if in twice the precision, and |y| + |rows| @ |x|, the size of its terms.

    The error is at most half an ulp of the result plus (n · eps)² of that size (Ogita, Rump and Oishi, 2005).
    """
    result = np.empty(len(y))
    term_sizes = np.empty(len(y))
    for i in range(len(y)):
        total = y[i]
        lost = 0.0
        size = abs(y[i])
        for j in range(len(x)):
            product = -rows[i, j] * x[j]
            lost_in_product = fused(-rows[i, j], x[j], -product)
            rounded = total + product
            part = rounded - total
            lost_in_sum = (total - (rounded - part)) + (product - part)  # Knuth's two-sum
            lost += lost_in_sum + lost_in_product
            total = rounded
            size += abs(product)
        result[i] = total + lost
        term_sizes[i] = size
    return result, term_sizes
