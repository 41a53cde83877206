"""The checked input of a linear model, with the names that messages use."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InputError, UnboundedError
from tightfit.noise import Noise
from tightfit.solvers.strips import Strips

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Dropped:
    """What is remembered of a record that has been thinned to the rows that matter.

    Attributes:
        count: how many rows the record had.
        keys: a random number for each kept row. No dropped row had one of the smallest.
        triangle: R of the QR factors of all the standardised rows [X y].
    """

    count: int
    keys: Floats
    triangle: Floats

    @property
    def witnesses(self) -> Ints:
        """The kept rows that are a random sample of them all, for testing the law."""
        return np.sort(np.argpartition(self.keys, min(4000, len(self.keys) - 1))[:4000])


@dataclass(frozen=True)
class Readings:
    """y = X x + q, with lower <= x <= upper and the strips of `constraints`."""

    X: Floats
    y: Floats
    lower: Floats
    upper: Floats
    constraints: Strips
    names: tuple[str, ...]
    labels: Any  # one for each row
    dropped: "Dropped | None" = None

    @classmethod
    def checked(
        cls, X: Any, y: Any, bounds: Any, constraints: Any, names: Any, labels: Any, *, copy: bool = True
    ) -> Self:
        """Check what the user gave. A DataFrame lends its column names and its index."""
        index, other = (getattr(given, "index", None) if hasattr(given, "iloc") else None for given in (X, y))
        if index is not None and other is not None and len(index) == len(other) and not index.equals(other):
            raise InputError("X and y have different indexes. Align them, or pass plain arrays.")
        names = getattr(X, "columns", None) if names is None else names
        labels = index if labels is None else labels
        X = checks.numeric(X, "X", copy=copy)
        X = X[:, None] if X.ndim == 1 else X
        if X.ndim != 2 or not len(X):
            raise InputError(f"X has shape {X.shape}, but needs a row for each reading and a column a parameter.")
        m, n = len(X), checks.parameter_count(X.shape[1])
        y = checks.vector(y, "y", m, "row of X", copy=copy)
        checks.finite(X, "X")
        names = checked_names(names, n)
        if labels is not None and len(labels) != m:
            raise InputError(f"There are {len(labels)} labels for {m} rows.")
        labels = range(m) if labels is None else labels if hasattr(labels, "is_unique") else tuple(labels)
        return cls(X, y, *checked_bounds(bounds, names), checked_constraints(constraints, n), names, labels)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.X.shape[1]

    @property
    def count(self) -> int:
        """The number of readings, kept or not."""
        return len(self.y) if self.dropped is None else self.dropped.count

    def standardised(self, noise: Noise) -> tuple[Floats, Floats]:
        """Rows with the same sum of squared, weighted residuals as the whole record."""
        if self.dropped is None:
            return noise.standardised(self.X, self.y)
        return self.dropped.triangle[:, :-1], self.dropped.triangle[:, -1]

    @property
    def prior(self) -> Strips:
        """The bounds and the constraints together."""
        limited = np.isfinite(self.lower) | np.isfinite(self.upper)
        box = Strips.between(np.eye(self.size)[limited], self.lower[limited], self.upper[limited])
        return box + self.constraints

    def labelled(self, rows: Ints) -> list[Hashable]:
        """The labels of some rows."""
        return labelled(self.labels, rows)

    def phrase(self, rows: Ints) -> str:
        """Some rows as a message names them."""
        return phrase(self.labels, rows)

    def undetermined(self, directions: Floats) -> UnboundedError:
        """The error for a set that has no end along `directions`."""
        sizes = np.abs(directions) * np.maximum(np.abs(self.X).max(axis=0), 1e-300)
        moving = (sizes > 1e-6 * sizes.max(axis=1, keepdims=True)).any(axis=0)
        moving |= directions.any(axis=0) & ~self.X.any(axis=0)
        names = [name for name, moves in zip(self.names, moving, strict=True) if moves]
        return UnboundedError(
            f"The readings do not determine {checks.listed(names)}. Add readings that do, drop a term, "
            "give bounds=, or ask for a target= that the readings determine.",
            directions,
        )


def checked_names(names: Any, count: int) -> tuple[str, ...]:
    """A different name for each parameter."""
    if names is None:
        return tuple(f"x{j}" for j in range(count))
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != count:
        raise InputError(f"names must be a list of {count} names, one for each parameter.")
    names = tuple(map(str, names))
    if len(set(names)) < count:
        raise InputError(f"Two parameters are named {max(names, key=names.count)!r}.")
    return names


def checked_bounds(bounds: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Lower and upper limits from `(lower, upper)`, or from a mapping of names to such pairs."""
    if hasattr(bounds, "items"):
        unknown = [name for name in bounds if name not in names]
        if unknown:
            raise InputError(f"bounds names {checks.listed(unknown)}; the parameters are {checks.listed(names)}.")
        pairs = [checks.pair(bounds.get(name, (None, None)), f"bounds[{name!r}]", "(lower, upper)") for name in names]
        bounds = [[pair[k] if pair[k] is not None else (-np.inf, np.inf)[k] for pair in pairs] for k in (0, 1)]
    sides = []
    given = (None, None) if bounds is None else checks.pair(bounds, "bounds", "(lower, upper)")
    for side, name, end in zip(given, ("The lower bound", "The upper bound"), (-np.inf, np.inf), strict=True):
        side = end if side is None else side
        side = checks.vector(side, name, len(names), "parameter", allow_infinite=True, allow_one=True)
        sides.append(np.where(np.abs(side) > checks.MAX_MAGNITUDE, np.copysign(np.inf, side), side))
    lower, upper = sides
    wrong = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if wrong.any():
        j = wrong.argmax()
        raise InputError(f"The bounds of {names[j]} are from {lower[j]:g} to {upper[j]:g}: nothing lies between.")
    return lower, upper


def checked_constraints(constraints: Any, size: int) -> Strips:
    """G @ x <= h, from `(G, h)`."""
    if constraints is None:
        return Strips.none(size)
    G, h = checks.pair(constraints, "constraints", "(G, h), for G @ x <= h")
    G = checks.matrix(G, "G", size)
    h = checks.vector(h, "h", len(G), "row of G", allow_infinite=True)
    if (h < -checks.MAX_MAGNITUDE).any():
        raise InputError("h holds minus infinity, which no parameters can meet.")
    limited = h <= checks.MAX_MAGNITUDE
    return Strips.between(G[limited], np.full(limited.sum(), -np.inf), h[limited])


def rows_to_test(readings: Readings, rng: np.random.Generator) -> Ints:
    """Every row, or of a long record a sample that does not depend on the readings."""
    if readings.dropped is not None:
        return readings.dropped.witnesses
    count = len(readings.y)
    return np.arange(count) if count <= _MOST_ROWS else np.sort(rng.choice(count, _MOST_ROWS, replace=False))
