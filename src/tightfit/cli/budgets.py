"""The quantity that a budget is for, as the command line names it."""

from typing import Any

from tightfit.errors import InputError

QUANTITY_HELP = "A parameter; inputs such as x=5,day=A for a prediction; or the response, as in y=11, for its inverse."


def asked_budget(fit: Any, text: str, **readings: Any) -> Any:
    """The budget for a text that `QUANTITY_HELP` describes. `readings` are further arguments of `budget`."""
    if not hasattr(fit, "budget"):
        raise InputError("A budget is for one result of fit or curve. Choose one unit of a run with --where.")
    if text in fit.problem.names or "=" not in text:
        return fit.budget(text, **readings)
    name, _, value = (part.strip() for part in text.rpartition("="))
    if name == fit.model.response:
        return fit.budget(inverse=_number(value, name), **readings)
    row: dict[str, list[Any]] = {}
    for assignment in text.split(","):
        name, _, value = (part.strip() for part in assignment.rpartition("="))
        if not name or not value or name in row:
            raise InputError(f"Give each input once, as in x=5,day=A, and not as {text!r}.")
        row[name] = [_like_fitted(fit.model.data.frame, name, value)]
    reading = row.pop(fit.model.response, None)
    return fit.budget(row, inverse=reading, **readings)


def _like_fitted(frame: Any, name: str, text: str) -> Any:
    """The value, in the type that its column had in the fit."""
    import pandas as pd

    kind = frame[name].dtype.kind if name in frame else "f"
    if kind in "iuf":
        return _number(text, name)
    try:
        return {"M": pd.Timestamp, "m": pd.Timedelta}.get(kind, str)(text)
    except ValueError:
        raise InputError(f"{name} must be a time, not {text!r}.") from None


def _number(text: str, name: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{name} must be a number, not {text!r}.") from None
