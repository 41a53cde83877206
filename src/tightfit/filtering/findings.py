"""What a run finds out besides its limits: suspect readings, and where the stated distributions were refuted."""

from collections.abc import Sequence
from typing import NamedTuple

from tightfit.filtering.belief import Belief
from tightfit.filtering.cursor import Cursor
from tightfit.filtering.faults import Fault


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


class Findings:
    """Gathers them, one step after another."""

    def __init__(self, sensors: Sequence[str]) -> None:
        self._sensors = sensors
        self._faults: set[Fault] = set()
        self._pending: tuple[Fault, ...] = ()
        self._strongest = 0.0
        self.skipped: list[int] = []
        self.refuted: list[Refutation] = []

    def add_reading(self, cursor: Cursor) -> None:
        """Take note of a step that has just had its reading."""
        if cursor.skipped:
            self.skipped.append(cursor.step)
            self._faults.update(cursor.skipped)
        if cursor.belief.enclosure is not None:
            self._faults.update(cursor.belief.enclosure.named)
        self._faults.update(Fault(cursor.step, sensor) for sensor in cursor.belief.outlying)
        self.add(cursor.step, cursor.belief)

    def add(self, step: int, belief: Belief) -> None:
        """Take note of what a belief suspects at present."""
        self._pending = () if belief.enclosure is None else belief.enclosure.suspects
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
