"""A fit as least squares would see it: a linear model near its parameters, and errors that have variances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import TINY, Floats, robust_sd
from tightfit.estimation.bands.quantities import Quantities
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.propagation import Covariance, Spread
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel

#: A nonlinear model is differentiated over this share of each parameter's limits, and at least this share of its value.
STEP_OF_WIDTH = 1e-4
STEP_OF_VALUE = 1e-9


def jacobian(quantities: Quantities, solution: Solution) -> Floats:
    """The derivatives of some quantities (down) by the parameters (across). One that is fixed has none."""
    params = solution.params
    widths = solution.estimate.upper - solution.estimate.lower
    if quantities.target is not None:
        return quantities.target * (widths > 0)
    spreads = np.where(np.isfinite(widths), widths, np.abs(params) + TINY)
    steps = np.maximum(STEP_OF_WIDTH * spreads, STEP_OF_VALUE * np.abs(params)) + (widths == 0)
    differences = quantities.at(params + np.diag(steps)) - quantities.at(params - np.diag(steps))
    return np.nan_to_num(differences.T / (2 * steps), posinf=0.0, neginf=0.0) * (widths > 0)


def learned_spread(source: Likelihood, at: Quantities, solution: Solution) -> Spread:
    """A source of error in readings of these quantities, with the size that the fit learned if none was stated."""
    spread = Spread.of(source)
    if source.is_stated:
        return spread
    posterior = solution.bands.posterior
    sampler, draws = solution.bands.drawn
    errors = posterior.source_errors(source, sampler.parameters(draws.points), np.random.default_rng(0))
    spread = spread.times(robust_sd(errors))
    if source.is_shared:
        return spread
    return spread.times(posterior.relative_sizes(at.at(solution.params), at.target))


@dataclass(frozen=True)
class Linearised:
    """The model at the `fitted` rows, its Jacobian there, and its `spreads` in the order of `error_sources`."""

    fitted: Quantities
    rows: Floats
    spreads: list[Spread]

    @classmethod
    def of(cls, model: TableModel, solution: Solution) -> Self:
        """At the fitted parameters. If the inputs have errors, the Jacobian is that at the adjusted ones."""
        fitted = model.at(model.data.frame, solution.params)
        sources = [part.likelihood(len(model.y)) for _, part in model.error_sources()]
        spreads = [learned_spread(source, fitted, solution) for source in sources]
        if model.adjustment is None:
            return cls(fitted, jacobian(fitted, solution), spreads)
        is_free = solution.estimate.upper > solution.estimate.lower
        return cls(fitted, model.adjustment.tangent.jacobian * is_free, spreads)

    @cached_property
    def covariance(self) -> Covariance:
        """That of the sum of the errors."""
        return Covariance(self.spreads)
