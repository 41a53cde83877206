"""What every noise model can say about itself."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints, frozen
from tightfit.errors import InputError
from tightfit.noise.datasheet import Datasheet

Size = float | Floats


class Noise:
    """The base of the noise models, which are frozen dataclasses."""

    def _given(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if value is not None}

    @property
    def columns(self) -> list[str]:
        """The columns of a table that the sizes are to come from."""
        return [value for value in self._given().values() if isinstance(value, str)]

    @property
    def needs_digits(self) -> bool:
        """Whether a size is to come from the printed digits of the readings."""
        return any(isinstance(value, Datasheet) and value.needs_digits for value in self._given().values())

    @property
    def is_relative(self) -> bool:
        """Whether a size is to come from a datasheet and the readings."""
        return any(isinstance(value, Datasheet) for value in self._given().values())

    @property
    def law(self) -> Hashable:
        """Models of one class that agree in this differ only in where their errors lie and how large they are."""
        return bool(self._given())

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        """The same model with numbers for every size. `steps` are the readings' last printed digits."""
        if self.columns and table is None:
            raise InputError(f"{self} names a column, but there is no table here. Give numbers, or use tf.fit.")
        sizes = {
            name: value.bound(readings, steps) if isinstance(value, Datasheet) else table[value]  # type: ignore[index]
            for name, value in self._given().items()
            if is_deferred(value)
        }
        return replace(self, **sizes) if sizes else self  # type: ignore[type-var]

    @property
    def by_row(self) -> bool:
        """Whether some size is given row by row."""
        return any(isinstance(value, np.ndarray) for value in self._given().values())

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        """The model for some of its `count` rows."""
        sizes = {
            name: value[rows][:, rows] if value.ndim == 2 else per_row(value, name, count)[rows]
            for name, value in self._given().items()
            if isinstance(value, np.ndarray)
        }
        return replace(self, **sizes) if sizes else self  # type: ignore[type-var]

    def joined(self, parts: Sequence["Noise"], counts: Sequence[int]) -> Self:
        """One model for several runs of rows, the first of which is this one's."""
        given = [part._given() for part in parts]
        if any(type(part) is not type(self) for part in parts) or any(set(own) != set(given[0]) for own in given):
            raise InputError(f"The noise of the new rows must be stated in the same way as {self}.")
        sizes = {
            name: np.concatenate([per_row(own[name], name, count) for own, count in zip(given, counts, strict=True)])
            for name, value in given[0].items()
            if any(np.ndim(own[name]) or own[name] != value for own in given)
        }
        return replace(self, **sizes) if sizes else self  # type: ignore[type-var]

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

    def placement(self, count: int) -> tuple[Floats, Floats]:
        """Each row's error is the first of these plus the second times a variable that all rows share the law of."""
        return self.middle_and_size(count)

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        """X and y for errors that are centred and alike in size."""
        middle, size = self.middle_and_size(len(y))
        size = np.maximum(size, 1e-8 * size[size > 0].min()) if size.any() else size + 1
        return X / size[:, None], (y - middle) / size

    def _keep(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = [
            f"{name}=<{value.size} values>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in self._given().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def checked_noise(noise: Any, name: str = "noise") -> Noise:
    """Refuse anything but a noise model."""
    if not isinstance(noise, Noise):
        raise InputError(f"{name} must be a noise model such as tf.Uniform(bound=0.5), not {noise!r}.")
    return noise


def is_deferred(value: Any) -> bool:
    """Whether a size has no numbers until it meets the data: a column's name, or a datasheet."""
    return isinstance(value, str | Datasheet)


def size(value: Any, name: str, *, least: float = -np.inf, infinite: bool = False, exclusive: bool = False) -> Any:
    """A number or one for each row, checked and copied."""
    if isinstance(value, Datasheet) and name != "bound":
        raise InputError(f"A datasheet states a bound. Pass it as bound=, not as {name}=.")
    if is_deferred(value):
        return value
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
