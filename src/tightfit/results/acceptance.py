"""Acceptance limits: how near to a tolerance limit a value may come, with its uncertainty, and still pass."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.estimation.bands.quantities import Evaluator, Limits, Linear, Quantities
from tightfit.results.solution import Solution
from tightfit.sampling.draws import Sampler

ACCEPTANCE_COLUMNS = ("tolerance_lower", "tolerance_upper", "accept_lower", "accept_upper")
#: Halvings that place an acceptance limit, on its safe side, to a 4,000th of the width of the coverage interval.
HALVINGS = 12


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
