"""The argument `input_noise`: what a user states of the errors in a table's inputs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from tightfit._utils import checks
from tightfit._utils.fields import Fields
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise, noise_from_plain, noise_to_plain
from tightfit.noise.source import Source, sources_of
from tightfit.tables.source import Request, Table


@dataclass(frozen=True)
class InputNoise:
    """A noise model for each input that has errors, by its name."""

    stated: dict[str, Noise]

    @classmethod
    def checked(cls, given: Any, columns: Collection[str]) -> Self | None:
        """For a model that uses these columns. None if nothing was given."""
        if given is None:
            return None
        if not isinstance(given, Mapping):
            raise InputError("input_noise must name each input's noise, as in {'x': tf.Gaussian(sd=0.1)}.")
        if not given:
            return None
        for name, noise in given.items():
            if name not in columns:
                raise InputError(
                    f"input_noise names {name!r}; the model's columns of numbers are {checks.listed(list(columns))}."
                )
            for part in checked_noise(noise, f"input_noise[{name!r}]").parts:
                if not part.is_stated or part.template().radius is not None:
                    raise InputError(
                        f"The errors in {name!r} need a stated size for each row, as in Gaussian(sd=...) or "
                        f"Uniform(bound=...), and not {part}. The readings cannot tell them from their own errors."
                    )
        return cls(dict(given))

    def added_to(self, request: Request) -> Request:
        """With what these errors need of a table."""
        noises = self.stated.values()
        numbers = [*request.numbers, *(name for noise in noises for name in noise.columns)]
        printed = [name for name, noise in self.stated.items() if noise.needs_digits]
        labels = [name for noise in noises for name in noise.labels_beside([*request.columns, *numbers])]
        return replace(
            request,
            numbers=list(dict.fromkeys([*numbers, *printed])),
            labels=list(dict.fromkeys([*request.labels, *labels])),
            printed=list(dict.fromkeys([*request.printed, *printed])),
            marks_rows=request.marks_rows or any(noise.by_row for noise in noises),
        )

    def settled(self, table: Table, reading: str | None) -> tuple[Self, Table]:
        """With the steps that the table's digits show; and the table with only the `reading`'s."""
        stated = {
            name: _resolved(noise, name, table) if noise.needs_digits else noise for name, noise in self.stated.items()
        }
        steps = {name: steps for name, steps in table.steps.items() if name == reading or name not in stated}
        return type(self)(stated), replace(table, steps=steps)

    def sources(self, table: Table) -> list[Source]:
        """Each source of error in each input, with numbers for its sizes."""
        count = len(table.frame)
        each = [sources_of(_resolved(noise, name, table), count, noise, name) for name, noise in self.stated.items()]
        return [source for sources in each for source in sources]

    def to_plain(self) -> list[dict[str, Any]]:
        """The entry `input_noise` of a saved model."""
        return [{"input": name, "noise": noise_to_plain(noise)} for name, noise in self.stated.items()]

    @classmethod
    def from_plain(cls, fields: Fields, columns: Collection[str]) -> Self | None:
        """From a saved model, which has the entry only if its inputs have errors."""
        entries = fields.parts("input_noise") if "input_noise" in fields else []
        return cls.checked({one.text("input"): noise_from_plain(one["noise"]) for one in entries}, columns)


def size_columns(given: Any) -> list[str]:
    """The columns that only give sizes or groups for an `input_noise`, which has not been checked yet."""
    noises = [noise for noise in given.values() if isinstance(noise, Noise)] if isinstance(given, Mapping) else []
    return [name for noise in noises for name in (*noise.columns, *noise.label_columns) if name not in given]


def _resolved(noise: Noise, name: str, table: Table) -> Noise:
    column = table.frame[name]
    if column.dtype.kind not in "iuf":
        raise InputError(f"input_noise needs a column of numbers, and {name!r} holds {_kind_of(column)}.")
    return noise.resolved(column.to_numpy(float), table.frame, table.steps.get(name))


def _kind_of(column: pd.Series) -> str:
    return "times. Give them as seconds" if column.dtype.kind in "mM" else "labels"
