"""Centres for the smallest ball around a set, confined to origin + directions @ t. The caller measures the radius."""

import numpy as np
from scipy.linalg import orth

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.solvers.conic import SOLVER_ERROR, Cone, minimise
from tightfit.solvers.programmes import Slabs

#: An affine subspace: an origin, and orthonormal columns.
Flat = tuple[Floats, Floats]

_NEARLY_ZERO = 1e-300  # keeps a division or a logarithm finite
_MOST_ROUNDS = 40  # of adding the farthest points
_NEAR_ENOUGH = 1e-6  # the relative gap between the radius and its floor
_ROUNDING_MARGIN = 1e-9  # far above the rounding of a small, dense SVD
_LOG_GAP_RANGE = 20  # a multiplier e⁻²⁰ above its pole is as good as one at it


def flat(origin: Floats, directions: Floats, near: Floats) -> Flat:
    """The subspace origin + directions @ t with orthonormal columns, from its point nearest to `near`.

    >>> import numpy as np
    >>> from tightfit.solvers.enclosing import flat
    >>> flat(np.array([0.0, 1.0]), np.array([[2.0], [0.0]]), np.array([5.0, 5.0]))[0].tolist()
    [5.0, 1.0]
    """
    sizes = np.abs(directions).max(axis=0, initial=_NEARLY_ZERO)
    columns = orth(directions / sizes) if directions.size else directions
    return origin + columns @ (columns.T @ (near - origin)), columns


def center_of_supports(normals: Floats, supports: Floats, within: Flat) -> Floats:
    """The c that minimises the largest of supports − normals @ c. This is the centre in a polyhedral norm."""
    origin, directions = within
    size = directions.shape[1]
    rows = np.c_[normals @ directions, np.ones(len(supports))]  # on t, and then the radius
    slabs = Slabs.of(rows, supports - normals @ origin, np.full(len(supports), np.inf))
    best = slabs.maximise(-np.eye(1, size + 1, size))
    return origin + directions @ best.vertices[0, :size] if best.solved[0] else origin


def center_of_points(points: Floats, within: Flat) -> tuple[Floats, float]:
    """The centre of the smallest Euclidean ball around the points, and a floor under its radius.

    The programme holds only the points that were once among the farthest (Kumar, Mitchell and Yıldırım, 2003).
    """
    origin, directions = within
    size = directions.shape[1]
    radius_and_shift = np.block([[np.ones((1, 1)), np.zeros((1, size))], [np.zeros((len(origin), 1)), directions]])
    center = origin
    floor = 0.0
    chosen = np.empty(0, int)
    for _ in range(_MOST_ROUNDS):
        distances = row_lengths(points - center)
        if distances.max() <= floor * (1 + _NEAR_ENOUGH):
            break
        chosen = np.union1d(chosen, np.argsort(-distances)[: 2 * (size + 2)])
        cones: list[Cone] = [("norm", radius_and_shift, np.append(0.0, origin - point)) for point in points[chosen]]
        found = minimise(np.eye(size + 1)[0], cones)
        if found is None:
            break
        best, _ = found
        center = origin + directions @ best[1:]
        floor = float(best[0]) * (1 - SOLVER_ERROR)
    return center, floor


def center_of_ellipsoid(root: Floats, within: Flat) -> tuple[Floats, float]:
    """The centre and the radius of the smallest Euclidean ball around root @ (the unit ball).

    By the S-lemma, each λ above the largest squared axis bounds the squared radius about c by
    λ + Σ λ cⱼ² / (λ − axisⱼ²). The search is over the logarithm of that gap.
    """
    from scipy import optimize

    origin, directions = within
    rotation, axes, _ = np.linalg.svd(root)
    squares = np.append(axes, np.zeros(len(root) - len(axes))) ** 2

    def ball(log_gap: float) -> tuple[Floats, float]:
        gap = np.exp(log_gap)
        multiplier = squares[0] + gap
        weights = np.sqrt(multiplier / (squares[0] - squares + gap))[:, None] * rotation.T
        center = origin - directions @ np.linalg.lstsq(weights @ directions, weights @ origin, rcond=None)[0]
        radius = float(np.sqrt(multiplier + ((weights @ center) ** 2).sum()))
        return center, radius * (1 + _ROUNDING_MARGIN)

    log_size = np.log(squares[0] + origin @ origin + _NEARLY_ZERO)
    best = optimize.minimize_scalar(lambda log_gap: ball(log_gap)[1], bounds=(log_size - _LOG_GAP_RANGE, log_size + 1))
    return ball(best.x)
