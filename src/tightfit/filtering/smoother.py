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
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.filtering.belief import Belief, Target
from tightfit.filtering.maps import everywhere, image, padded
from tightfit.filtering.observer import Observer
from tightfit.filtering.particles import Generation, Particles, covariance_root, moments, particle_count, slopes_on
from tightfit.filtering.window import WindowProgramme, blank, part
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


@dataclass(frozen=True)
class _BackwardStep:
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
        mean, covariance = moments(pairs.compress(np.isfinite(pairs).all(axis=0), axis=1))
        gain = slopes_on(covariance, slice(n, None))[:n]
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
        self._past = 0 if start.horizon is None else len(start.horizon.steps)
        self._lengths: list[int] = []  # of the window, at each step that had a guarantee
        self._links: list[_BackwardStep] = []
        self._alarms: list[tuple[float, float]] = []
        self._widenings: list[tuple[float, float]] = []
        self._wrong = 0
        self._first_in_window = 0
        self._stages = None
        if start.horizon is not None:
            self._stages = blank(self._past + count, start.horizon.stages)
            self._keep(start.horizon.stages)

    def _keep(self, window: Stages) -> None:
        """Write a window over the last stages. Its readings may have become final, or been taken back."""
        assert self._stages is not None
        stop = self._past + len(self._lengths)
        for kept, array in zip(self._stages, window, strict=True):
            kept[stop - len(array) : stop] = array
        self._first_in_window = stop - len(window.A)

    def add(self, observer: Observer) -> None:
        """Take note of a step that has just had its reading."""
        self._last = belief = observer.belief
        self._widenings.append(belief.widening)
        self._alarms.append(belief.widening if belief.monitor.alarm else (0.0, 1.0))
        if belief.generation is not None:
            self._links.append(_BackwardStep.of(belief.generation))
        if belief.horizon is not None:
            self._lengths.append(len(belief.horizon.steps))
            self._wrong = belief.horizon.may_be_wrong(observer.step)
            self._keep(belief.horizon.stages)

    def limits(self, target: Target) -> Floats:
        """The value and the four limits by step, for each quantity in a target."""
        belief = self._last
        reach = int(np.quantile(self._lengths or [0], _MOST_OF_THE_RECORD)) + _FURTHER_STAGES
        self._drop_stranded_readings()
        limits = []
        with progress.task("Smoothing", self._count) as advance:
            for k, particles in zip(reversed(range(self._count)), self._draws_backwards(reach), strict=True):
                # The readings that refute the distributions reach back as far as any others.
                widening = max(self._widenings[k], *self._alarms[k : k + reach])
                limits.append(belief.five_columns(particles, target, self._guaranteed(k, reach, target), widening))
                advance()
        return np.stack(limits[::-1], axis=1)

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

    def _guaranteed(self, k: int, reach: int, target: Target) -> Floats:
        model = self._last.model
        if k >= len(self._lengths):
            return model.bounds[:, target] if isinstance(target, slice) else everywhere(len(target))
        window, stage = self._window(k, k + 1, reach)
        rows = None if isinstance(target, slice) else padded(target, model.held)
        try:
            box = WindowProgramme(window, stage, stage + 1, self._wrong, _PATIENCE).limits(stage, rows).box
        except EmptySet:  # a conflict too long for the filter's window to see; the filter's own box stands
            box = window.box[stage] if rows is None else image(window.box[stage], rows)
        return model.completed(box)[:, target] if isinstance(target, slice) else box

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
        mean, covariance = moments(belief.particles.points)
        for block in reversed(list(slices(self._count, max(1, min(near, _MOST_NUMBERS // len(mean) // count))))):
            rng = np.random.default_rng([belief.seed, block.start])
            exact = None
            if is_exact:
                window, stage = self._window(block.start, block.stop, near)
                with suppress(ConvergenceError, EmptySet, UnboundedSet):
                    exact = WindowProgramme(window, stage, stage + block.stop - block.start).draws(count, rng)
            for k in reversed(range(block.start, block.stop)):
                if exact is not None:
                    yield Particles(exact[k - block.start])
                elif k == self._count - 1:
                    yield belief.particles
                else:
                    root = _NORMAL_MARGIN * covariance_root(covariance)
                    yield Particles(mean[:, None] + root @ rng.standard_normal((len(mean), count)))
                mean, covariance = self._links[k].before(mean, covariance)
