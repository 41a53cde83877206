"""Draws against a ball. `z` holds one coordinate a row and one draw a column; `norm` is 1, 2 or infinity.

The loops over draws are innermost and have no branches, so that the compiler can use vector instructions.
"""

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats, Ints

f32 = np.float32

#: The distances of so many draws stay in the fastest cache while each coordinate is added to them.
BLOCK = 2048
#: Newton's method for the radius stops at a step, or a bracket, of these shares of the smoothing width.
LAST_STEP = 1e-2
NARROWEST_BRACKET = 1e-3
MOST_STEPS = 200
#: Keeps a division finite where there is nothing to divide.
NOTHING = 1e-30


@fast
def distances(z: Floats, center: Floats, norm: float) -> Floats:
    """The distance of each draw from the centre."""
    size, count = z.shape
    result = np.zeros(count, f32)
    for start in range(0, count, BLOCK):
        out = result[start : start + BLOCK]
        for j in range(size):
            row = z[j, start : start + BLOCK]
            middle = f32(center[j])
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
    offsets = np.zeros(count, f32)
    axes = np.zeros(count, np.int32)
    for j in range(size):
        row = z[j]
        middle = f32(center[j])
        axis = np.int32(j)
        for k in range(count):
            offset = row[k] - middle
            known_offset = offsets[k]
            known_axis = axes[k]
            larger = abs(offset) > abs(known_offset)
            offsets[k] = offset if larger else known_offset
            axes[k] = axis if larger else known_axis
    return offsets, axes


@helper
def _smooth_count(lengths: Floats, radius: float, width: float) -> tuple[float, float]:
    """The count beyond `radius`, and how fast it falls. The step is spread over ± width by Epanechnikov's kernel."""
    count = f32(0)
    slope = f32(0)
    middle = f32(radius)
    scale = f32(1 / width)
    for k in range(len(lengths)):
        t = (lengths[k] - middle) * scale
        t = f32(-1) if t < f32(-1) else t
        t = f32(1) if t > f32(1) else t
        count += f32(0.5) + t * (f32(0.75) - f32(0.25) * t * t)
        slope += f32(1) - t * t
    return float(count), 0.75 * float(slope) / width


@helper
def _smooth_quantile(lengths: Floats, outside: float, width: float, radius: float) -> float:
    """The radius that leaves a smoothed count of `outside` out: Newton's method from `radius`, within a bracket."""
    least = -np.inf
    most = np.inf
    stride = width
    for _ in range(MOST_STEPS):
        count, slope = _smooth_count(lengths, radius, width)
        if count > outside:
            least = radius
            way = 1.0
        else:
            most = radius
            way = -1.0
        step = (count - outside) / slope if slope > 0 else way * np.inf
        if abs(step) > stride:  # few draws are near, so the slope says little
            step = way * stride
            stride *= 2
        if abs(step) < LAST_STEP * width:
            return radius + step
        if most - least < NARROWEST_BRACKET * width:
            return radius
        radius = radius + step if least < radius + step < most else (least + most) / 2
    return radius


@helper
def _distance_slope(offset: float, length: float, norm: float) -> float:
    """The derivative of a draw's distance by one of its offsets."""
    if norm == 2:
        return offset / (length + NOTHING)
    if norm != 1 and abs(offset) != length:
        return 0.0
    return 1.0 if offset > 0 else -1.0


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
    """The radius that leaves a smoothed count of `outside` draws out.

    `gradient` receives its gradient in the centre, which is a weighted mean over the draws near the surface. `shares`
    receives the mean square of each coordinate's part in that: a scale for its curvature.
    """
    lengths = distances(z, center, norm)
    radius = _smooth_quantile(lengths, outside, width, guess)
    for j in range(len(center)):
        gradient[j] = 0.0
        shares[j] = 0.0
    total = NOTHING
    for k in range(len(lengths)):
        t = (lengths[k] - radius) / width
        if abs(t) < 1:
            weight = 1 - t * t
            total += weight
            for j in range(len(center)):
                slope = _distance_slope(z[j, k] - f32(center[j]), lengths[k], norm)
                gradient[j] -= weight * slope
                shares[j] += weight * slope * slope
    for j in range(len(center)):
        gradient[j] /= total
        shares[j] /= total
    return radius
