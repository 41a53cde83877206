"""`arx` and `state_space` with a `sensor_bound` on top of noise with limits."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.identification.equation_error import plain_least_squares
from tightfit.identification.errors import Errors, ErrorSizes
from tightfit.identification.guarantee.search import Enclosure
from tightfit.identification.model import Statement, SystemModel
from tightfit.identification.records import Record
from tightfit.identification.sensor import limits
from tightfit.identification.sensor.posterior import SystemProblem, outer_set
from tightfit.noise import Noise
from tightfit.posteriors.posterior import Posterior
from tightfit.solvers.outcomes import EmptySet

DISTURBED_NOTE = "The sensor's errors are within its bound, and the noise is the error of each equation."


class DisturbedSensor(SystemModel):
    """A bounded sensor on top of a bounded disturbance. There are only guaranteed limits."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        assert statement.options.sensor_bound is not None
        self._bound = statement.options.sensor_bound
        errors = self.errors(self.record, np.empty(0))
        nominal = plain_least_squares(statement)
        if nominal is None:
            raise InputError(f"No equation is complete: one needs {self.structure.order + 1} steps with no gap.")
        sensor = errors.sensor
        suspects = self._worst_steps(nominal)

        def attempt(factor: float) -> Enclosure:
            return limits.enclosed(statement, sensor.scaled(factor), errors.disturbance, nominal, suspects)

        try:
            self._found = attempt(1.0)
        except EmptySet:
            raise limits.conflict(statement, sensor, limits.least_factor(attempt), limits.NO_STEPS) from None
        outer = self._found.strips() if self._found.parts else None
        prior = statement.options.prior_readings(self.structure)
        posterior = Posterior(outer_set(prior, outer, nominal if outer is None else None), None)
        self.problem = SystemProblem(posterior, self.structure.names, self.noise, int((~np.isnan(self.record.y)).sum()))

    def _worst_steps(self, params: Floats) -> Ints:
        """The steps in the order of their residuals, the largest first."""
        residuals = np.nan_to_num(
            self.record.y - self.structure.regressors(self.record) @ self.structure.by_output(params)
        )
        return np.argsort(-(np.abs(residuals) / (residuals.std(axis=0) + np.finfo(float).tiny)).max(axis=1))

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        sensor = ErrorSizes.within(record, self._bound)
        return Errors(
            sensor, self.statement.stated_sizes(record, noise).bounded(), np.zeros((1, len(record.outputs), 1))
        )

    def notes(self, params: Floats) -> list[str]:
        return [DISTURBED_NOTE, *limits.guarantee_notes(self._found, is_disturbed=True), *self.gap_notes()]
