"""A fit as least squares would see it: a linear model near its parameters, and errors that have variances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import TINY, Floats, Ints
from tightfit.estimation.bands.quantities import Quantities
from tightfit.noise.source import Source
from tightfit.posteriors.measurement import Measurement
from tightfit.results.solution import Solution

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


class Sensitivity(NamedTuple):
    """A source, and how far its error in each row (down) moves each parameter (across)."""

    source: Source
    coefficients: Floats


@dataclass(frozen=True)
class LinearisedFit:
    """One output of a fit, which is all that a budget or a comparison needs to know of a model.

    Attributes:
        positions: that of each row in the data.
        jacobian: by the parameters, and then by any other unknowns, such as an initial state.
        residuals: the readings `y` less the model, and less the centres of their errors.
        sources: the errors of the rows, each with its size.
        wild: the positions of the rows that are taken for outliers.
        prefix: what tells this output's sources from those of another.
        inputs: those along which the residuals may show a pattern, by name.
        curve: the measurement, if the model is not linear.
        sensitivities: these stand for the `sources` in a budget, if each error reaches several rows.
        excess: what errors in the inputs are expected to add to each squared residual, if the fit has allowed for that.
    """

    positions: Ints
    jacobian: Floats
    y: Floats
    residuals: Floats
    sources: Sequence[Source]
    wild: Ints
    prefix: str = ""
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    curve: Measurement | None = None
    sensitivities: Sequence[Sensitivity] | None = None
    excess: Floats | None = None

    @property
    def spare_rows(self) -> int:
        """The degrees of freedom that the parameters, and any offsets of unknown size, leave for the scatter."""
        offsets = [source.shared.draws - 1 for source in self.sources if source.shared and not source.is_stated]
        return len(self.y) - len(self.wild) - int(self.jacobian.any(axis=0).sum()) - sum(offsets)

    @property
    def wild_rows(self) -> Ints:
        """The rows at the `wild` positions."""
        return np.flatnonzero(np.isin(self.positions, self.wild))

    @property
    def budgeted(self) -> Sequence[Source]:
        """The sources that a budget lists."""
        return self.sources if self.sensitivities is None else [source for source, _ in self.sensitivities]

    def at_positions(self, positions: Ints, wild: Ints) -> Self:
        """Only the rows at these positions, and with these outliers."""
        rows = np.flatnonzero(np.isin(self.positions, positions))
        if len(rows) == len(self.positions):
            return replace(self, wild=wild)
        return replace(
            self,
            positions=self.positions[rows],
            jacobian=self.jacobian[rows],
            y=self.y[rows],
            residuals=self.residuals[rows],
            sources=[source.of_rows(rows) for source in self.sources],
            wild=wild,
            inputs={name: values[rows] for name, values in self.inputs.items()},
            excess=None if self.excess is None else self.excess[rows],
        )
