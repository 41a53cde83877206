"""A fit to the columns of a table. It knows its calibrated range, and with one input it can be inverted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.quantities import magnitudes, unitless
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.curves import MANY_ROWS
from tightfit.estimation.bands.limits import with_errors
from tightfit.estimation.bands.quantities import Limits
from tightfit.noise import Noise
from tightfit.noise.further import Further, NewReadings
from tightfit.results import applying
from tightfit.results.budget.questions import budget_of_inverse, budget_of_reading, budget_of_value, with_columns
from tightfit.results.budget.table import Budget
from tightfit.results.fit import Fit
from tightfit.results.inverse import Stretch
from tightfit.results.solution import limits_table
from tightfit.results.status import Status, lenient_readings, statuses, with_gaps
from tightfit.results.table_curve import TableCurve
from tightfit.results.table_model import TableModel
from tightfit.tables.options import FileKeywords, with_options
from tightfit.tables.source import Request, read
from tightfit.tables.times import is_time

#: The limits of an inverse reading may be farther out than the band demands by this share of their distance from its
#: value: if the band is exact, and if it comes from a grid.
EXACT_TOLERANCE = 1e-4
GRID_TOLERANCE = 2e-3


class TableFit(Fit):
    """What `fit` and `curve_fit` return.

    Its `apply` and `inverse` have a `status` beside the five usual columns. That is "ok", or "outside range" where an
    input lies beyond those that were fitted. `predict`, `band` and `new_reading` add it if some row is outside.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
        >>> fit.inverse([4.0])["status"].tolist()
        ['ok']
    """

    model: TableModel

    @property
    def calibrated_range(self) -> dict[str, tuple[Any, Any]]:
        """The least and the greatest value that was fitted, for each input that holds numbers or times."""
        return dict(self.model.ranges)

    def apply(
        self,
        new: Any,
        *,
        inverse: str | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        """As `predict`, for rows of which some may be bad. Those get NaN and a status, and lose no other's result.

        Args:
            new: a table with the inputs.
            inverse: the name of a column of readings, to find their inputs instead. If the fit took the sizes of its
                errors from columns, the table must have those too.
            exact, within, noise, mean_of, shared: as for the method `inverse`. The noise may name columns of the table.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns and `status`, which is "ok", "outside range", "blank", "unreadable", or "undefined"
            if the model has no value there. With `inverse` it may be "off the curve".

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ log(x)", {"x": [1, 2, 4], "y": [0, 0.7, 1.4]}, noise=tf.Bounded(bound=0.1))
            >>> fit.apply({"x": [3, 9, None, "OVLD", -1]})["status"].tolist()
            ['ok', 'outside range', 'blank', 'unreadable', 'undefined']
        """
        table = read(with_options(new, **file), self.request_for_apply(inverse, noise, exact, shared))
        asked = NewReadings(noise, mean_of, shared)
        if inverse is not None:
            invert = partial(self.inverse, within=within, mean_of=mean_of, shared=shared)
            return applying.backward(self.model, table, inverse, self._inverse_noise(asked, exact), invert)
        if exact or within is not None or noise is not None or not asked.is_plain:
            raise InputError(
                "exact, within, noise, mean_of and shared describe readings. Name their column with inverse=."
            )
        return applying.forward(self.model, self.solution, table)

    def request_for_apply(
        self, inverse: str | None, noise: Noise | None, exact: bool, shared: bool | str | Sequence[str] = False
    ) -> Request:
        """What `apply` reads with these arguments, for a caller that gives it a long file block by block."""
        if inverse is None:
            return self.model.input_request()
        request = applying.readings_request(inverse, self._inverse_noise(NewReadings(noise, shared=shared), exact))
        unit = self.model.reading_unit
        return replace(request, units=self.model.data.units | ({inverse: unit} if unit else {}))

    def _in_reading_unit(self, readings: Any, name: str) -> Any:
        unit = self.model.reading_unit
        return magnitudes(readings, name, unit) if unit else unitless(readings, name)

    def _inverse_noise(self, asked: NewReadings, exact: bool) -> Further | None:
        """The noise of inverse readings, before it is looked up in their table; None if they are exact."""
        if exact:
            return None
        return self.model.further_noise(asked, sought=self.model.inputs[0] if self.model.inputs else None)

    @one_blas_thread
    def inverse(
        self,
        readings: Any,
        *,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
    ) -> pd.DataFrame:
        """The input that gives each reading, with limits. The model must be a curve that only rises or only falls.

        Args:
            readings: values of the response, each with an error like those of the data.
            exact: they have no error, and only the curve is uncertain.
            within: `(lower, upper)`, the stretch of the input to look in; that of the data by default.
            noise, mean_of, shared: as for `new_reading`.

        Returns:
            The five usual columns and `status`, by reading. That is "ok" or "outside range"; or with NaN in the other
            columns, "blank", "unreadable" or "off the curve". A bad reading loses no other's result.
            An unreadable one is labelled with its text.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.0, 5.0, 7.0]}, noise=tf.Bounded(bound=0.1))
            >>> found = fit.inverse([4.0, 7.2, None, "OVLD", 99])
            >>> found["value"].round(1).tolist()
            [1.5, 3.1, nan, nan, nan]
            >>> found["status"].tolist()
            ['ok', 'outside range', 'blank', 'unreadable', 'off the curve']
        """
        axis = self.model.axis()
        curve = self.model.curve(self.solution.params)
        if axis is None or curve is None:
            raise InputError("An inverse reading needs a model of one numeric input.")
        if is_time(axis):
            raise InputError(f"An inverse reading needs a numeric input. Fit again with {axis.name!r} in seconds.")
        name = str(axis.name)
        ends = checks.vector(self.model.ranges[name] if within is None else within, "within", 2, "end")
        stretch = Stretch.of(lambda x: curve.at(x).at(curve.params), curve.defined, ends, name)
        further = self._inverse_noise(NewReadings(noise, mean_of, shared), exact)
        y, unreadable, rounding, labels = lenient_readings(self._in_reading_unit(readings, "readings"))
        answered = stretch.reaches(y)
        found = None
        if answered.any():
            errors = None if further is None else self._noise_of(y, answered, further)
            found = self._inverted(curve, stretch, y[answered], rounding[answered], errors)
        table = with_gaps(found, answered, pd.Index(labels, name=self.model.response))
        reasons = (
            (Status.UNREADABLE, unreadable),
            (Status.BLANK, np.isnan(y)),
            (Status.OFF_THE_CURVE, ~answered),
            (Status.OUTSIDE_RANGE, self.model.outside(table[["value"]].set_axis([name], axis=1))),
        )
        return table.assign(status=statuses(len(y), *reasons))

    @one_blas_thread
    def budget(
        self,
        quantity: Any = None,
        *,
        inverse: float | None = None,
        new_reading: bool = False,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
    ) -> Budget:
        """The uncertainty budget of one quantity, as EA-4/02 lays it out.

        Args:
            quantity: a parameter's name; a row of weights on the parameters; or one row of inputs, such as
                `{"x": [5.0]}`, for the model's true value there.
            inverse: in place of that, one reading, for the input that gives it. Its own errors are listed too. If
                they depend on columns, `quantity` gives those, as in `{"u": 0.01}`.
            new_reading: the budget is for a further reading at the inputs, with its own errors.
            exact, within: as for the method `inverse`.
            noise, mean_of, shared: as for the method `new_reading`. With inputs, they imply `new_reading=True`.

        Returns:
            A `Budget`, which is a DataFrame by source. Its last row is "combined".

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Gaussian(sd=0.08) + tf.Shared(tf.Gaussian(sd=0.03), name="reference")
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.1, 4.9, 7.0]}, noise=noise)
            >>> fit.budget({"x": [1.5]})["standard_uncertainty"].round(3).to_dict()
            {'repeatability': 0.04, 'reference': 0.03, 'combined': 0.05}
        """
        if quantity is None and inverse is None:
            raise InputError(
                "A budget needs one of a parameter's name, inputs such as {'x': [5.0]}, or inverse=READING."
            )
        asked = NewReadings(noise, mean_of, shared)
        if inverse is not None:
            reading = checks.vector(self._in_reading_unit(inverse, "inverse"), "inverse", 1, "budget")
            if quantity is not None:
                noise = with_columns(self.model, self._inverse_noise(asked, exact), reading, quantity)
            return self._inverse_budget(reading, exact, within, NewReadings(noise, mean_of, shared))
        if exact or within is not None:
            raise InputError("exact and within describe an inverse reading. Give it with inverse=.")
        if new_reading or noise is not None or not asked.is_plain:
            return budget_of_reading(self.model, self.solution, quantity, asked)
        return budget_of_value(self.model, self.solution, quantity)

    def _inverse_budget(self, reading: Floats, exact: bool, within: Any, asked: NewReadings) -> Budget:
        limits = self.inverse(reading, exact=exact, within=within, **vars(asked)).iloc[0]
        if np.isnan(limits["value"]):
            raise InputError(f"The reading {reading[0]:g} is off the curve. To look further, give within=.")
        errors = self._inverse_noise(asked, exact)
        if errors is not None:
            errors = self._noise_of(reading, np.ones(1, bool), errors).at_inputs(np.array([limits["value"]]), reading)
        return budget_of_inverse(self.model, self.solution, limits, errors)

    def _noise_of(self, readings: Floats, answered: Bools, noise: Further) -> Further:
        """The noise of the readings that are answered."""
        if noise.columns or noise.label_columns:
            raise InputError(
                f"The errors depend on {checks.listed([*noise.columns, *noise.label_columns])}, so those of these "
                "readings need noise= with numbers. To take them from a table's columns, use "
                "apply(table, inverse=...). A budget takes their values beside the reading."
            )
        return self.model.noise_at(noise.of_rows(np.flatnonzero(answered), len(readings)), readings[answered], None)

    def _inverted(
        self, curve: TableCurve, stretch: Stretch, y: Floats, rounding: Floats, errors: Further | None
    ) -> pd.DataFrame:
        """The five columns for readings that the stretch reaches."""
        many = len(y) >= MANY_ROWS
        model_at = curve.at_many if many else curve.at
        tolerance = GRID_TOLERANCE if many else EXACT_TOLERANCE

        grows = errors is not None and errors.grows_with(self.model.response)

        def errors_of(x: Floats, rows: Ints) -> Noise | None:
            values = stretch.curve(x) if grows else None
            return None if errors is None else errors.of_rows(rows, len(y)).at_inputs(x, y[rows], values)

        def less_readings(limits: Limits, rows: Ints) -> Limits:
            return limits[0] - rounding[rows] - y[rows], limits[1] + rounding[rows] - y[rows]

        def guaranteed(x: Floats, rows: Ints) -> Limits:
            limits = model_at(x).guaranteed()
            noise = errors_of(x, rows)
            return less_readings(limits if noise is None else with_errors(limits, noise), rows)

        def probable(x: Floats, rows: Ints) -> Limits:
            return less_readings(self.solution.bands.each(model_at(x), errors_of(x, rows)), rows)

        value, slope = stretch.inputs_for(y)
        sure = stretch.limits(value, slope, guaranteed, tolerance)
        likely = stretch.limits(value, slope, probable, tolerance) if self.solution.risk else sure
        limits = np.maximum(likely[0], sure[0]), np.minimum(likely[1], sure[1])
        return limits_table(value, limits, sure, None)
