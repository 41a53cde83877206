"""Shrinking boxes of parameters to what the readings allow.

On a box, x = centre + radius · z with z in ±1, and the mean value theorem puts each reading's model within a known
distance of a linear function of z. Programmes on those strips shrink the box, and their multipliers prove it.
"""

import numpy as np

from tightfit._kernels.boxed import boxed_multipliers
from tightfit._kernels.interval_rules import CONTINUOUS, UNDEFINED
from tightfit._kernels.intervals import forward
from tightfit._kernels.jit import exact, exact_helper
from tightfit._utils.arrays import EPS, Floats, Ints


@exact_helper
def _linear(
    tape: Ints, outputs: Ints, columns: Floats, box: Floats, frame: Floats, nodes: Floats, slopes: Floats, row: Floats
) -> tuple[float, float, float, float]:
    """For one reading: the model's range (NaN if it is undefined), and a level and a distance for row @ z.

    frame[:2] is the centre as a box, and frame[2] the radius.
    """
    last = outputs[0]
    forward(tape, np.int64(0), last + 1, columns, box, nodes)
    state = nodes[last, 2]
    low, high, level, distance, reach = nodes[last, 0], nodes[last, 1], 0.0, np.inf, 0.0
    if state == UNDEFINED:
        return np.nan, np.nan, level, distance
    if state == CONTINUOUS:
        forward(tape, last + 1, len(tape), columns, box, nodes)
        for j in range(len(row)):
            slopes[0, j], slopes[1, j] = nodes[outputs[1 + j], 0], nodes[outputs[1 + j], 1]
        forward(tape, np.int64(0), last + 1, columns, frame, nodes)
        level, distance = (nodes[last, 0] + nodes[last, 1]) / 2, (nodes[last, 1] - nodes[last, 0]) / 2
        for j in range(len(row)):
            row[j] = (slopes[0, j] + slopes[1, j]) / 2 * frame[2, j] if frame[2, j] else 0.0
            distance += (slopes[1, j] - slopes[0, j]) / 2 * frame[2, j] if frame[2, j] else 0.0
            reach += abs(row[j])
        distance += (len(row) + 8) * EPS * (distance + reach) + 4 * EPS * abs(level) + 1e-300
    if not distance < 1e100:
        for j in range(len(row)):
            row[j] = 0.0
        return low, high, 0.0, np.inf
    return max(low, level - reach - distance), min(high, level + reach + distance), level, distance


@exact_helper
def _relaxed(
    tape: Ints,
    outputs: Ints,
    columns: Floats,
    limits: Floats,
    box: Floats,
    frame: Floats,
    nodes: Floats,
    rows: Floats,
    sides: Floats,
    scores: Floats,
    spare: int,
) -> tuple[int, int, float]:
    """Strips sides[0] <= rows @ z <= sides[1] for the readings that may cut the box, with their distances in sides[2].

    Returns how many there are, how many `spare` outliers are left, and the largest distance in strip widths.
    `scores` receives how much each parameter's width matters.
    """
    n, count, worst, slopes = box.shape[1], 0, 0.0, np.empty((2, box.shape[1]))
    for j in range(n):
        frame[0, j] = frame[1, j] = min(max(box[0, j] / 2 + box[1, j] / 2, box[0, j]), box[1, j])
        frame[2, j], scores[j] = max(box[1, j] - frame[0, j], frame[0, j] - box[0, j]) * (1 + 2 * EPS), 0.0
    for i in range(len(columns)):
        low, high, level, distance = _linear(tape, outputs, columns[i], box, frame, nodes, slopes, rows[count])
        if not (low <= limits[1, i] and high >= limits[0, i]):
            spare -= 1
            if spare < 0:
                break
        elif low < limits[0, i] or high > limits[1, i] or distance == np.inf:
            unit = min(limits[1, i] - limits[0, i], high - low) + 1e-300
            worst = max(worst, distance / unit if distance < np.inf else np.inf)
            if distance < np.inf:
                reach = total = 0.0
                for j in range(n):
                    reach += abs(rows[count, j])
                    total += max(-slopes[0, j], slopes[1, j]) * frame[2, j] if frame[2, j] else 0.0
                for j in range(n):
                    scores[j] += (
                        max(-slopes[0, j], slopes[1, j]) * frame[2, j] / (total + 1e-300) if frame[2, j] else 0.0
                    )
                distance += 4 * EPS * (reach + distance)
                sides[0, count] = max(limits[0, i] - level - distance, -2 * reach - 3 * distance)
                sides[1, count] = min(limits[1, i] - level + distance, 2 * reach + 3 * distance)
                sides[2, count], count = distance, count + 1
    return count, spare, worst


@exact_helper
def _bound(rows: Floats, low: Floats, high: Floats, goal: Floats, weight: float, duals: Floats) -> float:
    """An upper limit on weight · goal @ z, from any multipliers."""
    bound = size = 0.0
    for i in range(len(rows)):
        term = duals[i] * (high[i] if duals[i] > 0 else low[i])
        bound, size = bound + term, size + abs(term)
    for j in range(len(goal)):
        rest = weight * goal[j]
        size += abs(rest)
        for i in range(len(rows)):
            rest, size = rest - duals[i] * rows[i, j], size + abs(duals[i] * rows[i, j])
        bound += abs(rest)
    return bound + (len(rows) + len(goal) + 8) * EPS * size + 1e-300 if size < np.inf else np.inf


@exact_helper
def _most(rows: Floats, sides: Floats, count: int, spare: int, goal: Floats, z: Floats, work: Floats) -> float:
    """An upper limit on goal @ z if up to `spare` strips are wrong: of spare + 1 disjoint bases, one is right."""
    best, low, high, duals = -np.inf, work[0, :count], work[1, :count], work[2, :count]
    for i in range(count):
        low[i], high[i] = sides[0, i], sides[1, i]
    for _ in range(spare + 1):
        solved = boxed_multipliers(rows[:count], low, high, goal, duals, z)
        bound = _bound(rows[:count], low, high, goal, 1.0 if solved else 0.0, duals)
        best = max(best, bound if solved else -np.inf if bound < 0 else np.inf)
        for i in range(count if spare else 0):
            low[i], high[i] = (-1e200, 1e200) if duals[i] else (low[i], high[i])
    return best


@exact_helper
def _fits(tape: Ints, last: int, columns: Floats, limits: Floats, point: Floats, nodes: Floats, spare: int) -> bool:
    for i in range(len(columns)):
        forward(tape, np.int64(0), last + 1, columns[i], point, nodes)
        defined = nodes[last, 2] == CONTINUOUS
        spare -= not (defined and limits[0, i] <= nodes[last, 1] and nodes[last, 0] <= limits[1, i])
        if spare < 0:
            return False
    return True


@exact
def contract(
    tape: Ints,
    outputs: Ints,
    columns: Floats,
    limits: Floats,
    outliers: int,
    boxes: Floats,
    found: Floats,
    scores: Floats,
    gaps: Floats,
) -> None:
    """Shrink each box in place. `gaps` receives how far from linear the model is on it, or NaN if it is empty.

    found[0, j] and found[1, j] are the points that fit with the least and the greatest x[j], and are updated.
    """
    m, n = len(columns), boxes.shape[2]
    frame, point, nodes, goal, z = (
        np.empty((3, n)),
        np.empty((3, n)),
        np.empty((len(tape), 4)),
        np.zeros(n),
        np.empty(n),
    )
    rows, sides, inner, work = np.empty((m + 1, n)), np.empty((3, m)), np.empty((3, m)), np.empty((3, m))
    for k in range(len(boxes)):
        box = boxes[k]
        count, spare, gaps[k] = _relaxed(
            tape, outputs, columns, limits, box, frame, nodes, rows, sides, scores[k], outliers
        )
        for i in range(count):
            inner[0, i], inner[1, i] = sides[0, i] + 2.001 * sides[2, i], sides[1, i] - 2.001 * sides[2, i]
        for face in range(2 * n):
            j, side, sign = face // 2, face % 2, 2.0 * (face % 2) - 1
            if spare < 0:
                break
            goal[j] = sign
            most = _most(rows, sides, count, spare, goal, z, work)
            end = frame[0, j] + sign * frame[2, j] * min(most, 2.0)
            end += sign * 2 * EPS * (abs(end) + abs(frame[0, j]))
            box[side, j] = min(end, box[1, j]) if side else max(end, box[0, j])
            spare = -1 if most < -1 or box[0, j] > box[1, j] else spare
            if spare >= 0 and not sign * box[side, j] <= sign * found[side, j, j]:
                # A point that is well within the linear strips fits the model too.
                if (
                    gaps[k] > 0.5
                    or spare
                    or not boxed_multipliers(rows[:count], inner[0, :count], inner[1, :count], goal, work[2, :count], z)
                ):
                    for c in range(n):
                        z[c] = 0.0
                for c in range(n):
                    point[0, c] = point[1, c] = min(max(frame[0, c] + frame[2, c] * z[c], box[0, c]), box[1, c])
                if not sign * point[0, j] <= sign * found[side, j, j] and _fits(
                    tape, outputs[0], columns, limits, point, nodes, outliers
                ):
                    for c in range(n):
                        found[side, j, c] = point[0, c]
            goal[j] = 0.0
        if spare < 0:
            gaps[k] = np.nan


@exact
def ranges(
    tape: Ints,
    outputs: Ints,
    columns: Floats,
    limits: Floats,
    outliers: int,
    boxes: Floats,
    other: Ints,
    wanted: Ints,
    others: Floats,
    result: Floats,
) -> None:
    """Widen result[:, i] to hold the `other` tape at others[i], on the part of each box that the readings allow."""
    m, n = len(columns), boxes.shape[2]
    frame, nodes, slopes = np.empty((3, n)), np.empty((max(len(tape), len(other)), 4)), np.empty((2, n))
    rows, sides, work, row, z = np.empty((m + 1, n)), np.empty((3, m)), np.empty((3, m)), np.empty(n), np.empty(n)
    for box in boxes:
        count, spare, _ = _relaxed(tape, outputs, columns, limits, box, frame, nodes, rows, sides, z, outliers)
        for i in range(len(others) if spare >= 0 else 0):
            low, high, level, distance = _linear(other, wanted, others[i], box, frame, nodes, slopes, row)
            if high > result[1, i]:
                most = _most(rows, sides, count, spare, row, z, work) if distance < np.inf else np.inf
                result[1, i] = max(result[1, i], min(high, level + (most + distance)))
            if low < result[0, i]:
                for j in range(n):
                    row[j] = -row[j]
                most = _most(rows, sides, count, spare, row, z, work) if distance < np.inf else np.inf
                result[0, i] = min(result[0, i], max(low, level - (most + distance)))
