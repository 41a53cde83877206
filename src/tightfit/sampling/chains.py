"""Draws from any density: many Metropolis walkers at once, with proposals fitted to them beforehand."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import ConvergenceError
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sampling.proposals import HalfSpaces, Mixture, Proposal, split

#: The log density, up to a constant, at points in rows.
LogDensity = Callable[[Floats], Floats]
#: A hard edge is stated as a slope of this steepness, which annealing can follow from outside.
HARD_EDGE_SLOPE = 1e12
_SLOWEST = 400  # steps that one independent draw may take


def walker_count(dimension: int) -> int:
    """Enough walkers to fit a covariance, and to spread Python's cost for a step."""
    return CHAINS * min(max(16, dimension), 128)


class Chains(Sampler):
    """Walkers on a density of v within `walls`, for x = origin + basis @ v.

    The proposals stay fixed once `settle` has run, so from then on the walkers are independent.
    `pieces` is the most guides that the proposals may have: 1 suits a density with one mode. Guides of a
    `kind` that bends cannot have walls.
    """

    confinable = True

    #: How much dearer than usual the density is to evaluate.
    cost = 1

    def __init__(
        self,
        origin: Floats,
        basis: Floats,
        log_density: LogDensity,
        walls: HalfSpaces | None,
        points: Floats,
        rng: np.random.Generator,
        pieces: int = 1,
        kind: type[Proposal] = Proposal,
    ) -> None:
        self._frame, self._log_density, self.walls, self._rng = (origin, basis), log_density, walls, rng
        self._pieces, self._kind = pieces, kind
        self.points, self._logs, self._heat, self._angle = points, log_density(points), 1.0, 1.0
        self._fit(points)

    def _fit(self, points: Floats, *, regroup: bool = True) -> None:
        some, whole = (
            points[:: max(1, len(points) // 2000)],
            Mixture.fitted(points, np.zeros(len(points), int), self._kind),
        )
        if self._pieces > 1:
            groups = Mixture.fitted(some, split(some, self._pieces, self._rng)) if regroup else self._guides
            if len(groups.guides) > 1:
                several = Mixture.fitted(points, groups.parts(points).argmax(axis=1), self._kind)
                whole = several if several.merit(some) > whole.merit(some) + 0.08 * len(several.guides) else whole
        self._guides: Mixture = whole

    def _step(self) -> Bools:
        """Move each walker once, and say which did move."""
        moved, ratio = self._guides.moved(self.points, self._angle, self.walls, self._rng)
        logs = self._log_density(moved)
        with np.errstate(invalid="ignore"):
            accepted = self._heat * (logs - self._logs) + ratio > -self._rng.exponential(size=len(logs))
        self.points, self._logs = np.where(accepted[:, None], moved, self.points), np.where(accepted, logs, self._logs)
        return accepted

    def _tune(self, steps: int) -> tuple[Floats, float]:
        """Run while adapting the length of a move. Returns some of the points, and the steps that one draw takes."""
        kept, jumps = [], np.zeros(self.points.shape[1])
        whole = Proposal.fitted(self.points)
        for step in range(steps):
            before = self.points
            self._angle = min(self._angle * math.exp(self._step().mean() - 0.35), 6.0)
            jumps += (((self.points - before) @ whole.inverse.T) ** 2).mean(axis=0) * 0.9
            if (steps - 1 - step) % max(1, steps // 12) == 0 and 3 * step >= steps - 1:
                kept.append(self.points)
        return np.concatenate(kept), max(4 * steps / max(float(jumps.min()), 1e-9) - 1, 1.0)

    def _resample(self, log_weights: Floats) -> None:
        edges = np.cumsum(np.exp(log_weights - log_weights.max()))
        chosen = np.searchsorted(edges, (np.arange(len(edges)) + self._rng.random()) / len(edges) * edges[-1])
        chosen = self._rng.permutation(chosen.clip(max=len(edges) - 1))
        self.points, self._logs = self.points[chosen], self._logs[chosen]

    def anneal(self) -> None:
        """From points that are uniform within the walls, raise the density to a power that climbs to one."""
        self._heat, time = 0.0, 4.0
        for stage in range(2000):
            if not np.isfinite(self._logs).any():
                break
            drop = np.where(np.isfinite(self._logs), self._logs - self._logs[np.isfinite(self._logs)].max(), -np.inf)
            rises = (1 - self._heat) * 0.7 ** np.arange(200)
            weights = np.exp(rises[:, None] * drop)
            enough = weights.sum(axis=1) ** 2 >= 0.5 * np.isfinite(drop).sum() * (weights**2).sum(axis=1)
            rise = rises[enough.argmax() if enough.any() else -1]
            self._heat = 1.0 if enough[0] else self._heat + rise
            self._resample(rise * drop)
            self._fit(self.points, regroup=stage % 3 == 2)
            time = self._tune(int(min(2 + time, 60)))[1]
            if self._heat == 1:
                return
        raise _too_hard()

    def settle(self) -> Self:
        """Refit the proposals until the walkers' mean, spread and density have stopped drifting."""
        time, calm, stuck = 3.0, 0, 0
        for _ in range(40):
            before, level = Proposal.fitted(self.points), np.median(self._logs)
            kept, time = self._tune(int(min(2 + 1.5 * time, _SLOWEST)))
            self._fit(kept)
            w, noise = before.standard(self.points) * 0.9**0.5, 5 / len(self.points) ** 0.5
            spread = np.subtract(*np.quantile(self._logs, [0.8, 0.2])) + 1e-6
            steady = np.abs(w.mean(axis=0)).max() < 1.4 * noise and np.abs(np.log(w.std(axis=0))).max() < 2 * noise
            calm = calm + 1 if steady and abs(np.median(self._logs) - level) < 1.5 * noise * spread + 0.3 else 0
            if calm == 2 and time < _SLOWEST and np.isfinite(self._logs).all():
                self._time, self._view, self.effort = time, Proposal.fitted(kept), math.ceil(time / 3) * self.cost
                origin, basis = self._frame
                self.origin, self.basis = origin + basis @ self._view.mean, basis @ self._view.root
                return self
            calm, stuck = min(calm, 1), stuck + (time >= _SLOWEST)
            if stuck == 4:
                break
        raise _too_hard()

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        walkers, size = self.points.shape
        spacing = math.ceil(2 * self._time) if thinned else self.effort // self.cost
        points = np.empty((walkers, -(-count // walkers), size))
        for k in range(points.shape[1]):
            for _ in range(spacing):
                self._step()
            points[:, k] = self._view.standard(self.points)
        return Draws(points.reshape(-1, size), np.repeat(np.arange(CHAINS), points.size // size // CHAINS))

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Chains":
        view, part = self._view, copy.copy(self)
        wall = -(normal @ view.inverse)
        normals, offsets = self.walls or (np.empty((0, len(wall))), np.empty(0))
        part.walls = (np.vstack([normals, wall]), np.append(offsets, wall @ view.mean - level))
        part._frame = (-view.inverse @ view.mean, view.inverse)
        part.points = view.placed(starts[self._rng.permutation(len(self.points)) % len(starts)])
        part._logs = self._log_density(part.points)
        part._fit(view.placed(starts))
        return part.settle()


def _too_hard() -> ConvergenceError:
    return ConvergenceError(
        "The Markov chains did not settle, so no probability is stated. Tighter prior limits or fewer parameters "
        "may help; guaranteed limits do not depend on draws."
    )
