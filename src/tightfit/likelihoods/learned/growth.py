"""Errors that grow: with the reading, or with an input, as when a deviation is fitted against a load."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats, quantile
from tightfit.likelihoods.learned.components import Cause, Components
from tightfit.likelihoods.learned.local_fit import LocalFit, Weighted
from tightfit.likelihoods.learned.quadrature import Axis
from tightfit.likelihoods.learned.strata import Strata
from tightfit.likelihoods.learned.structures import STRATUM_FACTOR, Family

#: The prior odds of a growth against errors of one size, for each factor of e in it.
SIZE_ODDS = 0.04

#: The ratio of the largest error's size to the smallest's, less one.
GROWTHS = Axis(0.3, 1e5, 2.5)

#: Past this growth its prior falls as 1 / growth. Once only the smallest rows feel a further growth, the data cannot
#: rule it out, and a flat prior would trust those few rows to be exact.
GROWTH_KNEE = 10.0

#: Few standards that span decades cannot show whether their errors are in proportion to them, and usually they are.
#: Such a growth has these further odds, which fade if it is under about a hundredfold.
PROPORTIONAL_ODDS = 3.0
DECADES = 100.0
#: It is the growth that adds this many times the smallest error at the lower quartile of the magnitudes.
AT_QUARTILE = 3.0

#: A growth that is less probable than this has no say in the usual limits of a further reading.
LEAST_PROBABILITY = 0.05

#: This many of the inputs are tried. Sizes that follow any other are left to the sandwich covariance.
MOST_INPUTS = 3

#: Two magnitudes that differ by less than this share of their range are the same hypothesis.
_ALIKE = 0.02
#: A magnitude that varies by under this share of itself is constant.
_CONSTANT = 1e-9


@dataclass(frozen=True)
class Magnitude:
    """The absolute value of the input in `column`, or of the model's value, from 0 at `least` to 1 at `most`."""

    column: int | None
    least: float
    most: float

    def of(self, values: Floats, inputs: Floats | None) -> Floats:
        """At some rows. Where the input is not known, it is taken at its largest."""
        if self.column is not None and inputs is None:
            return np.ones(len(values))
        own = values if self.column is None or inputs is None else inputs[:, self.column]
        return ((np.abs(own) - self.least) / (self.most - self.least)).clip(0)


@dataclass(frozen=True)
class Growth:
    """Errors whose size is 1 + `rate` times a magnitude."""

    magnitude: Magnitude
    rate: float

    def sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        """Where the model has these values and inputs, over the largest size among the fitted rows."""
        return (1 + self.rate * self.magnitude.of(values, inputs)) / (1 + self.rate)


def magnitudes_of(fitted: Floats, inputs: Floats, errors: Floats) -> dict[Magnitude, Floats]:
    """The distinct ones that vary, at the rows. The model's value comes first, unless the errors vary more."""
    columns: list[int | None] = [None] if fitted.std() > errors.std() else []
    columns += np.flatnonzero((inputs != inputs[0]).any(axis=0))[:MOST_INPUTS].tolist()
    found: dict[Magnitude, Floats] = {}
    for column in columns:
        sizes = np.abs(fitted if column is None else inputs[:, column])
        magnitude = Magnitude(column, float(sizes.min()), float(sizes.max()))
        if magnitude.most - magnitude.least <= _CONSTANT * magnitude.most:
            continue
        share = magnitude.of(fitted, inputs)
        if all(np.abs(share - other).max() > _ALIKE for other in found.values()):
            found[magnitude] = share
    return found


@dataclass(frozen=True)
class GrowthAverage:
    """The components for errors that grow, and for each magnitude, their `log_odds` against errors of one size.

    The `likeliest` growth gives the rows of the `fit` these `sizes`.
    """

    fit: LocalFit
    components: Components
    likeliest: Growth
    sizes: Floats
    log_odds: Floats

    @property
    def probability(self) -> float:
        """That of any growth, if the rows are independent."""
        return float(special.expit(np.logaddexp.reduce(self.log_odds)))

    @cached_property
    def weighted(self) -> Weighted:
        """The fit for those sizes."""
        return self.fit.weighted(self.sizes)

    def beyond_squares(self) -> Growth | None:
        """If the fit is not weighted: how far a further error may yet outgrow the residuals, by its mean square."""
        if self.probability < LEAST_PROBABILITY:
            return None
        ratio = self.sizes.max() ** 2 * self.weighted.fit.variance / self.fit.variance
        return replace(self.likeliest, rate=np.sqrt(1 + self.probability * max(ratio - 1, 0.0)) - 1)


def growth_average(fit: LocalFit, magnitudes: dict[Magnitude, Floats], grid_step: float) -> GrowthAverage:
    """Over the magnitudes, each with its values at the rows."""
    # No error is smaller than its rounding, although repeats that read the same make it seem so.
    # The largest may be as large as the fit can hide at a row of great leverage.
    hidden = fit.variance / max(1 - fit.leverages.max(), 1 / fit.rows) ** 2
    most = np.sqrt(SQUARED_WIDTH_OVER_VARIANCE * hidden) / grid_step if grid_step else np.inf
    growths = replace(GROWTHS, last=min(most, GROWTHS.last))
    parts, rates = zip(*(_growing(fit, one, growths, 1 / len(magnitudes)) for one in magnitudes.values()), strict=True)
    log_odds = np.array([part.log_total for part in parts]) - fit.readings.white.log_total
    (magnitude, values), rate = list(zip(magnitudes.items(), rates, strict=True))[log_odds.argmax()]
    return GrowthAverage(fit, Components.joined(parts), Growth(magnitude, rate), 1 + rate * values, log_odds)


def _growing(fit: LocalFit, magnitudes: Floats, growths: Axis, share: float) -> tuple[Components, float]:
    """Errors of size 1 + growth · magnitude, which have this `share` of the prior odds, and the likeliest growth."""
    levels = np.floor(np.log(magnitudes + 1 / GROWTHS.last) / np.log(STRATUM_FACTOR))
    order = np.argsort(levels, kind="stable")
    levels = levels[order]
    edges = np.flatnonzero(np.concatenate([[True], levels[1:] != levels[:-1], [True]]))
    strata = Strata.of_runs(fit.readings.sums.take(order, axis=0), edges, 0.0)
    typical = np.add.reduceat(magnitudes[order], edges[:-1]) / strata.counts
    proportional = AT_QUARTILE / (quantile(magnitudes, 1 / 4) + 1 / GROWTHS.last)
    proportional_odds = PROPORTIONAL_ODDS / (1 + (DECADES / proportional) ** 2)

    def variances(rates: Floats) -> Floats:
        return (1 + rates * typical) ** 2

    def odds(rates: Floats) -> Floats:
        ratios = rates[:, 0] / proportional
        return share * (SIZE_ODDS / (1 + rates[:, 0] / GROWTH_KNEE) + proportional_odds * ratios / (1 + ratios) ** 2)

    rates, components = Family(Cause.SIZES, [growths], variances, odds).averaged(strata, fit.readings.white.log_total)
    return components, float(np.exp(components.probabilities @ np.log(rates[:, 0])))
