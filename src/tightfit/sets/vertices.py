"""The vertices of a round polytope in few dimensions, and from them its volume.

Moving every facet by a tiny random amount leaves exactly n facets at each vertex. Pivoting along the edges then
leads from one vertex to all the others (Dyer, 1983). A check that every edge was met from both ends makes a wrong
answer an error.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints, row_lengths
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.solvers.interior import deepest
from tightfit.solvers.programmes import Slabs

# The work for a volume grows as vertices · 2ⁿ. These limits keep it to seconds.
MAX_DIMENSION = 8
MAX_VERTICES = 60_000

_PERTURBATIONS = (1e-9, 1e-8, 1e-7)  # relative moves of the facets, tried in turn
_LEAST_DEPTH = 1e-9  # of a body of about unit size that counts as having an interior
_NUMBERS_IN_BATCH = 2**20
_SHORTEST_NORMAL = 1e-100

_HEIGHTS_IN_BATCH = 2**22  # 32 MB
_CLOSURE_TOLERANCE = 1e-7  # of the whole area, which is a hundred times the usual perturbation of the facets


class TooManyVertices(Exception):
    """The polytope is past the limits of this module."""


@dataclass(frozen=True)
class Skeleton:
    """The vertices of a polytope. One at which more than n facets meet appears more than once.

    Attributes:
        normals: of the half-spaces.
        inside: a point inside.
        vertices: measured from that point.
        bases: the n half-spaces of each vertex.
    """

    normals: Floats
    inside: Floats
    vertices: Floats
    bases: Ints

    @cached_property
    def measures(self) -> tuple[float, Floats]:
        """The volume, and the area of the facet on each half-space."""
        return volume_and_areas(self.normals, self.vertices, self.bases)

    def distinct(self) -> Floats:
        """Each vertex once."""
        from scipy.spatial import KDTree

        tolerance = max(_PERTURBATIONS) * np.abs(self.vertices).max()
        twins = KDTree(self.vertices).query_pairs(tolerance, output_type="ndarray")
        return self.inside + np.delete(self.vertices, twins[:, 1], axis=0)


def unit_halfspaces(normals: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """The half-spaces with unit normals, and the lengths that they were divided by."""
    lengths = np.maximum(row_lengths(normals), _SHORTEST_NORMAL)
    return normals / lengths[:, None], offsets / lengths, lengths


def skeleton(normals: Floats, offsets: Floats) -> Skeleton | None:
    """The vertices of the bounded set normals @ u <= offsets, with unit normals. None if it has no interior.

    >>> import numpy as np
    >>> from tightfit.sets.vertices import skeleton
    >>> square = skeleton(np.r_[np.eye(2), -np.eye(2)], np.ones(4))
    >>> len(square.distinct()), round(square.measures[0], 9)
    (4, 4.0)
    """
    count, dimension = normals.shape
    if dimension > MAX_DIMENSION:
        raise TooManyVertices
    best = deepest(normals, np.full(count, -np.inf), offsets, np.ones(count))
    if best is None or best.depth <= _LEAST_DEPTH:
        return None

    offsets = offsets - normals @ best.point
    rng = np.random.default_rng(0)
    for perturbation in _PERTURBATIONS:
        perturbed = offsets * (1 + perturbation * rng.random(count))
        start = Slabs.below(normals, perturbed).maximise(rng.normal(size=(1, dimension)))
        bases = _all_bases(normals, perturbed, np.sort(start.bases, axis=1))
        if bases is not None:
            vertices = np.linalg.solve(normals[bases], offsets[bases][..., None])[..., 0]
            return Skeleton(normals, best.point, vertices, bases)
    raise ConvergenceError("Rounding hides which facets meet at some vertex, so no vertices or volume are given.")


def _all_bases(normals: Floats, offsets: Floats, start: Ints) -> Ints | None:
    """All the bases that edges lead to, breadth first. None if rounding made the edges disagree."""
    dimension = normals.shape[1]
    arrivals = Counter({start.tobytes(): 0})
    found = []
    frontier = start
    while len(frontier):
        found.append(frontier)
        fresh = []
        for part in slices(len(frontier), max(1, _NUMBERS_IN_BATCH // normals.size)):
            neighbours = _neighbours(normals, offsets, frontier[part])
            if neighbours is None:
                return None
            keys = neighbours.view(f"V{neighbours.itemsize * dimension}").ravel().tolist()  # each row as bytes
            fresh += [key for key in dict.fromkeys(keys) if key not in arrivals]
            arrivals.update(keys)
            if len(arrivals) > MAX_VERTICES:
                raise TooManyVertices
        frontier = np.frombuffer(b"".join(fresh), start.dtype).reshape(-1, dimension)
    return np.concatenate(found) if set(arrivals.values()) == {dimension} else None


def _neighbours(normals: Floats, offsets: Floats, bases: Ints) -> Ints | None:
    """The sorted basis at the far end of each edge of each basis. None if some basis is not a vertex."""
    count, dimension = bases.shape
    try:
        inverses = np.linalg.inv(normals[bases])
    except np.linalg.LinAlgError:
        return None
    vertices = (inverses @ offsets[bases][..., None])[..., 0]
    slack = offsets - vertices @ normals.T
    np.put_along_axis(slack, bases, np.inf, axis=1)
    if not slack.min() > 0:
        return None

    edges = -inverses.transpose(0, 2, 1).reshape(-1, dimension)
    rates = (edges @ normals.T).reshape(count, dimension, -1)
    neighbours = np.repeat(bases[:, None], dimension, axis=1)
    leaving = np.arange(dimension)
    neighbours[:, leaving, leaving] = (rates / slack[:, None]).argmax(axis=2)
    return np.sort(neighbours, axis=2).reshape(-1, dimension)


def volume_and_areas(normals: Floats, vertices: Floats, bases: Ints) -> tuple[float, Floats]:
    """Measure a simple polytope that holds the origin.

    The volume is a signed sum of orthoschemes (right-angled simplices), one for each order of each vertex's facets.
    It is Lasserre's (1983) recursion, taken a vertex at a time. No term exceeds the body's own size, so little cancels.

    Args:
        normals: of its half-spaces, of unit length.
        vertices: one a row.
        bases: the half-spaces that meet at each vertex, as many as there are dimensions.

    Returns:
        The volume, and the area of the facet on each half-space.

    Raises:
        ConvergenceError: the facets do not close up, as Minkowski's relation Σ area · normal = 0 says they must.
    """
    dimension = normals.shape[1]
    volume = 0.0
    areas = np.zeros(len(normals))
    numbers_per_vertex = dimension**2 * 2**dimension
    for part in slices(len(bases), _HEIGHTS_IN_BATCH // numbers_per_vertex):
        sums = _products_of_heights(_heights(normals[bases[part]], vertices[part]), len(bases[part]))
        by_facet = np.stack([sums[1 << facet] for facet in range(dimension)], axis=1)
        volume += float(sums[0].sum()) / math.factorial(dimension)
        areas += np.bincount(bases[part].ravel(), by_facet.ravel(), len(areas)) / math.factorial(dimension - 1)
    if not (volume > 0 and np.abs(areas @ normals).max() <= _CLOSURE_TOLERANCE * areas.sum()):
        raise ConvergenceError("Rounding spoilt an exact volume, so none is given. The other methods need none.")
    return volume, areas


def _heights(normals: Floats, vertices: Floats) -> list[dict[int, Floats]]:
    """heights[face][facet] at each vertex: the distance from the origin's foot on a face to one more facet.

    A face is a subset of the vertex's facets, written as a bit mask. The distance is measured along the facet's
    normal, projected into the face. Arrays are indexed by facet, coordinate and vertex.
    """
    dimension = normals.shape[1]
    projected = {0: np.ascontiguousarray(normals.transpose(1, 2, 0))}
    heights = []
    for face in range(2**dimension - 1):
        others = [facet for facet in range(dimension) if not face & (1 << facet)]
        units = projected.pop(face)
        units /= np.sqrt(np.einsum("ijv,ijv->iv", units, units))[:, None]
        heights.append(dict(zip(others, np.einsum("ijv,jv->iv", units, vertices.T), strict=True)))
        for place, facet in enumerate(others):
            if 1 << facet > face:  # each smaller face is reached once, through its last facet
                rest = np.delete(units, place, axis=0)
                along = np.einsum("ijv,jv->iv", rest, units[place])
                projected[face | 1 << facet] = rest - along[:, None] * units[place]
    return heights


def _products_of_heights(heights: list[dict[int, Floats]], count: int) -> dict[int, Floats]:
    """For each face, the sum over all the ways down to the vertex of the product of the heights on the way."""
    vertex = len(heights)
    sums: dict[int, Floats] = {vertex: np.ones(count)}
    for face in reversed(range(vertex)):
        sums[face] = np.zeros(count)
        for facet, height in heights[face].items():
            sums[face] += height * sums[face | 1 << facet]
    return sums
