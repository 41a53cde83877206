"""The units of a production run: how they are named, what they share, and what is kept of each."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.results.fit import Fit
from tightfit.results.recipe import Recipe
from tightfit.results.settings import Settings
from tightfit.tables.source import Table

#: The class of each unit's fit.
UnitFit = TypeVar("UnitFit", bound=Fit)
#: A unit's estimate and parameters, or the message that says why it has none.
Outcome = tuple[Estimate, Floats] | str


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


def rows_by_unit(frame: pd.DataFrame, by: Sequence[str]) -> dict[Hashable, Ints]:
    """The positions of each unit's rows. The units are in the order of their first rows."""
    for column in by:
        nameless = np.flatnonzero(frame[column].isna())
        if len(nameless):
            raise InputError(f"{column!r} is blank in {phrase(frame.index, nameless)}, so the unit is not known.")
    return rows_by_labels(frame, by)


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
class ProductionRun(Generic[UnitFit]):
    """What all the units share. `by` are the columns that name them. With several, a label is a tuple."""

    recipe: Recipe
    fit_class: type[UnitFit]
    by: tuple[str, ...]
    settings: Settings


@dataclass(frozen=True)
class Unit:
    """One unit that was fitted: its label, the recipe for its rows, those rows, and what was found."""

    label: Hashable
    recipe: Recipe
    table: Table
    found: tuple[Estimate, Floats]

    def fit(self, run: ProductionRun[UnitFit]) -> UnitFit:
        """The unit's own fit. It is not solved again."""
        model = self.recipe.model(self.table)
        if model.problem.names != self.found[0].names:
            raise InputError(f"The parameters that were saved for {self.label!r} are not those of its model.")
        given = run.settings.given | {"Unit": unit_name(self.label, run.by)}
        return run.fit_class(model, replace(run.settings, given=given), self.found)
