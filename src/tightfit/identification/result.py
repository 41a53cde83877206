"""An identified model, and what a control engineer asks of it. Every answer comes from the set, never from the box."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Quantities
from tightfit.identification.envelope import BodeEnvelope, Envelope
from tightfit.identification.equations import Equations
from tightfit.identification.frequency import Bode, DCGain
from tightfit.identification.responses import Poles, Simulation
from tightfit.noise import Noise
from tightfit.results.fit import Fit
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.settings import Settings
from tightfit.results.solution import Solution

MOST_VALUES = 20_000


class SystemModel(Model):
    """The one-step predictions of a record's equations."""

    def __init__(self, equations: Equations, title: str) -> None:
        self.equations = equations
        self.title = title
        self.response = checks.listed(equations.structure.outputs)
        self.problem = equations.problem
        self.noise = equations.problem.noise

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        return self.equations.points(new, errors=errors, readings=readings)

    def reading_limits(self, solution: Solution, points: Points, noise: Noise | None) -> pd.DataFrame:
        if len(self.equations.structure.outputs) == 1:
            return super().reading_limits(solution, points, noise)
        if noise is not None:
            raise InputError("With several outputs, further readings take the noise that was fitted.")
        tables = [
            solution.table(quantities, None, partial(bands.each, noise=own), own)
            for quantities, bands, own in self.equations.by_output(points, solution.bands)
        ]
        return pd.concat(tables).set_axis(points.index)

    def notes(self, params: Floats) -> list[str]:
        return self.equations.notes(params)


class SystemFit(Fit):
    """What `arx`, `fir` and `state_space` return.

    `new` is a dict with "u", and "y" or "states". `predict` is the one-step prediction, from measured outputs.
    """

    def __init__(self, equations: Equations, model: str, dt: float, settings: Settings) -> None:
        self._equations, self._structure, self._dt = equations, equations.structure, dt
        super().__init__(SystemModel(equations, model), settings)

    def _index(self, name: str | None, along: Any, *, inputs: bool = True) -> pd.Index:
        """Labels by `along`, output and input, without any level of just one."""
        structure = self._structure
        levels = {"output": structure.outputs, "input": structure.inputs if inputs else ()}
        levels = {name: along} | {k: v for k, v in levels.items() if len(v) > 1} if name else levels
        return (
            pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
            if len(levels) > 1
            else pd.Index(along, name=name)
        )

    def _require_inputs(self, count: int = 1) -> None:
        if not self._structure.inputs:
            raise InputError("The model has no input, so it has no response to one.")
        _require_few(count * len(self._structure.inputs) * len(self._structure.outputs))

    def dc_gain(self) -> pd.DataFrame:
        """The steady gain from each input to each output, with limits for each on its own.

        With one output the guaranteed limits are the exact range. They say nothing of stability.
        """
        self._require_inputs()
        gain = DCGain(self.problem.posterior, self._structure, self.solution.params)
        return self.solution.table(gain, self._index(None, None), self.solution.bands.each)

    def _simulation(self, history: Floats, level: float) -> Quantities:
        return Simulation(self.problem.posterior, self._structure, self.solution.params, history, level)

    def step(self, steps: int = 50) -> Envelope:
        """The response from rest to a unit step on each input, without the offset."""
        self._require_inputs(steps := checks.whole(steps, "steps", 1))
        p, r, order, tables = len(self._structure.outputs), len(self._structure.inputs), self._structure.order, []
        bands = self.solution.bands.sharing(r)
        for j in range(r):
            history = np.zeros((order + steps, p + r))
            history[order:, p + j] = 1.0
            tables.append(self.solution.table(self._simulation(history, 0.0), None, bands.together))
        table = pd.concat(tables).sort_index(kind="stable").set_axis(self._index("time", self._dt * np.arange(steps)))
        return Envelope(table, self.solution.risk, "step response")

    def simulate(self, u: Any, *, initial: Any = None) -> Envelope:
        """The response to `u` with the model's own outputs fed back, and no noise.

        `initial` gives the first outputs, as many as the longest lag, and the simulation goes on from them. By
        default everything before the first step is zero.
        """
        history, known = self._equations.history(u, initial)
        times = self._dt * np.arange(known, known + len(history) - self._structure.order)
        _require_few(len(times) * len(self._structure.outputs))
        table = self.solution.table(
            self._simulation(history, 1.0), self._index("time", times, inputs=False), self.solution.bands.together
        )
        return Envelope(table, self.solution.risk, "simulated output")

    def bode(self, frequencies: Any = None) -> BodeEnvelope:
        """Magnitude and phase, at rising frequencies in radians for each unit of time; by default three decades."""
        top = np.pi / self._dt
        given = np.geomspace(top / 1000, top * 0.999, 100) if frequencies is None else frequencies
        omega = checks.vector(given, "frequencies", np.size(given), "frequency")
        if not len(omega) or omega[0] < 0 or omega[-1] > top * (1 + 1e-12) or (np.diff(omega) <= 0).any():
            raise InputError(f"frequencies must rise, from 0 or more up to π / dt = {top:g}.")
        self._require_inputs(len(omega))
        response, index = (
            Bode(self.problem.posterior, self._structure, self.solution.params, omega * self._dt),
            self._index("frequency", omega),
        )
        table = self.solution.table(response, None, self.solution.bands.together)
        phases, risk = np.arange(len(table)) // (len(index) // len(omega)) % 2 == 1, self.solution.risk
        return BodeEnvelope(
            Envelope(table[~phases].set_axis(index), risk, "magnitude (dB)"),
            Envelope(table[phases].set_axis(index), risk, "phase (degrees)"),
        )

    @one_blas_thread
    def probability_stable(self) -> float:
        """A lower limit, at the fit's confidence, on the probability that every pole is inside the unit circle."""
        if not len(self._structure.feedback):
            return 1.0
        poles = Poles(self.problem.posterior, self._structure)
        return self.solution.bands.chance_within(poles, np.zeros(1), np.full(1, 1 - 1e-12))[0]

    def halfspaces(self) -> tuple[Floats, Floats]:
        """G and h of the set of parameters, G @ x <= h, with none that the others imply."""
        return self.problem.set.halfspaces(irredundant=True)

    def matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D of the model at `params`, without the offset."""
        return self._structure.matrices(self.solution.params)

    def scenarios(self, count: int, *, rng: Seed = 0) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D of `count` models drawn from the set, along a first axis."""
        return self._structure.matrices(self.problem.sample(count, rng=rng))

    def to_control(self, samples: int | None = None, *, rng: Seed = 0) -> Any:
        """The model at `params` for python-control, without the offset; or a list of models drawn from the set.

        A model of one output is a transfer function, and any other a state-space system.
        """
        self._require_inputs()
        control, structure = checks.optional("control", "control"), self._structure

        def exported(params: Floats) -> Any:
            if len(structure.outputs) > 1 or structure.sign > 0:
                return control.ss(*structure.matrices(params), self._dt)
            P, Q = structure.polynomials(params)
            return control.tf(
                [list(Q[:, 0].T)], [[np.eye(1, len(P))[0] - P[:, 0, 0]] * len(structure.inputs)], self._dt
            )

        return (
            exported(self.solution.params)
            if samples is None
            else [*map(exported, self.problem.sample(samples, rng=rng))]
        )

    def figures(self) -> dict[str, Callable[[Any], Any]]:
        pictures = super().figures()
        if self._structure.inputs:
            bode = self.bode()
            pictures["The step response, from the first input to the first output."] = self.step().plot
            pictures |= {"Its magnitude by frequency.": bode.magnitude.plot, "Its phase.": bode.phase.plot}
        return pictures


def _require_few(count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(f"A response is limited to {MOST_VALUES:,} values, and this has {count:,}. Ask for fewer.")
