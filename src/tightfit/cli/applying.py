"""A saved result run on a file of any length: a block is read, answered and written before the next."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tightfit._utils import progress
from tightfit._utils.files import replacing
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.results.status import Status
from tightfit.tables.cells import Notes
from tightfit.tables.source import Request, Table, blocks
from tightfit.tables.writing import write_csv

#: Rows that are answered together: enough to spread the cost of a call, and few enough to bound its memory.
ROWS_AT_ONCE = 2**18


@dataclass
class Tally:
    """What became of the rows."""

    counts: Counter[str] = field(default_factory=Counter)
    answered: int = 0
    places: Notes = field(default_factory=Notes)
    file_notes: list[str] = field(default_factory=list)

    def add(self, answers: pd.DataFrame) -> None:
        """Count some rows, and remember the first of each kind that is not "ok"."""
        self.answered += int(answers.filter(regex="value$").notna().any(axis=1).sum())
        for status, count in answers["status"].value_counts(sort=False).items():
            self.counts[status] += count
            if count and status != Status.OK:
                self.places.add_rows(status.capitalize(), answers.index[answers["status"] == status])

    def summary(self, output: Path) -> str:
        """The counts, where the odd rows are, and how the file was read."""
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.items() if count)
        heading = f"Wrote {self.counts.total():,} rows to {output}: {counts}."
        hints = ["To look for inputs further away, give --within LOW,HIGH."] * bool(self.counts[Status.OFF_THE_CURVE])
        return "\n".join([heading, *self.places.sentences(), *self.file_notes, *hints])


def applied(result: Any, readings: Any, output: Path, question: dict[str, Any]) -> Tally:
    """Write the file's own columns and the answers. `output` is replaced only once every row is written.

    Args:
        result: a `TableFit` or `Fits`.
        readings: the file, with its options.
        output: the CSV file to write.
        question: the keywords of the result's `apply`.
    """
    if not hasattr(result, "apply"):
        raise InputError(
            f"apply answers each row by itself, which a {type(result).__name__} cannot do. It runs the results of fit "
            "and curve. To go on with a filter, use tightfit filter FILE SAVED. In Python, tightfit.load opens any."
        )
    request = result.request_for_apply(
        *(question[name] for name in ("inverse", "noise", "exact", "shared", "solve_for"))
    )
    return written(partial(result.apply, **question), request, readings, output)


def written(answer: Callable[[Table], pd.DataFrame], request: Request, readings: Any, output: Path) -> Tally:
    """The same for any function that gives the columns of `apply`, from the rows that a request reads."""
    tally = Tally()
    with replacing(output) as file, progress.task("Applying", 1.0) as advance:
        for table, share in _in_parts(blocks(readings, request), tally):
            assert table.own is not None
            found = answer(table)
            answers = _side_by_side(found) if found.index.nlevels > table.own.index.nlevels else found
            own = table.own.set_axis(_own_names(table.own.columns, answers.columns, tally.places), axis=1)
            write_csv(pd.concat([own, answers], axis=1), file, header=not tally.counts)
            tally.add(answers)
            advance(share)
    return tally


def _side_by_side(found: pd.DataFrame) -> pd.DataFrame:
    """For several outputs or inputs: the columns of each under its name, and the gravest status of the row."""
    names = found.index.unique(0)
    parts = [found.loc[name].drop(columns="status").add_prefix(f"{name}_") for name in names]
    codes = found["status"].cat.codes.to_numpy().reshape(len(names), -1).max(axis=0)
    return pd.concat(parts, axis=1).assign(status=pd.Categorical.from_codes(codes, dtype=found["status"].dtype))


def _in_parts(tables: Iterator[Table], tally: Tally) -> Iterator[tuple[Table, float]]:
    """The rows in parts of even size, each with its share of the file."""
    done = 0.0
    for table in tables:
        tally.file_notes = table.notes
        count = len(table.frame)
        parts = slices(count, math.ceil(count / math.ceil(count / ROWS_AT_ONCE)))
        for part in parts:
            yield table.of_rows(part), (table.progress - done) / len(parts)
        done = table.progress


def _own_names(own: pd.Index, ours: pd.Index, notes: Notes) -> list[str]:
    """The file's names. Scripts rely on those of the results, so a column that has one of them gives way."""
    names = []
    for name in map(str, own):
        free = name
        while free in ours or (free != name and free in own):
            free += "_"
        if free != name:
            notes.add(f"The file's own column {name!r} is written as {free!r}.")
        names.append(free)
    return names
