"""Points from which to look for the modes."""

from itertools import combinations

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.observations.parameters import Parameters

#: Points around a centre are multiplied by exp(spread · a normal variate), with spreads evenly in the logarithm
#: from a near miss to a start that is wrong by orders of magnitude.
LEAST_SPREAD = 0.05
MOST_SPREAD = 3.0
#: A function that is costly, such as the solution of an ODE, may take very long at such distant values.
MOST_COSTLY_SPREAD = 1.0
#: The share of coordinates that are moved by their typical size instead, which lets them leave 0 and change sign.
SHIFTED_SHARE = 0.2
#: Between finite bounds, this share of coordinates is spread evenly in the logarithm, over at most so many decades.
LOGARITHMIC_SHARE = 0.4
DECADES = 6


def scattered(parameters: Parameters, centres: Floats, count: int, rng: np.random.Generator, costly: bool) -> Floats:
    """Points around the centres, and all over any finite bounds."""
    typical = parameters.typical[parameters.free]
    shape = (count, len(typical))
    points = centres[rng.integers(len(centres), size=count)]
    most = MOST_COSTLY_SPREAD if costly else MOST_SPREAD
    spreads = np.exp(rng.uniform(np.log(LEAST_SPREAD), np.log(most), (count, 1)))
    steps = spreads * rng.standard_normal(shape)
    is_shifted = (rng.random(shape) < SHIFTED_SHARE) | (points == 0)
    points = np.where(is_shifted, points + steps * (np.abs(points) + typical), points * np.exp(steps))

    lower, upper = parameters.limits
    boxed = np.flatnonzero(np.isfinite(parameters.widths))
    anywhere = points.copy()
    anywhere[:, boxed] = _within(lower[boxed], upper[boxed], count, rng)
    is_outside = (points < lower) | (points > upper)
    is_global = np.arange(count)[:, None] % 4 > 0
    points = np.where(is_outside | is_global, anywhere, points)
    # What is still outside has a bound on one side only, and is mirrored in it.
    clipped = points.clip(lower, upper)
    return (2 * clipped - points).clip(lower, upper)


def _within(lower: Floats, upper: Floats, count: int, rng: np.random.Generator) -> Floats:
    shape = (count, len(lower))
    even = lower + (upper - lower) * rng.random(shape)
    # A logarithmic coordinate keeps its sign, and lies between the far bound on that side and the nearest to 0.
    far = np.where(even > 0, upper, -lower)
    near = np.maximum(np.abs(np.clip(0, lower, upper)), far * 10.0**-DECADES)
    with np.errstate(invalid="ignore", divide="ignore"):
        logarithmic = np.sign(even) * near * (far / near) ** rng.random(shape)
    return np.where((rng.random(shape) < LOGARITHMIC_SHARE) & (far > 0), logarithmic, even)


def mirrored(points: Floats, nonlinear: Ints) -> Floats:
    """Each point with one sign changed, or with two coordinates swapped. Models often have such symmetries."""
    images = []
    for j in nonlinear:
        images.append(points.copy())
        images[-1][:, j] *= -1
    for first, second in combinations(nonlinear, 2):
        images.append(points.copy())
        images[-1][:, [first, second]] = points[:, [second, first]]
    return np.concatenate([points[:0], *images])
