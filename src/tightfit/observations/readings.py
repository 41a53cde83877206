"""A model and its readings, checked, with the names that messages use."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, SMALLEST_SCALE, Bools, Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InputError, UnboundedError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.totals import Totals
from tightfit.observations.forward import Forward, Matrix
from tightfit.observations.magnitudes import lost_digits_advice, may_hide_a_term
from tightfit.observations.parameters import Parameters, checked_names
from tightfit.observations.rounding import last_place, parameter_sizes, regressor_rounding
from tightfit.solvers.recession import Reduction, reduce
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
    """y = model(parameters) + errors.

    Attributes:
        labels: one for each row: a range, a tuple, an array or a pandas index.
        y_rounding: how far each reading may be from the number that it stands for. None if no further than the
            rounding of double precision, which every guarantee allows for.
        curve: the readings that these are a linearisation of, if they are one.
        sides: if some are censored, −1 for each that is only known to be below its `y`, 1 for above, and otherwise 0.
    """

    model: Forward
    y: Floats
    parameters: Parameters
    labels: Any
    y_rounding: Floats | None = None
    dropped: Dropped | None = None
    curve: "Readings | None" = None
    sides: Floats | None = None

    @classmethod
    def checked(
        cls, X: Any, y: Any, bounds: Any, constraints: Any, names: Any, labels: Any, *, copy: bool = True
    ) -> Self:
        """Check what the user gave for a linear model. A DataFrame lends its column names and its index."""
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
            Matrix(matrix, regressor_rounding(X, matrix)),
            vector,
            Parameters.checked(names, bounds, constraints),
            _checked_labels(index if labels is None else labels, len(matrix)),
            None if y_rounding is None else y_rounding.reshape(len(vector)),
        )

    @property
    def is_linear(self) -> bool:
        """Whether the model is a matrix. Only then is there an `X`."""
        return isinstance(self.model, Matrix)

    @property
    def is_implicit(self) -> bool:
        """Whether a curve is an equation such as a circle's, which should come out the same in every row."""
        return not self.is_linear and not np.ptp(self.y)

    @property
    def X(self) -> Floats:
        """The matrix of a linear model."""
        return cast(Matrix, self.model).inputs

    @property
    def X_rounding(self) -> Floats | None:
        """The same as `y_rounding`, for its entries."""
        return cast(Matrix, self.model).rounding

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the parameters."""
        return self.parameters.names

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.names)

    @property
    def count(self) -> int:
        """The number of readings, kept or not."""
        return len(self.y) if self.dropped is None else self.dropped.count

    @property
    def censored(self) -> Ints:
        """The rows that are known on one side only."""
        return np.empty(0, int) if self.sides is None else np.flatnonzero(self.sides)

    @property
    def uncensored(self) -> Ints:
        """The others, which are all that least squares can use."""
        return np.delete(np.arange(len(self.y)), self.censored)

    @property
    def prior(self) -> Strips:
        """The bounds and the constraints together."""
        return self.parameters.prior

    def of_rows(self, rows: Ints) -> Self:
        """Some of the rows, with the same prior limits."""
        return replace(
            self,
            model=self.model.of_rows(rows),
            y=self.y[rows],
            labels=self.labels.take(rows) if hasattr(self.labels, "take") else label_array(self.labels)[rows],
            dropped=self.dropped and replace(self.dropped, keys=self.dropped.keys[rows]),
            y_rounding=None if self.y_rounding is None else self.y_rounding[rows],
            curve=self.curve and self.curve.of_rows(rows),
            sides=self.sides[rows] if self.sides is not None and self.sides[rows].any() else None,
        )

    def less(self, shifts: Sequence[Floats]) -> Self:
        """With these taken off the readings, and an allowance for the rounding of that."""
        if not np.any(shifts):
            return self
        rounding = (len(shifts) + 1) * EPS * (np.abs(shifts).sum(axis=0) + np.abs(self.y))
        return replace(self.blurred(rounding), y=self.y - np.sum(shifts, axis=0))

    def blurred(self, rounding: Floats) -> Self:
        """With a further allowance for rounding in each reading."""
        return replace(self, y_rounding=rounding if self.y_rounding is None else self.y_rounding + rounding)

    def plus_linear(self, columns: Floats, names: Sequence[str], bounds: Floats) -> Self:
        """With a further parameter for each of the columns."""
        return replace(self, model=self.model.plus_linear(columns), parameters=self.parameters.extended(names, bounds))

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
        sizes = np.abs(self.parameters.bounds).max(axis=0)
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

    @cached_property
    def reduction(self) -> Reduction:
        """The directions that neither the readings of a linear model nor the prior limits hold."""
        self.parameters.require_possible()
        self.require_distinct_terms()
        return self._reduced()

    def _reduced(self) -> Reduction:
        ones = np.ones(len(self.X))
        return reduce(Strips.between(self.X, -ones, ones) + self.prior)

    def require_determined(self, target: Floats) -> None:
        """Raise UnboundedError if some row of the target changes along one of those directions."""
        moving = self.reduction.moves(target).any(axis=0)
        if moving.any():
            raise self.undetermined(self.reduction.directions[moving])

    def require_distinct_terms(self) -> None:
        """Raise UnboundedError if rounding has merged some terms. No target is safe then, not even a prediction."""
        if not may_hide_a_term(self.X):
            return
        directions = self._reduced().directions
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
