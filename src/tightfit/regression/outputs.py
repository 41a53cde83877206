"""Several formulas that are fitted together. Each has parameters of its own, which are named after its output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.fields import Fields
from tightfit.estimation.bands.quantities import Linear, Quantities
from tightfit.expressions.graph import Node
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters, checked_names
from tightfit.problem import Problem
from tightfit.regression.formula import FormulaFit, FormulaModel, FormulaRecipe
from tightfit.regression.grammar import Grammar
from tightfit.regression.predictions import RoundedLinear, parameter_magnitudes
from tightfit.regression.rows import PriorLimits
from tightfit.results.fit import Fit
from tightfit.results.outputs.fit import OutputsFit, restored_outputs
from tightfit.results.outputs.model import OneOutput, OutputsRecipe
from tightfit.results.production.fits import Fits
from tightfit.tables.source import Table


class FormulaOutput(OneOutput, FormulaModel):
    """One of the formulas."""

    kind = "formulas"

    @cached_property
    def _columns(self) -> slice:
        """Its parameters among all."""
        first = self.problem.names.index(f"{self.response}_{self.design.names[0]}")
        return slice(first, first + len(self.design.names))

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        X = self.design.regressors(frame)
        padding = (0, 0), (self._columns.start, len(params) - self._columns.stop)
        posterior = self.problem.posterior
        if X.rounding is None:
            return Linear(posterior, np.pad(X.values, padding))
        return RoundedLinear(posterior, np.pad(X.values, padding), np.pad(X.rounding, padding), self._parameter_sizes)

    @cached_property
    def _parameter_sizes(self) -> Floats:
        return parameter_magnitudes(self.problem.posterior, len(self.problem.names))

    def graph(self, parameters: Sequence[Node]) -> Node | None:
        return super().graph(parameters[self._columns])

    def fitted_expression(self, params: Floats) -> Node:
        return super().fitted_expression(params[self._columns])

    def remarks(self) -> list[str]:
        return self.design.notes()


@dataclass(frozen=True, kw_only=True)
class FormulasRecipe(OutputsRecipe):
    """The `prior` is on the parameters of all the formulas."""

    prior: PriorLimits

    kind = run_kind = "formulas"
    seconds = 0.1
    problem_class = Problem
    output_class = FormulaFit

    @property
    def title(self) -> str:
        return "; ".join(part.title for part in self.parts.values())

    def output(self, part: FormulaRecipe, own: Table, table: Table, rows: Ints) -> OneOutput:
        return cast(FormulaOutput, part.model(own, FormulaOutput))

    def stacked(
        self, outputs: Sequence[FormulaOutput], table: Table, places: Sequence[Ints]
    ) -> tuple[Matrix, Parameters]:
        names = [f"{output.response}_{name}" for output in outputs for name in output.design.names]
        checks.parameter_count(len(names))
        parts = [output.problem.readings for output in outputs]
        rounding = block_diag(*(0 * part.X if part.X_rounding is None else part.X_rounding for part in parts))
        model = Matrix(block_diag(*(part.X for part in parts)), rounding if rounding.any() else None)
        return model, Parameters.checked(checked_names(names, len(names)), self.prior.bounds, self.prior.constraints)

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | self.prior.to_plain()

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """That of a saved fit or run."""
        parts = [FormulaRecipe.from_plain(one, Grammar.of(one.text("formula"))) for one in fields.parts("outputs")]
        prior = PriorLimits(fields["bounds"], fields["constraints"])
        return cls.of({part.grammar.left.label: part for part in parts}, prior=prior)


def restored(content: Fields) -> Fit | Fits[OutputsFit]:
    """What `save` wrote."""
    return restored_outputs(FormulasRecipe.from_plain(content.part("model")), content)
