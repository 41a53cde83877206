"""Arrays that are not in memory: mapped from a file, or spread over Dask's workers."""

from collections.abc import Callable, Iterator, Sequence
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
from tightfit.observations.reduction import BLOCK, Part, can_stream, require_reducible, streamed
from tightfit.observations.rounding import float_types, in_types

#: How many reduced parts one task merges. More would make the tree shallower and each task's memory larger.
MERGED_AT_ONCE = 8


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


def reduced_on_dask(make: Callable[..., Part | None], arguments: Sequence[tuple[Any, ...]]) -> Part | None:
    """Make and reduce a part from each tuple of arguments, and merge them in a tree. Only kept rows ever travel."""
    from dask import delayed

    level = [delayed(_combined)([delayed(make)(*some)]) for some in arguments]
    while len(level) > 1:
        level = [delayed(_combined)(level[some]) for some in slices(len(level), MERGED_AT_ONCE)]
    return level[0].compute()


def _combined(parts: list[Part | None]) -> Part | None:
    present = [part for part in parts if part is not None]
    return streamed(present) if present else None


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
