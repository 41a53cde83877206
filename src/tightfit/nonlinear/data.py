"""The columns that a nonlinear model reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import LARGEST_EXACT_INTEGER, Floats, is_narrow_float
from tightfit._utils.quantities import magnitudes, unit_of
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.curve import Curve
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import named
from tightfit.noise import Noise
from tightfit.nonlinear.statement import Statement, is_array, plain_inputs
from tightfit.results.input_noise import InputNoise
from tightfit.results.stated_sizes import require_like_terms, require_sizes_in
from tightfit.tables.source import Request, Table, read
from tightfit.tables.times import origins_of, with_one_origin

MAX_ROWS = 100_000
#: Integer inputs may be rounded by this share of their range, which is under the resolution of any converter. That lets
#: in the nanosecond timestamps of a record of some minutes or more.
NEGLIGIBLE_ROUNDING = 1e-9


def _loses_digits(column: Any) -> bool:
    """Whether a column has integers that no double holds."""
    values = np.asarray(column)
    if values.dtype.kind not in "iu":
        return False
    long = values[np.abs(values.astype(float)) >= LARGEST_EXACT_INTEGER]
    return any(value != float(value) for value in long.tolist())


def _input_column(row: Any) -> Any:
    """A row of SciPy's x, as a column of numbers."""
    if unit_of(row):
        return row
    values = np.atleast_1d(row)
    return values if values.dtype.kind in "iuf" else values.astype(float)


@dataclass(frozen=True)
class Columns:
    """A model, the name of the column of readings if they come from the table, and any noise of the inputs.

    Quantities are converted to the `units` of a fit that has been made.
    """

    statement: Statement
    response: str | None
    input_noise: InputNoise | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    def read(self, data: Any, noise: Noise | None, response: str | None, where: str | None = None) -> Table:
        """The inputs, with any columns that the noise and the readings need."""
        inputs = self.statement.inputs
        readings = [response] if response else []
        numbers = [*readings, *(noise.columns if noise else [])]
        labels = noise.labels_beside([*inputs, *numbers]) if noise else []
        if isinstance(self.statement.form, Curve):
            labels += self.statement.form.expression.worded
        request = Request(
            inputs,
            numbers,
            labels,
            printed=readings if noise and noise.needs_digits else [],
            glanced=readings if noise and noise.uses_digits else [],
            where=where,
            readings=readings,
            units=self.units,
            marks_rows=noise is not None and noise.by_row,
        )
        if self.input_noise is not None:
            request = self.input_noise.added_to(request)
        return read(self._as_table(data) if is_array(data) else data, request)

    def _as_table(self, array: Any) -> Any:
        """Each input keeps its own type, which says how exact it is, and its unit."""
        inputs = self.statement.inputs
        array = checks.in_memory(array)
        doubles = plain_inputs(array)
        shape = np.atleast_2d(doubles).shape
        if len(shape) > 2 or shape[0] != len(inputs):
            raise InputError(f"data has shape {shape}, but needs a row for each of {checks.listed(inputs)}.")
        rows = array if doubles.ndim == 2 else [array]
        columns = {name: _input_column(row) for name, row in zip(inputs, rows, strict=True)}
        return pd.DataFrame(columns, array.index) if isinstance(array, pd.Series) else columns

    def fitted_rows(self, data: Any, y: Any, noise: Noise, where: str | None) -> tuple[Table, Floats]:
        """The table to fit, and its readings. Floats of less than double precision keep their type."""
        y_unit = unit_of(y)
        y = magnitudes(checks.in_memory(y), "y")
        is_one_number = not isinstance(y, str) and checks.numeric(y, "y").ndim == 0
        if where is not None and self.response is None and not is_one_number:
            raise InputError("With where, give y as the name of a column, so that its rows are chosen too.")
        if not self.statement.inputs and self.response is None:
            table = Table(pd.DataFrame(index=range(np.size(y))))
        else:
            table = self._read_to_fit(data, noise, where)
        if y_unit and "y" not in self.statement.inputs:
            table = replace(table, units=table.units | {"y": y_unit})
        require_sizes_in(table.units.get(self.response) if self.response else y_unit, noise, table.units)
        if isinstance(self.statement.form, Curve):
            require_like_terms([self.statement.form.expression], table.units)
        count = len(table.frame)
        if count > MAX_ROWS:
            raise InputError(f"A curve can be fitted to up to {MAX_ROWS:,} rows, and there are {count:,}.")
        if hasattr(y, "iloc") and isinstance(data, pd.DataFrame | pd.Series) and not y.index.equals(data.index):
            raise InputError("data and y have different indexes. Align them, or pass plain arrays.")
        given = table.frame[y] if isinstance(y, str) else y
        readings = checks.vector(given, "y", count, "row of data", allow_one=True)
        if _loses_digits(given):
            raise InputError(
                f"{self.response or 'y'} has integers too long for a double, and a curve is fitted in doubles. "
                "Subtract an origin or a reference from it first."
            )
        own_type = np.asarray(given).dtype
        if is_narrow_float(own_type):
            readings = readings.astype(own_type)
        return table, readings

    def _read_to_fit(self, data: Any, noise: Noise, where: str | None) -> Table:
        try:
            return self.read(data, noise, self.response, where)
        except InputError as error:
            if isinstance(self.statement.form, Curve) and "no column" in str(error):
                missing, *beginning = str(error).split("\n")
                advice = "If that is a parameter, give it a start (--start) or limits in bounds (--bounds)."
                raise InputError("\n".join([f"{missing} {advice}", *beginning])) from None
            raise

    def origins(self, frame: pd.DataFrame) -> dict[str, Time]:
        """For each input that holds times, the time that counts as 0 seconds."""
        return with_one_origin(origins_of(frame, self.statement.inputs))

    def require_precise(self, frame: pd.DataFrame, terms: Approximate) -> None:
        """Refuse long integers that meet a parameter, or enter a function, while their last digits still matter."""
        long = {name for name in self.statement.inputs if _loses_digits(frame[name])}
        form = self.statement.form
        if isinstance(form, Curve):
            used = [term.names for term in form.terms]
        else:
            used = [(name,) for name in self.statement.inputs]
        for names, values in zip(used, terms.values.T, strict=True):
            rounded = [name for name in names if name in long and frame[name].nunique() > 1]
            if rounded and np.spacing(np.abs(values).max()) / 2 > NEGLIGIBLE_ROUNDING * np.ptp(values):
                name = rounded[0]
                raise InputError(
                    f"{name!r} has integers too long for a double, and this model would lose their last digits. "
                    f"Subtract an origin from the column, or in an expression write ({name} - {frame[name].min()})."
                )

    def terms(self, frame: pd.DataFrame, origins: dict[str, Time]) -> Approximate:
        """A row of an expression's terms, or of a function's inputs, for each row of the frame."""
        scope = Scope(frame, origins)
        form = self.statement.form
        if isinstance(form, Curve):
            return form.terms_in(scope)
        columns = [scope.doubles(Expression(name, named(name))).values for name in self.statement.inputs]
        return Approximate(np.reshape(columns, (len(columns), len(frame))).T)
