"""What the distributions of the sensors' errors say about draws of the state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tightfit._kernels.particles import count_outside
from tightfit._utils.arrays import EPS, TINY, Floats
from tightfit.filtering.maps import OUTWARD
from tightfit.filtering.state_space import StateSpaceModel
from tightfit.filtering.steps import SensorReading
from tightfit.likelihoods.independent import IndependentLikelihood

#: An outlier is taken to lie anywhere in a range this many times as wide as that of a good reading.
_OUTLIER_RANGE = 5
#: However many outliers are allowed, a reading is taken to be more likely right than wrong.
_LIKELIEST_OUTLIER = 0.4
#: That range grows with a prediction whose spread is more than this many times the error's size.
_WIDE_PREDICTION = 10.0
#: A standardised error that a good reading hardly ever has, and how many points within it show where a reading lies.
_FAR = 3.0
_FEWEST_HITS = 30


@dataclass(frozen=True)
class Sensor:
    """One sensor that gave a reading.

    Attributes:
        row: its position.
        likelihood, own_row: the distribution of its error, and its position in that.
        limits: the least and the greatest standardised error.
        floor: the density of an outlier, beside that of a good reading at its peak.
    """

    row: int
    likelihood: IndependentLikelihood
    own_row: int
    limits: Floats
    floor: float

    def density(self, errors: Floats, spread: float) -> Floats:
        """The density of some standardised errors, beside that at its peak. `spread` is that of their prediction."""
        floor = self.floor / max(1.0, spread / _WIDE_PREDICTION)
        inside = (errors >= self.limits[0]) & (errors <= self.limits[1])
        if self.likelihood.is_flat:
            return inside + floor
        with np.errstate(all="ignore"):
            return np.where(inside, np.exp(self.likelihood.log_pdf(errors[:, None])[:, 0]), 0.0) + floor


class Sensors:
    """A reading, with its errors in standard units. In those, the sensors are independent."""

    def __init__(self, reading: SensorReading, model: StateSpaceModel) -> None:
        self.reading = reading
        outliers = model.outliers
        chance = min(outliers.count / (outliers.steps * len(reading.y)), _LIKELIEST_OUTLIER)
        self.floor = chance / (1 - chance) / _OUTLIER_RANGE
        self.present = reading.present
        self.parts = [part for part in reading.noise.distributions if self.present[part[1]].any()]
        # A reading on the very edge of its limits must not be lost to rounding.
        rounding = 4 * EPS * (np.abs(np.where(self.present, reading.y, 0.0)) + np.abs(reading.noise.own_limits)) + TINY
        self.limits = reading.noise.own_limits + OUTWARD * rounding
        for likelihood, rows in self.parts:
            if not likelihood.couples_rows:
                self.limits[:, rows] = likelihood.standardise(self.limits[:, rows])

    def __iter__(self) -> Iterator[Sensor]:
        for likelihood, rows in self.parts:
            for own_row, row in enumerate(rows):
                if self.present[row]:
                    yield Sensor(int(row), likelihood, own_row, self.limits[:, row], self.floor)

    def errors(self, points: Floats) -> Floats:
        """The standardised error of each sensor (down), were the state each point (across)."""
        errors = self.reading.residuals(points)
        for likelihood, rows in self.parts:
            if len(rows) == len(errors):
                return np.ascontiguousarray(likelihood.standardise(errors.T).T)
            errors[rows] = likelihood.standardise(errors[rows].T).T
        return errors

    def weighed(self, points: Floats) -> tuple[Floats, Floats]:
        """The errors at each point, and weights in proportion to the likelihood there."""
        errors = self.errors(points)
        if self.reading.noise.is_flat:
            misses = count_outside(errors, self.limits, self.present)
            if not self.floor:
                return errors, (misses == 0).astype(float)
            return errors, np.exp((misses - misses.min()) * np.log(self.floor / (1 + self.floor)))
        weights = np.ones(points.shape[1])
        for sensor in self:
            weights *= self._densities(sensor, errors[sensor.row])
            weights /= max(weights.max(), TINY)
        return errors, weights

    def _densities(self, sensor: Sensor, errors: Floats) -> Floats:
        if not self.floor:
            return sensor.density(errors, 0.0)
        spread = float(errors.std())
        is_between_points = spread > _WIDE_PREDICTION and errors.min() < 0 < errors.max()
        if is_between_points and (np.abs(errors) < _FAR).sum() < _FEWEST_HITS:
            return np.zeros(len(errors))  # the points are too sparse to judge it, which does not make it an outlier
        return sensor.density(errors, spread)

    def outlying(self, errors: Floats) -> list[int]:
        """The sensors without limits that are far from every point, if outliers are allowed. No proof can name them."""
        if not self.floor:
            return []
        far = (errors.min(axis=1) > _FAR) | (errors.max(axis=1) < -_FAR)
        return np.flatnonzero(far & ~self.reading.noise.bounded).tolist()
