"""How far the readings of a second record miss their limits together, even though the model is right."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools, Floats
from tightfit.identification.model import SystemModel
from tightfit.results.check import Check

#: Correlation is followed over this many steps. Each further lag adds more scatter than it finds.
LONGEST_LAG = 100
#: A correlation within this many of its standard errors is taken for chance.
CHANCE_ERRORS = 3


class Dependence(NamedTuple):
    """Factors by which the count of misses varies more than that of independent readings would.

    Both come from the fitted record. In the second one, a wrong model's own long runs of misses would excuse it.

    Attributes:
        serial: for the correlation of successive one-step errors.
        shared: for the error of a noise size that was learned, which all the limits have in common.
    """

    serial: float
    shared: float

    @classmethod
    def of(cls, model: SystemModel, params: Floats, one_step: Check) -> Self:
        """For a check of this model."""
        residuals = model.one_step_residuals(params)
        serial = max(map(_serial_factor, residuals))
        if model.statement.options.states_noise:
            return cls(serial, 1.0)
        # The beta-binomial's factor, for limits that were read off the fitted residuals.
        return cls(serial, 1 + len(one_step.table) / max(sum(map(len, residuals)), 1))


def _serial_factor(residuals: Floats) -> float:
    """Misses of two-sided limits by normal errors with correlation ρ have a correlation of at most ρ²."""
    if len(residuals) < 2 or not np.ptp(residuals):
        return 1.0
    centred = residuals - residuals.mean()
    centred /= np.abs(centred).max()
    lags = range(1, min(LONGEST_LAG, len(centred) - 1) + 1)
    squares = np.square(np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred))
    return float(1 + 2 * squares[squares > CHANCE_ERRORS**2 / len(centred)].sum())


def chance_of_misses(inside: Bools, risk: float, factor: float) -> float:
    """The binomial tail, with `factor` readings counted as one. The numbers need not be whole."""
    missed = int((~inside).sum()) / factor
    trials = len(inside) / factor
    return float(special.betainc(missed, trials - missed + 1, risk)) if missed else 1.0
