"""The probable part of a filter: draws of the state, and the smallest box that holds enough of them."""

from dataclasses import dataclass

import numpy as np

from tightfit._kernels.balls import distances
from tightfit._kernels.particles import standardised, survivors
from tightfit._utils.arrays import Floats
from tightfit.estimation.bands.limits import within
from tightfit.estimation.center import smoothed_optimum
from tightfit.filtering.window import Window

SMALLEST_RISK = 1e-4
_PILOT, _MOST_TRIES = 256, 60


def particle_count(risk: float) -> int:
    """Enough for a few hundred to lie outside the box."""
    return int(max(4000, 200 / risk))


@dataclass(frozen=True)
class Particles:
    """Draws of the state, one a column, and the same in standard units. They are worth `worth` independent ones."""

    points: Floats
    z: Floats
    mean: Floats
    spread: Floats
    worth: float

    @classmethod
    def of(cls, points: Floats) -> "Particles":
        """Relatives must be neighbours."""
        z, mean, spread, effect = standardised(points := np.ascontiguousarray(points), 32)
        return cls(points, z, mean, spread, points.shape[1] / effect)

    @classmethod
    def drawn(cls, window: Window, count: int, seed: list[int]) -> "Particles":
        """Afresh from the window, which can explain any possible reading, however surprising."""
        return cls.of(window.draws(slice(-1, None), count, np.random.default_rng(seed))[0])

    def moved(self, window: Window, count: int, seed: list[int]) -> "Particles":
        """Through the window's last stage. If too few survive, or too few families, they are drawn afresh."""
        stage = (window.A[-1], window.G[-1], window.vectors[-1, 0], window.C[-1], window.limits[-1])
        states, out = np.random.SeedSequence(seed).generate_state(1, np.uint64), np.empty((len(self.z), 2 * count))
        tries = _PILOT
        while (found := survivors(self.points, *stage, tries, states, out)) < 30 and tries < 2 * count:
            tries *= 4
        if found * _MOST_TRIES > tries:
            found = survivors(self.points, *stage, count * tries // found, states, out)
            if found > count // 4 and (children := Particles.of(out[:, :found])).worth > count / 16:
                return children
        return self.drawn(window, count, seed)

    def limits(self, risk: float, guaranteed: Floats) -> Floats:
        """The value and the four limits. The box is a cube in standard units, cut to the guaranteed one."""
        center = smoothed_optimum(self.z, np.inf, np.zeros(len(self.z)), risk, 1.0, gain=3e-3)
        # The same draws chose the centre, which costs about one of them for each coordinate.
        rate = risk - 2 * (risk * (1 - risk) / self.worth) ** 0.5 - len(center) / self.z.shape[1]
        lengths = distances(self.z, center, np.inf)
        rank = len(lengths) - 1 - int(max(rate, 0.0) * len(lengths))
        middle, half = self.mean + center * self.spread, float(np.partition(lengths, rank)[rank]) * self.spread
        half = half * (1 + 1e-5) + 1e-12 * np.abs(middle)
        return np.array(
            [self.mean.clip(*guaranteed), *within((middle - half, middle + half), tuple(guaranteed)), *guaranteed]
        )
