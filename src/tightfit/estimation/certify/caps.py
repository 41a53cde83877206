"""The far tail beyond one face of a cube, by multilevel splitting (Kahn and Harris, 1951; Au and Beck, 2001).

At each level some draws choose the next, so that it keeps the outer fifth, and fresh draws count what it
keeps. New chains then start in that part, made round again. The counts multiply to the tail's mass.
"""

from dataclasses import dataclass, field

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.draws import Sampler

#: The share that each level keeps. A fifth gives about the least variance for the work.
KEEP = 0.2
#: The quantiles at which the curve of the tail's mass is noted within a level: five, evenly spaced in the logarithm.
NODES = 1 - np.geomspace(1, KEEP, 6)[:-1]


@dataclass(frozen=True)
class Depth:
    """How far to follow a tail.

    Attributes:
        draws: how many count each level.
        keep_from: draws are kept from the level at which the mass falls under this.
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
        z, cell: the others, for the levels from `start` on, and the level and chain of each as one index.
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

    def face(self, center: Floats, radius: float) -> float:
        """Where this cap begins, for a cube."""
        return self.sign * center[self.axis] + radius

    def follow(self, sampler: Sampler, matrix: Floats, depth: Depth) -> None:
        """Go out level by level. z is `matrix` times the sampler's points."""
        chains = sampler.chains
        offset = np.zeros(len(matrix))
        mass = 1.0
        level = -np.inf
        while True:
            normal = self.sign * matrix[self.axis]
            shift = self.sign * offset[self.axis]
            pilot = sampler.draw(depth.draws // 2).points @ normal + shift
            *nodes, next_level = np.quantile(pilot, [*NODES, 1 - KEEP])
            last = mass < depth.stop_at or self.limit - next_level < depth.close or not next_level > nodes[0]
            self.levels += nodes
            self.masses += list(mass * (1 - NODES))

            draws = sampler.draw(depth.draws)
            passing = draws.points @ normal + shift > (np.inf if last else next_level)
            if last or mass * KEEP < depth.keep_from:
                self.start = min(self.start, level)
                self.z.append((matrix @ draws.points[~passing].T + offset[:, None]).astype(np.float32))
                self.cell.append(len(self.counts) * chains + draws.chain[~passing])
            self.counts.append(np.bincount(draws.chain, minlength=chains))
            self.passed.append(np.bincount(draws.chain[passing], minlength=chains))
            if last:
                return

            level = float(next_level)
            mass *= passing.mean()
            sampler = sampler.beyond(normal, level - shift, draws.points[passing])
            offset = offset + matrix @ sampler.origin
            matrix = matrix @ sampler.basis

    def curve(self, faces: Floats | float) -> Floats:
        """The mass beyond each face, roughly. Past the last level it stays put, up to the guaranteed limit."""
        if not self.levels:
            return np.where(faces < self.limit, 1.0, 0.0)
        mass = np.exp(np.interp(faces, np.maximum.accumulate(self.levels), np.log(self.masses)))
        return np.where(faces < self.limit, mass, 0.0)

    def weights(self) -> Floats:
        """The weight of a draw by cell (across): with all chains in row 0, and without chain k in row k + 1."""
        counts = np.array(self.counts)
        chains = counts.shape[1]
        used = np.vstack([np.ones(chains), 1 - np.eye(chains)])
        totals = used @ counts.T
        rates = used @ np.array(self.passed).T / totals
        reached = np.cumprod(np.c_[np.ones(len(used)), rates[:, :-1]], axis=1)
        return ((reached / totals)[:, :, None] * used[:, None, :]).reshape(len(used), -1)
