"""A fit run on a table in which some rows may be bad, forwards or inverse."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.noise.further import Further
from tightfit.results.solution import Solution
from tightfit.results.stated_sizes import require_sizes_in
from tightfit.results.status import Status, statuses, with_gaps
from tightfit.results.table_model import TableModel
from tightfit.tables.source import Request, Table


def readings_request(column: str, noise: Noise | None, labels: Collection[str] = ()) -> Request:
    """How to read a column of readings, with what their noise needs. Exact readings have none."""
    if not isinstance(column, str):
        raise InputError(f"inverse must be the name of a column of readings, not {column!r}.")
    sizes = [] if noise is None else checked_noise(noise).columns
    labels = labels if noise is None else [*labels, *noise.labels_beside([column])]
    printed = [column] if noise is not None and noise.needs_digits else []
    return Request((), [column, *sizes], labels, printed, blank_rows="gap", every_row=True)


def forward(model: TableModel, solution: Solution, table: Table) -> pd.DataFrame:
    """The model's value and limits at each row, with its status."""
    frame = table.frame[list(model.inputs)]
    complete = frame.notna().all(axis=1).to_numpy()
    answered = complete.copy()
    if complete.any():
        answered[complete] = model.defined(frame[complete], solution.params)
    found = None
    outside = np.zeros(len(frame), bool)
    if answered.any():
        found = solution.each(model.quantities(frame[answered], solution.params), None)
        outside[answered] = model.outside(frame[answered])
    reasons = (*_missing(table, complete), (Status.UNDEFINED, ~answered), (Status.OUTSIDE_RANGE, outside))
    return with_gaps(found, answered, frame.index).assign(status=statuses(len(frame), *reasons))


def backward(
    model: TableModel, table: Table, column: str, noise: Further | None, invert: Callable[..., pd.DataFrame]
) -> pd.DataFrame:
    """The input behind each reading, with its status. `invert` is the fit's `inverse`. Exact ones have no noise."""
    require_sizes_in(table.units.get(column, model.reading_unit), noise, table.units)
    frame = table.frame
    complete = frame.notna().all(axis=1).to_numpy()
    answered = complete
    errors = None
    if noise is not None and complete.any():
        errors, answered = _errors(model, table, column, noise, complete)
    found = invert(frame[column][answered], exact=noise is None, noise=errors)
    status = statuses(len(frame), *_missing(table, complete), (Status.UNDEFINED, ~answered))
    status[answered] = found["status"].array
    return with_gaps(found, answered, frame.index).assign(status=status)


def _missing(table: Table, complete: Bools) -> list[tuple[Status, Bools]]:
    assert table.unreadable is not None
    return [(Status.UNREADABLE, table.unreadable), (Status.BLANK, ~complete)]


def _errors(
    model: TableModel, table: Table, column: str, given: Further, complete: Bools
) -> tuple[Noise | None, Bools]:
    """The noise of the readings, and the rows that it covers. A size of 0 or less loses only its own row."""
    try:
        return _noise_of(model, table, column, given, complete), complete
    except InputError:
        sizes = table.frame[given.columns]
        usable = complete & (sizes > 0).all(axis=1).to_numpy()
        if not usable.any():
            raise
        return _noise_of(model, table, column, given, usable), usable


def _noise_of(model: TableModel, table: Table, column: str, given: Further, rows: Bools) -> Noise:
    readings = table.frame[column].to_numpy(float)[rows]
    frame = table.frame[rows]
    steps = _steps(model, table.steps.get(column), len(readings))
    return given.of_rows(np.flatnonzero(rows), len(rows)).resolved(readings, frame, steps)


def _steps(model: TableModel, printed: Floats | None, count: int) -> Floats | None:
    """The readings' last digit: the calibration's coarsest, unless they are all printed with fewer digits still.

    A single short one shows nothing, since a spreadsheet drops trailing zeros.
    """
    known = [steps.max() for steps in model.data.steps.values()]
    if printed is not None and not np.isnan(printed).all():
        known.append(np.nanmin(printed))
    return np.full(count, max(known)) if known else None
