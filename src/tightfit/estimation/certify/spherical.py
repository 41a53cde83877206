"""The radius of a ball about zero that holds matrix @ w, where w looks the same in every direction.

The 2-norm is exact. A ball of the 1- or ∞-norm is an intersection of strips, whose radius lies between that of the
widest strip and a union bound. Where the two are apart, importance sampling closes the gap.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from tightfit._utils.arrays import EPS, Floats
from tightfit.estimation.certify.strips import FINE, CubeFaces, Plan, certified
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.outer_balls import sign_patterns
from tightfit.estimation.roots import least_enough
from tightfit.estimation.scaling import Ball
from tightfit.sampling.spherical import Normal, Spherical

#: Draws are cheap here, so they are held to this confidence at least.
CONFIDENCE = 1 - 1e-6
#: What the allowance for chance should cost, as a share of the radius. Bounds that are closer than the next need none.
MARGIN = 0.0022
CLOSE_BOUNDS = 0.001
#: The draws start at a radius that leaves this many times the risk outside, so that the floor is found too.
REACH = 1.15
#: `mass_outside` rests on so many draws, for an error under 1 %, and takes a smaller tail than this for none.
MASS_DRAWS = 40_000
NO_MASS = 1e-280
#: Formulas give masses to this relative accuracy, and a radius is found from them to the next.
MASS_ACCURACY = 1e-8
ROOT_TOLERANCE = 1e-9
#: Such a radius is then surely within this share of the optimum.
OPTIMALITY = 1e-6
#: Strips whose cosines are under this count as independent.
ORTHOGONAL = 1e-9


def ball(
    distribution: Spherical, matrix: Floats, norm: float, risk: float, confidence: float, rng: np.random.Generator
) -> Ball:
    """The smallest ball about zero that holds matrix @ w with probability 1 − risk."""
    if not matrix.any():
        radius = 0.0
        certificate = Certificate("exact", 0.0, 1.0, 0.0)
    elif norm == 2:
        radius = euclidean_radius(distribution, np.linalg.svd(matrix, compute_uv=False), risk)
        certificate = Certificate("exact", risk, 1.0, radius * (1 - OPTIMALITY))
    else:
        strips = _strips_of(distribution, matrix, norm)
        radius, certificate = _between_bounds(strips, risk, max(confidence, CONFIDENCE), rng)
    return Ball(np.zeros(len(matrix)), radius, certificate)


def euclidean_radius(distribution: Spherical, axes: Floats, risk: float) -> float:
    """The radius that holds ‖axes * w‖ with probability 1 − risk. The longest axis comes first."""
    return _solved(partial(distribution.outside, axes), risk, float(axes[0] * distribution.level(risk / 2)))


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
    strips = _strips_of(distribution, matrix, norm)
    with np.errstate(over="ignore"):
        total = strips.total(radius)
    if total < NO_MASS:
        return 0.0
    return min(1.0, total * float(strips.beyond(radius, min(MASS_DRAWS, strips.most_draws), rng).shares(radius).mean()))


def _solved(mass: Callable[[float], float], risk: float, guess: float) -> float:
    """The radius, erring upward, at which a formula for the mass reaches the risk."""
    return least_enough(mass, risk - MASS_ACCURACY * min(risk, 1 - risk), guess, ROOT_TOLERANCE)


def _strips_of(distribution: Spherical, matrix: Floats, norm: float) -> CubeFaces:
    """The faces of a ball of the 1- or ∞-norm, but for any that are zero."""
    faces = matrix if norm == np.inf else sign_patterns(len(matrix)) @ matrix
    faces = faces[faces.any(axis=1)]
    return CubeFaces(distribution, np.ones(1), np.zeros((1, len(faces))), faces[None])


def _union_bound(strips: CubeFaces, radius: float) -> float:
    """Šidák's (1967) bound on the mass outside where that holds, and otherwise Bonferroni's."""
    outside = 2 * strips.distribution.tail(radius / strips.lengths)
    if not strips.distribution.sidak:
        return float(outside.sum())
    return float(-np.expm1(np.log1p(-outside.clip(max=1 - EPS)).sum()))


def _are_independent(strips: CubeFaces) -> bool:
    """Whether the strips are, in which case Šidák's bound is exact."""
    count, size = strips.faces[0].shape
    if count > size or not isinstance(strips.distribution, Normal):
        return False
    normals = strips.faces[0] / strips.lengths[0, :, None]
    return bool(np.abs(normals @ normals.T - np.eye(count)).max() < ORTHOGONAL)


def _between_bounds(
    strips: CubeFaces, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[float, Certificate]:
    floor = float(strips.lengths.max() * strips.distribution.level(risk / 2))
    ceiling = _solved(partial(_union_bound, strips), risk, floor)
    if _are_independent(strips):
        floor = ceiling * (1 - OPTIMALITY)
    if ceiling < floor * (1 + CLOSE_BOUNDS):
        return ceiling, Certificate("exact", risk, 1.0, min(floor, ceiling))

    score = float(special.ndtri(confidence))
    batch, radius = certified(strips, risk, score, Plan(MARGIN, REACH, (floor + ceiling) / 2, floor), rng)
    if batch.mass(-score, batch.start) > risk:
        floor = max(floor, least_enough(partial(batch.mass, -score), risk, radius, FINE) * (1 - FINE))
    if ceiling <= radius:
        return ceiling, Certificate("exact", risk, 1.0, min(floor, ceiling))
    count = batch.z[0].size
    return radius, Certificate("independent draws", risk, confidence, min(floor, radius), count, count)
