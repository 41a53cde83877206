"""A fit run on a table in which some rows may be bad, forwards or inverse."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.noise.further import Further
from tightfit.reporting.columns import COLUMNS
from tightfit.results.inversion import InverseReadings, Inversion
from tightfit.results.solution import Solution
from tightfit.results.stated_sizes import require_sizes_in
from tightfit.results.status import UNCERTAINTY, Status, lenient_readings, statuses, with_gaps
from tightfit.results.table_model import TableModel
from tightfit.tables.source import Request, Table, read


def readings_request(column: str, noise: Noise | None, labels: Collection[str] = ()) -> Request:
    """How to read a column of readings, with what their noise needs. Exact readings have none."""
    if not isinstance(column, str):
        raise InputError(f"inverse must be the name of a column of readings, not {column!r}.")
    sizes = [] if noise is None else checked_noise(noise).columns
    labels = labels if noise is None else [*labels, *noise.labels_beside([column])]
    printed = [column] if noise is not None and noise.needs_digits else []
    return Request((), [column, *sizes], labels, printed, blank_rows="gap", every_row=True)


def given_columns(inversion: Inversion, noise: Further | None, given: Mapping[str, Any], count: int) -> Table | None:
    """The further inputs of `count` readings, and the columns of their noise. None if they need neither."""
    of_noise = [] if noise is None else [*noise.columns, *noise.label_columns]
    needed = list(dict.fromkeys([*inversion.others, *of_noise]))
    if missing := [name for name in needed if name not in given]:
        what = "model" if missing[0] in inversion.others else "errors"
        raise InputError(
            f"The {what} depend{'s' * (what == 'model')} on {checks.listed(missing)}, so give that for these readings, "
            f"as in given={{{missing[0]!r}: ...}}, or take it from a table with apply(table, inverse=...). "
            + ("A budget takes it beside the reading." if what == "model" else "Or give noise= with numbers.")
        )
    if unknown := [name for name in given if name not in needed]:
        raise InputError(
            f"A reading has no use for {checks.listed(unknown)}. Give only further inputs, and the columns that its "
            f"errors depend on: {checks.listed(needed) or 'none'}."
        )
    if not needed:
        return None
    request = inversion.model.input_request(without=inversion.name)
    if noise is not None:
        labels = noise.labels_beside(inversion.others)
        request = replace(request, numbers=[*request.numbers, *noise.columns], labels=[*request.labels, *labels])
    columns = []
    for name in needed:
        values = given[name] if isinstance(given[name], list | tuple) or np.ndim(given[name]) else [given[name]]
        if len(values) not in (1, count):
            raise InputError(f"{name!r} needs one value, or one for each of {checks.counted(count, 'reading')}.")
        columns.append(values.array if isinstance(values, pd.Series) else values)
    # A single value is repeated in its own type, and with its unit.
    longest = max(map(len, columns))
    table = read({name: _repeated(values, longest) for name, values in zip(needed, columns, strict=True)}, request)
    return table if longest == count else table.of_rows(np.zeros(count, int))


def _repeated(values: Any, count: int) -> Any:
    return values if len(values) == count else [values[0]] * count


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


def left_columns(inversion: Inversion, column: str) -> list[str]:
    """The columns that give the response, if the readings are one of them, as y is in log(y) ~ x."""
    left = inversion.model.left_side
    if left is None or inversion.deviation is not None or not left.root.operands or column not in left.names:
        return []
    return [name for name in left.names if name in inversion.model.data.frame]


def backward(
    inversion: Inversion,
    table: Table,
    column: str,
    noise: Further | None,
    uncertainty: Callable[..., Floats] | None = None,
) -> pd.DataFrame:
    """The input behind each reading, with its status. Exact ones have no noise.

    `uncertainty` gives a further column, from the limits by their readings, those rows of the table, and their noise.
    """
    model = inversion.model
    require_sizes_in(table.units.get(column, model.reading_unit), noise, table.units)
    frame = table.frame
    complete = frame.notna().all(axis=1).to_numpy()
    y, _, rounding, _ = lenient_readings(frame[column])
    if left_columns(inversion, column):
        assert model.left_side is not None
        if noise is not None and noise.is_relative and model.difference is None:
            raise InputError(f"The datasheet describes the reading and not {model.response}, so this needs noise=.")
        responses = model.scope(frame).doubles(model.left_side)
        y, rounding = responses.values, responses.error
    answered = complete & ~np.isnan(y)
    errors = None
    if noise is not None and answered.any():
        errors, answered = _errors(model, table, column, noise, answered)
    readings = InverseReadings(y[answered], rounding[answered], errors, frame[answered] if inversion.others else None)
    found = inversion.table(
        readings, answered, [*_missing(table, complete), (Status.UNDEFINED, ~answered)], frame.index
    )
    if uncertainty is None:
        return found
    has_value = found["value"].notna().to_numpy()
    sizes = np.full(len(found), np.nan)
    if has_value.any():
        errors = errors and errors.of_rows(np.flatnonzero(has_value[answered]), int(answered.sum()))
        sizes[has_value] = uncertainty(found[has_value].set_axis(y[has_value]), frame[has_value], errors)
    return with_uncertainty(found.assign(**{UNCERTAINTY: sizes}))


def with_uncertainty(answers: pd.DataFrame) -> pd.DataFrame:
    """With the column of standard uncertainties before the status, even if no row has one."""
    return answers.reindex(columns=[*COLUMNS, UNCERTAINTY, "status"])


def _missing(table: Table, complete: Bools) -> list[tuple[Status, Bools]]:
    assert table.unreadable is not None
    return [(Status.UNREADABLE, table.unreadable), (Status.BLANK, ~complete)]


def _errors(model: TableModel, table: Table, column: str, given: Further, complete: Bools) -> tuple[Further, Bools]:
    """The noise of the readings, and the rows that it covers. A size of 0 or less loses only its own row."""
    try:
        return _noise_of(model, table, column, given, complete), complete
    except InputError:
        sizes = table.frame[given.columns]
        usable = complete & (sizes > 0).all(axis=1).to_numpy()
        if not usable.any():
            raise
        return _noise_of(model, table, column, given, usable), usable


def _noise_of(model: TableModel, table: Table, column: str, given: Further, rows: Bools) -> Further:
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
