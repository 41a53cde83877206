"""The directions in which a set of strips has no end, and the bounded problem that is left without them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import EPS, Bools, Floats, Ints, row_lengths
from tightfit.solvers.frames import Frame, column_sizes, pivoted_triangle
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import Strips


@dataclass(frozen=True)
class Reduction:
    """With only `rows` kept and all but `columns` held at zero, the set is bounded.

    That changes no quantity that is constant along `directions` (one a row).
    """

    rows: Ints
    columns: Ints
    directions: Floats

    def moves(self, target: Floats) -> Bools:
        """Whether each quantity (down) changes along each direction (across), by more than rounding."""
        allowance = 64 * EPS * target.shape[1]
        return np.abs(target @ self.directions.T) > allowance * (np.abs(target) @ np.abs(self.directions).T)


def balanced(rows: Floats) -> tuple[Floats, Floats]:
    """The rows with neither their units nor the columns' left in them, and what the columns were divided by."""
    scale = np.ones(rows.shape[1])
    for _ in range(2):
        sizes = column_sizes(rows)
        rows, scale = rows / sizes, scale * sizes
        rows = rows / column_sizes(rows.T)[:, None]
    return rows, scale


def null_space(rows: Floats, *, exact: bool = True) -> tuple[Ints, Floats]:
    """Independent columns, and for each other column a direction (as a row) that every row ignores.

    With `exact`, a direction counts only if it cancels in every row to within the rounding of that
    row's own terms. Without it, the weakest direction is always among those returned.
    """
    n = rows.shape[1]
    scaled, scale = balanced(rows)
    triangle, order = pivoted_triangle(scaled)
    diagonal = np.abs(triangle.diagonal())
    rank = min(int((diagonal > 1e-13 * diagonal[0]).sum()), n if exact else n - 1)
    kept, others = order[:rank], order[rank:]
    directions = np.eye(n)[others]
    if 0 < rank < n:
        corner = triangle[:rank, :rank]
        directions[:, kept] = -solve_triangular(corner, triangle[:rank, rank:]).T
        directions[:, kept] -= np.linalg.lstsq(scaled[:, kept], scaled @ directions.T, rcond=0)[0].T
        directions[np.abs(directions) < min(1e-7, 8 * EPS * n * diagonal[0] / diagonal[rank - 1])] = 0.0
    if exact:
        allowed = 8 * EPS * n * (np.abs(scaled) @ np.abs(directions).T)
        cancels = (np.abs(scaled @ directions.T) <= allowed).all(axis=0)
        kept, directions = np.concatenate([kept, others[~cancels]]), directions[cancels]
    directions = directions / scale
    directions /= column_sizes(directions.T)[:, None]
    return np.sort(kept), directions / row_lengths(directions)[:, None]


def _outrun(normals: Floats) -> tuple[Bools, Floats]:
    """The half-spaces normals @ d <= 0 that some d satisfying all of them leaves behind, and such a d."""
    count, n = normals.shape
    left_behind, ray = np.zeros(count, bool), np.zeros(n)
    cone = Slabs.of(normals, np.full(count, -1.0), np.zeros(count))
    while not left_behind.all():
        best = cone.maximise(-normals[~left_behind].sum(axis=0, keepdims=True))
        gained = (normals @ best.vertices[0] < -1e-7) & ~left_behind
        if not best.solved[0] or not gained.any():
            break
        left_behind |= gained
        ray += best.vertices[0]
    return left_behind, ray


def reduce(strips: Strips) -> Reduction:
    """Find the recession cone.

    A half-space that the cone leaves behind can always be met by going far enough, so it limits nothing
    that is bounded. Without those, the cone is the null space of the rows.
    """
    rows = np.flatnonzero(np.isfinite(strips.low) | np.isfinite(strips.high))
    one_sided = rows[~strips.two_sided[rows]]
    columns, directions = null_space(strips.rows[strips.two_sided])
    if not len(directions) or not len(one_sided):
        return Reduction(rows, columns, directions)
    facing = strips.rows[one_sided] * np.where(np.isfinite(strips.low[one_sided]), 1.0, -1.0)[:, None]
    normals = np.where(Reduction(rows, columns, directions).moves(facing), facing @ directions.T, 0.0)
    normals, scale = balanced(normals)
    spanning, _ = null_space(normals)
    ray = np.zeros(len(directions))
    if len(spanning):
        frame = Frame.whitening(normals[:, spanning])
        left_behind, u = _outrun(frame.rows(normals[:, spanning]))
        rows, ray[spanning] = np.setdiff1d(rows, one_sided[left_behind]), frame.vectors(u)
    outward = (ray / scale) @ directions
    columns, directions = null_space(strips.rows[rows])
    return Reduction(rows, columns, directions * np.where(directions @ outward < 0, -1.0, 1.0)[:, None])
