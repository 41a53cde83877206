"""The further questions that options ask of a result: predictions, inverse readings, budgets and decisions."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tightfit.cli.options import Sides
from tightfit.errors import InputError

QUANTITY_HELP = (
    "A parameter; inputs such as x=5,day=A for a prediction; the response, as in y=11, for its inverse; or a system's "
    "dc_gain."
)
_WIDTH = 100  # characters, as in a summary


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
        tables["inverse"] = result.inverse(_by_output(result, inverse) if _has_outputs(result) else inverse)
    return tables


def _has_outputs(result: Any) -> bool:
    return hasattr(result, "outputs")


def _by_output(fit: Any, readings: list[float]) -> dict[str, list[float]]:
    count = len(fit.outputs)
    if len(readings) % count:
        raise InputError(f"Give an --inverse for each of {fit.model.response}, in that order.")
    return {name: readings[k::count] for k, name in enumerate(fit.outputs)}


def _predictions(fit: Any, file: Any) -> Any:
    """Each row is labelled by its line and its inputs, or for a run, by its unit and its line."""
    is_run = isinstance(fit, Mapping)
    if is_run or _has_outputs(fit):
        return fit.predict(file)
    frame = fit.model.read_inputs(file, None).frame
    return fit.predict(frame).set_index([frame.index, *(frame[name] for name in frame)])


def asked_budget(fit: Any, text: str, **readings: Any) -> Any:
    """The budget for a text that `QUANTITY_HELP` describes. `readings` are further arguments of `budget`."""
    if not hasattr(fit, "budget"):
        raise InputError("A budget is for one result of fit or curve. Choose one unit of a run with --where.")
    if fit.model.kind == "system":
        if any(value for name, value in readings.items() if (name, value) != ("mean_of", 1)):
            raise InputError("A system's budget is for a parameter or dc_gain, and takes no options for a reading.")
        return fit.budget(text)
    if text in fit.problem.names or "=" not in text:
        return fit.budget(text, **readings)
    if _has_outputs(fit):
        output, _, inputs = text.partition(":")
        if not inputs:
            raise InputError(f"Name the output first, as in {next(iter(fit.outputs))}:{text}.")
        return asked_budget(fit[output.strip()], inputs, **readings)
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


@dataclass(frozen=True)
class Judgement:
    """A decision in each form that a command puts out.

    Attributes:
        conformity: what the result's `conformity` returned.
        passes: whether every unit passes.
        table: for CSV.
        plain: for JSON.
        text: for a terminal.
    """

    conformity: Any
    passes: bool
    table: Any
    plain: Any
    text: str


def judged(result: Any, tolerances: dict[str, Sides] | None) -> Judgement | None:
    """The decision on all the tolerances at once, if there are any."""
    if tolerances is None:
        return None
    lower = [-math.inf if low is None else low for low, _ in tolerances.values()]
    upper = [math.inf if high is None else high for _, high in tolerances.values()]
    conformity = result.conformity(list(tolerances), lower=lower, upper=upper)
    if isinstance(result, Mapping):
        return _of_run(conformity, result)
    return _of_fit(conformity)


def _of_fit(conformity: Any) -> Judgement:
    from tightfit.reporting import digits
    from tightfit.results.conformity import why_inconclusive

    table = conformity.limits().rename_axis("quantity").assign(decision=conformity.decision)
    rows = [["quantity", "tolerance", "acceptance limits"]]
    for name, row in table.iterrows():
        rows.append([str(name), f"{row['tolerance_lower']:.15g} to {row['tolerance_upper']:.15g}", _accepted(row)])
    head = [f"Conformity: {conformity!r}", *(textwrap.fill(reason, _WIDTH) for reason in why_inconclusive(conformity))]
    text = "\n".join([*head, "", *digits.aligned(rows), "", textwrap.fill(conformity.rule, _WIDTH)])
    return Judgement(conformity, conformity.decision == "pass", table, conformity.to_dict(), text)


def _accepted(row: Any) -> str:
    """The acceptance limits, rounded inward."""
    from tightfit.reporting import digits

    if math.isnan(row["accept_lower"]):
        return "none: the uncertainty is too large"
    place = digits.last_place(row["upper"] - row["lower"], row["value"], 3)
    return f"{digits.above(row['accept_lower'], place)} to {digits.below(row['accept_upper'], place)}"


def _of_run(table: Any, fits: Any) -> Judgement:
    from tightfit.reporting import digits, export
    from tightfit.results.conformity import decision_rule
    from tightfit.results.production.units import unit_labels

    counts = Counter(table["decision"])
    tally = ", ".join(f"{counts[decision]:,} {decision}" for decision in ("pass", "fail", "inconclusive"))
    by = table.index.names
    rows = [[*by, "decision", "nearest to its limit"]]
    rows += [
        [*map(str, unit_labels(unit, by)), row["decision"], str(row["quantity"])] for unit, row in table.iterrows()
    ]
    rule = decision_rule(fits.risk)
    text = "\n".join([f"Conformity: {tally}.", "", *digits.aligned(rows), "", textwrap.fill(rule, _WIDTH)])
    plain = {"rule": rule, "units": export.as_records(table)}
    return Judgement(table, counts["pass"] == len(table), table, plain, text)
