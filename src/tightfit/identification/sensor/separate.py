"""`oe` with several outputs. Each has a denominator of its own, unless the record shows that they act on each other.

Outputs that share their poles, as those of one plant do, leave the terms that join them undetermined.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import printable
from tightfit.errors import InconsistentDataError
from tightfit.identification.errors import Errors
from tightfit.identification.model import Residuals, Statement, SystemModel
from tightfit.identification.records import Record
from tightfit.identification.sensor import search
from tightfit.identification.sensor.model import SENSOR_NOTE, SensorError, sensor_errors_of
from tightfit.identification.sensor.posterior import SystemProblem
from tightfit.identification.structure import Term
from tightfit.noise import Noise
from tightfit.posteriors.posterior import Posterior
from tightfit.posteriors.product import product_of
from tightfit.results.linearised import LinearisedFit
from tightfit.results.solution import Solution

#: Fixing terms at zero may add this many mean squares for each to the sum of squares, which chance seldom exceeds.
HARMLESS_COST = 6.0
SEPARATE_NOTE = "Each output is taken to have a denominator of its own, so the terms that join them are zero."


def output_error(statement: Statement) -> SystemModel:
    """The model for `oe`. Prior limits on a term that joins two outputs ask for such terms."""
    options = statement.options
    coupling = statement.structure.coupling
    if not coupling.any() or options.asks_for_coupling(statement.structure):
        return SensorError(statement)
    if not options.free[coupling].any():
        return SeparateOutputs(statement)
    uncoupled = replace(statement, options=options.with_zeros(coupling))
    if not _fits_as_well(statement, uncoupled):
        return SensorError(statement)
    try:
        return SeparateOutputs(uncoupled)
    except InconsistentDataError as conflict:
        try:
            return SensorError(statement)
        except InconsistentDataError:
            raise conflict from None


def _fits_as_well(coupled: Statement, uncoupled: Statement) -> bool:
    """By the sum of squares, in which each output's own residuals have a mean square of one."""
    sensor = sensor_errors_of(coupled, coupled.record, None).sensor
    model, unknowns = search.least_squares(coupled.structure, coupled.record, uncoupled.options, sensor)
    model = replace(model, record=model.record.with_outputs(model.record.y - sensor.center))
    freed = replace(model, lower=coupled.options.lower, upper=coupled.options.upper)
    best = min(freed.refined(unknowns), freed.least_squares(), key=freed.cost)
    gain = model.cost(unknowns) - freed.cost(best)
    if coupled.options.learns_model_error:  # which covers any weak term that is left out
        gain /= freed.readings_as_one(best)
    return gain <= HARMLESS_COST * (coupled.structure.coupling.sum() + 1)


def output_alone(statement: Statement, output: int) -> tuple[Statement, Ints]:
    """One output's statement, and the places of its parameters in that output's block."""
    structure = statement.structure
    record = statement.record
    outputs = len(structure.outputs)
    own = np.flatnonzero(~structure.coupling[structure.block(output)])
    kept_terms = [structure.terms[j] for j in own if j < len(structure.terms)]
    terms = tuple(Term(max(column - outputs + 1, 0), lag, stem) for column, lag, stem in kept_terms)
    names = structure.outputs[output : output + 1]
    columns = np.r_[output, np.arange(outputs, record.signals.shape[1])]
    alone = replace(
        statement,
        structure=replace(structure, outputs=names, terms=terms),
        record=replace(record, signals=record.signals[:, columns], rounding=record.rounding[:, columns], outputs=names),
        options=statement.options.of_output(output, structure.block(output).start + own),
    )
    return alone, own


class SeparateOutputs(SystemModel):
    """One output-error model for each output."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        structure = self.structure
        self._parts: list[SensorError] = []
        self._places: list[Ints] = []
        posteriors: list[Posterior] = []
        for output, name in enumerate(structure.outputs):
            alone, places = output_alone(statement, output)
            try:
                part = SensorError(alone)
            except InconsistentDataError as error:
                raise InconsistentDataError(f"{printable(name)}: {error}", error.rows, error.factor) from None
            block = np.arange(len(structure.names))[structure.block(output)]
            prior = statement.options.of_output(output, block).prior_readings(structure)
            posteriors.append(
                part.posterior_among(
                    replace(
                        prior, parameters=replace(prior.parameters, names=structure.names[structure.block(output)])
                    ),
                    places,
                )
            )
            self._parts.append(part)
            self._places.append(block[places])
        count = int((~np.isnan(self.record.y)).sum())
        self.problem = SystemProblem(product_of(posteriors), structure.names, self.noise, count)

    def own_errors(self, record: Record, params: Floats, noise: Noise | None = None) -> Errors:
        return sensor_errors_of(self.statement, record, noise)

    def sensor_errors(self, count: int, rng: np.random.Generator) -> Floats:
        return np.vstack([part.sensor_errors(count, rng) for part in self._parts])

    def simulation_residuals(self, params: Floats) -> Residuals:
        own = [
            part.simulation_residuals(params[places]) for part, places in zip(self._parts, self._places, strict=True)
        ]
        residuals = pd.concat([one.residuals for one in own], keys=self.structure.outputs, names=["output"])
        low, high = np.hstack([one.limits for one in own])
        return Residuals(residuals, (low, high))

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        parts = enumerate(zip(self._parts, self._places, strict=True))
        return [part.linearised_among(self, solution, output, places) for output, (part, places) in parts]

    def notes(self, params: Floats) -> list[str]:
        notes = [SENSOR_NOTE, SEPARATE_NOTE]
        for name, part, places in zip(self.structure.outputs, self._parts, self._places, strict=True):
            notes += [f"{printable(name)}: {note}" for note in part.notes(params[places]) if note != SENSOR_NOTE]
        return notes
