"""`tf.Filter`."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tightfit._utils import checks, progress
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InconsistentDataError, InputError
from tightfit.filtering.belief import Belief
from tightfit.filtering.model import Model, Move
from tightfit.filtering.particles import SMALLEST_RISK
from tightfit.filtering.smoother import smoothed
from tightfit.filtering.track import Track
from tightfit.filtering.window import Window
from tightfit.noise import Noise
from tightfit.solvers.outcomes import EmptySet

_LONGEST = 400


class Filter:
    """Limits on the state of x⁺ = A x + B u + G w, y = C x + v, at a constant cost for each step.

    Args:
        A, C, B, G: matrices, or one for each step along a first axis. G is the identity by default.
        process_noise, measurement_noise: `Uniform`, `Rounded` or `Bounded` for w and v, with one size or one for
            each component. `Bounded` has no law, so it gives the guaranteed limits alone.
        initial: `(lower, upper)`, a box that holds the first state.
        risk: for the probable box at each step, from 0.0001 up. None asks for the guaranteed box alone.
        bounds, constraints: limits that the state always keeps, as for `Problem`.
        window: how many steps each guaranteed box is worked out from. By default it adapts to the system.
        names: one for each state.
        rng: a seed or a NumPy Generator.
    """

    @one_blas_thread
    def __init__(
        self,
        *,
        A: Any,
        C: Any,
        B: Any = None,
        G: Any = None,
        process_noise: Noise,
        measurement_noise: Noise,
        initial: Any,
        risk: float | None = 0.05,
        bounds: Any = None,
        constraints: Any = None,
        window: int | None = None,
        names: Any = None,
        rng: Seed = 0,
    ) -> None:
        noises = (process_noise, measurement_noise)
        self._model = Model({"A": A, "B": B, "C": C, "G": G}, noises, initial, bounds, constraints, names)
        if risk is not None and checks.probability(risk, "risk") < SMALLEST_RISK:
            raise InputError(f"A filter's smallest risk is {SMALLEST_RISK:g}. For less, use the guaranteed box.")
        if window is not None and checks.whole(window, "window", 2) > _LONGEST:
            raise InputError(f"window is limited to {_LONGEST} steps.")
        risk = float(risk) if risk is not None and self._model.has_distribution else 0.0
        try:
            belief = Belief.initial(self._model, risk, checks.seed(rng), window)
        except EmptySet:
            raise InputError("No state within initial meets the constraints.") from None
        # A move waits for its reading, so that the two are one stage.
        self._state: tuple[Belief, Move | None, int] = (belief, None, 0)

    @one_blas_thread
    def update(self, y: Any, *, C: Any = None) -> Track:
        """Take a reading of the present state, in which NaN is missing, and return that state's limits.

        A reading that contradicts the model raises InconsistentDataError, and the filter stays as it was.
        """
        belief, move, step = self._state
        belief = self._updated(belief, move, step, _series(y, "y", self._model.outputs, single=True)[0], C)
        self._state = (belief, None, step)
        return self._track(belief.limits())

    @one_blas_thread
    def predict(self, u: Any = None, *, A: Any = None, B: Any = None, G: Any = None) -> Track:
        """Move on one step, with the input `u` and any matrices for this step, and return the new state's limits."""
        belief, move, step = self._state
        belief = belief if move is None else self._updated(belief, move, step, None)
        move = self._model.move(step, self._inputs(u, 1, single=True)[0], A, B, G)
        ahead = self._updated(belief, move, step + 1, None)
        self._state = (belief, move, step + 1)
        return self._track(ahead.limits())

    @one_blas_thread
    def run(self, y: Any, u: Any = None, *, skip: bool = False) -> Track:
        """For each row: update with y[k], note the limits, and predict with u[k].

        With `skip`, a reading that contradicts the model counts as missing. Without it the call fails, and
        the filter stays as it was before the call.
        """
        readings, skipped = _series(y, "y", self._model.outputs), list[int]()
        inputs, limits = self._inputs(u, len(readings)), np.empty((5, len(readings), len(self._model.names)))
        for k, state in enumerate(self._states(readings, inputs, skipped if skip else None)):
            limits[:, k] = state[0].limits()
        self._state = state
        return self._track(limits, skipped, self._about("filtered", readings, inputs))

    @one_blas_thread
    def smooth(self, y: Any, u: Any = None, *, skip: bool = False) -> Track:
        """As `run`, but each step's limits use the later readings too. The filter itself does not move."""
        readings, skipped, stages, lengths = _series(y, "y", self._model.outputs), list[int](), [], []
        inputs, past = self._inputs(u, len(readings)), self._state[0]
        for belief, _, _ in self._states(readings, inputs, skipped if skip else None, probable=False):
            stages.append(Window.joined([belief.window[-1:]]))
            lengths.append(len(belief.window))
        limits = smoothed(
            Window.joined([past.window, *stages]), int(np.quantile(lengths, 0.75)) + 8, past.risk, past.seed
        )
        return self._track(limits[:, len(past.window) :], skipped, self._about("smoothed", readings, inputs))

    def _states(
        self, readings: Floats, inputs: Floats, skipped: list[int] | None, *, probable: bool = True
    ) -> Iterator[tuple[Belief, Move, int]]:
        belief, move, first = self._state
        belief = belief if probable else replace(belief, particles=None)
        with progress.task("Filtering", len(readings)) as advance:
            for k, (y, u) in enumerate(zip(readings, inputs, strict=True)):
                try:
                    belief = self._updated(belief, move, first + k, y)
                except InconsistentDataError:
                    if skipped is None:
                        raise
                    belief = self._updated(belief, move, first + k, None)
                    skipped.append(first + k)
                move = self._model.move(first + k, u)
                advance()
                yield belief, move, first + k + 1

    def _updated(self, belief: Belief, move: Move | None, step: int, y: Floats | None, C: Any = None) -> Belief:
        model, move = self._model, move or self._model.still()
        try:
            return belief.after(move, *model.rows(step, y, C))
        except EmptySet:
            if y is None or np.isnan(y).all():
                message = f"At step {step} the model has carried the state outside its limits. Check the inputs."
            else:
                shown = ", ".join(f"{value:g}" for value in y)
                message = (
                    f"The reading ({shown}) at step {step} contradicts the model and the readings before it. The "
                    "filter is as it was: skip the reading, or if many fail, widen the limits on the noise."
                )
            raise InconsistentDataError(message, [step], np.nan) from None

    def _inputs(self, u: Any, count: int, *, single: bool = False) -> Floats:
        if (u is None) != (not self._model.inputs):
            raise InputError("The model has B, so it needs u." if u is None else "u was given, but the model has no B.")
        inputs = (
            np.zeros((count, 0))
            if u is None
            else checks.finite(_series(u, "u", self._model.inputs, single=single), "u")
        )
        if len(inputs) != count:
            raise InputError(f"u has {len(inputs)} steps, but y has {count}.")
        return inputs

    def _about(self, kind: str, readings: Floats, inputs: Floats) -> dict[str, str]:
        """What a report needs to say how the track was made."""
        model, belief = self._model, self._state[0]
        about = {
            name: str(m.tolist()) if m.ndim == 2 else "one for each step"
            for name, m in model.matrices.items()
            if m.size
        }
        return dict(sorted(about.items())) | {
            "Process and measurement noise": f"{model.noises[0]}, {model.noises[1]}",
            "Initial box": str(model.initial.tolist()),
            "Limits on the state": f"{model.walls.tolist()} @ x within {model.wall_limits.tolist()}"
            if model.walls.size
            else "none",
            "Track, risk, window, seed": f"{kind}, {belief.risk:g}, {belief.fixed or 'adaptive'}, {belief.seed}",
            "SHA-256 of the numbers read": hashlib.sha256(np.c_[readings, inputs].astype("<f8").tobytes()).hexdigest(),
        }

    def _track(self, limits: Floats, skipped: Any = (), about: dict[str, str] | None = None) -> Track:
        value, lower, upper, least, most = limits
        return Track(value, lower, upper, least, most, self._model.names, self._state[0].risk, tuple(skipped), about)

    def __repr__(self) -> str:
        return f"Filter({len(self._model.names)} states, at step {self._state[2]})"


def _series(values: Any, name: str, width: int, *, single: bool = False) -> Floats:
    """Steps × width, in which NaN may stand."""
    array = checks.with_gaps(values, name)
    if (single and array.size == width) or (width == 1 and array.ndim == 1 and not single):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width or not len(array) or (single and len(array) > 1):
        each = "" if single else " at each step, with time down the rows"
        raise InputError(f"{name} has shape {array.shape}, but needs {width} value{'s' * (width > 1)}{each}.")
    return array
