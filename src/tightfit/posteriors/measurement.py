"""The one statement of every job: reading = model(parameters, inputs + their errors) + errors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.censored import censored
from tightfit.noise import Noise, checked_noise
from tightfit.noise.source import Source, sources_of, total_likelihood
from tightfit.observations.forward import Forward
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.squares import Squares

if TYPE_CHECKING:
    import pandas as pd

#: The residual where the model is undefined or has overflowed. Its square, and sums of those, are still finite.
UNDEFINED = 1e150
#: About the seconds that the guaranteed limits of a curve may take, unless the user says otherwise.
DEFAULT_BUDGET = 15.0


class NoGuarantee(Exception):
    """The set cannot be bounded. The text says why, as a clause."""


@dataclass(frozen=True)
class Inputs(ABC):
    """The rows of a table as they were read, of which the columns with these `names` have errors."""

    frame: "pd.DataFrame"
    names: tuple[str, ...]

    @abstractmethod
    def readings_in(self, frame: "pd.DataFrame", readings: Readings, *, strict: bool) -> Readings:
        """The same `readings`, with the model at the rows of another frame. If not `strict`, it may be undefined."""

    @abstractmethod
    def guaranteed_set(self, measurement: "Measurement") -> ParameterSet:
        """A set that holds all that the limits of the errors allow. Raises NoGuarantee."""

    @cached_property
    def values(self) -> Floats:
        """Those of the inputs that have errors, a row for each reading."""
        return np.column_stack([self.frame[name].to_numpy(float) for name in self.names])

    def of_rows(self, rows: Ints) -> Self:
        """The same for some of the rows."""
        return replace(self, frame=self.frame.iloc[rows])

    def readings_at(self, values: Floats, readings: Readings, *, strict: bool = True) -> Readings:
        """The same `readings`, at other values of the inputs that have errors."""
        columns = {name: column.array for name, column in self.frame.items()}
        columns |= dict(zip(self.names, values.T, strict=True))
        return self.readings_in(type(self.frame)(columns, self.frame.index, copy=False), readings, strict=strict)


@dataclass(frozen=True)
class Measurement:
    """All that the user has stated. The planner turns it into a posterior.

    Attributes:
        sources: the errors, of the readings and of any `inputs`.
        outliers: how many rows may be wrong by any amount.
        inputs: those that have errors, if any have.
        budget: about the seconds that the guaranteed limits of a curve may take.
    """

    readings: Readings
    sources: tuple[Source, ...]
    outliers: int = 0
    inputs: Inputs | None = None
    budget: float = DEFAULT_BUDGET

    @classmethod
    def of(cls, readings: Readings, noise: Noise, outliers: int = 0, stated: Noise | None = None) -> Self:
        """With exact inputs. `stated` is the noise as the user gave it, if its sizes have been looked up since."""
        noise = checked_noise(noise).resolved(readings.y)
        return cls.of_sources(readings, sources_of(noise, len(readings.y), stated), outliers)

    @classmethod
    def of_sources(cls, readings: Readings, sources: Sequence[Source], outliers: int = 0) -> Self:
        """With exact inputs, and these errors in the readings."""
        return cls(readings, _beside_others(sources) if outliers or len(sources) > 1 else tuple(sources), outliers)

    def with_inputs(self, inputs: Inputs, errors: Sequence[Source]) -> Self:
        """With these errors in its inputs."""
        return replace(self, sources=_beside_others([*self.sources, *errors]), inputs=inputs)

    def with_noise(self, noise: Noise) -> Self:
        """With exact inputs, and this noise in place of all the errors."""
        return replace(self, sources=tuple(sources_of(noise, len(self.y))), inputs=None)

    def with_readings(self, readings: Readings) -> Self:
        """With the same errors in other readings."""
        return replace(self, readings=readings)

    def with_parameters(self, **changes: Any) -> Self:
        """With other prior limits or starts."""
        return replace(self, readings=replace(self.readings, parameters=replace(self.parameters, **changes)))

    def within(self, box: Floats) -> Self:
        """With the bounds cut to a box that is proved to hold the set."""
        bounds = box.clip(*self.parameters.bounds)
        return self.with_parameters(bounds=bounds, start=self.parameters.start.clip(*bounds), guesses=None)

    def of_rows(self, rows: Ints) -> Self:
        """Some of the rows, of which none is wrong."""
        return replace(
            self,
            readings=self.readings.of_rows(rows),
            sources=tuple(source.of_rows(rows) for source in self.sources),
            outliers=0,
            inputs=self.inputs and self.inputs.of_rows(rows),
        )

    def without(self, sources: Sequence[Source]) -> Self:
        """Without some sources. Their centres are taken off the readings."""
        readings = self.readings.less([source.likelihood.center for source in sources])
        return replace(self, readings=readings, sources=tuple(one for one in self.sources if one not in sources))

    @property
    def model(self) -> Forward:
        """That of the readings."""
        return self.readings.model

    @property
    def y(self) -> Floats:
        """The readings."""
        return self.readings.y

    @property
    def parameters(self) -> Parameters:
        """What is known of them beforehand."""
        return self.readings.parameters

    @property
    def labels(self) -> Any:
        """One for each row."""
        return self.readings.labels

    @property
    def noisy_inputs(self) -> Inputs:
        """The `inputs`, for code that is reached only if there are some."""
        assert self.inputs is not None
        return self.inputs

    @property
    def of_readings(self) -> list[Source]:
        """The sources that show in the readings as they stand: all but those that are yet to be carried over."""
        return [source for source in self.sources if source.input is None or source.slopes is not None]

    @property
    def of_inputs(self) -> list[Source]:
        """The others."""
        return [source for source in self.sources if source.input is not None and source.slopes is None]

    @cached_property
    def likelihood(self) -> Likelihood:
        """That of the errors of the readings."""
        whole = total_likelihood(self.of_readings)
        return whole if self.readings.sides is None else censored(whole, self.readings.sides)

    @cached_property
    def squares(self) -> Squares:
        """Least squares on the standardised rows of a linear model."""
        try:
            return Squares.of(*self.readings.standardised(self.likelihood))
        except UnboundedSet as endless:
            raise self.readings.undetermined(endless.directions) from None

    @cached_property
    def _weights(self) -> Floats | None:
        """What standardising multiplies each row by, if the rows are independent. None if that is 1."""
        weights = self.likelihood.standardised(np.ones((len(self.y), 1)), self.y)[0][:, 0]
        return None if (weights == 1).all() else weights

    @cached_property
    def _centred(self) -> Floats:
        return self.y - self.likelihood.center

    def _standardise(self, columns: Floats) -> Floats:
        """For centred residuals or derivatives, with the readings along the last axis. They may be overwritten."""
        if not self.likelihood.couples_rows:
            if self._weights is None:
                return columns
            return np.multiply(columns, self._weights, out=columns)
        rows = columns.reshape(-1, len(self.y))
        is_finite = np.isfinite(rows).all(axis=1, keepdims=True)
        whitened = self.likelihood.standardised(np.where(is_finite, rows, 0.0).T, self.y)[0].T
        return np.where(is_finite, whitened, np.nan).reshape(columns.shape)

    def standardised(self, values: Floats) -> Floats:
        """The residuals for each row of the model's values, centred and alike in size. Huge where it is undefined."""
        with np.errstate(all="ignore"):
            return finite(self._standardise(self._centred - values))

    def residuals(self, params: Floats) -> Floats:
        """The standardised residuals for each row of parameters."""
        return self.model.reduced(params, self.standardised)

    def columns(self, points: Floats, by: Ints) -> Floats:
        """[J r] at each point: the standardised derivatives by some of its coordinates, and then the residuals.

        The axes are the column, the point and the reading. Entries are NaN where the model is undefined.
        """
        parameters = self.parameters
        columns = np.empty((len(by) + 1, len(points), len(self.y)))
        with np.errstate(all="ignore"):
            positions = tuple(parameters.free[by].tolist())
            values, *slopes = self.model.slopes(parameters.filled(points), positions)
            for column, slope in zip(columns, slopes, strict=False):
                column[:] = slope
            np.subtract(self._centred, values, out=columns[-1])
            return self._standardise(columns)

    def linearised(self, point: Floats) -> tuple[Floats, Floats]:
        """The standardised Jacobian and residuals at one point. A derivative that is not finite counts as 0."""
        columns = self.columns(point[None], np.arange(len(point)))[:, 0]
        return np.where(np.isfinite(columns[:-1]), columns[:-1], 0.0).T, finite(columns[-1])


def _beside_others(sources: Sequence[Source]) -> tuple[Source, ...]:
    return tuple(replace(source, noise=source.noise.beside_others(source.count)) for source in sources)


def finite(residuals: Floats) -> Floats:
    """The residuals, within ±UNDEFINED."""
    if np.abs(residuals).max(initial=0.0) <= UNDEFINED:
        return residuals
    return np.nan_to_num(residuals, nan=UNDEFINED).clip(-UNDEFINED, UNDEFINED)
