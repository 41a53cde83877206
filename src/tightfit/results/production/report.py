"""The one report of a production run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.checks import listed
from tightfit.errors import InputError
from tightfit.reporting.page import Page, Section
from tightfit.reporting.plots import plot_units
from tightfit.results.production.questions import DECISION_COLUMNS, SEEN_OUTSIDE
from tightfit.results.production.units import ProductionRun, unit_labels, unit_name
from tightfit.results.report import sections
from tightfit.results.report.cover import Cover
from tightfit.results.report.wording import plain_term

#: The first few parameters are drawn across the units. More would bury the tables.
DRAWN_PARAMETERS = 4
#: Digits of its limits' width that a value is printed to, which leave room for cancellation between the terms.
VALUE_DIGITS = 8
DECISIONS = ("fail", "inconclusive", "pass")


def run_page(
    run: ProductionRun[Any],
    table: pd.DataFrame,
    risk: float,
    notes: list[str],
    cover: Cover,
    conformity: Any,
    tables: Any,
    record: Any,
) -> Page:
    """The decisions, every unit's parameters, and the units that failed. `table` is that of `Fits`."""
    recipe = run.recipe
    fitted = table[table["error"] == ""].drop(columns="error")
    errors = table["error"].droplevel(-1)
    failures = [f"{unit_name(unit, run.by)}: {error}" for unit, error in errors.items() if error]
    count = len(fitted.index.droplevel(-1).unique())
    guaranteed = np.isfinite(fitted[["worst_lower", "worst_upper"]]).any(axis=None)
    body = [
        _decisions(conformity, run.by, risk),
        sections.coverage_section(risk, guaranteed=guaranteed),
        Section("Units that could not be fitted", sentences=failures),
        Section("Figures", figures=_figures(fitted, run, risk, cover)),
        sections.table_section(
            "Parameters, with joint limits for each unit", fitted.rename(index=plain_term, level=-1), risk, VALUE_DIGITS
        ),
        *sections.further_sections(tables, risk),
        Section("Assumptions", sentences=[*notes, "Each unit was fitted by itself."]),
        sections.scope_section(),
    ]
    fields = cover.fields | {"Units fitted": f"{count:,} of {count + len(failures):,}"}
    if cover.units:
        fields["Units of measurement"] = ", ".join(map(cover.label, cover.units))
    details = {"Model": recipe.title, "Noise": repr(recipe.noise), **sections.settings_facts(run.settings)}
    return Page(cover.title, f"One fit for each {listed(run.by)}", body, details, record, fields, cover.identifier)


def _decisions(table: Any, by: Sequence[str], risk: float) -> Section:
    """The units that did not pass come first, so that a table that is cut still has them."""
    if table is None:
        return Section("")
    if not isinstance(table, pd.DataFrame) or not set(DECISION_COLUMNS) <= set(table.columns):
        raise InputError("conformity must be the table that this run's conformity() returned.")
    ordered = table.sort_values("decision", key=lambda column: column.map(DECISIONS.index), kind="stable")
    shown = ordered[: sections.MAX_ROWS]
    rows = [[*by, "decision", "quantity", *sections.TOLERANCE_CAPTIONS]]
    for unit, row in zip(shown.index, shown.to_dict("records"), strict=True):
        cells = ["", "", ""] if row["error"] else sections.tolerance_cells(row)
        rows.append([*map(str, unit_labels(unit, by)), row["decision"], plain_term(row["quantity"]), *cells])
    if SEEN_OUTSIDE in table:
        seen = ["readings seen outside", *("" if np.isnan(count) else f"{count:,.0f}" for count in shown[SEEN_OUTSIDE])]
        rows = [[*row, cell] for row, cell in zip(rows, seen, strict=True)]
    counts = table["decision"].value_counts()
    tally = ", ".join(f"{counts[decision]:,} {decision}" for decision in reversed(DECISIONS) if decision in counts)
    sentences = [*sections.cut_sentences(len(table)), sections.rule_sentence(risk, of_readings=SEEN_OUTSIDE in table)]
    return Section(f"Conformity: {tally}", rows, sentences)


def _figures(fitted: pd.DataFrame, run: ProductionRun[Any], risk: float, cover: Cover) -> dict[str, Any]:
    figures = {}
    for name in fitted.index.get_level_values(-1).unique()[:DRAWN_PARAMETERS]:
        label = cover.label(plain_term(name), "" if name in run.recipe.inputs else name)
        draw = partial(plot_units, fitted.xs(name, level=-1), risk, (listed(run.by), label))
        figures[f"The parameter {plain_term(name)}, unit by unit."] = draw
    return figures
