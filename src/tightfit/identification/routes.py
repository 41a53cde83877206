"""The one place where the way to fit a system is chosen, by where its noise enters."""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import up
from tightfit._utils.threads import one_blas_thread
from tightfit.identification.diagnosis.model import ColouredErrors, diagnosed
from tightfit.identification.equation_error import EquationError
from tightfit.identification.errors import ErrorSizes
from tightfit.identification.feedback import errors_reach_input
from tightfit.identification.measured_inputs import MeasuredInputs
from tightfit.identification.model import Statement, SystemModel
from tightfit.identification.sensor.disturbed import DisturbedSensor
from tightfit.identification.sensor.model import ColouredResiduals, SensorError
from tightfit.identification.sensor.separate import output_error
from tightfit.noise import Bounded


@one_blas_thread
def model_for(statement: Statement) -> SystemModel:
    """The statement, fitted."""
    model = _by_route(_with_model_error(statement))
    if statement.options.model_error:
        model.given = statement
    return model


def _with_model_error(statement: Statement) -> Statement:
    """What a stated model error adds to the outputs is, to the fit, a further bound on the sensor."""
    options = statement.options
    if not options.model_error:
        return statement
    own = np.zeros(len(statement.structure.outputs)) if options.sensor_bound is None else options.sensor_bound
    bound = up(own + statement.model_error_reach(statement.record))
    return replace(statement, options=replace(options, sensor_bound=bound))


def _by_route(statement: Statement) -> SystemModel:
    options = statement.options
    if not statement.structure.has_feedback and options.sensor_bound is not None:
        statement = _with_one_bound(statement)
    if options.input_noise is not None:
        return MeasuredInputs(statement)
    if not statement.structure.has_feedback:
        return EquationError(statement)
    if options.at_sensor:
        try:
            return _in_disturbed_loop(statement) or output_error(statement)
        except ColouredResiduals:
            return _as_by_arx(statement, "the errors are not white")
    if options.describes_sensor:
        return SensorError(statement)
    if options.sensor_bound is not None:
        return DisturbedSensor(statement) if options.states_noise else SensorError(statement)
    return EquationError(statement) if options.states_noise else diagnosed(statement)


def _in_disturbed_loop(statement: Statement) -> SystemModel | None:
    """The model of the default `arx`, if nothing was said of the noise and an output-error fit would be biased.

    Feedback carries past errors into the input. That does no harm only if they are white at the output.
    """
    options = statement.options
    if options.states_noise or options.sensor_bound is not None:
        return None
    if not errors_reach_input(statement.structure, statement.record, options):
        return None
    model = _as_by_arx(statement, "feedback carries a disturbance to the input")
    return None if isinstance(model, ColouredErrors) and model.is_all_at_sensor else model


def _as_by_arx(statement: Statement, reason: str) -> SystemModel:
    spoilt_equations = statement.options.outliers * (statement.structure.memory + 1)
    options = replace(statement.options, at_sensor=False, outliers=spoilt_equations)
    return diagnosed(replace(statement, title=f"{statement.title}, fitted as by arx, since {reason}", options=options))


def _with_one_bound(statement: Statement) -> Statement:
    """With no past outputs in the equations, the sensor's bound simply adds to their limits."""
    options = statement.options
    record = statement.record
    assert options.sensor_bound is not None
    stated = ErrorSizes.stated(options.noises, record) if options.states_noise else ErrorSizes.within(record, 0.0)
    total = stated.bounded().widened(options.sensor_bound)
    noises = []
    for low, high in zip(total.low.T, total.high.T, strict=True):
        is_constant = (low == low[0]).all() and (high == high[0]).all()
        noises.append(Bounded(low=low[0], high=high[0]) if is_constant else Bounded(low=low, high=high))
    return replace(statement, options=replace(options, noises=tuple(noises), sensor_bound=None))
