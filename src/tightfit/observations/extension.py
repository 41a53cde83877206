"""Adding rows to a record."""

from dataclasses import replace
from typing import Any

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import Part, can_reduce, merged
from tightfit.observations.rounding import float_types, in_types


def extended(old: Part, stated: Noise, outliers: int, X: Any, y: Any, noise: Noise | None, labels: Any) -> Part:
    """The old rows and then the new ones, less any that cannot matter.

    Args:
        old: the record so far.
        stated: its noise as the user gave it, before its sizes were worked out for the rows.
        outliers: how many rows may be wrong.
        X, y, noise, labels: as for `Problem.extended`.
    """
    new_noise = _noise_of_new_rows(old.noise, stated, noise)
    new = _new_readings(old.readings, X, y, labels)
    part = merged([old, Part(new, checked_noise(new_noise).resolved(new.y), old.readings.count)])
    is_reduced_already = old.readings.dropped is not None
    if is_reduced_already or can_reduce(old.noise, outliers):
        return part.reduced()
    return part


def _noise_of_new_rows(own: Noise, stated: Noise, given: Noise | None) -> Noise:
    if own.describes_whole_record:
        raise InputError(f"{own} describes one whole record, so it cannot be extended.")
    if given is not None:
        return given
    if not own.by_row:
        return own
    if stated.by_row or stated.columns or stated.label_columns or stated.needs_digits:
        raise InputError("The errors' sizes differ from row to row, so those of the new rows need noise=.")
    return stated


def _new_readings(old: Readings, X: Any, y: Any, labels: Any) -> Readings:
    new = Readings.checked(_in_old_columns(X, old), y, None, None, None, labels)
    if new.size != old.size:
        raise InputError(
            f"X has {checks.counted(new.size, 'column')}, but the model has {checks.counted(old.size, 'parameter')}."
        )
    if isinstance(new.labels, range):
        return replace(new, labels=range(old.count, old.count + new.count))
    return new


def _in_old_columns(X: Any, old: Readings) -> Any:
    """A frame with its columns in the old order, or an array as a matrix."""
    if hasattr(X, "columns"):
        columns = [str(column) for column in X.columns]
        reordered = columns != list(old.names) and sorted(columns) == sorted(old.names)
        return X[list(old.names)] if reordered else X
    doubles = checks.numeric(X, "X")
    if old.size == 1 and doubles.ndim < 2:
        doubles = doubles.reshape(-1, 1)
    return in_types(checks.matrix(doubles, "X", old.size), float_types(X))
