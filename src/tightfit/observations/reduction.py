"""Long records in bounded memory. Parts are reduced apart and merged in any order, so this is a map and a reduce.

A reduced part keeps the rows that may cut the set, a random sample for testing the distribution of the errors, and
the triangle of least squares.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints, private_rng
from tightfit._utils.threads import in_parallel, one_blas_thread, slices
from tightfit.errors import InputError
from tightfit.likelihoods.learned.totals import Totals
from tightfit.noise import Noise
from tightfit.observations.conflict import conflict
from tightfit.observations.forward import Matrix
from tightfit.observations.readings import SAMPLED_ROWS, Dropped, Readings, label_array
from tightfit.observations.repeats import require_repeatable
from tightfit.sets.screening import cutting, enclosure, screened
from tightfit.solvers.frames import triangle_of
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: Numbers that are read together.
BLOCK = 2**22
#: Numbers that are factorised together, which stay in the cache; and about the seconds that each takes.
QR_BLOCK = 2**15
QR_SECONDS = 1e-8
#: Reduction pays once a part is this many times its random sample, plus this many rows for each parameter squared.
LEAST_SAMPLES = 3
ROWS_PER_SQUARED_PARAMETER = 40
#: How many reduced parts one task merges. More would make the tree shallower and each task's memory larger.
MERGED_AT_ONCE = 8


def can_reduce(noise: Noise, outliers: int) -> bool:
    """Whether the answer depends on only a few rows, or on only their sums."""
    return not outliers and noise.template().is_reducible


def can_stream(noise: Noise, outliers: int) -> bool:
    """Whether a reduced record gives valid limits. Errors that are learned then gain nothing from their shape."""
    template = noise.template()
    return can_reduce(noise, outliers) or (template.learns_shape and not template.couples_rows and not outliers)


def require_reducible(noise: Noise, outliers: int, reason: str) -> None:
    """Refuse to gather a record that is meant to stay where it is."""
    if not can_stream(noise, outliers):
        raise InputError(
            f"{'outliers' if outliers else noise} needs every row in memory at once, and {reason}. Use Learned, "
            "Uniform, Rounded, Bounded or Gaussian with no outliers, or load a sample of the rows."
        )


@dataclass(frozen=True)
class Part:
    """Some rows with their noise, and if they came from a table, its rows too. `salt` seeds their sample."""

    readings: Readings
    noise: Noise
    salt: int = 0
    frame: Any = None

    def summary(self) -> Dropped:
        """What must be remembered of the rows if some are dropped."""
        readings = self.readings
        if readings.dropped is not None:
            return readings.dropped
        m, n = readings.X.shape

        def triangle(rows: slice) -> Floats:
            y = readings.y[rows]
            likelihood = self.noise.of_rows(rows, m).likelihood(len(y))
            return triangle_of(np.column_stack(likelihood.standardised(readings.X[rows], y)))

        keys = private_rng(self.salt).random(len(readings.y))
        likelihood = self.noise.likelihood(m)
        if likelihood.learns_shape:
            totals = Totals.of(readings.X, *likelihood.standardised(readings.X, readings.y))
            return Dropped(m, keys, totals.triangle(), totals)
        triangles = in_parallel(triangle, slices(m, max(4 * n, QR_BLOCK // n)), seconds=m * n * QR_SECONDS)
        return Dropped(m, keys, triangle_of(np.vstack(triangles)))

    @one_blas_thread
    def reduced(self, *, always: bool = False) -> "Part":
        """Without the rows that cannot matter: `always`, or if there are enough to be worth it.

        Raises InconsistentDataError.
        """
        m, n = self.readings.X.shape
        if not always and m < LEAST_SAMPLES * SAMPLED_ROWS + ROWS_PER_SQUARED_PARAMETER * n * n:
            return self
        dropped = self.summary()
        readings = replace(self.readings, dropped=dropped)
        kept = np.union1d(dropped.witnesses, self._cutting_rows(readings))
        frame = None
        if self.frame is not None:
            kept = np.union1d(kept, _spanning_rows(self.frame))
            frame = self.frame.iloc[kept]
        return Part(readings.of_rows(kept), self.noise.of_rows(kept, m), self.salt, frame)

    def _cutting_rows(self, readings: Readings) -> Ints:
        likelihood = self.noise.likelihood(len(readings.y))
        if not likelihood.is_flat and not likelihood.is_bounded:
            return np.empty(0, int)
        try:
            record = readings.record(likelihood)
        except InputError:  # these rows alone do not bound the effect of their rounding, but with later ones they may
            return np.arange(len(readings.y))
        try:
            return _facet_rows(record, readings.prior)
        except EmptySet:
            require_repeatable(readings.X, readings.y, readings.y_rounding, likelihood, readings.labels)
            raise conflict(readings, record) from None


def _spanning_rows(frame: Any) -> Ints:
    """Rows that hold each column's least and greatest value, or each of its labels: the calibrated range."""
    rows = []
    for _, column in frame.items():
        if column.dtype.kind in "iufmM":
            rows += [column.argmin(), column.argmax()]
        else:
            rows += np.flatnonzero(~column.duplicated()).tolist()
    return np.array(rows, int)


def _facet_rows(record: Strips, prior: Strips) -> Ints:
    """The rows that may be facets of the set, each only once."""
    kept = screened(record, prior)
    kept = kept[cutting(record[kept], enclosure(record[kept] + prior))]
    strips = record[kept]
    _, first = np.unique(np.column_stack([strips.rows, strips.y, strips.low, strips.high]), axis=0, return_index=True)
    return kept[first]


@one_blas_thread
def merged(parts: Sequence[Part]) -> Part:
    """One after another."""
    first = parts[0]
    if len(parts) == 1:
        return first
    records = [part.readings for part in parts]
    if first.frame is None:
        frame = None
        labels = np.concatenate([label_array(record.labels) for record in records])
    else:
        import pandas as pd

        frame = pd.concat([part.frame for part in parts])
        labels = frame.index
    X_rounding = _merged_rounding([(record.X, record.X_rounding) for record in records])
    readings = replace(
        first.readings,
        model=Matrix(np.concatenate([record.X for record in records]), X_rounding),
        y=np.concatenate([record.y for record in records]),
        labels=labels,
        dropped=_merged_summary(parts) if any(record.dropped for record in records) else None,
        y_rounding=_merged_rounding([(record.y, record.y_rounding) for record in records]),
    )
    noise = first.noise.joined([part.noise for part in parts], [len(record.y) for record in records])
    return Part(readings, noise, first.salt, frame)


def _merged_summary(parts: Sequence[Part]) -> Dropped:
    summaries = [part.summary() for part in parts]
    totals = [summary.totals for summary in summaries if summary.totals is not None]
    return Dropped(
        sum(summary.count for summary in summaries),
        np.concatenate([summary.keys for summary in summaries]),
        triangle_of(np.vstack([summary.triangle for summary in summaries])),
        Totals.joined(totals) if totals else None,
    )


def _merged_rounding(runs: list[tuple[Floats, Floats | None]]) -> Floats | None:
    if all(rounding is None for _, rounding in runs):
        return None
    return np.concatenate([np.zeros(values.shape) if rounding is None else rounding for values, rounding in runs])


def streamed(parts: Iterable[Part]) -> Part:
    """Parts as they come, with only one of them whole in memory at a time."""
    kept: list[Part] = []
    for part in parts:
        kept = [merged([*kept, part.reduced()]).reduced()]
    # A record that has lost rows loses all that it can, which keeps a saved fit small.
    return kept[0].reduced(always=kept[0].readings.dropped is not None)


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
