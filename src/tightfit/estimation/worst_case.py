"""The smallest ball around the whole set. Centres are only proposed; each radius is measured from proved limits."""

from collections.abc import Callable
from itertools import product

import numpy as np

from tightfit._utils.arrays import EPS, Floats, row_lengths, up
from tightfit.errors import ConvergenceError
from tightfit.estimation.estimate import Certificate, Estimate
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Scaling, rounding_of
from tightfit.posteriors.base import Posterior
from tightfit.sets.polytope import Polytope
from tightfit.sets.vertices import TooManyVertices
from tightfit.solvers import enclosing

MOST_SIGNS = 10  # coordinates up to which the 1-norm takes one programme for each pattern of signs
MOST_CORNERED = 7  # dimensions up to which the 2-norm lists the vertices
#: A centre, a radius and a floor under the best radius, in some `Scaling`.
Found = tuple[Floats, float, float]


def sign_patterns(size: int) -> Floats:
    """The faces of the 1-norm's ball, one of each opposite pair."""
    return np.array([(1.0, *signs) for signs in product((1.0, -1.0), repeat=size - 1)])


def worst_case(
    posterior: Posterior | None, question: Question, lower: Floats, upper: Floats, scale: Floats | None, middle: Floats
) -> Estimate:
    """The guaranteed estimate, from the guaranteed limits; without a posterior, the ball around those limits.

    `middle` stands in where a limit is missing.
    """
    closed = np.isfinite(lower) & np.isfinite(upper)
    center = np.where(closed, np.where(closed, lower, 0.0) / 2 + np.where(closed, upper, 0.0) / 2, middle)
    half = up(np.maximum(upper - center, center - lower))
    if scale is None:
        scale = np.where(closed & (upper > lower), half, 1.0)
    radius, floor, note = float(up(half / scale).max()), float(((upper - lower) / 2 / scale).max()), ""
    if question.norm < np.inf or question.subspace is not None:
        units = Scaling(question.scaled(scale), center, np.where(closed, half, 0.0), np.zeros(len(half)))
        if closed.all():
            z, reach, least = _shaped(posterior, units, half / units.step)
            center = units.outward(z)
            slip = np.linalg.norm(4 * EPS * (np.abs(center) + np.abs(units.anchor)) / scale, question.norm)
            radius, floor = float(reach * units.unit * (1 + 1e-12) + slip), max(floor, least * units.unit)
            note = "The exact radius costs too much, so this is an outer one." if radius > 1.001 * floor else ""
        else:
            center = units.outward(units.centers(np.zeros(len(half)))[0])
    if posterior is not None and (inner := posterior.inner_limits(question.target)) is not None:
        floor = float(((inner[1] - inner[0]) / 2 / scale).max())
    certificate = Certificate("exact", 0.0, 1.0, min(max(floor, 0.0), radius), note=note)
    return Estimate(center, radius, lower, upper, question.names, 0.0, scale, question.norm, "worst case", certificate)


def _shaped(posterior: Posterior | None, units: Scaling, half: Floats) -> Found:
    """The best of the ways that apply. The box ±half always does."""
    size, norm, target = len(half), units.norm, units.question.target / units.step[:, None]
    within = units.centers(np.zeros(size))
    if norm == np.inf:
        return _from_supports(np.eye(size), -half, half, within)
    found = [(within[0], float(np.linalg.norm(np.abs(within[0]) + half, norm)), 0.0)]
    if posterior is None:
        return found[0]

    def limits(directions: Floats) -> tuple[Floats, Floats]:
        """Proved limits of directions @ z."""
        lower, upper = posterior.limits(directions @ target)
        anchor = units.anchor / units.step
        doubt = 4 * rounding_of(directions, np.abs(anchor) + half)
        return lower - directions @ anchor - doubt, upper - directions @ anchor + doubt

    if norm == 1 and size <= MOST_SIGNS and posterior.cheap_limits:
        return _from_supports(sign_patterns(size), *limits(sign_patterns(size)), within)
    if posterior.ellipsoid is not None:
        ellipsoid, widen = posterior.ellipsoid, size**0.5 if norm == 1 else 1.0
        middle = units.inward(units.question.target @ ellipsoid.center)
        shifted, radius = enclosing.center_of_ellipsoid(target @ ellipsoid.root, (within[0] - middle, within[1]))
        doubt = np.linalg.norm(rounding_of(target, np.abs(ellipsoid.center) + np.abs(ellipsoid.root).sum(axis=1)))
        whole = posterior.elliptical is not None
        found.append((middle + shifted, widen * (radius + float(doubt)), radius * (1 - 1e-6) * whole))
    polytope = posterior.polytope
    if polytope is not None and polytope.region is not None and polytope.body.basis.size:
        found.append(
            _from_polytope(polytope, units, limits, posterior.rounding_bound(units.question.target), half, within)
        )
    center, radius, _ = min(found, key=lambda ball: ball[1])
    return center, radius, max(ball[2] for ball in found)


def _from_supports(directions: Floats, lower: Floats, upper: Floats, within: enclosing.Flat) -> Found:
    directions, supports = np.concatenate([directions, -directions]), np.concatenate([upper, -lower])
    center = enclosing.center_of_supports(directions, supports, within)
    radius = float((supports - directions @ center).max())
    return center, radius, radius * (1 - 1e-6)


def _from_polytope(
    polytope: Polytope,
    units: Scaling,
    limits: Callable[[Floats], tuple[Floats, Floats]],
    rounding_bound: Floats,
    half: Floats,
    within: enclosing.Flat,
) -> Found:
    body, target, norm = polytope.body, units.question.target, units.norm
    origin, matrix = units.inward(target @ body.origin), target @ body.basis / units.step[:, None]
    if norm == 2 and matrix.shape[1] <= MOST_CORNERED:
        try:
            points = origin + (polytope.skeleton.inside + polytope.skeleton.vertices) @ matrix.T
        except (TooManyVertices, ConvergenceError):
            pass
        else:
            center, floor = enclosing.center_of_points(points, within)
            # How far the vertices' box falls short of the proved one shows their rounding error.
            short = np.maximum(half - points.max(axis=0), half + points.min(axis=0)).clip(0)
            doubt = 4 * short + (rounding_bound + rounding_of(target, body.origin)) / units.step + 2e-7 * half
            return center, float(row_lengths(points - center).max() + np.linalg.norm(doubt)), floor
    # Vertices that are far from the centre give a floor, and a box along their axes an outer radius.
    points, center = origin + body.corners @ matrix.T, within[0]
    for _ in range(4):
        far = points[np.argsort(-np.linalg.norm(points - center, norm, axis=1))[: 2 * len(center) + 8]] - center
        goals = (far if norm == 2 else np.where(far < 0, -1.0, 1.0)) @ matrix
        best = body.slabs.maximise(np.concatenate([goals, -goals[:8]]))
        points = np.concatenate([points, origin + best.vertices[best.solved] @ matrix.T])
    if norm == 1:
        return center, np.inf, max(float(np.abs(points - point).sum(axis=1).max()) for point in points[-64:]) / 2
    center, floor = enclosing.center_of_points(points, within)
    axes = np.linalg.eigh((points - center).T @ (points - center))[1].T
    lower, upper = limits(axes)
    middle = units.centers((lower + upper) / 2 @ axes)[0]
    return middle, float(np.linalg.norm(np.maximum(upper - axes @ middle, axes @ middle - lower))), floor
