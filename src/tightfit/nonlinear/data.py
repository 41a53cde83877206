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
from tightfit.nonlinear.statement import CurveStatement, is_array, plain_inputs
from tightfit.results.stated_sizes import require_like_terms, require_sizes_in
from tightfit.tables.source import Request, Table, read
from tightfit.tables.times import origins_of, with_one_origin

MAX_ROWS = 100_000
#: The column that holds the readings if they were given beside the table. No expression can name it.
GIVEN_READINGS = "`y`"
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


def _numeric_column(row: Any) -> Any:
    """SciPy's y, or a row of its x, as a column of numbers."""
    if unit_of(row):
        return row
    values = np.atleast_1d(row)
    return values if values.dtype.kind in "iuf" else values.astype(float)


@dataclass(frozen=True)
class CurveColumns:
    """A model, and the name of the column of readings if they come from the table.

    Quantities are converted to the `units` of a fit that has been made.
    """

    statement: CurveStatement
    response: str | None
    units: Mapping[str, str] = field(default_factory=dict)

    def request(self, noise: Noise | None, response: str | None, where: str | None = None) -> Request:
        """For the inputs, and any columns that the noise and the readings need."""
        inputs = self.statement.inputs
        readings = [response] if response else []
        numbers = [*readings, *(noise.columns if noise else [])]
        if self.response is None and noise and noise.grows_with("y"):  # the readings beside the table are called y
            numbers = [name for name in numbers if name != "y"]
        labels = noise.labels_beside([*inputs, *numbers]) if noise else []
        if isinstance(self.statement.form, Curve):
            labels += self.statement.form.expression.worded
        if self.statement.equations:
            labels += self.statement.equations.labels
        labels += self.statement.labels
        return Request(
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

    def read(self, data: Any, request: Request) -> Table:
        """From a table or from SciPy's x."""
        return read(self._as_table(data) if is_array(data) and not isinstance(data, Table) else data, request)

    def _as_table(self, array: Any) -> Any:
        """Each input keeps its own type, which says how exact it is, and its unit."""
        inputs = self.statement.inputs
        array = checks.in_memory(array)
        doubles = plain_inputs(array)
        shape = np.atleast_2d(doubles).shape
        if len(shape) > 2 or shape[0] != len(inputs):
            raise InputError(f"data has shape {shape}, but needs a row for each of {checks.listed(inputs)}.")
        rows = array if doubles.ndim == 2 else [array]
        columns = {name: _numeric_column(row) for name, row in zip(inputs, rows, strict=True)}
        return pd.DataFrame(columns, array.index) if isinstance(array, pd.Series) else columns

    def read_to_fit(self, y: Any, data: Any, request: Request) -> Table:
        """The table to fit. Readings that are given beside it become one of its columns."""
        if self.response is not None:
            return self._read_with_advice(data, request)
        unit = unit_of(y)
        y = magnitudes(checks.in_memory(y), "y")
        shape = checks.numeric(y, "y").shape
        if request.where is not None and shape:
            raise InputError("With where, give y as the name of a column, so that its rows are chosen too.")
        if request.kinds():
            table = self._read_with_advice(data, request)
        else:
            table = Table(pd.DataFrame(index=range(np.size(y))), kept=[np.ones(np.size(y), bool)])
        if hasattr(y, "iloc") and isinstance(data, pd.DataFrame | pd.Series) and not y.index.equals(data.index):
            raise InputError("data and y have different indexes. Align them, or pass plain arrays.")
        count = len(table.frame)
        if shape not in ((), (count,), (count, 1)):
            raise InputError(f"y has shape {shape}, but needs one value for each row of data: {count}.")
        frame = table.frame.assign(**{GIVEN_READINGS: np.broadcast_to(_numeric_column(y).ravel(), count)})
        if not unit:
            return replace(table, frame=frame)
        names = [GIVEN_READINGS] if "y" in self.statement.inputs else [GIVEN_READINGS, "y"]
        return replace(table, frame=frame, units=table.units | dict.fromkeys(names, unit))

    def require_matching_units(self, noise: Noise, table: Table) -> None:
        """As for a `Recipe`."""
        require_sizes_in(table.units.get(self.response or GIVEN_READINGS), noise, table.units)
        if isinstance(self.statement.form, Curve):
            require_like_terms([self.statement.form.expression], table.units)

    def apart(self, table: Table) -> tuple[Table, Floats]:
        """A table to fit as it was given, and its readings. Floats of less than double precision keep their type."""
        count = len(table.frame)
        if count > MAX_ROWS:
            raise InputError(f"A curve can be fitted to up to {MAX_ROWS:,} rows, and there are {count:,}.")
        given = table.frame[self.response or GIVEN_READINGS]
        readings = checks.vector(given, "y", count, "row of data")
        if _loses_digits(given):
            raise InputError(
                f"{self.response or 'y'} has integers too long for a double, and a curve is fitted in doubles. "
                "Subtract an origin or a reference from it first."
            )
        own_type = np.asarray(given).dtype
        if is_narrow_float(own_type):
            readings = readings.astype(own_type)
        if self.response is None:
            units = {name: unit for name, unit in table.units.items() if name != GIVEN_READINGS}
            table = replace(table, frame=table.frame.drop(columns=GIVEN_READINGS), units=units)
        return table, readings

    def _read_with_advice(self, data: Any, request: Request) -> Table:
        try:
            return self.read(data, request)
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
