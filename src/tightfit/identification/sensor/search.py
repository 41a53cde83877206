"""The best output-error model for a record, by least squares and then by its largest error."""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.identification.errors import ErrorSizes
from tightfit.identification.options import Options
from tightfit.identification.records import Record
from tightfit.identification.sensor.output_error import OutputError
from tightfit.identification.structure import Structure
from tightfit.observations.forward import Matrix
from tightfit.solvers.recession import null_space

#: An error of no stated size is weighted as if it were this share of the largest.
SMALLEST_SIZE = 1e-8
#: Passes that each put the last fit's values in place of the worst readings, and fit again.
TRIMMING_PASSES = 3


def least_squares(
    structure: Structure, record: Record, options: Options, sensor: ErrorSizes
) -> tuple[OutputError, Floats]:
    """The model and its unknowns. In the model, the readings that may be outliers have no weight."""
    sizes = np.maximum(sensor.size, SMALLEST_SIZE * sensor.size.max(axis=0))
    sizes = np.where(sizes > 0, sizes, 1.0)
    centred = OutputError(structure, record.with_outputs(record.y - sensor.center), sizes, options.lower, options.upper)
    _require_readings(centred, options)
    if len(structure.outputs) > 1:
        # Until there are residuals, each output counts in proportion to its own spread.
        centred = replace(centred, sizes=sizes / sizes.mean(axis=0) * _spreads(record))
    unknowns = centred.least_squares()
    if options.outliers:
        centred, unknowns = _trimmed(centred, unknowns, options.outliers)
    if len(structure.outputs) > 1:
        centred = _in_units_of_residuals(centred, unknowns)
        unknowns = centred.refined(unknowns)
    return replace(centred, record=record), unknowns


def _require_readings(model: OutputError, options: Options) -> None:
    structure = model.structure
    outputs = len(structure.outputs)
    needed = -(-int(options.free.sum()) // outputs) + structure.memory * max(model.segments.count, 1) + options.outliers
    fewest = int(model.observed.sum(axis=0).min())
    if fewest < needed:
        raise InputError(
            f"The parameters and the initial state need {needed} readings of each output at steps whose inputs are "
            f"all known, and there are {fewest}."
        )


def _spreads(record: Record) -> Floats:
    spreads = np.nanstd(record.y, axis=0)
    return np.where(spreads > 0, spreads, 1.0)


def _in_units_of_residuals(model: OutputError, unknowns: Floats) -> OutputError:
    squares = np.square(model.residuals(unknowns) / model.at_readings(model.sizes))
    outputs = model.places[1]
    typical = np.sqrt(np.bincount(outputs, squares) / np.bincount(outputs))
    return replace(model, sizes=model.sizes * np.clip(np.nan_to_num(typical), SMALLEST_SIZE, 1 / SMALLEST_SIZE))


def _trimmed(model: OutputError, unknowns: Floats, outliers: int) -> tuple[OutputError, Floats]:
    """Without the weight of each output's worst readings, whose values would also spoil the starts."""
    steps, outputs = model.places
    trimmed = model
    for _ in range(TRIMMING_PASSES):
        residuals = model.residuals(unknowns)
        order = np.argsort(-np.abs(residuals / model.at_readings(model.sizes)))
        worst = np.concatenate([order[outputs[order] == output][:outliers] for output in np.unique(outputs)])
        y = model.record.y.copy()
        y[steps[worst], outputs[worst]] -= np.nan_to_num(residuals[worst])
        sizes = model.sizes.copy()
        sizes[steps[worst], outputs[worst]] = np.inf
        trimmed = replace(model, record=model.record.with_outputs(y), sizes=sizes)
        unknowns = trimmed.least_squares()
    return trimmed, unknowns


def require_determined(model: OutputError, options: Options) -> None:
    """Raise UnboundedError if the inputs leave some parameter with no effect of its own."""
    structure = model.structure
    X = np.r_[model.regressors_along, np.eye(structure.size)[structure.feedback]]
    prior = options.prior_readings(structure)
    for output in range(len(structure.outputs)):
        block = structure.block(output)
        is_held = np.isfinite(options.lower[block]) & np.isfinite(options.upper[block])
        is_held |= options.constraints.rows[:, block].any(axis=0)
        directions = null_space(np.r_[X, np.eye(structure.size)[is_held]])[1]
        if len(directions):
            raise replace(
                prior, model=Matrix(X), parameters=replace(prior.parameters, names=prior.names[block])
            ).undetermined(directions)
