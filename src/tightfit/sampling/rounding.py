"""A polytope in the coordinates that a walk has found to make it round."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints, row_lengths
from tightfit.sampling.proposals import HalfSpaces
from tightfit.solvers.programmes import Slabs


@dataclass(frozen=True)
class RoundedBody:
    """The points u for which shift + root @ u is in the slabs.

    Few rows are ever near, so the rows are kept as they are, and only the ones that are asked for are restated.
    A *side* is a half-space: side 2 k is the upper limit of row k, and side 2 k + 1 its lower limit.
    """

    slabs: Slabs
    shift: Floats
    root: Floats

    @cached_property
    def distances(self) -> Floats:
        """From u = 0 to each side. It is infinite for a side that is missing."""
        levels = self.slabs.rows @ self.shift
        lengths = row_lengths(self.slabs.rows @ self.root)
        with np.errstate(divide="ignore"):
            return np.stack([(self.slabs.high - levels) / lengths, (levels - self.slabs.low) / lengths], axis=1).ravel()

    @property
    def sides(self) -> Ints:
        """All the sides that are not missing."""
        return np.flatnonzero(self.distances < np.inf)

    def nearest(self, count: int) -> Ints:
        """Up to `count` sides, nearest first."""
        sides = self.sides
        if count < len(sides):
            sides = sides[np.argpartition(self.distances[sides], count)[:count]]
        return sides[np.argsort(self.distances[sides], kind="stable")]

    def halfspaces(self, sides: Ints) -> HalfSpaces:
        """The unit normals and the offsets of some sides, on u."""
        normals = self.slabs.rows[sides // 2] @ self.root
        signs = np.where(sides % 2, -1.0, 1.0)
        return normals * (signs / row_lengths(normals))[:, None], self.distances[sides]

    def restated(self, mean: Floats, root: Floats) -> "RoundedBody":
        """The same body on v, where u = mean + root @ v."""
        return RoundedBody(self.slabs, self.shift + self.root @ mean, self.root @ root)

    def cut(self, normal: Floats, level: float) -> "RoundedBody":
        """The part where normal @ u >= level. The cut is the last side."""
        row = np.linalg.solve(self.root.T, normal)
        cut = Slabs.of(row[None], np.array([level + row @ self.shift]), np.array([np.inf]))
        return RoundedBody(self.slabs + cut, self.shift, self.root)
