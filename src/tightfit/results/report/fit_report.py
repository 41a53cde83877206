"""The report of one fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import safe_lengths
from tightfit._utils.checks import listed
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.reporting import digits
from tightfit.reporting.page import Page, Section
from tightfit.reporting.plots import Draw, plain
from tightfit.results import summary
from tightfit.results.budget.questions import typical_budget
from tightfit.results.budget.table import Budget
from tightfit.results.conformity import Conformity, why_inconclusive
from tightfit.results.model import Model
from tightfit.results.report import sections
from tightfit.results.report.calibration import CalibrationTables
from tightfit.results.report.cover import Cover, with_unit
from tightfit.results.report.indications import left_column
from tightfit.results.report.wording import Wording, has_code, plain_term
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel

#: A larger matrix of correlations does not fit across a page.
MAX_CORRELATED = 10
#: Correlations are given to three decimals where they are near ±1 (JCGM 100:2008, 7.2.6).
CORRELATION_PLACE = -3
#: Significant digits of a standard uncertainty or of a statistic of the residuals.
STATISTIC_DIGITS = 3


def cover_for(model: Model, **given: Any) -> Cover:
    """The checked title, fields and units."""
    names = [model.response, *model.problem.names]
    if not isinstance(model, TableModel):
        return Cover.checked("Estimation report", names, **given)
    subtracted = model.difference or ()
    columns = [*model.inputs, *subtracted, left_column(model)]
    cover = Cover.checked("Calibration report", list(dict.fromkeys([*columns, *names])), **given)
    units = {cover.units[name] for name in subtracted if name in cover.units}
    if len(units) != 1:
        return cover
    return replace(cover, units={model.response: units.pop()} | cover.units)  # a difference has its columns' unit


@dataclass(frozen=True)
class FitReport:
    """What a fit has to say, and what the user adds. `Fit.report` describes the last five, of which
    `labels` holds the direction and the series.
    """

    model: Model
    solution: Solution
    notes: list[str]
    digest: str
    figures: Mapping[str, Draw]
    cover: Cover
    conformity: Any
    budget: Any
    tables: Any
    reference_column: str | None
    labels: Mapping[str, Any]

    def page(self) -> Page:
        """The results first, then the evidence for them, and last what is needed to repeat them."""
        model = self.model
        solution = self.solution
        worst = solution.estimate.worst_case
        guaranteed = bool(np.isfinite([worst.lower, worst.upper]).any())
        notes = list(map(self._plain, self.notes))
        advice = [note for note in notes if has_code(note)]
        figures = {self._plain(text): partial(self._drawn, draw) for text, draw in self.figures.items()}
        body = [
            *self._decisions(),
            sections.coverage_section(solution.risk, guaranteed=guaranteed),
            *([] if self._points is None else [self._points.observed(), self._points.corrections()]),
            *self._budgets(),
            self._parameters(),
            _correlation_section(solution, self._labels()),
            *sections.further_sections(self.tables, solution.risk),
            _tests_section(model, solution, [note for note in notes if note not in advice], self.cover),
            Section("Figures", figures=figures),
            sections.scope_section(),
        ]
        details = {
            "Model": model.title,
            "Noise": repr(model.stated_noise),
            **({"Further notes": " ".join(advice)} if advice else {}),
            **sections.settings_facts(solution.settings),
            **_sampling_facts(solution.estimate),
            "SHA-256 of the numbers read": self.digest,
        }
        body = [replace(section, heading=self._plain(section.heading)) for section in body]
        record = summary.as_dict(model, solution, self.notes)
        fields = self.cover.fields | self._range()
        return Page(self.cover.title, self._subtitle(), body, details, record, fields, self.cover.identifier)

    @cached_property
    def _plain(self) -> Wording:
        return Wording.of(self.model)

    def _subtitle(self) -> str:
        if not isinstance(self.model, TableModel):
            return self.model.title
        response = plain_term(self.model.response)
        return f"{response} as a function of {listed(self.model.inputs)}" if self.model.inputs else response

    def _range(self) -> dict[str, str]:
        if not isinstance(self.model, TableModel):
            return {}
        return {
            self.cover.label(f"Range of {name}", name): " to ".join(map(digits.shortest, ends))
            for name, ends in self.model.ranges.items()
        }

    @cached_property
    def _points(self) -> CalibrationTables | None:
        if not isinstance(self.model, TableModel) or not self.model.is_pointwise or self.model.is_censored:
            return None
        return CalibrationTables(self.model, self.solution, self.cover, self.reference_column, self.labels)

    def _budgets(self) -> list[Section]:
        given = self.budget
        if given is None:
            if not isinstance(self.model, TableModel) or self._points is None or not self.solution.risk:
                return []
            if self._points.has_every_row:
                return [_budget_section(self._points.middle_budget(), self._points.unit)]
            given = typical_budget(self.model, self.solution)
        found = list(given) if isinstance(given, list | tuple) else [given]
        if not all(
            isinstance(one, Budget) and one.is_whole and one.attrs["risk"] == self.solution.risk for one in found
        ):
            raise InputError("budget must be what this fit's budget() returned, or a list of such.")
        return [_budget_section(one, self.cover.units.get(one.attrs["measures"])) for one in found]

    def _labels(self) -> list[str]:
        """The parameters with their units. A formula names a slope after its input, whose unit is not the slope's."""
        inputs = self.model.inputs if isinstance(self.model, TableModel) else ()
        names = self.model.problem.names
        return [self.cover.label(plain_term(name), "" if name in inputs else name) for name in names]

    def _parameters(self) -> Section:
        header, *rows = summary.parameter_rows(self.model.problem, self.solution)
        header = [caption.replace(f" {digits.percent(self.solution.risk)}", "") for caption in header]
        rows = [[label, *row[1:]] for label, row in zip(self._labels(), rows, strict=True)]
        return Section("Parameters", [header, *rows], ["To use the model, take the values with all their digits."])

    def _decisions(self) -> list[Section]:
        given = self.conformity
        if given is None:
            return []
        found = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(one, Conformity) and one.risk == self.solution.risk for one in found):
            raise InputError("conformity must be what this fit's conformity() returned, or a list of such.")
        return [section for one in found for section in (self._decision(one), self._seen_outside(one.seen_outside))]

    def _seen_outside(self, seen: pd.DataFrame) -> Section:
        if not len(seen):
            return Section("")
        shown = seen[: sections.MAX_ROWS]
        *names, lower, upper = shown.columns
        columns = [[self._plain(self.cover.label(name)), *sections.column_texts(shown[name])] for name in names]
        limits = ([f"{limit:.{sections.TOLERANCE_DIGITS}g}" for limit in shown[side]] for side in (lower, upper))
        columns.append([self.cover.label("tolerance", self.model.response), *map(digits.span, *limits)])
        rows = [list(row) for row in zip(*columns, strict=True)]
        return Section("Readings outside the tolerance", rows, sections.cut_sentences(len(seen)))

    def _decision(self, found: Conformity) -> Section:
        limits = found.limits()[: sections.MAX_ROWS]
        captions = list(sections.TOLERANCE_CAPTIONS)
        if found.is_of_readings:
            captions = [self.cover.label(caption, self.model.response) for caption in captions]
        rows = [["", *captions]]
        for name, row in zip(found.names, limits.to_dict("records"), strict=False):
            rows.append([self._plain(name), *sections.tolerance_cells(row)])
        sentences = [*why_inconclusive(found), found.evidence(), *sections.cut_sentences(len(found.table))]
        if len(limits) > 1:
            sentences.append("The acceptance limits are for each row on its own. The decision is for all at once.")
        sentences.append(sections.rule_sentence(found.risk, of_readings=found.is_of_readings))
        return Section(f"Conformity: {found.decision}", rows, sentences)

    def _drawn(self, draw: Draw, ax: Any) -> None:
        """A figure with units on the axes that show an input or the response."""
        draw(ax)
        response = self.model.response
        names = {plain(name): name for name in self.cover.units}
        names |= {plain(text): response for text in (f"{response} less the fit", f"residual of {response}")}
        for axis in (ax.xaxis, ax.yaxis):
            text = axis.get_label_text()
            unit = ""
            if text in names and ax.get_gid() != "parameters":
                unit = plain(" ".join(["", *self.cover.label("", names[text]).split()]))
            axis.set_label_text(self._plain(text) + unit)


def _budget_section(budget: Budget, unit: str | None) -> Section:
    shown = budget.summary(with_probability=False, unit=unit)
    header, *rows = shown.rows
    header = [with_unit(caption, unit) if caption == "contribution" else caption for caption in header]
    figures = {"Each source's share of the variance": budget.plot} if len(budget) > 2 else {}
    return Section(shown.heading[0], [header, *rows], shown.sentences, figures=figures)


def _correlation_section(solution: Solution, labels: list[str]) -> Section:
    """Each parameter's standard uncertainty, and the lower triangle of their correlations."""
    heading = "Standard uncertainties and correlations"
    if not solution.risk:
        return Section(heading)
    if reason := solution.bands.unseen.reason:
        return Section(heading, sentences=[reason])
    names = solution.estimate.names
    _, root = solution.bands.moments()
    deviations = safe_lengths(root)
    if not np.isfinite(deviations).all():  # with two spare readings or fewer, a t distribution has no variance
        return Section(heading)
    rows = [["", "standard uncertainty"]]
    for label, deviation in zip(labels, deviations, strict=True):
        rows.append([label, digits.at_least(deviation, STATISTIC_DIGITS)])
    if not 1 < len(names) <= MAX_CORRELATED:
        return Section("Standard uncertainties", rows)
    directions = root / np.where(deviations > 0, deviations, 1.0)[:, None]
    correlations = directions @ directions.T
    rows[0] += map(plain_term, names[:-1])
    for j, row in enumerate(rows[1:]):
        row += [
            digits.nearest(value, CORRELATION_PLACE) if k < j else "" for k, value in enumerate(correlations[j, :-1])
        ]
    return Section(heading, rows, ["The further columns are correlation coefficients."])


def _tests_section(model: Model, solution: Solution, notes: list[str], cover: Cover) -> Section:
    """The assumptions with their tests, and the size of the residuals."""
    residuals = model.fitted_residuals(solution.params)
    count = max(model.reading_count(model.points(None, solution.params)), len(residuals))
    facts = {"Readings": f"{count:,}", "Parameters": f"{len(solution.params):,}"}
    # The rows that a reduced record keeps are no fair sample, and nor are those that are not censored.
    if count == len(residuals) and not np.isnan(residuals).any():
        spread = safe_lengths(residuals[None])[0] / count**0.5
        for caption, value in (("Root mean square residual", spread), ("Largest residual", np.abs(residuals).max())):
            facts[cover.label(caption, model.response)] = digits.at_least(value, STATISTIC_DIGITS)
    return Section("Assumptions and tests of fit", sentences=notes, facts=facts)


def _sampling_facts(box: Estimate) -> dict[str, str]:
    """How well the computation itself knows the joint limits. Readers take this for the coverage probability."""
    if not box.risk:
        return {}
    words = [str(box.certificate)]
    if box.certificate.confidence < 1:
        words.append("That confidence is in the random draws alone, and is not the coverage probability.")
    if box.certificate.radius_floor > 0:
        excess = 100 * (box.radius / box.certificate.radius_floor - 1)
        words.append(f"The box is at most {digits.at_least(excess, 2)} % wider than the smallest of its shape.")
    return {"Numerical accuracy": " ".join(words)}
