"""Linear strips that hold whatever part of a box the readings allow, and proved limits from them.

On a box, x = centre + radius · z with z within ±1, and the mean value theorem puts each reading's model within a known
distance of a linear function of z.
"""

import numpy as np

from tightfit._kernels.boxed import boxed_multipliers
from tightfit._kernels.interval_rules import CONTINUOUS, UNDEFINED, UNDERFLOW
from tightfit._kernels.intervals import HIGH, LOW, STATE, Tape, forward
from tightfit._kernels.jit import exact_helper
from tightfit._utils.arrays import EPS, Floats, Ints

#: The rows of `frame`. The first two are both the centre, so that they are a box.
CENTRE, RADIUS = 0, 2
#: The third row of `sides`, after the strips' LOW and HIGH limits.
DISTANCE = 2
#: A linearisation that is farther than this from the model is of no use, and its products might overflow.
FARTHEST = 1e100
#: The limits of a strip that has been set aside.
NO_LIMIT = 1e200


@exact_helper
def linearise(
    code: Ints, outputs: Ints, columns: Floats, box: Floats, frame: Floats, nodes: Floats, row: Floats
) -> tuple[float, float, float, float]:
    """For one reading: the model's range, and a level and a distance such that it is that near to level + row @ z.

    The range is NaN if the model is undefined, and the distance infinite if there is no linearisation. Otherwise
    `nodes` is left with the ranges of the derivatives.
    """
    value = outputs[0]
    first = np.int64(0)  # a literal would have `forward` compiled a second time
    forward(code, first, value + 1, columns, frame, nodes)
    level = (nodes[value, LOW] + nodes[value, HIGH]) / 2
    distance = (nodes[value, HIGH] - nodes[value, LOW]) / 2
    forward(code, first, value + 1, columns, box, nodes)
    low = nodes[value, LOW]
    high = nodes[value, HIGH]
    if nodes[value, STATE] == UNDEFINED:
        return np.nan, np.nan, 0.0, np.inf

    reach = 0.0
    if nodes[value, STATE] == CONTINUOUS:
        forward(code, value + 1, len(code), columns, box, nodes)
        for j in range(len(row)):
            row[j] = 0.0
            if frame[RADIUS, j]:
                slope = outputs[1 + j]
                row[j] = (nodes[slope, LOW] + nodes[slope, HIGH]) / 2 * frame[RADIUS, j]
                distance += (nodes[slope, HIGH] - nodes[slope, LOW]) / 2 * frame[RADIUS, j]
                reach += abs(row[j])
        distance += (len(row) + 8) * EPS * (distance + reach) + 4 * EPS * abs(level) + UNDERFLOW
        if distance < FARTHEST:
            return max(low, level - reach - distance), min(high, level + reach + distance), level, distance
    for j in range(len(row)):
        row[j] = 0.0
    return low, high, 0.0, np.inf


@exact_helper
def _set_frame(box: Floats, frame: Floats) -> None:
    for j in range(box.shape[1]):
        centre = min(max(box[0, j] / 2 + box[1, j] / 2, box[0, j]), box[1, j])
        frame[CENTRE, j] = frame[CENTRE + 1, j] = centre
        frame[RADIUS, j] = max(box[1, j] - centre, centre - box[0, j]) * (1 + 2 * EPS)


@exact_helper
def _add_scores(outputs: Ints, nodes: Floats, frame: Floats, scores: Floats) -> None:
    """Add each parameter's share of how far one reading's model can move on the box."""
    total = UNDERFLOW
    for j in range(len(scores)):
        if frame[RADIUS, j]:
            total += max(-nodes[outputs[1 + j], LOW], nodes[outputs[1 + j], HIGH]) * frame[RADIUS, j]
    for j in range(len(scores)):
        if frame[RADIUS, j]:
            scores[j] += max(-nodes[outputs[1 + j], LOW], nodes[outputs[1 + j], HIGH]) * frame[RADIUS, j] / total


@exact_helper
def relax(
    tape: Tape,
    limits: Floats,
    spare: int,
    box: Floats,
    frame: Floats,
    nodes: Floats,
    rows: Floats,
    sides: Floats,
    scores: Floats,
) -> tuple[int, int, float]:
    """Make strips sides[LOW] <= rows @ z <= sides[HIGH] for the readings that may cut the box.

    `frame` receives the box's centre and radius, and `scores` how much each parameter's width matters.

    Returns:
        How many strips there are; how many of the `spare` outliers are left, which is negative if the box is empty;
        and the largest distance from a linearisation, in widths of its strip.
    """
    code, outputs, columns = tape
    _set_frame(box, frame)
    for j in range(len(scores)):
        scores[j] = 0.0
    count = 0
    gap = 0.0
    for i in range(len(columns)):
        least = limits[LOW, i]
        most = limits[HIGH, i]
        low, high, level, distance = linearise(code, outputs, columns[i], box, frame, nodes, rows[count])
        if not (low <= most and high >= least):
            spare -= 1
            if spare < 0:
                break
        elif distance == np.inf:
            gap = np.inf
        elif low < least or high > most:
            gap = max(gap, distance / (min(most - least, high - low) + UNDERFLOW))
            _add_scores(outputs, nodes, frame, scores)
            reach = 0.0
            for j in range(len(scores)):
                reach += abs(rows[count, j])
            distance += 4 * EPS * (reach + distance)
            # A side that is far beyond the row's reach is brought nearer, which keeps the programmes well scaled.
            sides[LOW, count] = max(least - level - distance, -2 * reach - 3 * distance)
            sides[HIGH, count] = min(most - level + distance, 2 * reach + 3 * distance)
            sides[DISTANCE, count] = distance
            count += 1
    return count, spare, gap


@exact_helper
def _dual_bound(rows: Floats, low: Floats, high: Floats, goal: Floats, weight: float, duals: Floats) -> float:
    """An upper limit on weight · goal @ z, from any multipliers (Neumaier and Shcherbina, 2004)."""
    bound = 0.0
    size = 0.0
    for i in range(len(rows)):
        term = duals[i] * (high[i] if duals[i] > 0 else low[i])
        bound += term
        size += abs(term)
    for j in range(len(goal)):
        rest = weight * goal[j]
        size += abs(rest)
        for i in range(len(rows)):
            rest -= duals[i] * rows[i, j]
            size += abs(duals[i] * rows[i, j])
        bound += abs(rest)
    return bound + (len(rows) + len(goal) + 8) * EPS * size + UNDERFLOW if size < np.inf else np.inf


@exact_helper
def upper_limit(rows: Floats, sides: Floats, count: int, spare: int, goal: Floats, z: Floats, work: Floats) -> float:
    """An upper limit on goal @ z if up to `spare` strips are wrong: of spare + 1 disjoint bases, one is right."""
    low = work[0, :count]
    high = work[1, :count]
    duals = work[2, :count]
    for i in range(count):
        low[i] = sides[LOW, i]
        high[i] = sides[HIGH, i]
    limit = -np.inf
    for _ in range(spare + 1):
        if boxed_multipliers(rows[:count], low, high, goal, duals, z):
            limit = max(limit, _dual_bound(rows[:count], low, high, goal, np.float64(1), duals))
        elif not _dual_bound(rows[:count], low, high, goal, np.float64(0), duals) < 0:  # no proof that it is empty
            return np.inf
        for i in range(count):
            if duals[i]:
                low[i] = -NO_LIMIT
                high[i] = NO_LIMIT
    return limit
