"""A formula's model from the rows of a table: all of them, or of a very long one, those that matter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from tightfit._utils import checks, progress
from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.observations.reduction import Part, can_stream, reduced_on_dask, require_reducible, streamed
from tightfit.regression.design import Design
from tightfit.regression.formula import FormulaModel, FormulaRecipe
from tightfit.regression.rows import WHOLE, Rows
from tightfit.tables.options import is_path
from tightfit.tables.source import Request, Table, blocks, joined

#: The rows of a Dask frame that settle the design.
DASK_SAMPLE = 10_000


def loaded_model(recipe: FormulaRecipe, data: Any, request: Request) -> FormulaModel:
    """From a frame, a file or a Dask frame."""
    with progress.task("Reading rows"):
        if is_dask(data):
            return _on_dask(recipe, data, replace(request, censorable=None))
        tables = blocks(data, request)
        head: list[Table] = []
        for table in tables:
            if is_path(data) and _row_count(head) > WHOLE:
                return _long_file(recipe, joined(head), chain([table], tables))
            head.append(table)
            recipe.require_room(_row_count(head))
    return _whole(recipe, joined(head))


def _whole(recipe: FormulaRecipe, table: Table) -> FormulaModel:
    return recipe.for_table(table).model(table)


def _part(recipe: FormulaRecipe, design: Design, table: Table, salt: int = 0) -> Part:
    recipe.require_matching_units(table)
    return Rows.of(design, table, recipe.noise).part(recipe.prior, table.frame, salt)


def _long_file(recipe: FormulaRecipe, first: Table, rest: Iterator[Table]) -> FormulaModel:
    noise = recipe.noise
    design = Design.of(recipe.grammar, first.frame)
    needs_every_row = noise.by_row or noise.grows_with(design.response)
    if can_stream(noise, recipe.outliers) and design.stateless and not needs_every_row:
        part = streamed(_part(recipe, design, table, k) for k, table in enumerate(chain([first], rest)))
        return FormulaModel(recipe, design, replace(first, frame=part.frame), part)

    tables = [first]
    for table in rest:
        tables.append(table)
        if _row_count(tables) * (len(design.names) + 1) > checks.MAX_NUMBERS:
            require_reducible(noise, recipe.outliers, f"the table is past the limit of {checks.MAX_NUMBERS:,} numbers")
            raise InputError("A table this long needs a formula without groups or terms that learn from the data.")
    return _whole(recipe, joined(tables))


def _on_dask(recipe: FormulaRecipe, data: Any, request: Request) -> FormulaModel:
    from dask import delayed

    if recipe.input_noise is not None:
        raise InputError("input_noise needs all the rows in one place, and these are on Dask's workers.")
    require_reducible(recipe.noise, recipe.outliers, "these rows are on Dask's workers")
    sample = _dask_sample(data, request)
    design = Design.of(recipe.grammar, sample.frame, is_sample=True)
    if design.learns or recipe.noise.by_row:
        raise InputError(
            "On Dask, give error sizes as columns, and use no term that learns from the data, like center()."
        )
    if recipe.noise.grows_with(design.response):
        raise InputError(
            f"On Dask, write the sizes in terms of the inputs, since the true {design.response} needs a fit."
        )
    _part(recipe, design, sample)  # so that a mistake in the options shows before any work is sent out
    shared = delayed(design, traverse=False)
    partitions = [(frame, shared, k) for k, frame in enumerate(data.to_delayed())]
    part = reduced_on_dask(partial(_partition, recipe, request), partitions)
    assert part is not None, "the sample had rows"
    return FormulaModel(recipe, design, Table(part.frame, units=sample.units), part)


def _dask_sample(data: Any, request: Request) -> Table:
    """The first rows that meet the condition."""
    where = request.where
    for k in range(data.npartitions):
        some = data.partitions[k].map_partitions(lambda frame: frame if where else frame.head(DASK_SAMPLE)).compute()
        for table in blocks(some, request, may_be_empty=True):
            return table
    raise InputError(f"The table has no rows that meet the condition {where}." if where else "The table has no rows.")


def _partition(recipe: FormulaRecipe, request: Request, frame: pd.DataFrame, design: Design, salt: int) -> Part | None:
    tables = list(blocks(frame, request, may_be_empty=True))
    return _part(recipe, design, joined(tables), salt) if tables else None


def _row_count(tables: list[Table]) -> int:
    return sum(len(table.frame) for table in tables)
