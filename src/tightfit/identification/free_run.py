"""A fitted model run along a second record from its input alone, with limits for each reading."""

from dataclasses import replace

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, down, up
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import SMALLEST_RISK
from tightfit.estimation.bands.quantities import FAR, Limits, Linear
from tightfit.identification.answers import simulation_from
from tightfit.identification.errors import Errors, Sizes
from tightfit.identification.model import SystemModel
from tightfit.identification.predictions import Predictions
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.recursion import impulse_response, output_deviations
from tightfit.identification.sensor.output_error import OutputError
from tightfit.identification.validation import FreeRun
from tightfit.noise import Noise
from tightfit.results.check import Check
from tightfit.results.solution import Solution

#: The guarantee starts afresh from measured outputs after this many steps, so that its time grows only in proportion.
LONGEST_GUARANTEED_RUN = 2000


def free_run(model: SystemModel, solution: Solution, record: Record, noise: Noise | None, one_step: Check) -> FreeRun:
    """Each unbroken stretch starts from the initial state that fits it best."""
    structure = model.structure
    can_run = has_no_gap(structure.regressors(record.with_outputs(np.zeros(record.y.shape))))
    if np.isnan(record.y[can_run]).all():
        raise InputError(
            f"There is nothing to check: "
            f"that needs a reading after {checks.counted(structure.order, 'step')} of the input."
        )
    if not structure.has_feedback:
        return FreeRun(one_step.table, structure.outputs, 1.0)
    params = solution.params
    errors = model.errors(record, params, noise)
    centred = record.with_outputs(record.y - errors.sensor.center)
    spreads = np.ma.masked_invalid(record.y).std(axis=0).filled(0.0)
    sizes = np.broadcast_to(spreads + np.finfo(float).tiny ** 0.25, record.y.shape)
    runs = OutputError(structure, centred, sizes, params, params, all_segments=True)
    values, sensitivities = runs.free_runs(params, errors.disturbance.center)
    order = np.argsort(runs.places[1], kind="stable")
    steps, outputs = (side[order] for side in runs.places)
    values = values[order]
    sensitivities = sensitivities[order]

    overflowed = ~(np.abs(values) + np.abs(sensitivities).sum(axis=1) < FAR**0.5)
    sensitivities[overflowed] = 0.0
    values[overflowed] = 0.0
    longest = int(runs.segments.ages.max(initial=0)) + 1
    deviations = output_deviations(structure.recursion(params), errors.colour, longest)[outputs]
    overflowed |= ~(deviations < FAR**0.5)
    predictions = Predictions(
        Linear(model.problem.posterior, sensitivities),
        values - sensitivities @ params,
        np.zeros(len(steps)),
        (model.normal_addend(steps, outputs, np.where(overflowed, 0.0, deviations)),),
    )
    lower, upper = (side[steps, outputs] for side in _guaranteed_readings(model, params, record, errors))
    readings = replace(model.as_read(predictions, steps, outputs, errors), limits=(lower, upper))
    # Draws cannot reach a very small risk, and then the guarantee stands in.
    probable = solution.bands.each if solution.risk >= SMALLEST_RISK else lambda asked: asked.guaranteed()
    table = solution.table(readings, record.labels(steps, outputs), probable)
    table["value"] = np.where(overflowed, np.nan, table["value"])
    table["lower"] = np.where(overflowed, lower, table["lower"])
    table["upper"] = np.where(overflowed, upper, table["upper"])
    checked = Check.of(table, record.y[steps, outputs], solution.risk)
    return FreeRun(checked.table, structure.outputs, _correlation_steps(model, params, errors, longest))


def _guaranteed_readings(model: SystemModel, params: Floats, record: Record, errors: Errors) -> Limits:
    """By step and output, from simulations that start at measured outputs. Before the first there are no limits."""
    structure = model.structure
    lower = np.full(record.y.shape, -np.inf)
    upper = np.full(record.y.shape, np.inf)
    if not np.isfinite(errors.sensor.radius).any() or not np.isfinite(errors.disturbance.radius).any():
        return lower, upper
    can_start = has_no_gap(structure.regressors(record))
    breaks = np.r_[np.isnan(structure.regressors(record.with_outputs(np.zeros(record.y.shape)))).any(axis=1), True]
    stop = 0
    for start in np.flatnonzero(can_start).tolist():
        if start < stop:
            continue
        stop = start + int(np.r_[breaks[start : start + LONGEST_GUARANTEED_RUN], True].argmax())
        rows = slice(start - structure.order, stop)
        sensor = Sizes(*(side[rows] for side in errors.sensor))
        simulation = simulation_from(model, params, record.part(rows), sensor)
        disturbance = np.maximum(-errors.disturbance.low, errors.disturbance.high)[start:stop]
        radii = np.zeros(simulation.history.shape) if simulation.history_radii is None else simulation.history_radii
        limits = replace(simulation, history_radii=radii, disturbance=disturbance).guaranteed()
        lower[start:stop] = down(limits[0].reshape(stop - start, -1) + errors.sensor.low[start:stop])
        upper[start:stop] = up(limits[1].reshape(stop - start, -1) + errors.sensor.high[start:stop])
    return lower, upper


@np.errstate(all="ignore")
def _correlation_steps(model: SystemModel, params: Floats, errors: Errors, steps: int) -> float:
    """How many successive readings miss their limits together, because the plant carries a disturbance on."""
    response = np.abs(impulse_response(model.structure.recursion(params), steps, errors.colour)).sum(axis=2)
    squares = np.square(response).sum(axis=0)
    lengths = np.square(response.sum(axis=0))[squares > 0] / squares[squares > 0]
    return float(np.nan_to_num(lengths, nan=steps).clip(max=steps).max(initial=1.0))
