"""Probable limits for linear quantities, when the parameters have an elliptical distribution. All are exact."""

import numpy as np

from tightfit._utils.arrays import EPS, Floats, down, safe_lengths, up
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.estimation.certify.spherical import euclidean_radius
from tightfit.estimation.scaling import rounding_of
from tightfit.sampling.spherical import Elliptical

#: A bound on the relative error of SciPy's tails and quantiles.
SPECIAL_ROUNDING = 1e-9
#: A quantity counts as straight if it departs from a plane by under this share of its limits' half-width, at so many
#: points that are this many times as far out as those.
STRAIGHT = 0.002
PROBES = 32
PROBE_REACH = 1.5


def each(distribution: Elliptical, target: Floats, risk: float) -> Limits:
    """Central limits for each row of the target on its own."""
    # With the rows along the fast axis, their lengths take a fifth of the time.
    spread = safe_lengths((distribution.root.T @ target.T).T)
    half = spread * distribution.spherical.level(risk / 2) * (1 + SPECIAL_ROUNDING)
    half += rounding_of(target, distribution.center)
    level = target @ distribution.center
    return level - half, level + half


@np.errstate(all="ignore")
def each_where_straight(distribution: Elliptical, quantities: Quantities, risk: float) -> Floats:
    """The same for any quantities, as two rows. They are NaN for one that is not straight across the distribution."""
    level = distribution.spherical.level(risk / 2)
    size = distribution.root.shape[1]
    directions = np.random.default_rng(0).standard_normal((PROBES, size))
    steps = (
        PROBE_REACH * level * np.vstack([np.eye(size), -np.eye(size), directions / safe_lengths(directions)[:, None]])
    )
    middle = quantities.at(distribution.center)
    changes = (
        quantities.at(quantities.posterior.set.clipped(distribution.center + steps @ distribution.root.T)) - middle
    )
    slopes = (changes[:size] - changes[size : 2 * size]) / (2 * PROBE_REACH * level)
    half = level * safe_lengths(slopes.T) * (1 + SPECIAL_ROUNDING)
    departure = np.abs(changes - steps @ slopes).max(axis=0)
    half = np.where(departure <= STRAIGHT * half, half + departure, np.nan)
    return np.array([down(middle - half), up(middle + half)])


def together(distribution: Elliptical, target: Floats, risk: float) -> Limits:
    """Limits that hold for every linear quantity at once, from a ball of parameters (Scheffé, 1953)."""
    radius = euclidean_radius(distribution.spherical, np.ones(distribution.root.shape[1]), risk)
    half = radius * safe_lengths(target @ distribution.root)
    level = target @ distribution.center
    return down(level - half), up(level + half)


def chance_within(distribution: Elliptical, target: Floats, tolerance: Limits) -> tuple[float, float]:
    """Lower and upper limits on the probability that a target of one row lies within its tolerance."""
    level = target @ distribution.center
    spread = safe_lengths(target @ distribution.root)
    below = distribution.spherical.tail((level - tolerance[0]) / spread)
    above = distribution.spherical.tail((tolerance[1] - level) / spread)
    outside = (below + above).item()
    least = 1 - outside * (1 + SPECIAL_ROUNDING) - EPS / 2
    most = 1 - outside * (1 - SPECIAL_ROUNDING)
    return max(least, 0.0), min(most, 1.0)
