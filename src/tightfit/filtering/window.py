"""The last few stages of a filter. Any start for them keeps the guarantee; a longer window only makes it tighter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.boxed import boxed_multipliers
from tightfit._kernels.window import lifted, proved
from tightfit._utils.arrays import EPS, TINY, Floats
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.filtering.model import Move
from tightfit.sampling.walk import uniform_on
from tightfit.sets.region import Region
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips


@dataclass(frozen=True)
class Window:
    """The arrays of `kernels.window`, with one stage on the first axis of each."""

    A: Floats
    G: Floats
    C: Floats
    vectors: Floats
    limits: Floats

    @classmethod
    def of(cls, move: Move, box: Floats, rows: Floats, limits: Floats) -> Self:
        """One stage, which follows a state that lies in `box`."""
        sizes = np.abs(move.A)
        center, half = move.A @ (box[0] / 2 + box[1] / 2) + move.b, sizes @ (box[1] / 2 - box[0] / 2)
        half += np.abs(move.G).sum(axis=1) + 64 * EPS * (sizes @ np.maximum(-box[0], box[1]) + move.size) + TINY
        if not half.max() < 1e150:
            raise InputError("The limits on the state have grown past 1e150: an unstable mode is not being measured.")
        vectors = np.array([move.b, move.size, center - half, center + half])
        return cls(*(np.ascontiguousarray(part[None]) for part in (move.A, move.G, rows, vectors, limits)))

    @classmethod
    def joined(cls, windows: list["Window"]) -> Self:
        """One after the other."""
        return cls(*map(np.concatenate, zip(*(vars(window).values() for window in windows), strict=True)))

    def __len__(self) -> int:
        return len(self.A)

    def __getitem__(self, stages: slice) -> "Window":
        return Window(self.A[stages], self.G[stages], self.C[stages], self.vectors[stages], self.limits[stages])

    @property
    def last_box(self) -> Floats:
        """The lower and upper limits of the last state."""
        return self.vectors[-1, 2:]

    def box(self, stage: int) -> tuple[Floats, float]:
        """Proved limits on a stage's state, and the most of any width that rests on the window's first box.

        Raises EmptySet if it proves that the stages conflict.
        """
        arrays, n = (self.A, self.G, self.C, self.vectors, self.limits), self.A.shape[1]
        maps, _, rows, sides = lifted(*arrays)
        goals, duals = np.concatenate([-maps[stage], maps[stage]]), np.empty((2 * n, len(rows)))
        sizes, vertex = np.abs(goals).max(axis=1, keepdims=True) + 1e-300, np.empty(rows.shape[1])
        for goal, dual in zip(goals / sizes, duals, strict=True):
            if not boxed_multipliers(rows, sides[0], sides[1], goal, dual, vertex):
                if proved(*arrays, stage, np.zeros((1, n)), dual[None] / sides[2])[0, 0] < 0:
                    raise EmptySet
                # The rows only touch, and rounding hid where. Slightly wider ones have good multipliers.
                room = 1e-9 * (1 + np.abs(rows).sum(axis=1))
                dual *= boxed_multipliers(rows, sides[0] - room, sides[1] + room, goal, dual, vertex)
        limits, shares = proved(*arrays, stage, np.eye(2 * n, n, -n) - np.eye(2 * n, n), duals * sizes / sides[2])
        box = np.array([np.fmax(-limits[:n], self.vectors[stage, 2]), np.fmin(limits[n:], self.vectors[stage, 3])])
        if (box[0] > box[1]).any():
            raise EmptySet
        return box, float(((shares[:n] + shares[n:]) / (box[1] - box[0] + 1e-300)).max())

    def draws(self, stages: slice, count: int, rng: np.random.Generator) -> Floats:
        """Draws of some stages' states (stage, state, draw), with the first state uniform on its box."""
        maps, centers, rows, sides = lifted(*vars(self).values())
        moving = maps.any(axis=(0, 1))
        maps, rows, ones = maps[stages][:, :, moving], rows[:, moving], np.ones(moving.sum())
        reach = np.abs(rows).sum(axis=1)
        sides[:2] += np.outer([-1e-10, 1e-10], reach)  # rows that only touch must not conflict by rounding
        cuts = ((sides[0] > -reach) | (sides[1] < reach)) & (reach > 0)
        if not len(ones):
            return np.repeat(centers[stages, :, None], count, axis=2)
        region = Region(Strips.between(np.eye(len(ones)), -ones, ones) + Strips.between(rows[cuts], *sides[:2, cuts]))
        sampler = uniform_on(region.body if region.flat else region.plain_body, rng)
        matrix = maps @ sampler.basis
        parts = [matrix @ sampler.draw(part.stop - part.start, thinned=True).points.T for part in slices(count, 2**15)]
        return (centers[stages] + maps @ sampler.origin)[:, :, None] + np.concatenate(parts, axis=2)
