"""A table's rows as a problem needs them: X, y, and numbers for the noise."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.learned.grid import grid_steps, hides_step
from tightfit.noise import Noise, checked_noise
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import Part
from tightfit.regression.design import Design, Side
from tightfit.regression.grammar import Grammar
from tightfit.tables.censoring import sides_in
from tightfit.tables.source import Request, Table

#: A file of more rows is reduced as it is read, and a fit of more as it is saved, if the noise and the formula allow.
WHOLE = 500_000
#: A column in steps of this or more may hold nominal values, and no readings.
NOMINAL_STEP = 0.5


def request_for(grammar: Grammar, noise: Noise, where: str | None = None) -> Request:
    """What a formula and a noise model need of a table."""
    reading = []
    for name in grammar.outputs:
        is_transformed = grammar.left.expression.root.operation != "name" and name not in grammar.inputs
        if is_transformed and checked_noise(noise).grows_with(name):
            raise InputError(
                f"{noise} grows with {name}, but the left side of {grammar.text!r} transforms that. Write the size in "
                f"terms of the inputs, or fit {name} itself."
            )
    if checked_noise(noise).describes_reading:
        if grammar.reading is None:
            raise InputError(
                f"{noise} describes a reading, but the left side of {grammar.text!r} transforms it, and its error too. "
                "Give the transformed error's limits with Bounded or Uniform, or fit the reading itself with curve_fit."
            )
        if noise.is_relative or noise.needs_digits:
            reading = [grammar.reading]
    used = [*grammar.outputs, *grammar.inputs]
    return Request(
        columns=used,
        numbers=[*reading, *noise.columns],
        labels=[*grammar.groups, *noise.labels_beside(used)],
        printed=reading if noise.needs_digits else [],
        glanced=grammar.outputs if noise.uses_digits and grammar.reading else [],
        where=where,
        readings=grammar.outputs,
        marks_rows=noise.by_row,
    )


def _pair_to_plain(pair: Any, name: str) -> list[Any]:
    parts = checks.pair(pair, name, "of numbers or arrays")
    return [None if part is None else checks.numeric(part, name)[()] for part in parts]


@dataclass(frozen=True)
class PriorLimits:
    """As the user stated them. They are checked when they meet the parameters' names."""

    bounds: Any
    constraints: Any

    def to_plain(self) -> dict[str, Any]:
        """For a saved file: pairs become lists."""
        bounds = self.bounds
        if hasattr(bounds, "items"):
            bounds = {str(name): _pair_to_plain(pair, "bounds") for name, pair in bounds.items()}
        elif bounds is not None:
            bounds = _pair_to_plain(bounds, "bounds")
        constraints = None if self.constraints is None else _pair_to_plain(self.constraints, "constraints")
        return {"bounds": bounds, "constraints": constraints}


@dataclass(frozen=True)
class Rows:
    """X and y, the noise with numbers for its sizes, the parameters' names and the rows' labels."""

    X: Side
    y: Side
    noise: Noise
    names: tuple[str, ...]
    labels: pd.Index

    @classmethod
    def of(cls, design: Design, table: Table, noise: Noise) -> Self:
        """Those of a table."""
        y = design.readings(table.frame)
        X = design.regressors(table.frame)
        noise = resolved(noise, design.grammar, table.frame, table.steps, y.values)
        return cls(X, y, noise, design.names, table.frame.index)

    def part(self, prior: PriorLimits, frame: pd.DataFrame | None = None, salt: int = 0) -> Part:
        """With the prior limits, and the frame that they came from. `salt` seeds their random sample."""
        checks.parameter_count(len(self.names))
        parameters = Parameters.checked(self.names, prior.bounds, prior.constraints)
        readings = Readings(
            Matrix(self.X.values, self.X.rounding),
            self.y.values,
            parameters,
            self.labels,
            self.y.rounding,
            sides=None if frame is None else sides_in(frame),
        )
        return Part(readings, self.noise, salt, frame)


def resolved(noise: Noise, grammar: Grammar, columns: Any, steps: dict[str, Floats], y: Floats) -> Noise:
    """The noise with numbers for its sizes. A datasheet describes the reading, which may not be all of y."""
    readings = np.asarray(columns[grammar.reading], float) if noise.is_relative else y
    own_steps = steps.get(grammar.reading or "")
    if noise.uses_digits and not noise.is_relative and grammar.reading is not None and len(grammar.outputs) > 1:
        own_steps = _steps_behind_deviation(grammar, columns, steps, y)
    return noise.resolved(readings, columns, own_steps)


def _steps_behind_deviation(grammar: Grammar, columns: Any, printed: dict[str, Floats], y: Floats) -> Floats | None:
    """The steps of the instrument in a left side such as I(dut - ref). A column that is an input too is a reference."""
    measured = [name for name in grammar.outputs if name not in grammar.inputs]
    name = grammar.reading if grammar.reading in measured or len(measured) != 1 else measured[0]
    column = np.asarray(columns[name])
    if column.dtype.kind != "f":
        return None
    steps = grid_steps(
        column.astype(float), y - y.mean(), None if name not in printed else _hidden(column, printed[name])
    )
    # Where either column may be the instrument's, whole numbers and halves are more likely nominal values.
    if steps is None or (len(measured) > 1 and steps.min() >= NOMINAL_STEP):
        return None
    return steps


def _hidden(column: Floats, printed: Floats) -> float | None:
    return float(printed.min()) if hides_step(column, float(printed.min())) else None
