"""Fitting one formula to each of many units. A unit that fails loses no other's result."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Ints
from tightfit._utils.checks import is_dask
from tightfit._utils.labels import phrase
from tightfit._utils.processes import in_processes
from tightfit.errors import InputError, TightfitError
from tightfit.noise import Noise
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.fits import Fits
from tightfit.regression.grammar import Grammar
from tightfit.regression.options import Options
from tightfit.regression.rows import Rows, request_for, resolved
from tightfit.regression.units import UNIT_SECONDS, Outcome, Recipe
from tightfit.results.settings import Settings
from tightfit.tables.names import positions
from tightfit.tables.source import Request, Table, blocks, joined, read


def fitted_units(recipe: Recipe, data: Any, where: str | None) -> Fits:
    """Fit every unit on this machine's cores, or for a Dask frame, on its workers."""
    request = replace(request_for(recipe.grammar, recipe.noise, where, [recipe.by]), lenient=True)
    if is_dask(data):
        return _on_dask(recipe, data, request)
    table = read(data, request)
    units = recipe.rows_by_unit(table.frame)
    jobs = list(_jobs(recipe, table, units.values()))
    solve = partial(_solved, recipe.options, recipe.settings)
    outcomes = in_processes(solve, jobs, "Fitting units", seconds=UNIT_SECONDS * len(jobs))
    return Fits(recipe, table, dict(zip(units, outcomes, strict=True)))


def _on_dask(recipe: Recipe, data: Any, request: Request) -> Fits:
    """A shuffle brings each unit's rows into one partition. The columns that were read come back with the results."""
    import dask

    position = positions([recipe.by], [str(name) for name in data.columns])[recipe.by]
    partitions = data.shuffle(data.columns[position]).to_delayed()
    fit_partition = dask.delayed(partial(_partition, recipe, request))
    parts = [part for part in dask.compute(*map(fit_partition, partitions)) if part is not None]
    if not parts:
        raise InputError("The table has no rows to fit.")
    outcomes = {unit: outcome for _, found in parts for unit, outcome in found.items()}
    table = replace(joined([table for table, _ in parts]), notes=[])
    return Fits(recipe, table, {unit: outcomes[unit] for unit in sorted(outcomes, key=str)})


def _partition(recipe: Recipe, request: Request, frame: pd.DataFrame) -> tuple[Table, dict[Hashable, Outcome]] | None:
    tables = list(blocks(frame, request, may_be_empty=True))
    if not tables:
        return None
    table = joined(tables)
    units = recipe.rows_by_unit(table.frame)
    outcomes = [_solved(recipe.options, recipe.settings, job) for job in _jobs(recipe, table, units.values())]
    return table, dict(zip(units, outcomes, strict=True))


def _solved(options: Options, settings: Settings, rows: Rows | str) -> Outcome:
    if isinstance(rows, str):
        return rows
    try:
        problem = Problem.from_part(rows.part(options), rows.noise, options.outliers)
        return settings.applied_to(problem)
    except TightfitError as error:
        return str(error)


def _jobs(recipe: Recipe, table: Table, units: Iterable[Ints]) -> Iterator[Rows | str]:
    """Each unit's rows, or what is wrong with them.

    Where a row's terms do not depend on the other rows, the formula is evaluated once for all the units.
    """
    grammar = recipe.grammar
    frame = table.frame
    blank = frame.isna().to_numpy()
    shared = _shared_rows(grammar, frame, recipe.noise)
    usable = np.zeros(len(frame), bool) if shared is None else shared.X.usable.all(axis=1) & shared.y.usable
    columns = {name: frame[name].to_numpy() for name in frame}
    for rows in units:
        labels = frame.index[rows]
        try:
            _require_complete(blank[rows], frame.columns, labels)
            noise = recipe.noise.of_rows(rows, len(frame))
            if shared is not None and usable[rows].all():
                own = {name: values[rows] for name, values in columns.items()}
                steps = {name: values[rows] for name, values in table.steps.items()}
                y = shared.y[rows]
                yield Rows(shared.X[rows], y, resolved(noise, grammar, own, steps, y.values), shared.names, labels)
            else:
                alone = table.of_rows(rows)
                yield Rows.of(Design.of(grammar, alone.frame), alone, noise)
        except InputError as error:
            yield str(error)


def _shared_rows(grammar: Grammar, frame: pd.DataFrame, noise: Noise) -> Rows | None:
    """X and y for all the units, usable or not. None if each unit needs a design of its own."""
    if any(factor.expansion == "C" for factor in grammar.factors):  # together, the units may have too many groups
        return None
    design = Design.of(grammar, frame)
    if not design.stateless or design.origins:
        return None
    X = design.regressors(frame, strict=False)
    return Rows(X, design.readings(frame, strict=False), noise, design.names, frame.index)


def _require_complete(blank: np.ndarray, names: pd.Index, labels: pd.Index) -> None:
    if blank.any():
        name = names[blank.any(axis=0).argmax()]
        raise InputError(f"{name!r} is blank or not a number in {phrase(labels, np.flatnonzero(blank.any(axis=1)))}.")
