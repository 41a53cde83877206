"""The vertices, the volume and the face areas of a round polytope in few dimensions.

Moving every wall by a tiny random amount leaves exactly n walls at each vertex. The edges then lead
from one vertex to all the others, and the volume is a sum of right-angled simplices, one for each
order of a vertex's walls. No term exceeds the body's own size, so little cancels. Two checks, that every
edge was met from both ends and that the faces close up, make a wrong answer an error.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints, row_lengths
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.solvers.interior import deepest
from tightfit.solvers.programmes import Slabs

MAX_DIMENSION = 8
MAX_VERTICES = 60_000


class TooManyVertices(Exception):
    """The polytope is past the limits of this module."""


@dataclass(frozen=True)
class Skeleton:
    """Each vertex, from `inside`, with its n walls. A vertex where more walls meet appears more than once."""

    normals: Floats
    inside: Floats
    vertices: Floats
    bases: Ints

    @cached_property
    def measures(self) -> tuple[float, Floats]:
        """The volume, and the area of the face on each wall."""
        n, volume, areas = self.normals.shape[1], 0.0, np.zeros(len(self.normals))
        for part in slices(len(self.bases), 2**22 // (n * n << n)):
            whole, by_wall = _flags(self.normals[self.bases[part]], self.vertices[part])
            volume += whole / math.factorial(n)
            areas += np.bincount(self.bases[part].ravel(), by_wall.ravel(), len(areas)) / math.factorial(n - 1)
        if not (volume > 0 and np.abs(areas @ self.normals).max() <= 1e-7 * areas.sum()):
            raise ConvergenceError("Rounding spoilt an exact volume, so none is given. The other methods need none.")
        return volume, areas

    def distinct(self) -> Floats:
        """Each vertex once."""
        from scipy.spatial import KDTree

        pairs = KDTree(self.vertices).query_pairs(1e-7 * np.abs(self.vertices).max(), output_type="ndarray")
        return self.inside + np.delete(self.vertices, pairs[:, 1], axis=0)


def skeleton(normals: Floats, offsets: Floats) -> Skeleton | None:
    """Of the bounded set normals @ u <= offsets, with unit normals. None if it has no interior."""
    if normals.shape[1] > MAX_DIMENSION:
        raise TooManyVertices
    nothing = np.full(len(offsets), -np.inf)
    best = deepest(normals, nothing, offsets, np.ones(len(offsets)))
    if best is None or best.depth <= 1e-9:
        return None
    offsets, rng = offsets - normals @ best.point, np.random.default_rng(0)
    for shake in (1e-9, 1e-8, 1e-7):
        shaken = offsets * (1 + shake * rng.random(len(offsets)))
        start = Slabs(normals, nothing, shaken, np.ones(len(offsets))).maximise(rng.normal(size=(1, normals.shape[1])))
        try:
            bases = _explored(normals, shaken, np.sort(start.bases, axis=1))
        except np.linalg.LinAlgError:
            continue
        if bases is not None:
            vertices = np.linalg.solve(normals[bases], offsets[bases][..., None])[..., 0]
            return Skeleton(normals, best.point, vertices, bases)
    raise ConvergenceError("Rounding hides which walls meet at some vertex, so no vertices or volume are given.")


def _explored(normals: Floats, offsets: Floats, frontier: Ints) -> Ints | None:
    """All the bases that edges lead to, or None if rounding made the edges disagree."""
    n = normals.shape[1]
    arrivals, found = {frontier[0].tobytes(): 0}, []
    while len(frontier):
        found.append(frontier)
        fresh = []
        for part in slices(len(frontier), max(1, 2**20 // normals.size)):
            bases = frontier[part]
            inverse = np.linalg.inv(normals[bases])
            slack = offsets - (inverse @ offsets[bases][..., None])[..., 0] @ normals.T
            np.put_along_axis(slack, bases, np.inf, axis=1)
            rates = (-inverse.transpose(0, 2, 1).reshape(-1, n) @ normals.T).reshape(len(bases), n, -1)
            if not slack.min() > 0:
                return None
            neighbours = np.repeat(bases[:, None], n, axis=1)
            neighbours[:, np.arange(n), np.arange(n)] = (rates / slack[:, None]).argmax(axis=2)
            for key in np.sort(neighbours, axis=2).reshape(-1, n).view(f"V{bases.itemsize * n}").ravel().tolist():
                if key not in arrivals:
                    fresh.append(key)
                arrivals[key] = arrivals.get(key, 0) + 1
            if len(arrivals) > MAX_VERTICES:
                raise TooManyVertices
        frontier = np.frombuffer(b"".join(fresh), frontier.dtype).reshape(-1, n)
    return np.concatenate(found) if set(arrivals.values()) == {n} else None


def _flags(walls: Floats, vertices: Floats) -> tuple[float, Floats]:
    """Sums of products of heights over every order of each vertex's walls: in all, and by the first wall.

    A subset of the walls is a face. From the foot of the origin on it, the height to one more wall is
    measured along that wall's normal, projected into the face.
    """
    n = walls.shape[1]
    along, point = {0: np.ascontiguousarray(walls.transpose(1, 2, 0))}, vertices.T
    heights = {}
    for face in range(2**n - 1):
        free = [i for i in range(n) if not face >> i & 1]
        units = along.pop(face)
        units /= np.sqrt(np.einsum("ijv,ijv->iv", units, units))[:, None]
        heights[face] = dict(zip(free, np.einsum("ijv,jv->iv", units, point), strict=True))
        for k, i in enumerate(free):
            if 1 << i > face:
                others = np.delete(units, k, axis=0)
                along[face | 1 << i] = others - np.einsum("ijv,jv->iv", others, units[k])[:, None] * units[k]
    sums: dict[int, Any] = {2**n - 1: np.ones(len(vertices))}
    for face in reversed(range(2**n - 1)):
        sums[face] = sum(height * sums[face | 1 << i] for i, height in heights[face].items())
    return float(sums[0].sum()), np.stack([sums[1 << i] for i in range(n)], axis=1)


def unit_halfspaces(normals: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """The half-spaces with unit normals, and the lengths that they were divided by."""
    lengths = np.maximum(row_lengths(normals), 1e-100)
    return normals / lengths[:, None], offsets / lengths, lengths
