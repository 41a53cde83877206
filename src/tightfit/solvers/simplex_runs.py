"""Running the simplex kernel for many goals on one set of rows: how each run starts, and how they are shared out."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from tightfit._kernels.bases import Basis, empty_basis
from tightfit._kernels.simplex import Programme, Start, maximise_each
from tightfit._utils import progress
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import in_parallel, slices
from tightfit.solvers.first_order import RoughSolver
from tightfit.solvers.frames import LAPACK_BLOCK
from tightfit.solvers.optima import Optima

#: The distance of the farthest vertex over that of the near rows, as a first guess.
REACH = 4.0
#: From this many unknowns on, a first-order method finds the bases sooner than the simplex does.
MANY_UNKNOWNS = 20
#: From this many on, an inverse takes so long that LAPACK should make it, and a last optimum is worth keeping.
VERY_MANY_UNKNOWNS = 128

# The measured best settings, with the reach in units of the near rows' distance. A far start has a true basis or
# none. A near one has a guessed basis, whose nearly parallel rows would spoil the inverse.
_FAR_START = Start(reach=REACH, least_pivot=1e-14, listed_share=0.3, broken_share=0.75)
_NEAR_START = Start(reach=0.1, least_pivot=1e-2, listed_share=-0.1, broken_share=0.3)

# One call of the kernel takes few enough goals to share among threads, and to let Ctrl-C through.
_MOST_GOALS_IN_CALL = 64
_MOST_UNKNOWNS_IN_CALL = 400
_GOALS_IN_CHAIN = 128  # which take a few pivots each, after the first
_ROUGH_GOALS_TOGETHER = 64  # enough to keep a matrix product at full speed
_FEWEST_UNKNOWNS_IN_HALF = 800  # under which splitting the goals costs more than a second thread gains
_SECONDS_PER_OPERATION = 3e-10

_FEWEST_ROUGH_GOALS = 4  # that repay setting up the first-order method
_SPARSE = 0.5  # the share of a basis that has multipliers, under which the goals concern separate rows
_SIGNIFICANT_DUAL = 1e-9
_LARGEST_INVERSE = 1e5  # beyond it the rows are nearly dependent, and the kernel must choose among them


class SimplexRuns:
    """The simplex on low <= rows @ u <= high.

    Args:
        rows: of unit length.
        low: their lower limits.
        high: their upper limits.
        unit: the distance of the near rows.
        goals: of unit length.
        found: where the answers go. Its bases count the coordinates as the first rows.
    """

    def __init__(self, rows: Floats, low: Floats, high: Floats, unit: float, goals: Floats, found: Optima) -> None:
        self._size = size = goals.shape[1]
        self._unit = unit
        self._goals = goals
        self._found = found
        unlimited = np.full(size, np.inf)
        rows = np.concatenate([np.eye(size), rows])
        low = np.concatenate([-unlimited, low])
        high = np.concatenate([unlimited, high])
        self._programme = Programme(rows, np.ascontiguousarray(rows.T), low, high)

    def begin(self) -> None:
        """Solve for every goal, in the way that suits the size of the problem."""
        chosen = np.arange(len(self._goals))
        if self._size < MANY_UNKNOWNS or len(chosen) < _FEWEST_ROUGH_GOALS or self._rough_solver is None:
            self._from_bases(chosen)
            return
        if self._size >= VERY_MANY_UNKNOWNS:
            probe = chosen[[len(chosen) // 4]]  # not the first, which is often an intercept
            self._from_rough_optima(probe)
            if self._sparse(probe):
                self._in_chains(chosen)
                return
        for_two_threads = max(-(-len(chosen) // 2), _FEWEST_UNKNOWNS_IN_HALF // self._size)
        self._share_out(self._from_rough_optima, chosen, min(_ROUGH_GOALS_TOGETHER, for_two_threads))

    def resume(self, chosen: Ints) -> None:
        """Go on with some goals, whose optima break rows that have joined since."""
        self._found.vertices[~self._found.solved] = 0.0
        if self._size >= VERY_MANY_UNKNOWNS and len(chosen) > 1 and self._sparse(chosen):
            self._in_chains(chosen)
        else:
            self._from_bases(chosen)

    def _sparse(self, chosen: Ints) -> bool:
        """Whether few rows have multipliers, as with groups. Most of an optimum then serves the next goal too."""
        return bool((np.abs(self._found.duals[chosen]) > _SIGNIFICANT_DUAL).mean() < _SPARSE)

    def _in_chains(self, chosen: Ints) -> None:
        self._share_out(partial(self._run, _FAR_START), chosen, _GOALS_IN_CHAIN)

    def _from_bases(self, chosen: Ints) -> None:
        together = min(_MOST_GOALS_IN_CALL, max(1, _MOST_UNKNOWNS_IN_CALL // self._size))
        self._share_out(partial(self._run_separately, _FAR_START), chosen, together)

    @cached_property
    def _rough_solver(self) -> RoughSolver | None:
        rows, _, low, high = self._programme
        real = slice(self._size, None)
        return RoughSolver.of(rows[real], low[real], high[real], self._unit)

    def _from_rough_optima(self, chosen: Ints) -> None:
        assert self._rough_solver is not None
        vertices, bases = self._rough_solver.maximise(self._goals[chosen])
        self._found.vertices[chosen] = vertices
        self._found.bases[chosen] = self._size + bases
        self._run_separately(_NEAR_START, chosen)

    def _share_out(self, run: Callable[[Ints], None], chosen: Ints, together: int) -> None:
        """Run equal parts of at most `together` goals."""
        if len(chosen) <= together:
            run(chosen)
            return
        parts = np.array_split(chosen, len(slices(len(chosen), together)))
        seconds = len(chosen) * self._size * self._programme.rows.size * _SECONDS_PER_OPERATION
        with progress.task("Solving linear programmes", len(chosen)) as advance:

            def job(part: Ints) -> None:
                run(part)
                advance(len(part))

            in_parallel(job, parts, seconds=seconds)

    def _run_separately(self, start: Start, chosen: Ints) -> None:
        """Run each goal from its own basis."""
        if self._size < VERY_MANY_UNKNOWNS:
            self._run(start, chosen)
            return
        for place, goal in enumerate(chosen):
            self._run(start, chosen[place : place + 1], self._inverted(self._found.bases[goal]))

    def _inverted(self, members: Ints) -> Basis | None:
        """A basis with its inverse, or None if there are no rows yet or they are dependent."""
        if members[0] < 0:
            return None
        factors, pivots, singular = lapack.dgetrf(self._programme.rows[members].T, overwrite_a=True)
        if singular:
            return None
        transposed, _ = lapack.dgetri(factors, pivots, lwork=LAPACK_BLOCK * self._size, overwrite_lu=True)
        if not np.abs(transposed).max() < _LARGEST_INVERSE:
            return None
        return empty_basis(self._size)._replace(members=members.copy(), inverse=transposed.T)

    def _run(self, start: Start, chosen: Ints, inverted: Basis | None = None) -> None:
        """One call of the kernel."""
        found = self._found
        bases = found.bases[chosen]
        vertices = found.vertices[chosen]
        duals = np.empty(bases.shape)
        solved = np.empty(len(chosen), bool)
        count = len(self._programme.rows)
        maximise_each(
            self._programme,
            self._goals[chosen],
            start._replace(reach=start.reach * self._unit),
            bases,
            vertices,
            duals,
            solved,
            inverted or empty_basis(self._size),
            inverted is not None,
            np.empty(count),
            np.empty(count + 1, np.int64),
        )
        found.bases[chosen] = bases
        found.vertices[chosen] = vertices
        found.duals[chosen] = duals
        found.solved[chosen] = solved
