"""The directions in which a set of strips has no end, and the bounded problem that is left without them.

Those directions make up the recession cone (Rockafellar, 1970, section 8).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import EPS, Bools, Floats, Ints, row_lengths
from tightfit.solvers.frames import Frame, column_sizes, pivoted_triangle
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import Strips

# What rounding may leave of terms that cancel, for each column. A quantity is given more room than a row,
# since it inherits the error of the direction.
_ROW_ROUNDING = 8 * EPS
_QUANTITY_ROUNDING = 64 * EPS
_DEPENDENT = 1e-13  # a pivot under this share of the first may belong to a dependent column
_LARGEST_ZEROED = 1e-7  # no larger entry of a direction is put down to rounding
_LEFT_BEHIND = 1e-7  # of a unit step, which is far above the tolerance of the programme
_BALANCING_PASSES = 2

# The quick test of full rank takes this many rows for each column, and asks for far more than rounding could give.
_TEST_ROWS_PER_COLUMN = 8
_PLAINLY_INDEPENDENT = 1e-9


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
        term_sizes = np.abs(target) @ np.abs(self.directions).T
        return np.abs(target @ self.directions.T) > _QUANTITY_ROUNDING * target.shape[1] * term_sizes


def _balanced(rows: Floats) -> tuple[Floats, Floats]:
    """The rows with neither their units nor the columns' left in them, and what the columns were divided by."""
    scale = np.ones(rows.shape[1])
    for _ in range(_BALANCING_PASSES):
        sizes = column_sizes(rows)
        scale = scale * sizes
        rows = rows / sizes
        rows = rows / column_sizes(rows.T)[:, None]
    return rows, scale


def null_space(rows: Floats, *, exact: bool = True) -> tuple[Ints, Floats]:
    """Find the columns that depend on others, by QR with column pivoting (Businger and Golub, 1965).

    Args:
        rows: the matrix.
        exact: whether a direction counts only if it cancels in every row to within the rounding of that
            row's own terms. Otherwise the weakest direction is always among those returned.

    Returns:
        Independent columns, and for each other column a unit direction (as a row) that every row ignores.

    >>> import numpy as np
    >>> from tightfit.solvers.recession import null_space
    >>> columns, directions = null_space(np.array([[1.0, 1.0], [2.0, 2.0]]))
    >>> columns.tolist(), directions.round(3).tolist()
    ([0], [[-0.707, 0.707]])
    """
    size = rows.shape[1]
    scaled, scale = _balanced(rows)
    triangle, order = pivoted_triangle(scaled)
    pivots = np.abs(triangle.diagonal())
    rank = min(int((pivots > _DEPENDENT * pivots[0]).sum()), size if exact else size - 1)
    kept, others = order[:rank], order[rank:]

    directions = np.eye(size)[others]
    if 0 < rank < size:
        directions[:, kept] = -solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
        directions[:, kept] -= np.linalg.lstsq(scaled[:, kept], scaled @ directions.T, rcond=0)[0].T  # refinement
        rounding = _ROW_ROUNDING * size * pivots[0] / pivots[rank - 1]
        directions[np.abs(directions) < min(_LARGEST_ZEROED, rounding)] = 0.0
    if exact:
        allowed = _ROW_ROUNDING * size * (np.abs(scaled) @ np.abs(directions).T)
        cancels = (np.abs(scaled @ directions.T) <= allowed).all(axis=0)
        kept = np.concatenate([kept, others[~cancels]])
        directions = directions[cancels]

    directions = directions / scale
    directions /= column_sizes(directions.T)[:, None]  # so that the squares do not overflow
    return np.sort(kept), directions / row_lengths(directions)[:, None]


def nearly_unbounded(rows: Floats) -> UnboundedSet:
    """The error for rows so nearly dependent that double precision cannot bound their weakest direction."""
    return UnboundedSet(null_space(rows, exact=False)[1])


def _left_behind(normals: Floats) -> tuple[Bools, Floats]:
    """The half-spaces normals @ d <= 0 that some d within all of them is strictly inside, and such a d."""
    count, size = normals.shape
    left_behind = np.zeros(count, bool)
    ray = np.zeros(size)
    cone = Slabs.of(normals, np.full(count, -1.0), np.zeros(count))
    while not left_behind.all():
        best = cone.maximise(-normals[~left_behind].sum(axis=0, keepdims=True))
        gained = (normals @ best.vertices[0] < -_LEFT_BEHIND) & ~left_behind
        if not best.solved[0] or not gained.any():
            break
        left_behind |= gained
        ray += best.vertices[0]
    return left_behind, ray


def _plainly_independent(rows: Floats) -> bool:
    """A quick yes, from rows taken all over the record. A no decides nothing."""
    count, size = rows.shape
    if count < size:
        return False
    stride = max(1, count // (_TEST_ROWS_PER_COLUMN * size))
    return Frame.whitening(rows[::stride]).conditioning > _PLAINLY_INDEPENDENT


def reduce(strips: Strips) -> Reduction:
    """Find the recession cone, and the rows and columns that are bounded without it.

    A half-space that the cone leaves behind can always be met by going far enough, so it limits nothing
    that is bounded. Without those, the cone is the null space of the rows.
    """
    rows = np.flatnonzero(strips.limited)
    two_sided = strips.two_sided
    closing = strips.rows if two_sided.all() else strips.rows[two_sided]
    if _plainly_independent(closing):
        return Reduction(rows, np.arange(strips.size), np.empty((0, strips.size)))
    one_sided = rows[~two_sided[rows]]
    free = Reduction(rows, *null_space(closing))
    if not len(free.directions) or not len(one_sided):
        return free

    # The half-spaces, in the coordinates of the directions that the two-sided rows leave free.
    signs = np.where(np.isfinite(strips.low[one_sided]), 1.0, -1.0)
    facing = strips.rows[one_sided] * signs[:, None]
    normals, scale = _balanced(np.where(free.moves(facing), facing @ free.directions.T, 0.0))
    spanning, _ = null_space(normals)
    ray = np.zeros(len(free.directions))
    if len(spanning):
        frame = Frame.whitening(normals[:, spanning])
        left_behind, u = _left_behind(frame.rows(normals[:, spanning]))
        rows = np.setdiff1d(rows, one_sided[left_behind])
        ray[spanning] = frame.vectors(u)

    outward = (ray / scale) @ free.directions
    columns, directions = null_space(strips.rows[rows])
    return Reduction(rows, columns, directions * np.where(directions @ outward < 0, -1.0, 1.0)[:, None])
