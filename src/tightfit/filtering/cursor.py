"""A filter's place in time, and what it does about a reading that contradicts the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import InconsistentDataError
from tightfit.filtering.angles import turn_among
from tightfit.filtering.belief import Belief
from tightfit.filtering.contraction import misses
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.faults import Fault, SensorHistory, conflicting_sensors
from tightfit.filtering.maps import middle
from tightfit.filtering.steps import Move, Reading
from tightfit.solvers.outcomes import EmptySet


@dataclass(frozen=True)
class Cursor:
    """A belief, and the step that the filter is at. It never changes.

    Attributes:
        drive: the move into this step, if the belief is still about the step before. It waits for its reading, so
            that the two are one stage.
        time: the time stamp of the last reading, if it had one.
        skipped: the readings that the last stage left out.
    """

    belief: Belief
    history: SensorHistory
    step: int = 0
    drive: Drive | None = None
    time: Any = None
    skipped: tuple[Fault, ...] = ()

    def _move(self) -> Move:
        model = self.belief.model
        return model.still if self.drive is None else model.move(self.step - 1, self.drive)

    def at_known_time(self) -> Self:
        """This cursor; or, if its move waits for the next time stamp, the one at the last reading."""
        if self.drive is None or self.belief.model.dynamics.knows_interval(self.step - 1, self.drive):
            return self
        return replace(self, step=self.step - 1, drive=None)

    @cached_property
    def present(self) -> Belief:
        """The belief about the state at this step."""
        if self.drive is None:
            return self.belief
        return self._without_reading(self._move())

    def _without_reading(self, move: Move) -> Belief:
        for belief in self._with_and_without_window():
            try:
                return belief.after(self.step, move, belief.model.no_reading)
            except EmptySet:
                continue
        message = f"At step {self.step} the model has carried the state outside its limits. Check the inputs."
        raise InconsistentDataError(message, [self.step], np.nan)

    def _with_and_without_window(self) -> Iterator[Belief]:
        """The belief, and then only its box: its window may hold a conflict that no step had the budget to find."""
        yield self.belief
        enclosure = self.belief.enclosure
        if enclosure is not None:
            yield replace(self.belief, enclosure=enclosure.restarted(enclosure.box), scouts=())

    def moved(self, drive: Drive) -> Self:
        """At the next step."""
        time = self.time if self.drive is None else None
        return type(self)(self.present, self.history, self.step + 1, drive, time)

    def read(self, reading: Reading, skip: bool) -> Self:
        """With a reading of this step. If it conflicts, that is an error, or with `skip` the cause is left out."""
        move = self._move()
        history = self.history.after(self.step, reading.y)
        blamed = np.zeros(len(reading.y), bool)
        if skip and history.blamed.any() and (reading.present & ~history.blamed).any():
            blamed = history.blamed & reading.present  # a number that was wrong is no better for being shown again
            reading = reading.without(blamed)
        try:
            belief = self.belief.after(self.step, move, reading)
        except EmptySet:
            belief, culprits = self._resolved(move, reading, history)
            if not skip:
                raise self._conflict(reading, culprits) from None
            blamed = blamed | culprits
            if (reading.present & ~culprits).any():
                history = replace(history, blamed=history.blamed | culprits, suspect=culprits)
        skipped = tuple(Fault(self.step, int(sensor)) for sensor in np.flatnonzero(blamed))
        return type(self)(belief, history, self.step, None, self.time, skipped)

    def _resolved(self, move: Move, reading: Reading, history: SensorHistory) -> tuple[Belief, Bools]:
        """The belief without the sensors that cause a conflict, and those sensors."""
        for belief, culprits in self._explanations(move, reading, history):
            try:
                if (reading.present & ~culprits).any():
                    return belief.after(self.step, move, reading.without(culprits)), culprits
            except EmptySet:
                continue
        return self._without_reading(move), reading.present

    def _explanations(self, move: Move, reading: Reading, history: SensorHistory) -> Iterator[tuple[Belief, Bools]]:
        """Beliefs to go on from, each with the sensors to leave out. The likeliest comes first."""
        enclosure = self.belief.enclosure
        if enclosure is None or reading.present.sum() < 2:
            return
        try:
            stuck = history.stuck(reading.present)
            if stuck.any() and not self.belief.scouts:
                # Its first few repeats were still possible, so they were used, and must now be taken back.
                since = int(history.since[stuck].min()) + 1
                yield replace(self.belief, enclosure=enclosure.without_readings(stuck, since)), stuck
            culprits = conflicting_sensors(enclosure.trial(self.step, move, reading), stuck | history.suspect)
            if not self.belief.model.dynamics.is_linear:
                culprits |= misses(reading, enclosure.predicted(move)[1][None])[0]
        except EmptySet:
            return
        if culprits.any():
            yield self.belief, culprits

    def _conflict(self, reading: Reading, culprits: Bools) -> InconsistentDataError:
        model = self.belief.model
        names = [model.outputs[sensor] for sensor in np.flatnonzero(culprits)]
        shown = checks.listed([f"{name} = {value:g}" for name, value in zip(names, reading.y[culprits], strict=True)])
        remedy = "allow more outliers" if model.outliers.count else "allow for outliers"
        message = (
            f"The reading {shown} at step {self.step} contradicts the model and the other readings. The filter is as "
            f"it was: skip the reading, or if many fail, {remedy} or widen the limits on the noise."
        )
        errors = reading.residuals(middle(self.belief.box)[:, None])[culprits, 0]
        if turn := turn_among(errors):
            message += f' If it is an angle that has wrapped, write its measurement as "(...) % {turn}".'
        return InconsistentDataError(message, [self.step], np.nan, sensors=names)

    def stamped(self, time: Any, interval: Floats | None) -> Self:
        """With the time stamp of this step, and if it is known, the time since the step before."""
        drive = self.drive
        if drive is not None and interval is not None:
            drive = replace(drive, interval=float(interval))
        return replace(self, drive=drive, time=time)
