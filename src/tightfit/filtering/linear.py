"""x⁺ = A x + B u + G w and y = C x + D u + v, in which A and B may be known only to within bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats
from tightfit.errors import InputError
from tightfit.filtering.dynamics import MOST_INPUTS, Drive, Dynamics, limited
from tightfit.filtering.maps import LinearMap
from tightfit.filtering.noises import StepNoise
from tightfit.filtering.steps import Move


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
