"""Products of small, dense arrays, for which a call to BLAS would cost more than the arithmetic."""

from tightfit._kernels.jit import in_place_helper
from tightfit._utils.arrays import Floats


@in_place_helper
def dot(first: Floats, second: Floats) -> float:
    """first @ second."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@in_place_helper
def combine(matrix: Floats, weights: Floats, out: Floats) -> None:
    """out = weights @ matrix. Four rows are taken at once, which saves three quarters of the stores."""
    count = len(weights)
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(0, count - 3, 4):
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(out)):
            out[i] += a * matrix[j, i] + b * matrix[j + 1, i] + c * matrix[j + 2, i] + d * matrix[j + 3, i]
    for j in range(count - count % 4, count):
        weight = weights[j]
        for i in range(len(out)):
            out[i] += weight * matrix[j, i]
