"""A polytope as half-spaces: all of them, or only its facets."""

import numpy as np

from tightfit._utils.arrays import Bools, Floats, up
from tightfit._utils.threads import slices
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import DATA_ROUNDING, Strips

_TOLERANCE = 1e-9  # of the body's size: a hundred times that of the simplex
_LEAST_STEP = 1e-6  # by which a facet is moved out, for a flat set whose offsets are all about zero
_GOALS_IN_BATCH = 512


def halfspaces(strips: Strips) -> tuple[Floats, Floats]:
    """G and h of G @ x <= h, rounded outward: first the finite upper sides of the rows, then the lower.

    >>> import numpy as np
    >>> from tightfit.sets.facets import halfspaces
    >>> from tightfit.solvers.strips import Strips
    >>> G, h = halfspaces(Strips.between(np.array([[1.0]]), np.array([2.0]), np.array([3.0])))
    >>> G.tolist(), h.tolist()
    ([[1.0], [-1.0]], [3.0, -2.0])
    """
    upper = strips.low > -np.inf
    lower = strips.high < np.inf
    normals = np.concatenate([strips.rows[upper], -strips.rows[lower]])
    y = np.concatenate([strips.y[upper], -strips.y[lower]])
    limits = np.concatenate([-strips.low[upper], strips.high[lower]])
    widened = up(y + limits + DATA_ROUNDING * (np.abs(y) + np.abs(limits)))
    offsets = np.where(y == 0, limits, widened)
    return normals + 0.0, offsets + 0.0  # adding zero turns −0 into 0


def irredundant_halfspaces(polytope: Polytope) -> tuple[Floats, Floats]:
    """G and h of the half-spaces that the others do not imply. Leaving one out in error could only enlarge the set."""
    region = polytope.region
    if region is None or not polytope.bounded:
        raise UnboundedSet(polytope.reduction.directions)
    near = region.rows_near()
    G, h = halfspaces(region.strips[near])
    normals, offsets, _ = region.slabs[near].halfspaces()

    kept = np.flatnonzero(_touching(normals, offsets))
    _, first_of_each = np.unique(np.column_stack([G[kept], h[kept]]), axis=0, return_index=True)
    kept = kept[np.sort(first_of_each)]
    kept = kept[_irredundant(normals[kept], offsets[kept])]
    return G[kept], h[kept]


def _touching(normals: Floats, offsets: Floats) -> Bools:
    """Which half-spaces the set reaches the boundary of."""
    slabs = Slabs.below(normals, offsets)
    touching = np.empty(len(offsets), bool)
    for part in slices(len(offsets), _GOALS_IN_BATCH):
        found = slabs.maximise(normals[part])
        reached = np.einsum("ij,ij->i", normals[part], found.vertices)
        room = _TOLERANCE * np.linalg.norm(found.vertices, axis=1)
        touching[part] = ~found.solved | (reached >= offsets[part] - room)
    return touching


def _irredundant(normals: Floats, offsets: Floats) -> Bools:
    """Move each half-space out in turn, and drop it for good if the set does not follow."""
    slabs = Slabs.below(normals, offsets.copy())
    step = max(float(np.abs(offsets).max()), _LEAST_STEP)
    needed = np.ones(len(offsets), bool)
    for row, offset in enumerate(offsets):
        slabs.high[row] = offset + step
        found = slabs.maximise(normals[row : row + 1])
        needed[row] = not found.solved[0] or normals[row] @ found.vertices[0] > offset + _TOLERANCE * step
        slabs.high[row] = offset if needed[row] else np.inf
    return needed
