"""Fitting one recipe to each of many units. A unit that fails loses no other's result."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tightfit._utils.arrays import Ints
from tightfit._utils.checks import in_memory, is_dask
from tightfit._utils.labels import phrase
from tightfit._utils.processes import in_processes
from tightfit.errors import InputError, TightfitError
from tightfit.problem import Inference
from tightfit.results.production.fits import Fits
from tightfit.results.production.units import Outcome, ProductionRun, UnitFit, rows_by_unit
from tightfit.results.recipe import Recipe
from tightfit.results.settings import Settings
from tightfit.tables.names import positions
from tightfit.tables.options import as_source
from tightfit.tables.source import Request, Table, blocks, finest_step, joined, read

#: What names the units: a column, a label for each row, or a list of those.
By = ArrayLike | Sequence[Any]
#: Columns that say where each row of a Dask frame was before its shuffle, under names that no user's column has.
_PLACES = ["`partition`", "`row`"]


def fitted_units(
    recipe: Recipe,
    fit_class: type[UnitFit],
    settings: Settings,
    data: Any,
    by: By,
    request: Request,
    reader: Callable[[Any, Request], Table] = read,
) -> Fits[UnitFit]:
    """Fit every unit on this machine's cores, or for a Dask frame, on its workers.

    `request` is what the recipe needs of the data. `reader` gets that from any data but Dask's.
    """
    used = request.kinds()
    keys = _named_keys(by, used)
    beside = {name: key for name, key in keys.items() if not isinstance(key, str)}
    run = ProductionRun(recipe, fit_class, tuple(keys), settings)
    columns = [name for name in keys if name not in used and (is_dask(data) or name not in beside)]
    request = replace(request, labels=[*request.labels, *columns], lenient=True, mixes_records=True)
    if is_dask(data):
        return _on_dask(run, data, beside, request)
    table = reader(data, replace(request, marks_rows=True))
    labels = {name: _kept_labels(key, data, table) for name, key in beside.items()}
    table = replace(table, frame=table.frame.assign(**labels))
    run = replace(run, recipe=recipe.for_table(table))
    return Fits(run, *_fitted(run, table, request, in_parallel=True))


def label_columns(by: Any) -> list[str]:
    """The columns of the data that `by` names. It has not been checked yet."""
    return [key for key in _keys(by) if isinstance(key, str)]


def _keys(by: Any) -> list[Any]:
    return list(by) if isinstance(by, list | tuple) else [by]


def _named_keys(by: Any, used: Collection[str]) -> dict[str, Any]:
    """Each column's name or array of labels in `by`, under the name that it has in the results."""
    keys = _keys(by)
    columns = label_columns(by)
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


def _on_dask(run: ProductionRun[UnitFit], data: Any, beside: dict[str, Any], request: Request) -> Fits[UnitFit]:
    """A shuffle brings each unit's rows into one partition. The columns that were read come back with the results."""
    import dask

    has_arrays = any(noise.by_row for noise in run.recipe.noises)
    if has_arrays or not all(is_dask(key) and hasattr(key, "divisions") for key in beside.values()):
        raise InputError("On Dask, give the errors' sizes as columns, and the units as columns or as Dask Series.")
    data = data.assign(**beside) if beside else data
    places = positions(run.by, [str(name) for name in data.columns])
    keys = [data.columns[place] for place in places.values()]
    partitions = data.map_partitions(_with_places).shuffle(keys).to_delayed()
    fit_partition = dask.delayed(partial(_partition, run, request))
    parts = [part for part in dask.compute(*map(fit_partition, partitions)) if part is not None]
    if not parts:
        raise InputError("The table has no rows to fit.")
    outcomes = {unit: outcome for _, found in parts for unit, outcome in found.items()}
    table = replace(joined([table for table, _ in parts]), notes=[])
    return Fits(run, table, {unit: outcomes[unit] for unit in sorted(outcomes, key=str)})


def _with_places(frame: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    """A shuffle loses the order of the rows, which matters to errors that drift and to a function that integrates."""
    partition = partition_info["number"] if partition_info else 0  # Dask first tries this on a frame of its own
    return frame.assign(**dict(zip(_PLACES, (partition, np.arange(len(frame))), strict=True)))


def _partition(
    run: ProductionRun[Any], request: Request, frame: pd.DataFrame
) -> tuple[Table, dict[Hashable, Outcome]] | None:
    tables = list(blocks(frame.sort_values(_PLACES), request, may_be_empty=True))
    if not tables:
        return None
    table = joined(tables)
    return _fitted(replace(run, recipe=run.recipe.for_table(table)), table, request, in_parallel=False)


def _fitted(
    run: ProductionRun[Any], table: Table, request: Request, *, in_parallel: bool
) -> tuple[Table, dict[Hashable, Outcome]]:
    """The table as its units are fitted to it, and what becomes of each."""
    frame = table.frame
    units = rows_by_unit(frame, run.by)
    table = _with_own_digits(table, units.values(), request)
    needed = frame.drop(columns=list(request.gaps)) if request.gaps else frame
    blank = needed.isna().to_numpy()
    gaps = {unit: _gap(needed.iloc[rows]) for unit, rows in units.items() if blank[rows].any()}
    complete = {unit: rows for unit, rows in units.items() if unit not in gaps}
    problems = list(run.recipe.problems(table, complete.values()))
    solve = partial(_solved, run.settings)
    if in_parallel:
        solved = in_processes(solve, problems, "Fitting units", seconds=run.recipe.seconds * len(problems))
    else:
        solved = list(map(solve, problems))
    outcomes = dict(zip(complete, solved, strict=True)) | gaps
    return table, {unit: outcomes[unit] for unit in units}


def _with_own_digits(table: Table, units: Collection[Ints], request: Request) -> Table:
    """Each unit is glanced at alone, since another's finer digits would make its rounding seem smaller than it is."""
    steps = dict(table.steps)
    for name in table.steps.keys() - request.printed:
        steps[name] = np.empty(len(table.frame))
        for rows in units:
            steps[name][rows] = finest_step(table.steps[name][rows])
    return replace(table, steps=steps)


def _gap(frame: pd.DataFrame) -> str:
    blank = frame.isna()
    rows = np.flatnonzero(blank.any(axis=1))
    return f"{blank.any().idxmax()!r} is blank or not a number in {phrase(frame.index, rows)}."


def _solved(settings: Settings, problem: Callable[[], Inference]) -> Outcome:
    try:
        return settings.applied_to(problem())
    except TightfitError as error:
        return str(error)
