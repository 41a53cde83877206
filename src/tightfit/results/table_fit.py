"""A fit to the columns of a table. With one input it is a curve, which can be inverted."""

from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import with_errors
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.noise import Noise
from tightfit.results.fit import Fit
from tightfit.results.inverse import inverse
from tightfit.results.solution import limits_table
from tightfit.results.table_model import TableModel
from tightfit.tables.times import is_time


class TableFit(Fit):
    """What `fit` and `curve_fit` return."""

    model: TableModel

    @one_blas_thread
    def inverse(
        self, readings: Any, *, exact: bool = False, within: Any = None, noise: Noise | None = None
    ) -> pd.DataFrame:
        """The input that gives each reading, with limits. The model must be a curve that only rises or only falls.

        Args:
            readings: values of the response, each with an error like those of the data.
            exact: they have no error, and only the curve is uncertain.
            within: `(lower, upper)`, the stretch of the input to look in; that of the data by default.
            noise: as for `new_reading`.
        """
        model, solution = self.model, self.solution
        axis = model.axis()
        if axis is None or is_time(axis):
            raise InputError("An inverse reading needs a model of one numeric input.")
        y = checks.vector(np.atleast_1d(checks.numeric(readings, "readings")), "readings", np.size(readings), "reading")
        ends = checks.vector((axis.min(), axis.max()) if within is None else within, "within", 2, "end")
        errors = None if exact else self._noise_of(y, noise)

        def curve(x: Floats) -> Quantities:
            return model.at(pd.DataFrame({axis.name: x}), solution.params)

        def guaranteed(x: Floats, rows: Ints) -> Limits:
            limits = curve(x).guaranteed()
            return limits if errors is None else with_errors(limits, errors.of_rows(rows, len(y)))

        def probable(x: Floats, rows: Ints) -> Limits:
            return solution.bands.each(curve(x), errors and errors.of_rows(rows, len(y)))

        bands = [probable if solution.risk else guaranteed, guaranteed]
        value, (likely, sure) = inverse(y, ends, str(axis.name), lambda x: curve(x).at(solution.params), bands)
        limits = np.maximum(likely[0], sure[0]), np.minimum(likely[1], sure[1])
        return limits_table(value, limits, sure, pd.Index(y, name=model.response))

    def _noise_of(self, readings: Floats, given: Noise | None) -> Noise:
        if given is not None:
            return self.model.checked_noise(given)
        if self.model.further_noise().columns:
            raise InputError("The errors' sizes came from a column, so those of these readings need noise=.")
        return self.model.noise_at(readings, None)
