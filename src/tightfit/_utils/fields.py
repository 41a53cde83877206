"""The fields of a saved result: the version of the format that each needs, and the type that it must have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError


@dataclass(frozen=True)
class Since:
    """A value to save, which releases before this `version` of the format would misread or take for damage.

    It may stand anywhere in what `to_plain` returns. The file holds the bare value, and gets at least that version.
    """

    version: int
    value: Any


class Fields(Mapping[str, Any]):
    """One object of a saved file. A field that is missing or of the wrong type raises an InputError that names it.

    Whatever can be saved has a method `to_plain()`, and a class method `from_plain(fields)` that takes one of these.
    `to_plain` returns a dict of dicts, lists, None, truth values, text, numbers (infinite and NaN too), NumPy arrays,
    timestamps and durations. They all come back as they were, but a tuple comes back as a list.

    `fields[name]` is a value as it is, for a constructor that checks its own arguments.

    Example:
        >>> from tightfit._utils.fields import Fields
        >>> fields = Fields({"gain": 2, "limits": {"lower": [0, 1]}}, "model")
        >>> fields.number("gain"), fields.part("limits").array("lower", 2)
        (2.0, array([0., 1.]))
    """

    def __init__(self, values: Any, place: str) -> None:
        if not isinstance(values, Mapping):
            raise InputError(f"{place} must be an object.")
        self._values = values
        self._place = place

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise self.wrong(name, "present")
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        """A value as it is, or `default` if the file has none."""
        return self._values.get(name, default)

    def wrong(self, name: str, wanted: str) -> InputError:
        """The error for a field that is not what is `wanted`."""
        return InputError(f"{self._place}.{name} must be {wanted}.")

    def _typed(self, name: str, types: Any, wanted: str) -> Any:
        value = self[name]
        if not isinstance(value, types):
            raise self.wrong(name, wanted)
        return value

    def text(self, name: str) -> str:
        """A field that holds text."""
        return self._typed(name, str, "text")

    def flag(self, name: str) -> bool:
        """A field that is true or false."""
        return self._typed(name, bool, "true or false")

    def number(self, name: str) -> float:
        """A field that holds a number, which may be infinite or NaN."""
        return float(self._typed(name, int | float, "a number"))

    def whole(self, name: str) -> int:
        """A field that holds a whole number of at least 0."""
        wanted = "a whole number of at least 0"
        value = self._typed(name, int, wanted)
        if value < 0:
            raise self.wrong(name, wanted)
        return value

    def items_of(self, name: str) -> list[Any]:
        """A field that holds a list of anything."""
        return self._typed(name, list, "a list")

    def texts(self, name: str) -> list[str]:
        """A field that holds a list of texts."""
        values = self.items_of(name)
        if not all(isinstance(value, str) for value in values):
            raise self.wrong(name, "a list of texts")
        return values

    def array(self, name: str, *shape: int | None) -> Floats:
        """A field that holds doubles in this shape. None stands for any length."""
        wanted = f"an array of {' × '.join('any number of' if size is None else str(size) for size in shape)} numbers"
        try:
            array = np.array(self._typed(name, list | np.ndarray, wanted), float, order="C")
        except (TypeError, ValueError, OverflowError):
            raise self.wrong(name, wanted) from None
        fits = array.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        if not fits:
            raise self.wrong(name, wanted)
        return array

    def part(self, name: str) -> "Fields":
        """A field that holds a further object."""
        return Fields(self[name], f"{self._place}.{name}")

    def parts(self, name: str) -> list["Fields"]:
        """A field that holds a list of objects."""
        return [Fields(value, f"{self._place}.{name}[{k}]") for k, value in enumerate(self.items_of(name))]
