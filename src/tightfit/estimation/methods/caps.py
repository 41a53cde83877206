"""The far tail beyond one face of a cube, followed level by level.

At each level some draws choose the next, so that it keeps the outer fifth, and fresh draws count what it
keeps. New chains then start in that part, made round again. The counts multiply to the tail's mass.
"""

from dataclasses import dataclass, field

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.draws import Draws, Sampler

KEEP = 0.2
_NODES = 1 - np.geomspace(1, KEEP, 6)[:-1]


@dataclass
class Cap:
    """The tail of sign · z[axis].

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

    def follow(self, sampler: Sampler, matrix: Floats, count: int, masses: tuple[float, float], close: float) -> None:
        """Go out until the mass is under masses[1], or the limit is `close`. Keep draws from masses[0] on."""
        offset, mass, level, chains = np.zeros(len(matrix)), 1.0, -np.inf, sampler.chains
        while True:
            normal, shift = self.sign * matrix[self.axis], self.sign * offset[self.axis]
            pilot = sampler.draw(count // 2).points @ normal + shift
            nodes = np.quantile(pilot, [*_NODES, 1 - KEEP])
            last = mass < masses[1] or self.limit - nodes[-1] < close or not nodes[-1] > nodes[0]
            self.levels += list(nodes[:-1])
            self.masses += list(mass * (1 - _NODES))
            draws = sampler.draw(count)
            passing = (draws.points @ normal + shift > nodes[-1]) & (not last)
            if last or mass * KEEP < masses[0]:
                self._keep(draws, ~passing, matrix, offset, chains, level)
            self.counts.append(np.bincount(draws.chain, minlength=chains))
            self.passed.append(np.bincount(draws.chain[passing], minlength=chains))
            if last:
                return
            level, mass = float(nodes[-1]), mass * passing.mean()
            further = sampler.beyond(normal, level - shift, draws.points[passing])
            sampler, offset, matrix = further, offset + matrix @ further.origin, matrix @ further.basis

    def _keep(
        self, draws: Draws, chosen: np.ndarray, matrix: Floats, offset: Floats, chains: int, level: float
    ) -> None:
        self.start = min(self.start, level)
        self.z.append((matrix @ draws.points[chosen].T + offset[:, None]).astype(np.float32))
        self.cell.append(len(self.counts) * chains + draws.chain[chosen])

    def curve(self, faces: Floats) -> Floats:
        """The mass beyond each face, roughly. Past the last level it stays put, up to the guaranteed limit."""
        if not self.levels:
            return 1.0 * (faces < self.limit)
        mass = np.exp(np.interp(faces, np.maximum.accumulate(self.levels), np.log(self.masses)))
        return np.where(faces < self.limit, mass, 0.0)

    def weights(self) -> Floats:
        """The weight of a draw by cell (across): with all chains in row 0, and without chain k in row k + 1."""
        counts, passed = np.array(self.counts), np.array(self.passed)
        used = np.vstack([np.ones(counts.shape[1]), 1 - np.eye(counts.shape[1])])
        totals = used @ counts.T
        rates = used @ passed.T / totals
        reached = np.cumprod(np.c_[np.ones(len(used)), rates[:, :-1]], axis=1)
        return ((reached / totals)[:, :, None] * used[:, None, :]).reshape(len(used), -1)
