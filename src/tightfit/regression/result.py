"""A fitted formula."""

from typing import Any

import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Quantities
from tightfit.noise import Gaussian, Noise
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.rows import Rows, request_for
from tightfit.results.settings import Settings
from tightfit.results.table_fit import TableFit
from tightfit.tables.source import Request, Table, read


class FormulaFit(TableFit):
    """What `fit` returns."""

    def __init__(self, problem: Problem, design: Design, table: Table, stated: Noise, settings: Settings) -> None:
        self._design, self._inputs, self._response = design, design.grammar.inputs, design.response
        super().__init__(problem, design.grammar.text, settings, table, problem.readings.y, stated)

    def _model_at(self, frame: pd.DataFrame) -> Quantities:
        return self._linear(self.problem.readings.X if frame is self._data.frame else self._design.rows(frame))

    def _read(self, new: Any, noise: Noise | None, readings: bool) -> tuple[Table, Floats | None, Noise | None]:
        grammar = self._design.grammar
        if not readings:
            return read(new, Request(grammar.inputs, noise.columns if noise else (), grammar.groups)), None, None
        table = read(new, request_for(grammar, noise or Gaussian()))
        rows = Rows.further(self._design, table, noise or Gaussian())
        return table, rows.y, rows.noise

    def _noise_at(self, values: Floats, frame: Any, model: Quantities | None = None) -> Noise:
        if self._stated.is_relative and self._response != self._design.grammar.reading:
            raise InputError(f"The datasheet describes the reading and not {self._response}, so this needs noise=.")
        return super()._noise_at(values, frame, model)

    def _axis(self) -> pd.Series | None:
        return None if self._design.grammar.groups else super()._axis()

    def _notes(self) -> list[str]:
        return [*self._design.notes(), *super()._notes()]
