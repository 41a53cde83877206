"""All that the user states about a system, checked: its dynamics, its noise, and the limits on its state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.filtering.angles import TURN, TURN_TOLERANCE
from tightfit.filtering.continuous import ContinuousDynamics
from tightfit.filtering.dynamics import Drive, Dynamics, LinearDynamics, limited
from tightfit.filtering.equations import EquationDynamics
from tightfit.filtering.maps import LinearMap, everywhere, overlap, padded
from tightfit.filtering.noises import Sizes, StatedNoise
from tightfit.filtering.nonlinear import NonlinearDynamics, texts
from tightfit.filtering.shared import SharedErrors
from tightfit.filtering.steps import Move, SensorReading
from tightfit.observations.parameters import checked_bounds, checked_constraints, checked_names

#: Each further outlier costs at least one more programme for every limit.
MOST_OUTLIERS = 30
_LINEAR = ("A", "B", "C", "D", "A_bound", "B_bound")
_TIMED = ("dt", "disturbance")
#: The arguments of `Filter` that state a model.
ARGUMENTS = (
    *(*_LINEAR, "G", "transition", "derivatives", "measurement", "continuous", *_TIMED),
    *("process_noise", "measurement_noise", "outliers", "initial", "bounds", "constraints"),
    *("names", "inputs", "outputs"),
)


@dataclass(frozen=True)
class Outliers:
    """At most `count` readings, of all the sensors together, are wrong in any run of `steps` steps."""

    count: int
    steps: int


class StateSpaceModel:
    """A model, from the arguments of `Filter` by name. One that is left out or None takes its default.

    The filter's states are the user's, then those of the shared errors that the window holds, and then the others.

    Args:
        holds_shared: whether the window may hold shared errors. That of a file from release 0.2.0 does not.

    Attributes:
        states, held, size: how many states the user has, the window has, and the particles have.
        names, outputs, inputs: those of the states, the sensors and the inputs.
        initial, bounds: boxes that hold the first state, and every state.
        constraints, ceilings: the user's states always have constraints @ x <= ceilings.
        limited_rows: the rows of a stage that follow the sensors': the constraints, and then each state.
    """

    def __init__(self, given: Mapping[str, Any], holds_shared: bool = True) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        self.dynamics = dynamics = stated_dynamics(given)
        self.states = n = dynamics.states
        self.names = _names(given.get("names", list(given.get("derivatives", ())) or None), "names", "x", n)
        if list(given.get("derivatives", self.names)) != list(self.names):
            raise InputError("derivatives names the states already. Leave out names.")
        self.outputs = _names(given.get("outputs"), "outputs", "y", dynamics.outputs)
        self.inputs = _names(given.get("inputs"), "inputs", "u", dynamics.inputs)
        self.process_noise = StatedNoise(given.get("process_noise"), "process_noise", dynamics.disturbances, n)
        self.measurement_noise = StatedNoise(given.get("measurement_noise"), "measurement_noise", dynamics.outputs, n)
        noises = {
            self.process_noise: _names(None, "", "w", dynamics.disturbances),
            self.measurement_noise: self.outputs,
        }
        self.holds_shared = holds_shared
        self.shared = SharedErrors(noises, holds_shared)
        self.held = n + self.shared.held
        self.size = n + len(self.shared)
        limited(self.size if holds_shared else n, "states, counting each draw of a shared error")
        #: The columns of a record that the noises take sizes from.
        self.size_columns = tuple(dict.fromkeys(name for one in noises for name in (*one.columns, *one.shared_columns)))
        self.outliers = _outliers(given.get("outliers"), dynamics.outputs)

        self.bounds = np.array(checked_bounds(given.get("bounds"), self.names))
        self.initial = overlap(np.array(checked_bounds(given.get("initial"), self.names, "initial")), self.bounds)
        if not np.isfinite(self.initial).all():
            raise InputError("initial needs finite limits. Wide ones do no harm.")
        if (self.initial[0] > self.initial[1]).any():
            raise InputError("initial lies outside the bounds on the state.")
        strips = checked_constraints(given.get("constraints"), n)
        self.constraints = strips.rows
        self.ceilings = -strips.low
        self.angles = self._free_angles()
        self.bounds[:, self.angles] = everywhere(len(self.angles))
        self.is_limited = bool(len(strips) or np.isfinite(self.bounds).any())
        self.limited_rows = np.concatenate([padded(self.constraints, self.held), np.eye(self.held)])
        self.initial = np.hstack([self.initial, self.shared.limits])
        self.bounds = np.hstack([self.bounds, self.shared.limits])

        process = self.process_noise.typical
        sensors = self.measurement_noise.typical
        is_stated = process.has_distribution and sensors.has_distribution and self.shared.has_distribution
        self.has_distribution = is_stated and not dynamics.is_uncertain
        #: Whether the first state and the disturbances are uniform on the set that the readings leave.
        self.is_flat = process.is_flat and sensors.is_flat and self.shared.is_flat and not self.outliers.count
        may_limit = self.shared.bounded(self.measurement_noise)
        sensors_limit = np.isfinite(sensors.limits[:, may_limit]).any() or (
            may_limit.all() and not sensors.has_distribution
        )
        self.has_guarantee = bool(
            process.bounded.all() and self.shared.bounded(self.process_noise).all() and sensors_limit
        )
        #: Whether some sensor narrows only the probable box.
        self.has_unbounded_sensor = not (sensors.bounded & may_limit).all()
        if not self.has_guarantee and not self.has_distribution:
            raise InputError(
                "This model gives no limits at all. Guaranteed ones need finite limits on process_noise and limits "
                "on some sensor; probable ones need a distribution for every error, and no A_bound or B_bound."
            )

        zeros = np.zeros(self.held)
        #: The move between two readings of the same state.
        self.still = Move(
            LinearMap(np.eye(self.held), zeros, zeros), np.zeros((self.held, dynamics.disturbances)), None
        )
        silence = np.zeros(dynamics.outputs)
        blind = LinearMap(np.zeros((len(silence), n)), silence, silence)
        #: The reading at a step that has none.
        self.no_reading = self._with_shared(SensorReading(blind, silence + np.nan, sensors), 0, {})

    def completed(self, box: Floats) -> Floats:
        """A box of the window's states, with the stated limits of the others."""
        return box if self.held == self.size else np.hstack([box, self.bounds[:, self.held :]])

    def initial_in_words(self) -> str:
        """The initial box state by state, which shows how the user's numbers were paired."""
        spans = zip(self.names, *self.initial[:, : self.states], strict=True)
        return checks.listed([f"{printable(name)} from {low:.12g} to {high:.12g}" for name, low, high in spans])

    def _free_angles(self) -> Ints:
        """The angles that can go round. Bounds of one turn only say how an angle is written, and are not kept.

        An angle with other limits is a position along an arc, for which a whole turn does matter.
        """
        angles = self.dynamics.angles
        is_one_turn = np.abs(np.ptp(self.bounds, axis=0) / TURN - 1) < TURN_TOLERANCE
        is_free = (is_one_turn | np.isinf(self.bounds).all(axis=0)) & ~self.constraints.any(axis=0)
        for j in self.dynamics.wrapped:
            if not is_free[j]:
                raise InputError(f"{self.names[j]} has limits, so its transition must not wrap it. Leave out either.")
        return angles[is_free[angles]]

    def move(self, step: int, drive: Drive) -> Move:
        """From this step to the next."""
        noise = self.process_noise.at(step) if drive.noise is None else drive.noise.at(0)
        if self.size == self.states:
            return self.dynamics.move(step, drive, noise)
        effect = self.shared.at(self.process_noise, step, None, drive.sizes)
        return effect.move(self.dynamics.move(step, drive, effect.beside(noise)), self.shared.held)

    def reading(
        self,
        step: int,
        y: Floats,
        u: Floats,
        matrices: Mapping[str, Floats],
        sizes: Sizes,
        noise: StatedNoise | None = None,
    ) -> SensorReading:
        """What the sensors showed at a step. The matrices and the noise are any that are for this step alone."""
        if np.isnan(y).all():
            return self.no_reading
        errors = self.measurement_noise.at(step, y, sizes) if noise is None else noise.at(0, y)
        function = self.dynamics.measurement(step, u, matrices)
        return self._with_shared(SensorReading(function, y, errors, self.dynamics.periods), step, sizes)

    def _with_shared(self, reading: SensorReading, step: int, sizes: Sizes) -> SensorReading:
        if self.size == self.states:
            return reading
        effect = self.shared.at(self.measurement_noise, step, reading.y, sizes)
        function = effect.measurement(reading.function, self.states)
        return SensorReading(function, reading.y, effect.beside(reading.noise), reading.periods)

    def arguments(self) -> dict[str, Any]:
        """Arguments that state this model."""
        bounds = self.bounds[:, : self.states]
        return self.dynamics.arguments() | {
            "names": list(self.names),
            "outputs": list(self.outputs),
            "inputs": list(self.inputs),
            "process_noise": self.process_noise.given,
            "measurement_noise": self.measurement_noise.given,
            "initial": self.initial[:, : self.states],
            "bounds": bounds if np.isfinite(bounds).any() else None,
            "constraints": (self.constraints, self.ceilings) if len(self.ceilings) else None,
            "outliers": (self.outliers.count, self.outliers.steps) if self.outliers.count else None,
        }


def stated_dynamics(given: Mapping[str, Any]) -> Dynamics:
    """The dynamics that some arguments of `Filter` state."""
    matrices = {name: given[name] for name in _LINEAR if name in given}
    timing = {name: given[name] for name in _TIMED if name in given}
    if "derivatives" in given:
        if matrices or "transition" in given or "disturbance" in given or "measurement" not in given:
            raise InputError("derivatives go with measurement, and with no transition, disturbance or matrix but G.")
        inputs = texts(given.get("inputs", []), "inputs")
        return EquationDynamics(given["derivatives"], given["measurement"], inputs, given.get("G"), given.get("dt"))
    if timing and not given.get("continuous"):
        raise InputError(f"Only a continuous-time linear model takes {checks.listed(list(timing))}.")
    if "transition" in given or "measurement" in given:
        if matrices or given.get("continuous") or "transition" not in given or "measurement" not in given:
            raise InputError("A nonlinear model takes both transition and measurement, and no matrix but G.")
        transition = texts(given["transition"], "transition")
        states = _names(given.get("names"), "names", "x", limited(len(transition), "states"))
        inputs = texts(given.get("inputs", []), "inputs")
        return NonlinearDynamics(transition, given["measurement"], states, inputs, given.get("G"))
    if "A" not in given or "C" not in given:
        raise InputError("A model needs the matrices A and C, or the expressions transition and measurement.")
    if not given.get("continuous"):
        return LinearDynamics(**matrices, G=given.get("G"))
    if "A_bound" in given or "B_bound" in given:
        raise InputError("A_bound and B_bound are for a discrete-time model. Sample the system first.")
    return ContinuousDynamics(**matrices, **timing, G=given.get("G"))


def _names(names: Sequence[str] | None, argument: str, letter: str, count: int) -> tuple[str, ...]:
    """A different name for each state, sensor or input."""
    if names is None:
        return tuple(f"{letter}{j}" for j in range(count))
    if isinstance(names, str):
        names = [names]
    if not hasattr(names, "__len__") or len(names) != count:
        raise InputError(f"{argument} must be a list of {checks.counted(count, 'name')}, as the model has that many.")
    return checked_names(names, count)


def _outliers(given: Any, sensors: int) -> Outliers:
    if given is None:
        return Outliers(0, 1)
    count, steps = checks.pair(given, "outliers", "(k, steps), for at most k wrong readings in any run of steps")
    count = checks.whole(count, "The number of outliers")
    steps = checks.whole(steps, "The run of steps in outliers", 1)
    if count >= steps * sensors:
        raise InputError(f"outliers={given!r} lets every reading be wrong, so nothing could be learned from them.")
    if count > MOST_OUTLIERS:
        raise InputError(f"A filter allows for up to {MOST_OUTLIERS} outliers in a run. State them for a shorter run.")
    return Outliers(count, steps)
