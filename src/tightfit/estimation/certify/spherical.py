"""The radius of a ball about zero that holds matrix @ w, where w looks the same in every direction.

The 2-norm is exact. A ball of the 1- or ∞-norm is an intersection of strips, whose radius lies between that of the
widest strip and a union bound. Where the two are apart, importance sampling closes the gap.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy
from scipy import special

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.outer_balls import sign_patterns
from tightfit.estimation.scaling import Ball
from tightfit.sampling.spherical import Normal, Spherical

#: Draws are cheap here, so they are held to this confidence at least.
CONFIDENCE = 1 - 1e-6
#: The most that the allowance for chance should cost, as a share of the radius.
MARGIN = 0.003
#: The gap from the floor to the radius spans two allowances. It is aimed a fifth under that.
AIMED_GAP = 1.6 * MARGIN
#: A round of draws is worth making only if it is this much larger than the last, and is made that much too large.
GROWTH = 1.2
FIRST_DRAWS = 1500
MOST_DRAWS = 2**21
MOST_NUMBERS = 2**26
BLOCK_NUMBERS = 2**16
#: The pilot finds the radius in so many rounds of so many draws.
PILOT_ROUNDS = 3
PILOT_DRAWS = 500
#: Draws start inside the pilot's radius, where the mass is higher by this share, and move in by that share if need be.
FIRST_RETREAT = 0.15
NEXT_RETREAT = 0.2
MAX_SENSITIVITY = 2.0
#: `mass_outside` rests on so many draws, for an error under 1 %, and takes a smaller tail than this for none.
MASS_DRAWS = 40_000
NO_MASS = 1e-280
#: A radius from a formula is within this share of the optimum.
ROOT_TOLERANCE = 1e-6
#: Strips whose cosines are under this count as independent.
ORTHOGONAL = 1e-9


def ball(
    distribution: Spherical, matrix: Floats, norm: float, risk: float, confidence: float, rng: np.random.Generator
) -> Ball:
    """The smallest ball about zero that holds matrix @ w with probability 1 − risk."""
    if not matrix.any():
        radius, certificate = 0.0, Certificate("exact", 0.0, 1.0, 0.0)
    elif norm == 2:
        radius = euclidean_radius(distribution, np.linalg.svd(matrix, compute_uv=False), risk)
        certificate = Certificate("exact", risk, 1.0, radius * (1 - ROOT_TOLERANCE))
    else:
        strips = _Strips(distribution, matrix, norm)
        radius, certificate = _between_bounds(strips, risk, max(confidence, CONFIDENCE), rng)
    return Ball(np.zeros(len(matrix)), radius, certificate)


def euclidean_radius(distribution: Spherical, axes: Floats, risk: float) -> float:
    """The radius that holds ‖axes * w‖ with probability 1 − risk. The longest axis comes first."""
    least = axes[0] * distribution.level(risk / 2)
    most = np.linalg.norm(axes) * distribution.level(risk / 2 / len(axes))
    return _solved(lambda radius: distribution.outside(axes, radius), risk, float(least), float(most))


def mass_outside(
    distribution: Spherical, matrix: Floats, norm: float, radius: float, rng: np.random.Generator
) -> float:
    """The mass of matrix @ w outside a ball about zero."""
    if not matrix.any() or radius == np.inf:
        return 0.0
    if radius == 0:
        return 1.0
    if norm == 2:
        return distribution.outside(np.linalg.svd(matrix, compute_uv=False), radius)
    strips = _Strips(distribution, matrix, norm)
    if strips.tails(radius).max() < NO_MASS:
        return 0.0
    return min(1.0, float(strips.crossings(radius, MASS_DRAWS, rng)[1].mean()))


def _solved(mass: Callable[[float], float], risk: float, least: float, most: float) -> float:
    """The radius, erring upward, at which a falling mass reaches the risk. Masses are right to nine digits."""
    bracket = least * (1 - ROOT_TOLERANCE), most * (1 + ROOT_TOLERANCE)
    root = scipy.optimize.brentq(lambda r: mass(r) / risk - (1 - 1e-8), *bracket, rtol=1e-10, xtol=1e-300)
    return root * (1 + 1e-9)


class _Strips:
    """A ball of the 1- or ∞-norm, as the strips |faces @ w| <= radius. No face is zero."""

    def __init__(self, distribution: Spherical, matrix: Floats, norm: float) -> None:
        faces = matrix if norm == np.inf else sign_patterns(len(matrix)) @ matrix
        self.distribution = distribution
        self.faces = faces[faces.any(axis=1)]
        self.lengths = row_lengths(self.faces)

    def tails(self, radius: float) -> Floats:
        """The mass beyond one side of each strip."""
        return self.distribution.tail(radius / self.lengths)

    def total(self, radius: float) -> float:
        """The sum of the masses outside the strips: Bonferroni's bound on the mass outside the ball."""
        return 2 * self.tails(radius).sum()

    def at_most(self, radius: float) -> float:
        """Šidák's (1967) bound on the mass outside the ball where that holds, and otherwise Bonferroni's."""
        if not self.distribution.sidak:
            return self.total(radius)
        outside = (2 * self.tails(radius)).clip(max=1 - 1e-16)
        return float(-np.expm1(np.log1p(-outside).sum()))

    def widest_radius(self, risk: float) -> float:
        """The radius at which the widest strip alone leaves the risk outside."""
        return float(self.lengths.max() * self.distribution.level(risk / 2))

    def independent(self) -> bool:
        """Whether the strips are, in which case Šidák's bound is exact."""
        cosines = self.faces @ self.faces.T / self.lengths / self.lengths[:, None]
        return isinstance(self.distribution, Normal) and np.abs(cosines - np.eye(len(cosines))).max() < ORTHOGONAL

    def crossings(self, radius: float, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws beyond a face that is chosen by its mass: how far out each is, and its weight.

        A draw beyond several faces counts as a share, so the weights are bounded however small the mass
        (Owen, Maximov and Chertkov, 2019).
        """
        tails = self.tails(radius)
        block = max(1, BLOCK_NUMBERS // len(self.faces))
        distances = []
        crossed = []
        for done in range(0, count, block):
            chosen = rng.choice(len(self.faces), min(block, count - done), p=tails / tails.sum())
            first = self.distribution.level(tails[chosen] * rng.uniform(1e-16, 1, len(chosen)))
            points = self.distribution.given(first, self.faces[chosen] / self.lengths[chosen, None], rng)
            values = np.abs(self.faces @ points.T)
            distances.append(values.max(axis=0))
            crossed.append(np.maximum((values > radius).sum(axis=0), 1))
        return np.concatenate(distances), 2 * tails.sum() / np.concatenate(crossed)


def _between_bounds(
    strips: _Strips, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[float, Certificate]:
    floor = strips.widest_radius(risk)
    ceiling = _solved(strips.at_most, risk, floor, strips.widest_radius(risk / len(strips.faces)))
    if strips.independent():
        floor = ceiling * (1 - ROOT_TOLERANCE)
    if ceiling < floor * (1 + MARGIN / 3):
        return ceiling, Certificate("exact", risk, 1.0, floor)

    start = _pilot_radius(strips, risk, floor, ceiling, rng)
    sensitivity = min(_sensitivity(strips, start), MAX_SENSITIVITY)
    start = max(start * (1 - FIRST_RETREAT * sensitivity), floor)
    count = FIRST_DRAWS
    most = min(MOST_DRAWS, MOST_NUMBERS // len(strips.faces))
    while True:
        safe, short = _bracket(*strips.crossings(start, count, rng), risk, confidence)
        if short is None and start > floor:
            start = max(start * (1 - NEXT_RETREAT * sensitivity - 1e-4), floor)
            continue
        safe = safe or start
        short = short or start
        wanted = int(count * GROWTH * ((min(safe, ceiling) / short - 1) / AIMED_GAP) ** 2)
        if wanted <= GROWTH * count or count >= most:
            break
        count = min(wanted, most)
    if ceiling <= safe:
        return ceiling, Certificate("exact", risk, 1.0, min(short, ceiling))
    return safe, Certificate("independent draws", risk, confidence, short, count, count)


def _pilot_radius(strips: _Strips, risk: float, floor: float, ceiling: float, rng: np.random.Generator) -> float:
    """About the radius. The mass outside over the sum of the strips' masses changes only slowly with it."""
    radius = ceiling
    for _ in range(PILOT_ROUNDS):
        share = strips.crossings(radius, PILOT_DRAWS, rng)[1].mean() / strips.total(radius)
        radius = _solved(lambda r, s=share: s * 2 * strips.tails(r).sum(), risk, 1e-9 * floor, ceiling * 1.01)
        radius = max(radius, floor)
    return radius


def _sensitivity(strips: _Strips, radius: float) -> float:
    """How fast the logarithm of the radius grows as that of the mass outside falls."""
    inner, outer = 2 * strips.distribution.tail(np.outer([0.999, 1.0], radius / strips.lengths)).sum(axis=1)
    return 1e-3 / math.log(inner / outer) if outer else 0.0


def _bracket(distances: Floats, weights: Floats, risk: float, confidence: float) -> list[float | None]:
    """A radius that is enough and one that is not, by Bernstein's inequality; None if it lies inside all the draws."""
    count = len(distances)
    score = float(special.ndtri(confidence))
    order = np.argsort(-distances)
    mass = np.cumsum(weights[order]) / count
    variance = (np.cumsum(weights[order] ** 2) / count - mass**2).clip(0)
    error = score * np.sqrt(variance / count) + score**2 / 3 * weights.max() / count
    ranks = [np.searchsorted(np.maximum.accumulate(limit), risk) for limit in (mass + error, mass - error)]
    return [float(distances[order[rank]]) if rank < count else None for rank in ranks]
