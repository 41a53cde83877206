"""A table as the rows of a problem: all of them, or of a very long one, those that matter."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from tightfit._utils import checks, progress
from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.observations.chunks import reduced_on_dask
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import Part, can_reduce, require_reducible, streamed
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.regression.rows import Rows
from tightfit.tables.options import is_path
from tightfit.tables.source import Request, Table, blocks, joined

#: A file of more rows is thinned as it is read, if the noise and the formula allow.
WHOLE = 500_000


def part_of(rows: Rows, template: Readings, salt: int) -> Part:
    """Rows as a problem needs them, with the prior limits of `template`. `salt` seeds their random sample."""
    checks.finite(rows.X, "X")
    return Part(
        replace(template, X=rows.X, y=checks.finite(rows.y, "y"), labels=rows.frame.index), rows.noise, salt, rows.frame
    )


def _partition(frame: Any, context: tuple[Design, Request, Noise, Readings], salt: int) -> Part | None:
    design, request, noise, template = context
    tables = list(blocks(frame, request, may_be_empty=True))
    return part_of(Rows.further(design, tables[0], noise), template, salt) if tables else None


def _from_dask(data: Any, request: Request) -> Iterator[Table]:
    for k in range(data.npartitions):
        some = data.partitions[k].map_partitions(lambda frame: frame if request.where else frame[:10_000]).compute()
        yield from blocks(some, request, may_be_empty=True)
    raise InputError("The table has no rows" + (f" that meet the condition {request.where}." if request.where else "."))


def loaded(
    grammar: Grammar, data: Any, request: Request, noise: Noise, outliers: int, prior: tuple[Any, Any]
) -> tuple[Design, Table, Part]:
    """The design, the rows that are kept as a table, and the same as a problem needs them."""
    if is_dask(data):
        require_reducible(noise, outliers, "these rows are on Dask's workers")
    tables, head = _from_dask(data, request) if is_dask(data) else blocks(data, request), list[Table]()
    with progress.task("Reading rows"):
        for table in tables:
            head.append(table)
            if is_dask(data) or (is_path(data) and sum(len(part.frame) for part in head) > WHOLE):
                break
        else:
            tables = iter(())
        table = joined(head)
        design, rows = Rows.first(grammar, table, noise)
        template = Readings.checked(rows.X[:1], rows.y[:1], *prior, design.names, None)
        if is_dask(data):
            return design, *_on_dask(data, (design, request, noise, template))
        if (following := next(tables, None)) is None:
            return design, table, part_of(rows, template, 0)
        tables = chain([following], tables)
        if can_reduce(noise, outliers) and design.stateless and not noise.by_row:
            further = (part_of(Rows.further(design, more, noise), template, k) for k, more in enumerate(tables, 1))
            part = streamed(chain([part_of(rows, template, 0)], further))
            return design, replace(table, frame=part.frame), part
        for more in tables:
            head.append(more)
            if sum(len(part.frame) for part in head) * (len(design.names) + 1) > checks.MAX_NUMBERS:
                require_reducible(noise, outliers, f"the table is past the limit of {checks.MAX_NUMBERS:,} numbers")
                raise InputError("A table this long needs a formula without groups or terms that learn from the data.")
        design, rows = Rows.first(grammar, table := joined(head), noise)
        return design, table, part_of(rows, template, 0)


def _on_dask(data: Any, context: tuple[Design, Request, Noise, Readings]) -> tuple[Table, Part]:
    from dask import delayed

    if context[0].learns or context[2].by_row:
        raise InputError(
            "On Dask, give error sizes as columns, and use no term that learns from the data, like center()."
        )
    shared = delayed(context, traverse=False)
    part = reduced_on_dask(_partition, [(frame, shared, k) for k, frame in enumerate(data.to_delayed())])
    assert part is not None
    return Table(part.frame), part
