"""The volume and the facet areas of a simple polytope, from its vertices.

The volume is a signed sum of orthoschemes (right-angled simplices), one for each order of each vertex's facets.
It is Lasserre's (1983) recursion, taken a vertex at a time. No term exceeds the body's own size, so little cancels.
"""

import math

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError

_NUMBERS_IN_BATCH = 2**22  # 32 MB
_CLOSURE_TOLERANCE = 1e-7  # of the whole area, which is a hundred times the usual perturbation of the facets


def volume_and_areas(normals: Floats, vertices: Floats, bases: Ints) -> tuple[float, Floats]:
    """Measure a polytope that holds the origin.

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
    for part in slices(len(bases), _NUMBERS_IN_BATCH // numbers_per_vertex):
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
