"""Turning what users pass into clean arrays and numbers, or into an error that names the cause."""

import numbers
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Seed
from tightfit._utils.quantities import unitless
from tightfit.errors import InputError

MAX_PARAMETERS = 500  # time grows as up to the fourth power of their number
MAX_NUMBERS = 2**28  # in one array that a call returns: 2 GB of doubles
MAX_MAGNITUDE = 1e150  # products of two such numbers still fit in a float
MOST_LISTED = 12  # items that a message names


def numeric(values: Any, name: str, *, copy: bool = True) -> Floats:
    """Real numbers of any shape, as doubles."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Drop those rows or fill them in.")
    values = unitless(values, name)
    try:
        array = np.asarray(values)
        if values is None:
            raise TypeError("None")
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        if copy:
            return np.array(array, dtype=float, order="C")
        return np.asarray(array, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers in a regular array ({error}).") from None


def finite(array: Floats, name: str, *, allow_infinite: bool = False) -> Floats:
    """Refuse NaN, and unless allowed, infinities and numbers too large to multiply."""
    flat = array.ravel(order="K")
    with np.errstate(all="ignore"):
        if flat @ flat <= MAX_MAGNITUDE**2:  # one quick pass, which any NaN or large entry fails
            return array
    bad = np.isnan(array) if allow_infinite else ~(np.abs(array) <= MAX_MAGNITUDE)
    if bad.any():
        raise InputError(_complaint(array, bad, name))
    return array


def _complaint(array: Floats, bad: Bools, name: str) -> str:
    """What is wrong with the first of the bad entries."""
    place = np.unravel_index(bad.argmax(), bad.shape)
    where = f"{name}[{', '.join(map(str, place))}]" if place else name
    if np.isfinite(array[place]):
        return f"{where} is {array[place]:g}, past the limit of {MAX_MAGNITUDE:g}. Change its unit."
    fault = "NaN" if np.isnan(array[place]) else "infinite"
    others = f" ({bad.sum()} entries are not finite)" if bad.sum() > 1 else ""
    return f"{where} is {fault}{others}. Give a number."


def with_gaps(values: Any, name: str) -> Floats:
    """Finite numbers of any shape, among which NaN may stand for a missing one."""
    array = numeric(values, name)
    finite(np.where(np.isnan(array), 0.0, array), name)
    return array


def is_dask(data: Any) -> bool:
    """Whether this is a Dask array or frame. The wrappers of xarray and pint have Dask's methods, and are not."""
    return hasattr(data, "__dask_graph__") and type(data).__module__.startswith("dask")


def in_memory(data: Any) -> Any:
    """The data, computed if they are Dask's."""
    return data.compute() if is_dask(data) else data


def vector(
    values: Any,
    name: str,
    size: int,
    each: str,
    *,
    allow_infinite: bool = False,
    allow_one: bool = False,
    copy: bool = True,
) -> Floats:
    """`size` numbers, one for `each`. A column will do, and with `allow_one` so will a single number."""
    array = finite(numeric(values, name, copy=copy), name, allow_infinite=allow_infinite)
    if array.ndim == 0 and (allow_one or size == 1):
        return np.full(size, array)
    if array.shape not in ((size,), (size, 1)):
        raise InputError(f"{name} has shape {array.shape}, but needs one value for each {each}: {size}.")
    return array.reshape(size)


def matrix(values: Any, name: str, columns: int) -> Floats:
    """Rows with one entry for each parameter. A plain vector is one row."""
    array = finite(numeric(values, name), name)
    if array.ndim > 2 or np.atleast_2d(array).shape[1] != columns:
        raise InputError(f"{name} has shape {array.shape}, but needs a column for each parameter: {columns}.")
    return np.atleast_2d(array)


def pair(values: Any, name: str, form: str) -> tuple[Any, Any]:
    """The two parts of an argument such as `(lower, upper)`."""
    try:
        first, second = values
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair {form}.") from None
    return first, second


def probability(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must be a number strictly between 0 and 1, not {value!r}.")
    return float(value)


def whole(value: Any, name: str, least: int = 0) -> int:
    """A whole number, no smaller than `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def generator(rng: Seed) -> np.random.Generator:
    """The random numbers that `rng` stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a seed of at least 0 or a NumPy Generator, not {rng!r}.") from None


def seed(rng: Seed) -> int:
    """A whole number that stands for `rng`, for an object that must give the same draws each time."""
    drawn = int(generator(rng).integers(2**63))  # this also checks a seed that is kept as it is
    return int(rng) if isinstance(rng, numbers.Integral) else drawn


def parameter_count(count: int) -> int:
    """Refuse a model with no parameters, or with too many."""
    if not 1 <= count <= MAX_PARAMETERS:
        raise InputError(f"The model has {count} parameters; tightfit takes from 1 to {MAX_PARAMETERS}.")
    return count


def array_size(rows: int, columns: int, name: str) -> None:
    """Refuse to build an array that is too large."""
    if rows * columns > MAX_NUMBERS:
        raise InputError(f"{name} would have {rows:,} × {columns:,} numbers, past the limit of {MAX_NUMBERS:,}.")


def optional(module: str, extra: str) -> Any:
    """A module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'This needs the {module} package. Install tightfit with its "{extra}" extra.') from None


def counted(count: int, noun: str) -> str:
    """A count with its noun, whose plural ends in s: "1 row" or "2 rows"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Sequence[Any], most: int = MOST_LISTED, *, total: int | None = None) -> str:
    """Items as a message names them: "a, b and c", cut short if there are many. They may be the first of `total`."""
    words = [str(item) for item in items[:most]]
    left_out = (len(items) if total is None else total) - len(words)
    if left_out:
        words.append(f"{left_out:,} more")
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
