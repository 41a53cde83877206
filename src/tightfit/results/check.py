"""Checking a fit against readings that it has not seen."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.reporting import digits

#: A reading may pass a limit by this many units in its last place, for its own conversion to binary.
LAST_PLACES = 4
#: New readings contradict a fit under this p-value, which is also where a stated distribution is refused.
SIGNIFICANCE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """How new readings compare with the limits that a fit gives for them.

    Attributes:
        table: those limits, with each `reading`, and whether it is `inside` the probable ones and `possible` at all.
        risk: the share that is expected outside.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
        >>> check = fit.check({"x": [0.5, 1.5], "y": [2.1, 4.9]})
        >>> check.passed, check.impossible
        (False, [1])
    """

    table: pd.DataFrame
    risk: float

    @classmethod
    def of(cls, limits: pd.DataFrame, readings: Floats, risk: float) -> Self:
        """Compare readings with their table of limits."""
        slack = LAST_PLACES * np.spacing(np.abs(readings))
        least = readings - slack
        most = readings + slack
        inside = (limits["lower"] <= most) & (least <= limits["upper"])
        possible = (limits["worst_lower"] <= most) & (least <= limits["worst_upper"])
        return cls(limits.assign(reading=readings, inside=inside, possible=possible), risk)

    @property
    def impossible(self) -> list[Hashable]:
        """The labels of the readings that are outside the guaranteed limits."""
        return self.table.index[~self.table["possible"]].tolist()

    @property
    def p_value(self) -> float:
        """The chance of so many readings outside the probable limits, if each missed independently."""
        missed = int((~self.table["inside"]).sum())
        return float(special.bdtrc(missed - 1, len(self.table), self.risk)) if missed else 1.0

    @property
    def passed(self) -> bool:
        """Whether every reading is possible, and the p-value is at least 0.001."""
        return not self.impossible and self.p_value >= SIGNIFICANCE

    @property
    def _verb(self) -> str:
        return "agree with" if self.passed else "contradict"

    def __repr__(self) -> str:
        count = len(self.table)
        missed = int((~self.table["inside"]).sum())
        wrong = ~self.table["possible"].to_numpy()
        words = [f"The new readings {self._verb} the fit."]
        if self.risk:
            words.append(
                f"{missed:,} of {count:,} are outside their {digits.percent(self.risk)} limits, "
                f"where up to {self.risk * count:.3g} are expected."
            )
        if wrong.any():
            words.append(f"Outside the guaranteed limits: {phrase(self.table.index, wrong.nonzero()[0])}.")
        return " ".join(words)
