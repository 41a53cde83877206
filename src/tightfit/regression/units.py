"""The units of a production run: how each is fitted, and what is kept of it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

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


def unit_index(units: Iterable[Hashable], by: Sequence[str]) -> pd.Index:
    """The units' labels, with a level for each column that names them."""
    return (
        pd.Index(list(units), name=by[0], tupleize_cols=False)
        if len(by) == 1
        else pd.MultiIndex.from_tuples(units, names=by)
    )


def unit_name(unit: Hashable, by: Sequence[str]) -> str:
    """A unit as a sentence names it, such as "lot A, serial 17"."""
    return ", ".join(f"{column} {label}" for column, label in zip(by, unit_labels(unit, by), strict=True))


def unit_labels(unit: Any, by: Sequence[str]) -> tuple[Hashable, ...]:
    """A unit's label in each of the columns."""
    return (unit,) if len(by) == 1 else unit


@dataclass(frozen=True)
class Recipe:
    """What all the units share. `by` are the columns that name them. With several, a label is a tuple."""

    grammar: Grammar
    noise: Noise
    by: tuple[str, ...]
    options: Options
    settings: Settings

    @property
    def risk(self) -> float:
        """The risk of the probable limits; 0 if the errors have no distribution."""
        return self.settings.risk if self.noise.template().has_distribution else 0.0

    def rows_by_unit(self, frame: pd.DataFrame) -> dict[Hashable, Ints]:
        """The positions of each unit's rows. The units are in the order of their first rows."""
        for column in self.by:
            nameless = np.flatnonzero(frame[column].isna())
            if len(nameless):
                raise InputError(f"{column!r} is blank in {phrase(frame.index, nameless)}, so the unit is not known.")
        return rows_by_labels(frame, self.by)


def rows_by_labels(frame: pd.DataFrame, by: Sequence[str]) -> dict[Hashable, Ints]:
    """The positions of the rows that have each label, in the order of their first. A row with a blank has none."""
    named = np.flatnonzero(frame[list(by)].notna().all(axis=1))
    columns = frame[list(by)].iloc[named].reset_index(drop=True)
    groups = sorted(columns.groupby(list(by), sort=False, observed=True).indices.values(), key=lambda rows: rows[0])
    firsts = [rows[0] for rows in groups]
    labels = [columns[name].iloc[firsts].tolist() for name in by]
    units = labels[0] if len(by) == 1 else zip(*labels, strict=True)
    return {unit: named[rows] for unit, rows in zip(units, groups, strict=True)}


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
        given = recipe.settings.given | {"Unit": unit_name(self.label, recipe.by)}
        model = FormulaModel(problem, design, self.table, self.noise, options)
        return FormulaFit(model, replace(recipe.settings, given=given), self.found)
