"""Long records in bounded memory. Parts are thinned apart and merged in any order, so this is a map and a reduce.

A thinned part keeps the rows that may cut the set, a random sample for testing the law, and the triangle of
least squares.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import in_parallel, one_blas_thread, slices
from tightfit.errors import InputError
from tightfit.noise import Bounded, Gaussian, Noise, Rounded, Uniform
from tightfit.observations.conflict import conflict
from tightfit.observations.readings import Dropped, Readings
from tightfit.sets.screening import cutting, enclosure, screened
from tightfit.solvers.frames import triangle_of
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

BLOCK = 2**22  # numbers that are read together


def can_reduce(noise: Noise, outliers: int) -> bool:
    """Whether the answer depends on only a few rows, or on only their sums."""
    return not outliers and (
        isinstance(noise, Bounded | Uniform | Rounded) or (isinstance(noise, Gaussian) and noise.cov is None)
    )


def require_reducible(noise: Noise, outliers: int, what: str) -> None:
    """Refuse to gather a record that is meant to stay where it is."""
    if not can_reduce(noise, outliers):
        raise InputError(
            f"{'outliers' if outliers else noise} needs every row in memory at once, and {what}. Use Uniform, Rounded, "
            "Bounded or Gaussian with no outliers, or load a sample of the rows."
        )


@dataclass(frozen=True)
class Part:
    """Some rows with their noise, and if they came from a table, its rows too. `salt` seeds their sample."""

    readings: Readings
    noise: Noise
    salt: int = 0
    frame: Any = None

    def _dropped(self) -> Dropped:
        readings = self.readings
        if readings.dropped is not None:
            return readings.dropped
        (m, n), X, y = readings.X.shape, readings.X, readings.y

        def reduced(rows: slice) -> Floats:
            return triangle_of(np.column_stack(self.noise.of_rows(rows, m).standardised(X[rows], y[rows])))

        triangles = in_parallel(reduced, slices(m, max(4 * n, 2**15 // n)), seconds=m * n * 1e-8)
        return Dropped(m, np.random.default_rng([self.salt]).random(len(y)), triangle_of(np.vstack(triangles)))

    @one_blas_thread
    def reduced(self) -> "Part":
        """Without the rows that cannot matter, if there are enough to be worth it. Raises InconsistentDataError."""
        readings, (m, n) = self.readings, self.readings.X.shape
        if m < 12_000 + 40 * n * n:
            return self
        readings = replace(readings, dropped=(dropped := self._dropped()))
        kept, record = dropped.witnesses, Strips(readings.X, readings.y, *self.noise.limits(m))
        try:
            kept = kept if isinstance(self.noise, Gaussian) else np.union1d(kept, _walls(record, readings.prior))
        except EmptySet:
            raise conflict(readings, record) from None
        labels = readings.labels.take(kept) if hasattr(readings.labels, "take") else _as_array(readings.labels)[kept]
        fewer = replace(
            readings,
            X=readings.X[kept],
            y=readings.y[kept],
            labels=labels,
            dropped=replace(dropped, keys=dropped.keys[kept]),
        )
        return Part(
            fewer, self.noise.of_rows(kept, m), self.salt, None if self.frame is None else self.frame.iloc[kept]
        )


def _walls(record: Strips, prior: Strips) -> Ints:
    kept = screened(record, prior)
    kept = kept[cutting(record[kept], enclosure(record[kept] + prior))]
    return kept[np.unique(np.column_stack(tuple(vars(record[kept]).values())), axis=0, return_index=True)[1]]


def _as_array(labels: Any) -> np.ndarray:
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop)
    return labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object, len(labels))


@one_blas_thread
def merged(parts: Sequence[Part]) -> Part:
    """One after another."""
    if len(parts) == 1:
        return parts[0]
    records, first, dropped, frame = [part.readings for part in parts], parts[0], None, None
    if any(readings.dropped for readings in records):
        each = [part._dropped() for part in parts]
        triangle = triangle_of(np.vstack([one.triangle for one in each]))
        dropped = Dropped(sum(one.count for one in each), np.concatenate([one.keys for one in each]), triangle)
    if first.frame is not None:
        import pandas as pd

        frame = pd.concat([part.frame for part in parts])
    labels = np.concatenate([_as_array(readings.labels) for readings in records]) if frame is None else frame.index
    X, y = np.concatenate([readings.X for readings in records]), np.concatenate([readings.y for readings in records])
    noise = first.noise.joined([part.noise for part in parts], [len(readings.y) for readings in records])
    return Part(replace(first.readings, X=X, y=y, labels=labels, dropped=dropped), noise, first.salt, frame)


def streamed(parts: Iterable[Part]) -> Part:
    """Parts as they come, with only one of them whole in memory at a time."""
    kept: list[Part] = []
    for part in parts:
        kept = [merged([*kept, part.reduced()]).reduced()]
    return kept[0]
