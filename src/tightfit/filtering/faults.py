"""Which readings are to blame when a window's rows conflict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import TINY, Bools, Floats, Ints
from tightfit.filtering.maps import half_widths, middle
from tightfit.filtering.window import Programme

#: The most rows of one conflict that are tried, each with a programme of its own, as its single cause.
_MOST_TRIALS = 6
#: A sensor looks stuck once it has shown the same number this often in a row, unless it is given to repeating itself.
_STUCK_RUN = 3
_REPEATS_BY_HABIT = 0.1


class Fault(NamedTuple):
    """A reading, by its step and the position of its sensor."""

    step: int
    sensor: int


def _misfit(programme: Programme, row: int) -> float:
    """How far a row's limits are from the middle of its stage's box, in their own half-widths."""
    stage, own_row = programme.place(row)
    limits = programme.stages.limits[stage, :, own_row]
    level = programme.stages.C[stage, own_row] @ middle(programme.stages.box[stage])
    beyond = max(limits[0] - level, level - limits[1])
    return float(np.clip(beyond / max(half_widths(limits), abs(beyond) * TINY, TINY), -1.0, None))


def _by_misfit(programme: Programme, rows: Sequence[int]) -> list[int]:
    return sorted(rows, key=lambda row: -_misfit(programme, row))[:_MOST_TRIALS]


def likeliest_outliers(programme: Programme, steps: Sequence[int]) -> tuple[tuple[Fault, ...], tuple[Fault, ...]]:
    """The doubtful readings that best explain a window's conflict: those proved wrong, and the rest.

    The proved ones are dropped from the programme. `steps` are those of its stages.
    """
    culprits: list[int] = []
    while len(culprits) < programme.wrong and (conflict := programme.conflict(culprits)) is not None:
        rows = _by_misfit(programme, [row for row in conflict if programme.stages.doubtful[programme.place(row)]])
        if not rows:
            break
        resolving = (row for row in rows if programme.conflict([*culprits, row]) is None)
        culprits.append(next(resolving, rows[0]))
    proved = []
    suspects = []
    for row in culprits:
        stage, sensor = programme.place(row)
        if programme.is_wrong(row):
            programme.drop(row)
            proved.append(Fault(steps[stage], sensor))
        else:
            suspects.append(Fault(steps[stage], sensor))
    return tuple(proved), tuple(suspects)


def conflicting_sensors(programme: Programme, distrusted: Bools) -> Bools:
    """The sensors whose readings at a window's last stage must go to end its conflict.

    Where any one of several would do, a `distrusted` one goes. If there is none, they all go, as keeping the wrong
    one would void the guarantee.
    """
    last = len(programme.stages.A) - 1
    blamed = np.zeros(len(distrusted), bool)
    culprits: list[int] = []
    while (conflict := programme.conflict(culprits)) is not None:
        places = {int(row): programme.place(row) for row in conflict}
        sensors = {row: sensor for row, (stage, sensor) in places.items() if stage == last and sensor < len(blamed)}
        if not sensors:
            break
        rows = _by_misfit(programme, list(sensors))
        if len(rows) > 1:
            rows = [row for row in rows if programme.conflict([*culprits, row]) is None] or rows[:1]
        rows = [row for row in rows if distrusted[sensors[row]]] or rows
        culprits += rows
        blamed[[sensors[row] for row in rows]] = True
    return blamed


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
