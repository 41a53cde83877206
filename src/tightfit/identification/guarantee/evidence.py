"""What a guarantee may rest on."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit.identification.records import Record
from tightfit.identification.structure import Structure
from tightfit.solvers.strips import Strips

#: Covers the rounding of a sum of up to a million positive terms. Every bound that is such a sum is multiplied by it.
OUTWARD = 1 + 1e-9
#: An input that is known to this share of its range is as good as exact, as one in single precision is.
LAST_PLACE = 1e-6


class Intervals(NamedTuple):
    """Values within center ± radius. Both are NaN where nothing is known."""

    center: Floats
    radius: Floats

    @classmethod
    @np.errstate(invalid="ignore")
    def between(cls, lower: Floats, upper: Floats) -> Self:
        """For limits that may each be a few roundings from the exact ones. An infinite one leaves nothing known."""
        radius = (upper - lower) / 2 + 4 * EPS * (np.abs(lower) + np.abs(upper))
        known = np.isfinite(radius)
        return cls(np.where(known, (lower + upper) / 2, np.nan), np.where(known, radius, np.nan))

    @property
    def limits(self) -> tuple[Floats, Floats]:
        """The two ends."""
        return self.center - self.radius, self.center + self.radius


@dataclass(frozen=True)
class Evidence:
    """The true outputs x obey A x = B u + offset + w. All arrays but the record's are by step and output.

    Attributes:
        outputs: where the readings and the sensor's limits put x.
        disturbance: where w lies.
        prior: the user's limits on the parameters.
    """

    structure: Structure
    record: Record
    outputs: Intervals
    disturbance: Intervals
    prior: Strips

    @property
    def is_disturbed(self) -> bool:
        """Whether the equations have errors of their own, or from inputs that were measured."""
        inputs = np.abs(np.nan_to_num(self.record.u)).max(axis=0, initial=0.0)
        are_measured = self.record.rounding[:, len(self.structure.outputs) :] > LAST_PLACE * inputs
        return bool(np.nan_to_num(self.disturbance.radius).any() or are_measured.any())

    def only(self, steps: Bools) -> Self:
        """The evidence of the marked steps alone. At the others, neither a reading nor an equation counts."""
        span = slice(int(steps.argmax()), len(steps) - int(steps[::-1].argmax()))

        def masked(intervals: Intervals) -> Intervals:
            return Intervals(*(np.where(steps[:, None], side, np.nan)[span] for side in intervals))

        return replace(
            self,
            record=self.record.part(span),
            outputs=masked(self.outputs),
            disturbance=masked(self.disturbance),
        )

    def regressors(self, outputs: Intervals) -> Floats:
        """Those of the centres of these outputs, with NaN in a row whose disturbance has no limits."""
        regressors = self.structure.regressors(self.record.with_outputs(outputs.center))
        regressors[np.isnan(self.disturbance.radius).any(axis=1)] = np.nan
        return regressors
