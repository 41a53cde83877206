"""Which rows are repeats of one calibration point, although the reference never reads quite the same twice."""

import statistics
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints

#: Values are repeats of one set-point if their spread is under this share of the distance to any other value.
SPREAD_OF_REPEATS = 0.2
#: A nominal value names a set-point if it misses it by under this share of the distance to the next one.
NOMINAL_MISS = 0.05
#: A record that falls into more clusters than this is a sweep, in which only equal values are repeats.
MOST_SET_POINTS = 200


@dataclass(frozen=True)
class SetPoints:
    """The least and the greatest value that was read at each set-point, in rising order."""

    least: Floats
    greatest: Floats

    @classmethod
    def of(cls, column: Floats) -> Self:
        """Those of a column of numbers."""
        values = np.sort(column)
        starts = _cluster_starts(values, len(values))
        # Two set-points that are close, such as 0 and 1 beside 100, show by having twice the usual repeats.
        repeats = np.diff(starts, append=len(values))
        starts = _cluster_starts(values, statistics.median_low(repeats.tolist()))
        return cls(values[starts], values[np.append(starts[1:], len(values)) - 1])

    def numbers(self, values: Floats) -> Ints:
        """The position of each value's set-point, or −1 if it is at none."""
        gaps = self.least[1:] - self.greatest[:-1]
        nearest = np.searchsorted(self.greatest[:-1] + gaps / 2, values)
        room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) if len(gaps) else np.zeros(1)
        miss = np.maximum(self.least[nearest] - values, values - self.greatest[nearest])
        return np.where(miss <= NOMINAL_MISS * room[nearest], nearest, -1)


def _cluster_starts(values: Floats, usual_repeats: int) -> Ints:
    """Where each cluster of sorted values begins. A stretch is cut at its widest gap until it stands apart."""
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    starts: list[int] = []
    stretches = [(0, len(values))]
    while stretches:
        if len(starts) + len(stretches) > MOST_SET_POINTS:
            return np.flatnonzero(gaps[:-1] > 0)
        first, end = stretches.pop()
        spread = values[end - 1] - values[first]
        if not spread:
            starts.append(first)
            continue
        cut = first + 1 + int(gaps[first + 1 : end].argmax())
        stands_apart = spread < SPREAD_OF_REPEATS * min(gaps[first], gaps[end]) < np.inf
        if stands_apart and min(cut - first, end - cut) < usual_repeats:
            starts.append(first)
        else:
            stretches += [(first, cut), (cut, end)]
    return np.sort(starts)


def point_numbers(fitted: pd.DataFrame, asked: pd.DataFrame | None = None) -> Ints:
    """A number for each fitted row, and then for each asked one. Rows at one calibration point have the same."""
    rows = fitted if asked is None else pd.concat([fitted, asked[fitted.columns]])
    keys = [np.zeros(len(rows), int)]
    for name, column in rows.items():
        if column.dtype.kind in "iuf":
            keys.append(SetPoints.of(fitted[name].to_numpy(float)).numbers(column.to_numpy(float)))
        else:
            keys.append(pd.factorize(column, sort=asked is None)[0])
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).ngroup().to_numpy()
