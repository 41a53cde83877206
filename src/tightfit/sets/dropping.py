"""The union of the polytopes that are left when up to k strips are dropped, with proved limits.

The multipliers of a programme prove a limit for every choice that keeps their rows. Any other choice drops
one of those rows, so branching on them reaches every case. The rows of a conflict branch in the same way.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.sets.facets import halfspaces
from tightfit.solvers.frames import Frame
from tightfit.solvers.interior import Interior, find_interior, natural_widths
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.proof import Proof
from tightfit.solvers.recession import null_space
from tightfit.solvers.strips import Strips

Rows = frozenset[int]


class OverBudget(Exception):
    """The search would take too long."""


@dataclass
class _Budget:
    programmes: float

    def spend(self, programmes: float) -> None:
        self.programmes -= programmes
        if self.programmes < 0:
            raise OverBudget


class Dropping:
    """Up to `most` of the first `count` strips may be dropped. Raises EmptySet if that is plainly too few.

    `budget` is about the seconds that one search may take, counted in programmes so that results repeat.
    """

    def __init__(self, strips: Strips, count: int, most: int, budget: float = 5.0) -> None:
        self.strips, self.count, self.most, self.budget = strips, count, most, budget
        self.widths = natural_widths(strips)
        self.frame = Frame.whitening(strips.rows / self.widths[:, None])
        if not self.frame.conditioning > 1e-15:
            raise UnboundedSet(null_space(strips.rows, exact=False)[1])
        self.rows, self._seen = self.frame.rows(strips.rows), dict[Rows, Interior]()
        left = self._allowed(1)
        # Conflicts that share no row each hold a wrong one.
        self.tainted, self.conflicts = Rows(), 0
        while (support := self._conflict(self.tainted, left)) is not None:
            self.tainted, self.conflicts = self.tainted | support, self.conflicts + 1
            if self.conflicts > most or not support:
                raise EmptySet
        self.offsets = strips.around(self._seen[self.tainted].offsets.origin)
        self.slabs = Slabs.of(self.rows, self.offsets.low, self.offsets.high)

    def _allowed(self, times: float) -> _Budget:
        m, n = self.strips.rows.shape
        return _Budget(times * self.budget / (2.5e-4 + 4e-9 * m * (n + 8) + 1e-8 * n**3))

    def _conflict(self, dropped: Rows, left: _Budget) -> Rows | None:
        """Droppable rows of which one more must go, or None if the rest agree."""
        kept = np.delete(np.arange(len(self.strips)), list(dropped))
        if dropped not in self._seen:
            left.spend(3)
            if len(kept) < self.strips.size:
                raise UnboundedSet(null_space(self.strips.rows[kept], exact=False)[1])
            found = find_interior(self.strips[kept], self.widths[kept], self.frame, self.rows[kept])
            none = np.empty(0)
            self._seen[dropped] = replace(found, offsets=replace(found.offsets, low=none, high=none, rounding=none))
        support = self._seen[dropped].support
        return None if support is None else self._droppable(kept[support])

    def _droppable(self, rows: Ints) -> Rows:
        return Rows(rows[rows < self.count].tolist())

    def _solve(self, dropped: Rows, goals: Floats, chosen: list[int], best: Proof, left: _Budget) -> list[Rows]:
        """Raise `best` to cover these goals without these rows, and return the rows that each rests on."""
        left.spend(1 + 0.1 * len(chosen))
        low, high = self.slabs.low.copy(), self.slabs.high.copy()
        low[list(dropped)], high[list(dropped)] = -np.inf, np.inf
        found = replace(self.slabs, low=low, high=high).maximise(self.frame.rows(goals[chosen]))
        duals = found.duals * found.solved[:, None]
        proof = Proof.of(self.strips.rows, self.offsets, goals[chosen], found.bases, duals)
        best.bound[chosen] = np.maximum(best.bound[chosen], proof.bound)
        best.leak[chosen] = np.maximum(best.leak[chosen], proof.leak)
        return [self._droppable(basis[weights != 0]) for basis, weights in zip(found.bases, duals, strict=True)]

    def _nothing(self, goals: Floats) -> Proof:
        return Proof(goals, self.offsets.origin, np.full(len(goals), -np.inf), np.zeros(goals.shape))

    def outer(self, goals: Floats) -> Proof:
        """Quick and loose: of one more basis than there are wrong rows, all disjoint, one is clean."""
        best, level = self._nothing(goals), {self.tainted: list(range(len(goals)))}
        left = self._allowed(2 + len(goals) / 500)
        for _ in range(self.most - self.conflicts + 1):
            following = defaultdict(list)
            for dropped, chosen in level.items():
                for k, basis in zip(chosen, self._solve(dropped, goals, chosen, best, left), strict=True):
                    following[dropped | basis].append(k)
            level = following
        return best

    @cached_property
    def certain(self) -> Rows:
        """The rows that are wrong in every case: their strips miss even the outer limits."""
        n, broken = self.strips.size, np.flatnonzero(self.offsets.slack[: self.count] < 0)
        above = self.offsets.high[broken] < 0  # the side that the origin breaks
        part = self.strips[broken]
        sides = [
            replace(part[above], high=part.high[above] + np.inf),
            replace(part[~above], low=part.low[~above] - np.inf),
        ]
        G, h = halfspaces(sides[0] + sides[1])
        extent = self.outer(np.concatenate([np.eye(n), -np.eye(n)])).extent() if len(broken) else None
        if extent is None:
            return Rows()
        return Rows(np.r_[broken[above], broken[~above]][-self.outer(-G).upper(extent) > h].tolist())

    @cached_property
    def roots(self) -> list[Rows]:
        """Choices of rows to drop that leave no conflict, smallest first. Every such choice contains one of them."""
        level, found = {self.certain}, list[Rows]()
        left = self._allowed(1)
        for size in range(len(self.certain), self.most + 1):
            following: set[Rows] = set()
            for dropped in sorted(level, key=sorted):
                if not any(root <= dropped for root in found):
                    support = self._conflict(dropped, left)
                    found += [dropped] if support is None else []
                    following |= {dropped | {row} for row in support or () if size < self.most}
            level = following
        if not found:
            raise EmptySet
        return found

    def exact(self, goals: Floats) -> Proof:
        """The whole tree."""
        best, levels = self._nothing(goals), [defaultdict[Rows, set[int]](set) for _ in range(self.most + 2)]
        for root in self.roots:
            levels[len(root)][root] = set(range(len(goals)))
        left = self._allowed(1)
        for size, level in enumerate(levels[:-1]):
            if len(level) > left.programmes:
                raise OverBudget
            for dropped, members in level.items():
                chosen = sorted(members)
                for k, basis in zip(chosen, self._solve(dropped, goals, chosen, best, left), strict=True):
                    for row in basis if size < self.most else ():
                        levels[size + 1][dropped | {row}].add(k)
        return best


def fewest(strips: Strips, count: int) -> Ints | None:
    """The fewest of the first `count` strips whose removal leaves no conflict, if that is quick to find."""
    try:
        least = Dropping(strips, count, 30, 0.3).conflicts
        for most in range(least, least + 3):
            try:
                return np.array(sorted(Dropping(strips, count, most, 0.3).roots[0]), int)
            except EmptySet:
                continue
    except (OverBudget, EmptySet, UnboundedSet):
        pass
    return None
