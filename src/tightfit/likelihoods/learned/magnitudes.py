"""The quantities that errors may grow with: the reading, or an input, as when a deviation is fitted against a load."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats

#: This many of the inputs are tried. Sizes that follow any other are left to the sandwich covariance.
MOST_INPUTS = 3

#: Two magnitudes that differ by less than this share of their range are the same hypothesis.
_ALIKE = 0.02
#: A magnitude that varies by under this share of itself is constant.
_CONSTANT = 1e-9


@dataclass(frozen=True)
class Magnitude:
    """The absolute value of the input in `column`, or of the model's value, from 0 at `least` to 1 at `most`."""

    column: int | None
    least: float
    most: float

    def of(self, values: Floats, inputs: Floats | None) -> Floats:
        """At some rows. Where the input is not known, it is taken at its largest."""
        if self.column is not None and inputs is None:
            return np.ones(len(values))
        own = values if self.column is None or inputs is None else inputs[:, self.column]
        return ((np.abs(own) - self.least) / (self.most - self.least)).clip(0)


@dataclass(frozen=True)
class Growth:
    """Errors whose size is 1 + `rate` times a magnitude."""

    magnitude: Magnitude
    rate: float

    def sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        """Where the model has these values and inputs, over the largest size among the fitted rows."""
        return (1 + self.rate * self.magnitude.of(values, inputs)) / (1 + self.rate)


def magnitudes_of(fitted: Floats, inputs: Floats, errors: Floats) -> list[Magnitude]:
    """The distinct ones that vary. The model's value comes first, unless it varies less than the errors do."""
    columns: list[int | None] = [None] if fitted.std() > errors.std() else []
    columns += np.flatnonzero((inputs != inputs[0]).any(axis=0))[:MOST_INPUTS].tolist()
    found = []
    shares: list[Floats] = []
    for column in columns:
        sizes = np.abs(fitted if column is None else inputs[:, column])
        magnitude = Magnitude(column, float(sizes.min()), float(sizes.max()))
        if magnitude.most - magnitude.least <= _CONSTANT * magnitude.most:
            continue
        share = magnitude.of(fitted, inputs)
        if all(np.abs(share - other).max() > _ALIKE for other in shares):
            found.append(magnitude)
            shares.append(share)
    return found
