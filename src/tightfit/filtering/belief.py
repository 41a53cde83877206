"""All that a filter knows after some stages. It never changes, so a failed step cannot spoil it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import ConvergenceError, InputError
from tightfit.estimation.bands.limits import within
from tightfit.filtering.horizon import Hypotheses, MovingHorizon, advanced
from tightfit.filtering.maps import OUTWARD, everywhere, half_widths, image, middle, overlap, padded
from tightfit.filtering.monitor import Monitor
from tightfit.filtering.particles import (
    WORN,
    Generation,
    Particles,
    impossible,
    made_whole,
    next_generation,
    particle_count,
    rejuvenated,
    repaired,
)
from tightfit.filtering.sensors import Sensors
from tightfit.filtering.state_space import StateSpaceModel
from tightfit.filtering.steps import GuaranteeLost, Move, SensorReading
from tightfit.solvers.outcomes import EmptySet, UnboundedSet

#: The start-up lasts for this many readings. It has a larger budget, since a wide first box needs more work.
START_UP = 10
#: In the start-up, particles are drawn afresh from a window that has at most this many variables.
_MOST_SAMPLED = 80
#: The same for a sample that the user asks for, which may take a few seconds.
_MOST_ASKED_FOR = 250
#: Particles that were started again from a rough distribution are trusted after this many readings.
_SETTLING = 3
#: With no guaranteed box to start again from, a repair tries this often to fit a measurement that is far from linear.
_PASSES_WITHOUT_GUARANTEE = 4
#: A question between steps may take this many times the work of a step.
PATIENCE = 10.0
#: A repair takes the spread of the first states for knowledge of them. The guaranteed box is as wide as the shared
#: errors, and would seem to measure those. On one that is so many times as wide, they lose 1 % of their variance.
_VAGUE = 10.0
#: The first reading leaves few of the first states, and no move gives a shared error new values, so it gets more.
_FIRST_DRAWS = 100_000

#: What limits are wanted on: some of the states, or a matrix with a row for each combination of the user's.
Target = slice | Floats


@dataclass(frozen=True)
class Belief:
    """The guaranteed half, the probable half, or both.

    Attributes:
        risk: that of the probable box, or 0 if there is none.
        stages, readings: how many stages there have been, and how many of them had a reading.
        unsettled: for how many more readings the probable box is widened, since the particles were started again.
        outlying: the sensors without limits whose last readings the particles took for outliers.
        generation: the draws that the last stage made, which a smoother needs.
    """

    model: StateSpaceModel
    risk: float
    seed: int
    horizon: MovingHorizon | None
    particles: Particles | None
    monitor: Monitor
    hypotheses: Hypotheses = ()
    stages: int = 0
    readings: int = 0
    unsettled: int = 0
    outlying: tuple[int, ...] = ()
    generation: Generation | None = None

    @classmethod
    def initial(cls, model: StateSpaceModel, risk: float, seed: int, window: int | None) -> Self:
        """Before any reading. Raises EmptySet if no first state meets the constraints."""
        horizon = MovingHorizon.initial(model, window)
        particles = None
        if risk:
            rng = np.random.default_rng([seed])
            count = particle_count(risk)
            if len(model.ceilings):
                own = horizon.programme().draws(count, rng)[0, : model.states]
                particles = Particles(np.concatenate([own, model.shared.draws(own.shape[1], rng)]))
            else:
                particles = Particles.uniform_in(model.initial[:, : model.states], model, count, rng)
        monitor = Monitor.fresh(model.dynamics.outputs)
        return cls(model, risk, seed, horizon if model.has_guarantee else None, particles, monitor)

    @property
    def box(self) -> Floats:
        """The guaranteed limits of the state."""
        return self.model.bounds if self.horizon is None else self.model.completed(self.horizon.box)

    def after(self, step: int, move: Move, reading: SensorReading) -> Self:
        """After one more stage. Raises EmptySet if that is impossible."""
        horizon, hypotheses = self._enclosed(step, move, reading)
        readings = self.readings + bool(reading.present.any())
        belief = replace(self, horizon=horizon, hypotheses=hypotheses, stages=self.stages + 1, readings=readings)
        if self.particles is None:
            return belief
        if horizon is not None and horizon.wrong:
            wrong = [fault.sensor for fault in horizon.named if fault.step == step and fault in horizon.wrong]
            reading = reading.without(np.isin(np.arange(len(reading.y)), wrong))
        return belief.with_particles(self.particles, self.box, move, Sensors(reading, self.model))

    def _enclosed(self, step: int, move: Move, reading: SensorReading) -> tuple[MovingHorizon | None, Hypotheses]:
        if self.horizon is None:
            return None, ()
        try:
            return advanced(self.horizon, self.hypotheses, step, move, reading, self.readings < START_UP)
        except GuaranteeLost:
            if self.particles is not None and self.model.has_unbounded_sensor:
                return None, ()  # the sensors that have limits are not enough by themselves
            cause = "an unstable mode is not being measured"
            if not self.model.dynamics.is_linear:
                cause += ", or the transition has no limit on so wide a box. Narrow initial, or give bounds"
            raise InputError(f"At step {step} the limits on the state have grown past 1e150: {cause}.") from None

    def with_particles(self, particles: Particles, old_box: Floats, move: Move, sensors: Sensors) -> Self:
        """Take the particles through the stage that the guaranteed half has just been through."""
        rng = np.random.default_rng([self.seed, self.stages])
        wanted = particle_count(self.risk)
        starting = self.readings <= START_UP and bool(sensors.present.any())
        is_first = self.stages == 1 and move.noise is None
        if is_first:  # the first state is uniform on its box, so it is also uniform on any part that must hold it
            box = self.model.initial if self.horizon is None else self.box
            count = max(wanted, _FIRST_DRAWS) if self.model.shared else wanted
            particles = Particles.uniform_in(box[:, : self.model.states], self.model, count, rng)
        generation = next_generation(particles, self.model, move, sensors, (old_box, self.box), wanted, starting, rng)
        monitor = self.monitor if is_first else self.monitor.after(sensors, generation, rng)

        survivors = generation.survivors(rng) if generation.is_viable else None
        is_sound = True
        is_worn = survivors is None or survivors.effective_size < WORN * wanted
        if starting and is_worn and (fresh := self._drawn_from_window(wanted, rng, _MOST_SAMPLED)):
            survivors = fresh
            is_sound = self.model.dynamics.is_linear
        if survivors is None:
            children = generation.children[:, :: max(1, len(generation.weights) // wanted)]
            if is_first and self.model.shared:
                children = self._vague(wanted, rng)
            survivors, is_sound = self._repaired(children, sensors, wanted, rng)
        if self.model.shared and sensors.parts:
            survivors = rejuvenated(survivors, self.model, self.box, rng)
        unsettled = max(self.unsettled - bool(sensors.parts), 0) if is_sound else _SETTLING
        outlying = tuple(sensors.outlying(generation.errors))
        return replace(
            self, particles=survivors, monitor=monitor, unsettled=unsettled, outlying=outlying, generation=generation
        )

    def _drawn_from_window(self, count: int, rng: np.random.Generator, most_variables: int) -> Particles | None:
        """Uniform draws from the window, if those are draws of the state and the window is small enough."""
        if self.horizon is None or self.hypotheses or not self.model.is_flat:
            return None
        programme = self.horizon.programme()
        try:
            if programme.variables <= most_variables:
                return Particles(programme.draws(count, rng)[-1])
            return None
        except (ConvergenceError, EmptySet, UnboundedSet):
            return None

    def _vague(self, count: int, rng: np.random.Generator) -> Floats:
        """First states from far around the guaranteed box."""
        box = self.box[:, : self.model.states]
        box = overlap(box + OUTWARD * (_VAGUE * half_widths(box)), self.model.initial[:, : self.model.states])
        return Particles.uniform_in(box, self.model, count, rng).points

    def _repaired(
        self, children: Floats, sensors: Sensors, count: int, rng: np.random.Generator
    ) -> tuple[Particles, bool]:
        """Particles from children of which too few explain the reading, and whether they can be relied on."""
        passes = _PASSES_WITHOUT_GUARANTEE if self.horizon is None else 1
        points, is_sound = repaired(children, sensors, passes, self.model.states)
        possible = ~impossible(points, self.model, self.box)
        if possible.sum() >= WORN * count and (is_sound or self.horizon is None):
            return Particles(points.compress(possible, axis=1)), is_sound
        if self.horizon is not None:  # they have lost the state, and start again from what is certain
            return Particles.uniform_in(self.horizon.box, self.model, count, rng), False
        points = points.compress(np.isfinite(points).all(axis=0), axis=1)
        if points.shape[1] < WORN * count:
            raise InputError("The transition is undefined or infinite for nearly every state that is still probable.")
        return Particles(points.clip(self.box[0, :, None], self.box[1, :, None])), False

    @property
    def widening(self) -> tuple[float, float]:
        """The alarm and the stretch for `five_columns`."""
        if self.unsettled:
            return 1.0, self.monitor.stretch
        return self.monitor.alarm, self.monitor.stretch if self.monitor.alarm else 1.0

    def limits(self, target: Target) -> Floats:
        """The value, the probable limits and the guaranteed ones (down) of each quantity in a target."""
        return self.five_columns(self.particles, target, self.guaranteed(target), self.widening)

    def guaranteed(self, target: Target) -> Floats:
        """Guaranteed limits on a target."""
        if isinstance(target, slice):
            return self.box[:, target]
        if self.horizon is None:
            return everywhere(len(target))
        target = padded(target, self.model.held)
        try:
            return self.horizon.programme(PATIENCE).limits(len(self.horizon.steps) - 1, target).box
        except EmptySet:  # a conflict that the step itself had no budget to find
            return image(self.horizon.box, target)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of the state (across): fresh ones from the window if they can be had, and otherwise particles."""
        spare = count + count // 4  # a walk loses a few of its draws
        if self.particles is not None:
            fresh = self._drawn_from_window(spare, rng, _MOST_ASKED_FOR) if self.model.dynamics.is_linear else None
            points = made_whole((fresh or self.particles).points, self.model, rng)
        else:
            assert self.horizon is not None
            try:
                points = self.horizon.without_suspects().programme().draws(spare, rng)[-1]
            except (EmptySet, UnboundedSet):
                raise ConvergenceError("The set is too thin to sample. Its limits are still available.") from None
        points = points[:, rng.choice(points.shape[1], count, replace=count > points.shape[1])]
        n = self.model.states
        return points[:n].clip(self.box[0, :n, None], self.box[1, :n, None])

    def _draws_of(self, particles: Particles, target: Target) -> Particles:
        points = particles.points
        if self.model.shared:
            points = made_whole(points, self.model, np.random.default_rng([self.seed, self.stages, 1]))
        elif isinstance(target, slice):
            return particles  # which have their moments already
        return Particles(points[target] if isinstance(target, slice) else target @ points[: self.model.states])

    def five_columns(
        self, particles: Particles | None, target: Target, guaranteed: Floats, widening: tuple[float, float]
    ) -> Floats:
        """The value, the probable limits and the guaranteed ones, from draws of the state if there are any.

        As the alarm rises to 1, the probable limits widen to the guaranteed ones, or if there are none, by the stretch.
        """
        if particles is None:
            return np.array([middle(guaranteed), *guaranteed, *guaranteed])
        draws = self._draws_of(particles, target)
        probable = draws.box(self.risk, guaranteed)
        alarm, stretch = widening
        if alarm:
            stretched = middle(probable) + OUTWARD * (stretch * half_widths(probable))
            widest = np.where(np.isfinite(guaranteed).all(axis=0), guaranteed, stretched)
            probable = (1 - alarm) * probable + alarm * widest
        lower, upper = within((probable[0], probable[1]), (guaranteed[0], guaranteed[1]))
        return np.array([draws.mean.clip(*guaranteed), lower, upper, *guaranteed])
