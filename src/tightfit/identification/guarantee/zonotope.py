"""A simple shape around a polytope, over which thousands of linear functions can be bounded at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats
from tightfit.identification.guarantee.evidence import OUTWARD
from tightfit.sets.polytope import Polytope
from tightfit.solvers.proof import sum_error
from tightfit.solvers.strips import Strips

#: In units of the axes, along which a polytope that is not flat reaches farther than this.
LEAST_HALF_WIDTH = 0.01


@dataclass(frozen=True)
class Zonotope:
    """The points center + generators @ t + s with |t| <= 1 and |s| <= slack. The slack holds the rounding errors.

    Attributes:
        directions: the rows that measure each t, as far as rounding allows.
        box: a further bound on each coordinate's distance from the centre, which cuts the corners off.
    """

    center: Floats
    generators: Floats
    slack: Floats
    directions: Floats
    box: Floats

    @classmethod
    def around(cls, polytope: Polytope, axes: Floats, directions: Floats) -> Self:
        """The parallelotope with these axes (as columns) around a bounded polytope, by two proved programmes an axis.

        `directions` is the inverse of `axes`, and need not be accurate.
        """
        size = len(axes)
        lower, upper = polytope.limits(np.eye(size))
        least, most = polytope.limits(directions)
        center = axes @ ((least + most) / 2)
        level = directions @ center
        error = sum_error(size)
        half = np.maximum(most - level, level - least) * OUTWARD + error * np.abs(directions) @ np.abs(center)
        half = np.maximum(half, LEAST_HALF_WIDTH)
        # For d = x − center, d = axes @ (directions @ d) + leak @ d, where the leak would be zero without rounding.
        leak = np.abs(np.eye(size) - axes @ directions) + error * (np.abs(axes) @ np.abs(directions))
        generators = axes * half
        box = np.maximum(upper - center, center - lower) * OUTWARD
        slack = leak @ box + 2 * error * np.abs(generators).sum(axis=1)
        return cls(center, generators, slack * OUTWARD + TINY, directions / half[:, None], box)

    @property
    def extent(self) -> Floats:
        """A bound on each coordinate's distance from the centre."""
        return np.minimum((np.abs(self.generators).sum(axis=1) + self.slack) * OUTWARD, self.box)

    def reach(self, rows: Floats) -> Floats:
        """A bound on |rows @ (x − center)|. The slack covers the rounding of the product."""
        return (np.abs(rows @ self.generators).sum(axis=-1) + np.abs(rows) @ self.slack) * OUTWARD

    def strips(self, rows: Floats) -> Strips:
        """What the zonotope implies for rows @ x."""
        reach = self.reach(rows)
        return strips_about(self.center, rows, -reach, reach)

    def leading(self, size: int) -> "Zonotope":
        """The shadow on the first coordinates, which the later generators must leave alone."""
        first = slice(size)
        square = (first, first)
        return Zonotope(
            self.center[first], self.generators[square], self.slack[first], self.directions[square], self.box[first]
        )

    def moved(self, origin: Floats) -> "Zonotope":
        """With `origin` added to every point."""
        center = origin + self.center
        rounding = EPS * np.abs(center)
        return Zonotope(center, self.generators, self.slack + rounding, self.directions, self.box * OUTWARD + rounding)

    def halves(self, axis: int) -> list["Zonotope"]:
        """Two that together hold this one, divided across one generator."""
        generators = self.generators.copy()
        generators[:, axis] /= 2
        directions = self.directions.copy()
        directions[axis] *= 2
        half = Zonotope(self.center, generators, self.slack, directions, self.box + np.abs(generators[:, axis]))
        return [half.moved(-generators[:, axis]), half.moved(generators[:, axis])]

    def symmetric(self, factor: float = 1.0) -> "Zonotope":
        """One about zero that holds this one and its mirror image, stretched by `factor`."""
        shift = self.directions @ self.center
        missed = np.abs(self.center - self.generators @ shift)
        missed += 2 * sum_error(len(shift)) * (np.abs(self.generators) @ np.abs(shift) + np.abs(self.center))
        stretch = (1 + np.abs(shift)) * factor * OUTWARD
        generators = self.generators * stretch
        slack = (self.slack + missed) * factor * OUTWARD + 2 * sum_error(len(shift)) * np.abs(generators).sum(axis=1)
        box = (self.box + np.abs(self.center)) * factor * OUTWARD
        return Zonotope(np.zeros(len(shift)), generators, slack, self.directions / stretch[:, None], box)


def strips_about(origin: Floats, rows: Floats, lower: Floats, upper: Floats) -> Strips:
    """lower <= rows @ (x − origin) <= upper, as strips on x."""
    rounding = sum_error(len(origin)) * (np.abs(rows) @ np.abs(origin))
    return Strips(rows, rows @ origin, -upper - rounding, -lower + rounding)
