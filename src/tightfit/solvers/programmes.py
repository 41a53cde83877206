"""Linear programmes on a working set of rows, each checked by its dual, with HiGHS for the failures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.simplex import FEASIBLE, SOLVED, maximise_each
from tightfit._utils.arrays import Bools, Floats, Ints, row_lengths
from tightfit._utils.threads import in_parallel, slices
from tightfit.solvers.highs import maximise_with_highs


@dataclass(frozen=True)
class Optima:
    """For each goal: a vertex, and multipliers with goal ≈ duals @ rows[bases].

    Where `solved` is false the set was found empty or unbounded, and the vertex means nothing.
    """

    vertices: Floats
    bases: Ints
    duals: Floats
    solved: Bools

    @property
    def deciding(self) -> Ints:
        """The rows that some optimum rests on."""
        return np.unique(self.bases[self.duals != 0])


@dataclass(frozen=True)
class Slabs:
    """low <= rows @ u <= high with rows of unit length; `lengths` are what they were divided by."""

    rows: Floats
    low: Floats
    high: Floats
    lengths: Floats

    @classmethod
    def of(cls, rows: Floats, low: Floats, high: Floats) -> Self:
        """Normalise the rows."""
        lengths = row_lengths(rows)
        lengths[lengths == 0] = 1.0
        with np.errstate(over="ignore"):
            return cls(np.ascontiguousarray(rows / lengths[:, None]), low / lengths, high / lengths, lengths)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Ints | Bools) -> "Slabs":
        return Slabs(self.rows[index], self.low[index], self.high[index], self.lengths[index])

    def __add__(self, other: "Slabs") -> "Slabs":
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Slabs(*(np.concatenate(pair) for pair in parts))

    @property
    def distances(self) -> Floats:
        """From the origin to the nearer side of each row; negative if the origin breaks it."""
        return np.minimum(self.high, -self.low)

    def halfspaces(self) -> tuple[Floats, Floats, Ints]:
        """The finite sides as normals @ u <= offsets, and the row that each came from."""
        upper, lower = np.flatnonzero(self.high < np.inf), np.flatnonzero(self.low > -np.inf)
        normals = np.concatenate([self.rows[upper], -self.rows[lower]])
        return normals, np.concatenate([self.high[upper], -self.low[lower]]), np.concatenate([upper, lower])

    def maximise(self, goals: Floats, likely: Ints | None = None) -> Optima:
        """Solve one programme for each goal. The multipliers are for the rows before they were normalised.

        The work starts from the `likely` rows, or else from the nearest. A row joins when a vertex breaks it.
        """
        count, n = goals.shape
        sizes = row_lengths(goals)
        goals = goals / np.where(sizes > 0, sizes, 1.0)[:, None]
        distances = self.distances
        if len(self) <= 64 + 6 * n:
            likely = np.arange(len(self))
        elif likely is None:
            likely = np.sort(np.argpartition(distances, 16 + 6 * n)[: 16 + 6 * n])
        near = np.sort(np.abs(distances[likely]))[: 2 * n]
        reach = 4 * float(near[near < np.inf].max(initial=0.0)) or 1.0

        found = Optima(np.zeros((count, n)), np.full((count, n), -1), np.zeros((count, n)), np.zeros(count, bool))
        active, unsettled = likely, np.arange(count)
        while len(unsettled):
            self[active]._solve(goals, unsettled, reach, found)
            if len(active) == len(self):
                break
            joining, broken = self._broken(found.vertices[unsettled], distances, active)
            active, unsettled = np.concatenate([active, joining]), unsettled[broken]

        real = found.bases >= n
        bases = active[np.where(real, found.bases - n, 0)]
        duals = np.where(real, found.duals, 0.0)
        solved = found.solved & self._agree(goals, found.vertices, bases, duals)
        for k in np.flatnonzero(~solved):
            answer = maximise_with_highs(self.rows, self.low / reach, self.high / reach, goals[k])
            if answer is not None:
                largest = np.argsort(-np.abs(answer[1]))[:n]
                found.vertices[k], solved[k], duals[k] = answer[0] * reach, True, 0.0
                bases[k, : len(largest)] = largest
                used = largest[answer[1][largest] != 0]
                duals[k, : len(used)] = np.linalg.lstsq(self.rows[used].T, goals[k], rcond=None)[0]
        sides = np.where(duals > 0, self.high[bases], self.low[bases])
        duals = np.where(np.isfinite(sides) & np.isfinite(duals), duals, 0.0)
        return Optima(found.vertices, bases, duals * sizes[:, None] / self.lengths[bases], solved)

    def _solve(self, goals: Floats, chosen: Ints, reach: float, found: Optima) -> None:
        """Run the simplex on all these rows, going on from the bases in `found`."""
        n = goals.shape[1]
        rows = np.concatenate([np.eye(n), self.rows])
        columns = np.ascontiguousarray(rows.T)
        free = np.full(n, np.inf)
        low, high = np.concatenate([-free, self.low]), np.concatenate([free, self.high])

        def solve(part: slice) -> None:
            index = chosen[part]
            bases, status = found.bases[index], np.empty(len(index), np.int64)
            vertices, duals = np.empty(bases.shape), np.empty(bases.shape)
            maximise_each(rows, columns, low, high, goals[index], reach, bases, vertices, duals, status)
            found.vertices[index], found.bases[index], found.duals[index] = vertices, bases, duals
            found.solved[index] = status == SOLVED

        parts = slices(len(chosen), max(1, min(64, 400 // n)))
        in_parallel(solve, parts, seconds=len(chosen) * n * rows.size * 3e-10)

    def _broken(self, vertices: Floats, distances: Floats, active: Ints) -> tuple[Ints, Bools]:
        """The rows that should join the working set, and which of the vertices break some row."""
        n = vertices.shape[1]
        vertices = np.nan_to_num(vertices, nan=0.0, posinf=0.0, neginf=0.0)
        sizes = row_lengths(vertices)
        within_reach = distances < sizes.max()
        within_reach[active] = False
        candidates = np.flatnonzero(within_reach)
        worst, broken = np.empty(len(candidates)), np.zeros(len(vertices), bool)
        for part in slices(len(candidates), max(64, 2**16 // len(vertices))):
            index = candidates[part]
            values = vertices @ self.rows[index].T
            excess = np.maximum(values - self.high[index], self.low[index] - values)
            excess -= FEASIBLE * sizes[:, None]
            worst[part] = excess.max(axis=0)
            broken |= excess.max(axis=1) > 0
        candidates, worst = candidates[worst > 0], worst[worst > 0]
        most = max(4 * n + 16, len(active) // 2)
        if len(candidates) > most:
            depth = np.maximum(distances[candidates], 0.0)
            candidates = candidates[np.lexsort((-worst, -worst / (worst + depth)))[:most]]
        return candidates, broken

    def _agree(self, goals: Floats, vertices: Floats, bases: Ints, duals: Floats) -> Bools:
        """Whether the multipliers give the goal, and bound it by the value at the vertex."""
        with np.errstate(all="ignore"):
            rest = goals.copy()
            for part in slices(len(goals), max(1, 2**18 // goals.shape[1] ** 2)):
                rest[part] -= (duals[part, None, :] @ self.rows[bases[part]])[:, 0]
            sides = np.where(duals > 0, self.high[bases], self.low[bases])
            terms = np.where(np.abs(duals) > 1e-12, duals * sides, 0.0)
            gap = terms.sum(axis=1) - np.einsum("ij,ij->i", goals, vertices)
            weight = 1 + np.abs(duals).sum(axis=1)
            return (row_lengths(rest) <= 1e-11 * weight) & (np.abs(gap) <= 1e-9 * weight * row_lengths(vertices))
