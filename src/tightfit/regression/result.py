"""A fitted formula."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.fields import Fields
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Linear, Quantities
from tightfit.noise import Gaussian, Noise, noise_from_plain
from tightfit.noise.further import Further
from tightfit.observations.reduction import Part
from tightfit.posteriors.measurement import Measurement
from tightfit.problem import Problem
from tightfit.regression.design import Design, Side
from tightfit.regression.grammar import Grammar
from tightfit.regression.inputs import FormulaInputs
from tightfit.regression.options import Options
from tightfit.regression.predictions import RoundedLinear, parameter_magnitudes
from tightfit.regression.rows import Rows, request_for
from tightfit.regression.stored_rows import part_from_plain, rows_to_plain
from tightfit.results.input_noise import InputNoise
from tightfit.results.points import Points
from tightfit.results.storage.tables import table_from_plain
from tightfit.results.table_fit import TableFit
from tightfit.results.table_model import TableModel
from tightfit.tables.source import Request, Table, read


def numeric_columns(grammar: Grammar) -> list[str]:
    """The columns that may have `input_noise`: those of either side that do not name groups."""
    return [name for name in dict.fromkeys([*grammar.inputs, *grammar.outputs]) if name not in grammar.groups]


class FormulaModel(TableModel):
    """A formula that has met its data."""

    kind = "formula"
    problem: Problem

    def __init__(self, problem: Problem, design: Design, data: Table, stated: Noise, options: Options) -> None:
        self.options = options
        self.problem = problem
        self.design = design
        self.data = data
        self.stated = stated
        self.title = design.grammar.text
        self.response = design.response
        self.inputs = design.grammar.inputs
        self.origins = design.origins
        self.noise = problem.noise
        self.y = problem.readings.y

    @classmethod
    def of(
        cls, design: Design, table: Table, part: Part, stated: Noise, options: Options, inputs: InputNoise | None
    ) -> Self:
        """For rows that are checked already, and any errors in their inputs."""
        measurement = Measurement.of(part.readings, part.noise, options.outliers, stated)
        if inputs is not None:
            noisy = FormulaInputs(table.frame, tuple(inputs.stated), design)
            measurement = measurement.with_inputs(noisy, inputs.sources(table))
        model = cls(Problem.from_measurement(measurement, part.noise, stated), design, table, stated, options)
        model.input_noise = inputs
        return model

    def to_plain(self) -> dict[str, Any]:
        part = Part(self.problem.readings, self.noise, 0, self.data.frame)
        return {
            "design": self.design.to_plain(),
            "range": self.ranges,
            **self.options.to_plain(),
            **(self.input_noise.to_plain() if self.input_noise else {}),
            **rows_to_plain(part, self.data, self.stated, self.options.outliers),
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The model that `to_plain` described."""
        table = table_from_plain(fields.part("data"))
        stated = noise_from_plain(fields["noise"])
        options = Options.from_plain(fields)
        design = Design.from_plain(fields.part("design"))
        part = part_from_plain(fields, design, table, stated, options)
        inputs = InputNoise.from_plain(fields, numeric_columns(design.grammar))
        return cls.of(design, table, part, stated, options, inputs)

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        readings = self.problem.readings
        X = Side(readings.X, readings.X_rounding) if frame is self.data.frame else self.design.regressors(frame)
        if X.rounding is None:
            return Linear(self.problem.posterior, X.values)
        return RoundedLinear(self.problem.posterior, X.values, X.rounding, self._parameter_sizes)

    @cached_property
    def _parameter_sizes(self) -> Floats:
        return parameter_magnitudes(self.problem.posterior, len(self.design.names))

    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        if noise is None:
            return read(new, Request(self.inputs, (), self.groups, units=self.data.units))
        labels = [*self.groups, *noise.labels_beside(self.inputs)]
        return read(new, Request(self.inputs, noise.columns, labels, units=self.data.units))

    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        # Gaussian() asks nothing of the table, so it stands in where no noise is wanted.
        stated = noise or Gaussian()
        request = request_for(self.design.grammar, stated)
        table = read(new, replace(request, labels=[*request.labels, *self.groups], units=self.data.units))
        rows = Rows.of(self.design, table, stated)
        return table, rows.y.values, rows.noise

    def noise_at(
        self, noise: Further, values: Floats, frame: pd.DataFrame | None, quantities: Quantities | None = None
    ) -> Further:
        if noise.is_relative and self.response != self.design.grammar.reading:
            raise InputError(f"The datasheet describes the reading and not {self.response}, so this needs noise=.")
        return super().noise_at(noise, values, frame, quantities)

    def reading_count(self, fitted: Points) -> int:
        return self.problem.readings.count

    @property
    def groups(self) -> Collection[str]:
        return self.design.grammar.groups_in(self.data.frame)

    @property
    def difference(self) -> tuple[str, str] | None:
        root = self.design.grammar.left.expression.root
        if root.operation != "subtract" or any(operand.operation != "name" for operand in root.operands):
            return None
        first, second = root.operands
        return str(first.leaf), str(second.leaf)

    def defined(self, frame: pd.DataFrame, params: Floats) -> Bools:
        return np.all(self.design.regressors(frame, strict=False).usable, axis=1)

    def notes(self, params: Floats) -> list[str]:
        return [*self.design.notes(), *super().notes(params)]


class FormulaFit(TableFit):
    """What `fit` returns. Its `problem` is linear, so that it answers all the questions of `Problem`."""

    model: FormulaModel
    problem: Problem

    @classmethod
    def from_plain(cls, content: Fields) -> Self:
        """The fit that `save` wrote."""
        return cls.restored(FormulaModel.from_plain(content.part("model")), content)
