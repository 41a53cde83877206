"""Motion under a unit spring, with bounces. It keeps a standard normal law that is cut off by walls."""

import math

import numpy as np

from tightfit._kernels.jit import fast
from tightfit._utils.arrays import Floats


@fast
def orbit(normals: Floats, offsets: Floats, points: Floats, speeds: Floats, angles: Floats) -> None:
    """Move each point for its angle, under π, within normals @ u <= offsets (Pakman and Paninski, 2014).

    The normals have unit length. A point that is caught in a corner stays where it started.
    """
    walls, n = normals.shape
    start = np.empty(n)
    for k in range(len(points)):
        x, v, left = points[k], speeds[k], angles[k]
        for j in range(n):
            start[j] = x[j]
        for _ in range(50 + 20 * n):
            # With s = tan(angle / 2), a wall is reached at a root of a quadratic in s.
            soonest, hit = math.tan(left / 2), -1
            for i in range(walls):
                height = rate = 0.0
                for j in range(n):
                    height += normals[i, j] * x[j]
                    rate += normals[i, j] * v[j]
                gap, bend = max(offsets[i] - height, 0.0), offsets[i] + height
                square = rate * rate - gap * bend
                if square > 0 and (rate > 0 or bend < 0):
                    s = gap / (rate + math.sqrt(square)) if rate > 0 else (rate - math.sqrt(square)) / bend
                    if s < soonest:
                        soonest, hit = s, i
            cosine, sine = (1 - soonest**2) / (1 + soonest**2), 2 * soonest / (1 + soonest**2)
            kick = 0.0
            for j in range(n):
                x[j], v[j] = cosine * x[j] + sine * v[j], cosine * v[j] - sine * x[j]
                kick += 2 * normals[hit, j] * v[j]
            if hit < 0:
                left = 0.0
                break
            for j in range(n):
                v[j] -= kick * normals[hit, j]
            left -= 2 * math.atan(soonest)
        if left > 0:
            for j in range(n):
                x[j] = start[j]
