"""A polytope as half-spaces: all of them, or only its walls."""

import numpy as np

from tightfit._utils.arrays import Floats, up
from tightfit._utils.threads import slices
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import DATA_ROUNDING, Strips


def halfspaces(strips: Strips) -> tuple[Floats, Floats]:
    """G and h of G @ x <= h: first the finite upper sides of the rows, then the lower."""
    upper, lower = strips.low > -np.inf, strips.high < np.inf
    y = np.concatenate([strips.y[upper], -strips.y[lower]])
    limit = np.concatenate([-strips.low[upper], strips.high[lower]])
    h = np.where(y == 0, limit, up(y + limit + DATA_ROUNDING * (np.abs(y) + np.abs(limit))))
    return np.concatenate([strips.rows[upper], -strips.rows[lower]]) + 0.0, h + 0.0


def walls(polytope: Polytope) -> tuple[Floats, Floats]:
    """The half-spaces that the others do not imply. Leaving one out in error could only enlarge the set."""
    region = polytope.region
    if region is None or not polytope.bounded:
        raise UnboundedSet(polytope.reduction.directions)
    near = region.rows_near()
    G, h = halfspaces(region.strips[near])
    normals, offsets, _ = region.slabs[near].halfspaces()
    count = len(offsets)
    slabs = Slabs(normals, np.full(count, -np.inf), offsets, np.ones(count))
    touching = np.empty(count, bool)
    for part in slices(count, 512):
        found = slabs.maximise(normals[part])
        room = 1e-9 * np.linalg.norm(found.vertices, axis=1)
        touching[part] = ~found.solved | (np.einsum("ij,ij->i", normals[part], found.vertices) >= offsets[part] - room)
    kept = np.flatnonzero(touching)
    kept = kept[np.sort(np.unique(np.column_stack([G[kept], h[kept]]), axis=0, return_index=True)[1])]
    slabs, step = slabs[kept], max(float(np.abs(offsets[kept]).max()), 1e-6)
    needed = np.ones(len(kept), bool)
    for k, limit in enumerate(offsets[kept]):
        slabs.high[k] = limit + step
        found = slabs.maximise(slabs.rows[k : k + 1])
        needed[k] = not found.solved[0] or slabs.rows[k] @ found.vertices[0] > limit + 1e-9 * step
        slabs.high[k] = limit if needed[k] else np.inf
    return G[kept[needed]], h[kept[needed]]
