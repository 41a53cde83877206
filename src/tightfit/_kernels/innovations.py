"""The innovations of a moving average, by a square-root Kalman filter (Morf and Kailath, 1975).

The square root matters: the covariance of a quickly sampled plant's equation errors is singular in double precision.
The arithmetic is complex and takes no modulus, so that a step along the imaginary axis gives an exact derivative
(Squire and Trapp, 1998).
"""

import numpy as np

from tightfit._kernels.jit import fast

#: The filter's gain is held once a step changes it by less than this share.
SETTLED = 1e-11


@fast
def triangularise(work: np.ndarray) -> None:
    """Make a wide matrix lower triangular with a positive diagonal, by Householder reflections of its columns."""
    rows, columns = work.shape
    for i in range(rows):
        square = 0j
        for j in range(i, columns):
            square += work[i, j] * work[i, j]
        if square.real < 1e-280:
            for j in range(i, columns):
                work[i, j] = 0.0
            continue
        sign = 1.0 if work[i, i].real >= 0 else -1.0
        length = np.sqrt(square) * sign
        work[i, i] += length
        weight = 1 / (length * work[i, i])
        for k in range(i + 1, rows):
            along = 0j
            for j in range(i, columns):
                along += work[k, j] * work[i, j]
            along *= weight
            for j in range(i, columns):
                work[k, j] -= along * work[i, j]
            work[k, i] *= -sign
        work[i, i] = length * sign
        for j in range(i + 1, columns):
            work[i, j] = 0.0


@fast
def gains(weights: np.ndarray, root: np.ndarray, found: np.ndarray) -> int:
    """Fill `found` with the filter's gain at each step until that has settled, and return how many steps it took.

    The series is Σ weights[lag] ξ[k − lag] for standard normal ξ, with the lags stacked down `weights`. `root` is a
    square root of the covariance of what the past adds to the coming steps. A gain has the triangular root of the
    innovation's covariance in its first rows, and below that what a standardised innovation adds to the coming steps.
    """
    rows, sources = weights.shape
    states = len(root)
    outputs = rows - states
    work = np.zeros((rows, sources + states), np.complex128)
    for step in range(len(found)):
        for i in range(rows):
            for j in range(sources):
                work[i, j] = weights[i, j]
            for j in range(states):
                work[i, sources + j] = root[i, j] if i < states else 0j
        triangularise(work)
        settled = step > 0
        for i in range(rows):
            for j in range(outputs):
                found[step, i, j] = work[i, j]
                change = work[i, j].real - found[step - 1, i, j].real
                settled &= abs(change) <= SETTLED * work[i % outputs, i % outputs].real
        if settled:
            return step + 1
        for i in range(states):
            for j in range(states):
                root[i, j] = work[outputs + i, outputs + j]
    return len(found)


@fast
def standardise(series: np.ndarray, ages: np.ndarray, found: np.ndarray, inverse_diagonals: np.ndarray) -> None:
    """Replace a series, by step and output, with its standardised innovations. The filter restarts at each age 0."""
    outputs = series.shape[1]
    rows = found.shape[1]
    expected = np.zeros(rows, np.complex128)
    for k in range(len(series)):
        if ages[k] == 0:
            for i in range(rows):
                expected[i] = 0.0
        age = min(ages[k], len(found) - 1)
        for j in range(outputs):
            innovation = (series[k, j] - expected[j]) * inverse_diagonals[age, j]
            series[k, j] = innovation
            for i in range(j + 1, rows):
                expected[i] += found[age, i, j] * innovation
        for i in range(rows):
            expected[i] = expected[i + outputs] if i + outputs < rows else 0j
