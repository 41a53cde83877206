"""A quantity as text, as a figure and as a report."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit.errors import InputError
from tightfit.reporting import digits, export, plots
from tightfit.reporting.summary import Summary, limit_rows
from tightfit.results.conformity import Conformity
from tightfit.results.quantities.equation import Equation
from tightfit.results.quantities.evaluation import Evaluation
from tightfit.results.report.cover import Cover, CoverKeywords

#: The text of a longer array shows only so many elements, so that looking at one costs little.
SHOWN_ELEMENTS = 10
#: A histogram has so many bars, and leaves out this share of the draws on each side.
BARS = 80
CUT_TAIL = 0.001


def summary_of(equation: Equation, name: str | None, evaluated: Callable[[], Evaluation]) -> Summary:
    """The limits of the first elements, rounded outward."""
    evaluation = evaluated()
    sentences = []
    if equation.size > SHOWN_ELEMENTS:
        evaluation = evaluation.of_rows(np.arange(SHOWN_ELEMENTS))
        sentences.append(f"These are the first of {equation.size:,} elements.")
    table = evaluation.table
    if "status" in table:
        sentences.append("Some of it lies outside a calibrated range, where nothing has checked the model.")
    labels = [name or "quantity"] if equation.count is None else list(map(str, table.index))
    value, *limits = table.iloc[:, :5].to_numpy(float).T
    rows = limit_rows(labels, value, evaluation.risk, (limits[0], limits[1]), (limits[2], limits[3]))
    rows[0] = [caption.removeprefix("joint ") for caption in rows[0]]
    return Summary([name or "Quantity"], rows, sentences)


def plotted(evaluation: Evaluation, label: str, ax: Any) -> Any:
    """A bar for each element of an array. One value has its limits, over a histogram if it has a distribution."""
    table = evaluation.table
    unknowns = evaluation.unknowns
    if len(table) > 1:
        return plots.plot_bands(np.arange(len(table)), table, evaluation.risk, ("element", label), ax, line=False)
    ax = plots.axes(ax)
    if evaluation.risk and not unknowns.is_limited.any():
        draws = evaluation.joint().trials(unknowns.at(slice(None))).values[0]
        draws = draws[np.isfinite(draws)]
        ax.hist(draws, BARS, range=tuple(np.quantile(draws, [CUT_TAIL, 1 - CUT_TAIL])), density=True, color="0.75")
        ax.set_ylabel("probability density")
    else:
        ax.plot(evaluation.values, [0.5], "o", color="C0", label="value")
        ax.set(ylim=(0, 1), yticks=[])
    pairs = [(["lower", "upper"], digits.percent(evaluation.risk), "-")] if evaluation.risk else []
    pairs.append((["worst_lower", "worst_upper"], "guaranteed", "--"))
    for columns, caption, style in pairs:
        limits = table[columns].to_numpy()[0]
        if np.isfinite(limits).any():
            ax.vlines(limits[np.isfinite(limits)], 0, 1, "C0", style, label=caption, transform=ax.get_xaxis_transform())
    ax.set_xlabel(plots.plain(label))
    if ax.collections:
        plots.legend(ax)
    return ax


def write_report(
    path: Any, evaluation: Evaluation, table: pd.DataFrame, name: str, conformity: Any, given: CoverKeywords
) -> None:
    """The limits, any decision, the budget of a single value, and the fits that it is traceable to."""
    from tightfit.reporting.page import Page, Section, write_page
    from tightfit.results.report.sections import coverage_section, rule_sentence, table_section

    if conformity is not None and not isinstance(conformity, Conformity):
        raise InputError("conformity must be what the method of that name returned.")
    cover = Cover.checked("Measurement result", [name], **given)
    risk = evaluation.risk
    sections = [
        table_section(cover.label(name), table, risk),
        coverage_section(risk, guaranteed=bool(np.isfinite(table[["worst_lower", "worst_upper"]]).any(axis=None))),
    ]
    record: dict[str, Any] = {"name": name, "risk": risk, "limits": export.as_records(table)}
    if conformity is not None:
        rows = list(export.as_rows(conformity.limits()))
        sections.append(
            Section("Conformity", rows, [repr(conformity), rule_sentence(conformity.risk, of_readings=False)])
        )
        record["conformity"] = conformity.to_dict()
    if len(table) == 1 and np.isfinite(evaluation.uncertainties[0]):
        budget = evaluation.budget(name, name)
        summary = budget.summary(with_probability=False, unit=cover.units.get(name))
        sections.append(Section("Uncertainty budget", summary.rows, summary.sentences))
        record["budget"] = budget.record()
    fits = [[fit.fit.model.title, fit.fit.data_digest()] for fit in evaluation.unknowns.fits.values()]
    sections.append(Section("Calibrations", [["model", "SHA-256 of the data"], *fits] if fits else []))
    sections.append(Section("Figure", figures={name: partial(plotted, evaluation, cover.label(name))}))
    write_page(path, Page(cover.title, name, sections, {}, record, cover.fields))
