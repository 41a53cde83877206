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
    result, size = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        total, lost, terms = y[i], 0.0, abs(y[i])
        for j in range(len(x)):
            product = -rows[i, j] * x[j]
            ahead = total + product
            part = ahead - total
            lost += (total - (ahead - part)) + (product - part) + fused(-rows[i, j], x[j], -product)
            total = ahead
            terms += abs(product)
        result[i], size[i] = total + lost, terms
    return result, size
