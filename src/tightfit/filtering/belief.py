"""All that a filter knows after some stages. It never changes, so a failed step cannot spoil it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import ConvergenceError, InputError
from tightfit.estimation.bands.limits import within
from tightfit.filtering.enclosure import Enclosure
from tightfit.filtering.maps import OUTWARD, everywhere, half_widths, middle
from tightfit.filtering.model import Model
from tightfit.filtering.monitor import Monitor
from tightfit.filtering.particles import Particles, particle_count
from tightfit.filtering.repair import repaired
from tightfit.filtering.scouts import Scouts, advanced
from tightfit.filtering.sensors import Sensors
from tightfit.filtering.steps import GuaranteeLost, Move, Reading
from tightfit.filtering.weighing import WORN, Generation, impossible, next_generation
from tightfit.filtering.window import image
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

    model: Model
    risk: float
    seed: int
    enclosure: Enclosure | None
    particles: Particles | None
    monitor: Monitor
    scouts: Scouts = ()
    stages: int = 0
    readings: int = 0
    unsettled: int = 0
    outlying: tuple[int, ...] = ()
    generation: Generation | None = None

    @classmethod
    def initial(cls, model: Model, risk: float, seed: int, window: int | None) -> Self:
        """Before any reading. Raises EmptySet if no first state meets the constraints."""
        enclosure = Enclosure.initial(model, window)
        particles = None
        if risk:
            rng = np.random.default_rng([seed])
            if len(model.ceilings):
                particles = Particles(enclosure.programme().draws(particle_count(risk), rng)[0])
            else:
                particles = Particles.uniform_in(model.initial, particle_count(risk), rng)
        monitor = Monitor.fresh(model.dynamics.outputs)
        return cls(model, risk, seed, enclosure if model.has_guarantee else None, particles, monitor)

    @property
    def box(self) -> Floats:
        """The guaranteed limits of the state."""
        return self.model.bounds if self.enclosure is None else self.enclosure.box

    def after(self, step: int, move: Move, reading: Reading) -> Self:
        """After one more stage. Raises EmptySet if that is impossible."""
        enclosure, scouts = self._enclosed(step, move, reading)
        readings = self.readings + bool(reading.present.any())
        belief = replace(self, enclosure=enclosure, scouts=scouts, stages=self.stages + 1, readings=readings)
        if self.particles is None:
            return belief
        if enclosure is not None and enclosure.wrong:
            wrong = [fault.sensor for fault in enclosure.named if fault.step == step and fault in enclosure.wrong]
            reading = reading.without(np.isin(np.arange(len(reading.y)), wrong))
        return belief.with_particles(self.particles, self.box, move, Sensors(reading, self.model))

    def _enclosed(self, step: int, move: Move, reading: Reading) -> tuple[Enclosure | None, Scouts]:
        if self.enclosure is None:
            return None, ()
        try:
            return advanced(self.enclosure, self.scouts, step, move, reading, self.readings < START_UP)
        except GuaranteeLost:
            if self.particles is not None and not self.model.measurement_noise.typical.bounded.all():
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
            box = self.model.initial if self.enclosure is None else self.box
            particles = Particles.uniform_in(box, wanted, rng)
        generation = next_generation(particles, self.model, move, sensors, (old_box, self.box), wanted, starting, rng)
        monitor = self.monitor if is_first else self.monitor.after(sensors, generation, rng)

        survivors = generation.survivors(rng) if generation.is_viable else None
        is_sound = True
        is_worn = survivors is None or survivors.effective_size < WORN * wanted
        if starting and is_worn and (fresh := self._drawn_from_window(wanted, rng, _MOST_SAMPLED)):
            survivors = fresh
            is_sound = self.model.dynamics.is_linear
        if survivors is None:
            survivors, is_sound = self._repaired(generation, sensors, wanted, rng)
        unsettled = max(self.unsettled - bool(sensors.parts), 0) if is_sound else _SETTLING
        outlying = tuple(sensors.outlying(generation.errors))
        return replace(
            self, particles=survivors, monitor=monitor, unsettled=unsettled, outlying=outlying, generation=generation
        )

    def _drawn_from_window(self, count: int, rng: np.random.Generator, most_variables: int) -> Particles | None:
        """Uniform draws from the window, if those are draws of the state and the window is small enough."""
        if self.enclosure is None or self.scouts or not self.model.is_flat:
            return None
        programme = self.enclosure.programme()
        try:
            if programme.variables <= most_variables:
                return Particles(programme.draws(count, rng)[-1])
            return None
        except (ConvergenceError, EmptySet, UnboundedSet):
            return None

    def _repaired(
        self, generation: Generation, sensors: Sensors, count: int, rng: np.random.Generator
    ) -> tuple[Particles, bool]:
        """Particles from children of which too few explain the reading, and whether they can be relied on."""
        children = generation.children[:, :: max(1, len(generation.weights) // count)]
        points, is_sound = repaired(children, sensors, _PASSES_WITHOUT_GUARANTEE if self.enclosure is None else 1)
        possible = ~impossible(points, self.model, self.box)
        if possible.sum() >= WORN * count and (is_sound or self.enclosure is None):
            return Particles(points.compress(possible, axis=1)), is_sound
        if self.enclosure is not None:  # they have lost the state, and start again from what is certain
            return Particles.uniform_in(self.box, count, rng), False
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

    def limits(self, target: Floats | None = None) -> Floats:
        """The value, the probable limits and the guaranteed ones (down) of each state, or of target @ state."""
        if target is None:
            return five_columns(self.particles, self.risk, self.box, *self.widening)
        particles = self.particles and Particles(target @ self.particles.points)
        return five_columns(particles, self.risk, self.guaranteed(target), *self.widening)

    def guaranteed(self, target: Floats) -> Floats:
        """Guaranteed limits on target @ state."""
        if self.enclosure is None:
            return everywhere(len(target))
        try:
            return self.enclosure.programme(PATIENCE).limits(len(self.enclosure.steps) - 1, target).box
        except EmptySet:  # a conflict that the step itself had no budget to find
            return image(self.box, target)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of the state (across): fresh ones from the window if they can be had, and otherwise particles."""
        spare = count + count // 4  # a walk loses a few of its draws
        if self.particles is not None:
            fresh = self._drawn_from_window(spare, rng, _MOST_ASKED_FOR) if self.model.dynamics.is_linear else None
            points = (fresh or self.particles).points
        else:
            assert self.enclosure is not None
            try:
                points = self.enclosure.without_suspects().programme().draws(spare, rng)[-1]
            except (EmptySet, UnboundedSet):
                raise ConvergenceError("The set is too thin to sample. Its limits are still available.") from None
        points = points[:, rng.choice(points.shape[1], count, replace=count > points.shape[1])]
        return points.clip(self.box[0, :, None], self.box[1, :, None])


def five_columns(particles: Particles | None, risk: float, guaranteed: Floats, alarm: float, stretch: float) -> Floats:
    """The value, the probable limits and the guaranteed ones, from draws if there are any.

    As the `alarm` rises to 1, the probable limits widen to the guaranteed ones, or where there are none, by `stretch`.
    """
    if particles is None:
        return np.array([middle(guaranteed), *guaranteed, *guaranteed])
    probable = particles.box(risk, guaranteed)
    if alarm:
        stretched = middle(probable) + OUTWARD * (stretch * half_widths(probable))
        widest = np.where(np.isfinite(guaranteed).all(axis=0), guaranteed, stretched)
        probable = (1 - alarm) * probable + alarm * widest
    lower, upper = within((probable[0], probable[1]), (guaranteed[0], guaranteed[1]))
    return np.array([particles.mean.clip(*guaranteed), lower, upper, *guaranteed])
