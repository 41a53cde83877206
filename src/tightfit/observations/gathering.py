"""The arrays of a `Problem` as one record: in memory, mapped from a file, on Dask's workers, or added later."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tightfit._utils import checks, progress
from tightfit._utils.checks import is_dask
from tightfit._utils.quantities import magnitudes
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import (
    BLOCK,
    Part,
    can_reduce,
    can_stream,
    merged,
    reduced_on_dask,
    require_reducible,
    streamed,
)
from tightfit.observations.rounding import float_types, in_types


@dataclass(frozen=True)
class _Block:
    """All that a block of rows needs besides its numbers: prior limits and labels, its noise and its first row.

    `types` are those of X and of y as they were given, before a frame's columns were put into one array.
    """

    template: Readings
    noise: Noise
    start: int
    types: tuple[list[np.dtype], list[np.dtype]]

    def part(self, X: Any, y: Any) -> Part:
        X, y = map(in_types, (X, y), self.types)
        try:
            rows = Readings.checked(X, y, None, None, None, None, copy=False)
        except InputError as error:
            raise InputError(f"Counting from row {self.start:,}: {error}") from None
        readings = replace(self.template, model=rows.model, y=rows.y, y_rounding=rows.y_rounding)
        return Part(readings, self.noise.resolved(rows.y), self.start)


def gathered(
    X: Any, y: Any, noise: Noise, outliers: int, prior: tuple[Any, Any], names: Any, labels: Any, *, copy: bool
) -> Part:
    """The checked input of a `Problem`. Of Dask's arrays and long mapped ones, only the rows that matter."""
    noise = checked_noise(noise)
    X, y = magnitudes(X, "X"), magnitudes(y, "y")
    if not _stays_out_of_memory(X, y, noise, outliers):
        readings = Readings.checked(X, y, *prior, names, labels, copy=copy)
        return Part(readings, noise.resolved(readings.y))
    require_reducible(noise, outliers, "these rows are not there")
    if names is None:
        names = getattr(X, "columns", None)
    given = X, y
    X, y = _as_arrays(X, y, labels)
    types = float_types(given[0]), float_types(given[1])
    count = len(X)
    template = Readings.checked(np.zeros((1, X.shape[1])), [0], *prior, names, None)
    all_labels = range(count) if labels is None else labels

    def block(rows: slice) -> _Block:
        return _Block(replace(template, labels=all_labels[rows]), noise.of_rows(rows, count), rows.start, types)

    if is_dask(X) or is_dask(y):
        return _from_dask(X, y, block)
    return streamed(_mapped_parts(X, y, block))


def _stays_out_of_memory(X: Any, y: Any, noise: Noise, outliers: int) -> bool:
    if is_dask(X) or is_dask(y):
        return True
    if not isinstance(X, np.memmap) or X.size <= BLOCK:
        return False
    return can_stream(noise, outliers) or X.size > checks.MAX_NUMBERS


def _as_arrays(X: Any, y: Any, labels: Any) -> tuple[Any, Any]:
    """X and y as arrays of known, matching shapes, still out of memory."""
    X = _with_shape(X)
    y = _with_shape(y)
    if X.ndim == 1:
        X = X[:, None]
    count = len(X)
    rows_match = np.shape(y) in ((count,), (count, 1)) and (labels is None or len(labels) == count)
    if X.ndim != 2 or not count or not rows_match:
        raise InputError(
            f"X has shape {X.shape} and y {np.shape(y)}, but each reading needs a row, a value and any label."
        )
    return X, y


def _with_shape(data: Any) -> Any:
    if hasattr(data, "to_dask_array"):
        data = data.to_dask_array(lengths=True)
    if is_dask(data) and np.isnan(data.shape).any():
        return data.compute_chunk_sizes()
    return data if hasattr(data, "shape") else checks.numeric(data, "X or y")


def _mapped_parts(X: Any, y: Any, block: Callable[[slice], _Block]) -> Iterator[Part]:
    with progress.task("Screening rows", len(X)) as advance:
        for rows in slices(len(X), BLOCK // X.shape[1]):
            part = block(rows).part(X[rows], y[rows])
            advance(len(part.readings.y))
            yield part


def _from_dask(X: Any, y: Any, block: Callable[[slice], _Block]) -> Part:
    from dask import array, delayed

    X = array.asarray(X).rechunk({1: -1})
    y = array.asarray(y).reshape(len(X)).rechunk(X.chunks[:1])
    edges = np.cumsum([0, *X.chunks[0]]).tolist()
    chunks = zip(X.to_delayed().ravel(), y.to_delayed(), pairwise(edges), strict=True)
    arguments = [
        (delayed(block(slice(start, stop)), traverse=False), some_X, some_y)
        for some_X, some_y, (start, stop) in chunks
        if stop > start
    ]
    found = reduced_on_dask(_Block.part, arguments)
    assert found is not None
    return found


def extended(old: Part, stated: Noise, outliers: int, X: Any, y: Any, noise: Noise | None, labels: Any) -> Part:
    """The old rows and then the new ones, less any that cannot matter.

    Args:
        old: the record so far.
        stated: its noise as the user gave it, before its sizes were worked out for the rows.
        outliers: how many rows may be wrong.
        X, y, noise, labels: as for `Problem.extended`.
    """
    new_noise = _noise_of_new_rows(old.noise, stated, noise)
    new = _new_readings(old.readings, X, y, labels)
    part = merged([old, Part(new, checked_noise(new_noise).resolved(new.y), old.readings.count)])
    is_reduced_already = old.readings.dropped is not None
    if is_reduced_already or can_reduce(old.noise, outliers):
        return part.reduced()
    return part


def _noise_of_new_rows(own: Noise, stated: Noise, given: Noise | None) -> Noise:
    if own.describes_whole_record:
        raise InputError(f"{own} describes one whole record, so it cannot be extended.")
    if given is not None:
        return given
    if not own.by_row:
        return own
    if stated.by_row or stated.columns or stated.label_columns or stated.needs_digits:
        raise InputError("The errors' sizes differ from row to row, so those of the new rows need noise=.")
    return stated


def _new_readings(old: Readings, X: Any, y: Any, labels: Any) -> Readings:
    new = Readings.checked(_in_old_columns(X, old), y, None, None, None, labels)
    if new.size != old.size:
        raise InputError(
            f"X has {checks.counted(new.size, 'column')}, but the model has {checks.counted(old.size, 'parameter')}."
        )
    if isinstance(new.labels, range):
        return replace(new, labels=range(old.count, old.count + new.count))
    return new


def _in_old_columns(X: Any, old: Readings) -> Any:
    """A frame with its columns in the old order, or an array as a matrix."""
    if hasattr(X, "columns"):
        columns = [str(column) for column in X.columns]
        reordered = columns != list(old.names) and sorted(columns) == sorted(old.names)
        return X[list(old.names)] if reordered else X
    doubles = checks.numeric(X, "X")
    if old.size == 1 and doubles.ndim < 2:
        doubles = doubles.reshape(-1, 1)
    return in_types(checks.matrix(doubles, "X", old.size), float_types(X))
