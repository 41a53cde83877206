"""A table as the rows of a problem: all of them, or of a very long one, those that matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from tightfit._utils import checks, progress
from tightfit._utils.checks import is_dask
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.observations.chunks import reduced_on_dask
from tightfit.observations.reduction import Part, can_stream, require_reducible, streamed
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.regression.options import Options
from tightfit.regression.rows import Rows, require_matching_units
from tightfit.results.stated_sizes import of_kept_rows
from tightfit.tables.options import is_path
from tightfit.tables.source import Request, Table, blocks, joined

#: A file of more rows is reduced as it is read, if the noise and the formula allow.
WHOLE = 500_000
#: The rows of a Dask frame that settle the design.
DASK_SAMPLE = 10_000


class Loaded(NamedTuple):
    """The design, the rows that are kept as a table, and the same rows as a problem needs them."""

    design: Design
    table: Table
    part: Part


@dataclass(frozen=True)
class Loader:
    """Reads the rows of one fit."""

    grammar: Grammar
    request: Request
    noise: Noise
    options: Options

    def load(self, data: Any) -> Loaded:
        """From a frame, a file or a Dask frame."""
        with progress.task("Reading rows"):
            if is_dask(data):
                return self._on_dask(data)
            tables = blocks(data, self.request)
            head: list[Table] = []
            for table in tables:
                if is_path(data) and _row_count(head) > WHOLE:
                    return self._long_file(joined(head), chain([table], tables))
                head.append(table)
            return self._whole(joined(head))

    def every_row(self, data: Any) -> Loaded:
        """For a fit with errors in its inputs, which cannot tell beforehand which rows matter."""
        if is_dask(data):
            raise InputError("input_noise needs all the rows in one place, and these are on Dask's workers.")
        tables = []
        for table in blocks(data, self.request):
            tables.append(table)
            if _row_count(tables) > WHOLE:
                raise InputError(f"input_noise takes up to {WHOLE:,} rows. Choose some with where=.")
        return self._whole(joined(tables))

    def _part(self, design: Design, table: Table, salt: int = 0) -> Part:
        require_matching_units(self.grammar, self.noise, table)
        return Rows.of(design, table, of_kept_rows(self.noise, table)).part(self.options, table.frame, salt)

    def _whole(self, table: Table) -> Loaded:
        design = Design.of(self.grammar, table.frame)
        return Loaded(design, table, self._part(design, table))

    def _long_file(self, first: Table, rest: Iterator[Table]) -> Loaded:
        outliers = self.options.outliers
        design = Design.of(self.grammar, first.frame)
        if can_stream(self.noise, outliers) and design.stateless and not self.noise.by_row:
            part = streamed(self._part(design, table, k) for k, table in enumerate(chain([first], rest)))
            return Loaded(design, replace(first, frame=part.frame), part)

        tables = [first]
        for table in rest:
            tables.append(table)
            if _row_count(tables) * (len(design.names) + 1) > checks.MAX_NUMBERS:
                require_reducible(
                    self.noise, outliers, f"the table is past the limit of {checks.MAX_NUMBERS:,} numbers"
                )
                raise InputError("A table this long needs a formula without groups or terms that learn from the data.")
        return self._whole(joined(tables))

    def _on_dask(self, data: Any) -> Loaded:
        from dask import delayed

        require_reducible(self.noise, self.options.outliers, "these rows are on Dask's workers")
        sample = self._dask_sample(data)
        design = Design.of(self.grammar, sample.frame, is_sample=True)
        if design.learns or self.noise.by_row:
            raise InputError(
                "On Dask, give error sizes as columns, and use no term that learns from the data, like center()."
            )
        self._part(design, sample)  # so that a mistake in the options shows before any work is sent out
        shared = delayed(design, traverse=False)
        part = reduced_on_dask(self._partition, [(frame, shared, k) for k, frame in enumerate(data.to_delayed())])
        assert part is not None, "the sample had rows"
        return Loaded(design, Table(part.frame, units=sample.units), part)

    def _dask_sample(self, data: Any) -> Table:
        """The first rows that meet the condition."""
        where = self.request.where
        for k in range(data.npartitions):
            some = (
                data.partitions[k].map_partitions(lambda frame: frame if where else frame.head(DASK_SAMPLE)).compute()
            )
            for table in blocks(some, self.request, may_be_empty=True):
                return table
        raise InputError(
            f"The table has no rows that meet the condition {where}." if where else "The table has no rows."
        )

    def _partition(self, frame: pd.DataFrame, design: Design, salt: int) -> Part | None:
        tables = list(blocks(frame, self.request, may_be_empty=True))
        return self._part(design, joined(tables), salt) if tables else None


def _row_count(tables: list[Table]) -> int:
    return sum(len(table.frame) for table in tables)
