"""Whether quantities lie within their tolerances, and the decision that follows from it.

The rule is guarded acceptance and guarded rejection, as in JCGM 106:2012, section 8.3.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Evaluator, Limits, Linear, Quantities
from tightfit.reporting import digits, export
from tightfit.reporting.columns import json_number
from tightfit.results.points import Points
from tightfit.results.solution import Solution
from tightfit.sampling.draws import Sampler

Verdict = Literal["conforms", "fails", "undecided"]
Decision = Literal["pass", "fail", "inconclusive"]
#: A probability is not printed nearer to 1 than this. No model of the errors is known that well.
SMALLEST_SHOWN = 1e-9
ACCEPTANCE_COLUMNS = ("tolerance_lower", "tolerance_upper", "accept_lower", "accept_upper")
#: Halvings that place an acceptance limit, on its safe side, to a 4,000th of the width of the coverage interval.
HALVINGS = 12


def decision_rule(risk: float, level: str | None = None) -> str:
    """The rule in words. `level` is what to call the probability 1 − risk; its figure by default."""
    if not risk:
        return (
            "Guarded acceptance (JCGM 106) on the guaranteed limits: pass if they lie within the tolerance, "
            "fail if they lie outside it, and otherwise inconclusive."
        )
    return (
        "Guarded acceptance (JCGM 106): pass if the probability of lying within the tolerance is at least "
        f"{level or digits.percent(risk)}, fail if that of lying outside it is, and otherwise inconclusive."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Conformity:
    """Whether some quantities all lie within their tolerances.

    Attributes:
        verdict: "conforms" or "fails" if that is certain, and otherwise "undecided".
        probability: the probability of conforming is at least this; NaN if the errors have no distribution.
        probability_at_most: and at most this.
        table: each quantity's value and limits.
        names: what each quantity is, in words.
        risk: the fit's, which is the most that a decision may risk being wrong.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
        >>> found = fit.conformity("Intercept", lower=9.8, upper=10.2)
        >>> found.decision
        'pass'
        >>> found.acceptance[["accept_lower", "accept_upper"]].round(3).values.tolist()
        [[9.882, 10.118]]
    """

    verdict: Verdict
    probability: float
    probability_at_most: float
    table: pd.DataFrame
    names: tuple[str, ...]
    risk: float
    _acceptance: Callable[[], pd.DataFrame] = field(repr=False)

    @classmethod
    def of(cls, solution: Solution, points: Points, lower: Any, upper: Any) -> Self:
        """Compare the points with the tolerances that a user gave."""
        count = len(points.index)
        lower = checks.vector(lower, "lower", count, "quantity", allow_infinite=True, allow_one=True)
        upper = checks.vector(upper, "upper", count, "quantity", allow_infinite=True, allow_one=True)
        if (lower > upper).any() or not np.isfinite([lower, upper]).any():
            raise InputError("Give a tolerance: lower=, upper= or both, with lower at most upper.")
        table = solution.each(points.quantities, points.index)
        verdict: Verdict = "undecided"
        if ((lower <= table["worst_lower"]) & (table["worst_upper"] <= upper)).all():
            verdict = "conforms"
            least = most = 1.0
        elif ((table["worst_upper"] < lower) | (upper < table["worst_lower"])).any():
            verdict = "fails"
            least = most = 0.0
        elif not solution.risk:
            least = most = np.nan
        else:
            probable = table["lower"].to_numpy(), table["upper"].to_numpy()
            least, most = chance_of_conforming(solution, points.quantities, probable, (lower, upper))
        acceptance = partial(acceptance_limits, solution, points.quantities, table, (lower, upper))
        return cls(verdict, least, most, table, _names(points), solution.risk, acceptance)

    @property
    def decision(self) -> Decision:
        """The outcome of `rule`: "pass", "fail" or "inconclusive"."""
        if self.probability >= 1 - self.risk:
            return "pass"
        if self.probability_at_most <= self.risk:
            return "fail"
        return "inconclusive"

    @property
    def rule(self) -> str:
        """The decision rule, as a sentence for a certificate."""
        return decision_rule(self.risk)

    @cached_property
    def acceptance(self) -> pd.DataFrame:
        """For each quantity: `tolerance_lower`, `tolerance_upper`, `accept_lower` and `accept_upper`.

        A quantity passes on its own just when its `value` lies within its acceptance limits. They are NaN if its
        uncertainty is too large for any value to pass. Several quantities must also be likely to conform all at once.
        """
        return self._acceptance()

    def to_dict(self) -> dict[str, Any]:
        """The decision and its evidence in plain types, ready for strict JSON.

        Returns:
            Dicts, lists, texts and numbers, with None for what is infinite.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> found = fit.conformity("Intercept", lower=9.8, upper=10.2)
            >>> found.to_dict()["decision"]
            'pass'
        """
        return {
            "decision": self.decision,
            "verdict": self.verdict,
            "probability": json_number(self.probability),
            "probability_at_most": json_number(self.probability_at_most),
            "rule": self.rule,
            "quantities": export.as_records(self.limits().set_axis(pd.Index(self.names, name="quantity"))),
        }

    def limits(self) -> pd.DataFrame:
        """`table` and `acceptance` side by side.

        Returns:
            A row for each quantity.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> found = fit.conformity("Intercept", lower=9.8, upper=10.2)
            >>> found.limits()[["value", "accept_upper"]].round(3).values.tolist()
            [[10.0, 10.118]]
        """
        return self.table.assign(**{name: column.to_numpy() for name, column in self.acceptance.items()})

    def evidence(self) -> str:
        """How certain or probable it is that all the quantities conform, as a sentence."""
        if self.verdict == "conforms":
            return "Within tolerance, for certain."
        if self.verdict == "fails":
            return "Outside tolerance, for certain."
        if math.isnan(self.probability):
            return "The readings allow values both within and outside the tolerance."
        return f"Within tolerance with a probability {probability_range(self.probability, self.probability_at_most)}."

    def __repr__(self) -> str:
        return f"{self.decision.capitalize()}. {self.evidence()}"


def _names(points: Points) -> tuple[str, ...]:
    """Parameters go by their names, and the model's values by their inputs."""
    if points.frame is None or not len(points.frame.columns):
        return tuple(map(str, points.index))
    rows = points.frame.to_dict("records")
    return tuple(", ".join(f"{name} = {digits.shortest(value)}" for name, value in row.items()) for row in rows)


def probability_range(least: float, most: float) -> str:
    """Two limits on a probability, rounded outward, with the digits that show how near they come to 1."""
    place = min(digits.last_place(max(1 - least, SMALLEST_SHOWN), 1.0, 1), -3)
    return f"from {digits.below(least, place)} to {digits.above(most, place)}"


def chance_of_conforming(
    solution: Solution, quantities: Quantities, probable: Limits, tolerance: Limits
) -> tuple[float, float]:
    """Lower and upper limits on the probability that all the quantities are within tolerance.

    Their `probable` limits are evidence too, and at a small risk they show more than the draws can.
    """
    lower, upper = tolerance
    least, most = solution.bands.chance_within(quantities, lower, upper)
    if len(lower) == 1 and lower[0] <= probable[0][0] and probable[1][0] <= upper[0]:
        least = max(least, 1 - solution.risk)
        most = max(most, least)
    if ((probable[1] < lower) | (upper < probable[0])).any():
        most = min(most, solution.risk)
        least = min(least, most)
    return least, most


class _One(Quantities):
    """One of several nonlinear quantities. Its values at the draws are worked out once."""

    def __init__(self, solution: Solution, several: Quantities, row: int) -> None:
        self.posterior = several.posterior
        self.solution = solution
        self.several = several
        self.row = slice(row, row + 1)

    def at(self, params: Floats) -> Floats:
        return self.several.at(params)[..., self.row]

    def guaranteed(self) -> Limits:
        lower, upper = self.several.guaranteed()
        return lower[self.row], upper[self.row]

    @cached_property
    def _evaluated(self) -> Evaluator:
        sampler, draws = self.solution.bands.drawn
        whole = self.several.evaluator(sampler)
        row = self.row
        offsets = whole.offsets(draws.points, slice(0, row.stop) if whole.in_order else row)[-1:]
        return Evaluator(whole.level[row], whole.size[row], whole.rounding_bound[row], lambda points, part: offsets)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        return self._evaluated


def _one(solution: Solution, quantities: Quantities, row: int) -> Quantities:
    if quantities.target is None:
        return _One(solution, quantities, row)
    return Linear(quantities.posterior, quantities.target[row : row + 1])


def _furthest(passes: Callable[[float], bool], inner: float, outer: float) -> float:
    """The shift that passes and is furthest from `inner`, which passes, towards `outer`, which does not."""
    if not np.isfinite([inner, outer]).all():
        return inner
    # Trying no shift first makes the limits agree with the decision, however near to one of them the value is.
    if min(inner, outer) < 0 < max(inner, outer):
        inner, outer = (0.0, outer) if passes(0.0) else (inner, 0.0)
    for _ in range(HALVINGS):
        middle = (inner + outer) / 2
        if passes(middle):
            inner = middle
        else:
            outer = middle
    return inner


def _shifts(solution: Solution, quantity: Quantities, probable: Floats, tolerance: Floats) -> tuple[float, float]:
    """How far down and up one quantity could move and pass. Each argument is a lower and an upper limit."""

    def passes(shift: float) -> bool:
        least, _ = solution.bands.chance_within(quantity, tolerance[:1] - shift, tolerance[1:] - shift)
        return least >= 1 - solution.risk

    # A shift that keeps the probable limits within the tolerance passes. With no limit on a side, any shift does.
    with np.errstate(invalid="ignore"):
        down, up = np.where(np.isfinite(tolerance), tolerance - probable, tolerance)
    if not (down <= up and down < np.inf and up > -np.inf):
        if not (solution.risk and passes(0.0)):
            return np.nan, np.nan
        down = up = 0.0
    if not solution.risk:
        return down, up
    # One that takes the probable limits wholly outside the tolerance does not pass.
    lowest = _furthest(passes, down, tolerance[0] - probable[1]) if np.isfinite(tolerance[0]) else -np.inf
    highest = _furthest(passes, up, tolerance[1] - probable[0]) if np.isfinite(tolerance[1]) else np.inf
    return lowest, highest


@one_blas_thread
def acceptance_limits(
    solution: Solution, quantities: Quantities, table: pd.DataFrame, tolerance: Limits
) -> pd.DataFrame:
    """The tolerance and the acceptance limits of each quantity on its own. `table` has their values and limits."""
    probable = table[["lower", "upper"]].to_numpy()
    tolerances = np.column_stack(tolerance)
    shifts = [
        _shifts(solution, _one(solution, quantities, row), probable[row], tolerances[row]) for row in range(len(table))
    ]
    accepted = table[["value"]].to_numpy() + np.array(shifts)
    return pd.DataFrame(np.hstack([tolerances, accepted]), table.index, list(ACCEPTANCE_COLUMNS))
