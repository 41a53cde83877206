"""A solved problem, and the one table of limits that every question is answered in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import pandas as pd

from tightfit._utils.arrays import Floats, frozen
from tightfit._utils.threads import one_blas_thread
from tightfit.estimation.bands.limits import Bands, with_errors, within
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.estimation.estimate import Estimate
from tightfit.noise import Noise
from tightfit.problem import Inference
from tightfit.reporting.columns import COLUMNS
from tightfit.results.settings import Settings


def limits_table(value: Floats, probable: Limits, guaranteed: Limits, index: pd.Index | None) -> pd.DataFrame:
    """Values and both pairs of limits, in the columns that every table has."""
    columns = (value, *probable, *guaranteed)
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), index=index)


@dataclass(frozen=True)
class Solution:
    """What was found about the parameters, and the means to put limits on any function of them.

    Attributes:
        estimate: the joint limits on the parameters.
        params: parameters that agree with every reading.
        bands: probable limits, from draws that are made when they are first needed.
        settings: the options that it was found with.
    """

    estimate: Estimate
    params: Floats
    bands: Bands
    settings: Settings

    @classmethod
    def of(cls, problem: Inference, settings: Settings, found: tuple[Estimate, Floats] | None = None) -> Self:
        """Solve a problem, unless its estimate and parameters were `found` before."""
        estimate, params = found or settings.applied_to(problem)
        bands = Bands(problem.posterior, estimate.risk, settings.confidence, settings.seed)
        return cls(estimate, frozen(params), bands, settings)

    @property
    def risk(self) -> float:
        """The probability outside the probable limits; 0 if there are only guaranteed ones."""
        return self.estimate.risk

    def parameters(self) -> pd.DataFrame:
        """The table of the parameters, whose limits are joint."""
        box = self.estimate
        worst = box.worst_case
        index = pd.Index(box.names, name="name")
        return limits_table(self.params, (box.lower, box.upper), (worst.lower, worst.upper), index)

    def each(self, quantities: Quantities, index: pd.Index | None, noise: Noise | None = None) -> pd.DataFrame:
        """Limits that hold for each quantity on its own; with `noise`, for a new reading of it."""
        return self.table(quantities, index, partial(self.bands.each, noise=noise), noise)

    def together(self, quantities: Quantities, index: pd.Index | None) -> pd.DataFrame:
        """Limits that hold for all the quantities at once."""
        return self.table(quantities, index, self.bands.together)

    @one_blas_thread
    def table(
        self,
        quantities: Quantities,
        index: pd.Index | None,
        probable: Callable[[Quantities], Limits],
        noise: Noise | None = None,
    ) -> pd.DataFrame:
        """The five columns, with the limits that `probable` gives cut to the guaranteed ones."""
        guaranteed = quantities.guaranteed()
        if noise is not None:
            guaranteed = with_errors(guaranteed, noise)
        limits = guaranteed
        if self.risk and len(guaranteed[0]):
            limits = within(probable(quantities), guaranteed)
        return limits_table(quantities.at(self.params), limits, guaranteed, index)
