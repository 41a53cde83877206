"""Small sets whose mass in any cube is known, with readings that give them under Rounded(step=2)."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import prod

import numpy as np
from scipy import integrate, optimize


def simplex_share(lower, upper):
    """The exact share of the unit simplex that lies in a box, by inclusion and exclusion."""
    lower = [Fraction(max(value, 0.0)) for value in lower]
    widths = [max(Fraction(high) - low, 0) for low, high in zip(lower, upper, strict=True)]

    def terms(room, first):
        rest = (terms(room - widths[j], j + 1) for j in range(first, len(widths)) if widths[j] < room)
        return room ** len(widths) - sum(rest)

    return terms(1 - sum(lower), 0) if sum(lower) < 1 else 0


def box_share(half):
    return lambda lower, upper: prod((np.minimum(upper, half) - np.maximum(lower, -half)).clip(0) / (2 * half))


def plane_share(bottom, top, area):
    """For the set between two functions of the first coordinate, on [−1, 1]."""

    def share(lower, upper):
        x = np.linspace(max(lower[0], -1), min(upper[0], 1), 20_001)
        return integrate.trapezoid((np.minimum(top(x), upper[1]) - np.maximum(bottom(x), lower[1])).clip(0), x) / area

    return share


@dataclass
class Shape:
    X: object
    y: object
    share: object
    cube: object  # the best cube of each radius

    def risk(self, estimate):
        return float(1 - self.share(estimate.center - estimate.radius, estimate.center + estimate.radius))

    def radius(self, risk):
        return optimize.brentq(lambda r: float(1 - self.share(*self.cube(r))) - risk, 0.2, 1, xtol=1e-10)


def centred(n):
    return lambda r: (np.full(n, -r), np.full(n, r))


def simplex(n):
    return Shape([*np.eye(n), np.ones(n)], [1] * n + [0], simplex_share, lambda r: (np.zeros(n), np.full(n, 2 * r)))


def ellipse_top(x):
    return np.sqrt(1 - x**2) * 0.8


CORNERS = np.array(list(product((-1, 1), repeat=3)))
SHAPES = {
    "interval": Shape([[1], [1]], [0, 0], box_share(np.ones(1)), centred(1)),
    "box": Shape(np.diag([1, 1.05, 4]), [0, 0, 0], box_share(1 / np.array([1, 1.05, 4])), centred(3)),
    "triangle": simplex(2),
    "simplex": simplex(4),
    "hexagon": Shape(
        [[1, 0], [0, 1], [1, 1]],
        [0, 0, 0],
        plane_share(lambda x: (-1 - x).clip(-1), lambda x: (1 - x).clip(max=1), 3),
        centred(2),
    ),
    # This one is for UniformBall(radius=1).
    "ellipse": Shape(
        np.diag([1, 1.25]), [0, 0], plane_share(lambda x: -ellipse_top(x), ellipse_top, 0.8 * np.pi), centred(2)
    ),
}
