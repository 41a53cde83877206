"""Balls around a set, in the 1- or 2-norm or with a confined centre. Solvers only propose the centres."""

from itertools import product
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.errors import ConvergenceError
from tightfit.estimation.scaling import Scaling, rounding_of
from tightfit.posteriors.posterior import Posterior
from tightfit.sets.polytope import Polytope
from tightfit.sets.vertices import TooManyVertices
from tightfit.solvers import enclosing

#: Up to this many coordinates, the 1-norm takes one programme for each pattern of signs.
MOST_SIGNS = 10
#: Up to this many dimensions, the 2-norm lists the vertices. Beyond that it is NP-hard, and an outer radius is given.
MOST_LISTED = 7
#: A solver's centre is optimal to within this share of the radius.
SOLVER_TOLERANCE = 1e-6
#: Vertices are found on a polytope that was perturbed by up to this share of its size.
VERTEX_TOLERANCE = 2e-7
#: The far vertices are sought in so many rounds. Each looks beyond twice as many as there are coordinates, plus a few,
#: and opposite to those few.
FAR_ROUNDS = 4
FEW_VERTICES = 8
#: In the 1-norm, the floor is half the greatest distance from one of so many vertices to any other.
DIAMETER_VERTICES = 64


class OuterBall(NamedTuple):
    """A ball that holds the set, in some `Scaling`, and a floor under the radius of any that does."""

    center: Floats
    radius: float
    floor: float


def sign_patterns(size: int) -> Floats:
    """The faces of the 1-norm's ball, one of each opposite pair."""
    return np.array([(1.0, *signs) for signs in product((1.0, -1.0), repeat=size - 1)])


def smallest_ball(posterior: Posterior | None, scaling: Scaling, half: Floats) -> OuterBall:
    """The best of the ways that apply. The box ±half, which holds the set, always does."""
    size = len(half)
    within = scaling.centers(np.zeros(size))
    if scaling.norm == np.inf:
        return _from_supports(np.eye(size), -half, half, within)
    around_box = OuterBall(within[0], float(np.linalg.norm(np.abs(within[0]) + half, scaling.norm)), 0.0)
    if posterior is None:
        return around_box

    shape = _Shape(posterior, scaling, half, within)
    if scaling.norm == 1 and size <= MOST_SIGNS and posterior.set.cheap_limits:
        signs = sign_patterns(size)
        return _from_supports(signs, *shape.limits(signs), within)
    balls = [around_box]
    if posterior.set.as_ellipsoid is not None:
        balls.append(shape.around_ellipsoid(posterior.set.as_ellipsoid.center, posterior.set.as_ellipsoid.root))
    polytope = posterior.set.as_polytope
    if polytope is not None and polytope.region is not None and polytope.body.basis.size:
        balls.append(shape.around_polytope(polytope))
    best = min(balls, key=lambda ball: ball.radius)
    return OuterBall(best.center, best.radius, max(ball.floor for ball in balls))


def _from_supports(directions: Floats, lower: Floats, upper: Floats, within: enclosing.Flat) -> OuterBall:
    """For a norm that is the largest of |directions @ z|, given the limits of each of those on the set."""
    directions = np.concatenate([directions, -directions])
    supports = np.concatenate([upper, -lower])
    center = enclosing.center_of_supports(directions, supports, within)
    radius = float((supports - directions @ center).max())
    return OuterBall(center, radius, radius * (1 - SOLVER_TOLERANCE))


class _Shape:
    """A posterior's set in some scaling, where it lies in the box ±half. Centres must lie `within` a flat."""

    def __init__(self, posterior: Posterior, scaling: Scaling, half: Floats, within: enclosing.Flat) -> None:
        self.posterior = posterior
        self.scaling = scaling
        self.half = half
        self.within = within
        self.target = scaling.question.target
        self.scaled_target = self.target / scaling.step[:, None]

    def limits(self, directions: Floats) -> tuple[Floats, Floats]:
        """Proved limits of directions @ z."""
        lower, upper = self.posterior.set.limits(directions @ self.scaled_target)
        anchor = self.scaling.anchor / self.scaling.step
        rounding = 4 * rounding_of(directions, np.abs(anchor) + self.half)
        return lower - directions @ anchor - rounding, upper - directions @ anchor + rounding

    def around_ellipsoid(self, center: Floats, root: Floats) -> OuterBall:
        """From an ellipsoid that holds the set. It gives a floor only if it is the whole set."""
        origin, M = self.within
        middle = self.scaling.inward(self.target @ center)
        offset, radius = enclosing.center_of_ellipsoid(self.scaled_target @ root, (origin - middle, M))
        rounding = np.linalg.norm(rounding_of(self.scaled_target, np.abs(center) + np.abs(root).sum(axis=1)))
        norm_ratio = len(self.half) ** 0.5 if self.scaling.norm == 1 else 1.0
        is_whole = self.posterior.has_distribution and self.posterior.density.elliptical is not None
        floor = radius * (1 - SOLVER_TOLERANCE) if is_whole else 0.0
        return OuterBall(middle + offset, norm_ratio * (radius + float(rounding)), floor)

    def around_polytope(self, polytope: Polytope) -> OuterBall:
        """From all the vertices if they can be listed, and otherwise from the far ones."""
        body = polytope.body
        origin = self.scaling.inward(self.target @ body.origin)
        matrix = self.target @ body.basis / self.scaling.step[:, None]
        if self.scaling.norm == 2 and matrix.shape[1] <= MOST_LISTED:
            try:
                vertices = polytope.skeleton.inside + polytope.skeleton.vertices
            except (TooManyVertices, ConvergenceError):
                pass
            else:
                return self._around_vertices(origin + vertices @ matrix.T, body.origin)
        points = self._far_vertices(polytope, origin, matrix)
        if self.scaling.norm == 2:
            return self._along_axes(points)
        diameter = max(float(np.abs(points - point).sum(axis=1).max()) for point in points[-DIAMETER_VERTICES:])
        return OuterBall(self.within[0], np.inf, diameter / 2)

    def _around_vertices(self, points: Floats, origin: Floats) -> OuterBall:
        center, floor = enclosing.center_of_points(points, self.within)
        # How far the vertices' box falls short of the proved one shows their rounding error.
        shortfall = np.maximum(self.half - points.max(axis=0), self.half + points.min(axis=0)).clip(0)
        own_rounding = self.posterior.set.rounding_bound(self.target) + rounding_of(self.target, origin)
        rounding = 4 * shortfall + own_rounding / self.scaling.step + VERTEX_TOLERANCE * self.half
        return OuterBall(center, float(row_lengths(points - center).max() + np.linalg.norm(rounding)), floor)

    def _far_vertices(self, polytope: Polytope, origin: Floats, matrix: Floats) -> Floats:
        """Vertices that are far from the centre. Each round goes as far as it can in the directions of the last."""
        center = self.within[0]
        norm = self.scaling.norm
        points = origin + polytope.body.corners @ matrix.T
        for _ in range(FAR_ROUNDS):
            order = np.argsort(-np.linalg.norm(points - center, norm, axis=1))
            far = points[order[: 2 * len(center) + FEW_VERTICES]] - center
            gradients = far if norm == 2 else np.where(far < 0, -1.0, 1.0)
            goals = gradients @ matrix
            best = polytope.body.slabs.maximise(np.concatenate([goals, -goals[:FEW_VERTICES]]))
            points = np.concatenate([points, origin + best.vertices[best.solved] @ matrix.T])
        return points

    def _along_axes(self, points: Floats) -> OuterBall:
        """Points of the set give a floor, and the proved box along their principal axes an outer radius."""
        center, floor = enclosing.center_of_points(points, self.within)
        axes = np.linalg.eigh((points - center).T @ (points - center))[1].T
        lower, upper = self.limits(axes)
        middle = self.scaling.centers((lower + upper) / 2 @ axes)[0]
        corner = np.maximum(upper - axes @ middle, axes @ middle - lower)
        return OuterBall(middle, float(np.linalg.norm(corner)), floor)
