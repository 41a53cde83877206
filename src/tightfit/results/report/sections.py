"""The sections that the reports of one fit and of a production run have in common."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tightfit.errors import InputError
from tightfit.reporting import digits, export
from tightfit.reporting.columns import COLUMNS
from tightfit.reporting.page import Section
from tightfit.results.conformity import decision_rule
from tightfit.results.settings import Settings

#: A longer table is cut, since nobody reads more on paper. A file from `apply` holds any number of rows.
MAX_ROWS = 2000
#: Digits of its limits' width that a limit is printed to.
LIMIT_DIGITS = 3
#: Significant digits of a tolerance that was carried along the curve.
TOLERANCE_DIGITS = 8
CAPTIONS = {"worst_lower": "guaranteed lower", "worst_upper": "guaranteed upper"}
TOLERANCE_CAPTIONS = ("value", "tolerance", "acceptance limits")


def coverage_section(risk: float, *, guaranteed: bool) -> Section:
    """What the limits mean. This is the one place where the coverage probability is stated."""
    sentences = []
    if risk:
        sentences.append(
            f"The coverage probability is {digits.percent(risk)}. Each expanded uncertainty and each pair of limits "
            "holds with at least that probability, if the model and the assumptions below are right. Joint limits "
            "hold all at once."
        )
    if guaranteed:
        sentences.append(
            "Guaranteed limits hold for certain if the model is right and the errors are within their stated limits, "
            "whatever their distribution."
        )
    return Section("What the limits mean", sentences=[*sentences, "Limits are rounded outward."])


def scope_section() -> Section:
    """The statements that ISO/IEC 17025:2017, 7.8.2.1, asks of every report."""
    sentence = (
        "The results relate only to the items that are named here, at the time and under the conditions of the "
        "measurement. This report may be reproduced only in full, unless the laboratory approves."
    )
    return Section("Scope", sentences=[sentence])


def rule_sentence(risk: float, *, of_readings: bool) -> str:
    """The decision rule, without stating the coverage probability again."""
    return f"Decision rule. {decision_rule(risk, 'the coverage probability', of_readings=of_readings)}"


def table_section(heading: str, table: pd.DataFrame, risk: float, shown: int = LIMIT_DIGITS) -> Section:
    """A table with the five usual columns. A value has `shown` digits of its limits' width."""
    if not len(table):
        return Section(heading)
    rows = list(export.as_rows(table.head(MAX_ROWS), shown))
    # With no distribution the probable limits are the guaranteed ones over again.
    kept = [k for k, name in enumerate(rows[0]) if risk or name not in ("lower", "upper")]
    rows[0] = [CAPTIONS.get(name, name) for name in rows[0]]
    return Section(heading, [[row[k] for k in kept] for row in rows], cut_sentences(len(table)))


def column_texts(column: pd.Series) -> list[str]:
    """Values as a user would have typed them, with numbers all down to the same place."""
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    return digits.as_written(column.to_numpy())


def cut_sentences(count: int) -> list[str]:
    """A sentence for a table of `count` rows, if it had to be cut."""
    if count > MAX_ROWS:
        return [f"These are the first {MAX_ROWS:,} rows of {count:,}."]
    return []


def further_sections(tables: Any, risk: float) -> list[Section]:
    """The tables that a user added, by their headings."""
    if tables is None:
        return []
    usable = isinstance(tables, Mapping) and all(
        isinstance(table, pd.DataFrame) and set(COLUMNS) <= set(table.columns) for table in tables.values()
    )
    if not usable:
        raise InputError("tables must be a dict from headings to tables such as those of predict or inverse.")
    return [table_section(str(name)[:1].upper() + str(name)[1:], table, risk) for name, table in tables.items()]


def tolerance_cells(limits: Mapping[str, Any]) -> list[str]:
    """The value, the tolerance and the acceptance limits in one row of `Conformity.limits`."""
    place = digits.last_place(limits["upper"] - limits["lower"], limits["value"], LIMIT_DIGITS)
    tolerance = digits.span(*(digits.shortest(limits[f"tolerance_{side}"]) for side in ("lower", "upper")))
    accepted = "none"
    if limits["accept_lower"] <= limits["accept_upper"]:  # rounded inward, so that no printed limit accepts too much
        accepted = digits.span(digits.above(limits["accept_lower"], place), digits.below(limits["accept_upper"], place))
    return [digits.nearest(limits["value"], place), tolerance, accepted]


def settings_facts(settings: Settings) -> dict[str, str]:
    """The options that are needed to repeat a fit."""
    return {
        **settings.given,
        "Options": (
            f"risk={settings.risk:g}, confidence={settings.confidence:g}, scale={settings.scale}, "
            f"method={settings.method}, rng={settings.seed}"
        ),
    }
