"""Noise in the equation: A y = B u + q is linear in the parameters, with one problem for each output."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InconsistentDataError, InputError
from tightfit.identification.errors import Errors, ErrorSizes, resolved
from tightfit.identification.model import Statement, StepPoints, SystemModel
from tightfit.identification.options import Options
from tightfit.identification.predictions import Predictions
from tightfit.identification.records import Record, has_no_gap
from tightfit.noise import Bounded, Noise
from tightfit.observations.forward import Matrix
from tightfit.observations.patterns import residual_flags
from tightfit.observations.readings import Readings
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.product import product_of
from tightfit.problem import Inference, Problem
from tightfit.results.linearised import LinearisedFit
from tightfit.results.points import Points
from tightfit.results.solution import Solution
from tightfit.solvers.levenberg import damped_steps

EQUATION_NOTE = "The noise is the error of each equation, and not that of the sensor."
SENSOR_HINT = "For noise at the sensor use oe, and for a bound on the sensor as well, sensor_bound=."


class Outputs(Inference):
    """The problems of several outputs, as one.

    Attributes:
        outputs: the problem of each output, by its name.
        noise: the noise of each output.
    """

    def __init__(self, outputs: dict[str, Problem]) -> None:
        parts = list(outputs.values())
        self.outputs = outputs
        self.noise = tuple(part.noise for part in parts)
        names = tuple(name for part in parts for name in part.names)
        super().__init__(product_of([part.posterior for part in parts]), names)

    def __repr__(self) -> str:
        return "; ".join(f"{name}: {part}" for name, part in self.outputs.items())


class Regression(NamedTuple):
    """One output's complete equations y = X @ parameters + q, and the step of each."""

    X: Floats
    y: Floats
    steps: Ints


def regressions(statement: Statement) -> list[Regression]:
    """The complete equations of each output."""
    X = statement.structure.regressors(statement.record)
    found = []
    for y in statement.record.y.T:
        steps = np.flatnonzero(has_no_gap(X) & ~np.isnan(y))
        if not len(steps):
            needed = statement.structure.order + 1
            raise InputError(f"No equation is complete: one needs {needed} steps in a row with no gap.")
        found.append(Regression(X[steps], y[steps], steps))
    return found


def _described(statement: Statement, output: int, rows: Regression) -> dict[str, Any]:
    """One output's prior limits, names and labels, as `Problem` takes them."""
    block = statement.structure.block(output)
    options = statement.options.of_output(output, np.arange(block.start, block.stop))
    return {
        "bounds": (options.lower, options.upper),
        "constraints": (options.constraints.rows, -options.constraints.low),
        "names": statement.structure.names[block],
        "labels": statement.record.index[rows.steps],
    }


def measurement_of(statement: Statement, output: int, rows: Regression) -> Measurement:
    """All of one output's equations, with the rounding of their signals."""
    record = statement.record
    readings = replace(
        Readings.checked(rows.X, rows.y, **_described(statement, output, rows)),
        model=Matrix(rows.X, statement.structure.regressor_radii(record, record.y_rounding)[rows.steps]),
        y_rounding=record.y_rounding[rows.steps, output],
    )
    noise = statement.options.noises[output].of_rows(rows.steps, len(record.y))
    return Measurement.of(readings, noise, statement.options.outliers, noise)


def least_squares(X: Floats, y: Floats, options: Options) -> Floats:
    """The parameters of all the outputs (the columns of y), with those that their bounds fix held there."""
    params = np.where(options.free, 0.0, options.lower).reshape(y.shape[1], -1)
    for own, free, column in zip(params, options.free.reshape(params.shape), y.T, strict=True):
        endless = np.where(free, np.inf, 0.0)
        own += next(damped_steps(X, column - X @ own, np.array([-endless, endless])))
    return params.ravel()


def plain_least_squares(statement: Statement) -> Floats | None:
    """The same for the steps at which every equation is complete; None if there are none."""
    X = statement.structure.regressors(statement.record)
    y = statement.record.y
    complete = has_no_gap(X, y)
    if complete.any():
        return least_squares(X[complete], y[complete], statement.options)
    return None


class EquationError(SystemModel):
    """The user's noise is that of the equations. With no past outputs in them, that is also the sensor's.

    Args:
        fitted: the rows to solve in place of the record's own, and `finding`, the sentence that explains them.
    """

    def __init__(self, statement: Statement, fitted: list[Regression] | None = None, finding: str = "") -> None:
        super().__init__(statement)
        if statement.options.joins_outputs(self.structure):
            raise InputError("Each row of constraints may involve the parameters of only one output.")
        self._finding = finding
        self._regressions = regressions(statement)
        self.parts = [self._problem(output, rows) for output, rows in enumerate(fitted or self._regressions)]
        self.problem: Inference
        if len(self.parts) == 1:
            self.problem = self.parts[0]
            self.noise = self.parts[0].noise
        else:
            self.problem = Outputs(dict(zip(self.structure.outputs, self.parts, strict=True)))

    def _problem(self, output: int, rows: Regression) -> Problem:
        options = self.statement.options
        noise = options.noises[output].of_rows(rows.steps, len(self.record.y))
        if self.record.rounding.any():
            measurement = measurement_of(self.statement, output, rows)
            problem = Problem.from_measurement(measurement, noise.resolved(rows.y), noise)
        else:  # this way reduces a long record to the rows that matter
            given = _described(self.statement, output, rows)
            problem = Problem(rows.X, rows.y, noise=noise, outliers=options.outliers, **given)
        try:
            problem.posterior.set.require_determined(np.eye(self.structure.size))
        except InconsistentDataError as error:
            advice = f" {EQUATION_NOTE} {SENSOR_HINT}"
            if not self.structure.has_feedback:
                sizes = self.statement.stated_sizes(self.record, None).of_columns(slice(output, output + 1))
                advice = self.statement.smallest_model_error(sizes, error.factor)
            raise InconsistentDataError(f"{error}{advice}", error.rows, error.factor) from None
        return problem

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        blocks = self.structure.by_output(params).T
        deviations = [_deviation(rows, own) for rows, own in zip(self._regressions, blocks, strict=True)]
        return Errors(
            ErrorSizes.within(record, 0.0), self.statement.stated_sizes(record, noise), np.diag(deviations)[None]
        )

    def with_disturbance(self, predictions: Predictions, steps: Ints, outputs: Ints, errors: Errors) -> Predictions:
        """The equation's own error is that of a reading, which `reading_limits` adds."""
        return predictions

    def points_noise(
        self, record: Record, steps: Ints, outputs: Ints, params: Floats, predictions: Predictions
    ) -> Noise:
        noises = [self._noise_at(record, output, steps[outputs == output]) for output in np.unique(outputs)]
        if len(self.parts) == 1:
            return noises[0]
        counts = np.bincount(outputs)
        low, high = np.hstack([noise.limits(count) for noise, count in zip(noises, counts[counts > 0], strict=True)])
        return Bounded(low=low, high=high)

    def _noise_at(self, record: Record, output: int, steps: Ints) -> Noise:
        noise = self.statement.options.noises[output]
        if noise.by_row and record is not self.record:
            raise InputError("The errors' sizes were given step by step, so those of further readings need noise=.")
        noise = resolved(noise, record, output).of_rows(steps, len(record.y))
        growth = self.model_error_growth(record)
        return noise + Bounded(bound=growth) if growth else noise

    def reading_limits(self, solution: Solution, points: Points, noise: Noise | None) -> pd.DataFrame:
        assert isinstance(points, StepPoints)
        if noise is not None:
            given = self.checked_noise(noise)
            if given.by_row and given.template().count == len(points.record.y):
                given = given.of_rows(points.steps, len(points.record.y))
            if reach := self.statement.model_error_reach(points.record):
                given += Bounded(bound=reach)
            return solution.each(points.quantities, points.index, given)
        tables = []
        for output in range(len(self.parts)):
            rows = np.flatnonzero(points.outputs == output)
            own = self._noise_at(points.record, output, points.steps[rows]) if len(rows) else None
            bands = solution.bands
            if len(self.parts) > 1:
                bands = bands.with_errors_of(output)
            tables.append(solution.table(self.at_rows(points, rows), None, partial(bands.each, noise=own), own))
        return pd.concat(tables).set_axis(points.index)

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        found = []
        for output, (part, rows) in enumerate(zip(self.parts, self._regressions, strict=True)):
            is_reduced = part.readings.dropped is not None
            measurement = measurement_of(self.statement, output, rows) if is_reduced else part.measurement
            sources = self.sized(measurement.sources, solution, output)
            jacobian = np.zeros((len(rows.y), len(solution.params)))
            jacobian[:, self.structure.block(output)] = rows.X
            residuals = rows.y - jacobian @ solution.params
            wild = part.posterior.suspects()
            found.append(self.linearised_output(output, rows.steps, jacobian, residuals, sources, wild))
        return found

    def notes(self, params: Floats) -> list[str]:
        notes = []
        if self.structure.has_feedback:
            notes.append(self._finding or EQUATION_NOTE)
        notes += self.gap_notes()
        for output, (part, rows) in enumerate(zip(self.parts, self._regressions, strict=True)):
            fitted = rows.X @ params[self.structure.block(output)]
            flags = residual_flags(rows.y, fitted, self._noise_at(self.record, output, rows.steps))
            notes += [self.structure.prefix(output) + note for note in (*part.posterior.notes(), *flags)]
        return notes


def _deviation(rows: Regression, params: Floats) -> float:
    """The usual estimate of the errors' standard deviation."""
    return float(np.linalg.norm(rows.y - rows.X @ params)) / max(len(rows.y) - len(params), 1) ** 0.5
