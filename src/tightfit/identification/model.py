"""A system that has met its record: what is the same wherever the noise enters."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.fields import Fields
from tightfit._utils.quantities import unitless
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Linear, Quantities
from tightfit.identification.errors import ErrorDraws, Errors, ErrorSizes, input_entries
from tightfit.identification.errors_in_variables import ErrorsInVariables
from tightfit.identification.options import Options
from tightfit.identification.predictions import Addend, Predictions
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.responses import SUM_ALLOWANCE, largest_parameters, weighted_radii
from tightfit.identification.structure import Structure
from tightfit.noise import Bounded, Noise
from tightfit.noise.source import Source
from tightfit.reporting import digits
from tightfit.results.linearised import LinearisedFit
from tightfit.results.model import Channel, Model
from tightfit.results.points import Points
from tightfit.results.solution import Solution

LEARNED_NOTE = "The limits of gains, responses and margins allow for dynamics that the model lacks."


@dataclass(frozen=True)
class Statement:
    """All that the user gave about one system. `dt` is the time between steps."""

    title: str
    structure: Structure
    record: Record
    options: Options
    dt: float

    @classmethod
    def checked(cls, title: str, structure: Structure, record: Record, options: Options, dt: Any) -> Self:
        """Check the one part that has not been."""
        if not checks.vector(dt, "dt", 1, "record")[0] > 0:
            raise InputError(f"dt must be above 0, not {dt!r}.")
        return cls(title, structure, record, options, float(np.ravel(dt)[0]))

    def stated_sizes(self, record: Record, noise: Noise | None) -> ErrorSizes:
        """What the user's noise says of a record. Sizes that were given step by step carry over as their largest."""
        noises = self.options.noises
        if noise is None and record is not self.record and any(one.by_row for one in noises):
            return ErrorSizes.stated(noises, self.record).widest(len(record.y))
        return ErrorSizes.stated([noise] if noise else noises, record)

    def input_reach(self, record: Record) -> float:
        """The most that a model error of 1 adds to an output. No earlier input was larger than these or the fitted."""
        reaches = []
        for own in [self.record] if record is self.record else [self.record, record]:
            sizes = np.abs(own.signals) + own.rounding
            if own is self.record or not any(noise.by_row for noise in self.options.input_noises.values()):
                for source, column, _ in input_entries(self.structure, own, self.options):
                    sizes[:, column] += np.abs(source.error.reach()).max(axis=0)
            reaches.append(np.nan_to_num(sizes[:, len(own.outputs) :]).max(axis=0))
        return float(np.max(reaches, axis=0).sum()) * SUM_ALLOWANCE

    def model_error_reach(self, record: Record) -> float:
        """The most that the stated model error adds to an output."""
        return self.options.model_error * self.input_reach(record) if self.options.model_error else 0.0

    def smallest_model_error(self, sensor: ErrorSizes, factor: float) -> str:
        """A sentence for a conflict that goes away if the `sensor`'s limits are `factor` times as wide."""
        widths = (sensor.high - sensor.low)[np.isfinite(sensor.radius)]
        reach = self.input_reach(self.record)
        if self.structure.is_state_space or not (np.isfinite(factor) and len(widths) and 0 < reach < np.inf):
            return ""
        needed = digits.at_least((self.options.model_error or 0.0) + (factor - 1) * widths.max() / 2 / reach)
        if np.allclose(widths, widths[0], atol=0):
            return f" With the limits as they are, the smallest model_error that fits is {needed}."
        return f" With the limits as they are, a model_error of {needed} is enough."

    def to_plain(self) -> dict[str, Any]:
        """For a saved file."""
        return {
            "title": self.title,
            "dt": self.dt,
            "record": self.record.to_plain(),
            "structure": self.structure.to_plain(),
            "options": self.options.to_plain(),
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The statement that `to_plain` described."""
        record = Record.from_plain(fields.part("record"))
        structure = Structure.from_plain(fields.part("structure"), record)
        options = Options.from_plain(fields.part("options"), structure)
        return cls.checked(fields.text("title"), structure, record, options, fields.number("dt"))


class Residuals(NamedTuple):
    """Those of a simulation, and the limits on the errors that they stand for."""

    residuals: pd.Series
    limits: tuple[Floats, Floats]


@dataclass(frozen=True, kw_only=True)
class StepPoints(Points):
    """One-step predictions, output after output. Each is for the row `steps` and the column `outputs` of `record`."""

    record: Record
    steps: Ints
    outputs: Ints


class SystemModel(Model):
    """The base of the ways in which a system is fitted. Each sets `problem`, and says what its errors are."""

    kind = "system"
    #: What the user gave. A route may fit a `statement` that it has derived from this.
    given: Statement

    def __init__(self, statement: Statement) -> None:
        self.statement = self.given = statement
        self.structure = statement.structure
        self.record = statement.record
        self.y = self.record.y
        self.title = statement.title
        self.response = checks.listed(self.structure.outputs)
        noises = statement.options.noises
        self.noise = noises[0] if len(noises) == 1 else noises
        self.draws = ErrorDraws(self.sensor_errors)

    @property
    def learns_model_error(self) -> bool:
        """Whether the probable limits of the responses allow for dynamics that the model lacks."""
        return self.given.options.learns_model_error and self.problem.posterior.has_distribution

    @abstractmethod
    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        """`errors`, if the inputs are no larger than the fitted ones."""

    def errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        """The errors along the fitted record or a further one. `noise` replaces the stated one."""
        errors = self.own_errors(record, params, noise)
        growth = self.model_error_growth(record)
        return replace(errors, sensor=errors.sensor.widened(np.array(growth))) if growth else errors

    def model_error_growth(self, record: Record) -> float:
        """How much more a stated model error may add to the readings of this record than to the fitted ones."""
        return self.statement.model_error_reach(record) - self.statement.model_error_reach(self.record)

    def sensor_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` independent draws (across) of the sensor's standardised error, for each output."""
        return rng.standard_normal((len(self.structure.outputs), count))

    def simulation_residuals(self, params: Floats) -> Residuals | None:
        """The residuals of the fitted record, if the user's noise is that of a simulation."""
        return None

    def fitted_residuals(self, params: Floats) -> Floats:
        simulated = self.simulation_residuals(params)
        if simulated is None:
            return super().fitted_residuals(params)
        return simulated.residuals.to_numpy()

    def one_step_residuals(self, params: Floats) -> list[Floats]:
        """Each fitted reading less its prediction, for each output."""
        points = self.points(None, params, readings=True)
        assert points.readings is not None
        residuals = points.readings - points.quantities.at(params)
        return [residuals[points.outputs == output] for output in range(len(self.structure.outputs))]

    def record_of(self, new: Any, *, needs_outputs: bool) -> Record:
        """The record that the user gave as `new`; the fitted one for None."""
        if new is None:
            return self.record
        if isinstance(new, pd.DataFrame):
            new = self._signals_of(new)
        keys = [key for key in ("y", "states") if isinstance(new, dict) and key in new]
        if not isinstance(new, dict) or set(new) - {"u", *keys} or not (keys or new.get("u") is not None):
            raise InputError('New data must be a dict with "u", and "y" or "states"; or a table with their columns.')
        new = {key: unitless(signals, key) for key, signals in new.items()}
        if keys:
            record = Record.checked(new.get("u"), new[keys[0]], keys[0])
        elif needs_outputs or self.structure.has_feedback:
            raise InputError("This needs the measured outputs too. To feed back the model's own, use simulate().")
        else:
            record = Record.of_inputs(new["u"], self.structure.outputs)
        return record.named_as(self.structure.outputs, self.structure.inputs)

    def _signals_of(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The columns that have the names of the inputs, and those of the outputs if there are any."""
        table = table.rename(columns=str)
        wanted = {"u": list(self.structure.inputs), "y": list(self.structure.outputs)}
        if not table.columns.isin(wanted["y"]).any():
            del wanted["y"]
        if missing := [name for names in wanted.values() for name in names if name not in table]:
            raise InputError(f"The table has no column {checks.listed([repr(name) for name in missing])}.")
        return {key: table[names] for key, names in wanted.items() if names}

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> StepPoints:
        """The one-step predictions."""
        record = self.record_of(new, needs_outputs=readings)
        X = self.structure.regressors(record)
        usable = np.repeat(has_no_gap(X)[None], len(record.outputs), axis=0)
        if readings or new is None:
            usable &= ~np.isnan(record.y.T)
        outputs, steps = np.nonzero(usable)
        predictions = self._predictions(record, steps, outputs, params, self.errors(record, params))
        if not errors and (reach := self.statement.model_error_reach(record)):
            predictions = predictions.plus(np.zeros(len(steps)), np.full(len(steps), reach), [])
        noise: Noise = Bounded(bound=np.inf)
        if errors and len(steps):
            noise = self.points_noise(record, steps, outputs, params, predictions)
        return StepPoints(
            predictions if predictions.radius.any() or predictions.shift.any() else predictions.linear,
            record.labels(steps, outputs),
            noise if errors else None,
            record.y[steps, outputs],
            pd.DataFrame(X[steps]).assign(output=outputs),
            record=record,
            steps=steps,
            outputs=outputs,
        )

    def points_noise(
        self, record: Record, steps: Ints, outputs: Ints, params: Floats, predictions: Predictions
    ) -> Noise:
        """The limits on a reading less its prediction."""
        errors = self.errors(record, params)
        sensor = errors.sensor
        low = sensor.low[steps, outputs] - predictions.radius
        return Bounded(low=low, high=sensor.high[steps, outputs] + predictions.radius)

    def _predictions(self, record: Record, steps: Ints, outputs: Ints, params: Floats, errors: Errors) -> Predictions:
        """The true outputs, from measured past outputs whose own errors are allowed for."""
        structure = self.structure
        posterior = self.problem.posterior
        X = structure.regressors(record.with_outputs(record.y - errors.sensor.center))
        target = np.zeros((len(steps), len(record.outputs), structure.size))
        target[np.arange(len(steps)), outputs] = X[steps]
        linear = Linear(posterior, target.reshape(len(steps), len(params)))

        radius: Floats = np.zeros(record.y.shape)
        radii = structure.regressor_radii(record, errors.sensor.radius + record.y_rounding)
        if np.nan_to_num(radii).any():
            radius = weighted_radii(radii, structure.by_output(largest_parameters(posterior, len(params))))
        addends = []
        for j in structure.feedback:
            column, lag, _ = structure.terms[j]
            sizes = errors.sensor.size[steps - lag, column]
            weights = -structure.sign * structure.by_output(params)[j, outputs] * sizes
            addends.append(Addend(partial(self.draws.sensor, column), steps - lag, weights))
        predictions = Predictions(linear, np.zeros(len(steps)), radius[steps, outputs], tuple(addends))
        return self.with_disturbance(predictions, steps, outputs, errors)

    def with_disturbance(self, predictions: Predictions, steps: Ints, outputs: Ints, errors: Errors) -> Predictions:
        """A disturbance moves the true output, so its prediction must allow for that."""
        disturbance = errors.disturbance
        deviations = np.sqrt(np.square(errors.colour).sum(axis=(0, 2)))
        addend = self.normal_addend(steps, outputs, deviations[outputs])
        return predictions.plus(disturbance.center[steps, outputs], disturbance.radius[steps, outputs], [addend])

    def normal_addend(self, steps: Ints, outputs: Ints, deviations: Floats) -> Addend:
        """A normal error for each row."""
        return Addend(self.draws.normal, steps * len(self.structure.outputs) + outputs, deviations)

    def as_read(self, predictions: Predictions, steps: Ints, outputs: Ints, errors: Errors) -> Predictions:
        """With the error of the sensor that reads them."""
        sensor = errors.sensor
        addends = [
            Addend(partial(self.draws.sensor, output), steps, sensor.size[steps, outputs] * (outputs == output))
            for output in range(len(self.structure.outputs))
        ]
        return predictions.plus(sensor.center[steps, outputs], sensor.radius[steps, outputs], addends)

    def at_rows(self, points: Points, rows: Ints) -> Quantities:
        if isinstance(points.quantities, Predictions):
            return points.quantities.part(rows)
        return super().at_rows(points, rows)

    def channel(self, index: pd.Index, output: str | None) -> Channel:
        outputs = self.structure.outputs
        name = outputs[0] if output is None else output
        if name not in outputs:
            raise InputError(f"There is no output {name!r}.")
        if len(outputs) == 1:
            return super().channel(index, output)
        rows = np.flatnonzero(index.get_level_values("output") == name)
        return Channel(rows, index[rows].droplevel("output"), name)

    def checked_noise(self, noise: Noise) -> Noise:
        if len(self.structure.outputs) > 1:
            raise InputError("With several outputs, further readings take the noise that was fitted.")
        return super().checked_noise(noise)

    def reading_limits(self, solution: Solution, points: Points, noise: Noise | None) -> pd.DataFrame:
        assert isinstance(points, StepPoints)
        errors = self.errors(points.record, solution.params, noise and self.checked_noise(noise))
        predictions = self._predictions(points.record, points.steps, points.outputs, solution.params, errors)
        return solution.each(self.as_read(predictions, points.steps, points.outputs, errors), points.index)

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """In the errors of the equations, which serves wherever the noise enters."""
        fit = ErrorsInVariables.of(self.structure, self.record, self.statement.options, solution.params)
        return fit.settled().linearised()

    def linearised_output(
        self, output: int, steps: Ints, jacobian: Floats, residuals: Floats, sources: Sequence[Source], wild: Ints
    ) -> LinearisedFit:
        """For one output's residuals at these steps, of which the `wild` rows are outliers."""
        jacobian[:, np.flatnonzero(~self.statement.options.free)] = 0.0
        residuals = residuals - sum(source.error.center for source in sources)
        y = self.y[steps, output]
        prefix = self.structure.prefix(output)
        return LinearisedFit(steps, jacobian, y, residuals, sources, steps[wild], prefix, {"time": steps})

    def sized(self, sources: Sequence[Source], solution: Solution, output: int) -> list[Source]:
        """One output's sources, with the sizes that its own part of the posterior has learned."""
        bands = solution.bands.with_errors_of(output) if len(self.structure.outputs) > 1 else solution.bands
        return [source if source.is_stated else bands.further.sized(source) for source in sources]

    def model_error_notes(self) -> list[str]:
        """What is assumed of the orders."""
        if self.learns_model_error:
            return [LEARNED_NOTE]
        if bound := self.statement.options.model_error:
            return [
                f"The plant is taken to be the model plus a system whose impulse response sums to at most {bound:g} in "
                f"magnitude. That adds up to {digits.at_least(self.statement.model_error_reach(self.record))} to each "
                "reading, if no earlier input was larger than those recorded."
            ]
        return []

    def gap_notes(self) -> list[str]:
        """How many equations the gaps cost."""
        complete = has_no_gap(self.structure.regressors(self.record))
        fewest = int((complete[:, None] & ~np.isnan(self.record.y)).sum(axis=0).min())
        lost = int((self.record.ages >= self.structure.order).sum()) - fewest
        if lost == 1:
            return ["1 step has no equation, because it reaches into a gap."]
        if lost:
            return [f"{lost:,} steps have no equation, because they reach into a gap."]
        return []

    def to_plain(self) -> dict[str, Any]:
        return self.given.to_plain()
