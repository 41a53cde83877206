"""What every kind of dynamics has, and the linear kind: x⁺ = A x + B u + G w and y = C x + D u + v."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.filtering.maps import LinearMap, Map
from tightfit.filtering.noises import Sizes, StatedNoise, StepNoise
from tightfit.filtering.steps import Move

#: The work of a step grows as the fourth power of this, and is about a tenth of a second here.
MOST_STATES = 30
MOST_INPUTS = 100


@dataclass(frozen=True)
class Drive:
    """What a call says about the move from one step to the next.

    Attributes:
        u: the inputs.
        matrices: any of A, B and G, for this step alone.
        interval: the time to the next step, for a continuous-time model.
        noise: the disturbances, for this step alone.
        sizes: this step's numbers in the columns that shared disturbances take their sizes from.
    """

    u: Floats
    matrices: Mapping[str, Floats] = field(default_factory=dict)
    interval: float | None = None
    noise: StatedNoise | None = None
    sizes: Sizes = field(default_factory=dict)


class Matrices:
    """Matrices by name. Each is one for all steps, or has a first axis of steps."""

    def __init__(self) -> None:
        self.given: dict[str, Floats] = {}

    def add(self, name: str, value: Any, rows: int | None, columns: int | None) -> tuple[int, int]:
        """Check and keep a matrix. Returns its rows and columns, of which one may have been left free."""
        self.given[name] = _matrix(value, name, rows, columns)
        return self.given[name].shape[-2], self.given[name].shape[-1]

    def checked_for_step(self, name: str, value: Any) -> Floats:
        """A matrix that a call gives in place of the model's own."""
        if name not in self.given:
            raise InputError(f"The model has no matrix {name} for this one to replace.")
        rows, columns = self.given[name].shape[-2:]
        array = checks.numeric(value, name)
        array = _matrix(np.atleast_2d(array) if rows == 1 else array, name, rows, columns)
        if array.size != rows * columns:
            raise InputError(f"{name} has shape {array.shape}, but for one step it must be {rows} × {columns}.")
        return array.reshape(rows, columns)

    def at(self, name: str, step: int, replacements: Mapping[str, Floats]) -> Floats:
        """The matrix of a step: the one that the call gave, or the model's own."""
        matrix = replacements.get(name, self.given[name])
        if matrix.ndim == 2:
            return matrix
        if step >= len(matrix):
            raise InputError(f"{name} was given for {len(matrix)} steps, and this is one more.")
        return matrix[step]


def _matrix(value: Any, name: str, rows: int | None, columns: int | None) -> Floats:
    """One matrix, or one for each step. A plain vector is a row if the rows are free, and otherwise a column."""
    array = checks.finite(checks.numeric(value, name), name)
    if array.ndim < 2:
        array = array.reshape((1, -1) if rows is None or rows == 1 else (-1, 1))
    wanted = (rows or array.shape[-2], columns or array.shape[-1])
    if array.ndim > 3 or array.shape[-2:] != wanted or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}, but must be {wanted[0]} × {wanted[1]}, or that for each step."
        )
    return array


def limited(count: int, what: str, most: int = MOST_STATES) -> int:
    """Refuse a model that is too large, before anything of that size is made."""
    if not 1 <= count <= most:
        raise InputError(f"A filter takes from 1 to {most} {what}, and this model has {count:,}.")
    return count


class Dynamics(ABC):
    """A transition and a measurement, without their noise.

    Attributes:
        states, inputs, outputs, disturbances: how many there are of each.
        is_linear: whether the transition and the measurement are, given the inputs.
        is_uncertain: whether the matrices are known only to within bounds.
        has_remainders: whether a move needs a further disturbance for each state.
        measures_inputs: whether the measurement depends on the inputs.
        is_timed: whether a move depends on the time between steps.
        angles: the states that mean the same after a whole turn.
        wrapped: those of them that the user's transition wraps to one turn. Here it does not.
        compasses: for an angle that some sensor reads as it is, that sensor.
        periods: as for a `SensorReading`.
    """

    inputs = 0
    outputs: int
    is_linear = True
    is_uncertain = False
    has_remainders = False
    measures_inputs = False
    is_timed = False
    periods: Floats | None = None

    def __init__(self, states: int, G: Any) -> None:
        self.states = limited(states, "states")
        self.matrices = Matrices()
        _, disturbances = self.matrices.add("G", np.eye(states) if G is None else G, states, None)
        self.disturbances = limited(disturbances, "disturbances")
        self.angles: Ints = np.empty(0, int)
        self.wrapped: list[int] = []
        self.compasses: dict[int, int] = {}

    def knows_interval(self, step: int, drive: Drive) -> bool:
        """Whether the time from this step to the next is known, or is not needed."""
        return True

    @abstractmethod
    def move(self, step: int, drive: Drive, noise: StepNoise) -> Move:
        """From this step to the next."""

    @abstractmethod
    def measurement(self, step: int, u: Floats, replacements: Mapping[str, Floats]) -> Map:
        """What the sensors would read at this step, but for their errors."""

    def arguments(self) -> dict[str, Any]:
        """The arguments that state these dynamics, by their names in `Filter`."""
        return dict(sorted(self.matrices.given.items()))


class LinearDynamics(Dynamics):
    """The matrices of a linear model, of which each may have a first axis of steps."""

    def __init__(
        self, A: Any, C: Any, B: Any = None, D: Any = None, G: Any = None, A_bound: Any = None, B_bound: Any = None
    ) -> None:
        A = checks.numeric(A, "A", copy=False)
        super().__init__(np.atleast_2d(A).shape[-1], G)
        n = self.states
        self.matrices.add("A", A, n, n)
        self.outputs = limited(self.matrices.add("C", C, None, n)[0], "outputs")
        if B is not None:
            self.inputs = self.matrices.add("B", B, n, None)[1]
        if D is not None:
            self.inputs = self.matrices.add("D", self._feedthrough(D), self.outputs, self.inputs or None)[1]
            self.measures_inputs = bool(self.matrices.given["D"].any())
        if self.inputs:
            limited(self.inputs, "inputs", MOST_INPUTS)
        self._add_bound("A", A_bound)
        self._add_bound("B", B_bound)

    def _feedthrough(self, D: Any) -> Any:
        """A plain 0 stands for a matrix of zeros, as it does in python-control."""
        D = checks.numeric(D, "D")
        if self.inputs and D.ndim == 0 and D == 0:
            return np.zeros((self.outputs, self.inputs))
        return D

    def _add_bound(self, name: str, bound: Any) -> None:
        if bound is None:
            return
        if name not in self.matrices.given:
            raise InputError(f"{name}_bound was given, but the model has no {name}.")
        shape = self.matrices.given[name].shape[-2:]
        bound = checks.numeric(bound, f"{name}_bound")
        self.matrices.add(f"{name}_bound", np.full(shape, bound) if bound.ndim == 0 else bound, *shape)
        if (bound < 0).any():
            raise InputError(f"{name}_bound says how far each entry may be from {name}'s, so it cannot be negative.")
        self.is_uncertain = self.has_remainders = self.is_uncertain or bool(bound.any())

    def _times_inputs(self, name: str, step: int, u: Floats, given: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """B u, B_bound u or D u, and a bound on its rounding error."""
        if name not in self.matrices.given:
            nothing = np.zeros(self.outputs if name == "D" else self.states)
            return nothing, nothing
        return times_inputs(self.matrices.at(name, step, given), u)

    def move(self, step: int, drive: Drive, noise: StepNoise) -> Move:
        A = self.matrices.at("A", step, drive.matrices)
        offset, slack = self._times_inputs("B", step, drive.u, drive.matrices)
        bounds = None
        if self.is_uncertain:
            has_bound = "A_bound" in self.matrices.given
            matrix_bound = self.matrices.at("A_bound", step, {}) if has_bound else np.zeros_like(A)
            offset_bound, rounding = self._times_inputs("B_bound", step, np.abs(drive.u), {})
            bounds = matrix_bound, offset_bound + rounding
        return Move(LinearMap(A, offset, slack, bounds=bounds), self.matrices.at("G", step, drive.matrices), noise)

    def measurement(self, step: int, u: Floats, replacements: Mapping[str, Floats]) -> LinearMap:
        offset, slack = self._times_inputs("D", step, u, replacements)
        return LinearMap(self.matrices.at("C", step, replacements), offset, slack)


def times_inputs(matrix: Floats, u: Floats) -> tuple[Floats, Floats]:
    """matrix @ u, and a bound on its rounding error."""
    return matrix @ u, (len(u) + 2) * EPS * (np.abs(matrix) @ np.abs(u))
