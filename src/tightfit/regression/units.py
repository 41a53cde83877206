"""One formula fitted to each of many units. A unit that fails loses no other's result."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit._utils.checks import is_dask
from tightfit._utils.labels import phrase, printable
from tightfit._utils.processes import in_processes
from tightfit.errors import InputError, TightfitError
from tightfit.noise import Noise
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.regression.rows import Rows, request_for, resolved
from tightfit.reporting import digits, export
from tightfit.reporting.columns import COLUMNS
from tightfit.results.settings import Settings
from tightfit.tables.names import positions
from tightfit.tables.source import Table, blocks, joined, read

#: A unit's parameters with their five columns, or what went wrong.
Outcome = tuple[tuple[str, ...], Floats] | str


class Fits:
    """What `fit` returns when it is given `by`. Each unit's limits are joint for that unit alone."""

    def __init__(self, outcomes: dict[Hashable, Outcome], by: str, model: str, risk: float, notes: list[str]) -> None:
        self._outcomes, self._by, self._model, self._risk, self._notes = outcomes, by, model, risk, notes

    @property
    def errors(self) -> dict[Hashable, str]:
        """The message for each unit that failed."""
        return {unit: outcome for unit, outcome in self._outcomes.items() if isinstance(outcome, str)}

    def table(self) -> pd.DataFrame:
        """The five usual columns by unit and parameter, and `error`. A unit that failed has one row, of NaN."""
        labels, values, errors = [], [], []
        for unit, outcome in self._outcomes.items():
            names, limits = (("",), np.full((1, 5), np.nan)) if isinstance(outcome, str) else outcome
            labels += [(unit, name) for name in names]
            errors += [outcome if isinstance(outcome, str) else ""] * len(names)
            values.append(limits)
        index = pd.MultiIndex.from_tuples(labels, names=[self._by, "name" if self._by != "name" else "parameter"])
        return pd.DataFrame(np.concatenate(values), index, list(COLUMNS)).assign(error=errors)

    def to_dict(self) -> dict[str, Any]:
        """The table in plain types, ready for strict JSON."""
        return {
            "risk": self._risk,
            "parameters": export.as_records(self.table()),
            "model": self._model,
            "notes": self._notes,
        }

    def summary(self) -> str:
        """The table as text, with limits rounded outward, and then the failures."""
        table, errors = self.table(), self.errors
        good = table[table["error"] == ""].drop(columns="error")
        level = (
            f"lower and upper are joint {digits.percent(self._risk)} limits"
            if self._risk
            else "All limits are guaranteed"
        )
        lines = [
            f"{len(self._outcomes) - len(errors):,} of {len(self._outcomes):,} units were fitted. {level}.",
            *self._notes,
        ]
        lines += [f"{self._by} {unit}: {message}" for unit, message in errors.items()]
        return "\n".join([printable(self._model), "", export.as_text(good, 10), "", *map(printable, lines)])

    def __repr__(self) -> str:
        return self.summary()


def _solved(options: dict[str, Any], settings: Settings, job: tuple[Any, ...] | str) -> Outcome:
    if isinstance(job, str):
        return job
    X, y, noise, names, labels = job
    try:
        box, params = settings.applied_to(Problem(X, y, noise=noise, names=names, labels=labels, **options))
    except TightfitError as error:
        return str(error)
    return names, np.column_stack([params, box.lower, box.upper, box.worst_case.lower, box.worst_case.upper])


@dataclass(frozen=True)
class Batch:
    """The arguments of `fit`. `options` are those that `Problem` takes as they are."""

    grammar: Grammar
    noise: Noise
    where: str | None
    by: str
    options: dict[str, Any]
    settings: Settings

    def fitted(self, data: Any) -> Fits:
        """On this machine's cores, or for a Dask frame, on its workers."""
        if is_dask(data):
            import dask

            key = next(iter(positions([self.by], [*map(str, data.columns)]).values()))
            parts = dask.compute(*map(dask.delayed(self._partition), data.shuffle(data.columns[key]).to_delayed()))
            outcomes, notes = (
                dict(sorted((pair for part in parts for pair in part.items()), key=lambda pair: str(pair[0]))),
                [],
            )
        else:
            table = read(data, self._request())
            outcomes, notes = self._outcomes(table, shared=True), table.notes
        if not outcomes:
            raise InputError("The table has no rows to fit.")
        return Fits(
            outcomes, self.by, self.grammar.text, self.settings.risk * self.noise.template().has_distribution, notes
        )

    def _request(self) -> Any:
        return replace(request_for(self.grammar, self.noise, self.where, [self.by]), lenient=True)

    def _partition(self, frame: pd.DataFrame) -> dict[Hashable, Outcome]:
        tables = list(blocks(frame, self._request(), may_be_empty=True))
        return self._outcomes(joined(tables), shared=False) if tables else {}

    def _outcomes(self, table: Table, *, shared: bool) -> dict[Hashable, Outcome]:
        if len(nameless := np.flatnonzero(table.frame[self.by].isna())):
            raise InputError(
                f"{self.by!r} is blank in {phrase(table.frame.index, nameless)}, so the unit is not known."
            )
        units = table.frame.groupby(self.by, sort=False, observed=True).indices
        units = dict(sorted(units.items(), key=lambda pair: pair[1][0]))
        jobs, solve = list(self._jobs(table, list(units.values()))), partial(_solved, self.options, self.settings)
        found = in_processes(solve, jobs, "Fitting units", seconds=0.007 * len(jobs)) if shared else [*map(solve, jobs)]
        return {
            unit.item() if isinstance(unit, np.generic) else unit: outcome
            for unit, outcome in zip(units, found, strict=True)
        }

    def _jobs(self, table: Table, units: list[np.ndarray]) -> Iterator[tuple[Any, ...] | str]:
        """Where a row's terms do not depend on the other rows, the formula is evaluated once for all the units."""
        frame, blank = table.frame, table.frame.isna().to_numpy()
        design, X, y = Design.of(self.grammar, frame.ffill().bfill(), strict=False)
        usable = np.isfinite(X).all(axis=1) & np.isfinite(y) & design.stateless & (not design.origins)
        columns = {name: frame[name].to_numpy() for name in frame}
        for rows in units:
            steps, labels = {name: values[rows] for name, values in table.steps.items()}, frame.index[rows]
            try:
                if blank[rows].any():
                    name, bad = frame.columns[blank[rows].any(axis=0).argmax()], np.flatnonzero(blank[rows].any(axis=1))
                    raise InputError(f"{name!r} is blank or not a number in {phrase(labels, bad)}.")
                noise = self.noise.of_rows(rows, len(frame))
                if usable[rows].all():
                    own = {name: values[rows] for name, values in columns.items()}
                    yield X[rows], y[rows], resolved(noise, self.grammar, own, steps, y[rows]), design.names, labels
                else:
                    alone, found = Rows.first(self.grammar, Table(frame.iloc[rows], steps), noise)
                    yield found.X, found.y, found.noise, alone.names, labels
            except InputError as error:
                yield str(error)
