"""Records of inputs and outputs: one experiment or several, with NaN for a gap."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError


@dataclass(frozen=True)
class Record:
    """The signals of one or more experiments, which follow one another down the rows.

    Attributes:
        signals: a column for each output, and then one for each input.
        ages: how many steps lie between each row and the start of its experiment.
        index: the label of each row.
        outputs, inputs: the names of the columns.
    """

    signals: Floats
    ages: Ints
    index: pd.Index
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]

    @classmethod
    def checked(cls, u: Any, y: Any, name: str = "y") -> Self:
        """Check what the user gave. `name` is what the user calls the outputs: "y" or "states"."""
        output_runs, outputs = _experiments(y, name)
        lengths = [len(run) for run in output_runs]
        if u is None:
            input_runs: list[Floats] = [np.empty((length, 0)) for length in lengths]
            inputs: tuple[str, ...] = ()
        else:
            input_runs, inputs = _experiments(u, "u")
        if name == "states" and len(input_runs) == len(lengths):
            input_runs = [_with_last_step(run, length) for run, length in zip(input_runs, lengths, strict=True)]

        input_lengths = [len(run) for run in input_runs]
        if input_lengths != lengths:
            raise InputError(f"u has {checks.listed(input_lengths)} steps, but {name} has {checks.listed(lengths)}.")
        signals = np.hstack([np.vstack(output_runs), np.vstack(input_runs)])
        ages = np.concatenate([np.arange(length) for length in lengths])
        return cls(signals, ages, _row_labels(u, y, name, ages), outputs, inputs)

    @property
    def y(self) -> Floats:
        """The measured outputs."""
        return self.signals[:, : len(self.outputs)]

    @property
    def u(self) -> Floats:
        """The inputs."""
        return self.signals[:, len(self.outputs) :]


def _experiments(values: Any, name: str) -> tuple[list[Floats], tuple[str, ...]]:
    """The array of each experiment, and the names of the columns."""
    given = values if _is_several(values) else [values]
    runs = [_columns(one, name) for one in given]
    names = [_column_names(one, name, run.shape[1]) for one, run in zip(given, runs, strict=True)]
    if len(set(names)) > 1:
        raise InputError(f"Every experiment must have the same columns of {name}.")
    return runs, names[0]


def _is_several(values: Any) -> bool:
    """A list of arrays or frames is several experiments. A list of numbers, or of lists of them, is one."""
    if not isinstance(values, list | tuple) or not values:
        return False
    return all(hasattr(one, "shape") and np.ndim(one) for one in values)


def _columns(given: Any, name: str) -> Floats:
    array = checks.with_gaps(given, name)
    if array.ndim not in (1, 2) or not len(array):
        raise InputError(f"{name} has shape {array.shape}, but needs time down the rows and a column for each signal.")
    return array.reshape(len(array), -1)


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
    if len(inputs) + 1 != steps:
        return inputs
    return np.vstack([inputs, np.full(inputs.shape[1], np.nan)])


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
