"""The average over structures and shapes, for readings whose grid does not matter.

Allowances add covariance for what none of the hypotheses describes, and least squares is the referee of any bolder fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.learned.components import Components, positive_part
from tightfit.likelihoods.learned.growth import Growth, GrowthAverage, Magnitude, growth_average
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.powers import Shape
from tightfit.likelihoods.learned.shapes import GAUSSIAN, ShapeGain, shape_gain
from tightfit.likelihoods.learned.strata import WorkingReadings, white
from tightfit.likelihoods.learned.structures import StructureAverage, dependence

#: The fit of a shape, or a weighted one, is misled if the errors are not as it says. These are the prior odds of that.
MISLED_ODDS = 0.005

#: A skewed shape is also misled if the errors grow. The odds of that count this many times, since skewed errors show
#: their growth poorly, and no more once they are as good as certain.
MISLED_BY_GROWTH = 3.0
_CERTAIN = 10.0

#: Log odds that leave no doubt.
_SURELY = 50.0

#: A fit that is misled is taken to differ from least squares by this many times the usual variance.
MISLED_VARIANCE = 4.0

#: Shapes with lower odds than this are not worth the time of averaging their structures.
LEAST_SHAPE_ODDS = 0.01

#: A row's residual hides 1 − leverage of its error's variance. No less than this is taken to show.
_LEAST_SHOWN = 0.05

#: Up to this many times the mean leverage, a row is an ordinary one.
_USUAL_LEVERAGE = 2

#: The variance is raised by this many times skewness² / rows, to make up for the coverage that skew costs.
_VARIANCE_FOR_SKEW = 3

#: Along a growth of skewed errors, a fit is moved this share of the way to least squares. The same share of its
#: variance, and of the squared distance, is added. `benchmarks.studies.learned` shows the coverage that results.
GROWTH_SHARE = 0.6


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
class Average:
    """The components, and the leading hypothesis.

    Attributes:
        shape: that of its errors.
        fit: its fit.
        growth: how further errors grow, from the size of that fit's residuals.
        is_weighted: whether that fit is.
    """

    components: Components
    shape: Shape
    fit: LocalFit
    growth: Growth | None = None
    is_weighted: bool = False


def averaged(fit: LocalFit, magnitudes: dict[Magnitude, Floats], assumed: Assumptions) -> Average:
    """`magnitudes` are what the errors may grow with."""
    readings = WorkingReadings(fit.basis, fit.residuals)
    plain = white(readings)
    level = _structures(readings, plain, assumed)
    if not magnitudes:
        return _with_shapes(fit, level, assumed, None, 0.0)
    growth = growth_average(fit, magnitudes, plain.log_total, assumed.grid_step)
    if growth.log_odds >= 0:
        return _with_weights(fit, level.components, growth, assumed)
    first = next(iter(magnitudes.values()))
    found = _with_shapes(fit, level, assumed, first, growth.first_share * np.exp(growth.log_odds))
    return Average(Components.joined([found.components, growth.components]), found.shape, fit, growth.beyond_squares())


def _with_weights(fit: LocalFit, level: Components, growth: GrowthAverage, assumed: Assumptions) -> Average:
    """The errors probably grow, so shapes and dependence are sought in the weighted ones."""
    weighted = growth.weighted
    readings = WorkingReadings(weighted.fit.basis, weighted.fit.residuals)
    plain = white(readings)
    structures = _structures(readings, plain, assumed)
    found = _with_shapes(weighted.fit, structures, assumed, None, np.inf)
    others = found.components.with_total(found.components.log_total - plain.log_total + growth.components.log_total)
    others = others[np.arange(1, len(others.causes))].mapped(weighted.shift, weighted.root)
    # The growth is itself uncertain, so its own components stand in for the white one, which came first.
    uncertain = growth.components.widened(weighted.root @ _gaussian_allowance(weighted.fit) @ weighted.root.T)
    bold = Components.joined([others, uncertain])

    # Weights can make any part of a wrong model seem exact. The rest then drifts, or least squares is too far away.
    of_squares = (fit.basis.T * growth.sizes**2) @ fit.basis * weighted.fit.variance
    variances = np.einsum("kii->k", structures.components.covariances) / np.trace(plain.covariances[0])
    of_squares *= np.exp(structures.components.probabilities @ np.log(variances))
    chi_square = float(weighted.shift @ np.linalg.lstsq(of_squares, weighted.shift)[0])
    chi_square /= max(1 - chi_square / fit.freedom, 1 / fit.rows)  # the disputed part is no measure of the errors
    log_misled = _SURELY if bold.drifts else _log_odds_misled(chi_square, fit.size, MISLED_ODDS)

    level = level.widened(_gaussian_allowance(fit))
    components = _refereed(bold, level, log_misled)
    if log_misled > 0 or components.drifts:
        return Average(components, GAUSSIAN, fit, growth.beyond_squares())
    return Average(components, found.shape, weighted.fit, growth.likeliest, is_weighted=True)


def _structures(readings: WorkingReadings, plain: Components, assumed: Assumptions) -> StructureAverage:
    if assumed.independent:
        return StructureAverage(plain, np.ones(1, bool))
    return dependence(readings, plain, assumed.groups)


def _gaussian_allowance(fit: LocalFit) -> Floats:
    return _uneven_sizes(fit, fit.residuals) + _skew_allowance(fit)


def _with_shapes(
    fit: LocalFit, gaussian: StructureAverage, assumed: Assumptions, magnitudes: Floats | None, growth_odds: float
) -> Average:
    """The Gaussian components come first. The errors may grow with the `magnitudes`, and do so with these odds."""
    uneven = _uneven_sizes(fit, fit.residuals)
    skew = _skew_allowance(fit)
    components = gaussian.components.widened(uneven + skew)
    # The evidence for a shape counts the rows as independent, so it goes only to structures where they nearly are.
    log_weak = components[gaussian.weak].log_total
    gain = shape_gain(fit, symmetric=assumed.symmetric, grid_step=assumed.grid_step)
    if gain is None or log_weak + gain.log_odds < components.log_total + np.log(LEAST_SHAPE_ODDS):
        return Average(components, GAUSSIAN, fit)

    shaped = _structures(gain.readings, white(gain.readings), assumed).components
    shaped = shaped.widened(_uneven_sizes(fit, gain.errors) + _lone_rows(fit, gain))
    shaped = shaped.widened(_level_allowance(fit, skew, assumed) + uneven)
    if magnitudes is not None:
        shift, covariance = _unseen_growth(fit, gain, magnitudes)
        shaped = replace(shaped, means=shaped.means + shift).widened(covariance)

    difference = gain.readings.values @ fit.basis
    prior_odds = MISLED_ODDS + _lopsidedness(fit) * MISLED_BY_GROWTH * min(growth_odds, _CERTAIN)
    log_misled = _log_odds_misled(float(difference @ difference) / fit.variance, fit.size, prior_odds)
    shaped = shaped.with_total(log_weak + gain.log_odds)
    leads = shaped.log_total - np.logaddexp(0, log_misled) > components.log_total
    return Average(_refereed(shaped, components, log_misled), gain.shape if leads else GAUSSIAN, fit)


def _level_allowance(fit: LocalFit, skew: Floats, assumed: Assumptions) -> Floats:
    """The level still comes from the mean, so it keeps the allowance for skew."""
    if assumed.symmetric:
        return np.zeros_like(skew)
    level = fit.basis.sum(axis=0) / np.sqrt(fit.rows)
    return np.outer(level, level) @ skew


def _log_odds_misled(chi_square: float, size: int, prior_odds: float) -> float:
    """From the distance between a fit and that of least squares (Hausman, 1978)."""
    return float(np.log(prior_odds) + (chi_square * (1 - 1 / MISLED_VARIANCE) - size * np.log(MISLED_VARIANCE)) / 2)


def _refereed(bold: Components, plain: Components, log_misled: float) -> Components:
    """The `plain` components and the `bold` ones. As far as those are misled, the plain ones get their weight."""
    log_kept = bold.log_total - np.logaddexp(0, log_misled)
    return Components.joined([plain, bold.with_total(log_kept), plain.with_total(log_kept + log_misled)])


def _uneven_sizes(fit: LocalFit, errors: Floats) -> Floats:
    """How far the sandwich covariance (White, 1980) exceeds the usual one, for sizes that vary in any way.

    The excess is noisy, so it is shrunk by the part that chance explains (James and Stein, 1961).
    """
    squares = errors**2 / np.maximum(1 - fit.leverages, _LEAST_SHOWN)
    surplus = squares - squares.mean()
    excess = (fit.basis.T * surplus) @ fit.basis
    by_chance = np.mean(surplus**2) * max(fit.leverages @ fit.leverages - fit.size / fit.rows, 0.0)
    seen = float((excess**2).sum())
    if seen <= by_chance:
        return np.zeros_like(excess)
    return positive_part(excess) * (1 - by_chance / seen)


def _skew_allowance(fit: LocalFit) -> Floats:
    """With skewed errors, a t-interval misses more often by about skewness² / rows (Hall, 1992)."""
    return np.eye(fit.size) * fit.variance * _VARIANCE_FOR_SKEW * fit.skewness**2 / fit.rows


def _lopsidedness(fit: LocalFit) -> float:
    """From 0 for symmetric errors to 1 for those with a skewness of 1 or more."""
    return min(fit.skewness**2, 1.0)


def _lone_rows(fit: LocalFit, gain: ShapeGain) -> Floats:
    """A row that sets some parameter almost alone gains nothing from the shape."""
    unusual = (fit.leverages - _USUAL_LEVERAGE * fit.size / fit.rows).clip(0)
    alone = np.minimum(gain.shape.sharpness * unusual, 1.0) ** 2
    return (fit.basis.T * alone) @ fit.basis * max(fit.variance - gain.variance, 0.0)


def _unseen_growth(fit: LocalFit, gain: ShapeGain, magnitudes: Floats) -> tuple[Floats, Floats]:
    """A shift and a covariance for skewed errors that may grow with the magnitudes, too slightly to show.

    The fit of a skewed shape follows its sharp edge, and if the errors grow, the edge parts from their mean.
    """
    trend = magnitudes - magnitudes.mean()
    direction = trend @ fit.basis / np.linalg.norm(trend)
    share = GROWTH_SHARE * _lopsidedness(fit)
    distance = float(gain.readings.values @ fit.basis @ direction)
    return -share * distance * direction, share * (fit.variance + distance**2) * np.outer(direction, direction)
