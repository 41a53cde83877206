"""The decision that `--tolerance` asks for, of one fit or of every unit of a run."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tightfit.cli.options import Sides

_WIDTH = 100  # characters, as in a summary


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

    table = conformity.limits().rename_axis("quantity").assign(decision=conformity.decision)
    rows = [["quantity", "tolerance", "acceptance limits"]]
    for name, row in table.iterrows():
        rows.append([str(name), f"{row['tolerance_lower']:.15g} to {row['tolerance_upper']:.15g}", _accepted(row)])
    text = "\n".join(
        [f"Conformity: {conformity!r}", "", *digits.aligned(rows), "", textwrap.fill(conformity.rule, _WIDTH)]
    )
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
