"""The far tail beyond one face of a cube, by multilevel splitting (Kahn and Harris, 1951; Au and Beck, 2001).

At each level some draws choose the next, so that it keeps a small share, and fresh draws count what it keeps. New
chains then start in that part, made round again. The counts multiply to the tail's mass.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.sampling.draws import Draws, Sampler

#: The share that each level keeps. A fifth would give the least variance for the draws. A tenth has 10 % more, and
#: needs 30 % fewer levels, each of which has a cost of its own.
KEEP = 0.1
#: The draws that choose a level, as a share of those that count it. They are also the burn-in of the new chains.
PILOT_SHARE = 0.3
#: The curve of the tail's mass is noted at this many places within a level, evenly spaced in the logarithm.
NODES = 6


@dataclass(frozen=True)
class Depth:
    """How far to follow a tail.

    Attributes:
        draws: how many count each level.
        keep_from: draws are kept from where the mass falls under this.
        stop_at: the level whose mass is under this is the last.
        close: so is one that comes this close to the guaranteed limit.
    """

    draws: int
    keep_from: float
    stop_at: float
    close: float


@dataclass
class Cap:
    """The tail of sign · z[axis], which cannot pass `limit`.

    Attributes:
        levels, masses: a curve of the tail's mass, from the draws that chose the levels.
        counts, passed: by level and chain, the fresh draws and those of them that lay beyond the next level.
        z, cell: the others, from `start` outward, and the level and chain of each as one index.
        mass: that beyond the latest level.
    """

    axis: int
    sign: float
    limit: float
    levels: list[float] = field(default_factory=list)
    masses: list[float] = field(default_factory=list)
    counts: list[Ints] = field(default_factory=list)
    passed: list[Ints] = field(default_factory=list)
    z: list[Floats] = field(default_factory=list)
    cell: list[Ints] = field(default_factory=list)
    start: float = np.inf
    mass: float = 1.0

    def face(self, center: Floats, radius: float) -> float:
        """Where this cap begins, for a cube."""
        return self.sign * center[self.axis] + radius

    def next_level(self, pilot: Floats, share: float) -> float:
        """The level that keeps this share of some values of sign · z[axis]. They also extend the curve."""
        shares = share ** np.linspace(0, 1, NODES + 1)
        nodes = np.sort(pilot)[((1 - shares) * (len(pilot) - 1)).astype(int)]
        # Each level's last node stands until the next level's first replaces it.
        self.levels[-1:] = nodes.tolist()
        self.masses[-1:] = (self.mass * shares).tolist()
        return self.levels[-1]

    def count(self, counts: Ints, passing_chains: Ints) -> None:
        """Note a level's fresh draws: how many each chain made, and the chain of each one that passed."""
        self.counts.append(counts)
        self.passed.append(np.bincount(passing_chains, minlength=len(counts)))
        self.mass *= len(passing_chains) / counts.sum()

    def follow(self, sampler: Sampler, matrix: Floats, depth: Depth, starts: Floats | None = None) -> None:
        """Go out level by level. z is `matrix` times the sampler's points.

        If a first level has been counted already, `starts` are the points that passed it.
        """
        offset = np.zeros(len(matrix))
        level = -np.inf
        while True:
            if starts is not None:
                level = self.levels[-1]
                sampler = sampler.beyond(self.sign * matrix[self.axis], level - self.sign * offset[self.axis], starts)
                offset = offset + matrix @ sampler.origin
                matrix = matrix @ sampler.basis
            pilot = sampler.draw(int(PILOT_SHARE * depth.draws))
            next_level = self.next_level(self._along(pilot, matrix, offset), KEEP)
            draws = sampler.draw(depth.draws)
            along = self._along(draws, matrix, offset)
            if (along > next_level).sum() < sampler.chains:
                # The pilot misled, which is rare. Too few would pass to start the chains, so these draws choose.
                del self.levels[-NODES:], self.masses[-NODES:]
                next_level = self.next_level(along, KEEP)
            passing = along > next_level

            last = self.mass < depth.stop_at or self.limit - next_level < depth.close or passing.sum() < sampler.chains
            if last:
                passing[:] = False
                self.start = min(self.start, level)
            elif self.start == np.inf and self.mass * KEEP < depth.keep_from:
                nodes = zip(self.levels, self.masses, strict=True)
                self.start = max([level, *(node for node, mass in nodes if mass >= depth.keep_from)])
            if self.start < np.inf:
                self._keep(draws, ~passing & (along >= self.start), matrix, offset, sampler.chains)
            self.count(np.bincount(draws.chain, minlength=sampler.chains), draws.chain[passing])
            if last:
                return
            starts = draws.points[passing]

    def _along(self, draws: Draws, matrix: Floats, offset: Floats) -> Floats:
        steps = draws.points @ matrix[self.axis].astype(draws.points.dtype)
        return self.sign * (steps.astype(float) + offset[self.axis])

    def _keep(self, draws: Draws, chosen: Bools, matrix: Floats, offset: Floats, chains: int) -> None:
        points = draws.points.compress(chosen, axis=0)
        self.z.append((matrix.astype(points.dtype) @ points.T + offset[:, None].astype(points.dtype)).astype("f4"))
        self.cell.append(len(self.counts) * chains + draws.chain[chosen])

    def curve(self, faces: Floats | float) -> Floats:
        """The mass beyond each face, roughly. Past the last level it falls as it did there, up to the limit."""
        if not self.levels:
            return np.where(faces < self.limit, 1.0, 0.0)
        levels, log_masses, decay = self._curve
        further = decay * np.maximum(faces - levels[-1], 0)
        return np.where(faces < self.limit, np.exp(np.interp(faces, levels, log_masses) - further), 0.0)

    @cached_property
    def _curve(self) -> tuple[Floats, Floats, float]:
        levels = np.maximum.accumulate(self.levels)
        log_masses = np.log(self.masses)
        span = levels[-1] - levels[-1 - NODES]
        return levels, log_masses, (log_masses[-1 - NODES] - log_masses[-1]) / span if span > 0 else 0.0

    def weights(self) -> Floats:
        """The weight of a draw by cell (across): with all chains in row 0, and without chain k in row k + 1."""
        counts = np.array(self.counts)
        chains = counts.shape[1]
        used = np.vstack([np.ones(chains), 1 - np.eye(chains)])
        totals = used @ counts.T
        rates = used @ np.array(self.passed).T / totals
        reached = np.cumprod(np.c_[np.ones(len(used)), rates[:, :-1]], axis=1)
        return ((reached / totals)[:, :, None] * used[:, None, :]).reshape(len(used), -1)
