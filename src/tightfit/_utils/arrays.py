"""Array types, and the constants of double precision."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Seed = int | np.random.Generator | np.random.SeedSequence | None

EPS = 2.0**-52  # the distance from 1 to the next double
LARGEST_EXACT_INTEGER = 2**53  # a double holds every whole number up to this
TINY = 2.0**-1000  # covers every underflow in a sum of products
FEW_ROUNDINGS = 8 * EPS  # covers the relative error of a short formula: up to 16 operations, at EPS / 2 each
SQUARED_WIDTH_OVER_VARIANCE = 12  # of a uniform distribution, such as that of a rounding error
SCALE_FLOOR = TINY**0.25  # added to a scale that may be 0: its square and its reciprocal's stay far within range
SMALLEST_SCALE = 1e-300  # stands for the size of a row of zeros, so that nothing is divided by 0
_CENTRAL_95 = (0.025, 0.975)
_NORMAL_95 = 1.959964  # the half-width of that interval, in standard deviations of a normal distribution
_PRIVATE_SEED = 0x7469_6768_7466_6974  # "tightfit" in ASCII, which no user will pick


def frozen(values: Any) -> Floats:
    """A read-only copy, for an object that never changes."""
    copy = np.array(values, dtype=float)
    copy.flags.writeable = False
    return copy


def unrepeated(values: Floats) -> Floats:
    """One number that was broadcast to every row, as an array of that one. Any other array is returned."""
    return values[:1] if values.strides == (0,) else values


def down(values: Any) -> Floats:
    """The next float below: a bound on the exact result of the one operation that gave `values`."""
    return np.nextafter(values, -np.inf)


def up(values: Any) -> Floats:
    """The next float above: a bound on the exact result of the one operation that gave `values`."""
    return np.nextafter(values, np.inf)


def column_means(rows: Floats) -> Floats:
    """The mean of each column, in doubles. A matrix product is ten times as quick as `mean` on a few long columns."""
    return (np.ones(len(rows), rows.dtype) @ rows).astype(float) / len(rows)


def quantile(values: Floats, share: float) -> float:
    """`np.quantile` for one share of a vector, which takes longer to set up than a thousand values take to sort."""
    ordered = np.sort(values)
    rank, fraction = divmod(share * (len(ordered) - 1), 1)
    below = float(ordered[int(rank)])
    return below + fraction * (float(ordered[int(rank) + 1]) - below) if fraction else below


def row_lengths(rows: Floats) -> Floats:
    """The Euclidean length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def safe_lengths(rows: Floats) -> Floats:
    """The same, for rows whose squares may overflow or underflow."""
    sizes = np.abs(rows).max(axis=1, initial=SMALLEST_SCALE)
    return sizes * row_lengths(rows / sizes[:, None])


def is_narrow_float(dtype: np.dtype) -> bool:
    """Whether a type holds floats with fewer digits than a double, as float32 does."""
    return dtype.kind == "f" and dtype.itemsize < np.dtype(float).itemsize


def storage_error(values: Any) -> Floats:
    """How far each number may lie from the one that was rounded to store it: half the last place of its type.

    Integers and times are stored exactly, so theirs is 0.
    """
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return np.zeros(array.shape)
    # The spacing above the largest finite number is infinite, so that of the one before it stands in.
    sizes = np.minimum(np.abs(array), np.nextafter(np.finfo(array.dtype).max, 0, dtype=array.dtype.type))
    return np.spacing(sizes).astype(float) / 2


def robust_sd(draws: Floats) -> float:
    """The standard deviation of the normal distribution that has the same central 95 % as these draws."""
    lower, upper = np.quantile(draws, _CENTRAL_95)
    return float(upper - lower) / (2 * _NORMAL_95)


def private_rng(salt: int = 0) -> np.random.Generator:
    """Fixed random numbers that must be independent of the data, even of data simulated from a small seed."""
    return np.random.default_rng([salt, _PRIVATE_SEED])


def blocks_of(counts: Sequence[int]) -> list[slice]:
    """The places of so many things of each kind, which follow one another."""
    return [slice(end - count, end) for count, end in zip(counts, accumulate(counts), strict=True)]
