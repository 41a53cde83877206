"""The tables of a certificate: what was observed at each calibration point, and the corrections that were fitted."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.reporting import digits
from tightfit.reporting.page import Section
from tightfit.results.budget.table import Budget
from tightfit.results.report.cover import Cover, with_unit
from tightfit.results.report.indications import Indications, column_of
from tightfit.results.report.point_budgets import PointBudgets, labelling_inputs
from tightfit.results.report.wording import plain_term
from tightfit.results.set_points import point_numbers
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel

#: Up to this many points are all listed, which takes two pages. Of more, a page's worth are.
ALL_POINTS = 80
CHOSEN_POINTS = 25
#: A sensor's errors in temperature are given in millikelvin, if none is larger than this many kelvin.
LARGEST_IN_MILLIKELVIN = 1.0

#: A table's columns of text, by their captions.
Columns = dict[str, list[str]]


class CalibrationTables:
    """The sections on the calibration points of a fit.

    Args:
        model, solution, cover: the fit, and its units.
        reference_column: as for `Fit.report`.
        labels: its arguments `direction` and `series`, by those names.
    """

    def __init__(
        self,
        model: TableModel,
        solution: Solution,
        cover: Cover,
        reference_column: str | None,
        labels: Mapping[str, Any],
    ) -> None:
        self._model = model
        self._solution = solution
        self._cover = cover
        numbered = {role: _label_numbers(model, role, given) for role, given in labels.items()}
        self._labels = {role: numbers for role, numbers in numbered.items() if numbers is not None}
        apart = labelling_inputs(model, self._labels)
        self._indications = found = Indications.of(model, solution.params, cover.units, reference_column, apart)

        # The inputs that tell the points apart. If the reading is one of them, the reference stands in for it.
        names = [found.reference, *(name for name in model.inputs if name not in (*apart, found.reading))]
        self._settings = [name for name in dict.fromkeys(names) if name is not None]
        if found.reference == found.reading:
            self._settings.remove(found.reading)
        self._point = point_numbers(self._frame(self._settings))

        unit = cover.units.get(found.measurand)
        is_converted = not found.is_one_quantity and found.measurand != found.reading
        is_fine = is_converted and unit in ("°C", "K") and np.abs(found.errors).max() < LARGEST_IN_MILLIKELVIN
        self.unit, self._scale = ("mK", 1000.0) if is_fine else (unit, 1.0)

    def _frame(self, names: list[str]) -> pd.DataFrame:
        columns = {name: column_of(self._model, name).array for name in names}
        return pd.DataFrame(columns, pd.RangeIndex(len(self._model.y)))

    @cached_property
    def has_every_row(self) -> bool:
        """Whether the fit kept all its rows. Those of a reduced record are no fair sample of any point."""
        return self._model.reading_count(self._model.points(None, self._solution.params)) <= len(self._model.y)

    @cached_property
    def _budgets(self) -> PointBudgets:
        return PointBudgets(self._model, self._solution, self._indications, self._point, self._labels)

    def middle_budget(self) -> Budget:
        """That of the error of indication at the point in the middle of the table."""
        listed = _listed(self._point)
        middle = len(listed) // 2
        means = _means(self._frame(self._settings), self._point).loc[listed]
        places = [f"{name} = {self._texts(name, means[name])[middle]}" for name in self._settings]
        quantity = f"the error at {', '.join(places)}" if places else "the error"
        return self._budgets.of(listed[middle], quantity, self._scale)

    def observed(self) -> Section:
        """A row for each calibration point, with the error of indication and its uncertainty."""
        if not self.has_every_row:
            return Section("")
        listed = _listed(self._point)
        names = list(dict.fromkeys([*self._settings, self._indications.reading]))
        means = _means(self._frame(names), self._point).loc[listed]
        counts = np.bincount(self._point)[listed]
        columns = {self._caption(name): self._texts(name, means[name]) for name in names}
        if np.ptp(counts):
            columns["Count"] = [f"{count:,}" for count in counts]
        results, explanations = self._probable_errors(listed) if self._solution.risk else self._bounded_errors(listed)

        sentences = [self._indications.meaning()]
        if counts.max() > 1:
            count = "its count of" if np.ptp(counts) else f"{counts[0]:,}"
            sentences.append(f"Each point shows the mean of {count} readings.")
        sentences = [" ".join([*sentences, *_chosen_sentences(self._point)]), *explanations]
        return Section("Calibration points", _rows(columns | results), sentences)

    def _probable_errors(self, listed: Ints) -> tuple[Columns, list[str]]:
        budgets = self._budgets
        printed = [budgets.of(number, "", self._scale).printed for number in listed]
        errors = {"Error": [one.value for one in printed]}
        sensitivities = pd.Series(np.abs(self._indications.by_response)).groupby(self._point).max()
        ranges = budgets.ranges.mul(self._scale * sensitivities, axis=0).loc[listed].dropna(axis=1, how="all")
        for name, widths in ranges.items():
            places = [int(Decimal(one.expanded).as_tuple().exponent) for one in printed]
            texts = map(digits.in_column, widths, places)
            errors[name.capitalize()] = ["" if text == "nan" else text for text in texts]
        errors["Expanded uncertainty"] = [one.expanded for one in printed]

        counted = checks.listed(["resolution", "repeatability", *ranges.columns])
        sentences = [
            "The expanded uncertainty is k times the standard uncertainty of the error. It has every stated source, "
            f"and the device's {counted} for a single reading."
        ]
        if budgets.step:
            step = f"{digits.shortest(budgets.step)} {self._cover.units.get(self._indications.reading, '')}".strip()
            sentences.append(f"The resolution is taken to be {step}, as the readings show it.")
        if self._indications.reference is not None and not budgets.has_systematic_error:
            sentences.append("No systematic error was stated for the reference, so none is included.")
        if budgets.offsets.any():
            sentences.append("The errors are corrected for the stated biases of the measurement.")
        return self._with_units(errors) | {"k": [one.factor for one in printed]}, [" ".join(sentences)]

    def _bounded_errors(self, listed: Ints) -> tuple[Columns, list[str]]:
        found = self._indications
        limits = np.abs(self._model.residual_limits(self._model.noise, len(found.errors))).max(axis=0)
        rows = pd.DataFrame({"error": found.errors, "limit": limits * np.abs(found.by_response)})
        means = self._scale * rows.groupby(self._point).mean().loc[listed]
        errors, halves = zip(*map(digits.with_uncertainty, means["error"], means["limit"]), strict=True)
        columns = self._with_units({"Error": list(errors), "Error limit": list(halves)})
        return columns, ["The error limit is the sum of the stated limits on one reading, as ± about the error."]

    def _with_units(self, columns: Columns) -> Columns:
        return {with_unit(name, self.unit): [*map(_positional, texts)] for name, texts in columns.items()}

    def corrections(self) -> Section:
        """What the fitted curve adds to a reading at each point, if the instrument shows the measurand itself."""
        model = self._model
        found = self._indications
        if not found.is_one_quantity:
            return Section("")
        inputs = self._frame(list(model.inputs))
        point = point_numbers(self._frame([*self._settings, *labelling_inputs(model, self._labels)]))
        means = _means(inputs, point).loc[_listed(point)]
        columns = {self._caption(name): self._texts(name, means[name]) for name in model.inputs}
        table = self._solution.each(model.at(means, self._solution.params), None)

        fitted = table["value"].to_numpy()
        if model.difference is None:
            fitted = fitted - means[found.reading if found.reading in means else found.reference].to_numpy(float)
        columns |= self._with_units(_uncertain(-found.by_response[0] * fitted, table, self._solution.risk))
        half_width = "expanded uncertainty" if self._solution.risk else "guaranteed limit"
        sentence = (
            f"Add the correction to a reading to get the reference's value. The {half_width} is that of the fitted "
            "curve, as ± about each correction on its own. A later reading has its own error as well."
        )
        return Section("Corrections from the fitted curve", _rows(columns), [sentence, *_chosen_sentences(point)])

    def _caption(self, name: str) -> str:
        roles = {self._indications.reading: "Reading", self._indications.reference: "Reference"}
        role = roles.get(name, name)
        return self._cover.label(role if role.lower() == name.lower() else f"{role} ({plain_term(name)})", name)

    def _texts(self, name: str, means: pd.Series) -> list[str]:
        """A mean, or a computed reading, has endless digits. It is cut one place beyond those that mean something."""
        if means.dtype.kind != "f":
            return [str(value) for value in means]
        column = column_of(self._model, name)
        written = min(Decimal(text).as_tuple().exponent for text in digits.as_written(column[:ALL_POINTS]))
        scatter = np.abs(self._indications.errors - np.median(self._indications.errors)).max()
        if name == self._indications.reading:
            scatter /= np.abs(self._indications.by_reading).max() or 1.0
        elif name != self._indications.reference:
            scatter = 0.0
        return digits.as_written(means.to_numpy(), max(int(written) - 1, digits.last_place(scatter, means.abs().max())))


def _label_numbers(model: TableModel, role: str, given: Any) -> Ints | None:
    """A number for each fitted row's direction or series. By default the fit's column of that name gives it."""
    frame = model.data.frame
    if given is None:
        given = next((name for name in frame if str(name).lower() == role), None)
        if given is None:
            return None
    if isinstance(given, str):
        if given not in frame:
            raise InputError(
                f"{role} names {given!r}, and the fit kept only {checks.listed(list(frame))}. "
                f"Give the labels themselves, as in {role}=data[{given!r}]."
            )
        given = frame[given]
    labels = np.asarray(given, object)
    if labels.ndim == 1 and len(labels) > len(frame):
        raise InputError(
            f"{role} has {len(labels):,} labels, and needs one for each of the {len(frame):,} fitted rows. Leave out "
            "those of the rows that where= or skip_bad_rows= passed over. If you fitted a DataFrame, pass "
            f"{role}=data.loc[fit.residuals.index, {getattr(given, 'name', None) or role!r}]."
        )
    if labels.shape != (len(frame),) or pd.isna(labels).any():
        raise InputError(f"{role} must be a column's name, or a label for each of the {len(frame):,} fitted rows.")
    return pd.factorize(labels)[0]


def _means(frame: pd.DataFrame, point: Ints) -> pd.DataFrame:
    """By point: the value that its rows have in common, or else their mean."""
    groups = frame.groupby(point)
    means = frame.iloc[np.unique(point, return_index=True)[1]].reset_index(drop=True)
    for name in frame:
        if groups[name].nunique().max() > 1:
            means[name] = groups[name].mean().astype(float)
    return means


def _listed(point: Ints) -> Ints:
    count = point.max() + 1
    return np.arange(count) if count <= ALL_POINTS else np.linspace(0, count - 1, CHOSEN_POINTS).round().astype(int)


def _chosen_sentences(point: Ints) -> list[str]:
    count = point.max() + 1
    return [f"These are {CHOSEN_POINTS} evenly chosen points of {count:,}."] if count > ALL_POINTS else []


def _rows(columns: Columns) -> list[list[str]]:
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _positional(text: str) -> str:
    """Without an exponent where that stays short, so that the numbers of a column look alike."""
    if "e-" not in text:
        return text
    plain = f"{Decimal(text):f}"
    return plain if len(plain) <= digits.WRITTEN_DIGITS else text


def _uncertain(corrections: Floats, table: pd.DataFrame, risk: float) -> Columns:
    """The corrections and the half-widths about them. Those are rounded up, and cover the rounding of the former."""
    value = table["value"].to_numpy()
    probable = np.maximum(table["upper"] - value, value - table["lower"])
    guaranteed = np.maximum(table["worst_upper"] - value, value - table["worst_lower"])
    printed, halves = zip(*map(digits.with_uncertainty, corrections, probable), strict=True)
    columns = {"Correction": list(printed), "Expanded uncertainty" if risk else "Guaranteed limit": list(halves)}
    if risk and np.isfinite(guaranteed).any():
        limits = guaranteed + np.abs(np.array(printed, float) - corrections)
        columns["Guaranteed limit"] = [digits.at_least(limit, digits.UNCERTAINTY_DIGITS) for limit in limits]
    return columns
