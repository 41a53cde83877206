"""A model near some inputs and parameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, SCALE_FLOOR, Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.posteriors.measurement import Measurement

#: Differences are taken over this share of an input's standard deviation, since its error spans as much.
STEP_OF_SD = 0.5
#: And over at least this share of its range and so many of its last places, below which they would be rounding.
STEP_OF_RANGE = 1e-7
STEP_PLACES = 64


@dataclass(frozen=True)
class Tangent:
    """Arrays have an axis for the rows, then any for the inputs that have errors, then any for the parameters.

    Attributes:
        values, jacobian: the model, and its derivatives by the parameters.
        residuals, slopes, bends: the readings less the model, and their first and second derivatives by the inputs.
        jacobian_slopes: the derivatives of the Jacobian by the inputs.
        errors: the inputs that were read, less these.
    """

    inputs: Floats
    params: Floats
    values: Floats
    jacobian: Floats
    residuals: Floats
    slopes: Floats
    bends: Floats
    jacobian_slopes: Floats
    errors: Floats

    @classmethod
    def at(cls, measurement: Measurement, inputs: Floats, params: Floats, last: "Tangent | None" = None) -> Self:
        """A row in which the model is undefined goes back to its `last` inputs."""
        here = _columns(measurement, inputs, params)
        if last is not None and np.isnan(here).any():
            inputs = np.where(np.isnan(here[:, :1]), last.inputs, inputs)
            here = _columns(measurement, inputs, params)
        undefined = np.flatnonzero(np.isnan(here[:, 0]))
        if len(undefined):
            raise InputError(f"The model is undefined or infinitely steep in {phrase(measurement.labels, undefined)}.")

        slopes = []
        bends = []
        for step in _steps(measurement):
            ahead = _quotient(measurement, inputs, inputs + step, params, here)
            behind = _quotient(measurement, inputs, inputs - step, params, here)
            # At the edge of the model's domain, one side must serve.
            ahead, behind = np.where(np.isnan(ahead), behind, ahead), np.where(np.isnan(behind), ahead, behind)
            slopes.append(np.nan_to_num(ahead + behind) / 2)
            bends.append(np.nan_to_num(ahead - behind)[:, 0] / step.sum(axis=1))
        both = np.stack(slopes, axis=1)
        errors = measurement.noisy_inputs.values - inputs
        return cls(
            inputs, params, here[:, 1], here[:, 2:], here[:, 0], both[..., 0], np.array(bends).T, both[..., 2:], errors
        )

    def stepped(self, step: Floats) -> Self:
        """After a step of the parameters, to first order."""
        change = self.jacobian @ step
        slopes = self.slopes - self.jacobian_slopes @ step
        return replace(
            self,
            params=self.params + step,
            values=self.values + change,
            residuals=self.residuals - change,
            slopes=slopes,
        )

    @property
    def resolution(self) -> float:
        """The smallest change of a residual that double precision could show."""
        terms = np.abs(self.jacobian) @ np.abs(self.params) + np.abs(self.values) + np.abs(self.residuals)
        return EPS * float(terms.max()) or SCALE_FLOOR

    @property
    def moves(self) -> Floats:
        """What the residuals would gain, along the slopes, at the inputs that were read."""
        return (self.slopes * self.errors).sum(axis=1)


def _columns(measurement: Measurement, inputs: Floats, params: Floats) -> Floats:
    """The residuals, the model and its Jacobian. A row in which any is not finite is all NaN."""
    with np.errstate(all="ignore"):
        readings = measurement.noisy_inputs.readings_at(inputs, measurement.readings, strict=False)
        values = readings.model.values(params)
        jacobian = readings.model.jacobian(params, readings.parameters.free)
        columns = np.column_stack([readings.y - values, values, jacobian])
    columns[~np.isfinite(columns).all(axis=1)] = np.nan
    return columns


def _quotient(measurement: Measurement, inputs: Floats, moved: Floats, params: Floats, here: Floats) -> Floats:
    return (_columns(measurement, moved, params) - here) / (moved - inputs).sum(axis=1, keepdims=True)


def _steps(measurement: Measurement) -> list[Floats]:
    """For each input, a change of that one alone."""
    inputs = measurement.noisy_inputs
    steps: list[Floats] = []
    for position, (name, read) in enumerate(zip(inputs.names, inputs.values.T, strict=True)):
        least = STEP_OF_RANGE * (np.ptp(read) or np.abs(read).max() or 1.0) + STEP_PLACES * np.spacing(np.abs(read))
        sizes = [STEP_OF_SD * np.abs(source.sd) for source in measurement.of_inputs if source.input == name]
        step = np.zeros(inputs.values.shape)
        step[:, position] = np.max([least, *sizes], axis=0)
        steps.append(step)
    return steps
