"""Records of inputs and outputs: one experiment or several, with NaN for a gap."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields
from tightfit._utils.quantities import magnitudes
from tightfit.errors import InputError
from tightfit.observations.rounding import last_place, regressor_rounding
from tightfit.results.storage.tables import index_from_plain, index_to_plain


@dataclass(frozen=True)
class Record:
    """The signals of one or more experiments, which follow one another down the rows.

    Attributes:
        signals: a column for each output, and then one for each input.
        ages: how many steps lie between each row and the start of its experiment.
        index: the label of each row.
        outputs, inputs: the names of the columns.
        rounding: how far each signal may be from its true value, if it was given in less than double precision.
    """

    signals: Floats
    ages: Ints
    index: pd.Index
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    rounding: Floats

    @classmethod
    def checked(cls, u: Any, y: Any, name: str = "y") -> Self:
        """Check what the user gave. `name` is what the user calls the outputs: "y" or "states"."""
        u, y = _plain(u, "u"), _plain(y, name)
        output_runs, outputs = _experiments(y, name)
        lengths = [run.shape[1] for run in output_runs]
        if u is None:
            input_runs: list[Floats] = [np.empty((2, length, 0)) for length in lengths]
            inputs: tuple[str, ...] = ()
        else:
            input_runs, inputs = _experiments(u, "u")
        if name == "states" and len(input_runs) == len(lengths):
            input_runs = [_with_last_step(run, length) for run, length in zip(input_runs, lengths, strict=True)]

        input_lengths = [run.shape[1] for run in input_runs]
        if input_lengths != lengths:
            raise InputError(f"u has {checks.listed(input_lengths)} steps, but {name} has {checks.listed(lengths)}.")
        signals, rounding = np.concatenate([np.hstack(output_runs), np.hstack(input_runs)], axis=2)
        ages = np.concatenate([np.arange(length) for length in lengths])
        return cls(signals, ages, _row_labels(u, y, name, ages), outputs, inputs, rounding)

    @classmethod
    def of_inputs(cls, u: Any, outputs: tuple[str, ...]) -> Self:
        """A record in which no output was measured."""
        unread = [np.full((run.shape[1], len(outputs)), np.nan) for run in _experiments(u, "u")[0]]
        return replace(cls.checked(u, unread), outputs=outputs)

    @property
    def y(self) -> Floats:
        """The measured outputs."""
        return self.signals[:, : len(self.outputs)]

    @property
    def u(self) -> Floats:
        """The inputs."""
        return self.signals[:, len(self.outputs) :]

    @property
    def y_rounding(self) -> Floats:
        """The rounding of the outputs."""
        return self.rounding[:, : len(self.outputs)]

    @property
    def experiments(self) -> Ints:
        """The number of each row's experiment, from 0."""
        return np.cumsum(self.ages == 0) - 1

    def labels(self, steps: Ints, outputs: Ints) -> pd.Index:
        """For readings at these steps of these outputs. One output alone is not named."""
        index = self.index[steps]
        if len(self.outputs) == 1:
            return index
        names = pd.Index(np.array(self.outputs)[outputs], name="output")
        return pd.MultiIndex.from_arrays([names, *map(index.get_level_values, range(index.nlevels))])

    def named_as(self, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> Self:
        """A further record with a model's names. Columns that have those names in another order are put in theirs."""
        if len(outputs) != len(self.outputs) or len(inputs) != len(self.inputs):
            raise InputError(
                f"The model has {checks.counted(len(inputs), 'input')} and {checks.counted(len(outputs), 'output')}; "
                f"the data differ."
            )
        columns = np.r_[_places(outputs, self.outputs), len(outputs) + _places(inputs, self.inputs)]
        signals = self.signals[:, columns]
        return replace(self, signals=signals, rounding=self.rounding[:, columns], outputs=outputs, inputs=inputs)

    def part(self, rows: slice) -> Self:
        """A stretch of the record, with nothing known of what came before it."""
        ages = self.ages[rows]
        ages = np.minimum(ages, np.arange(len(ages)))
        return replace(
            self, signals=self.signals[rows], ages=ages, index=self.index[rows], rounding=self.rounding[rows]
        )

    def with_outputs(self, y: Floats) -> Self:
        """The same record with other values for the outputs."""
        return replace(self, signals=np.hstack([y, self.u]))

    def to_plain(self) -> dict[str, Any]:
        """For a saved file."""
        return {
            "outputs": self.outputs,
            "inputs": self.inputs,
            "signals": self.signals,
            "rounding": self.rounding if self.rounding.any() else None,
            "lengths": np.diff(np.r_[np.flatnonzero(self.ages == 0), len(self.ages)]).tolist(),
            "rows": index_to_plain(self.index),
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The record that `to_plain` described."""
        outputs = tuple(fields.texts("outputs"))
        inputs = tuple(fields.texts("inputs"))
        lengths = [checks.whole(length, "lengths", 1) for length in fields.items_of("lengths")]
        signals = checks.with_gaps(fields.array("signals", sum(lengths), len(outputs) + len(inputs)), "signals")
        rounding = np.zeros(signals.shape) if fields["rounding"] is None else fields.array("rounding", *signals.shape)
        ages = np.concatenate([np.arange(length) for length in lengths])
        index = index_from_plain(fields.part("rows"), len(ages))
        return cls(signals, ages, index, outputs, inputs, np.abs(checks.finite(rounding, "rounding")))


def has_no_gap(*tables: Floats) -> Bools:
    """The rows in which none of the tables has a NaN."""
    return np.logical_and.reduce([~np.isnan(table).any(axis=1) for table in tables])


def _plain(signals: Any, name: str) -> Any:
    """In memory, and without a unit. Several experiments take that of the first."""
    if _is_several(signals):
        signals = [checks.in_memory(one) for one in signals]
    return magnitudes(checks.in_memory(signals), name)


def _places(wanted: tuple[str, ...], names: tuple[str, ...]) -> Ints:
    """Where each wanted column is: by name if the names are the same ones, and otherwise by position."""
    if set(wanted) == set(names) and len(set(names)) == len(names):
        return np.array([names.index(name) for name in wanted], int)
    return np.arange(len(names))


def _experiments(values: Any, name: str) -> tuple[list[Floats], tuple[str, ...]]:
    """The signals of each experiment, stacked on their rounding, and the names of the columns."""
    given = values if _is_several(values) else [values]
    runs = [_columns(one, name) for one in given]
    names = [_column_names(one, name, run.shape[2]) for one, run in zip(given, runs, strict=True)]
    if len(set(names)) > 1:
        raise InputError(f"Every experiment must have the same columns of {name}.")
    return runs, names[0]


def _is_several(values: Any) -> bool:
    """A list of arrays or frames is several experiments. A list of numbers, or of lists of them, is one."""
    if not isinstance(values, list | tuple) or not values:
        return False
    return all(getattr(one, "shape", ()) for one in values)


def _columns(given: Any, name: str) -> Floats:
    array = checks.with_gaps(given, name)
    if array.ndim not in (1, 2) or not len(array):
        raise InputError(f"{name} has shape {array.shape}, but needs time down the rows and a column for each signal.")
    array = array.reshape(len(array), -1)
    # An input that is a whole number was set, and an output that is one was rounded like any other.
    rounding = regressor_rounding(given, np.nan_to_num(array)) if name == "u" else last_place(given)
    return np.stack(
        [array, np.zeros(array.shape) if rounding is None else np.nan_to_num(rounding).reshape(array.shape)]
    )


def _column_names(given: Any, name: str, width: int) -> tuple[str, ...]:
    if hasattr(given, "columns"):
        return tuple(map(str, given.columns))
    if getattr(given, "name", None):
        return (str(given.name),)
    if width == 1:
        return (name,)
    return tuple(f"{name}{j}" for j in range(width))


def _with_last_step(inputs: Floats, steps: int) -> Floats:
    """No state has yet answered the last input, so that may be missing."""
    if inputs.shape[1] + 1 != steps:
        return inputs
    padded = np.pad(inputs, ((0, 0), (0, 1), (0, 0)))
    padded[0, -1] = np.nan
    return padded


def _row_labels(u: Any, y: Any, name: str, ages: Ints) -> pd.Index:
    """The experiment and the step, or else the index of a pandas object, or else the step."""
    experiments = np.cumsum(ages == 0) - 1
    if experiments[-1] > 0:
        return pd.MultiIndex.from_arrays([experiments, ages], names=["experiment", "step"])
    if not hasattr(y, "iloc"):
        return pd.RangeIndex(len(ages), name="step")
    if hasattr(u, "iloc") and not u.index.equals(y.index[: len(u)]):
        raise InputError(f"u and {name} have different indexes. Align them, or pass plain arrays.")
    return y.index
