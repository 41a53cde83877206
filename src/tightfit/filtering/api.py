"""`tf.Filter`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.fields import Fields
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.filtering.belief import Belief, Target
from tightfit.filtering.continuous import checked_intervals, system_arguments
from tightfit.filtering.dynamics import Drive
from tightfit.filtering.noises import Noises, Sizes, StatedNoise
from tightfit.filtering.observer import EventLog, Observer, SensorHistory
from tightfit.filtering.particles import SMALLEST_RISK
from tightfit.filtering.record import (
    Recording,
    checked_inputs,
    checked_series,
    checked_sizes,
    held_inputs,
    require_timed,
    sizes_at,
)
from tightfit.filtering.saving import model_from_plain, model_to_plain, observer_from_plain, observer_to_plain
from tightfit.filtering.smoother import Smoother
from tightfit.filtering.state_set import StateSet
from tightfit.filtering.state_space import ARGUMENTS, StateSpaceModel
from tightfit.filtering.track import Provenance, Track
from tightfit.reporting.columns import COLUMNS
from tightfit.solvers.outcomes import EmptySet

LONGEST_WINDOW = 400
LONGEST_FORECAST = 10_000
#: Each quantity costs two programmes and a copy of the particles.
MOST_TARGETS = 500


class Filter:
    """Guaranteed and probable limits on the state of a dynamic system, with a fixed budget of work for each step.

    The model is x⁺ = A x + B u + G w and y = C x + D u + v, or x⁺ = transition + G w and y = measurement + v.

    Args:
        A, B, C, D, G: matrices, or one for each step along a first axis. G is the identity by default.
        A_bound, B_bound: how far each entry of A or B may be from the truth. Only guaranteed limits are then given.
        transition, measurement: in place of A, B, C and D, an expression for each state and for each sensor, in terms
            of `names` and `inputs`.
        derivatives: in place of `transition`, each state's name with an expression for its derivative by time. The
            inputs are held over each step of `dt`, and G w is added at its end.
        process_noise, measurement_noise: a noise model for w or v, with one size or one for each component; or a list
            with a model for each component, whose sizes may be one for each step. A size may also name a column of
            the readings' table. A model without a distribution leaves only the guaranteed limits, and one without
            limits only the probable ones. A `Shared` part is drawn once for all the steps: with one size, once for all
            the components too, and with a size for each component or in a list, once for each.
        initial: a box that holds the first state: `(lower, upper)`, each with one number or one for each state; or a
            dict from the states' names to `(low, high)`.
        outliers: `(k, steps)`, if up to k readings in any run of so many steps may be wrong by any amount.
        risk: for the probable box at each step, from 0.0001 up. None asks for the guaranteed box alone.
        bounds, constraints: limits that the state always keeps, as for `Problem`.
        window: how many steps each guaranteed box is worked out from. By default it adapts to the system.
        names, inputs, outputs: the names of the states, the inputs and the sensors.
        continuous, dt, disturbance: for a continuous-time model; see `from_control`.
        rng: a seed or a NumPy Generator.

    Example:
        >>> import tightfit as tf
        >>> tracker = tf.Filter(
        ...     A=[[1, 1], [0, 1]],
        ...     C=[1, 0],
        ...     process_noise=tf.Uniform(bound=0.01),
        ...     measurement_noise=tf.Uniform(bound=0.1),
        ...     initial=(-10, 10),
        ...     names=["position", "speed"],
        ... )
        >>> track = tracker.run([0.0, 1.0, 2.0])
        >>> track.worst_lower[-1].round(2).tolist(), track.worst_upper[-1].round(2).tolist()
        ([1.9, 0.87], [2.1, 1.13])
    """

    @one_blas_thread
    def __init__(
        self,
        *,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        G: Any = None,
        A_bound: Any = None,
        B_bound: Any = None,
        transition: Sequence[str] | None = None,
        derivatives: Mapping[str, str | float] | None = None,
        measurement: Sequence[str] | None = None,
        process_noise: Noises,
        measurement_noise: Noises,
        initial: Any,
        outliers: tuple[int, int] | None = None,
        risk: float | None = 0.05,
        bounds: Any = None,
        constraints: Any = None,
        window: int | None = None,
        names: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        continuous: bool = False,
        dt: Any = None,
        disturbance: Any = None,
        rng: Seed = 0,
    ) -> None:
        given = locals()
        self._start(StateSpaceModel({name: given[name] for name in ARGUMENTS}), risk, window, rng)

    def _start(self, model: StateSpaceModel, risk: float | None, window: int | None, rng: Seed) -> None:
        self._model = model
        if risk is not None and checks.probability(risk, "risk") < SMALLEST_RISK:
            raise InputError(f"A filter's smallest risk is {SMALLEST_RISK:g}. For less, use the guaranteed box.")
        if risk is None and not model.has_guarantee:
            raise InputError("This noise has no limits, so there is no guaranteed box. Give a risk.")
        self._window = None if window is None else checks.whole(window, "window", 2)
        if (self._window or 0) > LONGEST_WINDOW:
            raise InputError(f"window is limited to {LONGEST_WINDOW} steps.")
        risk = float(risk) if risk is not None and model.has_distribution else 0.0
        try:
            belief = Belief.initial(model, risk, checks.seed(rng), self._window)
        except EmptySet:
            raise InputError("No state within initial meets the constraints.") from None
        self._observer = Observer(belief, SensorHistory.empty(len(model.outputs)))

    @classmethod
    def from_control(cls, system: Any, dt: Any = None, **options: Any) -> Self:
        """A filter for a linear system of python-control or SciPy, in discrete or in continuous time, or for a fit.

        A continuous system is sampled with its inputs held over each step. `process_noise` is added to the state at
        each step, as for any filter. To state a disturbance that acts all along, as in dx/dt = A x + B u + E w, give
        the matrix E as `disturbance=`.

        Args:
            system: a state-space model. A transfer function is converted, and its states are then the converter's.
                A `SystemFit` gives the states of its `matrices`, with its limits as `A_bound` and `B_bound`. It must
                have no model error, so with a learned noise, fit it with `model_error=0`.
            dt: for a continuous system, the time from a step to the next: one number, or one for each step. It may
                instead be given to `predict`, or as `times=` to `run` and `smooth`.
            options: the other arguments of `Filter`.

        Returns:
            The filter.

        Example:
            >>> import tightfit as tf
            >>> from scipy.signal import StateSpace
            >>> noise = tf.Bounded(bound=0.1)
            >>> lag = tf.Filter.from_control(
            ...     StateSpace(-1, 1, 1, 0), disturbance=1, process_noise=noise, measurement_noise=noise, initial=(0, 1)
            ... )
            >>> lag.run([0.5, 0.3], u=[0, 0], times=[0, 0.7]).upper.round(2).tolist()
            [[0.6], [0.35]]
        """
        if clash := [name for name in ("A", "B", "C", "D", "continuous") if name in options]:
            raise InputError(f"{checks.listed(clash)} cannot be given here: that comes from the system.")
        return cls(**system_arguments(system, dt) | options)

    @one_blas_thread
    def update(
        self, y: Any, u: Any = None, *, C: Any = None, D: Any = None, noise: Noises | None = None, skip: bool = False
    ) -> Track:
        """Take a reading of the present state.

        Args:
            y: what each sensor shows, in order or by name. NaN or None is a missing reading.
            u: the inputs, if the measurement depends on them.
            C, D, noise: the matrices and the sensors' noise, for this reading alone.
            skip: leave out a sensor that contradicts the model.

        Returns:
            The limits of the present state.

        Raises:
            InconsistentDataError: the reading contradicts the model. The filter then stays as it was.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.update(2.0).upper.round(6).tolist()
            [2.5]
        """
        model = self._model
        sizes = sizes_at(checked_sizes(model, [u, y], 1), 0)
        y = checked_series(y, "y", model.outputs, single=True)[0]
        matrices = self._for_one_step({"C": C, "D": D})
        if u is None and not ((model.dynamics.measures_inputs or "D" in matrices) and np.isfinite(y).any()):
            u = np.zeros(len(model.inputs))
        else:
            u = checked_inputs(model, u, 1, single=True)[0]
        errors = None if noise is None else model.measurement_noise.replaced(noise)
        observer = self._observer if self._observer.drive is None else self._observer.stamped(None, None)
        observer = observer.read(model.reading(observer.step, y, u, matrices, sizes, errors), skip)
        events = EventLog(model.outputs)
        events.add_reading(observer)
        target = self._target(None)
        track = self._track(observer.belief.limits(target), events, target, observer.step)
        self._observer = observer
        return track

    @one_blas_thread
    def predict(
        self,
        u: Any = None,
        *,
        A: Any = None,
        B: Any = None,
        G: Any = None,
        noise: Noises | None = None,
        dt: float | None = None,
    ) -> Track:
        """Move on one step.

        Args:
            u: the inputs, if the model has any.
            A, B, G, noise: the matrices and the process noise, for this step alone.
            dt: the length of this step, for a continuous-time model.

        Returns:
            The limits of the new state.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, B=1, C=1, process_noise=noise, measurement_noise=noise, initial=(0, 1))
            >>> tracker.predict(3.0).upper.round(6).tolist()
            [4.5]
        """
        drive = Drive(
            u=checked_inputs(self._model, u, 1, single=True)[0],
            matrices=self._for_one_step({"A": A, "B": B, "G": G}),
            interval=self._intervals(dt, 1)[0],
            noise=self._disturbances(noise),
            sizes=self._shared_sizes(u, 1)[0],
        )
        observer = self._observer.at_known_time().moved(drive)
        track = self._present(observer, self._target(None))
        self._observer = observer
        return track

    @one_blas_thread
    def run(
        self,
        y: Any,
        u: Any = None,
        *,
        times: Any = None,
        target: Any = None,
        noise: Noises | None = None,
        skip: bool = False,
    ) -> Track:
        """For each row of a record: update with y[k], note the limits, and predict with u[k].

        Args:
            y, u: the readings and the inputs, with time down the rows. NaN is a missing reading.
            times: a time stamp for each row, for a continuous-time model.
            target: as for `limits`, to follow combinations of the state in its place.
            noise: the sensors' noise for these readings alone, as for `update`.
            skip: leave out the sensors that contradict the model, and keep the others.

        Returns:
            The limits at each step. The filter is then one step past the last of them; or if the time of that step
            is not known, at the last of them.

        Raises:
            InconsistentDataError: a reading contradicts the model. The filter then stays as it was before the call.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Uniform(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.run([2.0, 50.0, 2.5], skip=True).suspects
            (Suspect(step=1, sensor='y0'),)
        """
        record = Recording.checked(self._model, y, u, times, noise)
        events = EventLog(self._model.outputs)
        target = self._target(target)
        limits = np.empty((5, len(record), len(self._names(target))))
        for k, observer in enumerate(record.followed(self._observer, skip)):
            events.add_reading(observer)
            limits[:, k] = observer.belief.limits(target)
        track = self._track(limits, events, target, self._observer.step, ("filtered", record))
        self._observer = record.moved(observer, -1)
        return track

    @one_blas_thread
    def smooth(
        self,
        y: Any,
        u: Any = None,
        *,
        times: Any = None,
        target: Any = None,
        noise: Noises | None = None,
        skip: bool = False,
    ) -> Track:
        """As `run`, but each step's limits use the later readings too. The filter itself does not move.

        Args:
            y, u, times, target, noise, skip: as for `run`.

        Returns:
            The limits at each step.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> tracker.smooth([2.0, 3.25]).lower.round(6).tolist()
            [[2.25], [2.75]]
        """
        record = Recording.checked(self._model, y, u, times, noise)
        events = EventLog(self._model.outputs)
        target = self._target(target)
        smoother = Smoother(self._observer.belief, len(record))
        for observer in record.followed(self._observer, skip):
            events.add_reading(observer)
            smoother.add(observer)
        return self._track(smoother.limits(target), events, target, self._observer.step, ("smoothed", record))

    @one_blas_thread
    def limits(self, target: Any = None) -> Track:
        """The limits of the present state, or of combinations of it.

        Args:
            target: a matrix H with a row for each quantity in H @ x. Its limits come from the set itself, and are
                often much tighter than the box would give. Or "shared", for the shared errors.

        Returns:
            The limits. The probable ones hold for all the quantities at once.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(
            ...     A=[[1, 0], [0, 1]], C=[1, 1], process_noise=noise, measurement_noise=noise, initial=(-5, 5)
            ... )
            >>> _ = tracker.update(2.0)
            >>> tracker.limits(target=[1, 1]).upper.round(6).tolist()
            [2.5]
        """
        return self._present(self._observer.at_known_time(), self._target(target))

    @one_blas_thread
    def forecast(
        self, steps: int, u: Any = None, *, target: Any = None, dt: Any = None, noise: Noises | None = None
    ) -> Track:
        """The limits of the next states if no more is read: the tube of a predictive controller.

        The filter itself does not move.

        Args:
            steps: how many. The first is one step past the present state.
            u: the inputs, with a row for each step, or one row that is held.
            target: as for `limits`.
            dt: the length of the steps, or of each, for a continuous-time model.
            noise: the process noise of these steps, in place of the model's own.

        Returns:
            The limits at each of those steps.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, B=1, C=1, process_noise=noise, measurement_noise=noise, initial=(0, 1))
            >>> tracker.forecast(2, u=[1, 1]).upper.round(6).tolist()
            [[2.5], [4.0]]
        """
        if checks.whole(steps, "steps", 1) > LONGEST_FORECAST:
            raise InputError(f"A forecast is limited to {LONGEST_FORECAST:,} steps.")
        target = self._target(target)
        observer = self._observer.at_known_time()
        first_step = observer.step + 1
        disturbances = self._disturbances(noise)
        events = EventLog(self._model.outputs)
        limits = []
        moves = held_inputs(self._model, u, steps), self._intervals(dt, steps), self._shared_sizes(u, steps)
        for inputs, interval, sizes in zip(*moves, strict=True):
            observer = observer.moved(Drive(inputs, interval=interval, noise=disturbances, sizes=sizes))
            events.add(observer.step, observer.present)
            limits.append(observer.present.limits(target))
        return self._track(np.stack(limits, axis=1), events, target, first_step)

    @property
    def step(self) -> int:
        """The step that the filter is at, counted from 0."""
        return self._observer.step

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the states."""
        return self._model.names

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs."""
        return self._model.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the sensors."""
        return self._model.outputs

    @property
    def size_columns(self) -> tuple[str, ...]:
        """The names of the columns that the noises take their sizes from."""
        return self._model.size_columns

    @property
    @one_blas_thread
    def set(self) -> StateSet:
        """A set that is guaranteed to hold the present state, with `support`, `contains` and `halfspaces`."""
        belief = self._observer.at_known_time().present
        if belief.horizon is None:
            raise InputError("This noise has no limits, so there is no guaranteed set. Use limits() or sample().")
        return StateSet(belief, belief.horizon)

    @one_blas_thread
    def sample(self, count: int, rng: Seed = 0) -> Floats:
        """Draws of the present state.

        If the noise has no distribution, they are made as if it were uniform between its limits.

        Args:
            count: how many.
            rng: a seed or a NumPy Generator.

        Returns:
            One draw in each row.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Uniform(bound=0.5)
            >>> tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(0, 1)).sample(5).shape
            (5, 1)
        """
        if checks.whole(count, "count", 1) * len(self._model.names) > checks.MAX_NUMBERS:
            raise InputError(f"A sample is limited to {checks.MAX_NUMBERS:,} numbers.")
        return self._observer.at_known_time().present.sample(count, checks.generator(rng)).T

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and all that the filter knows. `tf.load` gives a filter that goes on with the same answers.

        Args:
            path: where to write. If that fails, an existing file is left as it was.

        Example:
            >>> import tightfit as tf
            >>> noise = tf.Bounded(bound=0.5)
            >>> tracker = tf.Filter(A=1, C=1, process_noise=noise, measurement_noise=noise, initial=(-9, 9))
            >>> _ = tracker.run([2.0, 3.25])
            >>> tracker.save("tracker.json")
            >>> tf.load("tracker.json")
            Filter(1 state, at step 2; initially x0 from -9 to 9)
        """
        from tightfit.results.storage.file import write_saved

        belief = self._observer.belief
        options = {"risk": belief.risk or None, "window": self._window, "seed": str(belief.seed)}
        content = {"model": model_to_plain(self._model), "options": options, "state": observer_to_plain(self._observer)}
        write_saved(path, "filter", content)

    @classmethod
    @one_blas_thread
    def from_plain(cls, content: Fields) -> Self:
        """The filter that `save` wrote. Use `tf.load`, which reads and checks the file."""
        options = content.part("options")
        model = model_from_plain(content.part("model"))
        self = cls.__new__(cls)
        self._start(model, options["risk"], options["window"], int(options.text("seed")))
        self._observer = observer_from_plain(content.part("state"), self._observer)
        return self

    def _for_one_step(self, matrices: Mapping[str, Any]) -> dict[str, Floats]:
        own = self._model.dynamics.matrices
        return {name: own.checked_for_step(name, value) for name, value in matrices.items() if value is not None}

    def _disturbances(self, noise: Noises | None) -> StatedNoise | None:
        return None if noise is None else self._model.process_noise.replaced(noise)

    def _intervals(self, dt: Any, steps: int) -> list[float | None]:
        if dt is None:
            return [None] * steps
        require_timed(self._model, "dt")
        return checks.vector(checked_intervals(dt, "dt"), "dt", steps, "step", allow_one=True).tolist()

    def _shared_sizes(self, u: Any, steps: int) -> list[Sizes]:
        """The sizes of the shared disturbances at each step, from the inputs' table."""
        noise = self._model.process_noise
        table = checked_sizes(self._model, [u], steps) if noise.shared_columns else {}
        return [noise.sizes_in(noise.shared_columns, self.step + k, sizes_at(table, k)) for k in range(steps)]

    def _names(self, target: Target) -> tuple[str, ...]:
        if isinstance(target, slice):
            return (*self._model.names, *self._model.shared.names)[target]
        return tuple(f"target{j}" for j in range(len(target)))

    def _target(self, target: Any) -> Target:
        if target is None:
            return slice(self._model.states)
        if isinstance(target, str) and target == "shared":
            if not self._model.shared:
                raise InputError('target="shared" needs a Shared error in process_noise or measurement_noise.')
            return slice(self._model.states, None)
        target = checks.matrix(target, "target", len(self._model.names))
        if not 1 <= len(target) <= MOST_TARGETS:
            raise InputError(f"target takes from 1 to {MOST_TARGETS} rows. For more, use set.support().")
        return target

    def _present(self, observer: Observer, target: Target) -> Track:
        events = EventLog(self._model.outputs)
        events.add(observer.step, observer.present)
        return self._track(observer.present.limits(target), events, target, observer.step)

    def _track(
        self,
        limits: Floats,
        events: EventLog,
        target: Target,
        first_step: int,
        made: tuple[str, Recording] | None = None,
    ) -> Track:
        belief = self._observer.belief
        provenance = None
        if made is not None:
            kind, record = made
            provenance = Provenance(
                self._model, belief.risk, self._window, belief.seed, kind, record.digest, record.times, record.noise
            )
        return Track(
            **dict(zip(COLUMNS, limits, strict=True)),
            names=self._names(target),
            risk=belief.risk,
            skipped=tuple(events.skipped),
            suspects=events.suspects,
            refuted=tuple(events.refuted),
            first_step=first_step,
            provenance=provenance,
        )

    def __repr__(self) -> str:
        states = checks.counted(len(self._model.names), "state")
        return f"Filter({states}, at step {self._observer.step}; initially {self._model.initial_in_words()})"
