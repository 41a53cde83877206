"""The output-error model and its errors, as the planner takes any model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase, printable
from tightfit._utils.threads import slices
from tightfit.identification.errors import resolved
from tightfit.identification.options import Options
from tightfit.identification.sensor.output_error import OutputError
from tightfit.likelihoods.base import Likelihood, OverDraws
from tightfit.likelihoods.outputs import JointLikelihood
from tightfit.noise import Bounded, Noise
from tightfit.noise.outputs import ByOutput, one_model_for
from tightfit.noise.source import Source, sources_of
from tightfit.observations.forward import Forward
from tightfit.observations.parameters import Parameters
from tightfit.observations.patterns import residual_flags
from tightfit.observations.readings import Readings
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.measurement import Measurement

#: Simulations are made for this many numbers at a time, which stay in the cache, and of at least so many plants.
BLOCK_NUMBERS = 2**17
FEWEST_IN_BLOCK = 8
#: New errors are drawn at this many posterior draws, over and over.
DRAWS_FOR_ERRORS = 256
#: A flat prior favours plants that respond little to their parameters, such as those with fast poles. Jeffreys' gives
#: no weight to a pole that cancels a zero, as one does if the orders are too high. So each gets half.
FLAT_SHARE = 0.5


@dataclass(frozen=True)
class SimulatedOutputs(Forward):
    """B/A u at some `rows` of a model's readings, each in its own unit. Its parameters are the model's unknowns.

    Rows count as alike if their derivatives at the `fit` are, as they are once a step response has settled.
    """

    model: OutputError
    rows: Ints | slice
    units: Floats | None
    fit: Floats
    #: That adds about its square, 2 %, to a variance. Chains on a long record would take a hundred times as long.
    tolerated_curvature = 0.15

    @cached_property
    def _at_fit(self) -> Floats:
        return self._linearised(self.fit)

    @property
    def inputs(self) -> Floats:  # type: ignore[override]
        return self._at_fit[1:].T

    @np.errstate(all="ignore")
    def _linearised(self, unknowns: Floats) -> Floats:
        """The values, and under them the derivatives by each unknown."""
        values, jacobian = self.model.linearised(unknowns)
        return self._as_read(np.vstack([values, jacobian.T]))

    def _as_read(self, values: Floats) -> Floats:
        return values[:, self.rows] if self.units is None else values[:, self.rows] / self.units

    @np.errstate(all="ignore")
    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        if not by:
            return [self._as_read(self.model.many_values(params))]
        if np.array_equal(params, self.fit[None]):
            found = self._at_fit[:, None]
        else:
            found = np.stack([self._linearised(unknowns) for unknowns in params], axis=1)
        return [found[0], *(found[1 + position] for position in by)]

    def of_rows(self, rows: Ints | slice) -> Self:
        own = np.arange(len(self.model.places[0]))[self.rows]
        return replace(self, rows=own[rows], units=None if self.units is None else self.units[rows])

    def blocks(self, count: int) -> list[slice]:
        return slices(count, max(FEWEST_IN_BLOCK, BLOCK_NUMBERS // len(self.model.segments))) or [slice(0)]


def unknowns_of(model: OutputError, options: Options) -> Parameters:
    """The parameters with their prior limits, and then the initial values."""
    initial = model.bounds[:, len(model.lower) :]
    names = [f"initial value {k + 1}" for k in range(initial.shape[1])]
    own = Parameters.within(model.structure.names, [model.lower, model.upper], options.constraints)
    return replace(own.extended(names, initial), nuisance=len(names))


class SensorReadings:
    """The readings that a model uses, output after output, with the errors that the user stated.

    Args:
        fit: unknowns that fit well, and within the errors' limits if any do.
        allowance: how much further each reading's error may reach, for rounding.

    Attributes:
        measurement: in which each output whose errors have no stated size may have a unit of its own.
    """

    def __init__(self, model: OutputError, options: Options, fit: Floats, allowance: Floats) -> None:
        self._names = [printable(name) for name in model.record.outputs]
        steps, outputs = model.places
        order = slice(None) if len(self._names) == 1 else np.argsort(outputs, kind="stable")
        self._steps = steps[order]
        self._outputs = outputs[order]
        self._length = len(model.record.y)
        self._whole_noises = [_sensor_noise(model, options, output) for output in range(len(self._names))]
        self._noises = [self._at_readings(noise, output) for output, noise in enumerate(self._whole_noises)]
        self._units = np.ones(len(self._names))
        self._is_joint = False

        noise = self._noises[0]
        shared: list[Source] = []
        if len(self._names) > 1:
            noise, shared = self._of_several(model.residuals(fit)[order], allowance[order])
        units = self._units[self._outputs]
        readings = Readings(
            SimulatedOutputs(model, order, units if (units != 1).any() else None, fit),
            model.at_readings(model.record.y)[order] / units,
            replace(unknowns_of(model, options), start=fit, fit=fit, flat_share=FLAT_SHARE),
            model.record.labels(self._steps, self._outputs),
            allowance[order] / units,
        )
        sources = [*sources_of(noise, len(self._steps)), *shared]
        self.measurement = Measurement.of_sources(readings, sources, options.outliers * len(self._names))

    def _at_readings(self, noise: Noise, output: int) -> Noise:
        return noise.of_rows(self._steps[self._outputs == output], self._length)

    @np.errstate(all="ignore")
    def _of_several(self, residuals: Floats, allowance: Floats) -> tuple[Noise, list[Source]]:
        """One noise model for the outputs' own errors, and a source for each shared error of a stated size."""
        own: list[Noise] = []
        scales = []
        apart = []
        for output, whole in enumerate(self._whole_noises):
            shared = [part for part in whole.parts if part.is_shared and part.is_stated]
            others = [part for part in whole.parts if part not in shared]
            if not others:  # which the planner refuses, unless there are only limits
                shared, others = [], shared
            apart += [(output, part) for part in shared]
            own.append(self._at_readings(sum(others[1:], others[0]), output))
            rows = self._outputs == output
            standardised = own[-1].likelihood(int(rows.sum())).standardise(residuals[rows])
            scales.append(float(np.sqrt(np.mean(standardised**2)) + allowance[rows].max()))

        counts = np.bincount(self._outputs).tolist()
        noise = one_model_for(own, counts)
        if noise is None:
            self._is_joint = True
            sizes = [1.0 if one.is_stated else scale for one, scale in zip(own, scales, strict=True)]
            noise = ByOutput(self._names, own, counts, sizes)
        elif not noise.is_stated:
            self._units = np.array(scales)
        sources = [
            Source(
                f"{self._names[output]}: {part.budget_name}",
                part.of_rows(self._steps, self._length),
                len(self._steps),
                slopes=(self._outputs == output) / self._units[output],
            )
            for output, part in apart
        ]
        return noise, sources

    def new_errors(self, density: ParameterDensity, count: int, rng: np.random.Generator) -> Floats:
        """`count` standardised errors of further readings, a row for each output.

        Where the sources' shares differ from row to row, each has its largest.
        """
        sampler = density.sampler(rng)
        draws = density.fitted_draws(sampler, rng.permutation(sampler.draw(DRAWS_FOR_ERRORS).points)[:DRAWS_FOR_ERRORS])
        fitted = density.fitted
        errors = np.zeros((len(self._names), count))
        for output, noise in enumerate(self._noises):
            learned = fitted.learned
            over_draws: OverDraws = partial(fitted.over_draws, np.resize(draws, (count, draws.shape[1])))
            residuals = fitted.residuals(draws[:1])[0]
            if self._is_joint:
                own = cast(JointLikelihood, learned).outputs[output]
                learned = own.likelihood
                over_draws = partial(own.over_draws, over_draws)
                residuals = own.own(residuals)
            rows = int(np.sum(self._outputs == output))
            total = noise.likelihood(rows)
            if total.radius is not None:  # a ball says nothing of one further error, so a draw's residuals stand in
                errors[output] = rng.choice(residuals, count)
                continue
            for source in sources_of(noise, rows):
                error = source.error
                unit = 1.0 if error.is_stated else self._units[output]
                share = float((error.size / total.divisor).max())
                errors[output] += unit * share * _new_errors(error, learned, over_draws, count, rng)
        return errors

    def _residuals(self, output: int) -> Floats:
        measurement = self.measurement
        residuals = measurement.y - measurement.model.values(measurement.parameters.start)
        return residuals[self._outputs == output] * self._units[output]

    def notes(self, density: ParameterDensity) -> list[str]:
        """What was assumed, checked or learned about the errors."""
        measurement = self.measurement
        notes = density.notes()
        for output, (name, noise) in enumerate(zip(self._names, self._noises, strict=True)):
            y = measurement.y[self._outputs == output] * self._units[output]
            flags = residual_flags(y, y - self._residuals(output), noise)
            notes += flags if len(self._names) == 1 else [f"{name}: {flag}" for flag in flags]
        if measurement.outliers and len(suspects := density.suspects()):
            notes.append(f"The suspected outliers are {phrase(measurement.labels, suspects)}.")
        if (self._units != 1).any():
            units = ", ".join(f"{unit:.3g} for {name}" for name, unit in zip(self._names, self._units, strict=True))
            notes.append(f"The size of the errors is in units of {units}.")
        return notes


def _sensor_noise(model: OutputError, options: Options, output: int) -> Noise:
    """One output's, at every step of the record, with any `sensor_bound`."""
    noise = resolved(options.noises[output], model.record, output)
    if options.sensor_bound is None:
        return noise
    bound = Bounded(bound=options.sensor_bound[output])
    return noise + bound if options.states_noise else bound


def _new_errors(
    error: Likelihood, learned: Likelihood, over_draws: OverDraws, count: int, rng: np.random.Generator
) -> Floats:
    if error.is_stated:
        return error.new_errors(count, rng, over_draws)
    if error.is_shared:
        return learned.new_shared_errors(error.name, count, rng)
    return learned.new_errors(count, rng, over_draws)
