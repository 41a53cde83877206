"""A filter's place in time, what it does about a reading that contradicts the model, and its log of such events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InconsistentDataError
from tightfit.filtering.angles import turn_among
from tightfit.filtering.belief import Belief
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.maps import middle
from tightfit.filtering.steps import Move, SensorReading, misses
from tightfit.filtering.window import Fault, conflicting_sensors
from tightfit.solvers.outcomes import EmptySet

#: A sensor looks stuck once it has shown the same number this often in a row, unless it is given to repeating itself.
_STUCK_RUN = 3
_REPEATS_BY_HABIT = 0.1


@dataclass(frozen=True)
class SensorHistory:
    """What each sensor has shown so far, as far as it tells whether the sensor is stuck.

    Attributes:
        last: its last reading.
        since: the step from which it has shown that number.
        run: how many times in a row it has shown it.
        readings, repeats: how many readings it gave before that run, and how many of those repeated the one before.
        blamed: whether its last reading was left out as the cause of a conflict.
        suspect: whether it was the last sensor to be left out while another was kept.
    """

    last: Floats
    since: Ints
    run: Ints
    readings: Ints
    repeats: Ints
    blamed: Bools
    suspect: Bools

    @classmethod
    def empty(cls, sensors: int) -> Self:
        """Before any reading."""
        zeros = np.zeros(sensors, int)
        return cls(np.full(sensors, np.nan), zeros, zeros, zeros, zeros, zeros > 0, zeros > 0)

    def after(self, step: int, y: Floats) -> "SensorHistory":
        """With one more reading. The blame lasts for as long as the number does not change."""
        if len(y) == 1:  # one sensor has no other to be judged against
            return self
        same = y == self.last
        changed = ~same & ~np.isnan(y)
        finished = np.where(changed, self.run, 0)
        return SensorHistory(
            last=np.where(changed, y, self.last),
            since=np.where(changed, step, self.since),
            run=self.run - finished + (same | changed),
            readings=self.readings + finished,
            repeats=self.repeats + np.maximum(finished - 1, 0),
            blamed=self.blamed & ~changed,
            suspect=self.suspect,
        )

    def stuck(self, present: Bools) -> Bools:
        """Which of the present sensors look stuck, while some other one does not."""
        stuck = present & (self.run >= _STUCK_RUN) & (self.repeats <= _REPEATS_BY_HABIT * self.readings)
        return stuck & (present & ~stuck).any()


@dataclass(frozen=True)
class Observer:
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
        """This observer; or, if its move waits for the next time stamp, the one at the last reading."""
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
        horizon = self.belief.horizon
        if horizon is not None:
            yield replace(self.belief, horizon=horizon.restarted(horizon.box), hypotheses=())

    def moved(self, drive: Drive) -> Self:
        """At the next step."""
        time = self.time if self.drive is None else None
        return type(self)(self.present, self.history, self.step + 1, drive, time)

    def read(self, reading: SensorReading, skip: bool) -> Self:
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

    def _resolved(self, move: Move, reading: SensorReading, history: SensorHistory) -> tuple[Belief, Bools]:
        """The belief without the sensors that cause a conflict, and those sensors."""
        for belief, culprits in self._explanations(move, reading, history):
            try:
                if (reading.present & ~culprits).any():
                    return belief.after(self.step, move, reading.without(culprits)), culprits
            except EmptySet:
                continue
        return self._without_reading(move), reading.present

    def _explanations(
        self, move: Move, reading: SensorReading, history: SensorHistory
    ) -> Iterator[tuple[Belief, Bools]]:
        """Beliefs to go on from, each with the sensors to leave out. The likeliest comes first."""
        horizon = self.belief.horizon
        if horizon is None or reading.present.sum() < 2:
            return
        try:
            stuck = history.stuck(reading.present)
            if stuck.any() and not self.belief.hypotheses:
                # Its first few repeats were still possible, so they were used, and must now be taken back.
                since = int(history.since[stuck].min()) + 1
                yield replace(self.belief, horizon=horizon.without_readings(stuck, since)), stuck
            culprits = conflicting_sensors(horizon.trial(self.step, move, reading), stuck | history.suspect)
            if not self.belief.model.dynamics.is_linear:
                culprits |= misses(reading, horizon.predicted(move)[1][None])[0]
        except EmptySet:
            return
        if culprits.any():
            yield self.belief, culprits

    def _conflict(self, reading: SensorReading, culprits: Bools) -> InconsistentDataError:
        model = self.belief.model
        names = [model.outputs[sensor] for sensor in np.flatnonzero(culprits)]
        shown = checks.listed([f"{name} = {value:g}" for name, value in zip(names, reading.y[culprits], strict=True)])
        remedy = "allow more outliers" if model.outliers.count else "allow for outliers"
        message = (
            f"The reading {shown} at step {self.step} contradicts the model and the other readings. The filter is as "
            f"it was: skip the reading, or if many fail, {remedy} or widen the limits on the noise."
        )
        errors = reading.residuals(middle(np.nan_to_num(self.belief.box))[:, None])[culprits, 0]
        if turn := turn_among(errors):
            message += f' If it is an angle that has wrapped, write its measurement as "(...) % {turn}".'
        return InconsistentDataError(message, [self.step], np.nan, sensors=names)

    def stamped(self, time: Any, interval: Floats | None) -> Self:
        """With the time stamp of this step, and if it is known, the time since the step before."""
        drive = self.drive
        if drive is not None and interval is not None:
            drive = replace(drive, interval=float(interval))
        return replace(self, drive=drive, time=time)


class Suspect(NamedTuple):
    """A reading that is taken to be wrong: its step, and the name of its sensor."""

    step: int
    sensor: str


class Refutation(NamedTuple):
    """A run of steps in which the readings refuted the stated distributions, so that the probable box was widened.

    Attributes:
        first, last: its first and its last step.
        sensor: the one that gave the strongest evidence.
        finding: what its readings were, beside their predictions: "too low", "too high", "correlated" or
            "too scattered".
    """

    first: int
    last: int
    sensor: str
    finding: str

    def __str__(self) -> str:
        steps = f"step {self.first}" if self.first == self.last else f"steps {self.first} to {self.last}"
        return f"{steps} ({self.sensor} was {self.finding})"


class EventLog:
    """Gathers them, one step after another."""

    def __init__(self, sensors: Sequence[str]) -> None:
        self._sensors = sensors
        self._faults: set[Fault] = set()
        self._pending: tuple[Fault, ...] = ()
        self._strongest = 0.0
        self.skipped: list[int] = []
        self.refuted: list[Refutation] = []

    def add_reading(self, observer: Observer) -> None:
        """Take note of a step that has just had its reading."""
        if observer.skipped:
            self.skipped.append(observer.step)
            self._faults.update(observer.skipped)
        if observer.belief.horizon is not None:
            self._faults.update(observer.belief.horizon.named)
        self._faults.update(Fault(observer.step, sensor) for sensor in observer.belief.outlying)
        self.add(observer.step, observer.belief)

    def add(self, step: int, belief: Belief) -> None:
        """Take note of what a belief suspects at present."""
        self._pending = () if belief.horizon is None else belief.horizon.suspects
        if not belief.monitor.alarm:
            return
        sensor, finding = belief.monitor.finding
        latest = Refutation(step, step, self._sensors[sensor], finding)
        if not self.refuted or self.refuted[-1].last < step - 1:
            self.refuted.append(latest)
            self._strongest = 0.0
        cause = latest if belief.monitor.evidence > self._strongest else self.refuted[-1]
        self.refuted[-1] = cause._replace(first=self.refuted[-1].first, last=step)
        self._strongest = max(self._strongest, belief.monitor.evidence)

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """In the order of their steps."""
        return tuple(Suspect(step, self._sensors[sensor]) for step, sensor in sorted({*self._faults, *self._pending}))
