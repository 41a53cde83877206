"""Whether quantities lie within their tolerances, and the decision that follows from it.

The rule is guarded acceptance and guarded rejection, as in JCGM 106:2012, section 8.3.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Evaluator, Limits, Linear, Quantities
from tightfit.noise import Noise
from tightfit.reporting import digits, export
from tightfit.reporting.columns import json_number
from tightfit.results.in_use import DrawnReadings, seen_outside
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.quantity import chosen_points, names_parameters
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import Sampler

Verdict = Literal["conforms", "fails", "undecided"]
Decision = Literal["pass", "fail", "inconclusive"]
Subject = Literal["reading", "curve"]
#: Lower and upper limits on the probability that some of the quantities lie within a lower and an upper tolerance.
Chance = Callable[[slice, Floats, Floats], tuple[float, float]]
READINGS_RULE = (
    "It is applied to a single reading at each point, with its own errors. "
    "There is no pass if a reading was seen outside the tolerance."
)
#: A probability is not printed nearer to 1 than this. No model of the errors is known that well.
SMALLEST_SHOWN = 1e-9
ACCEPTANCE_COLUMNS = ("tolerance_lower", "tolerance_upper", "accept_lower", "accept_upper")
#: Halvings that place an acceptance limit, on its safe side, to a 4,000th of the width of the coverage interval.
HALVINGS = 12


def decision_rule(risk: float, level: str | None = None, *, of_readings: bool = False) -> str:
    """The rule in words. `level` is what to call the probability 1 − risk; its figure by default."""
    rule = (
        "Guarded acceptance (JCGM 106): pass if the probability of lying within the tolerance is at least "
        f"{level or digits.percent(risk)}, fail if that of lying outside it is, and otherwise inconclusive."
    )
    if not risk:
        rule = (
            "Guarded acceptance (JCGM 106) on the guaranteed limits: pass if they lie within the tolerance, "
            "fail if they lie outside it, and otherwise inconclusive."
        )
    return f"{rule} {READINGS_RULE}" if of_readings else rule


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
        is_of_readings: whether the quantities are further readings, each with its own errors.
        seen_outside: the fitted readings that were outside the tolerance. Any of them rules out a pass.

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
    is_of_readings: bool
    seen_outside: pd.DataFrame
    _acceptance: Callable[[], pd.DataFrame] = field(repr=False)

    @classmethod
    def of(
        cls, model: Model, solution: Solution, quantity: Any, tolerance: tuple[Any, Any], of: Any, noise: Noise | None
    ) -> Self:
        """Compare a quantity with its tolerance. The arguments are as a user gave them to `Fit.conformity`."""
        points = _judged_points(model, solution, quantity, of, noise)
        lower, upper = _checked_tolerance(tolerance, len(points.index))
        table = solution.each(points.quantities, points.index, points.noise)
        seen = pd.DataFrame()
        if points.noise is not None and isinstance(model, TableModel):
            seen = seen_outside(model, solution.params, points, (lower, upper))
        chance = partial(chance_of_conforming, solution, points, (lower, upper))
        verdict, least, most = _judgement(table, solution.risk, (lower, upper), chance)
        if verdict == "conforms" and len(seen):  # a reading that was taken for an outlier
            verdict = "undecided"
        acceptance = partial(acceptance_limits, solution, points, table, (lower, upper))
        return cls(
            verdict, least, most, table, _names(points), solution.risk, points.noise is not None, seen, acceptance
        )

    @classmethod
    def judged(
        cls, table: pd.DataFrame, names: tuple[str, ...], risk: float, tolerance: tuple[Any, Any], chance: Chance
    ) -> Self:
        """For quantities that come with their table of limits, and with their `chance` of lying within any others."""
        limits = _checked_tolerance(tolerance, len(table))

        def acceptance() -> pd.DataFrame:
            rows = [partial(chance, slice(row, row + 1)) for row in range(len(table))]
            return _acceptance_table(table, risk, limits, rows, np.zeros((len(table), 2)))

        found = _judgement(table, risk, limits, partial(chance, slice(None), *limits))
        return cls(*found, table, names, risk, False, pd.DataFrame(), acceptance)

    @property
    def decision(self) -> Decision:
        """The outcome of `rule`: "pass", "fail" or "inconclusive"."""
        if self.probability >= 1 - self.risk and not len(self.seen_outside):
            return "pass"
        if self.probability_at_most <= self.risk:
            return "fail"
        return "inconclusive"

    @property
    def rule(self) -> str:
        """The decision rule, as a sentence for a certificate."""
        return decision_rule(self.risk, of_readings=self.is_of_readings)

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
            "seen_outside": export.as_records(self.seen_outside.reset_index(drop=True).rename_axis("number")),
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
        """How certain or probable it is that all the quantities conform, and what was seen, in sentences."""
        count = len(self.seen_outside)
        if not count:
            return self._chance()
        seen = f"{checks.counted(count, 'reading')} of the calibration {'was' if count == 1 else 'were'} outside"
        if self.probability >= 1 - self.risk:
            return f"{seen} the tolerance, which rules out a pass."
        return f"{self._chance()} {seen} the tolerance."

    def _chance(self) -> str:
        if self.verdict == "conforms":
            return "Within tolerance, for certain."
        if self.verdict == "fails":
            return "Outside tolerance, for certain."
        if math.isnan(self.probability):
            return "The readings allow values both within and outside the tolerance."
        return f"Within tolerance with a probability {probability_range(self.probability, self.probability_at_most)}."

    def __repr__(self) -> str:
        return f"{self.decision.capitalize()}. {self.evidence()}"


def why_inconclusive(found: Conformity) -> list[str]:
    """A sentence that squares an inconclusive decision with the table of acceptance limits. Others need none."""
    if found.decision != "inconclusive":
        return []
    limits = found.limits()
    accepted = limits["value"].between(limits["accept_lower"], limits["accept_upper"])
    if not accepted.all():
        names = checks.listed([repr(found.names[row]) for row in np.flatnonzero(~accepted)])
        reason = f"not every value is within its acceptance limits: see {names}"
    elif len(found.seen_outside):
        reason = (
            "a reading of the calibration was outside the tolerance. That rules out a pass, although every fitted "
            "value is within its acceptance limits"
        )
    else:
        reason = (
            "a pass needs all the values to be within tolerance at once, and the probability of that is too low. "
            "Each is within its acceptance limits and would pass on its own, but their risks add up"
        )
    return [f"The decision is inconclusive because {reason}."]


def _checked_tolerance(tolerance: tuple[Any, Any], count: int) -> Limits:
    lower = checks.vector(tolerance[0], "lower", count, "quantity", allow_infinite=True, allow_one=True)
    upper = checks.vector(tolerance[1], "upper", count, "quantity", allow_infinite=True, allow_one=True)
    if (lower > upper).any() or not np.isfinite([lower, upper]).any():
        raise InputError("Give a tolerance: lower=, upper= or both, with lower at most upper.")
    return lower, upper


def _judgement(
    table: pd.DataFrame, risk: float, tolerance: Limits, chance: Callable[[], tuple[float, float]]
) -> tuple[Verdict, float, float]:
    """The verdict, and limits on the probability of conforming.

    The probable limits are evidence too, and at a small risk they show more than the `chance` from the draws can.
    """
    lower, upper = tolerance
    if ((lower <= table["worst_lower"]) & (table["worst_upper"] <= upper)).all():
        return "conforms", 1.0, 1.0
    if ((table["worst_upper"] < lower) | (upper < table["worst_lower"])).any():
        return "fails", 0.0, 0.0
    if not risk:
        return "undecided", np.nan, np.nan
    least, most = chance()
    if len(lower) == 1 and ((lower <= table["lower"]) & (table["upper"] <= upper)).all():
        least = max(least, 1 - risk)
        most = max(most, least)
    if ((table["upper"] < lower) | (upper < table["lower"])).any():
        most = min(most, risk)
        least = min(least, most)
    return "undecided", least, most


def _judged_points(model: Model, solution: Solution, quantity: Any, of: Any, noise: Noise | None) -> Points:
    """The quantities, which have a noise if they are readings."""
    if not isinstance(of, str) or of not in ("reading", "curve"):
        raise InputError(f'of must be "reading" or "curve", not {of!r}.')
    if of == "reading" and not names_parameters(model, quantity):
        return model.points_in_use(quantity, solution.params, noise)
    if noise is not None:
        raise InputError("noise describes readings, and neither a parameter nor the true curve has any.")
    return replace(chosen_points(model, solution.params, quantity), noise=None)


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


def _drawn(solution: Solution, points: Points) -> tuple[Quantities, Floats]:
    """What has a distribution, and the least and the greatest error (across) that each row may have besides."""
    if points.noise is None or not solution.risk:
        return points.quantities, np.zeros((len(points.index), 2))
    readings = DrawnReadings.of(solution.bands, points.quantities, points.noise)
    return readings, np.column_stack([readings.errors.low, readings.errors.high])


def chance_of_conforming(solution: Solution, points: Points, tolerance: Limits) -> tuple[float, float]:
    """Lower and upper limits on the probability that all the quantities are within tolerance."""
    lower, upper = tolerance
    quantities, besides = _drawn(solution, points)
    cases = [quantities]
    if isinstance(quantities, DrawnReadings) and len(lower) > 1:
        # Readings have some errors in common, such as hysteresis, and others not. The limits allow for either extreme.
        cases.append(replace(quantities, are_independent=True))
    low, high = besides.T
    chances = [solution.bands.chance_within(case, lower - low, upper - high) for case in cases]
    least = min(chance for chance, _ in chances)
    if besides.any():
        chances = [solution.bands.chance_within(case, lower - high, upper - low) for case in cases]
    return least, max(chance for _, chance in chances)


class _One(Quantities):
    """One of several nonlinear quantities or readings. Its values at the draws are worked out once."""

    def __init__(self, solution: Solution, several: Quantities, row: int) -> None:
        self.posterior = solution.bands.posterior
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


def _shifts(
    chance: Callable[..., tuple[float, float]], risk: float, probable: Floats, tolerance: Floats
) -> tuple[float, float]:
    """How far down and up one quantity could move and pass. Each array is a lower and an upper limit."""

    def passes(shift: float) -> bool:
        least, _ = chance(tolerance[:1] - shift, tolerance[1:] - shift)
        return least >= 1 - risk

    # A shift that keeps the probable limits within the tolerance passes. With no limit on a side, any shift does.
    with np.errstate(invalid="ignore"):
        down, up = np.where(np.isfinite(tolerance), tolerance - probable, tolerance)
    if not (down <= up and down < np.inf and up > -np.inf):
        if not (risk and passes(0.0)):
            return np.nan, np.nan
        down = up = 0.0
    if not risk:
        return down, up
    # One that takes the probable limits wholly outside the tolerance does not pass.
    lowest = _furthest(passes, down, tolerance[0] - probable[1]) if np.isfinite(tolerance[0]) else -np.inf
    highest = _furthest(passes, up, tolerance[1] - probable[0]) if np.isfinite(tolerance[1]) else np.inf
    return lowest, highest


@one_blas_thread
def acceptance_limits(solution: Solution, points: Points, table: pd.DataFrame, tolerance: Limits) -> pd.DataFrame:
    """The tolerance and the acceptance limits of each quantity on its own. `table` has their values and limits."""
    quantities, besides = _drawn(solution, points)
    rows = [partial(solution.bands.chance_within, _one(solution, quantities, row)) for row in range(len(table))]
    return _acceptance_table(table, solution.risk, tolerance, rows, besides)


def _acceptance_table(
    table: pd.DataFrame, risk: float, tolerance: Limits, chances: Sequence[Callable[..., Any]], besides: Floats
) -> pd.DataFrame:
    """Each row has its own chance of lying within two limits, and `besides` that, errors with no distribution."""
    tolerances = np.column_stack(tolerance)
    probable = table[["lower", "upper"]].to_numpy() - besides
    allowed = tolerances - besides
    shifts = [_shifts(chance, risk, probable[row], allowed[row]) for row, chance in enumerate(chances)]
    accepted = table[["value"]].to_numpy() + np.array(shifts)
    return pd.DataFrame(np.hstack([tolerances, accepted]), table.index, list(ACCEPTANCE_COLUMNS))
