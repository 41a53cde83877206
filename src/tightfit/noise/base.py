"""What every noise model can say about itself."""

from dataclasses import fields
from typing import Any

import numpy as np

from tightfit import checks
from tightfit.arrays import Floats, frozen
from tightfit.errors import InputError

Size = float | Floats


class Noise:
    """The base of the noise models, which are frozen dataclasses."""

    def limits(self, count: int) -> tuple[Floats, Floats]:
        """The least and the greatest error of each of `count` rows; infinite where there is none."""
        return per_row(-np.inf, "low", count), per_row(np.inf, "high", count)

    def middle_and_size(self, count: int) -> tuple[Floats, Floats]:
        """Where each row's error is centred, and how large it is beside the others'. Point fits weigh by it."""
        low, high = self.limits(count)
        closed = np.isfinite(low) & np.isfinite(high)
        low, high = np.where(closed, low, 0.0), np.where(closed, high, 0.0)
        size = (high - low) / 2
        return (low + high) / 2, np.where(closed, size, size.max() or 1.0)

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        """X and y for errors that are centred and alike in size."""
        middle, size = self.middle_and_size(len(y))
        size = np.maximum(size, 1e-8 * size[size > 0].min()) if size.any() else size + 1
        return X / size[:, None], (y - middle) / size

    def _keep(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        given = [(field.name, getattr(self, field.name)) for field in fields(self) if field.repr]  # type: ignore[arg-type]
        shown = [
            f"{name}=<{value.size} values>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in given
            if value is not None
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def size(value: Any, name: str, *, least: float = -np.inf, infinite: bool = False, exclusive: bool = False) -> Size:
    """A number or one for each row, checked and copied."""
    array = checks.finite(checks.numeric(value, name), name, allow_infinite=infinite)
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1) or not array.size:
        raise InputError(f"{name} must be a number or one value for each row, not of shape {array.shape}.")
    if array.min() < least or (exclusive and array.min() == least):
        rule = "above" if exclusive else "at least"
        raise InputError(f"{name} must be {rule} {least:g}, not {array.min():g}.")
    array = np.where(np.abs(array) > checks.MAX_MAGNITUDE, np.copysign(np.inf, array), array)
    return float(array) if array.ndim == 0 else frozen(array.ravel())


def per_row(value: Size, name: str, count: int) -> Floats:
    """One value for each of `count` rows. A single number takes no memory."""
    if np.ndim(value) and np.size(value) != count:
        raise InputError(f"{name} has {np.size(value)} values, but there are {count} rows. Give one, or one a row.")
    return np.broadcast_to(value, count)
