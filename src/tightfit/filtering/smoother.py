"""Limits on each state of a finished record, from the readings both before and after it.

The guaranteed limits come from the filter's own stages, in a window around each step. The probable ones come from
uniform draws on such a window where those are exact and affordable. Otherwise the particles' means and covariances
are carried backwards (Rauch, Tung and Striebel, 1965).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._kernels.window import Stages
from tightfit._utils import progress
from tightfit._utils.arrays import SCALE_FLOOR, Floats
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.filtering.belief import Belief, five_columns
from tightfit.filtering.cursor import Cursor
from tightfit.filtering.maps import everywhere
from tightfit.filtering.particles import Particles, particle_count
from tightfit.filtering.repair import covariance_root
from tightfit.filtering.weighing import Generation
from tightfit.filtering.window import Programme, blank, image, part
from tightfit.solvers.outcomes import EmptySet, UnboundedSet

#: Each step sees this many more stages on either side than the filter's window had for most of the record.
_FURTHER_STAGES = 8
_MOST_OF_THE_RECORD = 0.75
#: Its programmes are twice as long as the filter's, so they may take this many times the work.
_PATIENCE = 4.0
#: Exact draws are made for blocks of stages with about this many disturbances, and as many on either side. Each
#: block must reach as far as the filter's window does, or have at least this many stages.
_BLOCK_DISTURBANCES = 130
_LONG_BLOCK = 60
_MOST_NUMBERS = 2**24
#: The backward pass takes each state to be normal, and widens it by this factor for that.
_NORMAL_MARGIN = 1.05
#: A variance that the backward pass raises this many times shows that the particles had lost the state.
_LOST = 2.0
_SINGULAR = 1e-10


def _moments(points: Floats) -> tuple[Floats, Floats]:
    mean = points.mean(axis=1)
    offsets = points - mean[:, None]
    return mean, offsets @ offsets.T / points.shape[1]


@dataclass(frozen=True)
class _Link:
    """A state in terms of the next: about mean + gain @ (next − predicted), with the covariance `left`."""

    mean: Floats
    covariance: Floats
    predicted: Floats
    gain: Floats
    left: Floats

    @classmethod
    def of(cls, generation: Generation) -> Self:
        n = len(generation.parents)
        pairs = np.concatenate([generation.parents, generation.children])
        mean, covariance = _moments(pairs.compress(np.isfinite(pairs).all(axis=0), axis=1))
        scales = np.sqrt(covariance.diagonal()[n:]) + SCALE_FLOOR
        inverse = np.linalg.pinv(covariance[n:, n:] / scales / scales[:, None], _SINGULAR, hermitian=True)
        gain = covariance[:n, n:] / scales @ inverse / scales
        return cls(mean[:n], covariance[:n, :n], mean[n:], gain, covariance[:n, :n] - gain @ covariance[n:, :n])

    def before(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """The moments of this state, from those of the next."""
        earlier = self.left + self.gain @ covariance @ self.gain.T
        if (earlier.diagonal() > _LOST * self.covariance.diagonal()).any():
            return self.mean, self.covariance
        return self.mean + self.gain @ (mean - self.predicted), earlier


class Smoother:
    """Gathers the `count` steps that a filter takes from the belief `start`, and then goes back over them."""

    def __init__(self, start: Belief, count: int) -> None:
        self._last = start
        self._count = count
        self._past = 0 if start.enclosure is None else len(start.enclosure.steps)
        self._lengths: list[int] = []  # of the window, at each step that had a guarantee
        self._links: list[_Link] = []
        self._alarms: list[tuple[float, float]] = []
        self._widenings: list[tuple[float, float]] = []
        self._wrong = 0
        self._first_in_window = 0
        self._stages = None
        if start.enclosure is not None:
            self._stages = blank(self._past + count, start.enclosure.stages)
            self._keep(start.enclosure.stages)

    def _keep(self, window: Stages) -> None:
        """Write a window over the last stages. Its readings may have become final, or been taken back."""
        assert self._stages is not None
        stop = self._past + len(self._lengths)
        for kept, array in zip(self._stages, window, strict=True):
            kept[stop - len(array) : stop] = array
        self._first_in_window = stop - len(window.A)

    def add(self, cursor: Cursor) -> None:
        """Take note of a step that has just had its reading."""
        self._last = belief = cursor.belief
        self._widenings.append(belief.widening)
        self._alarms.append(belief.widening if belief.monitor.alarm else (0.0, 1.0))
        if belief.generation is not None:
            self._links.append(_Link.of(belief.generation))
        if belief.enclosure is not None:
            self._lengths.append(len(belief.enclosure.steps))
            self._wrong = belief.enclosure.may_be_wrong(cursor.step)
            self._keep(belief.enclosure.stages)

    def limits(self, target: Floats | None) -> Floats:
        """The value and the four limits by step, for each state or each quantity in target @ state."""
        belief = self._last
        reach = int(np.quantile(self._lengths or [0], _MOST_OF_THE_RECORD)) + _FURTHER_STAGES
        self._drop_stranded_readings()
        limits = np.empty((5, self._count, len(belief.model.names if target is None else target)))
        with progress.task("Smoothing", self._count) as advance:
            for k, particles in zip(reversed(range(self._count)), self._draws_backwards(reach), strict=True):
                # The readings that refute the distributions reach back as far as any others.
                alarm, stretch = max(self._widenings[k], *self._alarms[k : k + reach])
                draws = particles if particles is None or target is None else Particles(target @ particles.points)
                limits[:, k] = five_columns(draws, belief.risk, self._guaranteed(k, reach, target), alarm, stretch)
                advance()
        return limits

    def _drop_stranded_readings(self) -> None:
        """Leave out readings that were still doubtful when their window was given up."""
        if self._stages is not None:
            earlier = part(self._stages, 0, self._first_in_window)
            earlier.limits[:, 0][earlier.doubtful] = -np.inf
            earlier.limits[:, 1][earlier.doubtful] = np.inf
            earlier.doubtful[:] = False

    def _window(self, start: int, stop: int, reach: int) -> tuple[Stages, int]:
        """The stages of some steps with `reach` more on either side, and the position of the first step among them."""
        assert self._stages is not None
        first = max(self._past + start - reach, 0)
        return part(self._stages, first, self._past + min(stop + reach, len(self._lengths))), self._past + start - first

    def _guaranteed(self, k: int, reach: int, target: Floats | None) -> Floats:
        if k >= len(self._lengths):
            return self._last.model.bounds if target is None else everywhere(len(target))
        window, stage = self._window(k, k + 1, reach)
        try:
            return Programme(window, stage, stage + 1, self._wrong, _PATIENCE).limits(stage, target).box
        except EmptySet:  # a conflict too long for the filter's window to see; the filter's own box stands
            return window.box[stage] if target is None else image(window.box[stage], target)

    def _draws_backwards(self, reach: int) -> Iterator[Particles | None]:
        """Draws of the state at each step, from the last to the first."""
        belief = self._last
        if belief.particles is None:
            yield from [None] * self._count
            return
        dynamics = belief.model.dynamics
        count = particle_count(belief.risk)
        near = min(reach, _BLOCK_DISTURBANCES // dynamics.disturbances)
        is_exact = belief.model.is_flat and not dynamics.has_remainders and near >= min(reach, _LONG_BLOCK)
        mean, covariance = _moments(belief.particles.points)
        for block in reversed(list(slices(self._count, max(1, min(near, _MOST_NUMBERS // len(mean) // count))))):
            rng = np.random.default_rng([belief.seed, block.start])
            exact = None
            if is_exact:
                window, stage = self._window(block.start, block.stop, near)
                with suppress(ConvergenceError, EmptySet, UnboundedSet):
                    exact = Programme(window, stage, stage + block.stop - block.start).draws(count, rng)
            for k in reversed(range(block.start, block.stop)):
                if exact is not None:
                    yield Particles(exact[k - block.start])
                elif k == self._count - 1:
                    yield belief.particles
                else:
                    root = _NORMAL_MARGIN * covariance_root(covariance)
                    yield Particles(mean[:, None] + root @ rng.standard_normal((len(mean), count)))
                mean, covariance = self._links[k].before(mean, covariance)
