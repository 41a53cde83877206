"""The checked input of a linear model, with the names that messages use."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import SMALLEST_SCALE, Bools, Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InputError, UnboundedError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.totals import Totals
from tightfit.observations.magnitudes import lost_digits_advice, may_hide_a_term
from tightfit.observations.priors import checked_bounds, checked_constraints, checked_names
from tightfit.observations.rounding import last_place, parameter_sizes, regressor_rounding
from tightfit.solvers.recession import reduce
from tightfit.solvers.strips import DATA_ROUNDING, Strips

#: How many rows of a reduced record are kept at random, for testing the distribution of the errors.
SAMPLED_ROWS = 4000
#: A parameter counts as moving along a direction if its term changes by this share of the largest change.
MOVING_SHARE = 1e-6


@dataclass(frozen=True)
class Dropped:
    """What is remembered of a record that has been reduced to the rows that matter.

    Attributes:
        count: how many rows the record had.
        keys: a random number for each kept row. No dropped row had one of the smallest.
        triangle: R of the QR factors of all the standardised rows [X y].
        totals: what errors that are learned from the data need besides.
    """

    count: int
    keys: Floats
    triangle: Floats
    totals: Totals | None = None

    @property
    def witnesses(self) -> Ints:
        """The kept rows that are a random sample of them all."""
        return np.sort(np.argpartition(self.keys, min(SAMPLED_ROWS, len(self.keys) - 1))[:SAMPLED_ROWS])


@dataclass(frozen=True)
class Readings:
    """y = X x + q, with lower <= x <= upper and the strips of `constraints`.

    Attributes:
        labels: one for each row: a range, a tuple, an array or a pandas index.
        X_rounding, y_rounding: how far each entry may be from the number that it stands for. None if no further than
            the rounding of double precision, which every guarantee allows for.
    """

    X: Floats
    y: Floats
    lower: Floats
    upper: Floats
    constraints: Strips
    names: tuple[str, ...]
    labels: Any
    dropped: Dropped | None = None
    X_rounding: Floats | None = None
    y_rounding: Floats | None = None

    @classmethod
    def checked(
        cls, X: Any, y: Any, bounds: Any, constraints: Any, names: Any, labels: Any, *, copy: bool = True
    ) -> Self:
        """Check what the user gave. A DataFrame lends its column names and its index."""
        index = _shared_index(X, y)
        matrix = checks.numeric(X, "X", copy=copy)
        if matrix.ndim == 1:
            matrix = matrix[:, None]
        if matrix.ndim != 2 or not len(matrix):
            raise InputError(f"X has shape {matrix.shape}, but needs a row for each reading and a column a parameter.")
        size = checks.parameter_count(matrix.shape[1])
        vector = checks.vector(y, "y", len(matrix), "row of X", copy=copy)
        checks.finite(matrix, "X")
        names = checked_names(getattr(X, "columns", None) if names is None else names, size)
        y_rounding = last_place(y)
        return cls(
            matrix,
            vector,
            *checked_bounds(bounds, names),
            checked_constraints(constraints, size),
            names,
            _checked_labels(index if labels is None else labels, len(matrix)),
            X_rounding=regressor_rounding(X, matrix),
            y_rounding=None if y_rounding is None else y_rounding.reshape(len(vector)),
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.X.shape[1]

    @property
    def count(self) -> int:
        """The number of readings, kept or not."""
        return len(self.y) if self.dropped is None else self.dropped.count

    @property
    def prior(self) -> Strips:
        """The bounds and the constraints together."""
        limited = np.isfinite(self.lower) | np.isfinite(self.upper)
        box = Strips.between(np.eye(self.size)[limited], self.lower[limited], self.upper[limited])
        return box + self.constraints

    def of_rows(self, rows: Ints) -> Self:
        """Some of the rows, with the same prior limits."""
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            labels=self.labels.take(rows) if hasattr(self.labels, "take") else label_array(self.labels)[rows],
            dropped=self.dropped and replace(self.dropped, keys=self.dropped.keys[rows]),
            X_rounding=None if self.X_rounding is None else self.X_rounding[rows],
            y_rounding=None if self.y_rounding is None else self.y_rounding[rows],
        )

    def standardised(self, likelihood: Likelihood) -> tuple[Floats, Floats]:
        """Rows with the same sum of squared, standardised residuals as the whole record."""
        if self.dropped is None:
            return likelihood.standardised(self.X, self.y)
        return self.dropped.triangle[:, :-1], self.dropped.triangle[:, -1]

    def record(self, likelihood: Likelihood, outliers: int = 0) -> Strips:
        """The strip in which each reading confines the parameters, allowing for the rounding of X and y."""
        if self.X_rounding is None and self.y_rounding is None:
            return Strips(self.X, self.y, likelihood.low, likelihood.high)
        allowance = self.rounding_allowance(likelihood, outliers)
        return Strips(self.X, self.y, likelihood.low - allowance, likelihood.high + allowance)

    def rounding_allowance(self, likelihood: Likelihood, outliers: int = 0) -> Floats:
        """How far the rounding of X and y can move each residual. Raises InputError if that leaves no guarantee."""
        allowance = np.zeros(len(self.y)) if self.y_rounding is None else self.y_rounding
        if self.X_rounding is None:
            return allowance
        low, high = likelihood.reach()
        rows = np.flatnonzero(np.isfinite(low) & np.isfinite(high))
        sizes = np.maximum(np.abs(self.lower), np.abs(self.upper))
        if len(rows):
            middle = (low[rows] + high[rows]) / 2
            reach = (high[rows] - low[rows]) / 2 + allowance[rows]
            found = parameter_sizes(self.X[rows], self.X_rounding[rows], self.y[rows] - middle, reach, outliers)
            # The readings say nothing of a dependent column, so its bounds stand if it has any.
            sizes = np.where((found == 0) & np.isfinite(sizes), sizes, np.minimum(sizes, found))
        rounded = self.X_rounding.any(axis=0)
        if np.isfinite(sizes[rounded]).all():
            return allowance + self.X_rounding[:, rounded] @ sizes[rounded]
        if likelihood.is_flat or likelihood.is_bounded:
            raise InputError(
                "The inputs have too few digits (as float32 has) to guarantee anything about this model. Subtract an "
                "origin from them, give bounds=, or if the values are exact as they stand, convert them to float64."
            )
        return np.full(len(self.y), np.inf)

    def residual_rounding(self, params: Floats, rows: Ints) -> Floats:
        """How far rounding can move the residuals of some rows at these parameters."""
        rounding = DATA_ROUNDING * (np.abs(self.y[rows]) + np.abs(self.X[rows]) @ np.abs(params))
        if self.y_rounding is not None:
            rounding += self.y_rounding[rows]
        if self.X_rounding is not None:
            rounding += self.X_rounding[rows] @ np.abs(params)
        return rounding

    def labelled(self, rows: Ints) -> list[Hashable]:
        """The labels of some rows."""
        return labelled(self.labels, rows)

    def phrase(self, rows: Ints) -> str:
        """Some rows as a message names them."""
        return phrase(self.labels, rows)

    def require_distinct_terms(self) -> None:
        """Raise UnboundedError if rounding has merged some terms. No target is safe then, not even a prediction."""
        if not may_hide_a_term(self.X):
            return
        ones = np.ones(len(self.X))
        directions = reduce(Strips.between(self.X, -ones, ones) + self.prior).directions
        if len(directions) and may_hide_a_term(self.X[:, self._moving(directions)]):
            raise self.undetermined(directions)

    def _moving(self, directions: Floats) -> Bools:
        """The parameters that change along some of the directions."""
        changes = np.abs(directions) * np.maximum(np.abs(self.X).max(axis=0), SMALLEST_SCALE)
        moving = (changes > MOVING_SHARE * changes.max(axis=1, keepdims=True)).any(axis=0)
        return moving | (directions.any(axis=0) & ~self.X.any(axis=0))

    def undetermined(self, directions: Floats) -> UnboundedError:
        """The error for a set that has no end along `directions`."""
        moving = self._moving(directions)
        names = [name for name, moves in zip(self.names, moving, strict=True) if moves]
        advice = lost_digits_advice(self.X[:, moving], names) or (
            "Add readings that do, drop a term, give bounds=, or ask for a target= that the readings determine."
        )
        return UnboundedError(f"The readings do not determine {checks.listed(names)}. {advice}", directions)


def label_array(labels: Any) -> np.ndarray:
    """Any labels as an array."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop)
    if isinstance(labels, np.ndarray):
        return labels
    return np.fromiter(labels, object, len(labels))


def _shared_index(X: Any, y: Any) -> Any:
    """The pandas index of X, if it has one. That of y must not differ."""
    if not hasattr(X, "iloc"):
        return None
    if hasattr(y, "iloc") and len(X.index) == len(y.index) and not X.index.equals(y.index):
        raise InputError("X and y have different indexes. Align them, or pass plain arrays.")
    return X.index


def _checked_labels(labels: Any, count: int) -> Any:
    if labels is None:
        return range(count)
    if len(labels) != count:
        raise InputError(f"There are {len(labels)} labels for {checks.counted(count, 'row')}.")
    return labels if hasattr(labels, "is_unique") else tuple(labels)
