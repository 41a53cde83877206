"""A window of a filter's stages: its linear programme, and the proof of a limit from any multipliers."""

from typing import NamedTuple

import numpy as np

from tightfit._kernels.jit import exact, exact_helper, fast, helper
from tightfit._utils.arrays import EPS, TINY, Bools, Floats, Ints

#: A limit that no z can reach is brought in to this many times the row's reach, so that it cannot spoil the scaling.
_FARTHEST_LIMIT = 1.5
#: A row is scaled by the width of its strip, but by no less than this share of its reach.
_THINNEST_STRIP = 1e-9
#: Roundings in one stage of a proof, beyond one for each state, row and disturbance.
_FURTHER_ROUNDINGS = 10


class Stages(NamedTuple):
    """Consecutive stages, one on the first axis of each array. The first one's box stands for all that came before.

    Stage k has x[k] = A x[k−1] + offset + G w ± slack for some |w| <= 1, and then limits[0] <= C x[k] <= limits[1].

    Attributes:
        slack: a bound on the rounding errors in A, G and the offset. Proofs allow for it, and programmes ignore it.
        box: lower and upper limits that are known to hold x[k].
        doubtful: the rows that come from readings which may be outliers.
    """

    A: Floats
    G: Floats
    offset: Floats
    slack: Floats
    box: Floats
    C: Floats
    limits: Floats
    doubtful: Bools


class Lifted(NamedTuple):
    """A window in terms of z in ±1: the first state within its box, and then every disturbance.

    Attributes:
        rows, low, high: the limits, as low <= rows @ z <= high.
        units: what each row was divided by.
        sources: each row's place in the stages: its stage times the rows of a stage, plus its row.
        centers, maps: the states of some of the stages, as centers[k] + maps[k] @ z.
    """

    rows: Floats
    low: Floats
    high: Floats
    units: Floats
    sources: Ints
    centers: Floats
    maps: Floats


@helper
def _may_bind(row: Floats, low: float, high: float, box: Floats) -> bool:
    """Whether the limits on a row reach into a box."""
    least = 0.0
    most = 0.0
    for j in range(len(row)):
        least += min(row[j] * box[0, j], row[j] * box[1, j])
        most += max(row[j] * box[0, j], row[j] * box[1, j])
    return low >= least or high <= most


@helper
def _combine(weights: Floats, center: Floats, state_map: Floats, used: int, out: Floats) -> float:
    """Write weights @ state_map into `out`, of which `used` columns can be nonzero. Returns weights @ center."""
    level = 0.0
    for c in range(used):
        out[c] = 0.0
    for j in range(len(weights)):
        weight = weights[j]
        if weight != 0:
            level += weight * center[j]
            for c in range(used):
                out[c] += weight * state_map[j, c]
    return level


@helper
def _scale_row(row: Floats, low: float, high: float) -> tuple[float, float, float]:
    """Divide a row by its unit. Returns its limits in that unit, and the unit."""
    reach = 0.0
    for c in range(len(row)):
        reach += abs(row[c])
    unit = min(reach, high - low) + _THINNEST_STRIP * reach if reach > TINY else 1.0
    for c in range(len(row)):
        row[c] *= 1 / unit
    near_low = max(low, min(high, 0.0) - _FARTHEST_LIMIT * reach)
    near_high = min(high, max(low, 0.0) + _FARTHEST_LIMIT * reach)
    return near_low / unit, near_high / unit, unit


@fast
def lifted(stages: Stages, start: int, stop: int) -> Lifted:
    """The window's programme, with the states of the stages from `start` to `stop`.

    Rows that cannot bind are left out, and so are disturbances that move nothing.
    """
    A, G, offset, _, box, C, limits, _ = stages
    count, n, g = G.shape
    q = C.shape[1]
    moves = np.zeros((count, g), np.bool_)
    sources = np.empty(count * q, np.int64)
    m = 0
    d = n
    for k in range(count):
        for j in range(g if k else 0):
            for i in range(n):
                moves[k, j] |= G[k, i, j] != 0
            d += moves[k, j]
        for i in range(q):
            sources[m] = k * q + i
            m += _may_bind(C[k, i], limits[k, 0, i], limits[k, 1, i], box[k])

    rows = np.zeros((m, d))
    low = np.empty(m)
    high = np.empty(m)
    units = np.empty(m)
    centers = np.empty((stop - start, n))
    maps = np.zeros((stop - start, n, d))
    center = np.empty(n)
    earlier_center = np.empty(n)
    state_map = np.zeros((n, d))
    earlier_map = np.zeros((n, d))
    for i in range(n):
        center[i] = box[0, 0, i] / 2 + box[0, 1, i] / 2
        state_map[i, i] = box[0, 1, i] / 2 - box[0, 0, i] / 2
    used = n
    row = 0
    for k in range(count):
        if k:
            center, earlier_center = earlier_center, center
            state_map, earlier_map = earlier_map, state_map
            for i in range(n):
                center[i] = offset[k, i] + _combine(A[k, i], earlier_center, earlier_map, used, state_map[i])
        for j in range(g):
            if moves[k, j]:
                for i in range(n):
                    state_map[i, used] = G[k, i, j]
                used += 1
        while row < m and sources[row] // q == k:
            i = sources[row] % q
            level = _combine(C[k, i], center, state_map, used, rows[row])
            low[row], high[row], units[row] = _scale_row(rows[row], limits[k, 0, i] - level, limits[k, 1, i] - level)
            row += 1
        for i in range(n if start <= k < stop else 0):
            centers[k - start, i] = center[i]
            for c in range(used):
                maps[k - start, i, c] = state_map[i, c]
    return Lifted(rows, low, high, units, sources[:m], centers, maps)


@exact
def term_sizes(stages: Stages) -> Floats:
    """For each stage and state: the largest size of the state, and the sum of the sizes of the terms that make it."""
    A, G, offset, _, box, _, _, _ = stages
    count, n, g = G.shape
    sizes = np.empty((2, count, n))
    for k in range(count):
        for i in range(n):
            sizes[0, k, i] = max(-box[k, 0, i], box[k, 1, i])
            terms = abs(offset[k, i])
            for j in range(n if k else 0):
                terms += abs(A[k, i, j]) * sizes[0, k - 1, j]
            for j in range(g):
                terms += abs(G[k, i, j])
            sizes[1, k, i] = terms
    return sizes


@exact_helper
def proved(
    stages: Stages, sizes: Floats, programme: Lifted, duals: Floats, stage: int, goal: Floats
) -> tuple[float, float]:
    """An upper limit on goal @ x[stage] from any multipliers, and how much of it rests on the first box's width.

    This is weak duality with a bound on its rounding errors (Neumaier and Shcherbina, 2004). The goal is carried back
    through the stages, and what rounding changes in it at each is bounded by that stage's box. `sizes` are from
    `term_sizes`.
    """
    A, G, offset, slack, box, C, limits, _ = stages
    count, n, g = G.shape
    q = C.shape[1]
    weights = np.zeros(n)
    earlier = np.empty(n)
    pushes = np.empty(g)
    bound = 0.0
    size = 0.0  # of every term and partial sum, which is what rounding errors are in proportion to
    reliance = 0.0
    row = len(duals) - 1
    for k in range(count - 1, -1, -1):
        for j in range(n):
            if k == stage:
                weights[j] += goal[j]
            size += abs(weights[j]) * sizes[0, k, j]
        while row >= 0 and programme.sources[row] >= k * q:
            i = programme.sources[row] - k * q
            dual = duals[row] / programme.units[row]
            term = dual * limits[k, 1 if dual > 0 else 0, i]
            row -= 1
            if dual != 0 and abs(term) < np.inf:
                bound += term
                size += abs(term)
                for j in range(n):
                    weights[j] -= dual * C[k, i, j]
                    size += abs(dual * C[k, i, j]) * sizes[0, k, j]
        if k == 0:
            break
        for j in range(n):
            earlier[j] = 0.0
        for j in range(g):
            pushes[j] = 0.0
        for i in range(n):
            weight = weights[i]
            if weight != 0:
                bound += weight * offset[k, i] + abs(weight) * slack[k, i]
                size += abs(weight) * (sizes[1, k, i] + slack[k, i])
                for j in range(n):
                    earlier[j] += weight * A[k, i, j]
                for j in range(g):
                    pushes[j] += weight * G[k, i, j]
        for j in range(g):
            bound += abs(pushes[j])
        size += abs(bound)
        weights, earlier = earlier, weights
    for j in range(n):
        bound += max(weights[j] * box[0, 0, j], weights[j] * box[0, 1, j])
        size += abs(weights[j]) * sizes[0, 0, j]
        reliance += abs(weights[j]) * (box[0, 1, j] - box[0, 0, j]) / 2
    size += abs(bound)
    limit = bound + (n + q + g + _FURTHER_ROUNDINGS) * EPS * size + TINY
    return (limit if limit == limit else np.inf), reliance
