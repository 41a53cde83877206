"""The QR factorisations of many small matrices at once, and solving with their triangles."""

import math

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._utils.arrays import Floats

#: A column of which less than this share is left, once the earlier ones are taken out, depends on them.
DEPENDENT = 1e-14
#: Columns whose squares add up to something in this range need no scaling.
SMALLEST_SQUARES, LARGEST_SQUARES = 1e-200, 1e200


@fast
def triangles(columns: Floats, extra: Floats, result: Floats) -> None:
    """Set result[i] to R of the matrix whose column j is columns[j, i], with extra[j] under it.

    This is modified Gram–Schmidt, which solves least squares stably if the last column is the right-hand side
    (Björck, 1967). A dependent column gets a row of zeros. A matrix that is not finite gets NaN.
    """
    size, count, rows = columns.shape
    length = rows + extra.shape[1]
    work = np.empty((size, length))
    scales = np.empty(size)
    norms = np.empty(size)
    for i in range(count):
        is_finite = True
        for j in range(size):
            squares = 0.0
            for r in range(rows):
                work[j, r] = columns[j, i, r]
            for r in range(rows, length):
                work[j, r] = extra[j, r - rows]
            for r in range(length):
                squares += work[j, r] * work[j, r]
            scales[j] = 1.0
            if not SMALLEST_SQUARES < squares < LARGEST_SQUARES:
                scales[j] = 1e-300
                for r in range(length):
                    scales[j] = max(scales[j], abs(work[j, r]))
                squares = 0.0
                for r in range(length):
                    work[j, r] /= scales[j]
                    squares += work[j, r] * work[j, r]
            norms[j] = math.sqrt(squares)
            is_finite &= math.isfinite(squares)

        for j in range(size):
            for k in range(size):
                result[i, j, k] = 0.0 if is_finite else np.nan
            squares = 0.0
            for r in range(length):
                squares += work[j, r] * work[j, r]
            left = math.sqrt(squares)
            if not is_finite or (left <= DEPENDENT * norms[j] and j < size - 1):
                continue
            result[i, j, j] = left * scales[j]
            for k in range(j + 1, size):
                product = 0.0
                for r in range(length):
                    product += work[j, r] * work[k, r]
                result[i, j, k] = product / left * scales[k]
                share = product / squares
                for r in range(length):
                    work[k, r] -= share * work[j, r]


@fast
def substitute(triangle: Floats, sides: Floats) -> None:
    """Replace each sides[i] by the solution with the leading block of triangle[i]. A row of zeros gives 0."""
    count, size = sides.shape
    for i in range(count):
        for j in range(size - 1, -1, -1):
            rest = sides[i, j]
            for k in range(j + 1, size):
                rest -= triangle[i, j, k] * sides[i, k]
            sides[i, j] = rest / triangle[i, j, j] if triangle[i, j, j] != 0 else 0.0
