"""The checked input of a nonlinear fit, with its residuals and their derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Noise
from tightfit.observations.curve_models import Model
from tightfit.observations.curve_parameters import Parameters

#: The residual where the model is undefined or has overflowed. Its square, and sums of those, are still finite.
UNDEFINED = 1e150


@dataclass(frozen=True)
class Setup:
    """y = model + q.

    Attributes:
        labels: one for each row.
        outliers: how many rows may be wrong by any amount.
        budget: about the seconds that the guaranteed limits may take.
        y_rounding: how far each reading may be from the number that it stands for, as `Readings` has it.
    """

    model: Model
    y: Floats
    noise: Noise
    parameters: Parameters
    labels: Any
    outliers: int
    budget: float
    y_rounding: Floats | None = None

    @cached_property
    def likelihood(self) -> Likelihood:
        """What the noise says about the errors of these rows."""
        return self.noise.likelihood(len(self.y))

    @cached_property
    def _weights(self) -> Floats | None:
        """What standardising multiplies each row by, if the rows are independent. None if that is 1."""
        weights = self.likelihood.standardised(np.ones((len(self.y), 1)), self.y)[0][:, 0]
        return None if (weights == 1).all() else weights

    @cached_property
    def _centred(self) -> Floats:
        return self.y - self.likelihood.center

    def _standardise(self, columns: Floats) -> Floats:
        """For centred residuals or derivatives, with the readings along the last axis. They may be overwritten."""
        if not self.likelihood.couples_rows:
            if self._weights is None:
                return columns
            return np.multiply(columns, self._weights, out=columns)
        rows = columns.reshape(-1, len(self.y))
        is_finite = np.isfinite(rows).all(axis=1, keepdims=True)
        whitened = self.likelihood.standardised(np.where(is_finite, rows, 0.0).T, self.y)[0].T
        return np.where(is_finite, whitened, np.nan).reshape(columns.shape)

    def standardised(self, values: Floats) -> Floats:
        """The residuals for each row of the model's values, centred and alike in size. Huge where it is undefined."""
        with np.errstate(all="ignore"):
            return finite(self._standardise(self._centred - values))

    def residuals(self, params: Floats) -> Floats:
        """The standardised residuals for each row of parameters."""
        return self.model.reduced(params, self.standardised)

    def columns(self, points: Floats, by: Ints) -> Floats:
        """[J r] at each point: the standardised derivatives by some of its coordinates, and then the residuals.

        The axes are the column, the point and the reading. Entries are NaN where the model is undefined.
        """
        parameters = self.parameters
        columns = np.empty((len(by) + 1, len(points), len(self.y)))
        with np.errstate(all="ignore"):
            positions = tuple(parameters.free[by].tolist())
            values, *slopes = self.model.form.slopes(parameters.filled(points), self.model.inputs, positions)
            for column, slope in zip(columns, slopes, strict=False):
                column[:] = slope
            np.subtract(self._centred, values, out=columns[-1])
            return self._standardise(columns)

    def linearised(self, point: Floats) -> tuple[Floats, Floats]:
        """The standardised Jacobian and residuals at one point. A derivative that is not finite counts as 0."""
        columns = self.columns(point[None], np.arange(len(point)))[:, 0]
        return np.where(np.isfinite(columns[:-1]), columns[:-1], 0.0).T, finite(columns[-1])


def finite(residuals: Floats) -> Floats:
    """The residuals, within ±UNDEFINED."""
    if np.abs(residuals).max(initial=0.0) <= UNDEFINED:
        return residuals
    return np.nan_to_num(residuals, nan=UNDEFINED).clip(-UNDEFINED, UNDEFINED)
