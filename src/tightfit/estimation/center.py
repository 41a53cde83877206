"""The centre that needs the smallest radius, from a batch of draws.

The quantile of the distance is convex in the centre. A smoothed count makes it differentiable, and
keeps the centre from fitting the accidents of the batch.
"""

from collections.abc import Callable

import numpy as np

from tightfit._kernels.balls import distances, smooth_radius
from tightfit._utils.arrays import Floats
from tightfit.estimation.certify.holdout import draws_wanted, neighbours
from tightfit.estimation.cloud import Center, Cloud, quantiles
from tightfit.solvers.enclosing import center_of_supports

#: The first batch should have about this many draws outside the ball.
OUTER_DRAWS = 300


def first_count(risk: float) -> int:
    """The size of the first batch."""
    return int(min(max(OUTER_DRAWS / (risk * (1 - risk)), 4000), 2e6))


def best_center(cloud: Cloud, risk: float) -> Center:
    """Start at the mean, where a coordinate that does not limit the ball then stays."""
    risk = max(risk, OUTER_DRAWS / 4 / len(cloud.chain))
    if cloud.question.subspace is not None:
        return Center(_confined_optimum(cloud, risk))
    center = smoothed_optimum(cloud.z, cloud.norm, cloud.mean, risk, 1.0)
    if cloud.norm < np.inf:
        return Center(smoothed_optimum(cloud.z, cloud.norm, center, risk, 2.0))
    drift = 0.98 * _overhang(cloud, center, risk)
    if not drift.any():
        return Center(center)
    # The optimum is at an edge of the density, which smoothing blurs.
    center = _snapped(cloud, center, risk)
    cloud.enlarge(draws_wanted(cloud.lengths(Center(center)), risk, 0.99))
    for sharpness in (3.0, 10.0):
        center = _snapped(cloud, smoothed_optimum(cloud.z, cloud.norm, center, risk, sharpness), risk)
    radius = cloud.radius(Center(center), risk)
    edge = np.minimum(center - cloud.lower, cloud.upper - center) < 1.01 * radius
    drift = np.where(
        edge,
        0.98 * np.sign((cloud.upper - center).clip(max=1e9) - (center - cloud.lower).clip(max=1e9)),
        drift,
    )
    drift[cloud.upper - cloud.lower < 2 * radius] = 0.0
    return Center(center - drift * radius, drift)


def _confined_optimum(cloud: Cloud, risk: float) -> Floats:
    """Far from the draws the radius is nearly piecewise linear, so the start comes from a linear programme."""
    (center, M), size = cloud.centers(cloud.mean), len(cloud.mean)
    if cloud.norm == np.inf:
        lower, upper = np.quantile(cloud.z, [risk / 2, 1 - risk / 2], axis=1)
        center = center_of_supports(np.r_[np.eye(size), -np.eye(size)], np.r_[upper, -lower], (center, M))
    for sharpness in (0.3, 1.0, 3.0) if M.size else ():
        center = smoothed_optimum(cloud.z, cloud.norm, center, risk, sharpness, M)
    return center


def smoothed_optimum(
    z: Floats, norm: float, start: Floats, risk: float, sharpness: float, M: Floats | None = None, gain: float = 1e-4
) -> Floats:
    """The best centre for the draws `z`: from `start`, along the columns of M if it is given.

    It stops when a step would shrink the radius by less than the share `gain`.
    """
    inner, radius, outer = quantiles(distances(z, start, norm), neighbours(risk))
    width = max(0.6 * (outer - inner), 1e-4 * radius) / sharpness
    if not width > 0:
        return start
    outside, shares = risk * z.shape[1], np.empty(len(start))

    def objective(center: Floats, guess: float) -> tuple[float, Floats]:
        gradient = np.empty(len(center))
        return smooth_radius(z, center, norm, outside, width, guess, gradient, shares), gradient

    first = objective(start, radius)
    # For an exponential tail the curvature is a coordinate's share over the tail's length.
    steps = width * sharpness / (shares + 0.1 / len(shares))
    inverse = np.diag(steps) if M is None else M @ np.linalg.solve(M.T / steps @ M, M.T)
    return _descend(objective, start, first, inverse, gain * radius / sharpness)


def _descend(
    objective: Callable[[Floats, float], tuple[float, Floats]],
    x: Floats,
    first: tuple[float, Floats],
    inverse: Floats,
    tolerance: float,
) -> Floats:
    """BFGS with backtracking. SciPy's costs more in set-up than this does in all."""
    value, gradient = first
    for _ in range(100):
        step = -inverse @ gradient
        for _ in range(12):
            gain = -float(gradient @ step)
            if gain < tolerance:
                return x
            trial, slope = objective(x + step, value - gain / 2)
            if trial < value - 0.05 * gain:
                break
            step *= 0.35
        else:
            return x
        change = slope - gradient
        curvature = float(change @ step)
        if curvature > 0.05 * gain:
            bent = inverse @ change / curvature
            inverse = inverse + np.outer(step, step * (1 + change @ bent) / curvature - bent) - np.outer(bent, step)
        else:
            inverse = 2 * inverse
        x, value, gradient = x + step, trial, slope
    return x


def _overhang(cloud: Cloud, center: Floats, risk: float) -> Floats:
    """+1 for a coordinate where the cube cuts off many draws above, and below they end abruptly; −1 for the reverse."""
    radius = cloud.radius(Center(center), risk)
    side = 1.0 * (cloud.z.max(axis=1) - center > radius) - (center - cloud.z.min(axis=1) > radius)
    for j in np.flatnonzero(side):
        along = side[j] * (cloud.z[j] - center[j])
        side[j] *= (along > radius).sum() >= 12 and (along < along.min() + 0.05 * radius).sum() >= 12
    return side


def _snapped(cloud: Cloud, center: Floats, risk: float) -> Floats:
    """Shift the cube off the empty space beyond a guaranteed limit, which loses no mass."""
    for _ in range(12):
        radius = cloud.radius(Center(center), risk)
        ends = np.sort([cloud.lower + radius, cloud.upper - radius], axis=0)
        shifted = np.where(cloud.upper - cloud.lower < 2 * radius, cloud.mean, center).clip(*ends)
        if np.abs(shifted - center).max() < 1e-4 * radius:
            break
        center = shifted
    return center
