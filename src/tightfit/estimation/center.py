"""The centre that needs the smallest radius, from a batch of draws.

The quantile of the distance is convex in the centre. A smoothed count makes it differentiable, and keeps the centre
from fitting the accidents of the batch. Nothing here bears on the coverage: a poor centre only costs size.
"""

from collections.abc import Callable

import numpy as np

from tightfit._kernels.balls import distances, smooth_radius
from tightfit._utils.arrays import Floats
from tightfit.estimation.certify.budget import draws_wanted, neighbours
from tightfit.estimation.cloud import FEWEST_DRAWS, Center, Cloud, quantiles
from tightfit.solvers.enclosing import Flat, center_of_supports

#: The first batch should have about this many draws outside the ball, and is used down to a quarter of that.
OUTER_DRAWS = 300
#: A small risk would need a large batch for that. Past the first number of draws, the second will do outside: the
#: radius is then less sensitive to the centre, and grows by under 0.05 %.
LARGE_BATCH = 30_000
FEWER_OUTER_DRAWS = 125
MOST_FIRST_DRAWS = 2e6

#: At a sharpness of 1, the count is smoothed over this share of the gap between the radii at half and twice the odds,
#: but over no less than the next share of the radius.
SMOOTHING = 0.6
LEAST_SMOOTHING = 1e-4
#: The sharpnesses that follow the first: for a round ball, at an edge of the density, and for a confined centre.
ROUND_SHARPNESS = 2.0
EDGE_SHARPNESSES = (3.0, 10.0)
CONFINED_SHARPNESSES = (0.3, 1.0, 3.0)
#: A coordinate that limits the ball nowhere is still given this share of the mean curvature, to keep its steps finite.
LEAST_CURVATURE = 0.1

#: The density has an edge if so many draws lie within this share of the radius from the last one.
EDGE_DRAWS = 12
EDGE_DEPTH = 0.05
#: Smoothing may leave a face just inside an edge: by under this share of what the opposite face cuts off.
GRAZING_SHARE = 0.1
#: It belongs on that edge if the draws there are this many times as dense as at the opposite face.
EDGE_CONTRAST = 2
#: A face at an edge all but stands still as the radius grows. With a drift of 1, larger cubes would gain nothing there.
EDGE_DRIFT = 0.98
#: A face within 1 % of the radius from a guaranteed limit counts as lying on it.
AT_LIMIT = 1.01
#: A centre at an edge is placed on as many draws as a certificate at this confidence would take.
EDGE_CONFIDENCE = 0.99
#: Stands for the distance to a limit that is infinite.
FAR = 1e9
#: Shifting the cube changes its radius, so that is repeated until the shift is under this share of the radius.
MOST_SHIFTS = 12
SETTLED = 1e-4

#: The value and the gradient at a point, given a guess of the value.
Objective = Callable[[Floats, float], tuple[float, Floats]]

MOST_STEPS = 100
#: A step must deliver this share of the gain that the gradient promises: Armijo's rule.
SUFFICIENT_GAIN = 0.05
#: One that does not is shrunk by this factor, at most so many times.
SHRINK = 0.35
MOST_SHRINKS = 12
#: A step that shows less curvature than this share of its gain would make the update unstable.
SUFFICIENT_CURVATURE = 0.05


def first_count(risk: float) -> int:
    """The size of the first batch."""
    share = risk * (1 - risk)
    wanted = min(OUTER_DRAWS / share, max(LARGE_BATCH, FEWER_OUTER_DRAWS / share))
    return int(min(max(wanted, FEWEST_DRAWS), MOST_FIRST_DRAWS))


def best_center(cloud: Cloud, risk: float) -> Center:
    """The best centre for the first batch. It starts at the mean, where a coordinate that limits nothing stays."""
    risk = max(risk, OUTER_DRAWS / 4 / len(cloud.chain))
    if cloud.question.subspace is not None:
        return Center(_confined_optimum(cloud, risk))
    center = smoothed_optimum(cloud.z, cloud.norm, cloud.mean, risk, 1.0)
    if cloud.norm < np.inf:
        return Center(smoothed_optimum(cloud.z, cloud.norm, center, risk, ROUND_SHARPNESS))
    sides = _overhang(cloud, center, risk)
    return _at_edge(cloud, center, sides, risk) if sides.any() else Center(center)


def center_of_box(lower: Floats, upper: Floats, within: Flat) -> Floats:
    """The centre, on a flat, of the smallest cube around a box."""
    axes = np.eye(len(lower))
    return center_of_supports(np.concatenate([axes, -axes]), np.concatenate([upper, -lower]), within)


def smoothed_optimum(
    z: Floats, norm: float, start: Floats, risk: float, sharpness: float, M: Floats | None = None, gain: float = 1e-4
) -> Floats:
    """The centre that needs the smallest radius for some draws, with their count smoothed.

    Args:
        z: the draws in single precision, one coordinate a row.
        norm: 1, 2 or inf.
        start: where the search starts.
        risk: the share of the draws to leave outside.
        sharpness: the higher, the less the count is smoothed.
        M: if given, the centre moves only along its columns.
        gain: the search stops when a step would shrink the radius by less than this share.
    """
    inner, radius, outer = quantiles(distances(z, start, norm), neighbours(risk))
    width = max(SMOOTHING * (outer - inner), LEAST_SMOOTHING * radius) / sharpness
    if not width > 0:
        return start
    outside = risk * z.shape[1]
    shares = np.empty(len(start))

    def objective(center: Floats, guess: float) -> tuple[float, Floats]:
        gradient = np.empty(len(center))
        return smooth_radius(z, center, norm, outside, width, guess, gradient, shares), gradient

    first = objective(start, radius)
    # For an exponential tail the curvature is a coordinate's share over the tail's length.
    steps = width * sharpness / (shares + LEAST_CURVATURE / len(shares))
    inverse = np.diag(steps) if M is None else M @ np.linalg.solve(M.T / steps @ M, M.T)
    return _descended(objective, start, first, inverse, gain * radius / sharpness)


def _confined_optimum(cloud: Cloud, risk: float) -> Floats:
    """Far from the draws the radius is nearly piecewise linear, so the start comes from a linear programme."""
    center, M = cloud.centers(cloud.mean)
    if cloud.norm == np.inf:
        lower, upper = np.quantile(cloud.z, [risk / 2, 1 - risk / 2], axis=1)
        center = center_of_box(lower, upper, (center, M))
    if M.size:
        for sharpness in CONFINED_SHARPNESSES:
            center = smoothed_optimum(cloud.z, cloud.norm, center, risk, sharpness, M)
    return center


def _overhang(cloud: Cloud, center: Floats, risk: float) -> Floats:
    """+1 for a coordinate where the cube cuts off many draws above, and below they end abruptly; −1 for the reverse."""
    radius = cloud.radius(Center(center), risk)
    depths = np.array([cloud.z.max(axis=1) - center, center - cloud.z.min(axis=1)]) - radius
    cuts_above, cuts_below = depths > (GRAZING_SHARE * depths[::-1]).clip(0, EDGE_DEPTH * radius)
    sides = cuts_above.astype(float) - cuts_below
    for axis in np.flatnonzero(sides):
        along = sides[axis] * (cloud.z[axis] - center[axis])
        cut_off = (along > radius).sum()
        at_edge = (along < along.min() + EDGE_DEPTH * radius).sum()
        at_face = (np.abs(along - radius) < EDGE_DEPTH * radius / 2).sum()
        is_balanced = along.min() < -radius and at_edge < EDGE_CONTRAST * at_face
        if min(cut_off, at_edge) < EDGE_DRAWS or is_balanced:
            sides[axis] = 0.0
    return sides


def _at_edge(cloud: Cloud, center: Floats, sides: Floats, risk: float) -> Center:
    """The best centre when a face belongs on an edge of the density, which smoothing would smear."""
    center = _shifted_inside(cloud, center, risk)
    wanted = draws_wanted(cloud.distances(Center(center)), risk, EDGE_CONFIDENCE)
    cloud.enlarge(int(min(wanted, cloud.sampler.affordable)))
    for sharpness in EDGE_SHARPNESSES:
        center = _shifted_inside(cloud, smoothed_optimum(cloud.z, cloud.norm, center, risk, sharpness), risk)

    radius = cloud.radius(Center(center), risk)
    room_above = (cloud.upper - center).clip(max=FAR)
    room_below = (center - cloud.lower).clip(max=FAR)
    at_limit = np.minimum(room_below, room_above) < AT_LIMIT * radius
    drift = EDGE_DRIFT * np.where(at_limit, np.sign(room_above - room_below), sides)
    drift[cloud.upper - cloud.lower < 2 * radius] = 0.0
    return Center(center - drift * radius, drift)


def _shifted_inside(cloud: Cloud, start: Floats, risk: float) -> Floats:
    """Shift the cube off the empty space beyond a guaranteed limit, and no further, which loses no mass."""
    center = start
    for _ in range(MOST_SHIFTS):
        radius = cloud.radius(Center(center), risk)
        ends = np.sort([cloud.lower + radius, cloud.upper - radius], axis=0)
        fits_whole = cloud.upper - cloud.lower < 2 * radius
        shifted = np.where(fits_whole, cloud.mean, start).clip(*ends)
        if np.abs(shifted - center).max() < SETTLED * radius:
            break
        center = shifted
    return center


def _descended(
    objective: Objective, x: Floats, first: tuple[float, Floats], inverse: Floats, tolerance: float
) -> Floats:
    """A point near the minimum, by BFGS with backtracking (Nocedal and Wright, 2006, chapter 6).

    SciPy's takes six times as long on a small problem, and 0.3 s to import.

    Args:
        objective: what to minimise.
        x, first: the start, and the objective there.
        inverse: a guess of the inverse Hessian.
        tolerance: stop when a step promises a smaller gain than this.
    """
    value, gradient = first
    for _ in range(MOST_STEPS):
        step = -inverse @ gradient
        for _ in range(MOST_SHRINKS):
            gain = -float(gradient @ step)
            if gain < tolerance:
                return x
            next_value, next_gradient = objective(x + step, value - gain / 2)
            if next_value < value - SUFFICIENT_GAIN * gain:
                break
            step *= SHRINK
        else:
            return x
        inverse = _updated(inverse, step, next_gradient - gradient, gain)
        x = x + step
        value, gradient = next_value, next_gradient
    return x


def _updated(inverse: Floats, step: Floats, change: Floats, gain: float) -> Floats:
    """The inverse Hessian after a step that changed the gradient so. Where the objective is flat, steps double."""
    curvature = float(change @ step)
    if curvature <= SUFFICIENT_CURVATURE * gain:
        return 2 * inverse
    implied = inverse @ change / curvature
    return inverse + np.outer(step, step * (1 + change @ implied) / curvature - implied) - np.outer(implied, step)
