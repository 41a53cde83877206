"""dx/dt = f(x, u) from each step to the next, with the inputs held. Then G w is added, and y = h(x, u) + v is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Floats
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.flow import Experiment, Flow, parsed_derivatives
from tightfit.expressions.graph import named, number
from tightfit.filtering.continuous import TimedDynamics
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.maps import Affine, half_widths, magnitudes, middle
from tightfit.filtering.noises import StepNoise
from tightfit.filtering.nonlinear import NonlinearDynamics, parsed_function
from tightfit.filtering.steps import SUM_ROUNDING, Move


@dataclass(frozen=True)
class FlowMap:
    """The state after one step, from a flow whose parameters are the state before it."""

    flow: Flow
    step: Experiment

    def values(self, points: Floats) -> Floats:
        return self.flow.solved(points.T, (), [self.step], 1)[:, :, 0]

    def linearised(self, box: Floats) -> Affine:
        levels, matrix, centre = self.flow.linearised(self.step, box)
        bounded = magnitudes(levels) < checks.MAX_MAGNITUDE
        levels = np.where(bounded, levels, 0.0)
        matrix = np.where(bounded[:, None], matrix, 0.0)
        offset = middle(levels) - matrix @ centre
        remainder = np.where(bounded, half_widths(levels), np.inf)
        slack = SUM_ROUNDING * (np.abs(matrix) @ magnitudes(box) + magnitudes(levels) + remainder) + TINY
        return Affine(matrix, offset, slack, remainder)


class EquationDynamics(TimedDynamics, NonlinearDynamics):
    """An expression for each state's derivative by time, and for what each sensor reads."""

    def __init__(self, derivatives: Any, measurement: Any, inputs: Sequence[str], G: Any, dt: Any) -> None:
        self._derivatives = parsed_derivatives(derivatives)
        states = list(self._derivatives)
        rates = {
            state: parsed_function(text, "derivative", states, inputs).root for state, text in self._derivatives.items()
        }
        # Euler's step shows which states are angles, as the flow would.
        euler = [f"`{state}` + ({text})" for state, text in self._derivatives.items()]
        super().__init__(euler, measurement, states, inputs, G)
        self._keep_intervals(dt)
        before = [f"`{state}` before" for state in states]
        self._flow = Flow(rates, [named(name) for name in before], before, dict.fromkeys(inputs, number(0)))

    def move(self, step: int, drive: Drive, noise: StepNoise) -> Move:
        span = np.array([self._interval(step, drive)])
        experiment = Experiment(span, np.zeros(1, int), np.zeros(1), Approximate(drive.u[None]), 0.0)
        return Move(FlowMap(self._flow, experiment), self.matrices.at("G", step, drive.matrices), noise)

    def arguments(self) -> dict[str, Any]:
        arguments = {name: value for name, value in super().arguments().items() if name != "transition"}
        return arguments | {"derivatives": self._derivatives, "dt": self._intervals}
