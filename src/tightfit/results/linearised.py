"""A fit as least squares would see it: a linear model near its parameters, and errors that have variances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import TINY, Floats
from tightfit.estimation.bands.quantities import Quantities
from tightfit.likelihoods.covariance import Covariance
from tightfit.noise.source import Source, total_covariance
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


def sized(source: Source, at: Quantities, solution: Solution) -> Source:
    """A source of error in readings of these quantities, with the size that the fit learned if none was stated."""
    if source.is_stated:
        return source
    further = solution.bands.further
    return further.sized(source, lambda: further.growth(at.at(solution.params), at.target))


@dataclass(frozen=True)
class Linearised:
    """The model at the `fitted` rows, its Jacobian there, and each source of error with its size."""

    fitted: Quantities
    rows: Floats
    sources: list[Source]

    @classmethod
    def of(cls, model: TableModel, solution: Solution) -> Self:
        """At the fitted parameters. If the inputs have errors, the Jacobian is that at the adjusted ones."""
        posterior = model.problem.posterior
        fitted = model.at(model.data.frame, solution.params)
        sources = [sized(source, fitted, solution) for source in posterior.sources]
        if model.input_noise is None:
            return cls(fitted, jacobian(fitted, solution), sources)
        return cls(fitted, posterior.best_fit.jacobian, sources)

    @cached_property
    def covariance(self) -> Covariance:
        """That of the sum of the errors."""
        return total_covariance(self.sources)
