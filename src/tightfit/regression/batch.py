"""Fitting one formula to each of many units. A unit that fails loses no other's result."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Ints
from tightfit._utils.checks import in_memory, is_dask
from tightfit._utils.labels import phrase
from tightfit._utils.processes import in_processes
from tightfit.errors import InputError, TightfitError
from tightfit.noise import Noise
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.fits import Fits
from tightfit.regression.grammar import Grammar
from tightfit.regression.options import Options
from tightfit.regression.rows import Rows, request_for, require_matching_units, resolved
from tightfit.regression.units import UNIT_SECONDS, Outcome, Recipe
from tightfit.results.settings import Settings
from tightfit.results.stated_sizes import of_kept_rows
from tightfit.tables.names import positions
from tightfit.tables.options import as_source
from tightfit.tables.source import Request, Table, blocks, joined, read


def fitted_units(
    grammar: Grammar, data: Any, by: Any, noise: Noise, where: str | None, options: Options, settings: Settings
) -> Fits:
    """Fit every unit on this machine's cores, or for a Dask frame, on its workers."""
    keys = _named_keys(by, request_for(grammar, noise).kinds())
    beside = {name: key for name, key in keys.items() if not isinstance(key, str)}
    if is_dask(data):
        request = replace(request_for(grammar, noise, where, keys), lenient=True)
        return _on_dask(Recipe(grammar, noise, tuple(keys), options, settings), data, beside, request)
    request = request_for(grammar, noise, where, [name for name in keys if name not in beside])
    table = read(data, replace(request, lenient=True, marks_rows=True))
    require_matching_units(grammar, noise, table)
    labels = {name: _kept_labels(key, data, table) for name, key in beside.items()}
    table = replace(table, frame=table.frame.assign(**labels))
    recipe = Recipe(grammar, of_kept_rows(noise, table), tuple(keys), options, settings)
    units = recipe.rows_by_unit(table.frame)
    jobs = list(_jobs(recipe, table, units.values()))
    solve = partial(_solved, recipe.options, recipe.settings)
    outcomes = in_processes(solve, jobs, "Fitting units", seconds=UNIT_SECONDS * len(jobs))
    return Fits(recipe, table, dict(zip(units, outcomes, strict=True)))


def _named_keys(by: Any, used: Collection[str]) -> dict[str, Any]:
    """Each column's name or array of labels in `by`, under the name that it has in the results."""
    keys = list(by) if isinstance(by, list | tuple) else [by]
    columns = [key for key in keys if isinstance(key, str)]
    are_labels = [len(getattr(key, "shape", ())) == 1 for key in keys if not isinstance(key, str)]
    if not keys or not all(are_labels) or len(set(columns)) < len(columns):
        raise InputError(
            "by must be a column's name, a Series or an array with a label for each row, or a list of different ones."
        )
    named: dict[str, Any] = {}
    for key in keys:
        named[key if isinstance(key, str) else _free_name(key, [*used, *columns, *named])] = key
    return named


def _free_name(labels: Any, taken: Collection[str]) -> str:
    """Labels that were worked out from a column have its name, and must not take its place."""
    own = None if hasattr(labels, "chunks") else getattr(labels, "name", None)  # a Dask array's name is a digest
    name = own if isinstance(own, str) and own and own not in taken else "unit"
    while name in taken:
        name += "_"
    return name


def _kept_labels(labels: Any, data: Any, table: Table) -> Any:
    """The labels of the rows that were kept. Those of a Series go by its index, if the data have one too."""
    labels = in_memory(labels)
    frame = as_source(data).data
    if isinstance(labels, pd.Series) and isinstance(frame, pd.DataFrame) and not labels.index.equals(frame.index):
        if not labels.index.is_unique or not frame.index.isin(labels.index).all():
            raise InputError("data and by have different indexes. Align them, or pass a plain array.")
        labels = labels.reindex(frame.index)
    column = read({"by": labels}, Request(labels=["by"], lenient=True)).frame["by"]
    kept = np.concatenate(table.kept)
    if len(column) != len(kept):
        raise InputError(f"by has {len(column)} labels, but the data have {len(kept)} rows.")
    return column.array[kept]


def _on_dask(recipe: Recipe, data: Any, beside: dict[str, Any], request: Request) -> Fits:
    """A shuffle brings each unit's rows into one partition. The columns that were read come back with the results."""
    import dask

    if recipe.noise.by_row or not all(is_dask(key) and hasattr(key, "divisions") for key in beside.values()):
        raise InputError("On Dask, give the errors' sizes as columns, and the units as columns or as Dask Series.")
    data = data.assign(**beside) if beside else data
    places = positions(recipe.by, [str(name) for name in data.columns])
    partitions = data.shuffle([data.columns[place] for place in places.values()]).to_delayed()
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
    require_matching_units(recipe.grammar, recipe.noise, table)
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
