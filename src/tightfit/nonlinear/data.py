"""The columns that a nonlinear model reads."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.tables.options import column_names, is_path
from tightfit.tables.source import Request, Table, read
from tightfit.tables.times import is_time, origin_notes, origins_of, seconds_since


def is_array(data: Any) -> bool:
    """Whether the data are SciPy's x: one input, or a row for each."""
    return column_names(data) is None and not is_path(data)


@dataclass(frozen=True)
class Columns:
    """The names of the inputs and of the readings, and the time that counts as 0 seconds in each column of times."""

    inputs: tuple[str, ...]
    response: str | None
    origins: dict[str, Any] = field(default_factory=dict)

    def read(self, data: Any, noise: Noise | None, response: str | None, where: str | None = None) -> Table:
        """The inputs, with any columns that the noise and the readings need."""
        if is_array(data):
            rows = np.atleast_2d(checks.numeric(data, "data"))
            if rows.ndim > 2 or len(rows) != len(self.inputs):
                raise InputError(
                    f"data has shape {rows.shape}, but needs a row for each of {checks.listed(self.inputs)}."
                )
            data = pd.DataFrame(
                dict(zip(self.inputs, rows, strict=True)), data.index if hasattr(data, "iloc") else None
            )
        numbers = [*([response] if response else []), *(noise.columns if noise else [])]
        printed = [response] if response and noise and noise.needs_digits else []
        labels = noise.labels_beside([*self.inputs, *numbers]) if noise else []
        return read(data, Request(self.inputs, numbers, labels, printed=printed, where=where))

    def settled(self, frame: pd.DataFrame) -> Self:
        """With the origins of these data."""
        return replace(self, origins=origins_of(frame, self.inputs))

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """A row of inputs for each row of the frame."""
        columns = [
            seconds_since(frame[name], self.origins[name])
            if name in self.origins and is_time(frame[name])
            else checks.numeric(frame[name], name)
            for name in self.inputs
        ]
        return checks.finite(np.array(columns).reshape(len(columns), len(frame)).T, "data")

    def notes(self) -> list[str]:
        """How times became numbers."""
        return origin_notes(self.origins)
