"""Exact Hamiltonian motion for a standard normal distribution within half-spaces (Pakman and Paninski, 2014).

A point moves as x cos t + v sin t, and bounces off each facet that it meets. Times are carried as s = tan(t / 2),
in which a facet is reached at a root of a quadratic.
"""

import math

import numpy as np

from tightfit._kernels.jit import fast, helper
from tightfit._utils.arrays import Floats

# A point that bounces more often than this is caught in a corner.
_SPARE_BOUNCES = 50
_BOUNCES_PER_DIMENSION = 20


@helper
def _next_facet(normals: Floats, offsets: Floats, x: Floats, v: Floats, latest: float) -> tuple[int, float]:
    """The first facet that is reached before s = `latest`, or −1, and the s at which the point stops."""
    soonest = latest
    first = -1
    for facet in range(len(normals)):
        height = 0.0
        rate = 0.0
        for j in range(len(x)):
            height += normals[facet, j] * x[j]
            rate += normals[facet, j] * v[j]
        # The facet is reached where curvature · s² − 2 · rate · s + slack = 0.
        slack = max(offsets[facet] - height, 0.0)
        curvature = offsets[facet] + height
        discriminant = rate * rate - slack * curvature
        if discriminant > 0 and (rate > 0 or curvature < 0):
            root = math.sqrt(discriminant)
            s = slack / (rate + root) if rate > 0 else (rate - root) / curvature  # the form that does not cancel
            if s < soonest:
                soonest = s
                first = facet
    return first, soonest


@helper
def _travel(normals: Floats, offsets: Floats, x: Floats, v: Floats, angle: float) -> bool:
    """Move x and v for the whole angle. False if they are caught in a corner."""
    size = len(x)
    for _ in range(_SPARE_BOUNCES + _BOUNCES_PER_DIMENSION * size):
        facet, s = _next_facet(normals, offsets, x, v, math.tan(angle / 2))
        cosine = (1 - s**2) / (1 + s**2)
        sine = 2 * s / (1 + s**2)
        kick = 0.0
        for j in range(size):
            x[j], v[j] = cosine * x[j] + sine * v[j], cosine * v[j] - sine * x[j]
            kick += 2 * normals[facet, j] * v[j]
        if facet < 0:
            return True
        for j in range(size):
            v[j] -= kick * normals[facet, j]
        angle -= 2 * math.atan(s)
    return not angle > 0


@fast
def orbit(normals: Floats, offsets: Floats, points: Floats, velocities: Floats, angles: Floats) -> None:
    """Move each point for its angle, under π, within normals @ u <= offsets. The normals have unit length.

    A point that is caught in a corner stays where it started.
    """
    size = points.shape[1]
    x = np.empty(size)
    for k in range(len(points)):
        for j in range(size):
            x[j] = points[k, j]
        if _travel(normals, offsets, x, velocities[k], angles[k]):
            for j in range(size):
                points[k, j] = x[j]
