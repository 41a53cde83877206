"""The default `arx` and `state_space`, whose limits hold wherever the noise enters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import solve_triangular

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.identification.diagnosis.averaging import Spread, at_least_one
from tightfit.identification.diagnosis.colour import TwoSources
from tightfit.identification.diagnosis.prediction_error import DifferenceEquations
from tightfit.identification.diagnosis.verdict import FREEDOM_RANGE, Verdict, is_worth_a_search, verdict
from tightfit.identification.equation_error import EquationError, Regression, least_squares, regressions
from tightfit.identification.errors import Errors, ErrorSizes
from tightfit.identification.errors_in_variables import ErrorsInVariables
from tightfit.identification.model import Statement, StepPoints, SystemModel
from tightfit.identification.options import Options
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.recursion import impulse_response, output_deviations
from tightfit.identification.sensor import search
from tightfit.identification.sensor.posterior import SystemProblem
from tightfit.identification.structure import Structure
from tightfit.noise import Gaussian, Noise
from tightfit.noise.source import Source
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.planner import posterior_of
from tightfit.posteriors.posterior import Posterior, given
from tightfit.posteriors.shared import SharedDensity, Split, with_room_for
from tightfit.problem import Problem
from tightfit.results.linearised import LinearisedFit, Sensitivity
from tightfit.results.points import Points
from tightfit.results.solution import Solution
from tightfit.solvers.frames import inverse_triangle

#: A widening of under this factor is not worth a problem that differs from the record's own.
WORTH_WIDENING = 1.01
#: One kind of noise is named alone if the other adds less than this share to the variance of the outputs.
MINOR_SHARE = 0.02

WHITE_NOTE = "The noise was found to enter in the equation. The limits allow for as much at the sensor as could hide."


def diagnosed(statement: Statement) -> SystemModel:
    """The model for the kind of noise that the record shows."""
    plain = EquationError(statement)
    equations = _equations(plain)
    if equations is None:
        return plain
    start = least_squares(equations.X, equations.y, statement.options)
    if not is_worth_a_search(equations, start):
        return EquationError(statement, finding=WHITE_NOTE)
    found = verdict(
        equations, start, output_error_start(statement.structure, statement.record, statement.options, start)
    )
    if not found.is_white:
        return ColouredErrors(statement, found)
    widened = [_widened(rows, output, found, start) for output, rows in enumerate(regressions(statement))]
    return EquationError(statement, widened, WHITE_NOTE)


def _equations(plain: EquationError) -> DifferenceEquations | None:
    """Those of the steps at which every output has one that is no outlier. None if they can show nothing."""
    structure = plain.structure
    record = plain.record
    X = structure.regressors(record)
    complete = has_no_gap(X, record.y)
    for part, rows in zip(plain.parts, regressions(plain.statement), strict=True):
        complete[rows.steps[part.posterior.suspects()]] = False
    options = plain.statement.options
    if complete.sum() < 2 * (structure.size + structure.memory * len(record.outputs)) or not options.free.any():
        return None
    equations = DifferenceEquations.of(structure, record, complete, options.free)
    residuals = equations.y - equations.X @ structure.by_output(least_squares(equations.X, equations.y, options))
    if (np.sqrt(np.square(residuals).mean(axis=0)) <= equations.floor).all():
        return None
    return equations


def output_error_start(structure: Structure, record: Record, options: Options, fallback: Floats) -> Floats:
    """The parameters if all the noise were the sensor's; the `fallback` if there is nothing to simulate."""
    if not structure.inputs:
        return fallback
    try:
        model, unknowns = search.least_squares(structure, record, options, ErrorSizes.within(record, 0.0))
    except InputError:  # the stretches between the gaps are too short for their initial states
        return fallback
    return model.params(unknowns)


def _widened(rows: Regression, output: int, found: Verdict, start: Floats) -> Regression:
    """Rows with the same fit and residuals, whose parameters spread as widely as the verdict's."""
    equations = found.best.equations
    block = equations.structure.block(output)
    free = equations.free[block]
    if not free.any():
        return rows
    first = int(equations.free[: block.start].sum())
    own = Spread(start[block][free], found.spread.root[first : first + free.sum()])
    residuals = equations.y[:, output] - equations.X @ start[block]
    deviation = max(float(np.sqrt(np.mean(residuals**2))), equations.floor[output])
    frame = inverse_triangle(equations.X[:, free]) * deviation
    relative = solve_triangular(frame, own.root)
    widening = at_least_one(relative @ relative.T)
    if np.linalg.norm(widening, 2) < WORTH_WIDENING:
        return rows
    X = rows.X.copy()
    X[:, free] = rows.X[:, free] @ frame @ solve_triangular(frame, np.linalg.inv(widening), trans="T").T
    return Regression(X, rows.y + (X - rows.X) @ start[block], rows.steps)


def student_problem(structure: Structure, options: Options, spread: Spread, freedom: int) -> Problem:
    """A linear problem whose posterior is Student's distribution with this spread, within the user's prior limits."""
    size = len(spread.mean)
    spare = min(freedom, FREEDOM_RANGE[1])
    whitening = solve_triangular(spread.square_root(), np.eye(size), lower=True)
    X = np.zeros((size + spare, len(options.free)))
    X[:size, options.free] = whitening
    # Each spare row is a residual of size one, which leaves the scale as it is and sets Student's freedom.
    residuals = special.ndtri((np.arange(spare) + 0.5) / spare) if spare > 1 else np.ones(1)
    y = np.r_[whitening @ spread.mean, residuals / np.sqrt(np.mean(residuals**2))]
    constraints = (options.constraints.rows, -options.constraints.low)
    bounds = (options.lower, options.upper)
    return Problem(X, y, noise=Gaussian(), bounds=bounds, constraints=constraints, names=structure.names)


def moved_by_shared(problem: Problem, sensitivities: Sequence[Sensitivity]) -> ParameterDensity:
    """The problem's density, which each shared error of a stated size then moves in full."""
    moves = [
        Split(source, np.empty(0), error.factors, (error.membership @ (error.factors[:, None] * moved)).T, True)
        for source, moved in sensitivities
        if (error := source.shared) and source.is_stated
    ]
    density = posterior_of(with_room_for(problem.measurement, moves)).density
    if not moves:
        return density
    # A fixed parameter is not moved, and rounding would break its limits.
    parameters = problem.readings.parameters
    bounds = np.where(parameters.bounds[0] < parameters.bounds[1], parameters.bounds, [[-np.inf], [np.inf]])
    prior = replace(parameters, bounds=bounds).prior
    return SharedDensity(density, steps=[one.step for one in moves], errors=moves, prior=prior)


class ColouredErrors(SystemModel):
    """The errors of the equations are correlated, as those of a sensor make them."""

    def __init__(self, statement: Statement, found: Verdict) -> None:
        super().__init__(statement)
        self._best = found.best.resized()
        own = student_problem(self.structure, statement.options, found.spread, found.freedom)
        posterior = own.posterior
        if self._has_shared:
            fit = ErrorsInVariables.of(self.structure, self.record, statement.options, self._best.params)
            posterior = Posterior(posterior.set, given(moved_by_shared(own, fit.sensitivities)))
        self.problem = SystemProblem(posterior, self.structure.names, self.noise, found.best.innovations.size)

    @property
    def _has_shared(self) -> bool:
        """Whether a shared error has been added to the default noise. Like that, it counts in both places."""
        parts = [part for noise in self.statement.options.noises for part in noise.parts]
        return any(part.is_shared and part.is_stated and part.template().has_distribution for part in parts)

    def _deviations(self) -> tuple[Floats, Floats]:
        """The disturbance as a moving average, and the standard deviation of each sensor."""
        best = self._best
        if isinstance(best.colour, TwoSources):
            disturbance, sensor = best.colour.deviations(best.shape, best.sizes)
            return disturbance[None], sensor
        weights = best.colour.weights(np.empty(0), best.shape, best.sizes)
        if (poles := best.colour.poles(best.shape)) is not None:
            drift = np.stack([np.eye(len(poles)), np.diag(poles)])
            weights = impulse_response(drift, len(self.record.y), weights)
        return weights, np.zeros(len(best.sizes))

    def _is_at_sensor(self, params: Floats) -> Bools:
        """The outputs to whose errors the disturbance adds next to nothing."""
        colour, sensor = self._deviations()
        carried = output_deviations(self.structure.recursion(params), colour, len(self.record.y))
        return carried**2 < MINOR_SHARE * sensor**2

    @property
    def is_all_at_sensor(self) -> bool:
        """Whether the output-error model describes the record."""
        return bool(self._is_at_sensor(self._best.params).all())

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        colour, sensor = self._deviations()
        return Errors(ErrorSizes.unbounded(record, sensor), ErrorSizes.unbounded(record, np.zeros(len(sensor))), colour)

    def reading_limits(self, solution: Solution, points: Points, noise: Noise | None) -> pd.DataFrame:
        """Normal limits, widened until they hold their share of the fitted record.

        Only the errors' correlation was fitted, and not their shape. Coarse rounding puts many on one outer value.
        """
        assert isinstance(points, StepPoints)
        table = super().reading_limits(solution, points, noise)
        reaches = [self._reach(residuals, solution.risk) for residuals in self.one_step_residuals(solution.params)]
        reach = np.array(reaches)[points.outputs]
        return table.assign(
            lower=np.minimum(table["lower"], table["value"] - reach),
            upper=np.maximum(table["upper"], table["value"] + reach),
        )

    def _reach(self, residuals: Floats, risk: float) -> float:
        """The size that no more than the share `risk` of the residuals pass, apart from any outliers."""
        sizes = np.sort(np.abs(residuals))
        kept = max(len(sizes) - self.statement.options.outliers, 1)
        return float(np.quantile(sizes[:kept], 1 - risk, method="higher"))

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """In the innovations. The outputs share out the unknowns that describe the errors' colour."""
        if self._has_shared:
            return super().linearised(solution)
        best = self._best
        steps = best.equations.steps
        free = best.equations.free
        outputs = len(best.sizes)
        slopes = best.jacobian(np.ones(len(best.shape), bool)).reshape(len(steps), outputs, -1)
        jacobian = np.zeros((len(steps), outputs, len(free) + len(best.shape)))
        jacobian[:, :, np.r_[np.flatnonzero(free), len(free) : jacobian.shape[2]]] = slopes
        owners = np.r_[np.arange(len(free)) // self.structure.size, np.arange(len(best.shape)) % outputs]
        found = []
        for output, (noise, sd) in enumerate(zip(self.statement.options.noises, best.deviations, strict=True)):
            rows = sd * jacobian[:, output] * (owners == output)
            source = Source(noise.source_name, Gaussian(), len(steps), learned_size=sd)
            found.append(
                self.linearised_output(output, steps, rows, sd * best.innovations[:, output], [source], steps[:0])
            )
        return found

    def notes(self, params: Floats) -> list[str]:
        limits = "The limits allow for that, and for errors of uneven size. The errors are taken to have zero mean."
        return [*self._findings(params), limits, *self.gap_notes()]

    def _drift_finding(self, poles: Floats) -> str:
        finding = (
            "The errors of the equations were found to be correlated over many steps, as a drifting load makes them. "
            f"They are taken to be a moving average of order {self.structure.memory + 1} through a filter with a pole "
            f"at {checks.listed([f'{pole:.4g}' for pole in poles])} (ARARMAX)."
        )
        if self.structure.offset:
            return finding
        return f"{finding} A missing offset has the same effect: if the output is not zero at rest, ask for one."

    def _findings(self, params: Floats) -> list[str]:
        colour, sensor = self._deviations()
        if (poles := self._best.colour.poles(self._best.shape)) is not None:
            return [self._drift_finding(poles)]
        if not isinstance(self._best.colour, TwoSources):
            return [
                "The errors of the equations were found to be correlated, and not as a sensor alone would make them. "
                f"They are taken to be a moving average of order {self.structure.memory} (ARMAX)."
            ]
        disturbance = np.linalg.norm(colour[0], axis=1)
        is_at_sensor = self._is_at_sensor(params)
        findings = []
        for name, own, other, is_alone in zip(self.structure.outputs, sensor, disturbance, is_at_sensor, strict=True):
            words = f"both at the sensor (standard deviation about {own:.3g}) and in the equation (about {other:.3g})."
            if is_alone:
                words = f"at the sensor (standard deviation about {own:.3g}). If it is all there, oe may be narrower."
            subject = f"The noise of {printable(name)}" if len(sensor) > 1 else "The noise"
            findings.append(f"{subject} was found to enter {words}")
        return findings
