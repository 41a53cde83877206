"""What the sum of independent errors says of one of them."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.propagation import standard_deviations
from tightfit.likelihoods.sums import independent_sum

#: The midpoint rule takes so many nodes, within the errors' limits or else within so many standard deviations.
NODES = 24
REACH = 6.0
#: Errors that are under this share of another, in every row, add nothing to it.
NEGLIGIBLE = 1e-9


def conditional_moments(source: Likelihood, others: Sequence[Likelihood], total: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of one error in each row, given its `total` with the others. All are centred."""
    least, greatest = _range(source)
    others = [other for other in others if (other.size > NEGLIGIBLE * source.size).any()]
    if not others:
        return total.clip(least, greatest), np.zeros(len(total))
    rest = independent_sum(source.name, cast(list[IndependentLikelihood], others))
    rest_least, rest_greatest = _range(rest)
    lower = (total - rest_greatest).clip(least, greatest)
    upper = (total - rest_least).clip(least, greatest)
    nodes = lower + (upper - lower) * (np.arange(NODES)[:, None] + 0.5) / NODES
    logs = _log_pdf(cast(IndependentLikelihood, source), nodes) + _log_pdf(rest, total - nodes)
    weights = np.exp(logs - logs.max(axis=0))
    mean = np.average(nodes, axis=0, weights=weights)
    return mean, np.average((nodes - mean) ** 2, axis=0, weights=weights)


def _range(source: Likelihood) -> tuple[Floats, Floats]:
    reach = REACH * standard_deviations(source)
    return np.maximum(source.low - source.center, -reach), np.minimum(source.high - source.center, reach)


def _log_pdf(source: IndependentLikelihood, centred: Floats) -> Floats:
    return np.nan_to_num(source.log_pdf(source.standardise(centred + source.center)))
