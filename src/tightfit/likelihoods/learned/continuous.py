"""The average over structures and shapes, for readings whose grid does not matter.

Allowances add covariance for what none of the hypotheses describes, and least squares is the referee of any bolder fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.learned.components import Components, positive_part
from tightfit.likelihoods.learned.growth import Growth, GrowthAverage, Magnitude, growth_average
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.set_points import group_sums
from tightfit.likelihoods.learned.shapes import GAUSSIAN, Shape, ShapeGain, shape_gain
from tightfit.likelihoods.learned.strata import WorkingReadings
from tightfit.likelihoods.learned.structures import with_dependence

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
        sizes: what each row's residual was divided by, to standardise it.
        hidden_step: the instrument's step, if that is known and the readings hide it.
        groups: each row's set-point, if the inputs repeat.
        grid_step: that of the readings in the unit of the fit, or 0 if they lie on no grid.
    """

    symmetric: bool
    independent: bool
    sizes: Floats
    hidden_step: float | None = None
    groups: Ints | None = None
    grid_step: float = 0.0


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
    if not magnitudes:
        return _with_shapes(fit, assumed, None, 0.0)
    growth = growth_average(fit, magnitudes, assumed.grid_step)
    if growth.probability > 1 / 2:
        return _with_weights(fit, growth, assumed)
    # The first of the magnitudes is the one that a shape's fit may take for a slope.
    found = _with_shapes(fit, assumed, next(iter(magnitudes.values())), np.exp(growth.log_odds[0]))
    return Average(Components.joined([found.components, growth.components]), found.shape, fit, growth.beyond_squares())


def _with_weights(fit: LocalFit, growth: GrowthAverage, assumed: Assumptions) -> Average:
    """The errors probably grow, so shapes and dependence are sought in the weighted ones."""
    weighted = growth.weighted
    white = weighted.fit.readings.white
    found = _with_shapes(weighted.fit, assumed, None, np.inf)
    others = found.components.with_total(found.components.log_total - white.log_total + growth.components.log_total)
    others = others[1:].mapped(weighted.shift, weighted.root)
    # The growth is itself uncertain, so its own components stand in for the white one, which came first.
    uncertain = growth.components.widened(weighted.root @ _gaussian_allowance(weighted.fit) @ weighted.root.T)
    bold = Components.joined([others, uncertain])

    # Weights can make any part of a wrong model seem exact. The rest then drifts, or least squares is too far away.
    log_variance = found.components.probabilities @ np.log(np.einsum("kii->k", found.components.covariances) / fit.size)
    of_squares = (fit.basis.T * growth.sizes**2) @ fit.basis * max(np.exp(log_variance), weighted.fit.variance)
    chi_square = float(weighted.shift @ np.linalg.lstsq(of_squares, weighted.shift, rcond=None)[0])
    chi_square /= max(1 - chi_square / fit.freedom, 1 / fit.rows)  # the disputed part is no measure of the errors
    log_misled = _SURELY if bold.drifts else _log_odds_misled(chi_square, fit.size, MISLED_ODDS)

    components = _refereed(bold, _structures(fit.readings, assumed).widened(_gaussian_allowance(fit)), log_misled)
    if log_misled > 0 or components.drifts:
        return Average(components, GAUSSIAN, fit, growth.beyond_squares())
    return Average(components, found.shape, weighted.fit, growth.likeliest, is_weighted=True)


def _structures(readings: WorkingReadings, assumed: Assumptions) -> Components:
    if assumed.independent:
        return readings.white
    return with_dependence(readings, None if assumed.groups is None else group_sums(readings.sums, assumed.groups))


def _with_shapes(fit: LocalFit, assumed: Assumptions, magnitudes: Floats | None, growth_odds: float) -> Average:
    """The Gaussian components come first. The errors may grow with the `magnitudes`, and do so with these odds."""
    allowance = _gaussian_allowance(fit)
    gaussian = _structures(fit.readings, assumed).widened(allowance)
    gain = shape_gain(fit, symmetric=assumed.symmetric, grid_step=assumed.grid_step)
    # The evidence for a shape counts the rows as independent, so its odds are against white noise alone.
    log_weight = -np.inf if gain is None else fit.readings.white.log_total + gain.log_odds
    if gain is None or log_weight < gaussian.log_total + np.log(LEAST_SHAPE_ODDS):
        return Average(gaussian, GAUSSIAN, fit)

    shaped = _structures(gain.readings, assumed).with_total(log_weight)
    shaped = shaped.widened(allowance + _uneven_sizes(fit, gain.errors) + _lone_rows(fit, gain))
    lopsidedness = min(fit.skewness**2, 1.0)
    if magnitudes is not None:
        shaped = _with_unseen_growth(shaped, fit, gain, magnitudes, GROWTH_SHARE * lopsidedness)

    prior_odds = MISLED_ODDS + lopsidedness * MISLED_BY_GROWTH * min(growth_odds, _CERTAIN)
    log_misled = _log_odds_misled(float(gain.step @ gain.step) / fit.variance, fit.size, prior_odds)
    leads = log_weight - np.logaddexp(0, log_misled) > gaussian.log_total
    return Average(_refereed(shaped, gaussian, log_misled), gain.shape if leads else GAUSSIAN, fit)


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


def _gaussian_allowance(fit: LocalFit) -> Floats:
    """For uneven sizes, and for skew: with that, a t-interval misses more often by skewness² / rows (Hall, 1992)."""
    for_skew = fit.variance * _VARIANCE_FOR_SKEW * fit.skewness**2 / fit.rows
    return _uneven_sizes(fit, fit.residuals) + for_skew * np.eye(fit.size)


def _lone_rows(fit: LocalFit, gain: ShapeGain) -> Floats:
    """A row that sets some parameter almost alone gains nothing from the shape."""
    unusual = (fit.leverages - _USUAL_LEVERAGE * fit.size / fit.rows).clip(0)
    alone = np.minimum(gain.shape.sharpness * unusual, 1.0) ** 2
    return (fit.basis.T * alone) @ fit.basis * max(fit.variance - gain.variance, 0.0)


def _with_unseen_growth(shaped: Components, fit: LocalFit, gain: ShapeGain, along: Floats, share: float) -> Components:
    """For skewed errors that may grow `along` some magnitudes, too slightly to show.

    The fit of a skewed shape follows its sharp edge, and if the errors grow, the edge parts from their mean.
    """
    trend = along - along.mean()
    direction = trend @ fit.basis / np.linalg.norm(trend)
    distance = float(gain.step @ direction)
    shaped = shaped.widened(share * (fit.variance + distance**2) * np.outer(direction, direction))
    return replace(shaped, means=shaped.means - share * distance * direction)
