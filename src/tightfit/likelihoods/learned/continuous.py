"""The average over structures and shapes, for readings whose grid does not matter."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats, Ints
from tightfit.likelihoods.learned import allowances
from tightfit.likelihoods.learned.components import Components
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.powers import Shape
from tightfit.likelihoods.learned.shapes import GAUSSIAN, ShapeGain, shape_gain
from tightfit.likelihoods.learned.strata import WorkingReadings, white
from tightfit.likelihoods.learned.structures import Dependence, dependence, growing_sizes

#: A shape's fit follows the mean only if the errors are alike in all rows. These are the prior odds that it does not.
MISLED_ODDS = 0.005

#: A skewed shape is also misled if the errors grow. The odds of that count this many times, since skewed errors show
#: their growth poorly, and no more once they are as good as certain.
MISLED_BY_GROWTH = 3.0
_CERTAIN = 10.0

#: A fit that is misled is taken to differ from least squares by this many times the usual variance.
MISLED_VARIANCE = 4.0

#: Shapes with lower odds than this are not worth the time of averaging their structures.
LEAST_SHAPE_ODDS = 0.01


@dataclass(frozen=True)
class Assumptions:
    """What the user has said of the errors, and what the record shows before they are looked at.

    Attributes:
        symmetric, independent: as for `Learned`.
        groups: each row's set-point, if the inputs repeat.
        grid_step: that of the readings, or 0 if they lie on no grid.
    """

    symmetric: bool
    independent: bool
    groups: Ints | None
    grid_step: float


@dataclass(frozen=True)
class Sizes:
    """The components for errors that grow, and their `log_odds` against errors of one size.

    The most probable sizes are 1 + `growth` times the magnitudes with this `index`. `first_share` is the share of
    the odds that the first of the magnitudes has, which is the one that a shape's fit may take for a slope.
    """

    components: Components
    index: int
    growth: float
    log_odds: float
    first_share: float


@dataclass(frozen=True)
class Average:
    """The components, and the leading hypothesis: its shape, its sizes if they grow, and its fit."""

    components: Components
    shape: Shape
    sizes: Sizes | None
    fit: LocalFit


def averaged(fit: LocalFit, magnitudes: list[Floats], assumed: Assumptions) -> Average:
    """`magnitudes` are the quantities, from 0 to 1, that the errors may grow with."""
    readings = WorkingReadings(fit.basis, fit.residuals)
    plain = white(readings)
    growth = _growth(fit, readings, magnitudes, plain.log_total, assumed.grid_step)
    if growth is None or growth.log_odds < 0:
        growth_odds = 0.0 if growth is None else growth.first_share * np.exp(growth.log_odds)
        components, shape = _with_shapes(fit, _structures(readings, plain, assumed), assumed, magnitudes, growth_odds)
        others = [] if growth is None else [growth.components]
        return Average(Components.joined([components, *others]), shape, None, fit)

    # The sizes probably grow, so shapes and dependence are sought in the weighted errors.
    weighted = fit.weighted(1 + growth.growth * magnitudes[growth.index])
    scaled = WorkingReadings(weighted.fit.basis, weighted.fit.residuals)
    scaled_white = white(scaled)
    structures = _structures(scaled, scaled_white, assumed)
    components, shape = _with_shapes(weighted.fit, structures, assumed, [], np.inf)
    components = components.with_total(components.log_total - scaled_white.log_total + growth.components.log_total)
    components = components.mapped(weighted.shift, weighted.root)

    # The growth is itself uncertain, so its own components stand in for the white one, which comes first.
    uncertain = growth.components.widened(weighted.root @ _gaussian_allowance(weighted.fit) @ weighted.root.T)
    level = _structures(readings, plain, assumed).components.widened(_gaussian_allowance(fit))
    parts = [components[np.arange(1, len(components.causes))], uncertain, level]
    return Average(Components.joined(parts), shape, growth, weighted.fit)


def _structures(readings: WorkingReadings, plain: Components, assumed: Assumptions) -> Dependence:
    if assumed.independent:
        return Dependence(plain, np.ones(1, bool))
    return dependence(readings, plain, assumed.groups)


def _gaussian_allowance(fit: LocalFit) -> Floats:
    return allowances.uneven_sizes(fit, fit.residuals) + allowances.skew(fit)


def _growth(
    fit: LocalFit, readings: WorkingReadings, magnitudes: list[Floats], log_white: float, grid_step: float
) -> Sizes | None:
    if not magnitudes:
        return None
    log_share = -np.log(len(magnitudes))
    # No error is smaller than its rounding, although repeats that read the same make it seem so.
    most = np.sqrt(SQUARED_WIDTH_OVER_VARIANCE * fit.variance) / grid_step if grid_step else np.inf
    families = [growing_sizes(readings, magnitude, most, log_share, log_white) for magnitude in magnitudes]
    index = int(np.argmax([components.log_total for components, _ in families]))
    growth = families[index][1]
    components = Components.joined([components for components, _ in families])
    first_share = float(np.exp(families[0][0].log_total - components.log_total))

    # Heavy tails look like unequal sizes, so the evidence is discounted by the kurtosis (Koenker, 1981).
    log_odds = components.log_total - log_white
    if log_odds > 0:
        squares = fit.weighted(1 + growth * magnitudes[index]).fit.residuals ** 2
        discount = max(squares.var() / squares.mean() ** 2 / 2, 1.0)
        components = components.with_total(log_white + log_odds / discount)
    return Sizes(components, index, growth, components.log_total - log_white, first_share)


def _with_shapes(
    fit: LocalFit, gaussian: Dependence, assumed: Assumptions, magnitudes: list[Floats], growth_odds: float
) -> tuple[Components, Shape]:
    """The Gaussian components and then those of the other shapes, and the more probable shape."""
    uneven = allowances.uneven_sizes(fit, fit.residuals)
    skew = allowances.skew(fit)
    components = gaussian.components.widened(uneven + skew)
    # The evidence for a shape counts the rows as independent, so it goes only to structures where they nearly are.
    log_weak = components[gaussian.weak].log_total
    gain = shape_gain(fit, symmetric=assumed.symmetric, grid_step=assumed.grid_step)
    if gain is None or log_weak + gain.log_odds < components.log_total + np.log(LEAST_SHAPE_ODDS):
        return components, GAUSSIAN

    shaped = _structures(gain.readings, white(gain.readings), assumed).components
    shaped = shaped.widened(allowances.uneven_sizes(fit, gain.errors) + allowances.lone_rows(fit, gain))
    shaped = shaped.widened(_level_allowance(fit, skew, assumed) + uneven)
    if magnitudes:
        shift, covariance = allowances.unseen_growth(fit, gain, magnitudes[0])
        shaped = replace(shaped, means=shaped.means + shift).widened(covariance)

    log_misled = _log_odds_misled(fit, gain, growth_odds)
    log_total = log_weak + gain.log_odds - np.logaddexp(0, log_misled)
    parts = [components, shaped.with_total(log_total), components.with_total(log_total + log_misled)]
    leading_shape = gain.shape if log_total > components.log_total else GAUSSIAN
    return Components.joined(parts), leading_shape


def _level_allowance(fit: LocalFit, skew: Floats, assumed: Assumptions) -> Floats:
    """The level still comes from the mean, so it keeps the allowance for skew."""
    if assumed.symmetric:
        return np.zeros_like(skew)
    level = fit.basis.sum(axis=0) / np.sqrt(fit.rows)
    return np.outer(level, level) @ skew


def _log_odds_misled(fit: LocalFit, gain: ShapeGain, growth_odds: float) -> float:
    """From the distance between the shape's fit and that of least squares (Hausman, 1978)."""
    difference = gain.readings.values @ fit.basis
    chi_square = float(difference @ difference) / fit.variance
    log_evidence = (chi_square * (1 - 1 / MISLED_VARIANCE) - fit.size * np.log(MISLED_VARIANCE)) / 2
    prior_odds = MISLED_ODDS + allowances.lopsidedness(fit) * MISLED_BY_GROWTH * min(growth_odds, _CERTAIN)
    return float(np.log(prior_odds) + log_evidence)
