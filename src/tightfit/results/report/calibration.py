"""The table of a certificate: reference, reading, correction and expanded uncertainty at each point."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.reporting import digits
from tightfit.reporting.page import Section
from tightfit.results.report.cover import Cover
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel

#: Up to this many points are all listed, which takes two pages. Of more, a page's worth are.
ALL_POINTS = 80
CHOSEN_POINTS = 25
#: With no units to go by, a reading and its reference are one quantity if they differ by at most this share of the
#: largest. An instrument that is further off is showing something else.
SAME_QUANTITY = 0.2
_ADD_IT = "Add it to a reading to get the reference's value."
_NAMES_A_REFERENCE = re.compile(r"(?<![a-z])(ref|reference|standard|std|true|nominal|actual)(?![a-z])", re.IGNORECASE)


class Listed(NamedTuple):
    """The listed points: their inputs, the mean and the number of their readings, and the number of all points."""

    inputs: pd.DataFrame
    readings: Floats
    counts: np.ndarray
    total: int


class Corrections(NamedTuple):
    """The correction at each point, a sentence on its meaning, and the part that each column plays in it."""

    values: Floats
    meaning: str
    roles: dict[str | None, str]


def _points(model: TableModel) -> Listed:
    inputs = model.data.frame[list(model.inputs)].reset_index(drop=True)
    point = np.zeros(len(inputs), int)
    if model.inputs:
        point = inputs.groupby(list(model.inputs), observed=True).ngroup().to_numpy()
    _, first, counts = np.unique(point, return_index=True, return_counts=True)
    means = np.bincount(point, model.y) / counts
    listed = np.arange(len(first))
    if len(first) > ALL_POINTS:
        listed = np.linspace(0, len(first) - 1, CHOSEN_POINTS).round().astype(int)
    return Listed(inputs.iloc[first[listed]], means[listed], counts[listed], len(first))


def _reference_name(model: TableModel, given: str | None) -> str | None:
    """The column of reference values. It is the one input, unless the user or the names say that it is the response."""
    if given is not None and given not in (*model.inputs, model.response):
        raise InputError(f"reference_column must be one of the model's columns, not {given!r}.")
    if given is not None or len(model.inputs) != 1:
        return given
    name = model.inputs[0]
    is_column = model.response in model.data.frame  # and not a term such as log(reference)
    if is_column and _NAMES_A_REFERENCE.search(model.response) and not _NAMES_A_REFERENCE.search(name):
        return model.response
    return name if name in model.ranges and name not in model.origins else None


def _is_one_quantity(model: TableModel, cover: Cover, inputs: pd.DataFrame, fitted: Floats) -> bool:
    """Whether the response and the one input measure the same thing, so that their difference means something."""
    if len(model.inputs) != 1 or inputs.dtypes.iloc[0].kind not in "iuf":
        return False
    units = [cover.units.get(name) for name in (model.inputs[0], model.response)]
    if None not in units and units[0] != units[1]:
        return False
    x = inputs.iloc[:, 0].to_numpy(float)
    return bool(np.abs(fitted - x).max() <= SAME_QUANTITY * np.abs(x).max())


def _of_readings(
    model: TableModel, cover: Cover, points: Listed, fitted: Floats, reference_column: str | None
) -> Corrections:
    """Where the response is a reading or a reference."""
    reference = _reference_name(model, reference_column)
    response = model.response
    if reference is None or not _is_one_quantity(model, cover, points.inputs, fitted):
        corrections = fitted - points.readings
        meaning = (
            f"The correction is the fitted {response} less the observed one. It brings that reading onto the curve, "
            "and does not apply to later readings: for those, use the model."
        )
    else:
        name = model.inputs[0]
        corrections = fitted - points.inputs[name].to_numpy(float)
        difference = f"the fitted {response} less {name}"
        if reference == name:
            corrections = -corrections
            difference = f"{name} less the fitted {response}"
        meaning = f"The correction is {difference}. {_ADD_IT}"

    reading = model.inputs[0] if reference == response and len(model.inputs) == 1 else response
    return Corrections(corrections, meaning, {reading: "Reading", reference: "Reference"})


def _of_differences(
    model: TableModel, columns: tuple[str, str], fitted: Floats, reference_column: str | None
) -> Corrections:
    """Where the response is a reading less its reference, or the reverse. The fit is then the correction itself."""
    if reference_column not in (None, *columns):
        raise InputError(f"reference_column must be {columns[0]!r} or {columns[1]!r}, not {reference_column!r}.")

    def likeness_to_reference(name: str) -> tuple[bool, ...]:
        is_named_so = bool(_NAMES_A_REFERENCE.search(name))
        return name == reference_column, is_named_so, name in model.inputs, name == columns[1]

    reading, reference = sorted(columns, key=likeness_to_reference)
    return Corrections(
        fitted if reference == columns[0] else -fitted,
        f"The correction is {reference} less {reading}, as fitted. {_ADD_IT}",
        {reading: "Reading", reference: "Reference", model.response: "Difference"},
    )


def _texts(column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    return digits.as_written(column.to_numpy())


def _positional(text: str) -> str:
    """Without an exponent where that stays short, so that the numbers of a column look alike."""
    plain = f"{Decimal(text):f}"
    return plain if "e-" in text and len(plain) <= digits.WRITTEN_DIGITS else text


def _uncertain(corrections: Floats, table: pd.DataFrame, risk: float) -> dict[str, list[str]]:
    """The corrections and the half-widths about them. Those are rounded up, and cover the rounding of the former."""
    value = table["value"].to_numpy()
    halves = {}
    if risk:
        halves["Expanded uncertainty"] = np.maximum(table["upper"] - value, value - table["lower"]).to_numpy()
    guaranteed = np.maximum(table["worst_upper"] - value, value - table["worst_lower"]).to_numpy()
    if not risk or np.isfinite(guaranteed).any():
        halves["Guaranteed limit"] = guaranteed
    columns: dict[str, list[str]] = {"Correction": [], **{name: [] for name in halves}}
    for row, correction in enumerate(corrections):
        place = digits.last_place(min(half[row] for half in halves.values()), correction, digits.UNCERTAINTY_DIGITS)
        printed = digits.nearest(correction, place)
        moved = float(abs(Decimal(printed) - Decimal(correction)))
        columns["Correction"].append(_positional(printed))
        for name, half in halves.items():
            columns[name].append(_positional(digits.at_least(half[row] + moved, digits.UNCERTAINTY_DIGITS)))
    return columns


def _sentences(model: TableModel, solution: Solution, points: Listed, correction: str) -> list[str]:
    sentences = [correction]
    half_width = "expanded uncertainty" if solution.risk else "guaranteed limit"
    sentences.append(
        f"The {half_width} is that of the fitted curve, as ± about each correction on its own. "
        "A later reading has its own error as well."
    )
    if points.counts.max() > 1:
        count = "its count of" if np.ptp(points.counts) else f"{points.counts[0]:,}"
        sentences.append(f"Each point shows the mean of {count} values of {model.response}.")
    if len(points.counts) < points.total:
        sentences.append(f"These are {len(points.counts)} evenly chosen points of {points.total:,}.")
    return sentences


def calibration_section(model: TableModel, solution: Solution, cover: Cover, reference_column: str | None) -> Section:
    """A row for each distinct value of the inputs, in order."""
    points = _points(model)
    table = solution.each(model.at(points.inputs, solution.params), None)
    fitted = table["value"].to_numpy()
    response = model.response
    if model.difference is None:
        corrections, meaning, roles = _of_readings(model, cover, points, fitted, reference_column)
    else:
        corrections, meaning, roles = _of_differences(model, model.difference, fitted, reference_column)

    def caption(name: str) -> str:
        role = roles.get(name, name)
        return cover.label(role if role.lower() == name.lower() else f"{role} ({name})", name)

    uncertain = _uncertain(corrections, table, solution.risk)
    # A mean, or a computed reading, has endless digits. It is cut where the finest correction is.
    finest = min(int(Decimal(text).as_tuple().exponent) for text in uncertain["Correction"])
    read = {name: _texts(points.inputs[name]) for name in model.inputs}
    read[response] = digits.as_written(points.readings, finest)
    columns = {caption(name): read[name] for name in sorted(read, key=lambda name: roles.get(name) != "Reference")}
    if np.ptp(points.counts):
        columns["Count"] = [f"{count:,}" for count in points.counts]
    columns |= {cover.label(name, response): texts for name, texts in uncertain.items()}
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    return Section("Calibration points", rows, _sentences(model, solution, points, meaning))
