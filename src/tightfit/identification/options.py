"""What the user has said about the errors and the parameters of a system."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields, Since
from tightfit.errors import InputError
from tightfit.identification.structure import Structure
from tightfit.noise import Noise, checked_noise, noise_from_plain, noise_to_plain
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters, checked_bounds, checked_constraints
from tightfit.observations.readings import Readings
from tightfit.results.input_noise import InputNoise
from tightfit.solvers.strips import Strips


@dataclass(frozen=True)
class Options:
    """The options of `arx` that describe the model, once they have been checked.

    Attributes:
        noises: one for each output, as stated.
        sensor_bound: one for each output, if any was given.
        at_sensor: whether the user has said that the noise is the sensor's, by calling `oe`.
        lower, upper, constraints: the prior limits on the parameters.
        input_noise: that of the inputs, if any have errors.
        model_error: the stated bound on the dynamics that the model lacks; None if they are left to the record.
    """

    noises: tuple[Noise, ...]
    sensor_bound: Floats | None
    at_sensor: bool
    lower: Floats
    upper: Floats
    constraints: Strips
    outliers: int
    input_noise: InputNoise | None
    model_error: float | None

    @classmethod
    def checked(
        cls,
        structure: Structure,
        *,
        noise: Any,
        bounds: Any,
        constraints: Any,
        outliers: Any,
        sensor_bound: Any = None,
        input_noise: Any = None,
        model_error: Any = 0.0,
        at_sensor: bool = False,
    ) -> Self:
        """Check what the user gave."""
        outputs = len(structure.outputs)
        if len(set(structure.outputs)) < outputs:
            raise InputError("Two outputs have the same name.")
        noises = noise if isinstance(noise, list | tuple) else [noise] * outputs
        if len(noises) != outputs:
            raise InputError(f"noise must be one model, or a list with one for each of the {outputs} outputs.")
        if sensor_bound is not None:
            sensor_bound = checks.vector(sensor_bound, "sensor_bound", outputs, "output", allow_one=True)
            if sensor_bound.min() < 0:
                raise InputError(f"sensor_bound must be at least 0, not {sensor_bound.min():g}.")
        if input_noise is not None and not isinstance(input_noise, Mapping):
            if not structure.inputs:
                raise InputError("input_noise needs an input u.")
            input_noise = dict.fromkeys(structure.inputs, checked_noise(input_noise, "input_noise"))
        options = cls(
            tuple(map(checked_noise, noises)),
            sensor_bound,
            at_sensor,
            *checked_bounds(bounds, structure.names),
            checked_constraints(constraints, len(structure.names)),
            checks.whole(outliers, "outliers"),
            InputNoise.checked(input_noise, structure.inputs),
            _checked_model_error(model_error, structure),
        )
        if options.model_error and not options.has_limits:
            raise InputError(
                "A model_error above 0 is part of a guarantee, so every error needs limits, as with "
                "noise=Bounded(bound=...). Without model_error, the default noise learns it from the record."
            )
        options.prior_readings(structure).parameters.require_possible()
        return options

    @property
    def free(self) -> Bools:
        """The parameters that their bounds do not fix."""
        return self.lower < self.upper

    @property
    def states_noise(self) -> bool:
        """Whether the user has said more of the noise than the default does."""
        return any(
            noise.template().is_bounded or not any(part.template().learns_shape for part in noise.parts)
            for noise in self.noises
        )

    @property
    def has_limits(self) -> bool:
        """Whether every error has them. Beside a `sensor_bound`, the default noise stands for none."""
        noises = self.noises if self.states_noise or self.sensor_bound is None else ()
        return all(noise.template().is_bounded for noise in (*noises, *self.input_noises.values()))

    @property
    def learns_model_error(self) -> bool:
        """Whether neither that nor the size of every output's noise was stated."""
        return self.model_error is None and any(self.learns_size)

    @property
    def learns_size(self) -> list[bool]:
        """By output, whether some part of its noise has no stated size."""
        return [self.sensor_bound is None and not noise.is_stated for noise in self.noises]

    @property
    def describes_sensor(self) -> bool:
        """Whether the noise is the sensor's: as it is for `oe`, and by nature for `Rounded` and a datasheet."""
        by_nature = [noise.describes_reading for noise in self.noises]
        if any(by_nature) and not all(by_nature) and not self.at_sensor:
            raise InputError(
                "Rounded and a Datasheet describe a sensor, but the other outputs' noise would be that of their "
                "equations. If all the noise is at the sensors, use oe."
            )
        return self.at_sensor or all(by_nature)

    @property
    def input_noises(self) -> dict[str, Noise]:
        """The noise of each input that has errors, by its name."""
        return self.input_noise.stated if self.input_noise else {}

    def asks_for_coupling(self, structure: Structure) -> bool:
        """Whether a prior limit, other than zero, is on a term that joins two outputs."""
        has_limits = np.isfinite(self.lower) | np.isfinite(self.upper) | self.constraints.rows.any(axis=0)
        is_zero = (self.lower == 0) & (self.upper == 0)
        return bool((has_limits & ~is_zero)[structure.coupling].any()) or self.joins_outputs(structure)

    def prior_readings(self, structure: Structure) -> Readings:
        """The prior limits and the names, with no rows yet."""
        parameters = Parameters.within(structure.names, [self.lower, self.upper], self.constraints)
        return Readings(Matrix(np.empty((0, len(self.lower)))), np.empty(0), parameters, ())

    def joins_outputs(self, structure: Structure) -> bool:
        """Whether some row of the constraints involves the parameters of more than one output."""
        blocks = self.constraints.rows.reshape(len(self.constraints), len(structure.outputs), structure.size)
        return bool((np.sum(blocks.any(axis=2), axis=1) > 1).any())

    def of_output(self, output: int, places: Ints) -> Self:
        """Those of one output, which has the parameters at these places. No constraint may join it to another."""
        constraints = self.constraints.with_rows(self.constraints.rows[:, places])
        return replace(
            self,
            noises=self.noises[output : output + 1],
            sensor_bound=None if self.sensor_bound is None else self.sensor_bound[output : output + 1],
            lower=self.lower[places],
            upper=self.upper[places],
            constraints=constraints[np.asarray(constraints.rows.any(axis=1))],
        )

    def with_zeros(self, fixed: Bools) -> Self:
        """The same with some parameters fixed at zero."""
        return replace(self, lower=np.where(fixed, 0.0, self.lower), upper=np.where(fixed, 0.0, self.upper))

    def to_plain(self) -> dict[str, Any]:
        """For a saved file."""
        return {
            "noise": [noise_to_plain(noise) for noise in self.noises],
            "sensor_bound": self.sensor_bound,
            "at_sensor": self.at_sensor,
            "lower": self.lower,
            "upper": self.upper,
            "G": self.constraints.rows,
            "h": -self.constraints.low,
            "outliers": self.outliers,
            **({"input_noise": Since(2, self.input_noise.to_plain())} if self.input_noise else {}),
            **({"model_error": Since(2, self.model_error)} if self.model_error or self.learns_model_error else {}),
        }

    @classmethod
    def from_plain(cls, fields: Fields, structure: Structure) -> Self:
        """The options that `to_plain` described."""
        input_noise = InputNoise.from_plain(fields, structure.inputs)
        return cls.checked(
            structure,
            noise=[noise_from_plain(noise) for noise in fields.items_of("noise")],
            bounds=(fields["lower"], fields["upper"]),
            constraints=(fields["G"], fields["h"]) if len(fields.array("h", None)) else None,
            outliers=fields["outliers"],
            sensor_bound=fields["sensor_bound"],
            input_noise=input_noise and input_noise.stated,
            model_error=fields.get("model_error", 0.0),
            at_sensor=fields.flag("at_sensor"),
        )


def _checked_model_error(model_error: Any, structure: Structure) -> float | None:
    if model_error is None:
        return None if structure.inputs else 0.0
    bound = float(checks.vector(model_error, "model_error", 1, "system")[0])
    if bound < 0:
        raise InputError(f"model_error must be at least 0, not {bound:g}.")
    if bound and not structure.inputs:
        raise InputError("model_error needs an input u.")
    return bound
