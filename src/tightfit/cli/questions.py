"""The further tables that `--predict` and `--inverse` ask of a fit."""

from collections.abc import Mapping
from typing import Any

from tightfit.errors import InputError


def require_one_unit(by: list[str] | None, inverse: list[float] | None) -> None:
    """Refuse, before any work is done, readings that do not say which unit they are from."""
    if by and inverse:
        raise InputError("--inverse is for one unit. Choose it with --where, or --save the run and use tightfit apply.")


def asked(result: Any, predict: Any, inverse: list[float] | None) -> dict[str, Any]:
    """The tables by their names. `predict` is a file."""
    tables = {}
    if predict is not None:
        tables["predictions"] = _predictions(result, predict)
    if inverse:
        tables["inverse"] = result.inverse(inverse)
    return tables


def _predictions(fit: Any, file: Any) -> Any:
    """Each row is labelled by its line and its inputs, or for a run, by its unit and its line."""
    is_run = isinstance(fit, Mapping)
    if is_run:
        return fit.predict(file)
    frame = fit.model.read_inputs(file, None).frame
    return fit.predict(frame).set_index([frame.index, *(frame[name] for name in frame)])
