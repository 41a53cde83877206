"""A plant whose measured outputs have errors: `oe`, and `arx` with a `sensor_bound`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InconsistentDataError, InputError
from tightfit.identification.equation_error import plain_least_squares
from tightfit.identification.errors import Errors, ErrorSizes
from tightfit.identification.guarantee.search import Enclosure
from tightfit.identification.model import Residuals, Statement, SystemModel
from tightfit.identification.records import Record
from tightfit.identification.recursion import spectral_radius
from tightfit.identification.sensor import limits, search
from tightfit.identification.sensor.measurement import SensorReadings, unknowns_of
from tightfit.identification.sensor.posterior import SystemProblem, outer_set
from tightfit.noise import Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.derived import MovedDensity
from tightfit.posteriors.planner import posterior_of
from tightfit.posteriors.posterior import Posterior, given
from tightfit.reporting import digits
from tightfit.results.linearised import LinearisedFit
from tightfit.results.solution import Solution
from tightfit.solvers.minimax import LocalMinimax, local_minimax
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips
from tightfit.solvers.trimming import standing_out

#: A plant is taken to fit if it needs limits at most this much wider, which is the search's own precision.
FITS = 1 + 1e-7
#: A tight outer set can survive a misfit of up to this factor, which then still counts as a conflict. A larger one
#: beside a set that is not empty means that the search has failed.
BARELY_MISFITS = 1.05
#: A simulation that magnifies its own rounding errors this much along the record says nothing.
MOST_GROWTH = 1e12
#: If the search misses the set, it starts again from the centres of at most this many cells.
RESTARTS = 3
#: Residuals are plainly not white if the correlation of each with the next is so many standard errors above zero.
PLAINLY_COLOURED = 4.0

SENSOR_NOTE = "The noise is the sensor's, and the initial state is unknown."
UNSETTLED = (
    "The record leaves the parameters a long, curved ridge, as it does when a pole nearly cancels a zero, and the "
    "Markov chains did not settle on it."
)
UNSTABLE = "The plant appears to be unstable, so it cannot be simulated along the record."


class ColouredResiduals(Exception):
    """The default noise of `oe` would need Markov chains, for errors that are plainly not white."""


def sensor_errors_of(statement: Statement, record: Record, noise: Noise | None) -> Errors:
    """The errors along a record, if the stated noise and any `sensor_bound` are all the sensor's."""
    options = statement.options
    if options.sensor_bound is None:
        sensor = statement.stated_sizes(record, noise)
    elif options.states_noise:
        sensor = statement.stated_sizes(record, noise).bounded().widened(options.sensor_bound)
    else:
        sensor = ErrorSizes.within(record, options.sensor_bound)
    return Errors(sensor, ErrorSizes.within(record, 0.0), np.zeros((1, len(record.outputs), 1)))


def _share_needed(start: Floats, end: Floats, low: Floats, high: Floats) -> float:
    """How far residuals must go from `start` to `end` to be within every limit that `end` is within.

    A minimax fit leaves the initial state anywhere that does not raise the largest residual, so it goes too far.
    """
    excess = start - start.clip(low, high)
    can_mend = (excess != 0) & (low <= end) & (end <= high)
    return min(FITS * float((excess[can_mend] / (start - end)[can_mend]).max(initial=0.0)), 1.0)


class SensorError(SystemModel):
    """y = B/A u + e, for any noise on e, and with `sensor_bound` added to it."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self._options = options = statement.options
        self._notes = [SENSOR_NOTE]
        self._sensor = sensor_errors_of(statement, self.record, None).sensor
        traits = [noise.template() for noise in options.noises]
        self._has_distribution = options.sensor_bound is None and all(one.has_distribution for one in traits)
        self._model, self._unknowns = search.least_squares(self.structure, self.record, options, self._sensor)
        search.require_determined(self._model, options)
        found = self._guarantee() if np.isfinite(self._sensor.radius).any() else None
        if found is None and not self._has_distribution:
            self._notes.append("A guarantee needs errors with limits on both sides, so there is none.")
        self._outer = found.strips() if found and found.parts else None
        allowance = self._model.rounding(self._unknowns) + (FITS - 1) * self._model.at_readings(self._sensor.size)
        self._readings = SensorReadings(self._model, options, self._unknowns, allowance)
        self._density = self._sampled(found) if self._has_distribution else None
        posterior = self.posterior_among(options.prior_readings(self.structure), np.arange(len(options.lower)))
        self.problem = SystemProblem(posterior, self.structure.names, self.noise, int(self._model.observed.sum()))

    def posterior_among(self, prior: Readings, places: Ints) -> Posterior:
        """The posterior of the `prior`'s parameters, of which these are at `places` and the others are zero."""
        placing = np.eye(prior.size)[:, places]
        outer = self._outer and self._outer.with_rows(self._outer.rows @ placing.T)
        region = outer_set(prior, outer, placing @ self._model.params(self._unknowns))
        if self._density is None:
            return Posterior(region, None, self._readings.measurement)
        # The initial values are integrated out by leaving them off each draw.
        from_unknowns = np.pad(placing, ((0, 0), (0, len(self._unknowns) - len(places))))
        density = MovedDensity(self._density, partial(np.matmul, from_unknowns))
        return Posterior(region, given(density), self._readings.measurement)

    def _unstable_fit(self) -> Floats | None:
        """The plant that least squares on the equations finds, if no simulation can follow it along the record."""
        params = plain_least_squares(self.statement)
        if params is None:
            return None
        fastest_growth = MOST_GROWTH ** (1 / (self._model.segments.ages.max() + 1))
        if spectral_radius(self.structure.recursion(params)) > fastest_growth:
            return params
        return None

    @np.errstate(all="ignore")
    def _minimax(self, start: Floats, params: Floats | None = None) -> LocalMinimax:
        """The unknowns that need the least of the sensor's limits, with any `params` fixed. It counts rows with two."""
        model = self._model
        reach = np.where(np.isfinite(model.at_readings(model.sizes)), model.rounding(start), np.inf)
        low = model.at_readings(self._sensor.low) - reach
        high = model.at_readings(self._sensor.high) + reach
        counted = np.flatnonzero(np.isfinite(low) & np.isfinite(high))
        middle = (low + high)[counted] / 2
        half_width = (high - low)[counted] / 2
        unknowns = unknowns_of(model if params is None else replace(model, lower=params, upper=params), self._options)
        found = local_minimax(
            lambda point: (model.residuals(point)[counted] - middle) / half_width,
            lambda point: model.linearised(point)[1][counted] / half_width[:, None],
            start.clip(*unknowns.bounds),
            unknowns.bounds,
            unknowns.constraints if params is None else Strips.none(len(start)),
        )
        return replace(found, support=counted[found.support])

    def _guarantee(self) -> Enclosure:
        """Enclose the possible plants, and move the unknowns to one of them."""
        model = self._model
        best = self._minimax(self._unknowns)
        unstable = self._unstable_fit() if best.largest > FITS else None
        nominal = model.params(best.point) if unstable is None else unstable
        undisturbed = ErrorSizes.within(self.record, 0.0)
        suspects = self._suspects(best.point)

        def attempt(factor: float) -> Enclosure:
            return limits.enclosed(self.statement, self._sensor.scaled(factor), undisturbed, nominal, suspects)

        try:
            found = attempt(1.0)
        except EmptySet:
            if unstable is None and np.isfinite(best.largest) and best.largest > 1:
                raise self._conflict(best, is_proved=True) from None
            raise limits.conflict(self.statement, self._sensor, limits.least_factor(attempt), limits.NO_STEPS) from None
        self._notes += limits.guarantee_notes(found, is_disturbed=False)
        if unstable is None:
            self._unknowns = self._fitting_plant(best, found)
        else:
            self._unknowns = model.with_first_readings(found.parts[0].cell.zonotope.center if found.parts else nominal)
            self._give_up_distribution(UNSTABLE)
        return found

    def _suspects(self, unknowns: Floats) -> Ints:
        """The steps of the readings that the fit left out, the worst first."""
        model = self._model
        left_out = np.flatnonzero(np.isinf(model.at_readings(model.sizes)))
        return model.places[0][left_out[np.argsort(-np.abs(model.residuals(unknowns)[left_out]))]]

    def _fitting_plant(self, best: LocalMinimax, found: Enclosure) -> Floats:
        """Unknowns that agree with every reading, or else the nearest to that which can be found."""
        model = self._model
        for part in found.parts[:RESTARTS]:
            if best.largest > FITS:
                again = self._minimax(model.refined(model.with_first_readings(part.cell.zonotope.center)))
                best = min(best, again, key=lambda one: one.largest)
        if FITS < best.largest <= BARELY_MISFITS and found.is_tight and self._has_distribution:
            raise self._conflict(best, is_proved=False)
        if best.largest > FITS:
            self._give_up_distribution(
                "No plant that fits every reading was found, though one may exist: the best needs limits "
                f"{digits.at_least(best.largest)} times as wide."
            )
        return best.point

    def _conflict(self, best: LocalMinimax, *, is_proved: bool) -> InconsistentDataError:
        steps = np.unique(self._model.places[0][best.support])
        return limits.conflict(self.statement, self._sensor, best.largest * FITS, steps, is_proved=is_proved)

    def _give_up_distribution(self, reason: str) -> None:
        self._notes.append(f"{reason} So no probability is stated." if self._has_distribution else reason)
        self._has_distribution = False

    def _sampled(self, found: Enclosure | None) -> ParameterDensity | None:
        """The density of all the unknowns."""
        if found is None and self._unstable_fit() is not None:
            raise InputError(f"{UNSTABLE} Use arx, whose default noise allows for a sensor's errors.")
        try:
            density = posterior_of(self._readings.measurement).density
            if not density.fitted.measurement.readings.is_linear:  # chains may not settle, and the notes must know
                if self._options.at_sensor and not self._options.states_noise and self._is_plainly_coloured():
                    raise ColouredResiduals
                density.sampler(np.random.default_rng(0))
        except ConvergenceError:
            if found is None or not found.parts:
                raise ConvergenceError(f"{UNSETTLED} Try lower orders: orders() ranks them.") from None
            self._give_up_distribution(UNSETTLED)
            return None
        return density

    def _is_plainly_coloured(self) -> bool:
        fishers_z = np.log(self._model.readings_as_one(self._unknowns)) / 2
        return bool(fishers_z * self._model.observed.sum(axis=0).min() ** 0.5 > PLAINLY_COLOURED)

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        return sensor_errors_of(self.statement, record, noise)

    def sensor_errors(self, count: int, rng: np.random.Generator) -> Floats:
        assert self._density is not None
        return self._readings.new_errors(self._density, count, rng)

    def simulation_residuals(self, params: Floats) -> Residuals:
        """Those of the simulation from the initial state that suits these parameters best."""
        model = replace(self._model, lower=params, upper=params)
        unknowns = model.refined(np.r_[params, self._unknowns[len(params) :]])
        residuals = model.residuals(unknowns)
        low = model.at_readings(self._sensor.low)
        high = model.at_readings(self._sensor.high)
        if ((residuals < low) | (residuals > high)).any() and np.isfinite(self._sensor.radius).any():
            fitting = self._minimax(unknowns, params).point
            unknowns = unknowns + _share_needed(residuals, model.residuals(fitting), low, high) * (fitting - unknowns)
        steps, outputs = model.places
        order = np.argsort(outputs, kind="stable")
        labels = self.record.labels(steps[order], outputs[order])
        return Residuals(pd.Series(model.residuals(unknowns)[order], labels), (low[order], high[order]))

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """In the errors of the simulation, unless that joins several outputs or cannot follow the record."""
        if len(self.structure.outputs) > 1 or self._unstable_fit() is not None:
            return super().linearised(solution)
        return [self.linearised_among(self, solution, 0, np.arange(len(solution.params)))]

    def linearised_among(self, whole: SystemModel, solution: Solution, output: int, places: Ints) -> LinearisedFit:
        """As one output of the `whole`, among whose parameters these are at `places`."""
        model = self._model
        own, initial = np.hsplit(model.linearised(self._unknowns)[1], [len(places)])
        jacobian = np.hstack([own @ np.eye(len(solution.params))[places], initial])
        sources = whole.sized(self._readings.measurement.sources, solution, output)
        residuals = model.residuals(self._unknowns)
        wild = standing_out(jacobian, residuals, self._options.outliers)
        return whole.linearised_output(output, model.places[0], jacobian, residuals, sources, wild)

    def notes(self, params: Floats) -> list[str]:
        notes = list(self._notes)
        unused = int((~np.isnan(self.record.y)).sum() - self._model.observed.sum())
        if unused > self._model.segments.count * len(self.record.outputs) * self.structure.order:
            readings = "1 reading is" if unused == 1 else f"{unused:,} readings are"
            notes.append(f"{readings} not used: the input has gaps, and only the longest stretches count.")
        if self._density is not None:
            notes += self._readings.notes(self._density)
        return notes
