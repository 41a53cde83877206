"""Which column is the reference and which the reading, and the error of indication in each row."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.results.budget.questions import SLOPE_STEP
from tightfit.results.report.wording import plain_term
from tightfit.results.table_model import TableModel

#: With no units to go by, a reading and its reference are one quantity if they differ by at most this share of the
#: largest. An instrument that is further off is showing something else.
SAME_QUANTITY = 0.2
_NAMES_A_REFERENCE = re.compile(r"(?<![a-z])(ref|reference|standard|std|true|nominal|actual)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Indications:
    """The fitted rows as a comparison of an instrument with a reference.

    Attributes:
        reference: the column of the reference's values, if there is one.
        reading: that of the instrument's readings.
        measurand: the column whose unit the errors have.
        is_one_quantity: whether the reading less the reference means something. If not, the curve converts it.
        errors: the error of indication in each row.
        by_response, by_reading: how far that moves for a unit of the model's response, and for one of the reading.
    """

    reference: str | None
    reading: str
    measurand: str
    is_one_quantity: bool
    errors: Floats
    by_response: Floats
    by_reading: Floats

    @classmethod
    def of(
        cls, model: TableModel, params: Floats, units: Mapping[str, str], given: str | None, apart: Collection[str]
    ) -> Self:
        """The user may have `given` the reference's column. The inputs that are set `apart` only label the rows."""
        frame = model.data.frame
        response = model.response
        ones = np.ones(len(frame))
        if model.difference is not None:
            reading, subtracted = _reading_and_reference(model, model.difference, given)
            sign = 1 if reading == model.difference[0] else -1
            return cls(subtracted, reading, response, True, sign * model.y, sign * ones, ones)

        inputs = [name for name in model.inputs if name not in apart]
        left = left_column(model)
        reference = _reference_name(model, inputs, left, given)
        residuals = model.fitted_residuals(params)
        as_fitted = cls(reference, response, response, False, residuals, ones, ones)
        other = inputs[0] if reference == left and len(inputs) == 1 else reference
        if other not in model.ranges or other in model.origins:
            return as_fitted

        x = frame[other].to_numpy(float)
        has_one_unit = left == response and len({units[name] for name in (other, left) if name in units}) < 2
        if has_one_unit and np.abs(model.y - residuals - x).max() <= SAME_QUANTITY * np.abs(x).max():
            if reference == left:
                return cls(reference, other, left, True, x - model.y, -ones, ones)
            return cls(reference, left, left if left in units else other, True, model.y - x, ones, ones)

        by_input = _slopes(lambda rows: model.at(rows, params).at(params), frame, other)
        by_left = (
            ones if left == response else _slopes(lambda rows: model.read_with_readings(rows, None)[1], frame, left)
        )
        by_reference = -by_left if reference == left else by_input
        if not ((by_reference > 0).all() or (by_reference < 0).all()):  # no one value goes with a reading
            return as_fitted
        reading, by_reading = (other, by_input) if reference == left else (left, by_left)
        assert reference is not None
        return cls(
            reference, reading, reference, False, residuals / by_reference, 1 / by_reference, by_reading / by_reference
        )

    def meaning(self) -> str:
        """What the error is, in a sentence."""
        if self.is_one_quantity:
            return "The error of indication is the reading less the reference."
        if self.measurand == self.reading:
            return f"The error is the observed {plain_term(self.reading)} less the fitted one."
        return (
            f"The error of indication is the value of {self.measurand} that the fitted curve gives for the reading, "
            "less that of the reference."
        )


def column_of(model: TableModel, name: str) -> pd.Series:
    """A column of the fitted rows. The response may be a term, which the table does not hold."""
    frame = model.data.frame
    return frame[name] if name in frame else pd.Series(model.y, frame.index, name=name)


def left_column(model: TableModel) -> str:
    """The one column that the response is a function of, such as T for I(1 / T); or else the response itself."""
    frame = model.data.frame
    words = re.findall(r"\w+", model.response)
    named = [name for name in frame if name in words]
    is_function = model.response not in frame and len(named) == 1 and named[0] not in model.inputs
    return named[0] if is_function and frame[named[0]].dtype.kind in "iuf" else model.response


def _reference_name(model: TableModel, inputs: list[str], left: str, given: str | None) -> str | None:
    """The column of reference values. It is the one input, unless the user or the names say otherwise."""
    if given is not None and given not in (*model.inputs, left):
        raise InputError(f"reference_column must be one of the model's columns, not {given!r}.")
    if given is not None:
        return given
    named = [name for name in (*inputs, left) if name in model.data.frame and _NAMES_A_REFERENCE.search(name)]
    if named:
        return named[0]
    return inputs[0] if len(inputs) == 1 and inputs[0] in model.ranges and inputs[0] not in model.origins else None


def _reading_and_reference(model: TableModel, columns: tuple[str, str], given: str | None) -> list[str]:
    """The two columns of a fitted difference, in that order."""
    if given not in (None, *columns):
        raise InputError(f"reference_column must be {columns[0]!r} or {columns[1]!r}, not {given!r}.")

    def likeness_to_reference(name: str) -> tuple[bool, ...]:
        return name == given, bool(_NAMES_A_REFERENCE.search(name)), name in model.inputs, name == columns[1]

    return sorted(columns, key=likeness_to_reference)


def _slopes(function: Callable[[pd.DataFrame], Floats], frame: pd.DataFrame, name: str) -> Floats:
    """A function's slope by one column at each row. The steps lead into the range, where it is defined."""
    x = frame[name].to_numpy(float)
    steps = SLOPE_STEP * np.ptp(x) * np.where(x < x.mean(), 1, -1)
    here, there = (function(frame.assign(**{name: at})) for at in (x, x + steps))
    return np.divide(there - here, steps, out=np.zeros(len(x)), where=steps != 0)
