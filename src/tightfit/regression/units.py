"""The units of a production run: how each is fitted, and what is kept of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.noise import Noise
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.regression.options import Options
from tightfit.regression.result import FormulaFit, FormulaModel
from tightfit.regression.rows import Rows
from tightfit.results.settings import Settings
from tightfit.tables.source import Table

#: A unit's estimate and parameters, or the message that says why it has none.
Outcome = tuple[Estimate, Floats] | str
#: About the seconds that one unit takes, which decides whether other processes are worth starting.
UNIT_SECONDS = 0.007


@dataclass(frozen=True)
class Recipe:
    """What all the units share. `by` is the column that names them."""

    grammar: Grammar
    noise: Noise
    by: str
    options: Options
    settings: Settings

    @property
    def risk(self) -> float:
        """The risk of the probable limits; 0 if the errors have no distribution."""
        return self.settings.risk if self.noise.template().has_distribution else 0.0

    def rows_by_unit(self, frame: pd.DataFrame) -> dict[Hashable, Ints]:
        """The positions of each unit's rows. The units are in the order of their first rows."""
        nameless = np.flatnonzero(frame[self.by].isna())
        if len(nameless):
            raise InputError(f"{self.by!r} is blank in {phrase(frame.index, nameless)}, so the unit is not known.")
        groups = frame.groupby(self.by, sort=False, observed=True).indices
        ordered = sorted(groups.items(), key=lambda group: group[1][0])
        return {label.item() if isinstance(label, np.generic) else label: rows for label, rows in ordered}


@dataclass(frozen=True)
class Unit:
    """One unit that was fitted: its label, its rows, their noise, and its estimate and parameters."""

    label: Hashable
    table: Table
    noise: Noise
    found: tuple[Estimate, Floats]

    def fit(self, recipe: Recipe) -> FormulaFit:
        """The unit's own fit. It is not solved again."""
        options = recipe.options
        design = Design.of(recipe.grammar, self.table.frame)
        if design.names != self.found[0].names:
            raise InputError(f"The parameters that were saved for {self.label!r} are not those of its model.")
        part = Rows.of(design, self.table, self.noise).part(options, self.table.frame)
        problem = Problem.from_part(part, self.noise, options.outliers)
        given = recipe.settings.given | {"Unit": f"{recipe.by} {self.label}"}
        model = FormulaModel(problem, design, self.table, self.noise, options)
        return FormulaFit(model, replace(recipe.settings, given=given), self.found)
