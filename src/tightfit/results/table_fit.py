"""A fit to the columns of a table. It knows its calibrated range, and can be solved for an input."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.files import replacing
from tightfit._utils.quantities import magnitudes, unitless
from tightfit._utils.threads import one_blas_thread
from tightfit._utils.versions import versions
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.noise.further import Further, NewReadings
from tightfit.reporting.columns import COLUMNS
from tightfit.reporting.digits import percent
from tightfit.results import applying
from tightfit.results.budget.questions import budget_of_inverse, budget_of_reading, budget_of_value
from tightfit.results.budget.table import Budget
from tightfit.results.fit import Fit
from tightfit.results.inversion import InverseReadings, Inversion, sought_input
from tightfit.results.quantities.evaluation import first_order_uncertainty
from tightfit.results.quantities.fitted import of_inverse, of_reading, of_value, require_inputs
from tightfit.results.quantities.quantity import Quantity
from tightfit.results.status import UNCERTAINTY, Status, lenient_readings
from tightfit.results.table_model import TableModel
from tightfit.tables.options import FileKeywords, with_options
from tightfit.tables.source import Request, read


def _require_no_readings(asked: NewReadings, solve_for: str | None, exact: bool, within: Any, advice: str) -> None:
    if exact or within is not None or solve_for is not None or asked != NewReadings():
        raise InputError(f"solve_for, exact, within, noise, mean_of and shared describe readings. {advice}")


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

    @one_blas_thread
    def apply(
        self,
        new: Any,
        *,
        inverse: str | None = None,
        solve_for: str | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        uncertainty: bool = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        """As `predict`, for rows of which some may be bad. Those get NaN and a status, and lose no other's result.

        Args:
            new: a table with the inputs.
            inverse: the name of a column of readings, to find their inputs instead. If the fit took the sizes of its
                errors from columns, the table must have those too.
            solve_for: the input to find, if the model has several. The table gives the others.
            exact, within, noise, mean_of, shared: as for the method `inverse`. The noise may name columns of the table.
            uncertainty: add the column `standard_uncertainty`, by the GUM's law of propagation.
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
        table = read(with_options(new, **file), self.request_for_apply(inverse, noise, exact, shared, solve_for))
        asked = NewReadings(noise, mean_of, shared)
        if inverse is not None:
            inversion = self._inversion(sought_input(self.model, solve_for), within)

            def sizes_of(limits: pd.DataFrame, rows: pd.DataFrame, errors: Further | None) -> Floats:
                return first_order_uncertainty(of_inverse(self._calibration, inversion, limits, rows, errors, noise))

            further = self._inverse_noise(asked, exact, inversion.name)
            return applying.backward(inversion, table, inverse, further, sizes_of if uncertainty else None)
        _require_no_readings(asked, solve_for, exact, within, "Name their column with inverse=.")
        found = applying.forward(self.model, self.solution, table)
        if not uncertainty:
            return found
        answered = found["value"].notna().to_numpy()
        sizes = np.full(len(found), np.nan)
        if answered.any():
            sizes[answered] = first_order_uncertainty(
                of_value(self._calibration, table.of_rows(np.flatnonzero(answered)))
            )
        return applying.with_uncertainty(found.assign(**{UNCERTAINTY: sizes}))

    def request_for_apply(
        self,
        inverse: str | None,
        noise: Noise | None,
        exact: bool,
        shared: bool | str | Sequence[str] = False,
        solve_for: str | None = None,
    ) -> Request:
        """What `apply` reads with these arguments, for a caller that gives it a long file block by block."""
        if inverse is None:
            return self.model.input_request()
        inversion = self._inversion(sought_input(self.model, solve_for), None)
        errors = self._inverse_noise(NewReadings(noise, shared=shared), exact, inversion.name)
        request = applying.readings_request(inverse, errors)
        others = self.model.input_request(without=inversion.name)
        unit = self.model.reading_unit
        return replace(
            request,
            columns=others.columns,
            numbers=[*request.numbers, *others.numbers, *applying.left_columns(inversion, inverse)],
            labels=[*(name for name in request.labels if name not in others.columns), *others.labels],
            units=self.model.data.units | ({inverse: unit} if unit else {}),
        )

    @cached_property
    def _kept(self) -> dict[Any, Any]:
        """What earlier inverse readings have worked out, and later ones can use."""
        return {}

    def _inversion(self, name: str, within: Any) -> Inversion:
        if within is None:
            if name not in self._kept:
                self._kept[name] = Inversion(self.model, self.solution, name)
            return self._kept[name]
        inversion = Inversion(self.model, self.solution, name, within)
        last = self._kept.get((name, "within"), inversion)
        self._kept[name, "within"] = inversion = last if last.ends == inversion.ends else inversion
        return inversion

    def _in_reading_unit(self, readings: Any, name: str) -> Any:
        unit = self.model.reading_unit
        return magnitudes(readings, name, unit) if unit else unitless(readings, name)

    def _inverse_noise(self, asked: NewReadings, exact: bool, sought: str) -> Further | None:
        """The noise of inverse readings, before it is looked up in their table; None if they are exact."""
        if exact:
            return None
        last = self._kept.get((sought, "noise"))
        if last is None or last[0] != asked:
            self._kept[sought, "noise"] = last = asked, self.model.further_noise(asked, sought=sought)
        return last[1]

    @one_blas_thread
    def inverse(
        self,
        readings: Any,
        *,
        solve_for: str | None = None,
        given: Mapping[str, Any] | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
    ) -> pd.DataFrame:
        """The input that gives each reading, with limits. Along that input the model must only rise or only fall.

        Args:
            readings: values of the response, each with an error like those of the data. If the left side has the input
                too, as in `I(reading - reference) ~ reference`, they are values of its other column.
            solve_for: the input to find, if the model has several.
            given: the other inputs, and any columns that the errors depend on: one value, or one for each reading.
            exact: they have no error, and only the curve is uncertain.
            within: `(lower, upper)`, the stretch of the input to look in. By default it is that of the data, and
                up to three times as much again on either side.
            noise, mean_of, shared: as for `new_reading`.

        Returns:
            The five usual columns and `status`, by reading. That is "ok" or "outside range"; or with NaN in the other
            columns, "blank", "unreadable", "undefined" or "off the curve". A bad reading loses no other's result.
            An unreadable one is labelled with its text. A limit that is open is infinite, or for a time, NaT.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.0, 5.0, 7.0]}, noise=tf.Bounded(bound=0.1))
            >>> found = fit.inverse([4.0, 7.2, None, "OVLD", 99])
            >>> found["value"].round(1).tolist()
            [1.5, 3.1, nan, nan, nan]
            >>> found["status"].tolist()
            ['ok', 'outside range', 'blank', 'unreadable', 'off the curve']
        """
        inversion = self._inversion(self._sought(solve_for, given), within)
        further = self._inverse_noise(NewReadings(noise, mean_of, shared), exact, inversion.name)
        y, unreadable, rounding, labels = lenient_readings(self._in_reading_unit(readings, "readings"))
        table = applying.given_columns(inversion, further, {} if given is None else given, len(y))
        answered = ~np.isnan(y)
        if table is not None:
            assert table.unreadable is not None
            answered &= table.frame.notna().all(axis=1).to_numpy()
            unreadable = unreadable | table.unreadable
        frame = None if table is None else table.frame[answered]
        errors = self._noise_of(inversion, y, answered, further, frame) if further and answered.any() else None
        asked = InverseReadings(y[answered], rounding[answered], errors, frame if inversion.others else None)
        reasons = [(Status.UNREADABLE, unreadable), (Status.BLANK, ~answered)]
        return inversion.table(asked, answered, reasons, pd.Index(labels, name=inversion.reading))

    @one_blas_thread
    def to_c(
        self,
        path: str | os.PathLike[str],
        *,
        inverse: bool = False,
        precision: str = "double",
        name: str | None = None,
        solve_for: str | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
    ) -> None:
        """Write the curve or its inverse, with its limits, as one C99 header that needs only math.h.

        For "cell.h" it has `cell_value`, `cell_lower` and `cell_upper`, and if the errors have a bound,
        `cell_worst_lower` and `cell_worst_upper`. They give NaN outside the calibrated range. Their limits hold those
        of `predict` or `inverse` at many places, with a margin for what lies between and for the precision's rounding.

        Args:
            path: where to write. If that fails, an existing file is left as it was.
            inverse: the functions take a reading and then any further inputs, and give the input behind it. Otherwise
                they take the inputs, and give the model's true value.
            precision: "double", or "single" for C's float.
            name: what the functions' names begin with; the file's name by default.
            solve_for, exact, noise, mean_of, shared: as for the method `inverse`.
            within: with `inverse`, the range of the input in place of the calibrated one.

        Raises:
            InputError: the model is a Python function, or the curve of an inverse turns.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.0, 5.0, 7.0]}, noise=tf.Bounded(bound=0.1))
            >>> fit.to_c("probe.h", inverse=True, precision="single")
            >>> from pathlib import Path
            >>> "float probe_value(float reading)" in Path("probe.h").read_text()
            True
        """
        from tightfit.results.firmware.arithmetic import PRECISIONS
        from tightfit.results.firmware.export import Export
        from tightfit.results.firmware.header import Caption, checked_name, header_text

        if not isinstance(precision, str) or precision not in PRECISIONS:
            raise InputError(f'precision must be "double" or "single", not {precision!r}.')
        if not isinstance(inverse, bool | np.bool_):
            raise InputError(f"inverse must be True or False, not {inverse!r}. Name an input with solve_for=.")
        name = checked_name(name, path)
        self.solution.settings.protect_data(path)
        model, risk = self.model, self.solution.risk
        asked = NewReadings(noise, mean_of, shared)
        if inverse:
            inversion = self._inversion(sought_input(model, solve_for), within)
            further = self._inverse_noise(asked, exact, inversion.name)
            export = Export.inverse(inversion, partial(self._in_numbers, inversion, further), PRECISIONS[precision])
            response = inversion.reading
            meaning = "The limits are for an exact reading."
            if further is not None:
                reading = "one reading" if mean_of == 1 else f"the mean of {mean_of} readings"
                meaning = f"The limits are for {reading}, with the errors {further}."
        else:
            _require_no_readings(asked, solve_for, exact, within, "Add inverse=True.")
            export = Export.forward(model, self.solution, PRECISIONS[precision])
            response = model.response
            meaning = "The limits are those of the true curve, without the error of a further reading."
        about = [
            model.title,
            f"Written by tightfit {versions()['tightfit']}. SHA-256 of the data:",
            self.data_digest(),
        ]
        caption = Caption([*about, meaning], response, self._units, model.origins, percent(risk) if risk else None)
        text = header_text(export, name, caption)
        with replacing(path) as file:
            file.write(text)

    def _in_numbers(
        self, inversion: Inversion, noise: Further | None, y: Floats, rounding: Floats, frame: pd.DataFrame
    ) -> pd.DataFrame:
        """The five columns of `inverse`, with times in seconds, for readings at the further inputs of a frame."""
        if noise is not None and (missing := set(noise.columns + noise.label_columns) - set(inversion.others)):
            raise InputError(f"The errors depend on {checks.listed(sorted(missing))}. Give noise= with numbers.")
        given = frame if inversion.others else None
        errors = noise and self._noise_of(inversion, y, np.ones(len(y), bool), noise, given)
        return pd.DataFrame(inversion.answers(InverseReadings(y, rounding, errors, given))[0].T, columns=list(COLUMNS))

    def _sought(self, solve_for: str | None, given: Any) -> str:
        if given is not None and not isinstance(given, Mapping | pd.DataFrame):
            raise InputError("given must name each further input, as in {'T': 21.5}.")
        return sought_input(self.model, solve_for, () if given is None else list(given))

    @one_blas_thread
    def budget(
        self,
        quantity: Any = None,
        *,
        inverse: float | None = None,
        solve_for: str | None = None,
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
                they depend on columns, or the model has further inputs, `quantity` gives those, as in `{"u": 0.01}`.
            new_reading: the budget is for a further reading at the inputs, with its own errors.
            solve_for, exact, within: as for the method `inverse`.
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
            return self._inverse_budget(reading, quantity, solve_for, exact, within, asked)
        if solve_for is not None or exact or within is not None:
            raise InputError("solve_for, exact and within describe an inverse reading. Give it with inverse=.")
        if new_reading or noise is not None or not asked.is_plain:
            return budget_of_reading(self.model, self.solution, quantity, asked)
        return budget_of_value(self.model, self.solution, quantity)

    @one_blas_thread
    def quantity(
        self,
        quantity: Any = None,
        *,
        inverse: Any = None,
        solve_for: str | None = None,
        new_reading: bool = False,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
    ) -> Quantity:
        """A result to go on calculating with, which keeps its correlations and its budget.

        Args:
            quantity: a parameter's name or an expression of them; a list of names; rows of weights on the parameters;
                or inputs, such as `{"x": 5.0}` or a table, for the model's true values.
            inverse: in place of that, one reading or several, for the inputs that give them. If the model has further
                inputs, or their errors depend on columns, `quantity` gives those. They are taken to be exact.
            solve_for, new_reading, exact, within, noise, mean_of, shared: as for `budget`.
                Each call stands for readings of its own.

        Returns:
            A `Quantity`. It is a single value for a name, an expression or plain numbers, and otherwise an array.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> first, second = fit.quantity(inverse=[2.0, 4.0], exact=True)
            >>> (second - first).table()["worst_upper"].round(2).tolist()
            [1.05]
        """
        asked = NewReadings(noise, mean_of, shared)
        if inverse is not None:
            inversion = self._inversion(self._sought(solve_for, quantity), within)
            limits = self.inverse(
                inverse, solve_for=solve_for, given=quantity, exact=exact, within=within, **vars(asked)
            )
            require_inputs(limits)
            errors = self._inverse_noise(asked, exact, inversion.name)
            table = applying.given_columns(inversion, errors, quantity or {}, len(limits))
            frame = None if table is None else table.frame
            if errors is not None:
                errors = self._noise_of(
                    inversion, limits.index.to_numpy(float), np.ones(len(limits), bool), errors, frame
                )
            equation = of_inverse(self._calibration, inversion, limits, frame, errors, noise)
            return Quantity.of(equation if np.ndim(inverse) else replace(equation, count=None), inversion.name)
        if quantity is None:
            raise InputError(
                "Say which quantity: an expression of the parameters, inputs such as {'x': 5}, or inverse=."
            )
        if solve_for is not None or exact or within is not None:
            raise InputError("solve_for, exact and within describe an inverse reading. Give it with inverse=.")
        if new_reading or noise is not None or not asked.is_plain:
            return Quantity.of(of_reading(self._calibration, quantity, asked), self.model.response)
        return super().quantity(quantity)

    def _inverse_budget(
        self, reading: Floats, columns: Any, solve_for: str | None, exact: bool, within: Any, asked: NewReadings
    ) -> Budget:
        if columns is not None and not (isinstance(columns, dict) and columns):
            raise InputError(
                "A budget needs one of a parameter's name, inputs such as {'x': [5.0]}, or inverse=READING. Beside "
                "inverse=, give only further inputs, and the columns that the reading's errors depend on."
            )
        inversion = self._inversion(self._sought(solve_for, columns), within)
        if inversion.holds_times:
            raise InputError(f"A budget needs a numeric input. Fit again with {inversion.name!r} in seconds.")
        found = self.inverse(reading, solve_for=solve_for, given=columns, exact=exact, within=within, **vars(asked))
        limits = found.iloc[0]
        if np.isnan(limits["value"]):
            raise InputError(f"The reading {reading[0]:g} is {limits['status']}. To look further, give within=.")
        errors = self._inverse_noise(asked, exact, inversion.name)
        table = applying.given_columns(inversion, errors, columns or {}, 1)
        frame = None if table is None else table.frame
        if errors is not None:
            errors = self._noise_of(inversion, reading, np.ones(1, bool), errors, frame)
            errors = errors.at_inputs(np.array([limits["value"]]), reading)
        return budget_of_inverse(inversion, limits, errors, frame)

    def _noise_of(
        self, inversion: Inversion, readings: Floats, answered: Bools, noise: Further, frame: pd.DataFrame | None
    ) -> Further:
        """The noise of the readings that are answered, whose further columns are in `frame`."""
        if frame is None and not (noise.by_row or noise.varies):
            last = self._kept.get(("sizes",))
            if last is None or last[0] is not noise:
                self._kept["sizes",] = last = noise, self.model.noise_at(noise, readings[answered][:1], None)
            return last[1]
        resolved = self.model.noise_at if inversion.deviation is None else self.model.noise_of_readings
        return resolved(noise.of_rows(np.flatnonzero(answered), len(readings)), readings[answered], frame)
