"""The union of the polytopes that are left when up to k strips are dropped, with proved limits.

The multipliers of a programme prove a limit for every choice that keeps their rows. Any other choice drops
one of those rows, so branching on them reaches every case (Matoušek, 1995). The rows of a conflict branch
in the same way.
"""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.sets.facets import halfspaces
from tightfit.solvers.frames import SINGULAR, Frame
from tightfit.solvers.interior import find_interior, natural_widths
from tightfit.solvers.optima import box_goals
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.proof import Proof
from tightfit.solvers.recession import nearly_unbounded
from tightfit.solvers.strips import Strips

Rows = frozenset[int]

# A budget is counted in programmes, so that results repeat. These measured times convert it from seconds.
_SECONDS = 5.0
_SECONDS_PER_CALL = 2.5e-4
_SECONDS_PER_NUMBER = 4e-9
_NUMBERS_BESIDE_ROW = 8  # its limits and their copies
_SECONDS_PER_PIVOTED_NUMBER = 1e-8
_PROGRAMMES_PER_CONFLICT = 3
_PROGRAMMES_PER_FURTHER_GOAL = 0.1
_GOALS_PER_BUDGET = 500  # the outer limits are the last resort, so their budget grows with the question

# `fewest` only serves an error message, so it must be quick.
_QUICK_SECONDS = 0.3
_MOST_CONFLICTS = 30
_COUNTS_TRIED = 3


class OverBudget(Exception):
    """The search would take too long."""


@dataclass
class _Budget:
    programmes: float

    def spend(self, programmes: float) -> None:
        self.programmes -= programmes
        if self.programmes < 0:
            raise OverBudget


@dataclass(frozen=True)
class _Verdict:
    """The deepest point of some rows, and droppable ones of which one more must go. None if they all agree."""

    point: Floats
    conflict: Rows | None


class Dropping:
    """The points that break at most a few of the strips.

    Args:
        strips: the droppable strips, and then those that must hold.
        count: how many are droppable.
        most: how many of those may be dropped.
        budget: about the seconds that one search may take before it raises OverBudget.

    Attributes:
        strips: as given.
        frame: coordinates in which the rows, over their widths, are orthonormal.
        conflicts: a floor under the number of rows that must go.

    Raises:
        EmptySet: `most` is plainly too few.

    >>> import numpy as np
    >>> from tightfit.sets.dropping import Dropping
    >>> from tightfit.solvers.strips import Strips
    >>> readings = Strips(np.ones((3, 1)), np.array([0.0, 0.5, 9.0]), -np.ones(3), np.ones(3))
    >>> Dropping(readings, 3, 1).roots
    [frozenset({2})]
    """

    def __init__(self, strips: Strips, count: int, most: int, budget: float = _SECONDS) -> None:
        self.strips = strips
        self._count = count
        self._most = most
        self._seconds = budget
        self._widths = natural_widths(strips)
        self.frame = Frame.whitening(strips.rows / self._widths[:, None])
        if not self.frame.conditioning > SINGULAR:
            raise nearly_unbounded(strips.rows)
        self._rows = self.frame.rows(strips.rows)
        self._verdicts: dict[Rows, _Verdict] = {}

        # Conflicts that share no row each hold a wrong one.
        self.conflicts = 0
        self._in_conflict = Rows()
        left = self._budget()
        while (verdict := self._verdict(self._in_conflict, left)).conflict is not None:
            self.conflicts += 1
            self._in_conflict |= verdict.conflict
            if self.conflicts > most or not verdict.conflict:
                raise EmptySet
            if len(strips) - len(self._in_conflict) < strips.size:
                break  # too few rows are left to show anything more
        self._offsets = strips.around(verdict.point)
        self._slabs = Slabs.of(self._rows, self._offsets.low, self._offsets.high)

    @cached_property
    def certain(self) -> Rows:
        """The rows that are wrong in every case: their strips miss even the outer limits."""
        broken = np.flatnonzero(self._offsets.slack[: self._count] < 0)
        if not len(broken):
            return Rows()
        extent = self.outer(box_goals(self.strips.size)).extent()
        if extent is None:
            return Rows()
        # Only the side that the origin breaks can miss the set.
        above = broken[self._offsets.high[broken] < 0]
        below = np.setdiff1d(broken, above)
        upper_sides = replace(self.strips[above], high=np.full(len(above), np.inf))
        lower_sides = replace(self.strips[below], low=np.full(len(below), -np.inf))
        normals, offsets = halfspaces(upper_sides + lower_sides)
        least = -self.outer(-normals).upper(extent)
        return Rows(np.r_[above, below][least > offsets].tolist())

    @cached_property
    def roots(self) -> list[Rows]:
        """Choices of rows to drop that leave no conflict, smallest first. Every such choice contains one of them."""
        roots: list[Rows] = []
        level = {self.certain}
        left = self._budget()
        for size in range(len(self.certain), self._most + 1):
            following: set[Rows] = set()
            for dropped in sorted(level, key=sorted):
                if any(root <= dropped for root in roots):
                    continue
                conflict = self._verdict(dropped, left).conflict
                if conflict is None:
                    roots.append(dropped)
                elif size < self._most:
                    following |= {dropped | {row} for row in conflict}
            level = following
        if not roots:
            raise EmptySet
        return roots

    def outer(self, goals: Floats) -> Proof:
        """Quick and loose limits: of one more basis than there are wrong rows, all disjoint, one is clean."""
        best = self._empty_proof(goals)
        left = self._budget(2 + len(goals) / _GOALS_PER_BUDGET)
        level = {self._in_conflict: list(range(len(goals)))}
        for _ in range(self._most - self.conflicts + 1):
            following = defaultdict(list)
            for dropped, chosen in level.items():
                for goal, basis in self._cover(best, dropped, chosen, left).items():
                    following[dropped | basis].append(goal)
            level = following
        return best

    def exact(self, goals: Floats) -> Proof:
        """The tightest limits, from the whole tree."""
        return self.by_count(goals)[-1]

    def by_count(self, goals: Floats) -> list[Proof]:
        """The tightest limits if no row is dropped, if one may be, and so on. An empty set has bounds of −∞."""
        best = self._empty_proof(goals)
        proofs = []
        levels = [defaultdict[Rows, set[int]](set) for _ in range(self._most + 1)]
        for root in self.roots:
            levels[len(root)][root] = set(range(len(goals)))
        left = self._budget()
        for size, level in enumerate(levels):
            if len(level) > left.programmes:
                raise OverBudget
            for dropped, chosen in level.items():
                bases = self._cover(best, dropped, sorted(chosen), left)
                if size == self._most:
                    continue
                for goal, basis in bases.items():
                    for row in basis:
                        levels[size + 1][dropped | {row}].add(goal)
            proofs.append(deepcopy(best))
        return proofs

    def _budget(self, multiple: float = 1) -> _Budget:
        count, size = self.strips.rows.shape
        reading = _SECONDS_PER_NUMBER * count * (size + _NUMBERS_BESIDE_ROW)
        pivoting = _SECONDS_PER_PIVOTED_NUMBER * size**3
        return _Budget(multiple * self._seconds / (_SECONDS_PER_CALL + reading + pivoting))

    def _verdict(self, dropped: Rows, left: _Budget) -> _Verdict:
        """Whether the other rows agree."""
        if dropped not in self._verdicts:
            left.spend(_PROGRAMMES_PER_CONFLICT)
            kept = np.delete(np.arange(len(self.strips)), list(dropped))
            if len(kept) < self.strips.size:
                raise nearly_unbounded(self.strips.rows[kept])
            found = find_interior(self.strips[kept], self._widths[kept], self.frame, self._rows[kept])
            conflict = None if found.support is None else self._droppable(kept[found.support])
            self._verdicts[dropped] = _Verdict(found.offsets.origin, conflict)
        return self._verdicts[dropped]

    def _droppable(self, rows: Ints) -> Rows:
        return Rows(rows[rows < self._count].tolist())

    def _empty_proof(self, goals: Floats) -> Proof:
        """The proof for a union of no sets."""
        return Proof(goals, self._offsets.origin, np.full(len(goals), -np.inf), np.zeros(goals.shape))

    def _cover(self, best: Proof, dropped: Rows, chosen: list[int], left: _Budget) -> dict[int, Rows]:
        """Raise `best` to cover the chosen goals without the dropped rows. Returns the rows that each rests on."""
        left.spend(1 + _PROGRAMMES_PER_FURTHER_GOAL * len(chosen))
        slabs = replace(self._slabs, low=self._slabs.low.copy(), high=self._slabs.high.copy())
        slabs.low[list(dropped)] = -np.inf
        slabs.high[list(dropped)] = np.inf
        goals = best.goals[chosen]
        found = slabs.maximise(self.frame.rows(goals))
        duals = found.duals * found.solved[:, None]
        proof = Proof.of(self.strips.rows, self._offsets, goals, found.bases, duals)
        best.bound[chosen] = np.maximum(best.bound[chosen], proof.bound)
        best.leak[chosen] = np.maximum(best.leak[chosen], proof.leak)
        return {goal: self._droppable(found.bases[place, duals[place] != 0]) for place, goal in enumerate(chosen)}


def fewest(strips: Strips, count: int) -> Ints | None:
    """The fewest of the first `count` strips whose removal leaves no conflict, if that is quick to find."""
    try:
        least = Dropping(strips, count, _MOST_CONFLICTS, _QUICK_SECONDS).conflicts
        for most in range(least, least + _COUNTS_TRIED):
            try:
                return np.array(sorted(Dropping(strips, count, most, _QUICK_SECONDS).roots[0]), int)
            except EmptySet:
                continue
    except (OverBudget, EmptySet, UnboundedSet):
        pass
    return None
