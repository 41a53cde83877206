"""A formula as it was stated, when it has met its data, and when it is fitted."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields, Since
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Linear, Quantities
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, number, renamed
from tightfit.likelihoods.learned.totals import Totals
from tightfit.noise import Gaussian, Noise, noise_from_plain, noise_to_plain
from tightfit.noise.further import Further
from tightfit.observations.readings import Dropped
from tightfit.observations.reduction import Part, can_reduce
from tightfit.posteriors.measurement import Measurement
from tightfit.problem import Inference, Problem
from tightfit.regression.design import Design, Side
from tightfit.regression.fitted_graph import fitted_graph
from tightfit.regression.grammar import Grammar
from tightfit.regression.inputs import FormulaInputs
from tightfit.regression.predictions import RoundedLinear, parameter_magnitudes
from tightfit.regression.rows import WHOLE, PriorLimits, Rows, request_for, resolved
from tightfit.results.input_noise import InputNoise
from tightfit.results.points import Points
from tightfit.results.production.fits import Fits
from tightfit.results.recipe import Recipe
from tightfit.results.stated_sizes import at_fitted_values, require_like_terms, require_sizes_in
from tightfit.results.storage.tables import table_from_plain, table_to_plain
from tightfit.results.table_fit import TableFit
from tightfit.results.table_model import TableModel
from tightfit.tables.censoring import CENSORED
from tightfit.tables.source import Request, Table, read

#: A censored reading stays on the same side of its limit under these functions.
INCREASING = ("log", "log2", "log10", "sqrt")


def numeric_columns(grammar: Grammar) -> list[str]:
    """The columns that may have `input_noise`: those of either side that do not name groups."""
    return [name for name in dict.fromkeys([*grammar.inputs, *grammar.outputs]) if name not in grammar.groups]


@dataclass(frozen=True, kw_only=True)
class FormulaRecipe(Recipe):
    """A formula, with what is known of its parameters and of the errors."""

    grammar: Grammar
    prior: PriorLimits

    run_kind = "units"
    seconds = 0.007

    @property
    def title(self) -> str:
        return self.grammar.text

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.grammar.inputs

    def request(self, where: str | None) -> Request:
        """What a fit needs of a table."""
        request = request_for(self.grammar, self.noise, where)
        root = self.grammar.left.expression.root
        column = root.operands[0] if root.operation in INCREASING else root
        if column.operation == "name" and column.leaf not in self.inputs:
            request = replace(request, censorable=str(column.leaf))
        return self.input_noise.added_to(request) if self.input_noise else request

    def require_matching_units(self, table: Table) -> None:
        grammar = self.grammar
        require_like_terms([factor.expression for factor in (grammar.left, *grammar.factors)], table.units)
        require_sizes_in(table.units.get(grammar.reading or ""), self.noise, table.units)

    def require_room(self, count: int) -> None:
        """Refuse too many rows for a fit with errors in its inputs, which cannot tell beforehand which matter."""
        if self.input_noise is not None and count > WHOLE:
            raise InputError(f"input_noise takes up to {WHOLE:,} rows. Choose some with where=.")

    def model(self, table: Table, kind: "type[FormulaModel] | None" = None) -> "FormulaModel":
        self.require_room(len(table.frame))
        design = Design.of(self.grammar, table.frame)
        part = self.part(design, table)
        recipe, table = self.settled(table, self.grammar.reading)
        return (kind or FormulaModel)(recipe, design, table, part)

    def part(self, design: Design, table: Table) -> Part:
        """All the rows of a table, as a problem needs them."""
        noise = self.noise
        if noise.grows_with(design.response):
            readings = Rows.of(design, table, Gaussian()).part(self.prior).readings
            noise = at_fitted_values(noise, readings, design.response, table.frame, self.outliers)
        return Rows.of(design, table, noise).part(self.prior, table.frame)

    def problems(self, table: Table, units: Iterable[Ints]) -> Iterator[Callable[[], Inference]]:
        """Where a row's terms do not depend on the other rows, the formula is evaluated once for all the units."""
        every = self._every_row(table.frame)
        if every is None:
            yield from super().problems(table, units)
            return
        usable = every.X.usable.all(axis=1) & every.y.usable
        columns = {name: column.to_numpy() for name, column in table.frame.items()}
        for rows in units:
            if not usable[rows].all():  # its own design will say what is wrong
                yield from super().problems(table, [rows])
                continue
            noise = self.noise.of_rows(rows, len(usable))
            own = Rows(every.X[rows], every.y[rows], noise, every.names, every.labels[rows])
            own_columns = {name: values[rows] for name, values in columns.items()}
            steps = {name: values[rows] for name, values in table.steps.items()}
            yield partial(self._problem_of, own, own_columns, steps)

    def _every_row(self, frame: pd.DataFrame) -> Rows | None:
        """X and y for all the units, usable or not. None if each unit needs a design of its own."""
        has_groups = any(factor.expansion == "C" for factor in self.grammar.factors)
        # Together, the units may have too many groups.
        if has_groups or self.input_noise is not None or CENSORED in frame:
            return None
        design = Design.of(self.grammar, frame)
        if not design.stateless or design.origins or self.noise.grows_with(design.response):
            return None
        X = design.regressors(frame, strict=False)
        return Rows(X, design.readings(frame, strict=False), self.noise, design.names, frame.index)

    def _problem_of(self, rows: Rows, columns: dict[str, Any], steps: dict[str, Floats]) -> Problem:
        noise = resolved(rows.noise, self.grammar, columns, steps, rows.y.values)
        return Problem.from_part(replace(rows, noise=noise).part(self.prior), rows.noise, self.outliers)

    def to_plain(self) -> dict[str, Any]:
        return {
            "formula": self.title,
            **self.prior.to_plain(),
            "outliers": self.outliers,
            "noise": noise_to_plain(self.noise),
            **({"input_noise": Since(2, self.input_noise.to_plain())} if self.input_noise else {}),
        }

    @classmethod
    def from_plain(cls, fields: Fields, grammar: Grammar) -> Self:
        """That of a saved fit or run, whose formula has been read."""
        return cls(
            grammar=grammar,
            prior=PriorLimits(fields["bounds"], fields["constraints"]),
            noise=noise_from_plain(fields["noise"]),
            input_noise=InputNoise.from_plain(fields, numeric_columns(grammar)),
            outliers=fields.whole("outliers"),
        )


class FormulaModel(TableModel):
    """A formula that has met its data."""

    kind = "formula"
    problem: Problem

    def __init__(self, recipe: FormulaRecipe, design: Design, data: Table, part: Part) -> None:
        self.recipe = recipe
        self.design = design
        self.data = data
        self.stated = recipe.noise
        self.input_noise = recipe.input_noise
        self.title = recipe.title
        self.response = design.response
        self.inputs = recipe.inputs
        self.origins = design.origins

        measurement = Measurement.of(part.readings, part.noise, recipe.outliers, self.stated)
        if self.input_noise is not None:
            noisy = FormulaInputs(data.frame, tuple(self.input_noise.stated), design)
            measurement = measurement.with_inputs(noisy, self.input_noise.sources(data))
        self.problem = Problem.from_measurement(measurement, part.noise, self.stated)
        self.noise = self.problem.noise
        self.y = self.problem.readings.y

    def to_plain(self) -> dict[str, Any]:
        part = Part(self.problem.readings, self.noise, 0, self.data.frame)
        return {
            "design": self.design.to_plain(),
            "range": self.ranges,
            **self.recipe.prior.to_plain(),
            "outliers": self.recipe.outliers,
            **({"input_noise": self.input_noise.to_plain()} if self.input_noise else {}),
            **_rows_to_plain(part, self.data, self.stated, self.recipe.outliers),
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The model that `to_plain` described."""
        table = table_from_plain(fields.part("data"))
        design = Design.from_plain(fields.part("design"))
        recipe = FormulaRecipe.from_plain(fields, design.grammar)
        return cls(recipe, design, table, _part_from_plain(fields, design, table, recipe))

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        readings = self.problem.readings
        X = Side(readings.X, readings.X_rounding) if frame is self.data.frame else self.design.regressors(frame)
        if X.rounding is None:
            return Linear(self.problem.posterior, X.values)
        return RoundedLinear(self.problem.posterior, X.values, X.rounding, self._parameter_sizes)

    def graph(self, parameters: Sequence[Node]) -> Node | None:
        terms = []
        for block in self.design.blocks:
            products = [number(1)]
            for factor, _ in block:  # the columns of the first factor change fastest
                columns = self.design.bases[factor].graphs()
                if columns is None:
                    return None
                products = [old * new for new in columns for old in products]
            terms += products
        total = sum((term * parameter for term, parameter in zip(terms, parameters, strict=True)), number(0))
        return renamed(total, {name: number(Fraction(value)) for name, value in self.design.constants.items()})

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
    def left_side(self) -> Expression:
        return self.design.grammar.left.expression

    def fitted_expression(self, params: Floats) -> Node:
        return fitted_graph(self.design, params, self.scope(self.data.frame))

    def scope(self, frame: pd.DataFrame) -> Scope:
        return Scope(frame, self.origins, self.design.constants)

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


def restored_run(content: Fields) -> Fits[FormulaFit]:
    """The production run that `save` wrote."""
    model = content.part("model")
    return Fits.restored(FormulaRecipe.from_plain(model, Grammar.of(model.text("formula"))), FormulaFit, content)


def _rows_to_plain(part: Part, table: Table, stated: Noise, outliers: int) -> dict[str, Any]:
    """The stated noise, the table, and for a reduced record, what is remembered of the rows that were dropped."""
    # Errors whose shape was learned from every row would get other limits from a reduced record.
    if len(part.readings.y) > WHOLE and can_reduce(part.noise, outliers) and not stated.template().learns_shape:
        part = part.reduced()
    dropped = part.readings.dropped
    if dropped is None:
        return {"noise": noise_to_plain(stated), "data": table_to_plain(table), "reduced": None}
    # The kept rows' own steps are in their noise. Further readings need only the coarsest.
    coarsest = {name: np.full(len(part.frame), steps.max()) for name, steps in table.steps.items()}
    return {
        "noise": noise_to_plain(part.noise if stated.by_row else stated),
        "data": table_to_plain(replace(table, frame=part.frame, steps=coarsest)),
        "reduced": {
            "count": dropped.count,
            "noise": noise_to_plain(part.noise),
            "keys": dropped.keys,
            "triangle": dropped.triangle,
            "totals": dropped.totals and {"runs": dropped.totals.triangles, "buckets": dropped.totals.bucket_sums},
        },
    }


def _totals(fields: Fields, width: int) -> Totals:
    runs = checks.finite(fields.array("runs", None, width, width), "runs")
    return Totals(runs, checks.finite(fields.array("buckets", None, width), "buckets"))


def _part_from_plain(fields: Fields, design: Design, table: Table, recipe: FormulaRecipe) -> Part:
    """The rows as a problem needs them. They take the same way as when they were first fitted."""
    if fields["reduced"] is None:
        return recipe.part(design, table)
    reduced = fields.part("reduced")
    rows = Rows.of(design, table, noise_from_plain(reduced["noise"]))
    part = rows.part(recipe.prior, table.frame)
    count, size = rows.X.values.shape
    if reduced.whole("count") < count:
        raise reduced.wrong("count", "at least the number of rows that were kept")
    triangle = checks.finite(reduced.array("triangle", size + 1, size + 1), "triangle")
    totals = None if reduced["totals"] is None else _totals(reduced.part("totals"), size + 2)
    dropped = Dropped(reduced.whole("count"), reduced.array("keys", count), triangle, totals)
    return replace(part, readings=replace(part.readings, dropped=dropped))
