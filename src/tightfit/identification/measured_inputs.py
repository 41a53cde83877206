"""A system whose inputs were measured with errors, wherever its other noise enters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import FEW_ROUNDINGS, Floats, Ints
from tightfit.errors import InconsistentDataError, InputError
from tightfit.identification.diagnosis.averaging import Spread, long_run_widening
from tightfit.identification.diagnosis.model import moved_by_shared, output_error_start, student_problem
from tightfit.identification.equation_error import EQUATION_NOTE, measurement_of, plain_least_squares, regressions
from tightfit.identification.errors import Entry, Errors, ErrorSizes, Place, input_entries, output_entries
from tightfit.identification.errors_in_variables import ErrorsInVariables, Indeterminate
from tightfit.identification.feedback import errors_reach_input
from tightfit.identification.model import Statement, SystemModel
from tightfit.identification.records import Record
from tightfit.identification.recursion import impulse_response, spectral_radius, with_poles_within
from tightfit.identification.responses import largest_parameters, weighted_radii
from tightfit.identification.sensor import limits
from tightfit.identification.sensor.model import SENSOR_NOTE
from tightfit.identification.sensor.posterior import SystemProblem, outer_set
from tightfit.identification.sensor.separate import HARMLESS_COST, SEPARATE_NOTE, output_alone
from tightfit.likelihoods.goodness import require_fit, verdict
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Bounded, Noise
from tightfit.observations.rounding import parameter_sizes
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.inputs.sandwich import MAX_FALSE_INFORMATION
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.planner import set_of
from tightfit.posteriors.posterior import Posterior, given
from tightfit.posteriors.product import ProductSet
from tightfit.reporting import digits
from tightfit.results.linearised import LinearisedFit
from tightfit.results.solution import Solution
from tightfit.solvers.outcomes import EmptySet

#: The box that limits the effect of the inputs' errors is narrowed until a round leaves this share of its width.
STALLED = 0.99
MOST_ROUNDS = 30
#: It is widened by this share of its limits, since errors at their bounds would shrink it to less than its rounding.
BOX_MARGIN = 1e-9
#: The share of the noise that enters in each place is uncertain by about this, over the root of the number of steps.
SHARE_ERRORS = 3.0
#: Instruments are weak if their first-stage F is under 10 (Staiger and Stock, 1997). These were also chosen to fit.
MOST_WEAKNESS = 1 / 30
#: Each try takes a whole guarantee, so a conflict's model error is found to this ratio, and down to this share of the
#: first guess.
MODEL_ERROR_PRECISION = 1.1
NEGLIGIBLE_MODEL_ERROR = 0.01

NO_GUARANTEE = (
    "The errors in the inputs are too large beside their spread for guaranteed limits to be proved, unless every "
    "parameter has bounds."
)
IN_LOOP = "The input follows past errors, as in a closed loop, so the limits allow for the noise being in either place."


class MeasuredInputs(SystemModel):
    """The guarantee gives each input an interval at each step. The probable limits are from `ErrorsInVariables`."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self._notes: list[str] = []
        self._options = statement.options
        described = (self.structure, self.record, self._options)
        self._entries = [*output_entries(*described), *input_entries(*described)]
        errors = [entry.source.error for entry in self._entries]
        has_distribution = all(error.has_distribution for error in errors)
        if not has_distribution and not all(error.is_bounded for error in errors):
            raise InputError(
                "With errors in the inputs, a guarantee needs both limits of every error. For probable limits, give "
                "every error a distribution, such as Uniform."
            )
        fit = None
        try:
            fit = _informative(self._fitted())
        except Indeterminate as refusal:
            if not all(error.is_bounded for error in errors):
                raise
            self._notes += [str(refusal)] * has_distribution
        self._fit = fit
        try:
            region = self._guarantee() if all(error.is_bounded for error in errors) else None
        except InconsistentDataError as conflict:
            raise InconsistentDataError(f"{conflict}{self._smallest_model_error()}", conflict.rows) from None
        if region is None and fit is None:
            raise InputError(" ".join(self._notes))
        if region is None:
            region = outer_set(self._options.prior_readings(self.structure), None, fit.params if fit else None)
        posterior = Posterior(region, given(self._density(fit)) if fit and has_distribution else None)
        self.problem = SystemProblem(posterior, self.structure.names, self.noise, int((~np.isnan(self.record.y)).sum()))

    def _start(self) -> Floats:
        options = self._options
        start = plain_least_squares(replace(self.statement, options=options))
        if start is None:
            raise InputError(f"No equation is complete: one needs {self.structure.order + 1} steps with no gap.")
        is_in_equation = options.states_noise and not options.describes_sensor
        if is_in_equation or not self.structure.has_feedback or spectral_radius(self.structure.recursion(start)) > 1:
            return start
        return output_error_start(self.structure, self.record, options, start)

    def _settled(self) -> ErrorsInVariables:
        return ErrorsInVariables.of(self.structure, self.record, self._options, self._start()).settled()

    def _fitted(self) -> ErrorsInVariables:
        """For `oe`, each output has a denominator of its own unless the record or the prior limits say otherwise."""
        stated = self._options
        coupling = self.structure.coupling
        if not stated.at_sensor or not coupling.any() or stated.asks_for_coupling(self.structure):
            return self._settled()
        coupled = None
        with suppress(Indeterminate):
            coupled = self._settled()
        self._options = stated.with_zeros(coupling)
        separate = self._settled()
        if coupled and separate.deviance - coupled.deviance > HARMLESS_COST * (coupling.sum() + 1):
            self._options = stated
            return coupled
        self._notes.append(SEPARATE_NOTE)
        return separate

    def _sizes(self, entries: Sequence[Entry], place: Place) -> ErrorSizes:
        """Of the sum of the errors that enter there, for each signal. The size is a standard deviation."""
        columns = []
        zeros = np.zeros(entries[0].source.count)
        for column in range(self.record.signals.shape[1]):
            own = [entry.source for entry in entries if (entry.column, entry.place) == (column, place)]
            ends = summed_limits([(zeros, zeros), *(source.error.reach() for source in own)])
            sd = np.hypot.reduce([zeros, *(source.sd for source in own)])
            columns.append([sum((source.error.center for source in own), zeros), sd, *ends])
        return ErrorSizes(*np.transpose(columns, (1, 2, 0)))

    def _by_kind(self, entries: Sequence[Entry]) -> tuple[ErrorSizes, ErrorSizes, ErrorSizes]:
        """The errors of the outputs' sensors, of the equations, and of the inputs' sensors."""
        outputs = len(self.structure.outputs)
        signals = self._sizes(entries, Place.SIGNAL)
        equations = self._sizes(entries, Place.EQUATION).of_columns(slice(outputs))
        return signals.of_columns(slice(outputs)), equations, signals.of_columns(slice(outputs, None))

    def _guarantee(self, further: float = 0.0) -> ParameterSet | None:
        """An input's error is like a coarse rounding of it, for which every guarantee allows already.

        Each reading may be wrong by a `further` amount.
        """
        sensor, disturbance, inputs = self._by_kind(self._entries)
        u = self.record.u - inputs.center
        radii = inputs.radius * (1 + FEW_ROUNDINGS) + FEW_ROUNDINGS * np.abs(np.nan_to_num(u))
        rounding = self.record.rounding + np.c_[np.zeros(self.record.y.shape), radii]
        record = replace(self.record, signals=np.c_[self.record.y, u], rounding=rounding)
        statement = replace(self.statement, record=record, options=self._options)
        if further and not self.structure.has_feedback:
            noises = tuple(noise + Bounded(bound=further) for noise in self._options.noises)
            return self._of_equations(replace(statement, options=replace(self._options, noises=noises)))
        if further:
            sensor = sensor.widened(np.array(further))
        elif self._options.sensor_bound is None and not self._describes_sensor:
            return self._of_equations(statement)
        nominal = self._fit.params if self._fit and self._describes_sensor else self._start()
        misfits = self._misfits(record, nominal)
        placing = np.eye(len(nominal))
        strips = []
        for part, outputs, places in _separable_parts(statement):
            suspects = np.argsort(-np.abs(misfits[:, outputs]).max(axis=1))
            sizes = sensor.of_columns(outputs), disturbance.of_columns(outputs)
            try:
                found = limits.enclosed(part, *sizes, nominal[places], suspects)
            except EmptySet:
                raise _conflict("") from None
            self._notes += limits.guarantee_notes(found, is_disturbed=True)
            if not found.parts:
                return None
            own = found.strips()
            strips.append(own.with_rows(own.rows @ placing[places]))
        return outer_set(self._options.prior_readings(self.structure), sum(strips[1:], strips[0]), None)

    def _misfits(self, record: Record, params: Floats) -> Floats:
        return np.nan_to_num(record.y - self.structure.regressors(record) @ self.structure.by_output(params))

    def _smallest_model_error(self) -> str:
        """A sentence for a conflict. What the inputs' errors add depends on the plant, so each bound is tried."""
        reach = self.statement.input_reach(self.record)
        largest = float(np.abs(self._misfits(self.record, self._start())).max())
        if self.structure.is_state_space or not (largest and 0 < reach < np.inf):
            return ""
        stated = self._options.model_error or 0.0
        guess = stated + largest / reach / 2
        needed = limits.least_enough(
            lambda bound: self._guarantee((bound - stated) * reach),
            max(stated, NEGLIGIBLE_MODEL_ERROR * guess),
            guess,
            MODEL_ERROR_PRECISION,
        )
        if needed == np.inf:
            return ""
        return f" To within a tenth, the smallest model_error that fits is {digits.at_least(needed)}."

    @property
    def _describes_sensor(self) -> bool:
        return self.structure.has_feedback and self._options.describes_sensor

    def _of_equations(self, statement: Statement) -> ParameterSet | None:
        if statement.options.joins_outputs(self.structure):
            raise InputError("Each row of constraints may involve the parameters of only one output.")
        measurements = [measurement_of(statement, *one) for one in enumerate(regressions(statement))]
        if not all(map(_can_be_bounded, measurements)):
            self._notes.append(NO_GUARANTEE)
            return None
        try:
            sets = [_contracted(measurement) for measurement in measurements]
        except InconsistentDataError as error:
            raise _conflict(f" {error}", error.rows) from None
        return sets[0] if len(sets) == 1 else ProductSet(sets)

    def _density(self, fit: ErrorsInVariables) -> ParameterDensity:
        """Student's distribution about the fit, which each shared error of a stated size then moves in full."""
        tests = fit.tests()
        require_fit(tests, " + ".join(dict.fromkeys(entry.source.name for entry in fit.entries)))
        self._notes += verdict(tests)
        free = self._options.free
        spread = Spread(fit.params[free], fit.covariance_root()[free])
        unknown = [entry.source for entry in fit.entries if not entry.source.is_stated]
        freedom = len(fit.steps) - self.structure.size
        if unknown:
            # Errors of unknown size may be uneven or correlated too. A window of √n steps leaves 1.5 √n freedom.
            window = round(len(fit.steps) ** 0.5)
            frame = spread.square_root()
            scores = solve_triangular(frame, fit.influences()[:, free].T, lower=True).T
            spread = Spread(spread.mean, np.c_[frame @ long_run_widening(scores, window), self._loop_moves(fit)[free]])
            freedom = min(freedom, 3 * window // 2, *(one.shared.draws - 1 for one in unknown if one.shared))
        own = student_problem(self.structure, self._options, spread, max(freedom, 1))
        return moved_by_shared(own, fit.sensitivities)

    def _loop_moves(self, fit: ErrorsInVariables) -> Floats:
        """In a closed loop the fit depends on where the noise enters. It may lie a share of the way to each kind."""
        places = {entry.place for entry in fit.entries if entry.column == 0 and not entry.source.is_stated}
        if len(places) < len(Place) or not errors_reach_input(self.structure, self.record, self._options):
            return np.empty((len(fit.params), 0))
        self._notes.append(IN_LOOP)
        share = 1.0 if fit.has_other_colour() else min(SHARE_ERRORS / len(fit.steps) ** 0.5, 1.0)
        pure = [[entry for entry in fit.entries if entry.source.is_stated or entry.place is place] for place in Place]
        return share * np.column_stack(
            [replace(fit, entries=one).resized().settled().params - fit.params for one in pure]
        )

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        """A further record's inputs have the same errors, which act as a disturbance."""
        sensor, equations, inputs = (one.widest(len(record.y)) for one in self._by_kind(self._fitted_entries))
        is_fitted = record is self.record
        options = self._options if noise is None else replace(self._options, noises=(noise,))
        if noise or is_fitted or not any(one.by_row for one in options.noises):
            entries = output_entries(self.structure, record, options)
            learned = [entry.source.learned_size for entry in self._fitted_entries]
            sensor, equations, _ = self._by_kind(list(map(Entry.times, entries, learned)))
        if is_fitted or not any(one.by_row for one in options.input_noises.values()):
            inputs = self._by_kind(input_entries(self.structure, record, options))[2]
        if not self.structure.has_feedback:
            sensor, equations = equations, sensor
        disturbance = self._disturbance(record, params, equations, inputs)
        return Errors(sensor, disturbance, self._colour(params, equations, inputs))

    @property
    def _fitted_entries(self) -> Sequence[Entry]:
        return self._fit.entries if self._fit else self._entries

    def _disturbance(self, record: Record, params: Floats, equations: ErrorSizes, inputs: ErrorSizes) -> ErrorSizes:
        structure = self.structure

        def terms(values: Floats) -> Floats:
            found = structure.regressors(replace(record, signals=np.c_[np.zeros(record.y.shape), values]))
            found[:, len(structure.terms) :] = 0.0
            return np.where(np.isnan(found), 0.0, found)

        largest = structure.by_output(largest_parameters(self.problem.posterior, len(params)))
        reach = weighted_radii(terms(np.maximum(-inputs.low, inputs.high)), largest) * (1 + FEW_ROUNDINGS)
        center = equations.center - terms(inputs.center) @ structure.by_output(params)
        return equations.widened(reach)._replace(center=center)

    def _colour(self, params: Floats, equations: ErrorSizes, inputs: ErrorSizes) -> Floats:
        """An error that steps share counts as a white one that is large enough to move the output as far."""
        P, Q = self.structure.polynomials(params)
        if any(entry.source.shared for entry in self._entries):
            stable = with_poles_within(P, 1.0)
            response = np.abs(impulse_response(stable, max(len(self.record.y), len(Q)), Q)).reshape(-1, Q.shape[2])
            persistence = response.sum(axis=0) / (np.linalg.norm(response, axis=0) + np.finfo(float).tiny)
            shared = self._by_kind([entry for entry in self._entries if entry.source.shared])[2]
            inputs = inputs._replace(size=np.hypot(inputs.size, persistence * shared.size.max(axis=0)))
        own = np.zeros(P.shape)
        own[0] = np.diag(equations.size.max(axis=0))
        return np.concatenate([own, Q * inputs.size.max(axis=0)], axis=2)

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        fit = self._fit or ErrorsInVariables.of(self.structure, self.record, self._options, solution.params)
        return fit.linearised()

    def notes(self, params: Floats) -> list[str]:
        outputs = len(self.structure.outputs)
        listed = "; ".join(dict.fromkeys(entry.source.name for entry in self._entries if entry.column >= outputs))
        notes = [
            f"The fit allows for errors in its inputs ({listed}). So do predict and check, while simulate and step are "
            "for an exact input."
        ]
        if self._describes_sensor and self._options.states_noise:
            notes.append(SENSOR_NOTE)
        elif self.structure.has_feedback and self._options.states_noise:
            notes.append(EQUATION_NOTE)
        for source, _, _ in self._fit.entries if self._fit else ():
            if not source.is_stated:
                notes.append(f"{source.name} has a standard deviation of about {np.abs(source.sd).mean():.3g}.")
        return [*notes, *dict.fromkeys(self._notes), *self.gap_notes()]


def _informative(fit: ErrorsInVariables) -> ErrorsInVariables:
    if fit.score.false_information > MAX_FALSE_INFORMATION:
        raise Indeterminate(
            "The errors in the inputs are too large beside their spread for a probability to be stated. Use an input "
            "that is larger or changes more often, or fewer of its past values."
        )
    if max(fit.weakness(), fit.damped().weakness()) > MOST_WEAKNESS:
        raise Indeterminate(
            "The inputs say too little of some parameters for a probability to be stated, as they do when a pole "
            "nearly cancels a zero. Lower the orders, or use a stronger input or a longer record."
        )
    return fit


def _separable_parts(statement: Statement) -> Iterator[tuple[Statement, slice, Ints]]:
    """Each output alone if none is joined to another, and otherwise the whole; with its outputs and parameters."""
    structure = statement.structure
    options = statement.options
    if options.asks_for_coupling(structure) or options.free[structure.coupling].any():
        yield statement, slice(None), np.arange(len(options.free))
        return
    for output in range(len(structure.outputs)):
        alone, places = output_alone(statement, output)
        yield alone, slice(output, output + 1), structure.block(output).start + places


def _conflict(detail: str, rows: list | None = None) -> InconsistentDataError:
    return InconsistentDataError(
        "No plant of these orders fits every reading, even with the stated errors in the inputs. Check the orders, the "
        f"delay, any offset, and the limits of both kinds of error.{detail}",
        rows or [],
    )


def _can_be_bounded(measurement: Measurement) -> bool:
    """Whether the parameters have bounds, or the residuals outgrow the inputs' errors in every direction."""
    readings = measurement.readings
    assert readings.X_rounding is not None
    reach = np.abs(measurement.likelihood.reach()).max(axis=0)
    sizes = parameter_sizes(readings.X, readings.X_rounding, readings.y, reach, measurement.outliers)
    sizes = np.minimum(sizes, np.abs(readings.parameters.bounds).max(axis=0))
    return bool(np.isfinite(sizes[readings.X_rounding.any(axis=0)]).all())


def _contracted(measurement: Measurement) -> ParameterSet:
    """Each row allows for its inputs' errors times the largest b's in a box. The set then gives a smaller box."""
    widths = np.full(measurement.readings.size, np.inf)
    for _ in range(MOST_ROUNDS):
        region = set_of(measurement)
        box = np.array(region.limits(np.eye(len(widths))))
        if (box[1] - box[0] >= STALLED * widths).all():
            break
        widths = box[1] - box[0]
        box += BOX_MARGIN * np.abs(box) * [[-1], [1]]
        measurement = measurement.with_parameters(bounds=box.clip(*measurement.parameters.bounds))
    return region
