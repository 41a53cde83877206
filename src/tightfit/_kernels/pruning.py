"""Shrinking boxes of parameters to what the readings allow, and bounding a model on them."""

import numpy as np

from tightfit._kernels.boxed import boxed_multipliers
from tightfit._kernels.interval_rules import CONTINUOUS
from tightfit._kernels.intervals import HIGH, LOW, STATE, Tape, forward
from tightfit._kernels.jit import exact, exact_helper
from tightfit._kernels.relaxation import CENTRE, DISTANCE, RADIUS, linearise, relax, upper_limit
from tightfit._utils.arrays import EPS, Floats

#: A point that is this many distances within the strips fits the model too: one to undo the widening, one to be sure.
WELL_WITHIN = 2.001
#: Past this gap no point is that far within every strip, and the centre of the box is tried instead.
WIDEST_GAP = 0.5


@exact_helper
def _fits(tape: Tape, limits: Floats, spare: int, point: Floats, nodes: Floats) -> bool:
    """Whether a point, given as a box, agrees with the readings to within rounding."""
    code, outputs, columns = tape
    value = outputs[0]
    for i in range(len(columns)):
        forward(code, np.int64(0), value + 1, columns[i], point, nodes)
        meets = limits[LOW, i] <= nodes[value, HIGH] and nodes[value, LOW] <= limits[HIGH, i]
        if not (meets and nodes[value, STATE] == CONTINUOUS):
            spare -= 1
            if spare < 0:
                return False
    return True


@exact_helper
def _move_face(box: Floats, frame: Floats, side: int, j: int, limit: float) -> bool:
    """Bring a face in to where z[j] has this limit in its direction. Returns whether any of the box is left."""
    sign = 2.0 * side - 1
    end = frame[CENTRE, j] + sign * frame[RADIUS, j] * min(limit, 2.0)
    end += sign * 2 * EPS * (abs(end) + abs(frame[CENTRE, j]))
    box[side, j] = min(end, box[1, j]) if side else max(end, box[0, j])
    return not (limit < -1 or box[0, j] > box[1, j])


@exact
def contract(
    tape: Tape, limits: Floats, outliers: int, boxes: Floats, found: Floats, scores: Floats, gaps: Floats
) -> None:
    """Shrink each box in place. `gaps` receives how far from linear the model is on it, or NaN if it is empty.

    found[0, j] and found[1, j] are the points that fit with the least and the greatest x[j], and are updated.
    """
    readings = len(tape.columns)
    size = boxes.shape[2]
    frame = np.empty((3, size))
    point = np.empty((2, size))
    nodes = np.empty((len(tape.code), 3))
    rows = np.empty((readings + 1, size))
    sides = np.empty((3, readings))
    inner = np.empty((2, readings))
    work = np.empty((3, readings))
    goal = np.zeros(size)
    z = np.empty(size)
    for k in range(len(boxes)):
        box = boxes[k]
        count, spare, gaps[k] = relax(tape, limits, outliers, box, frame, nodes, rows, sides, scores[k])
        if spare < 0:
            gaps[k] = np.nan
            continue
        for i in range(count):
            inner[LOW, i] = sides[LOW, i] + WELL_WITHIN * sides[DISTANCE, i]
            inner[HIGH, i] = sides[HIGH, i] - WELL_WITHIN * sides[DISTANCE, i]

        for face in range(2 * size):
            j, side = divmod(face, 2)
            sign = 2.0 * side - 1
            for c in range(size):
                goal[c] = sign if c == j else 0.0
            if not _move_face(box, frame, side, j, upper_limit(rows, sides, count, spare, goal, z, work)):
                gaps[k] = np.nan
                break
            if sign * box[side, j] <= sign * found[side, j, j]:
                continue

            # The face reaches beyond every point that is known to fit, so look for one that is farther out.
            has_room = gaps[k] <= WIDEST_GAP and not spare
            if has_room:
                low = inner[LOW, :count]
                has_room = boxed_multipliers(rows[:count], low, inner[HIGH, :count], goal, work[2, :count], z)
            for c in range(size):
                shift = frame[RADIUS, c] * z[c] if has_room else 0.0
                point[0, c] = point[1, c] = min(max(frame[CENTRE, c] + shift, box[0, c]), box[1, c])
            if not sign * point[0, j] <= sign * found[side, j, j] and _fits(tape, limits, outliers, point, nodes):
                for c in range(size):
                    found[side, j, c] = point[0, c]


@exact
def ranges(tape: Tape, limits: Floats, outliers: int, boxes: Floats, other: Tape, result: Floats) -> None:
    """Widen result[:, i] to hold row i of the `other` tape, on the part of each box that the readings allow."""
    readings = len(tape.columns)
    size = boxes.shape[2]
    frame = np.empty((3, size))
    nodes = np.empty((max(len(tape.code), len(other.code)), 3))
    rows = np.empty((readings + 1, size))
    sides = np.empty((3, readings))
    work = np.empty((3, readings))
    row = np.empty(size)
    z = np.empty(size)
    code, outputs, columns = other
    for k in range(len(boxes)):
        box = boxes[k]
        count, spare, _ = relax(tape, limits, outliers, box, frame, nodes, rows, sides, z)
        if spare < 0:
            continue
        for i in range(len(columns)):
            low, high, level, distance = linearise(code, outputs, columns[i], box, frame, nodes, row)
            if high > result[HIGH, i]:
                if distance < np.inf:
                    high = min(high, level + (upper_limit(rows, sides, count, spare, row, z, work) + distance))
                result[HIGH, i] = max(result[HIGH, i], high)
            if low < result[LOW, i]:
                if distance < np.inf:
                    for j in range(size):
                        row[j] = -row[j]
                    low = max(low, level - (upper_limit(rows, sides, count, spare, row, z, work) + distance))
                result[LOW, i] = min(result[LOW, i], low)
