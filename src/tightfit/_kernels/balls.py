"""Draws against a ball. `z` holds one coordinate a row and one draw a column; `norm` is 1, 2 or infinity."""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats, Ints

f32 = np.float32
_BLOCK = 2048


@fast
def distances(z: Floats, center: Floats, norm: float) -> Floats:
    """The distance of each draw from the centre."""
    size, count = z.shape
    result = np.zeros(count, f32)
    for start in range(0, count, _BLOCK):
        out = result[start : start + _BLOCK]
        for j in range(size):
            row, middle = z[j, start : start + _BLOCK], f32(center[j])
            if norm == 1:
                for k in range(len(out)):
                    out[k] += abs(row[k] - middle)
            elif norm == 2:
                for k in range(len(out)):
                    out[k] += (row[k] - middle) * (row[k] - middle)
            else:
                for k in range(len(out)):
                    gap = abs(row[k] - middle)
                    out[k] = gap if gap > out[k] else out[k]
        if norm == 2:
            for k in range(len(out)):
                out[k] = np.sqrt(out[k])
    return result


@fast
def farthest(z: Floats, center: Floats) -> tuple[Floats, Ints]:
    """Each draw's largest offset from the centre, with its sign, and the coordinate that it is in."""
    size, count = z.shape
    offset, axis = np.zeros(count, f32), np.zeros(count, np.int32)
    for j in range(size):
        row, middle, index = z[j], f32(center[j]), np.int32(j)
        for k in range(count):
            gap, known, where = row[k] - middle, offset[k], axis[k]
            larger = abs(gap) > abs(known)
            offset[k], axis[k] = gap if larger else known, index if larger else where
    return offset, axis


@helper
def _smooth_count(lengths: Floats, radius: float, width: float) -> tuple[float, float]:
    """The count beyond `radius`, with the step spread over ± width, and how fast it falls."""
    count = slope = f32(0)
    middle, scale = f32(radius), f32(1 / width)
    for k in range(len(lengths)):
        t = (lengths[k] - middle) * scale
        t = f32(-1) if t < f32(-1) else t
        t = f32(1) if t > f32(1) else t
        count += f32(0.5) + t * (f32(0.75) - f32(0.25) * t * t)
        slope += f32(1) - t * t
    return float(count), 0.75 * float(slope) / width


@fast
def smooth_radius(
    z: Floats,
    center: Floats,
    norm: float,
    outside: float,
    width: float,
    guess: float,
    gradient: Floats,
    shares: Floats,
) -> float:
    """The radius that leaves a smoothed count of `outside` draws out, and its gradient in the centre.

    `shares` receives the mean square of each coordinate's part in that gradient: a scale for its curvature.
    """
    lengths = distances(z, center, norm)
    radius, least, most, stride = guess, -np.inf, np.inf, width
    for _ in range(200):
        count, slope = _smooth_count(lengths, radius, width)
        if count > outside:
            least = radius
        else:
            most = radius
        step = (count - outside) / slope if slope > 0 else (np.inf if count > outside else -np.inf)
        if abs(step) > stride:
            step, stride = stride if step > 0 else -stride, 2 * stride
        if abs(step) < 1e-2 * width or most - least < 1e-3 * width:
            radius += step if abs(step) < 1e-2 * width else 0.0
            break
        radius = radius + step if least < radius + step < most else (least + most) / 2
    for j in range(len(center)):
        gradient[j] = shares[j] = 0.0
    total = 1e-300
    for k in range(len(lengths)):
        t = (lengths[k] - radius) / width
        if abs(t) < 1:
            weight = 1 - t * t
            total += weight
            for j in range(len(center)):
                gap = z[j, k] - f32(center[j])
                if norm == 2:
                    pull = gap / (lengths[k] + 1e-30)
                else:
                    pull = (1.0 if gap > 0 else -1.0) if norm == 1 or abs(gap) == lengths[k] else 0.0
                gradient[j] -= weight * pull
                shares[j] += weight * pull * pull
    for j in range(len(center)):
        gradient[j] /= total
        shares[j] /= total
    return radius
