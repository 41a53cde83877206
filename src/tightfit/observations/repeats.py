"""If rounding is the only error, the same inputs give the same reading."""

from typing import Any

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.labels import phrase
from tightfit.errors import NoiseModelError
from tightfit.likelihoods.base import Likelihood

#: Two readings differ if the true values that they allow overlap by less than this share of a step.
LEAST_OVERLAP = 1e-3


def require_repeatable(
    inputs: Floats, y: Floats, y_rounding: Floats | None, likelihood: Likelihood, labels: Any
) -> None:
    """Raise NoiseModelError if the likelihood is deterministic, and yet rows with the same inputs differ.

    Readings one step apart would otherwise pin the true value exactly on the edge between them, which is far less
    likely than a little noise. Steps may differ, so 1.2 and 1.23 count as the same reading.
    """
    if not likelihood.is_deterministic or not _may_repeat(inputs):
        return
    slack = LEAST_OVERLAP * likelihood.size + 4 * EPS * np.abs(y) + (0.0 if y_rounding is None else y_rounding)
    slack = np.minimum(slack, likelihood.size / 2)
    least = y - likelihood.high + slack
    most = y - likelihood.low - slack
    order = np.lexsort((least, *inputs.T))
    starts = np.flatnonzero(np.r_[True, (inputs[order[1:]] != inputs[order[:-1]]).any(axis=1)])
    differing = np.flatnonzero(np.maximum.reduceat(least[order], starts) > np.minimum.reduceat(most[order], starts))
    if len(differing) <= likelihood.outliers:
        return
    group = np.split(order, starts[1:])[differing[0]]
    pair = np.sort([group[most[group].argmin()], group[least[group].argmax()]])
    raise NoiseModelError(
        f"The same inputs give different readings in {phrase(labels, pair)} ({y[pair[0]]:.12g} and {y[pair[1]]:.12g}), "
        f"so rounding is not the only error, as {likelihood.name} has it. Use the default, Learned(), which finds the "
        "step by itself, or Rounded(...) + Gaussian(). For guaranteed limits add a bound, as in Rounded(...) + "
        "Bounded(bound=...)."
    )


def _may_repeat(inputs: Floats) -> bool:
    """A quick no, from a column whose values all differ. It saves sorting whole rows."""
    for column in inputs.T[::-1][:2]:
        if (column[1:] > column[:-1]).all() or np.diff(np.sort(column)).all():
            return False
    return True
