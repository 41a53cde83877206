"""All that a filter knows after some stages. It never changes, so a failed step cannot spoil it."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.filtering.model import Model, Move
from tightfit.filtering.particles import Particles, particle_count
from tightfit.filtering.window import Window

_SHORTEST = 12


@dataclass(frozen=True)
class Belief:
    """The window, and unless the risk is 0, the particles.

    Attributes:
        fixed: the window's length, if the user chose it.
        reliance: how much of the box's width has lately rested on the window's first box. The loss against
            keeping every stage is at most about that, so the window grows and shrinks to keep it near 1 %.
        stages: how many there have been.
    """

    model: Model
    risk: float
    seed: int
    fixed: int | None
    window: Window
    particles: Particles | None = None
    reliance: float = 0.01
    stages: int = 0

    @classmethod
    def initial(cls, model: Model, risk: float, seed: int, fixed: int | None) -> "Belief":
        """Before any reading."""
        window = Window.of(model.still(), model.initial, *model.rows(0, None))
        window.last_box[:] = window.box(0)[0].clip(*model.bounds)
        return cls(
            model, risk, seed, fixed, window, Particles.drawn(window, particle_count(risk), [seed]) if risk else None
        )

    def after(self, move: Move, rows: Floats, limits: Floats) -> "Belief":
        """After one more stage. Raises EmptySet if that is impossible."""
        length = len(self.window)
        longest = max(2 * _SHORTEST, min(200, 400 // self.model.disturbances))
        wanted = length + (self.reliance > 0.015) - (self.reliance < 0.003)
        kept = self.fixed or min(max(wanted, _SHORTEST), longest)
        window = Window.joined(
            [self.window[max(length + 1 - kept, 0) :], Window.of(move, self.window.last_box, rows, limits)]
        )
        box, share = window.box(len(window) - 1)
        window.last_box[:] = box.clip(*self.model.bounds)
        particles, stages = self.particles, self.stages + 1
        if particles is not None:
            particles = particles.moved(window, particle_count(self.risk), [self.seed, stages])
        reliance = self.reliance + 0.1 * (min(share, 0.2) - self.reliance)
        return replace(self, window=window, particles=particles, reliance=reliance, stages=stages)

    def limits(self) -> Floats:
        """The value and the four limits, with a column for each state."""
        return five(self.particles, self.risk, self.window.last_box)


def five(particles: Particles | None, risk: float, box: Floats) -> Floats:
    """The value and the four limits, from draws if there are any and from the guaranteed box."""
    return np.array([box[0] / 2 + box[1] / 2, *box, *box]) if particles is None else particles.limits(risk, box)
