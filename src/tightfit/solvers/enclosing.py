"""Centres for the smallest ball around a set, confined to origin + M @ t. The caller measures the radius."""

import numpy as np

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.solvers.conic import minimise
from tightfit.solvers.programmes import Slabs

#: An origin, and orthonormal columns.
Flat = tuple[Floats, Floats]


def flat(origin: Floats, M: Floats, near: Floats) -> Flat:
    """The same flat with orthonormal columns, from its point nearest to `near`."""
    from scipy.linalg import orth

    sizes = np.abs(M).max(axis=0, initial=1e-300)
    columns = orth(M / sizes) if M.size else M
    return origin + columns @ (columns.T @ (near - origin)), columns


def center_of_supports(directions: Floats, supports: Floats, within: Flat) -> Floats:
    """The c that minimises the largest of supports − directions @ c."""
    origin, M = within
    rows, limits = np.c_[directions @ M, np.ones(len(supports))], supports - directions @ origin
    best = Slabs.of(rows, limits, np.full(len(limits), np.inf)).maximise(-np.eye(1, rows.shape[1], M.shape[1]))
    return origin + M @ best.vertices[0, :-1] if best.solved[0] else origin


def center_of_points(points: Floats, within: Flat) -> tuple[Floats, float]:
    """The centre of the smallest Euclidean ball around the points, and a floor under its radius."""
    origin, M = within
    center, chosen, floor, k = origin, np.empty(0, int), 0.0, M.shape[1]
    for _ in range(40):
        lengths = row_lengths(points - center)
        if lengths.max() <= floor * (1 + 1e-6):
            break
        chosen = np.union1d(chosen, np.argsort(-lengths)[: 2 * k + 4])
        lift = np.block([[np.ones((1, 1)), np.zeros((1, k))], [np.zeros((len(M), 1)), M]])
        found = minimise(np.eye(k + 1)[0], [("norm", lift, np.append(0.0, origin - p)) for p in points[chosen]])
        if found is None:
            break
        center, floor = origin + M @ found[0][1:], float(found[0][0]) * (1 - 1e-7)
    return center, floor


def center_of_ellipsoid(root: Floats, within: Flat) -> tuple[Floats, float]:
    """The centre and the radius of the smallest Euclidean ball around root @ (the unit ball).

    For each λ above the largest squared axis, λ + Σ λ cⱼ² / (λ − axisⱼ²) bounds the squared radius about c.
    """
    from scipy import optimize

    origin, M = within
    turn, axes, _ = np.linalg.svd(root)
    squares = np.append(axes, np.zeros(len(root) - len(axes))) ** 2

    def solved(log_gap: float) -> tuple[Floats, float]:
        gap = np.exp(log_gap)
        weights = np.sqrt((squares[0] + gap) / (squares[0] - squares + gap))[:, None] * turn.T
        center = origin - M @ np.linalg.lstsq(weights @ M, weights @ origin, rcond=None)[0]
        return center, float(np.sqrt(squares[0] + gap + ((weights @ center) ** 2).sum())) * (1 + 1e-9)

    size = np.log(squares[0] + origin @ origin + 1e-300)
    best = optimize.minimize_scalar(lambda log_gap: solved(log_gap)[1], bounds=(size - 20, size + 1))
    return solved(best.x)
