"""Answers to questions about a fit that are more than a table."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.reporting import digits
from tightfit.results.points import Points
from tightfit.results.solution import Solution

#: A reading may pass a limit by this many units in its last place, for its own conversion to binary.
LAST_PLACES = 4
#: New readings contradict a fit under this p-value, which is also where a stated distribution is refused.
SIGNIFICANCE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Conformity:
    """Whether some quantities all lie within their tolerances.

    Attributes:
        verdict: "conforms" or "fails" if that is certain, and otherwise "undecided".
        probability: the probability of conforming is at least this, at the fit's confidence; NaN without a law.
        probability_at_most: and at most this.
        table: each quantity's value and limits.
    """

    verdict: Literal["conforms", "fails", "undecided"]
    probability: float
    probability_at_most: float
    table: pd.DataFrame

    @classmethod
    def of(cls, solution: Solution, points: Points, lower: Any, upper: Any) -> Self:
        """Compare the points with the tolerances that a user gave."""
        table = solution.each(points.quantities, points.index)
        lower = checks.vector(lower, "lower", len(table), "quantity", allow_infinite=True, allow_one=True)
        upper = checks.vector(upper, "upper", len(table), "quantity", allow_infinite=True, allow_one=True)
        if (lower > upper).any() or not np.isfinite([lower, upper]).any():
            raise InputError("Give a tolerance: lower=, upper= or both, with lower at most upper.")
        if ((lower <= table["worst_lower"]) & (table["worst_upper"] <= upper)).all():
            return cls("conforms", 1.0, 1.0, table)
        if ((table["worst_upper"] < lower) | (upper < table["worst_lower"])).any():
            return cls("fails", 0.0, 0.0, table)
        if not solution.risk:
            return cls("undecided", np.nan, np.nan, table)
        return cls("undecided", *solution.bands.chance_within(points.quantities, lower, upper), table)

    def __repr__(self) -> str:
        if self.verdict != "undecided":
            return f"{'Within' if self.verdict == 'conforms' else 'Outside'} tolerance, for certain."
        if math.isnan(self.probability):
            return "Undecided: the readings allow values both within and outside the tolerance."
        lower, upper = digits.outward(self.probability, self.probability_at_most, 2)
        return f"Within tolerance with a probability from {lower} to {upper}. Neither outcome is certain."


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """How new readings compare with the limits that a fit gives for them.

    Attributes:
        table: those limits, with each `reading`, and whether it is `inside` the probable ones and `possible` at all.
        risk: the share that is expected outside.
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

    def __repr__(self) -> str:
        count = len(self.table)
        missed = int((~self.table["inside"]).sum())
        wrong = ~self.table["possible"].to_numpy()
        words = [f"The new readings {'agree with' if self.passed else 'contradict'} the fit."]
        if self.risk:
            words.append(
                f"{missed:,} of {count:,} are outside their {digits.percent(self.risk)} limits, "
                f"where up to {self.risk * count:.3g} are expected."
            )
        if wrong.any():
            words.append(f"Outside the guaranteed limits: {phrase(self.table.index, wrong.nonzero()[0])}.")
        return " ".join(words)
