"""Arrays that are not in memory: mapped from a file, or spread over Dask's workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tightfit._utils import checks, progress
from tightfit._utils.checks import is_dask
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import BLOCK, Part, can_reduce, require_reducible, streamed


def reduced_on_dask(make: Callable[..., Part | None], arguments: Sequence[tuple[Any, ...]]) -> Part | None:
    """Make and thin a part from each tuple of arguments, and merge them in a tree. Only kept rows ever travel."""
    from dask import delayed

    level = [delayed(_combined)([delayed(make)(*some)]) for some in arguments]
    while len(level) > 1:
        level = [delayed(_combined)(level[some]) for some in slices(len(level), 8)]
    return level[0].compute()


def _combined(parts: list[Part | None]) -> Part | None:
    present = [part for part in parts if part is not None]
    return streamed(present) if present else None


def gathered(
    X: Any, y: Any, noise: Noise, outliers: int, prior: tuple[Any, Any], names: Any, labels: Any, *, copy: bool
) -> Part:
    """The checked input of a `Problem`. Of Dask's arrays and long mapped ones, only the rows that matter."""
    noise, mapped = checked_noise(noise), isinstance(X, np.memmap) and X.size > BLOCK
    if not (is_dask(X) or is_dask(y) or (mapped and (can_reduce(noise, outliers) or X.size > checks.MAX_NUMBERS))):
        readings = Readings.checked(X, y, *prior, names, labels, copy=copy)
        return Part(readings, noise.resolved(readings.y))
    require_reducible(noise, outliers, "these rows are not there")
    names = getattr(X, "columns", None) if names is None else names
    X, y = (data.to_dask_array(lengths=True) if hasattr(data, "to_dask_array") else data for data in (X, y))
    X, y = (data.compute_chunk_sizes() if is_dask(data) and np.isnan(data.shape).any() else data for data in (X, y))
    X, m = X[:, None] if X.ndim == 1 else X, len(X)
    if X.ndim != 2 or not m or np.shape(y) not in ((m,), (m, 1)) or (labels is not None and len(labels) != m):
        raise InputError(
            f"X has shape {X.shape} and y {np.shape(y)}, but each reading needs a row, a value and any label."
        )
    template = Readings.checked(np.zeros((1, X.shape[1])), [0], *prior, names, None)

    def own(rows: slice) -> tuple[Readings, Noise, int]:
        return (
            replace(template, labels=(range(m) if labels is None else labels)[rows]),
            noise.of_rows(rows, m),
            rows.start,
        )

    if not (is_dask(X) or is_dask(y)):
        with progress.task("Screening rows", m) as advance:
            blocks, y = slices(m, BLOCK // X.shape[1]), y if hasattr(y, "shape") else np.asarray(y)
            return streamed(_block(X[rows], y[rows], own(rows), advance) for rows in blocks)
    from dask import array, delayed

    X = array.asarray(X).rechunk({1: -1})
    y, edges = array.asarray(y).reshape(m).rechunk(X.chunks[:1]), np.cumsum([0, *X.chunks[0]]).tolist()
    blocks = [slice(*pair) for pair in pairwise(edges)]
    chunks = zip(X.to_delayed().ravel(), y.to_delayed(), blocks, strict=True)
    found = reduced_on_dask(
        _block, [(a, b, delayed(own(rows), traverse=False)) for a, b, rows in chunks if rows.stop > rows.start]
    )
    assert found is not None
    return found


def _block(X: Any, y: Any, own: tuple[Readings, Noise, int], advance: Callable[[int], Any] = int) -> Part:
    template, noise, start = own
    try:
        rows = Readings.checked(X, y, None, None, None, None, copy=False)
    except InputError as error:
        raise InputError(f"Counting from row {start:,}: {error}") from None
    advance(len(rows.y))
    return Part(replace(template, X=rows.X, y=rows.y), noise.resolved(rows.y), start)
