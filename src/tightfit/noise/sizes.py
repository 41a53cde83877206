"""The sizes that noise models are given: a number, one value a row, a column, an expression or a datasheet."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen, storage_error
from tightfit.errors import InputError
from tightfit.noise.datasheet import Datasheet

if TYPE_CHECKING:
    from tightfit.expressions.expression import Expression

#: What a user may give as a size: a number, one value a row, or a column or an expression of columns. A bound may be a
#: datasheet too.
Size = ArrayLike | str
Bound = Size | Datasheet

#: How far a matrix may be from symmetric, relative to its diagonal, by the rounding of whatever computed it.
SYMMETRY_TOLERANCE = 1e-10
#: The way that each limit is moved by its last place, if it came in a type narrower than a double.
OUTWARD = {"bound": 1, "step": 1, "high": 1, "low": -1}


def is_deferred(value: Any) -> bool:
    """Whether a size has no numbers until it meets the data: a text, or a datasheet."""
    return isinstance(value, str | Datasheet)


@lru_cache
def expression_in(text: str) -> "Expression | None":
    """The expression of columns that a size's text is. None if it can only be a column's name, as "u (mV)" is."""
    if text.isidentifier():
        return None
    from tightfit.expressions.expression import Expression

    try:
        expression = Expression.parse(text)
    except InputError:
        return None
    return expression if expression.names else None


def columns_in(text: str) -> tuple[str, ...]:
    """The columns that a size's text needs."""
    expression = expression_in(text)
    return (text,) if expression is None else expression.names


def computed(expression: "Expression", columns: Mapping[str, Any], name: str) -> Floats:
    """A size that is an expression, at each row. If it is a limit, its rounding error goes outward."""
    from pandas import DataFrame

    from tightfit.expressions.evaluation import Scope

    frame = DataFrame({column: np.atleast_1d(values) for column, values in columns.items()})
    sizes = Scope(frame, {}).doubles(expression)
    values = sizes.interval()[OUTWARD[name] > 0] if name in OUTWARD else sizes.values
    return values if any(map(np.ndim, columns.values())) else values[0]


def checked_size(
    value: Any,
    name: str,
    *,
    least: float = -np.inf,
    infinite: bool = False,
    exclusive: bool = False,
    table: bool = False,
) -> Any:
    """A number or one for each row, checked and copied. With `exclusive`, `least` itself is refused.

    With `table`, it may also be steps × components, which only a filter takes.
    """
    if isinstance(value, Datasheet) and name != "bound":
        raise InputError(f"A datasheet states a bound. Pass it as bound=, not as {name}=.")
    if is_deferred(value):
        return value
    array = checks.finite(checks.numeric(value, name), name, allow_infinite=infinite)
    is_table = array.ndim == 2 and array.shape[1] != 1
    if array.ndim > 2 or (is_table and not table) or not array.size:
        raise InputError(f"{name} must be a number or one value for each row, not of shape {array.shape}.")
    if array.min() < least or (exclusive and array.min() == least):
        rule = "above" if exclusive else "at least"
        raise InputError(f"{name} must be {rule} {least:g}, not {array.min():g}.")
    given = np.asarray(value)
    if name in OUTWARD and given.dtype in (np.float16, np.float32):
        array = array + OUTWARD[name] * np.where(np.isfinite(array) & (array != 0), storage_error(given), 0.0)
    array = np.where(np.abs(array) > checks.MAX_MAGNITUDE, np.copysign(np.inf, array), array)
    if array.ndim == 0:
        return float(array)
    return frozen(array if is_table else array.ravel())


def positive_size(value: Any, name: str, *, table: bool = False) -> Any:
    """A size that must be above zero."""
    return checked_size(value, name, least=0, exclusive=True, table=table)


def proportions(times: Any, count: int) -> Floats:
    """The relative sizes of `count` errors whose scale is unknown. A factor's sign does not matter to them."""
    return per_row(1.0, "times", count) if times is None else np.abs(per_row(times, "times", count))


def table_refused(name: str, value: Floats) -> InputError:
    """The error for a size of steps × components outside a filter."""
    return InputError(f"{name} must be a number or one value for each row, not of shape {value.shape}.")


def per_row(value: Any, name: str, count: int) -> Floats:
    """One value for each of `count` rows. A single number takes no memory."""
    if is_deferred(value) or value is None:
        raise InputError(f"{name} must be numbers here, and no column, datasheet or printed digits.")
    if np.ndim(value) > 1:
        raise table_refused(name, value)
    if np.ndim(value) and np.size(value) != count:
        raise InputError(f"{name} has {np.size(value)} values, but there are {count} rows. Give one, or one a row.")
    return np.broadcast_to(value, count)


def within_bound(bound: Any, name: str, count: int) -> tuple[Floats, Floats]:
    """The limits ±bound, for each of `count` rows."""
    high = per_row(bound, name, count)
    return per_row(-bound, name, count), high


def positive_definite(value: Any, name: str) -> tuple[Floats, Floats]:
    """A checked symmetric matrix, and its Cholesky root."""
    matrix = checks.finite(checks.numeric(value, name), name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix with a row for each reading, not of shape {matrix.shape}.")
    scales = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > SYMMETRY_TOLERANCE * np.outer(scales, scales)).any():
        raise InputError(f"{name} must be symmetric.")
    matrix = frozen((matrix + matrix.T) / 2)
    try:
        return matrix, np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite.") from None
