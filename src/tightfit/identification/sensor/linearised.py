"""The output-error model as a linear one near some plant, under the user's own noise models."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.identification.errors import resolved
from tightfit.identification.options import Options
from tightfit.identification.sensor.output_error import OutputError
from tightfit.noise import Noise
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.planner import posterior_of
from tightfit.posteriors.posterior import Posterior
from tightfit.solvers.recession import null_space


@dataclass(frozen=True)
class Group:
    """Readings that share one noise model, and their posterior. Each was divided by its output's unit first."""

    rows: Ints
    units: Floats
    output_units: Floats
    noise: Noise
    posterior: Posterior


class Linearised:
    """x ≈ X @ (unknowns − origin), for each reading that is used.

    x is linear in all but the a's, so the origin is zero but for those. The readings then stay as the user gave them.

    Args:
        allowance: how much further each reading's error may reach, for rounding.
        dropped: the readings to leave out as the outliers, if those are known.

    Attributes:
        groups: one if all the outputs can share a noise model, and otherwise one for each.
    """

    def __init__(
        self, model: OutputError, options: Options, allowance: Floats, unknowns: Floats, dropped: Ints | None = None
    ) -> None:
        self.model = model
        self.unknowns = unknowns
        self.origin = np.zeros(len(unknowns))
        self.origin[model.structure.feedback_parameters] = unknowns[model.structure.feedback_parameters]
        self.X = model.jacobian(unknowns)
        self._options = options if dropped is None else replace(options, outliers=0)
        self._kept = np.delete(np.arange(len(self.X)), [] if dropped is None else dropped)
        self._y = model.at_readings(model.record.y)
        self._residuals = model.residuals(unknowns)
        self._allowance = allowance + np.abs(self._y - self._residuals - self.X @ (unknowns - self.origin))
        self.groups = self._groups()

    def _groups(self) -> list[Group]:
        model = self.model
        steps, outputs = model.places
        rows = [self._kept[outputs[self._kept] == output] for output in range(len(self._options.noises))]
        noises = [
            resolved(noise, model.record, output).of_rows(steps[rows[output]], len(model.record.y))
            for output, noise in enumerate(self._options.noises)
        ]
        shared = _shared(noises, [len(own) for own in rows])
        if shared is None:
            return [self._group([own], np.ones(1), noise) for own, noise in zip(rows, noises, strict=True)]
        units = np.ones(len(rows))
        if len(rows) > 1 and not shared.template().is_stated:
            units = np.array([self._unit(own, noise) for own, noise in zip(rows, noises, strict=True)])
        return [self._group(rows, units, shared)]

    def _unit(self, rows: Ints, noise: Noise) -> float:
        """Errors of unknown size differ from output to output, so each is measured in units of its own."""
        standardised = noise.likelihood(len(rows)).standardise(self._residuals[rows])
        return float(np.sqrt(np.mean(standardised**2)) + self._allowance[rows].max())

    def _group(self, rows_by_output: list[Ints], output_units: Floats, noise: Noise) -> Group:
        rows = np.concatenate(rows_by_output)
        units = np.repeat(output_units, [len(own) for own in rows_by_output])
        readings = Readings(
            Matrix(self.X[rows] / units[:, None]),
            self._y[rows] / units,
            _prior(self.model, self._options, self.origin),
            self.model.record.labels(*(side[rows] for side in self.model.places)),
            self._allowance[rows] / units,
        )
        posterior = posterior_of(Measurement.of(readings, noise, self._options.outliers * len(rows_by_output)))
        return Group(rows, units, output_units, noise, posterior)

    def curvature(self, draws: Floats) -> float:
        """What the linear model leaves out at these unknowns, beside the spread of what it keeps."""
        weights = 1 / self.model.at_readings(self.model.sizes)
        linear = (draws - self.unknowns) @ self.X.T
        left_out = (self._residuals - self.model.many_residuals(draws) - linear) * weights
        spread = np.linalg.norm((linear - linear.mean(axis=0)) * weights) + np.linalg.norm(self._allowance * weights)
        return float(np.nan_to_num(np.linalg.norm(left_out) / spread, nan=np.inf))


def _prior(model: OutputError, options: Options, origin: Floats) -> Parameters:
    """The prior limits on the unknowns less `origin`, and their names."""
    initial = len(origin) - len(options.lower)
    endless = np.full(initial, np.inf)
    rows = np.pad(options.constraints.rows, ((0, 0), (0, initial)))
    return Parameters.within(
        (*model.structure.names, *(f"initial value {k + 1}" for k in range(initial))),
        [np.r_[options.lower, -endless] - origin, np.r_[options.upper, endless] - origin],
        replace(options.constraints, rows=rows, y=-rows @ origin),
    )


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


def _shared(noises: list[Noise], counts: list[int]) -> Noise | None:
    """One noise model for the readings of all the outputs in turn, if there is one."""
    if len(noises) == 1:
        return noises[0]
    traits = [noise.template() for noise in noises]
    # The limits of a size that is learned would have to be scaled with it.
    if any(
        one.couples_rows or (not one.is_stated and noise.columns) for one, noise in zip(traits, noises, strict=True)
    ):
        return None
    if any(not one.is_stated and (one.is_bounded or one.center.any()) for one in traits):
        return None
    try:
        return noises[0].joined(noises, counts)
    except InputError:
        return None
