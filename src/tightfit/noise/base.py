"""What every noise model can say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.sizes import is_deferred, per_row


class Noise(ABC):
    """The base of the noise models. Each is a frozen dataclass of sizes, and defines `likelihood`.

    A size may be a column's name or a datasheet. `resolved` turns those into numbers.
    """

    @abstractmethod
    def likelihood(self, count: int) -> Likelihood:
        """What the model says about the errors of `count` rows. Its sizes must be numbers."""

    def given(self) -> dict[str, Any]:
        """The arguments that the model was given, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if value is not None and value is not False}

    @property
    def columns(self) -> list[str]:
        """The columns of a table that the sizes are to come from."""
        return [value for value in self.given().values() if isinstance(value, str)]

    @property
    def datasheets(self) -> list[Datasheet]:
        """The datasheets that the sizes are to come from."""
        return [value for value in self.given().values() if isinstance(value, Datasheet)]

    @property
    def needs_digits(self) -> bool:
        """Whether a size is to come from the printed digits of the readings."""
        return any(sheet.needs_digits for sheet in self.datasheets)

    @property
    def is_relative(self) -> bool:
        """Whether a size is to come from a datasheet and the readings."""
        return bool(self.datasheets)

    @property
    def describes_reading(self) -> bool:
        """Whether the model is about what an instrument shows, and so cannot serve for a function of that."""
        return self.is_relative

    @property
    def by_row(self) -> bool:
        """Whether some size is given row by row."""
        return any(isinstance(value, np.ndarray) for value in self.given().values())

    @property
    def law(self) -> Hashable:
        """Models of one class that agree in this differ only in where their errors lie and how large they are."""
        return bool(self.given())

    def template(self) -> Likelihood:
        """A likelihood for asking about traits, such as `has_distribution`, before there are any data."""
        count = max((len(value) for value in self.given().values() if isinstance(value, np.ndarray)), default=1)
        stand_ins = {name: np.ones(count) for name in self.columns}
        return self.resolved(np.ones(count), stand_ins, np.ones(count)).likelihood(count)

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        """The same model with numbers for every size. `steps` are the readings' last printed digits."""
        sizes = {}
        for name, value in self.given().items():
            if isinstance(value, Datasheet):
                sizes[name] = value.bound(readings, steps)
            elif is_deferred(value):
                sizes[name] = self._column(value, table)
        return self._with(sizes)

    def _column(self, name: str, table: Mapping[str, Any] | None) -> Any:
        if table is None:
            raise InputError(f"{self} names a column, but there is no table here. Give numbers, or use tf.fit.")
        return table[name]

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        """The model for some of its `count` rows."""
        sizes = {}
        for name, value in self.given().items():
            if isinstance(value, np.ndarray):
                sizes[name] = value[rows][:, rows] if value.ndim == 2 else per_row(value, name, count)[rows]
        return self._with(sizes)

    def joined(self, parts: Sequence["Noise"], counts: Sequence[int]) -> Self:
        """One model for several runs of rows, the first of which is this one's."""
        first = self.given()
        if any(type(part) is not type(self) or set(part.given()) != set(first) for part in parts):
            raise InputError(f"The noise of the new rows must be stated in the same way as {self}.")
        sizes = {}
        for name in first:
            values = [part.given()[name] for part in parts]
            if any(np.ndim(value) for value in values) or any(value != values[0] for value in values):
                runs = [per_row(value, name, count) for value, count in zip(values, counts, strict=True)]
                sizes[name] = np.concatenate(runs)
        return self._with(sizes)

    def limits(self, count: int) -> tuple[Floats, Floats]:
        """The least and the greatest error of each of `count` rows; infinite where there is none."""
        likelihood = self.likelihood(count)
        return likelihood.low, likelihood.high

    def middle_and_size(self, count: int) -> tuple[Floats, Floats]:
        """Where each row's error is centred, and how large it is beside the others'."""
        likelihood = self.likelihood(count)
        return likelihood.center, likelihood.size

    placement = middle_and_size

    def _with(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, **changes) if changes else self  # type: ignore[type-var]

    def _keep(self, name: str, value: Any) -> None:
        """Store a checked value, although the dataclass is frozen."""
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = [
            f"{name}=<{value.size} values>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in self.given().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def checked_noise(noise: Any, name: str = "noise") -> Noise:
    """Refuse anything but a noise model."""
    if not isinstance(noise, Noise):
        raise InputError(f"{name} must be a noise model such as tf.Uniform(bound=0.5), not {noise!r}.")
    return noise
