"""A record of readings and inputs: checking it, and taking a filter through it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tightfit._utils import checks, progress
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.filtering.continuous import checked_intervals
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.noises import Noises, Sizes, StatedNoise
from tightfit.filtering.observer import Observer
from tightfit.filtering.state_space import StateSpaceModel


def _with_gaps(values: Any, name: str) -> Floats:
    """Numbers, with NaN for each that is None or masked."""
    if values is None:
        return np.array(np.nan)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, checks.numeric(values.data, name))
    return checks.with_gaps(values, name)


def checked_series(values: Any, name: str, labels: tuple[str, ...], *, single: bool = False) -> Floats:
    """Steps × labels, in which NaN or None may stand. A table that has all the labels is read by them."""
    width = len(labels)
    if single and values is None:
        return np.full((1, width), np.nan)
    if hasattr(values, "keys") and all(label in values for label in labels):
        columns = [_with_gaps(values[label], f"{name}[{label!r}]") for label in labels]
        if len({column.shape for column in columns}) > 1:
            raise InputError(f"The columns {checks.listed(labels)} of {name} must have the same length.")
        values = np.transpose(columns)
    elif isinstance(values, Mapping):
        absent = [label for label in labels if label not in values]
        raise InputError(f"{name} lacks {checks.listed(absent)}. For a missing reading, give None.")
    array = _with_gaps(values, name)
    if (single and array.size == width) or (width == 1 and array.ndim == 1 and not single):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width or not len(array) or (single and len(array) > 1):
        values_needed = checks.counted(width, "value")
        each = "" if single else " at each step, with time down the rows"
        raise InputError(f"{name} has shape {array.shape}, but needs {values_needed}{each}.")
    return array


def checked_inputs(model: StateSpaceModel, u: Any, count: int, *, single: bool = False) -> Floats:
    """The inputs of `count` steps."""
    if u is None and model.inputs:
        raise InputError(f"The model has inputs ({checks.listed(model.inputs)}), so it needs u.")
    if u is None:
        return np.zeros((count, 0))
    if not model.inputs:
        raise InputError("u was given, but the model has no B, D or inputs.")
    inputs = checks.finite(checked_series(u, "u", model.inputs, single=single), "u")
    if len(inputs) != count:
        raise InputError(f"u has {checks.counted(len(inputs), 'step')}, but needs {count}.")
    return inputs


def held_inputs(model: StateSpaceModel, u: Any, count: int) -> Floats:
    """The inputs of `count` steps, for which those of a single step may stand."""
    if model.inputs and u is not None and not hasattr(u, "keys") and _with_gaps(u, "u").size == len(model.inputs):
        return checked_inputs(model, u, 1, single=True).repeat(count, axis=0)
    return checked_inputs(model, u, count)


def checked_sizes(model: StateSpaceModel, tables: Iterable[Any], count: int) -> dict[str, np.ndarray]:
    """Those of the columns that sizes come from which the tables have."""
    sizes = {}
    for table in tables:
        for name in model.size_columns:
            if hasattr(table, "keys") and name in table:
                column = _with_gaps(table[name], name).ravel()
                if len(column) != count:
                    raise InputError(f"The column {name!r} has {len(column)} sizes, but needs {count}.")
                given = np.asarray(table[name]).dtype
                # A noise model allows for the rounding of a short type, so that type is kept.
                sizes[name] = column.astype(given) if given.kind == "f" else column
    return sizes


def sizes_at(sizes: Mapping[str, np.ndarray], row: int) -> Sizes:
    """One row of those columns."""
    return {name: column[row] for name, column in sizes.items()}


def require_timed(model: StateSpaceModel, name: str) -> None:
    """Refuse a time for a model that has no use for one."""
    if not model.dynamics.is_timed:
        raise InputError(
            f"{name} is for a continuous-time model, from Filter.from_control or with derivatives. In a transition, "
            "make the length of the step one of the inputs."
        )


def _checked_times(times: Any, count: int) -> np.ndarray:
    if getattr(getattr(times, "dtype", None), "tz", None) is not None:
        times = times.to_numpy("datetime64[ns]")
    stamps = np.asarray(times)
    if stamps.dtype.kind not in "mMi":
        stamps = checks.finite(checks.numeric(times, "times"), "times")
    if stamps.shape != (count,):
        raise InputError(
            f"times has shape {stamps.shape}, but needs one time stamp for each of the {checks.counted(count, 'step')}."
        )
    return stamps.copy()


def _intervals(earlier: Any, later: Any) -> Floats:
    """The time between stamps, in seconds if they are dates or durations."""
    try:
        gaps = later - earlier
    except TypeError:
        raise InputError("times must be of the same kind, numbers or dates, as in the call before.") from None
    return checked_intervals(gaps / np.timedelta64(1, "s") if gaps.dtype.kind == "m" else gaps, "The step in times")


@dataclass(frozen=True)
class Recording:
    """Readings and inputs, with time down the rows, and perhaps a time stamp and sizes of the noise for each.

    `noise` is any that stands in for the model's own at the sensors.
    """

    readings: Floats
    inputs: Floats
    times: np.ndarray | None
    sizes: Mapping[str, np.ndarray]
    noise: StatedNoise | None

    @classmethod
    def checked(cls, model: StateSpaceModel, y: Any, u: Any, times: Any, noise: Noises | None) -> Self:
        """From what the user gave."""
        readings = checked_series(y, "y", model.outputs)
        if times is not None:
            require_timed(model, "times")
            times = _checked_times(times, len(readings))
        inputs = checked_inputs(model, u, len(readings))
        errors = None if noise is None else model.measurement_noise.replaced(noise)
        return cls(readings, inputs, times, checked_sizes(model, [u, y], len(readings)), errors)

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def digest(self) -> str:
        """The SHA-256 of its numbers."""
        stamps = np.empty((len(self), 0)) if self.times is None else self.times.astype(float)
        numbers = np.column_stack([self.readings, self.inputs, stamps, *self.sizes.values()])
        return hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()

    def moved(self, observer: Observer, row: int) -> Observer:
        """The observer, which is at a row of this record, at the step after it."""
        noise = observer.belief.model.process_noise
        sizes = sizes_at(self.sizes, row)
        shared_sizes = noise.sizes_in(noise.shared_columns, observer.step, sizes)
        return observer.moved(Drive(self.inputs[row], noise=noise.sized(observer.step, sizes), sizes=shared_sizes))

    def followed(self, observer: Observer, skip: bool) -> Iterator[Observer]:
        """The observer after each reading. The move with the last inputs is left to the caller."""
        model = observer.belief.model
        with progress.task("Filtering", len(self)) as advance:
            for k, (y, u) in enumerate(zip(self.readings, self.inputs, strict=True)):
                if k:
                    observer = self.moved(observer, k - 1)
                if self.times is not None:
                    interval = None if observer.time is None else _intervals(observer.time, self.times[k])
                    observer = observer.stamped(self.times[k], interval)
                elif observer.time is not None:
                    observer = observer.stamped(None, None)
                observer = observer.read(
                    model.reading(observer.step, y, u, {}, sizes_at(self.sizes, k), self.noise), skip
                )
                advance()
                yield observer
