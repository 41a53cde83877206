"""Elliptical laws. By symmetry the best centre is the law's own (Anderson, 1955), so only the radius is sought."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from tightfit._utils.arrays import Floats, row_lengths, safe_lengths
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball, Scaling, rounding_of
from tightfit.estimation.worst_case import MOST_SIGNS, sign_patterns
from tightfit.sampling.spherical import Elliptical, Normal, Spherical
from tightfit.solvers.frames import triangle_of

#: Draws are cheap here, so they are held to this confidence at least.
_CONFIDENCE = 1 - 1e-6
#: The most that the allowance for chance should cost, as a share of the radius.
_MARGIN = 0.003
_MOST_DRAWS, _MOST_NUMBERS = 2**21, 2**26


def applies(question: Question) -> bool:
    """Whether this module can answer."""
    return question.subspace is None and (question.norm > 1 or len(question.target) <= MOST_SIGNS)


def framed(elliptical: Elliptical, question: Question) -> tuple[Scaling, Floats]:
    """Units, and the matrix with z = matrix @ w, for a spherical w of no more coordinates than z."""
    target, matrix = question.target, question.target @ elliptical.root
    spread = safe_lengths(matrix) * elliptical.law.variance**0.5
    units = Scaling(question, target @ elliptical.center, spread, rounding_of(target, elliptical.center))
    return units, triangle_of(matrix.T / units.step).T


def ball(law: Spherical, matrix: Floats, norm: float, risk: float, confidence: float, rng: np.random.Generator) -> Ball:
    """The smallest ball about zero that holds matrix @ w."""
    size = len(matrix)
    if not matrix.any():
        radius, certificate = 0.0, Certificate("exact", 0.0, 1.0, 0.0)
    elif norm == 2:
        axes = np.linalg.svd(matrix, compute_uv=False)
        least, most = axes[0] * law.level(risk / 2), np.linalg.norm(axes) * law.level(risk / 2 / len(axes))
        radius = _solved(lambda r: law.outside(axes, r), risk, float(least), float(most))
        certificate = Certificate("exact", risk, 1.0, radius * (1 - 1e-6))
    else:
        radius, certificate = _between_faces(law, _faces(matrix, norm), risk, max(confidence, _CONFIDENCE), rng)
    return Ball(np.zeros(size), radius, certificate, np.zeros((2, size), bool))


def _faces(matrix: Floats, norm: float) -> Floats:
    """Rows, none of them zero, with ‖matrix @ w‖ = max |rows @ w| in the 1- or the ∞-norm."""
    faces = matrix if norm == np.inf else sign_patterns(len(matrix)) @ matrix
    return faces[faces.any(axis=1)]


def _solved(mass: Callable[..., float], risk: float, least: float, most: float) -> float:
    """The radius, erring upward, at which a falling mass reaches the risk."""
    least, most = least * (1 - 1e-6), most * (1 + 1e-6)
    return optimize.brentq(lambda r: mass(r) / risk - (1 - 1e-8), least, most, rtol=1e-10, xtol=1e-300) * (1 + 1e-9)


def _between_faces(
    law: Spherical, faces: Floats, risk: float, confidence: float, rng: np.random.Generator
) -> tuple[float, Certificate]:
    """The radius for max |faces @ w|, which lies between that of the widest face and Šidák's or Bonferroni's."""
    lengths = row_lengths(faces)

    def at_most(radius: float) -> float:
        tails = 2 * law.tail(radius / lengths)
        return float(-np.expm1(np.log1p(-tails.clip(max=1 - 1e-16)).sum()) if law.sidak else tails.sum())

    floor = float(lengths.max() * law.level(risk / 2))
    radius = _solved(at_most, risk, floor, float(lengths.max() * law.level(risk / 2 / len(faces))))
    cosines = faces @ faces.T / lengths / lengths[:, None]
    if isinstance(law, Normal) and np.abs(cosines - np.eye(len(faces))).max() < 1e-9:
        floor = radius * (1 - 1e-6)
    if radius < floor * (1 + _MARGIN / 3):
        return radius, Certificate("exact", risk, 1.0, floor)

    score, start, count = float(special.ndtri(confidence)), radius, 1500
    for _ in range(3):  # the mass outside over the sum of the faces' masses changes slowly with the radius
        overlap = _crossings(law, faces, start, 500, rng)[1].mean() / (2 * law.tail(start / lengths).sum())
        start = _solved(lambda r, o=overlap: o * 2 * law.tail(r / lengths).sum(), risk, 1e-9 * floor, radius * 1.01)
        start = max(start, floor)
    step = 2 * law.tail(np.outer([0.999, 1.0], start / lengths)).sum(axis=1)
    sensitivity = 1e-3 / math.log(step[0] / step[1]) if step[1] else 0.0
    start = max(start * (1 - 0.15 * min(sensitivity, 2.0)), floor)
    while True:
        reach, weights = _crossings(law, faces, start, count, rng)
        order = np.argsort(-reach)
        reach, mass = reach[order], np.cumsum(weights[order]) / count
        error = score * np.sqrt((np.cumsum(weights[order] ** 2) / count - mass**2).clip(0) / count)
        error += score**2 / 3 * weights.max() / count
        upper, lower = (int(np.searchsorted(np.maximum.accumulate(mass + s * error), risk)) for s in (1, -1))
        if lower == count and start > floor:
            start = max(start * (1 - 0.2 * min(sensitivity, 2.0) - 1e-4), floor)
            continue
        safe, short = (float(reach[k]) if k < count else start for k in (upper, lower))
        wanted = int(count * 1.2 * ((min(safe, radius) / short - 1) / (1.6 * _MARGIN)) ** 2)
        if wanted <= 1.2 * count or count >= (most := min(_MOST_DRAWS, _MOST_NUMBERS // len(faces))):
            break
        count = min(wanted, most)
    if radius <= safe:
        return radius, Certificate("exact", risk, 1.0, min(short, radius))
    return safe, Certificate("independent draws", risk, confidence, short, count, count)


def _crossings(
    law: Spherical, faces: Floats, radius: float, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws beyond a face that is chosen by its mass: how far out each is, and its weight.

    A draw beyond several faces counts as a share, so the weights are bounded however small the mass
    (Owen, Maximov and Chertkov, 2019).
    """
    lengths = row_lengths(faces)
    tails, reach, shared = law.tail(radius / lengths), [], []
    block = max(1, 2**16 // len(faces))
    for done in range(0, count, block):
        chosen = rng.choice(len(faces), min(block, count - done), p=tails / tails.sum())
        first = law.level(tails[chosen] * rng.uniform(1e-16, 1, len(chosen)))
        values = np.abs(faces @ law.given(first, faces[chosen] / lengths[chosen, None], rng).T)
        reach.append(values.max(axis=0))
        shared.append(np.maximum((values > radius).sum(axis=0), 1))
    return np.concatenate(reach), 2 * tails.sum() / np.concatenate(shared)


def mass_outside(law: Spherical, matrix: Floats, norm: float, radius: float, rng: np.random.Generator) -> float:
    """The mass outside a ball about zero."""
    if not matrix.any() or radius in (0, np.inf):
        return float(matrix.any() and not radius)
    if norm == 2:
        return law.outside(np.linalg.svd(matrix, compute_uv=False), radius)
    faces = _faces(matrix, norm)
    if law.tail(radius / row_lengths(faces)).max() < 1e-280:
        return 0.0
    return min(1.0, float(_crossings(law, faces, radius, 40_000, rng)[1].mean()))


def band(elliptical: Elliptical, target: Floats, risk: float) -> tuple[Floats, Floats]:
    """Central limits for each row of the target on its own."""
    reach = safe_lengths(target @ elliptical.root) * elliptical.law.level(risk / 2) * (1 + 1e-9)
    reach += rounding_of(target, elliptical.center)
    return target @ elliptical.center - reach, target @ elliptical.center + reach
