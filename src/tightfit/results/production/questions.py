"""Putting one question to many units, and gathering their answers into one table."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Ints
from tightfit._utils.checks import listed
from tightfit.errors import InputError, TightfitError
from tightfit.reporting.columns import COLUMNS
from tightfit.results.conformity import ACCEPTANCE_COLUMNS
from tightfit.results.production.units import (
    Outcome,
    ProductionRun,
    Unit,
    rows_by_labels,
    unit_index,
    unit_labels,
    unit_name,
)
from tightfit.results.status import Status, statuses, with_gaps
from tightfit.results.table_fit import TableFit
from tightfit.tables.options import column_names
from tightfit.tables.source import Request, Table, read

DECISION_COLUMNS = ("decision", "verdict", "probability", "probability_at_most", "quantity")
SEEN_OUTSIDE = "seen_outside"


def answer(run: ProductionRun[Any], job: tuple[Unit, Callable[[TableFit], Any]]) -> Any:
    """What a unit's fit answers, or the TightfitError that it raises."""
    unit, question = job
    try:
        return question(unit.fit(run))
    except TightfitError as error:
        return error


def _require_some(answers: Mapping[Hashable, Any]) -> None:
    """An error that every unit raises is a fault of the question."""
    if answers and all(isinstance(found, TightfitError) for found in answers.values()):
        raise next(iter(answers.values()))


def conformity_row(quantity: Any, fit: TableFit, **options: Any) -> dict[str, Any]:
    """A unit's decision, with the limits of the quantity that is nearest to failing."""
    found = fit.conformity(quantity, **options)
    limits = found.limits()
    room = np.minimum(limits["value"] - limits["tolerance_lower"], limits["tolerance_upper"] - limits["value"])
    nearest = int((room / (limits["upper"] - limits["lower"])).fillna(0).argmin())
    decision = (found.decision, found.verdict, found.probability, found.probability_at_most, found.names[nearest])
    seen = {SEEN_OUTSIDE: len(found.seen_outside)} if found.is_of_readings else {}
    return dict(zip(DECISION_COLUMNS, decision, strict=True)) | limits.iloc[nearest].to_dict() | seen | {"error": ""}


def conformity_table(
    outcomes: Mapping[Hashable, Outcome], answers: Mapping[Hashable, Any], by: Sequence[str]
) -> pd.DataFrame:
    """A row for every unit, whether or not it has an answer."""
    _require_some(answers)
    unjudged = {"decision": "inconclusive", "verdict": "undecided", "quantity": ""}
    found = [answers.get(unit, outcome) for unit, outcome in outcomes.items()]
    rows = [row if isinstance(row, dict) else unjudged | {"error": str(row)} for row in found]
    index = unit_index(outcomes, by)
    seen = [SEEN_OUTSIDE] if any(SEEN_OUTSIDE in row for row in rows) else []
    return pd.DataFrame(rows, index, [*DECISION_COLUMNS, *COLUMNS, *ACCEPTANCE_COLUMNS, *seen, "error"])


def names_units(new: Any, by: Sequence[str]) -> bool:
    """Whether new data have the columns that name the units."""
    missing = [repr(name) for name in by if not _has_column(new, name)]
    if 0 < len(missing) < len(by):
        raise InputError(f"The new rows name their units only in part: they lack {listed(missing)}.")
    return not missing


def _has_column(new: Any, name: str) -> bool:
    known = column_names(new)
    if known is not None:
        return name in known
    try:
        read(new, Request(labels=[name], lenient=True))
    except InputError:  # any other fault of the file shows again when its inputs are read
        return False
    return True


def _spelling(label: Hashable) -> str:
    """A label as a file would have it, so that the unit 17 of a frame is the "17" of a file."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def rows_of_units(frame: pd.DataFrame, by: Sequence[str], fitted: Iterable[Hashable]) -> dict[Hashable, Ints]:
    """The positions of the rows that name each of the fitted units."""
    units: dict[Hashable, Hashable] = {tuple(map(_spelling, unit_labels(unit, by))): unit for unit in fitted}
    spelled = {name: frame[name].astype("category").map(_spelling, na_action="ignore").array for name in by}
    groups = {unit_labels(unit, by): rows for unit, rows in rows_by_labels(pd.DataFrame(spelled), by).items()}
    return {units[spelling]: rows for spelling, rows in groups.items() if spelling in units}


def stacked(answers: Mapping[Hashable, Any], by: Sequence[str]) -> pd.DataFrame:
    """The units' tables, one under another."""
    for unit, found in answers.items():
        if isinstance(found, TightfitError):
            raise InputError(f"{unit_name(unit, by)}: {found}")
    tables = list(answers.values())
    if any("status" in table for table in tables):
        tables = [table if "status" in table else table.assign(status=statuses(len(table))) for table in tables]
    return pd.concat(tables, keys=unit_index(answers, by), names=list(by))


def scattered(
    answers: Mapping[Hashable, Any], rows: Mapping[Hashable, Ints], table: Table, by: Sequence[str]
) -> pd.DataFrame:
    """The units' answers, with each row of the table back in its place."""
    assert table.unreadable is not None
    labels = table.frame[list(by)]
    _require_some(answers)
    first = next((found.index for found in answers.values() if isinstance(found, pd.DataFrame)), labels.index)
    if first.nlevels > labels.index.nlevels:  # several outputs or inputs
        tables = {}
        for name in first.unique(0):
            own = {unit: one.loc[name] if isinstance(one, pd.DataFrame) else one for unit, one in answers.items()}
            tables[name] = scattered(own, rows, table, by)
        return pd.concat(tables, names=first.names[:1])
    count = len(labels)
    parts = []
    nameless = labels.isna().any(axis=1).to_numpy()
    status = statuses(
        count, (Status.UNREADABLE, nameless & table.unreadable), (Status.BLANK, nameless), (Status.NO_FIT, ~nameless)
    )
    for unit, found in answers.items():
        if isinstance(found, TightfitError):  # its curve turns, say
            status[rows[unit]] = Status.UNDEFINED.value
        else:
            parts.append(found.set_axis(rows[unit]))
            status[rows[unit]] = found["status"].array
    answered = pd.concat(parts).sort_index() if parts else None
    has_answer = np.isin(np.arange(count), [] if answered is None else answered.index)
    return with_gaps(answered, has_answer, labels.index).assign(status=status)
