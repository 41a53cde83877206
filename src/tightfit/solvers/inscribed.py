"""The ellipsoid of largest volume inside a polytope and a movable cube (Boyd and Vandenberghe, 2004, section 8.4).

The ellipsoid is u + L @ (the unit ball). A triangular L has the product of its diagonal as its determinant, so norm
and exponential cones do the work of the semidefinite ones.
"""

import numpy as np
import scipy

from tightfit._utils.arrays import Floats, row_lengths
from tightfit.solvers.conic import Cone, minimise
from tightfit.solvers.enclosing import Flat

# Constraint generation. About four half-spaces for each dimension are facets.
_FIRST_FACETS_PER_DIMENSION = 6
_JOINING_FACETS_PER_DIMENSION = 4
_MOST_ROUNDS = 20
_TOLERANCE = 1e-4  # in a body of about unit size; the ellipsoid only proposes a centre


class _Unknowns:
    """Where the unknowns stand in the programme: u, then t, then L, then the logarithms of its diagonal."""

    def __init__(self, dimension: int, shifts: int) -> None:
        self.dimension = dimension
        self.down, self.across = np.tril_indices(dimension)
        self.first_of_root = dimension + shifts
        self.first_of_logs = self.first_of_root + len(self.down)
        self.count = self.first_of_logs + dimension

    def halfspace(self, normal: Floats, offset: float, shift: Floats) -> Cone:
        """normal @ u + ‖normal @ L‖ <= offset + shift @ t."""
        values = np.r_[-normal, shift, normal[self.down]]
        rows = np.r_[np.zeros(self.first_of_root, int), 1 + self.across]
        matrix = scipy.sparse.coo_matrix((values, (rows, np.arange(len(values)))), (self.dimension + 1, self.count))
        return "norm", matrix, np.append(offset, np.zeros(self.dimension))

    def logarithms(self) -> list[Cone]:
        """exp(logarithm) <= its entry of the diagonal, for each."""
        cones: list[Cone] = []
        for axis, place in enumerate(np.flatnonzero(self.down == self.across)):
            columns = [self.first_of_logs + axis, self.first_of_root + place]
            matrix = scipy.sparse.coo_matrix(([1.0, 1.0], ([0, 2], columns)), (3, self.count))
            cones.append(("exponential", matrix, np.array([0.0, 1.0, 0.0])))
        return cones

    def split(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """u, t and L."""
        root = np.zeros((self.dimension, self.dimension))
        root[self.down, self.across] = x[self.first_of_root : self.first_of_logs]
        return x[: self.dimension], x[self.dimension : self.first_of_root], root


def inscribed(
    normals: Floats, offsets: Floats, target: Floats, radius: float, within: Flat
) -> tuple[Floats, Floats] | None:
    """Find the largest ellipsoid with normals @ u <= offsets and |target @ u − c| <= radius.

    Args:
        normals: of the polytope's half-spaces, of unit length.
        offsets: of those half-spaces.
        target: the quantities that the cube limits, one a row.
        radius: of the cube.
        within: where its centre c may be.

    Returns:
        The ellipsoid's centre and c, or None if the solver finds none.
    """
    dimension = normals.shape[1]
    origin, directions = within
    unknowns = _Unknowns(dimension, directions.shape[1])
    cost = -np.r_[np.zeros(unknowns.first_of_logs), np.ones(dimension)]
    cube = [
        unknowns.halfspace(sign * quantity, radius + sign * start, sign * shift)
        for quantity, start, shift in zip(target, origin, directions, strict=True)
        for sign in (1, -1)
    ]
    fixed = cube + unknowns.logarithms()

    chosen = np.argsort(offsets)[: _FIRST_FACETS_PER_DIMENSION * dimension]
    no_shift = np.zeros(directions.shape[1])
    for _ in range(_MOST_ROUNDS):
        facets = [unknowns.halfspace(normals[row], offsets[row], no_shift) for row in chosen]
        found = minimise(cost, fixed + facets)
        if found is None:
            return None
        center, shift, root = unknowns.split(found[0])
        excess = normals @ center + row_lengths(normals @ root) - offsets
        wanted = min(_JOINING_FACETS_PER_DIMENSION * dimension, (excess > _TOLERANCE).sum())
        joining = np.setdiff1d(np.argsort(-excess)[:wanted], chosen)
        if not len(joining):
            break
        chosen = np.concatenate([chosen, joining])
    return center, origin + directions @ shift
