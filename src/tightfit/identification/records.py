"""Records of inputs and outputs: one experiment or several, with NaN for a gap."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError


def _experiments(values: Any, name: str) -> tuple[list[Floats], list[str]]:
    """A list of arrays or frames is several experiments. A list of numbers, or of lists of them, is one."""
    several = (
        isinstance(values, list | tuple) and len(values) and all(np.ndim(v) and hasattr(v, "shape") for v in values)
    )
    arrays, labels = [], []
    for given in values if several else [values]:
        array = checks.with_gaps(given, name)
        if array.ndim not in (1, 2) or not len(array):
            raise InputError(
                f"{name} has shape {array.shape}, but needs time down the rows and a column for each signal."
            )
        arrays.append(array.reshape(len(array), -1))
        own = getattr(given, "columns", [given.name] if getattr(given, "name", None) else None)
        width = arrays[-1].shape[1]
        labels.append(
            [*map(str, own)] if own is not None else [name] if width == 1 else [f"{name}{j}" for j in range(width)]
        )
    if any(label != labels[0] for label in labels):
        raise InputError(f"Every experiment must have the same columns of {name}.")
    return arrays, labels[0]


@dataclass(frozen=True)
class Record:
    """The outputs and then the inputs, side by side, with the experiments one after another.

    `ages` counts the steps since each row's experiment began, and `index` labels the rows.
    """

    signals: Floats
    ages: np.ndarray
    index: pd.Index
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]

    @classmethod
    def checked(cls, u: Any, y: Any, name: str = "y") -> Self:
        """Check what the user gave. With states, the last input may be missing, as nothing has yet answered it."""
        ys, outputs = _experiments(y, name)
        us, inputs = ([np.empty((len(part), 0)) for part in ys], []) if u is None else _experiments(u, "u")
        lengths = [len(part) for part in ys]
        if name == "states":
            us = [
                np.vstack([part, np.full(part.shape[1], np.nan)]) if len(part) + 1 in lengths[k : k + 1] else part
                for k, part in enumerate(us)
            ]
        if [len(part) for part in us] != lengths:
            raise InputError(
                f"u has {checks.listed([len(p) for p in us])} steps, but {name} has {checks.listed(lengths)}."
            )
        ages = np.concatenate([np.arange(length) for length in lengths])
        index = y.index if hasattr(y, "iloc") else pd.RangeIndex(len(ages), name="step")
        if hasattr(u, "iloc") and hasattr(y, "iloc") and not u.index.equals(index[: len(u)]):
            raise InputError(f"u and {name} have different indexes. Align them, or pass plain arrays.")
        if len(ys) > 1:
            index = pd.MultiIndex.from_arrays([np.repeat(range(len(ys)), lengths), ages], names=["experiment", "step"])
        return cls(np.hstack([np.vstack(ys), np.vstack(us)]), ages, index, tuple(outputs), tuple(inputs))
