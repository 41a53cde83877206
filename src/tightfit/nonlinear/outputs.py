"""Several curves that are fitted together. A name that two of them use is one parameter.

Together they are one expression, in which a column for each output lets only that output's curve through. So groups,
differential equations and the guarantee serve them as they do one curve.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils.arrays import Ints
from tightfit._utils.fields import Fields, Since
from tightfit._utils.labels import naming
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import apply, named
from tightfit.noise import Gaussian, Noise, noise_from_plain
from tightfit.nonlinear.curve import CurveModel, CurveRecipe
from tightfit.nonlinear.groups import read_model
from tightfit.nonlinear.problem import CurveProblem
from tightfit.nonlinear.result import CurveFit
from tightfit.nonlinear.statement import CurveStatement
from tightfit.observations.forward import Forward
from tightfit.observations.parameters import Parameters
from tightfit.results.fit import Fit
from tightfit.results.outputs.fit import OutputsFit, restored_outputs
from tightfit.results.outputs.model import OneOutput, OutputsRecipe
from tightfit.results.production.fits import Fits
from tightfit.tables.source import Table
from tightfit.tables.times import origin_notes


def all_in_one(models: Mapping[Any, Any], y: Any) -> str:
    """An expression that uses all that the models do, from which their parameters and groups are found."""
    if y is not None:
        raise InputError("The keys of several models name their columns of readings, so leave out y.")
    if not models or not all(isinstance(text, str) for pair in models.items() for text in pair):
        raise InputError('Give several outputs as expressions by column, as in {"gain": "...", "phase": "..."}.')
    for name, text in models.items():
        with naming(name):
            read_model(text)
    return " + ".join(f"({text})" for text in models.values())


def _reading(statement: CurveStatement, expression: Expression) -> CurveStatement:
    """Another expression, with the same parameters, groups and equations."""
    equations = statement.equations.stated if statement.equations else None
    return CurveStatement.written(expression, statement.names, equations).with_groups(statement.grouping)


class CurveOutput(OneOutput, CurveModel):
    """One of the curves."""

    kind = "curves"
    problem: CurveProblem

    def remarks(self) -> list[str]:
        return [*(self._equations.notes() if self._equations else ()), *origin_notes(self.origins)]


@dataclass(frozen=True, kw_only=True)
class CurvesRecipe(OutputsRecipe):
    """`together` is the recipe of the expression of `all_in_one`."""

    together: CurveRecipe

    kind = run_kind = "curves"
    seconds = 1.0
    problem_class = CurveProblem
    output_class = CurveFit

    @classmethod
    def of_models(cls, together: CurveRecipe, models: Mapping[str, str], noises: Sequence[Noise]) -> Self:
        """From each output's expression and noise."""
        parts = {}
        for (name, text), noise in zip(models.items(), noises, strict=True):
            statement = _reading(together.statement, read_model(text)[0])
            parts[name] = replace(together, statement=statement, response=name, noise=noise)
        return cls.of(parts, together=together)

    @property
    def title(self) -> str:
        return "; ".join(f"{name} = {part.title}" for name, part in self.parts.items())

    def output(self, part: CurveRecipe, own: Table, table: Table, rows: Ints) -> OneOutput:
        return CurveOutput(part, *part.columns.apart(own), (table.frame, rows))

    def stacked(
        self, outputs: Sequence[CurveOutput], table: Table, places: Sequence[Ints]
    ) -> tuple[Forward, Parameters]:
        count = len(outputs)
        switches = [f"`is output {k}`" for k in range(count)]
        first, *others = (
            apply("gate", named(switch), read_model(part.title)[0].root)
            for switch, part in zip(switches, self.parts.values(), strict=True)
        )
        statement = _reading(self.together.statement, Expression(self.title, sum(others, first)))

        # Each row of the table comes once for each output, so that equations see their inputs in order.
        row, output = np.divmod(np.arange(count * len(table.frame)), count)
        record = table.frame.iloc[row].assign(**{switch: 1.0 * (output == k) for k, switch in enumerate(switches)})
        rows = np.concatenate([count * own + k for k, own in enumerate(places)])
        recipe = replace(self.together, statement=statement, noise=Gaussian(), outliers=0)
        model = CurveModel(recipe, Table(record.iloc[rows]), np.concatenate([one.y for one in outputs]), (record, rows))
        if any(origin != model.origins[name] for one in outputs for name, origin in one.origins.items()):
            raise InputError("The outputs count their dates from different origins. Give the times as numbers.")
        return model.problem.readings.model, model.problem.readings.parameters

    def to_plain(self) -> dict[str, Any]:
        own = ("response", "expression", "noise")
        outputs = [{name: plain[name] for name in own} for plain in (part.to_plain() for part in self.parts.values())]
        return self.together.to_plain() | {"outputs": Since(2, outputs)}

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """That of a saved fit or run."""
        outputs = fields.parts("outputs")
        models = {one.text("response"): one.text("expression") for one in outputs}
        return cls.of_models(
            CurveRecipe.from_plain(fields), models, [noise_from_plain(one["noise"]) for one in outputs]
        )


def restored(content: Fields) -> Fit | Fits[OutputsFit]:
    """What `save` wrote."""
    return restored_outputs(CurvesRecipe.from_plain(content.part("model")), content)
